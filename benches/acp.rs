//! What `salaam acp` adds to a prompt, over a client that is on the socket itself.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use salaam::protocol::{Cursor, EventKind, Follow, Submit, Update};

use crate::measure::{Samples, report, time};
use crate::support::{Home, Rpc, Value, json};

const PROMPTS: usize = 200;

pub fn run() {
    let home = Home::new();
    let (direct, adapted) = (on_the_socket(&home).median(), through_the_adapter(&home).median());
    report("offline turn on the socket", direct, "ms", None);
    report("offline turn through the ACP adapter", adapted, "ms", None);
    report("added by the adapter, with its outbox", adapted - direct, "ms", Some(2.0));
}

fn on_the_socket(home: &Home) -> Samples {
    let session = home.session(&[]);
    let (mut sender, mut follower) = (Rpc::to(home), Rpc::to(home));
    follower.call(Follow { session: session.parse().unwrap(), after: Cursor::default() }).unwrap();
    Samples::take(PROMPTS, |_| {
        time(|| {
            sender.command(Submit { session: session.clone(), text: "hi".into(), ..Submit::default() }).unwrap();
            let ends =
                |update: Update| update.events.iter().any(|event| matches!(event.kind, EventKind::AttemptEnded { .. }));
            while !follower.receive().unwrap().params().is_ok_and(ends) {}
        })
    })
}

fn through_the_adapter(home: &Home) -> Samples {
    let mut command = home.command(&["acp", "--provider", "offline"]);
    let mut adapter = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut input, mut output) =
        (adapter.stdin.take().unwrap(), BufReader::new(adapter.stdout.take().unwrap()).lines());
    let mut call = move |method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        input.write_all(format!("{request}\n").as_bytes()).unwrap();
        let mut messages = (&mut output).map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["id"] == 1).unwrap()["result"].take()
    };
    call("initialize", json!({"protocolVersion": 1}));
    let session = call("session/new", json!({"cwd": home.project(), "mcpServers": []}))["sessionId"].take();
    let prompt = json!({"sessionId": session, "prompt": [{"type": "text", "text": "hi"}]});
    let samples = Samples::take(PROMPTS, |_| {
        time(|| assert_eq!(call("session/prompt", prompt.clone())["stopReason"], "end_turn"))
    });
    drop(call);
    adapter.wait().unwrap();
    samples
}
