//! A conversation with llama.cpp's server, whose three wire formats are other people's reading of them.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use crate::support::*;

/// Returns the server, which ends when it is dropped, and its URL.
fn serve(home: &Home) -> (Running, String) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let installed = std::env::var_os("SALAAM_TEST_LLAMA");
    let installed = root.join(installed.unwrap_or("target/outside/llama".into()));
    let model = installed.join("model.gguf");
    assert!(model.exists(), "run `tests/outside/llama/install target/outside/llama` first");
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();

    let mut command = home.program(installed.join("server/bin/llama-server"), &[]);
    command.arg("--model").arg(model);
    command.arg("--chat-template-file").arg(root.join("tests/outside/llama/chat.jinja"));
    command.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
    command.args("--jinja --alias small --ctx-size 4096 --parallel 1 --threads 1 --temp 0".split(' '));
    let server = Running::start(command);
    wait_until("the model to load", || {
        let health = TcpStream::connect(address).and_then(|mut stream| {
            let mut answer = String::new();
            stream.write_all(b"GET /health HTTP/1.0\r\n\r\n")?;
            stream.read_to_string(&mut answer).map(|_| answer)
        });
        health.is_ok_and(|answer| answer.contains("200 OK"))
    });
    (server, format!("http://{address}"))
}

/// A real model on a busy machine may take several times the usual deadline.
fn turn(home: &Home, session: &str, instruction: &str) -> Value {
    home.submit(session, instruction);
    (0..10).find_map(|_| poll(|| (home.inspect(session)["state"] != "running").then_some(())));
    home.wait_turn(session)
}

fn converse(home: &Home, provider: &str, url: &str) {
    let route = ["--provider", provider, "--base-url", url, "--model", "small"];
    let session = home.session(&[&route[..], &["--max-output-tokens", "128"]].concat());

    let answer = turn(home, &session, "What is the capital of France?");
    assert_eq!(answer["state"], "completed", "{provider}: {answer:#}");
    assert!(text(&answer["reply"]).contains("Paris"), "{provider}: {answer:#}");

    let answer = turn(home, &session, "Open the file pet.txt");
    let read = home.tool_result(&session);
    assert!(text(&read["text"]).contains("Biscuit"), "{provider}: {read:#}");
    assert_eq!(answer["state"], "completed", "{provider}: {answer:#}");

    let usage = home.json(&["session", "usage", &session]);
    assert!(usage["requests"].as_u64() >= Some(3), "{provider}: {usage:#}");
    assert!(usage["output_tokens"].as_u64() > Some(0), "{provider}: {usage:#}");
}

#[test]
fn a_real_model_answers_and_reads_a_file_over_each_wire_format() {
    let home = Home::new().with_env("ANTHROPIC_API_KEY", "unused").with_env("OPENAI_API_KEY", "unused");
    home.write("pet.txt", "The cat is called Biscuit.\n");
    let (_server, url) = serve(&home);

    converse(&home, "openai-compatible", &format!("{url}/v1"));
    converse(&home, "anthropic", &url);
    converse(&home, "openai", &format!("{url}/v1"));
}
