//! `session export`.

use crate::support::*;

#[test]
fn markdown_holds_every_turn_and_no_text_breaks_out_of_its_block() {
    let home = Home::new();
    home.write("a.md", "```\ninner\n```\n");
    let session = home.session(&["--name", "notes"]);
    home.turn(&session, "unclosed \x1b[2J\n```rust\nfn main() {");
    home.tool(&session, "read", json!({"path": "a.md"}));
    let markdown = home.run(&["session", "export", "notes", "--format", "markdown"]).stdout;
    assert!(markdown.starts_with("# notes\n"), "{markdown}");
    assert!(markdown.contains("Offline reply: unclosed ␛[2J\n```rust\nfn main() {\n```\n\n## User"));
    assert!(markdown.contains("<summary>read a.md · "));
    assert!(markdown.contains("````text\n") && markdown.contains("inner"));
}

#[test]
fn piped_export_is_one_json_value_with_every_event() {
    let home = Home::new();
    let session = home.session(&[]);
    home.turn(&session, "hello");
    let export = home.json(&["session", "export", &session]);
    assert_eq!(export["session"]["id"], session);
    assert_eq!(items(&export["events"]), home.events(&session));
}

#[test]
fn a_file_takes_its_format_from_its_name_and_is_never_overwritten() {
    let home = Home::new();
    let session = home.session(&[]);
    home.turn(&session, "hello");
    for (name, start) in [("out.md", "# hello"), ("out.JSON", "{")] {
        home.json(&["session", "export", &session, "--output", name]);
        assert!(home.read(name).starts_with(start));
    }
    home.write("mine.md", "mine");
    let refusal = home.error(&["session", "export", &session, "--output", "mine.md"]);
    assert_eq!(refusal["code"], "invalid_input");
    assert_eq!(home.read("mine.md"), "mine");
    let missing = home.error(&["session", "export", &session, "--output", "no/out.md"]);
    assert!(text(&missing["message"]).contains("no/out.md"));
}
