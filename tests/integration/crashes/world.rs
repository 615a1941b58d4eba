//! A user who keeps trying, with a model, a connector and files that keep records of their own.

use std::collections::BTreeSet;
use std::sync::Mutex;

use salaam::protocol::*;

use crate::support::connector::Connector;
use crate::support::{Faults, Home, Mock, Output, Reply, Request, Rpc, Value, items, json, text, wait_for, wait_until};

pub const BUDGET: usize = 4;

/// What an instruction has the model do.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
pub enum Work {
    Say,
    /// The reply's stream is cut.
    Cut,
    Edit,
    Command,
    Effect,
    /// A command that the user denies.
    Denied,
    Children,
    /// Calls a tool for ever.
    Runaway,
}

/// One instruction, by the token that marks everything it causes.
#[derive(Clone, Debug)]
pub struct Sent {
    pub work: Work,
    pub token: String,
    pub session: String,
    /// The attempt, if the service accepted it.
    pub accepted: Option<String>,
    /// Whether a try went unanswered. Its outbox record may be delivered even though a later try was refused.
    pub in_doubt: bool,
}

pub struct World {
    pub home: Home,
    pub mock: Mock,
    pub connector: Connector,
    pub faults: Faults,
    pub sent: Mutex<Vec<Sent>>,
    /// The tokens of the operations that the user said yes to.
    pub approved: Mutex<BTreeSet<String>>,
    idle_connections: Mutex<Vec<Rpc>>,
}

/// The latest user message, without what a plan attaches to it.
fn instruction(request: &Request) -> String {
    let latest = items(&request.body["messages"]).iter().rfind(|message| message["role"] == "user");
    let whole = match latest.map(|message| &message["content"]) {
        Some(Value::Array(parts)) => parts.iter().map(|part| text(&part["text"])).collect::<Vec<_>>().join("\n"),
        content => content.map(text).unwrap_or_default().into(),
    };
    let outside = whole.split("</attachment>").filter_map(|piece| piece.split("<attachment").next());
    outside.collect()
}

fn model(request: &Request) -> Reply {
    let instruction = instruction(request);
    let mut words = instruction.split_whitespace().rev();
    let (token, work) = (words.next().unwrap_or_default(), words.next().and_then(|word| word.parse().ok()));
    let answered =
        request.body["messages"].as_array().and_then(|all| all.last()).is_some_and(|last| last["role"] == "tool");
    let child = |key: &str| json!({"step_key": format!("{token}{key}"), "instruction": format!("Say {token}{key}"), "requests": 1});
    match work {
        Some(Work::Runaway) => Reply::tool("salaam_probe", json!({"target": token})),
        _ if answered => Reply::text("Finished."),
        Some(Work::Cut) => Reply::text("Half of").cut(),
        Some(Work::Edit) => Reply::tool("edit", json!({"path": token, "old_string": "end", "new_string": "+end"})),
        Some(Work::Command | Work::Denied) => Reply::tool("shell", json!({"command": format!("echo + >> {token}")})),
        Some(Work::Effect) => Reply::tool("salaam_effect", json!({"target": token})),
        Some(Work::Children) => Reply::tool("spawn_child", child("a"))
            .and_tool("spawn_child", child("b"))
            .and_tool("consume_child_result", json!({"child_id": format!("{token}a")})),
        Some(Work::Say) | None => Reply::text("Said."),
    }
}

impl World {
    pub fn new(service_flags: &[&str]) -> Self {
        let home = Home::new();
        home.config(&format!("requests_per_attempt = {BUDGET}"));
        let faults = Faults::of(&home);
        let connector = Connector::serve(&home, service_flags);
        Self {
            home,
            mock: Mock::with(model),
            connector,
            faults,
            sent: Mutex::default(),
            approved: Mutex::default(),
            idle_connections: Mutex::default(),
        }
    }

    pub fn route(&self) -> Vec<String> {
        self.mock.flags()
    }

    pub fn session(&self) -> String {
        let route = self.route();
        let flags: Vec<_> = route.iter().map(String::as_str).chain(["--access", "ask"]).collect();
        self.home.session(&flags)
    }

    /// Reads from the service, through any number of its deaths.
    pub fn ask<M: Method + Clone>(&self, method: M) -> M::Reply {
        wait_for(M::NAME, || {
            let idle = self.idle_connections.lock().unwrap().pop();
            let mut rpc = idle.unwrap_or_else(|| Rpc::to(&self.home));
            let reply = match rpc.call(method.clone()) {
                Err(error) if error.code == Code::Disconnected => return None,
                outcome => outcome.unwrap(),
            };
            self.idle_connections.lock().unwrap().push(rpc);
            Some(reply)
        })
    }

    /// Repeats a command under one request ID until the service accepts or refuses it.
    pub fn insist(&self, args: &[&str]) -> Result<Value, Value> {
        self.count_tries(args, &mut 0)
    }

    fn count_tries(&self, args: &[&str], tries: &mut u32) -> Result<Value, Value> {
        let request = RequestId::random().to_string();
        wait_for(&format!("an answer to {args:?}"), || {
            *tries += 1;
            let output = self.home.run(&[args, &["--request-id", &request]].concat());
            match output {
                Output { code: -1, .. } => None,
                Output { code: 0, .. } => Some(Ok(output.json())),
                _ => {
                    let reply: Value = serde_json::from_str(output.stderr.lines().last().unwrap_or_default())
                        .unwrap_or_else(|_| panic!("{output:#?}"));
                    let error = reply["error"].clone();
                    assert_ne!(error["code"], "internal", "{args:?}: {error}");
                    (!matches!(text(&error["code"]), "disconnected" | "service_not_running")).then_some(Err(error))
                }
            }
        })
    }

    /// Makes a token, and the file that its edit or command would mark.
    pub fn token(&self, work: Work) -> String {
        let token = format!("{}-{}", work.to_string().to_lowercase(), RequestId::random().short());
        self.home.write(&token, "end\n");
        token
    }

    pub fn instruct(&self, session: &str, work: Work, flags: &[&str]) -> Sent {
        let token = self.token(work);
        let mut tries = 0;
        let answer = self.count_tries(
            &[&["session", "submit", session, "--text", &format!("{work} {token}")], flags].concat(),
            &mut tries,
        );
        let sent = Sent {
            work,
            token,
            session: session.into(),
            in_doubt: tries > 1,
            accepted: answer.ok().map(|attempt| text(&attempt["id"]).into()),
        };
        self.sent.lock().unwrap().push(sent.clone());
        sent
    }

    /// Does the one thing that the session waits for. Returns whether it is at rest.
    pub fn nudge(&self, id: &str) -> bool {
        let session = self.ask(InspectSession { session: id.into(), attempts: false });
        let (this, latest) =
            (Some(id.to_owned()), session.latest.map(|latest| latest.id.to_string()).unwrap_or_default());
        match session.state {
            _ if session.unknown_operations > 0 => {
                self.ask(ListOperations { session: this, unknown: true }).iter().for_each(|it| self.attest(it))
            }
            SessionState::Waiting => self
                .ask(ListApprovals { session: this, all: false, renewable: false })
                .iter()
                .for_each(|it| self.decide(it)),
            // Words of its own keep this request apart from every other, even after a compaction.
            SessionState::Blocked => drop(self.insist(&[
                "session",
                "continue",
                id,
                "--attempt",
                &latest,
                "--takeover",
                "--text",
                &format!("Resume {}", RequestId::random()),
            ])),
            SessionState::Paused => drop(self.insist(&["session", "resume", id, "--takeover"])),
            SessionState::Running => {}
            SessionState::Ready | SessionState::Archived => {
                return self.ask(ListChildren { session: id.into() }).iter().all(|child| child.result_id.is_some());
            }
        }
        false
    }

    pub fn settle(&self, session: &str) {
        wait_until(&format!("session {session} to come to rest"), || self.nudge(session));
    }

    fn decide(&self, approval: &Approval) {
        let token = token_in(&approval.arguments);
        let verb = if token.starts_with("denied") { "deny" } else { "approve" };
        if verb == "approve" {
            self.approved.lock().unwrap().insert(token);
        }
        drop(self.insist(&[
            "approvals",
            verb,
            &approval.id.to_string(),
            "--digest",
            &approval.digest.0,
            "--revision",
            &approval.revision.to_string(),
        ]));
    }

    fn attest(&self, operation: &Operation) {
        let outcome = if self.marks(&token_in(&operation.arguments)) > 0 { "succeeded" } else { "failed_definite" };
        let (id, revision) = (operation.id.to_string(), operation.revision.to_string());
        drop(self.insist(&[
            "operations",
            "resolve",
            &id,
            "--digest",
            &operation.digest.0,
            "--revision",
            &revision,
            "--outcome",
            outcome,
            "--evidence",
            "Looked",
        ]));
    }

    /// How many times a token's edit, command or effect has happened.
    pub fn marks(&self, token: &str) -> usize {
        self.home.read(token).matches('+').count() + self.connector.version(token) as usize
    }
}

pub fn token_in(arguments: &Value) -> String {
    let named = ["path", "command", "target"].into_iter().find_map(|key| arguments[key].as_str());
    named.and_then(|words| words.rsplit(' ').next()).unwrap_or_default().into()
}
