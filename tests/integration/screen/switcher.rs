//! Ctrl+P: finding any session by its name, its folder or its words.

use super::*;

#[test]
fn letters_of_a_name_or_folder_find_a_session_and_preview_it() {
    let home = Home::new();
    home.write("website/a.md", "");
    finished(&home, "fix flaky retry", "why does it fail");
    home.turn(&home.session(&["--name", "notes", "--cwd", "website"]), "draft them");
    let mut terminal = offline(&home, 120, 30);

    terminal.send(format!("{CTRL_P}flkyrtry"));
    assert!(!terminal.wait_for("reply: why does it fail").contains("notes"));
    terminal.send("\x15websit");
    terminal.wait_for("reply: draft them");
    terminal.send("\r");
    wait_controller(&home, "notes", &terminal);
}

#[test]
fn a_session_opens_in_a_split_or_as_an_observer() {
    let home = Home::new();
    let mut terminal = offline(&home, 120, 30);
    turn(&mut terminal, "mine");
    for (name, key) in [("beside", "\x16"), ("watched", "\x0f")] {
        finished(&home, name, &format!("to be {name}"));
        terminal.send(format!("{CTRL_P}{name}"));
        terminal.wait_for(&format!("reply: to be {name}"));
        terminal.send(key);
        terminal.wait_gone("Sessions");
        assert!(terminal.find("reply: mine").0 < terminal.find(&format!("reply: to be {name}")).0);
    }
    terminal.wait_for("Observing");
    assert!(home.inspect("watched")["controller"].is_null());
}

#[test]
fn words_from_any_transcript_find_their_session_and_their_place_in_it() {
    let home = Home::new();
    let old = finished(&home, "first", "the Zürich timeout in parse_config 数据库连接");
    let filler: String = (0..40).map(|line| format!("line {line}\n\n")).collect();
    home.turn(&old, &filler);
    finished(&home, "second", "another timeout");
    let mut terminal = offline(&home, 120, 30);

    terminal.send(CTRL_P);
    for query in ["zurich TIME", "\"parse_config\" (", "据库"] {
        terminal.send(format!("\x15{query}"));
        terminal.wait_screen(query, |screen| {
            screen.contains(&format!("› {query}")) && screen.contains("≡ first") && !screen.contains("second")
        });
    }
    terminal.send("\r");
    terminal.wait_gone("Sessions");
    terminal.wait_for("Zürich timeout");
}

#[test]
fn an_instruction_is_found_while_it_still_runs() {
    let home = Home::new();
    home.submit(&home.session(&["--name", "working"]), "[slow] 600 about walruses");
    let mut terminal = offline(&home, 120, 30);
    terminal.send(format!("{CTRL_P}walrus"));
    terminal.wait_for("≡ working");
}

#[test]
fn an_archived_session_is_found_and_a_deleted_one_is_not() {
    let home = Home::new();
    for (name, verb) in [("first", "archive"), ("second", "delete")] {
        let session = finished(&home, name, "about walruses");
        home.json(&["session", verb, &session]);
    }
    let mut terminal = offline(&home, 120, 30);
    terminal.send(format!("{CTRL_P}walrus"));
    assert!(!terminal.wait_for("≡ first").contains("second"));
}
