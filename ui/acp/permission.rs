//! Questions for the person at the editor. An answer decides only the approval that was shown.

use agent_client_protocol_schema::v1 as acp;
use salaam::protocol::{Action, Approval, Decide, Reach, RuleScope, SessionId, Verdict};

use super::{tools, wire};
use crate::text::{self, fenced};

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Choice {
    AllowOnce,
    AllowAlways,
    RejectOnce,
}

impl Choice {
    fn option(self, name: &str) -> acp::PermissionOption {
        let kind = match self {
            Self::AllowOnce => acp::PermissionOptionKind::AllowOnce,
            Self::AllowAlways => acp::PermissionOptionKind::AllowAlways,
            Self::RejectOnce => acp::PermissionOptionKind::RejectOnce,
        };
        acp::PermissionOption::new(self.to_string(), text::line(name), kind)
    }

    pub fn decide(self, approval: &Approval) -> Decide {
        let verdict = if self == Self::RejectOnce { Verdict::Deny } else { Verdict::Allow };
        let saves = self == Self::AllowAlways && !approval.offer.is_empty();
        Decide { save: saves.then_some(RuleScope::Session), ..Decide::on(approval, verdict) }
    }
}

/// An error, a cancellation or an option that was never offered is no choice.
pub fn choice(answer: Option<acp::RequestPermissionResponse>) -> Option<Choice> {
    match answer?.outcome {
        acp::RequestPermissionOutcome::Selected(selected) => selected.option_id.0.parse().ok(),
        _ => None,
    }
}

/// Shows the diff or the whole command. Returns the request's ID.
pub fn ask_approval(approval: &Approval, call_id: String) -> acp::RequestId {
    let fields = acp::ToolCallUpdateFields::new()
        .title(text::line(&approval.summary).into_owned())
        .kind(tools::kind(&approval.tool))
        .status(acp::ToolCallStatus::Pending)
        .raw_input(approval.arguments.clone());
    let plain = |text: &str| fenced("", &text::clean(text));
    let (mut fields, shown) = match &approval.action {
        Action::Edit { path, diff, .. } => (tools::with_diff(fields, path, diff), None),
        Action::Command { command, cwd, .. } => {
            let reach = Some(approval.action.reach()).filter(|reach| *reach != Reach::default());
            let reach = reach.map_or("in the sandbox".into(), |reach| format!("with {reach}"));
            let place = format!("Runs in {}, {reach}.", cwd.display());
            (fields, Some(format!("{}\n\n{}", plain(command), text::line(&place))))
        }
        Action::Agent { detail, is_diff, .. } => {
            (fields, Some(fenced(if *is_diff { "diff" } else { "" }, &text::clean(detail))))
        }
        Action::Read { path, .. } => (fields, Some(plain(&path.to_string_lossy()))),
        _ => (fields, Some(plain(&format!("{:#}", approval.arguments)))),
    };
    let notes = shown.into_iter().chain([text::line(&approval.reason).into_owned()]);
    fields.content.get_or_insert_default().extend(notes.map(Into::into));

    let rules: Vec<_> = approval.offer.iter().map(ToString::to_string).collect();
    let always = format!("Always in this session: {}", rules.join("; "));
    let options = [
        Some(Choice::AllowOnce.option("Allow")),
        (!rules.is_empty()).then(|| Choice::AllowAlways.option(&always)),
        Some(Choice::RejectOnce.option("Deny")),
    ];
    let call = acp::ToolCallUpdate::new(call_id, fields);
    ask(approval.session_id, call, options.into_iter().flatten().collect())
}

/// An editor has no key for a takeover, so it is asked as a permission. Returns the request's ID.
pub fn ask_takeover(session: SessionId, call: acp::ToolCall) -> acp::RequestId {
    let options = vec![Choice::AllowOnce.option("Take control"), Choice::RejectOnce.option("Leave it")];
    ask(session, call.into(), options)
}

fn ask(session: SessionId, call: acp::ToolCallUpdate, options: Vec<acp::PermissionOption>) -> acp::RequestId {
    let id = acp::RequestId::Str(uuid::Uuid::new_v4().to_string());
    let request = acp::RequestPermissionRequest::new(session.to_string(), call, options);
    wire::ask(&id, "session/request_permission", request);
    id
}

/// Tells the editor that a question needs no answer any more.
pub fn withdraw(id: acp::RequestId) {
    wire::notify("$/cancel_request", acp::CancelRequestNotification::new(id));
}
