//! `salaam [TEXT]` and `salaam --continue`: the full-screen client.

use salaam::client::{Client, Notices, Start};
use salaam::protocol::{Access, Envelope, Result, Submit};

use super::Context;
use super::flags::NewSessionFlags;
use crate::launch::{self, Launch, Open};

#[derive(Default, PartialEq, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The first instruction, in quotes
    pub text: Option<String>,
    /// Reopen this folder's latest session
    #[arg(long = "continue", short)]
    continues: bool,
    /// Run the service inside this process, so that the work ends with it
    #[arg(long, conflicts_with = "host")]
    embedded: bool,
    #[command(flatten)]
    session: NewSessionFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    launch::require_terminal(cx)?;
    if args.continues {
        cx.require_state()?;
    }
    launch::hosting(args.embedded, cx, async {
        // The screen does not wait for a local service. SSH may need the terminal for a password.
        let (client, notices) = match cx.remote {
            Some(_) => cx.listen(Start::OnDemand).await?,
            None => Client::open(cx.endpoint(), Start::OnDemand),
        };
        let open = match args.continues {
            true => latest(&client, args.session, args.text).await?,
            false => Open::New {
                access_given: args.session.access.is_some(),
                session: args.session.resolve(&client, Access::Read).await?,
                text: args.text,
            },
        };
        full_screen(client, notices, open, args.embedded, cx).await
    })
    .await
}

async fn latest(client: &Client, flags: NewSessionFlags, text: Option<String>) -> Result<Open> {
    let folder = flags.only_folder(client).await?;
    let session = client.latest_session(Some(folder)).await?;
    if let Some(text) = text {
        client.control(session.id, false).await?;
        let submit = Submit { session: session.id.to_string(), text, ..Submit::default() };
        client.send(session.id, Envelope::new(submit)).await?;
    }
    Ok(Open::Existing { session: Box::new(session), observe: false, takeover: false })
}

pub async fn full_screen(client: Client, notices: Notices, open: Open, embedded: bool, cx: &Context) -> Result<()> {
    cx.state.create()?;
    let launch =
        Launch { client: client.clone(), notices, env: cx.env.clone(), state: cx.state.clone(), embedded, open };
    let outcome = crate::tui::run(launch).await;
    client.close().await;
    outcome
}
