//! `salaam run`: one turn with no screen. The reply goes to stdout and progress to stderr.

mod asking;
mod turn;

use std::io::{IsTerminal, Write};

use salaam::client::{Client, Start, hold_on};
use salaam::protocol::{
    Access, Code, Error, NewPlan, PlanSpec, Result, Session, SessionId, SessionState, Submit, Upload,
};

use self::turn::Turn;
use super::flags::{CommandFlags, NewSessionFlags};
use super::{Context, report};
use crate::invocation::input::read_text;

#[derive(clap::Args)]
pub struct Args {
    /// The instruction. Piped input is attached to it, or is the instruction for `-`
    text: String,
    /// Go on in this folder's latest session
    #[arg(long = "continue", short)]
    continues: bool,
    /// Attach an image from this machine; may be repeated
    #[arg(long, value_name = "FILE")]
    image: Vec<std::path::PathBuf>,
    /// Work until this command exits with 0, or the budget ends; may be repeated. Access then defaults to auto
    #[arg(long, value_name = "CMD")]
    check: Vec<String>,
    /// With --check, fail if a file that matches is changed, added or deleted; may be repeated
    #[arg(long, value_name = "GLOB", requires = "check")]
    protect: Vec<String>,
    /// Return once the instruction is accepted
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    session: NewSessionFlags,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let mut submit = instruction(args.text)?;
    submit.uploads.extend(crate::attach::images(&args.image)?);
    let mut access = Access::Read;
    if !args.check.is_empty() {
        let spec = PlanSpec { protected: args.protect, ..PlanSpec::checked(submit.text.clone(), args.check) };
        spec.validate()?;
        (submit.plan, access) = (Some(Box::new(NewPlan { spec, check_first: false })), Access::Auto);
    }
    if args.continues {
        cx.require_state()?;
    }
    let (client, notices) = cx.listen(Start::OnDemand).await?;
    let session = if args.continues {
        let folder = args.session.only_folder(&client).await?;
        let session = client.latest_session(Some(folder)).await?;
        take_control(&client, &session, args.flags.takeover).await?;
        if submit.plan.is_some() && session.access == Access::Read {
            let hint = "Leave out --continue, or raise its access with Shift+Tab on screen.";
            report(
                &Error::new(
                    Code::Denied,
                    "That session is read-only, so the model cannot fix a check that fails",
                    hint,
                ),
                false,
            );
        }
        session.id
    } else {
        submit.create = Some(args.session.resolve(&client, access).await?);
        args.flags.new_session()
    };
    submit.session = session.to_string();
    let names_provider = (submit.create.as_ref()).is_some_and(|new| new.route.provider.is_some());
    let accepted = client.send(session, args.flags.envelope(submit)).await;
    client.release(session);
    let outcome = match accepted {
        Ok(attempt) if args.detach => cx.out.show(&attempt, || way_back(&client, session)),
        Ok(attempt) => Turn::new(&client, attempt, names_provider, cx).watch(notices).await,
        Err(error) => Err(error),
    };
    client.close().await;
    outcome
}

fn instruction(text: String) -> Result<Submit> {
    let mut submit = Submit::default();
    if text != "-" && !std::io::stdin().is_terminal() {
        explain_silent_input();
        let piped = read_text("-".into())?;
        if !piped.trim().is_empty() {
            submit.uploads.push(Upload::Text { label: "standard input".into(), text: piped });
        }
    }
    submit.text = read_text(text)?;
    Ok(submit)
}

/// A parent that leaves standard input open would otherwise look like a hang.
fn explain_silent_input() {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    const PATIENCE: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };
    let stdin = std::io::stdin();
    if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&PATIENCE)) == Ok(0) {
        let note = "Waiting for piped input to end. If there is none, add </dev/null.";
        let _ = writeln!(std::io::stderr(), "{note}");
    }
}

/// Refuses a blocked session before anything is queued behind the block.
async fn take_control(client: &Client, session: &Session, takeover: bool) -> Result<()> {
    match hold_on(session, &client.invocation()) {
        Some(hold) if session.state == SessionState::Blocked => Err(hold),
        _ => client.control(session.id, takeover).await,
    }
}

fn way_back(client: &Client, session: SessionId) -> String {
    let (salaam, id) = (client.invocation(), session.short());
    format!("`{salaam} attach {id}` returns to it; `{salaam} session cancel {id}` stops it.")
}
