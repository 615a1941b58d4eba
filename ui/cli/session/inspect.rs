//! `salaam session inspect`.

use salaam::client::{Client, hold_on};
use salaam::protocol::{Result, Session};

use crate::cli::Context;
use crate::cli::print::describe_route;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
}

pub async fn run(Args { session }: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let session = client.inspect(session).await?;
    cx.out.show(&session, || {
        let mut lines = vec![summary(&session)];
        for attempt in session.attempts.iter().flatten() {
            let (id, text) = (attempt.id.short(), text::fit(&attempt.text, 56));
            lines.push(format!("{id}  {:11}  {text}", attempt.state));
            lines.extend(attempt.error.iter().map(|error| format!("{:23}{error}", "")));
        }
        let hold = hold_on(&session, &client.invocation());
        lines.extend(hold.map(|hold| format!("\n{hold}.\n{}", hold.hint)));
        lines.join("\n")
    })
}

pub fn show_new(session: &Session, client: &Client, cx: &Context) -> Result<()> {
    let attach = format!("{} attach {}", client.invocation(), session.id.short());
    cx.out.show(session, || format!("{}\n`{attach}` opens it.", summary(session)))
}

fn summary(session: &Session) -> String {
    let Session { route, .. } = session;
    let process = |pid: Option<u32>| pid.map(|pid| format!("pid {pid}")).unwrap_or_default();
    let fields = [
        ("Session", session.id.to_string()),
        ("Name", session.name.clone()),
        ("State", session.state.to_string()),
        ("Folder", session.cwd.display().to_string()),
        ("Access", session.access.to_string()),
        ("Route", describe_route(route)),
        ("Controller", process(session.controller.as_ref().map(|it| it.pid))),
        ("Worker", process(session.worker.map(|it| it.pid))),
    ];
    let known = fields.iter().filter(|(_, value)| !value.is_empty());
    known.map(|(name, value)| format!("{name:10}  {value}\n")).collect()
}
