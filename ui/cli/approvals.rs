//! `salaam approvals`: review and answer what waits.

use salaam::protocol::{
    Approval, ApprovalState, Decide, Digest, InspectApproval, ListApprovals, RenewApproval, Result, RuleScope, Verdict,
};

use super::Context;
use super::flags::{CommandFlags, one_of};
use crate::review;

#[derive(clap::Subcommand)]
pub enum Args {
    /// List the approvals that wait, oldest first
    List {
        /// Only this session's
        #[arg(long)]
        session: Option<String>,
        /// Those that have ended too
        #[arg(long)]
        all: bool,
    },
    /// Show all that an approval covers
    Inspect {
        /// The start of its ID
        approval: String,
    },
    /// Let the operation run
    Approve(Decision),
    /// Refuse the operation; the model is told, and goes on
    Deny {
        #[command(flatten)]
        decision: Decision,
        /// What to tell the model
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Ask again for what expired, with no model request
    Renew {
        /// The session's name, or the start of its ID
        session: String,
        #[command(flatten)]
        flags: CommandFlags,
    },
}

#[derive(clap::Args)]
pub struct Decision {
    /// The start of its ID
    approval: String,
    /// The digest that you reviewed
    #[arg(long)]
    digest: String,
    /// The revision that you reviewed
    #[arg(long, value_name = "N")]
    revision: u64,
    /// Give the same answer from now on, by saving the rule that `inspect` shows
    #[arg(long, value_name = "SCOPE", ignore_case = true, value_parser = one_of::<RuleScope>())]
    save: Option<RuleScope>,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    match args {
        Args::List { session, all } => {
            let list = ListApprovals { session, all, renewable: false };
            cx.table(list, ["ID", "SESSION", "STATE", "LEFT", "OPERATION"], row, "Nothing waits for approval.").await
        }
        Args::Inspect { approval } => {
            let client = cx.connect().await?;
            let approval = client.call(InspectApproval { approval }).await?;
            cx.out.show(&approval, || match approval.state {
                ApprovalState::Pending => {
                    format!("{}\n\n{}", review::approval(&approval), review::commands(&approval, &client.invocation()))
                }
                _ => review::approval(&approval),
            })
        }
        Args::Approve(decision) => decide(decision, Verdict::Allow, None, cx).await,
        Args::Deny { decision, message } => decide(decision, Verdict::Deny, message, cx).await,
        Args::Renew { session, flags } => {
            let client = cx.connect().await?;
            let attempt = client.enveloped(flags.envelope(RenewApproval { session })).await?;
            cx.out.show(&attempt, || format!("Asked again. `{} approvals list` shows what waits.", client.invocation()))
        }
    }
}

fn row(it: &Approval) -> [String; 5] {
    let left = if it.state == ApprovalState::Pending { review::time_left(it) } else { String::new() };
    [it.id.short(), it.session_id.short(), it.state.to_string(), left, it.summary.clone()]
}

async fn decide(decision: Decision, verdict: Verdict, message: Option<String>, cx: &Context) -> Result<()> {
    let Decision { approval, digest, revision, save, flags } = decision;
    let client = cx.connect().await?;
    let approval = client.call(InspectApproval { approval }).await?;
    let decide = Decide { digest: Digest(digest), revision, message, save, ..Decide::on(&approval, verdict) };
    let decided = client.send(approval.session_id, flags.envelope(decide)).await?;
    cx.out.show(&decided, || {
        let saved = save.map(|scope| format!("\nSaved for the {scope}: {verdict} {}", review::offer(&decided)));
        format!(
            "Approval {} is {}: {}{}",
            decided.id.short(),
            decided.state,
            decided.summary,
            saved.unwrap_or_default()
        )
    })
}
