//! `read`, `list`, `search` and `fetch`.

use std::os::unix::fs::symlink;

use crate::support::*;

fn call(home: &Home, session: &str, tool: &str, arguments: Value) -> String {
    text(&home.tool(session, tool, arguments)["text"]).into()
}

#[test]
fn read_pages_any_text_file() {
    let home = Home::new();
    home.write("dos.txt", b"\xef\xbb\xbfone\r\ntw\xffo\r\nthree");
    home.write("long.txt", "x\n".repeat(2500));
    home.write("wide.txt", "語".repeat(2_000_000) + "\nnext\n");
    let session = home.session(&[]);
    let read = |arguments| call(&home, &session, "read", arguments);

    assert_eq!(read(json!({"path": "dos.txt"})), "1\tone\n2\ttw\u{fffd}o\n3\tthree\n");
    assert_eq!(
        read(json!({"path": "long.txt", "offset": 7, "limit": 1})),
        "7\tx\n[Lines 7-7 of 2500. Go on with offset 8.]"
    );
    assert_has(&read(json!({"path": "long.txt"})), "offset 2001");
    assert_has(&read(json!({"path": "dos.txt", "offset": 9})), "only 3 lines");
    assert_has(&read(json!({"path": "wide.txt"})), "語… [line cut]\n2\tnext\n");
}

#[test]
fn read_says_what_to_do_with_what_is_not_text() {
    let home = Home::new();
    home.write("folder/a.bin", b"a\0b");
    assert!(home.program("mkfifo", &["pipe"]).status().unwrap().success());
    let session = home.session(&[]);
    for (path, expected) in
        [("folder", "Use list"), ("folder/a.bin", "binary"), ("pipe", "pipe or a device"), ("gone", "does not exist")]
    {
        let output = home.tool(&session, "read", json!({"path": path}));
        assert_eq!(output["is_error"], true);
        assert_has(text(&output["text"]), expected);
    }
}

#[test]
fn read_knows_an_image_by_its_bytes_and_fits_it() {
    let home = Home::new();
    let mut png = std::io::Cursor::new(Vec::new());
    image::GrayImage::new(4000, 20).write_to(&mut png, image::ImageFormat::Png).unwrap();
    home.write("wide.txt", png.get_ref());
    home.write("torn.png", &png.get_ref()[..60]);
    let session = home.session(&[]);

    let image = &home.tool(&session, "read", json!({"path": "wide.txt"}))["images"][0];
    assert_eq!((&image["media_type"], &image["width"]), (&json!("image/png"), &json!(2000)));
    let torn = home.tool(&session, "read", json!({"path": "torn.png"}));
    assert!(torn["is_error"] == true && torn["images"].is_null(), "{torn}");
}

#[test]
fn secret_and_outside_files_are_read_only_after_approval() {
    let home = Home::new();
    home.write(".env", "needle=1");
    home.write(".ssh/notes", "needle=2");
    symlink(home.write("../outside/a.txt", "needle=3"), home.project().join("link.txt")).unwrap();
    symlink("../outside", home.project().join("linked")).unwrap();
    let session = home.session(&[]);

    assert_eq!(call(&home, &session, "search", json!({"pattern": "needle", "glob": "*"})), "[No match.]");
    for (tool, path) in [("read", ".env"), ("read", "link.txt"), ("list", "linked"), ("search", ".ssh")] {
        home.start_tool(&session, tool, json!({"path": path, "pattern": "needle"}));
        home.decide(&home.approval(&session), "deny");
        assert_has(text(&home.tool_result(&session)["text"]), "Denied");
    }
    let (action, output) = home.approved(&session, "read", json!({"path": "link.txt"}));
    assert_eq!(action["path"], json!(home.path().join("outside/a.txt")));
    assert_has(&output, "needle=3");
}

#[test]
fn list_and_search_follow_globs_and_ignore_rules() {
    let home = Home::new();
    home.write(".gitignore", "out/\r\n");
    for path in ["src/b.rs", "src/deep/a.rs", ".ci/run", "out/c.rs"] {
        home.write(path, "one\r\nfn two()\r\n");
    }
    home.write("many.txt", "again\n".repeat(500));
    let session = home.session(&[]);
    let call = |tool, arguments| call(&home, &session, tool, arguments);

    assert_eq!(call("list", json!({})), ".ci/\n.gitignore\nmany.txt\nout/\nsrc/");
    assert_eq!(call("list", json!({"glob": "*.rs"})), "src/b.rs\nsrc/deep/a.rs");
    assert_eq!(call("list", json!({"path": "src", "glob": "src/*.rs"})), "src/b.rs");
    assert_eq!(call("search", json!({"pattern": "^one$"})), ".ci/run:1:one\nsrc/b.rs:1:one\nsrc/deep/a.rs:1:one");
    assert_eq!(call("search", json!({"pattern": "(?i)TWO", "path": "out"})), "out/c.rs:2:fn two()");
    assert_has(&call("search", json!({"pattern": "again"})), "Stopped at 200");
    assert_has(&call("search", json!({"pattern": "two("})), "backslash");
    assert_has(&call("list", json!({"glob": "{a"})), "Bad glob");
}

#[test]
fn fetch_asks_again_for_a_redirect() {
    let (home, first, second) = (Home::new(), Site::start(), Site::start());
    let target = second.serve("/page", "200 OK", "moved here");
    let url = first.serve("/old", &format!("302 Found\r\nlocation: {target}"), "");
    let session = home.session(&["--access", "auto"]);

    home.start_tool(&session, "fetch", json!({"url": url}));
    let approval = home.approval(&session);
    assert!(first.visits().is_empty());
    home.decide(&approval, "approve");
    let approval = home.approval(&session);
    assert_has(&approval.to_string(), &target);
    home.decide(&approval, "deny");
    assert_has(text(&home.tool_result(&session)["text"]), "Denied");
    assert_eq!((first.visits().len(), second.visits().len()), (1, 0));
}

#[test]
fn fetch_gives_text_or_a_reason() {
    let (home, site) = (Home::new(), Site::start());
    let session = home.session(&["--access", "full"]);
    let fetch = |url: String| call(&home, &session, "fetch", json!({"url": url}));

    let html = b"<script>hidden()</script><h1>Caf\xe9</h1><p>a &lt; b</p>";
    let page = fetch(site.serve("/", "200 OK\r\ncontent-type: text/html; charset=ISO-8859-1", html));
    assert!(page.ends_with("# Café\n\na < b\n") && !page.contains("hidden"), "{page}");
    assert_has(&fetch(site.serve("/big", "200 OK", "line\n".repeat(1 << 20))), "cut at 4 MiB");
    assert_has(&fetch(site.serve("/loop", "302 Found\r\nlocation: /loop", "")), "redirects");
    assert_has(&fetch(site.serve("/zip", "200 OK", b"PK\0")), "not text");
    assert_has(&fetch(site.url("/missing")), "404");
    let file = format!("file://{}", home.write(".env", "A=1").display());
    assert_has(&fetch(site.serve("/file", &format!("302 Found\r\nlocation: {file}"), "")), "its scheme is file");
}

#[test]
fn a_read_does_not_wait_for_the_one_before_it() {
    let home = Home::new();
    home.write(".env", "A=1");
    home.write("a.txt", "plain");
    let mock = Mock::start([Reply::tool("read", json!({"path": ".env"})).and_tool("read", json!({"path": "a.txt"}))]);
    let session = home.session_on(&mock, &[]);
    home.submit(&session, "go");
    let approval = home.approval(&session);
    wait_until("the second result", || {
        home.events(&session).iter().any(|event| event["output"]["text"] == "1\tplain\n")
    });
    home.decide(&approval, "approve");
    assert_eq!(mock.wait_for(2)[1].tool_results(), ["1\tA=1\n", "1\tplain\n"]);
}
