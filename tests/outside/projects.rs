//! Python and Node projects, with a loopback server each, go from a failing test to a passing one in the sandbox.

use crate::support::*;

#[test]
fn a_python_project_is_mended_with_no_approval() {
    let home = Home::new().with_toolchains();
    home.write("sums.py", "def add(a, b):\n    return a - b\n");
    home.write(
        "test_sums.py",
        r#"import multiprocessing, socket
from sums import add

def test_adds(tmp_path):
    server = socket.create_server(("127.0.0.1", 0))
    socket.create_connection(("localhost", server.getsockname()[1])).sendall(b"4")
    (tmp_path / "answer").write_bytes(server.accept()[0].recv(1))
    with multiprocessing.Pool(1) as pool:
        assert pool.apply(add, (2, 2)) == int((tmp_path / "answer").read_text())
"#,
    );
    home.assert_mends("pytest -q", "1 failed", "sums.py");
}

#[test]
fn a_node_project_is_mended_with_no_approval() {
    let home = Home::new().with_env("npm_config_update_notifier", "false");
    home.write("package.json", r#"{"type": "module", "scripts": {"test": "node --test"}}"#);
    home.write("sums.js", "export const add = (a, b) => a - b;\n");
    home.write(
        "sums.test.js",
        r#"import assert from "node:assert";
import { once } from "node:events";
import { createServer } from "node:http";
import test from "node:test";
import { add } from "./sums.js";

test("adds", async () => {
  const server = createServer((_, reply) => reply.setHeader("connection", "close").end(`${add(2, 2)}`));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  assert.equal(await (await fetch(`http://127.0.0.1:${server.address().port}`)).text(), "4");
});
"#,
    );
    home.assert_mends("npm test", "fail 1", "sums.js");
}
