//! The golden requests and streams, against the types in each vendor's own SDK. Nothing is sent anywhere.

use std::path::Path;

use crate::support::*;

#[test]
fn the_vendors_sdks_take_each_golden_request_and_stream() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let python = root.join("target/outside/vendors/bin/python");
    assert!(python.exists(), "run `tests/outside/vendors/install target/outside/vendors` first");
    let home = Home::new();
    for (format, list) in [
        ("anthropic", "messages"),
        ("responses", "input"),
        ("chat", "messages"),
        ("gemini", "contents"),
        ("bedrock", "messages"),
    ] {
        let check = |request: &Value| {
            let mut command = home.program(&python, &[]);
            command.arg(root.join("tests/outside/vendors/check.py")).arg(format);
            command.arg(home.write("request.json", request.to_string()));
            command.args(["calls", "answer"].map(|name| home.write(name, stream(format, name))));
            Running::start(command).finish()
        };
        let mut request: Value =
            serde_json::from_str(&home.read(streams::folder(format).join("request.json"))).unwrap();
        let golden = check(&request);
        assert_eq!(golden.code, 0, "{format}: {}", golden.stderr);

        request[list][1]["misspelt"] = true.into();
        assert!(check(&request).stderr.contains("misspelt"), "{format}: the check cannot fail");
    }
}
