//! The table of every call that a client can make.

mod attempt;
mod changes;
mod child;
mod draft;
mod fork;
mod instructions;
mod lease;
mod mcp;
mod operation;
mod plan;
#[cfg(test)]
mod reference;
mod schedule;
mod search;
mod service;
mod session;
mod task;
mod usage;
mod worktree;

pub use operation::reconcile_all;
pub use plan::admit as admit_plan;
pub use worktree::place as place_in_worktree;

use super::connection::Peer;
use super::{command, follow};
use crate::protocol::rpc::Message;
use crate::protocol::{self, Code, Command, Error, Method};

macro_rules! table {
    (methods { $($method:ident => $on_method:path,)* } commands { $($command:ident => $on_command:path,)* }) => {
        #[cfg(test)]
        fn reference() -> reference::Reference {
            let mut reference = reference::Reference::default();
            $(reference.add::<protocol::$method, <protocol::$method as Method>::Reply>(<protocol::$method as Method>::NAME, false);)*
            $(reference.add::<protocol::$command, <protocol::$command as Command>::Reply>(<protocol::$command as Command>::NAME, true);)*
            reference
        }

        pub async fn answer(peer: Peer, message: Message) -> Message {
            let id = message.id.clone();
            match message.method.as_deref().unwrap_or_default() {
                $(<protocol::$method as Method>::NAME => {
                    Message::response(id, Box::pin(async move { $on_method(peer, message.params()?).await }).await)
                })*
                $(<protocol::$command as Command>::NAME => {
                    Message::response(id, Box::pin(async move { command::handle(peer, message.params()?, $on_command).await }).await)
                })*
                unknown => Message::response(id, Err::<(), _>(no_such_method(unknown))),
            }
        }
    };
}

table! {
    methods {
        ServiceStatus => service::status,
        StopService => service::stop,
        BackUp => super::storage::back_up,
        LookUpRequest => service::look_up,
        ReadArtifact => service::read_artifact,
        PreviewSession => session::preview,
        ListSessions => session::list,
        InspectSession => session::inspect,
        ListAttempts => session::attempts,
        ReadEvents => session::events,
        SessionUsage => usage::of_session,
        SumUsage => usage::sum,
        Probe => session::probe,
        Warm => session::warm,
        InspectAttempt => attempt::inspect,
        InspectTask => task::inspect,
        InspectContext => task::context,
        InspectCompaction => task::inspect_compaction,
        ListArtifacts => task::list_artifacts,
        InspectArtifact => task::inspect_artifact,
        ListChildren => child::list,
        InspectChild => child::inspect,
        ReadChildResult => child::result,
        CompletePath => draft::complete,
        Control => lease::control,
        Release => lease::release,
        Follow => follow::follow,
        Unfollow => follow::unfollow,
        WatchSessions => follow::watch,
        Attend => super::notify::attend,
        SearchSessions => search::search,
        ListApprovals => operation::list_approvals,
        InspectApproval => operation::inspect_approval,
        ListOperations => operation::list,
        InspectOperation => operation::inspect,
        Reconcile => operation::reconcile,
        ListPlans => plan::list,
        InspectPlan => plan::inspect,
        ListSchedules => schedule::list,
        InspectSchedule => schedule::inspect,
        ListRules => operation::list_rules,
        ListInstructions => instructions::list,
        ListMcp => mcp::list,
        InspectProjectMcp => mcp::inspect_project,
        TrustProjectMcp => mcp::trust,
        LendMcpServers => mcp::lend,
        ReadChanges => changes::list,
        ReadDiff => changes::diff,
        PreviewUndo => changes::preview_undo,
    }
    commands {
        CreateSession => session::create,
        UpdateSession => session::update,
        DeleteSession => session::delete,
        Submit => attempt::submit,
        Recall => draft::recall,
        Cancel => attempt::cancel,
        Resume => attempt::resume,
        UpdateTask => task::update,
        PutArtifact => task::put_artifact,
        Compact => task::compact,
        AcknowledgeChild => child::acknowledge,
        Decide => operation::decide,
        RenewApproval => operation::renew,
        Resolve => operation::resolve,
        ContinuePlan => plan::resume,
        CancelPlan => plan::cancel,
        RetirePlan => plan::retire,
        CreateSchedule => schedule::create,
        SetSchedule => schedule::set,
        AddRule => operation::add_rule,
        RemoveRule => operation::remove_rule,
        Undo => changes::undo,
        CommitChanges => changes::commit,
        Fork => fork::fork,
        MoveToWorktree => worktree::move_to,
        MergeWorktree => worktree::merge,
    }
}

fn no_such_method(name: &str) -> Error {
    let hint = "If Salaam was upgraded, let the service's work finish and run `salaam service stop`.";
    Error::new(Code::InvalidInput, format!("This service has no method {name:?}"), hint)
}
