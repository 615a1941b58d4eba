//! The composer on a terminal: what is typed or pasted is what the provider gets.

use crate::support::screen::*;
use crate::support::*;

fn started() -> (Home, Mock, Terminal) {
    let (home, mock) = (Home::new(), Mock::start([]));
    let terminal = open(&home, &mock, 80, 24);
    (home, mock, terminal)
}

/// Presses Enter, and returns the request that it leads to.
#[track_caller]
fn send(terminal: &mut Terminal, mock: &Mock) -> Request {
    let before = mock.requests().len();
    terminal.send("\r");
    mock.wait_for(before + 1).remove(before)
}

#[test]
fn a_paste_is_lines_of_the_draft_with_or_without_brackets() {
    let (_home, mock, mut terminal) = started();
    terminal.paste("one\r\ntwo\rthree");
    terminal.wait_for("three");
    terminal.send(" four\r\nfive\rsix");
    let rows = ["one", "two", "three four", "five", "six"].map(|line| terminal.find(line).1);
    assert_eq!(rows.map(|row| row - terminal.find("one").1)[2..], [2, 3, 4]);
    assert_eq!(send(&mut terminal, &mock).last_user_text(), "one\ntwo\nthree four\nfive\nsix");
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn a_draft_with_a_paste_a_mention_and_an_image_outlasts_a_detach_and_a_kill() {
    let (home, mock, mut terminal) = started();
    home.write("src/parser.rs", "the parser's source");
    home.write("other.txt", "named only in the paste");
    let pasted = format!("{} @other.txt ", "x".repeat(1988));
    terminal.paste(&pasted);
    terminal.send(" @pars\t");
    terminal.wait_for("[Pasted 2000 characters] @src/parser.rs");
    terminal.send(ctrl('c'));
    assert_eq!(terminal.wait_exit(), 0);

    let mut terminal = open(&home, &mock, 80, 24);
    terminal.paste(home.write("a.png", picture::png(3, 2)).to_str().unwrap());
    terminal.wait_for("@src/parser.rs [Image 1: a.png]");
    // A draft is saved just after it is drawn, so before the next key is.
    terminal.send(ctrl('k'));
    terminal.wait_for("Actions");
    drop(terminal);

    let mut terminal = open(&home, &mock, 80, 24);
    terminal.wait_for("[Image 1: a.png]");
    let request = send(&mut terminal, &mock);
    assert_eq!(request.last_user_text(), format!("{pasted} @src/parser.rs [Image 1: a.png] "));
    assert!(request.text().contains("the parser's source") && !request.text().contains("named only"));
    assert_eq!(picture::sizes(&request), [(3, 2)]);

    terminal.wait_for("Mock reply");
    terminal.send(format!("the next thought{}", ctrl('c')));
    terminal.wait_exit();
    home.terminal(&["--continue"], 80, 24).wait_for("› the next thought");
    open(&home, &mock, 80, 24).wait_for("Ask anything");
}

#[test]
fn a_paste_of_a_megabyte_can_be_opened_edited_and_sent() {
    let (_home, mock, mut terminal) = started();
    let pasted = "a line of a long log, which goes on for 50 bytes.\n".repeat(20_000);
    terminal.paste(&pasted);
    terminal.wait_for("[Pasted 20000 lines]");
    terminal.send("\x1botail\x1b<head ");
    terminal.wait_for("head a line of");
    assert!(send(&mut terminal, &mock).last_user_text() == format!("head {pasted}tail"));
    terminal.wait_for("more lines");
}

#[test]
fn each_way_to_ask_for_a_newline_adds_one() {
    let (_home, mock, mut terminal) = started();
    terminal.wait_for("Ctrl+J new line");
    for (word, key) in [("aa", "\x1b[13;2u"), ("bb", "\x1b[27;2;13~"), ("cc", "\x1b\r"), ("dd", "\n"), ("ee", "\\\r")] {
        terminal.send(format!("{word}{key}"));
        terminal.wait_for(word);
    }
    assert_eq!(send(&mut terminal, &mock).last_user_text(), "aa\nbb\ncc\ndd\nee\n");
}

#[test]
fn editing_goes_by_grapheme_with_the_cursor_at_the_caret_while_a_reply_streams() {
    let home = Home::new();
    let mut terminal = home.terminal(&["--provider", "offline", "[slow] 600"], 80, 24);
    terminal.wait_for("600 1");
    terminal.send(format!("你好👩‍💻世界z{LEFT}{LEFT}{LEFT}\x7f"));
    for columns in [80, 13, 7, 31] {
        terminal.resize(columns, 24);
        terminal.wait_screen("the cursor on the character after the caret", |shown| {
            let at_caret = terminal.with_screen(|screen| {
                let (row, column) = screen.cursor_position();
                !screen.hide_cursor() && screen.cell(row, column).is_some_and(|cell| cell.contents() == "世")
            });
            at_caret && shown.contains('z') && !shown.contains('👩')
        });
    }
    terminal.send("\r");
    let session = home.json(&["session", "list"])[0]["id"].clone();
    wait_until("the instruction", || home.inspect(text(&session))["attempts"][1]["text"] == "你好世界z");
}

#[test]
fn a_dropped_image_attaches_however_the_terminal_spells_its_path() {
    let (home, mock, mut terminal) = started();
    let paths = [1, 2, 3, 4, 5].map(|n| home.write(format!("shot {n}.png"), picture::png(n, 1)).display().to_string());
    terminal.send(format!("'{}' ", paths[0]));
    terminal.paste(&paths[1].replace(' ', "\\ "));
    terminal.paste(&format!("file://{}\r\n", paths[2].replace(' ', "%20")));
    terminal.paste(&format!("\"{}\" {}", paths[3], paths[4].replace(' ', "\\ ")));
    terminal.wait_for("[Image 5: shot 5.png]");
    let request = send(&mut terminal, &mock);
    assert_eq!(picture::sizes(&request), [1, 2, 3, 4, 5].map(|n| (n, 1)));
}

#[test]
fn a_broken_image_comes_back_to_the_draft_to_be_deleted() {
    let (home, mock, mut terminal) = started();
    terminal.send("look ");
    terminal.paste(home.write("cut.png", &picture::noise(40, 40)[..500]).to_str().unwrap());
    terminal.wait_for("[Image 1: cut.png]");
    terminal.send("\r");
    terminal.wait_for("cannot be read");
    terminal.wait_for("› look [Image 1: cut.png]");
    terminal.send("\x7f\x7f");
    assert_eq!(send(&mut terminal, &mock).last_user_text(), "look ");
}

#[test]
fn with_no_clipboard_the_message_says_what_to_do() {
    let (home, mock) = (Home::new().with_env("SSH_CONNECTION", "a 1 b 22"), Mock::start([]));
    let mut terminal = open(&home, &mock, 120, 24);
    terminal.send(ctrl('v'));
    terminal.wait_for("No clipboard");
    terminal.wait_for("paste its path");
}

#[test]
fn completion_follows_the_folder_and_reaches_ignored_files() {
    let (home, mock, mut terminal) = started();
    home.write(".gitignore", "out/\n");
    home.write("out/build.log", "the ignored log");
    home.write("docs/first notes.md", "the notes");
    terminal.send("@notes");
    terminal.wait_for("› docs/first notes.md");
    terminal.send("\r");
    terminal.wait_for("@\"docs/first notes.md\"");

    home.write("docs/deep/created.rs", "a\nb\nc\n");
    let mut offered = || {
        terminal.send("@created");
        terminal.wait_for("@created");
        let offered = terminal.screen().contains("docs/deep/created.rs");
        terminal.send("\x7f");
        terminal.wait_gone("@created");
        let offered = offered || terminal.screen().contains("docs/deep/created.rs");
        terminal.send(ctrl('w'));
        terminal.wait_gone("@create");
        offered
    };
    wait_until("the new file to be offered", &mut offered);
    terminal.send("@created\t");
    terminal.wait_for("@docs/deep/created.rs");
    terminal.send(":2-3 @out/b\t");
    terminal.wait_for("@out/build.log");
    let body = send(&mut terminal, &mock).text();
    for attached in ["the notes", r#">\nb\nc\n"#, "the ignored log"] {
        assert!(body.contains(attached), "{attached} in {body}");
    }
}

#[test]
fn earlier_instructions_come_back_by_arrow_and_by_search() {
    let (home, mock, mut terminal) = started();
    for instruction in ["fix the Parser", "write docs"] {
        terminal.enter(instruction);
    }
    mock.wait_for(2);
    let mut other = open(&home, &mock, 80, 24);
    other.send(UP);
    other.wait_for("› write docs");
    other.send(format!("{}pars", ctrl('r')));
    other.wait_for("History: pars");
    other.send("\r");
    other.wait_gone("History");
    assert_eq!(send(&mut other, &mock).last_user_text(), "fix the Parser");
}

#[test]
fn the_users_editor_gets_the_whole_draft_and_a_failing_one_loses_nothing() {
    let (mut home, mock) = (Home::new(), Mock::start([]));
    let script = "grep -q broken \"$1\" && exit 3\nprintf 'edit? '; read word; printf '%s\\r\\n' \"$word\" >> \"$1\"";
    let script = home.write("editor.sh", script);
    home.set_env("EDITOR", format!("sh {}", script.display()));
    let mut terminal = open(&home, &mock, 80, 24);
    terminal.send("broken\x1be");
    terminal.wait_for("the draft is unchanged");
    terminal.wait_for("› broken");
    let pasted = "line\n".repeat(30);
    terminal.send(ctrl('u'));
    terminal.paste(&pasted);
    terminal.send("\x1be");
    terminal.wait_for("edit?");
    terminal.send("added\r");
    terminal.wait_for("[Pasted 30 lines]");
    assert_eq!(send(&mut terminal, &mock).last_user_text(), pasted + "added");
}

#[test]
fn a_queued_instruction_is_recalled_with_its_image_and_runs_only_as_edited() {
    let (home, mock, mut terminal) = started();
    let gate = Gate::new();
    mock.push(Reply::text("working").wait(&gate));
    terminal.enter("first");
    mock.wait_for(1);
    terminal.paste(home.write("a.png", picture::png(3, 2)).to_str().unwrap());
    let pasted = "@a.png\n".repeat(20);
    terminal.paste(&pasted);
    terminal.enter(" secnod");
    terminal.wait_for("↳ queued");
    terminal.send(UP);
    terminal.wait_for("› [Image 1: a.png] [Pasted 20 lines] secnod");
    terminal.wait_gone("↳ queued");
    terminal.send(ctrl('w'));
    terminal.enter("second");
    gate.open();
    let request = &mock.wait_for(2)[1];
    assert_eq!(request.last_user_text(), format!("[Image 1: a.png] {pasted} second"));
    assert_eq!(picture::sizes(request), [(3, 2)]);
}

#[test]
fn steering_is_delivered_at_the_next_tool_boundary_ahead_of_the_queue() {
    let (_home, mock, mut terminal) = started();
    let gate = Gate::new();
    mock.push(Reply::text("looking").wait(&gate).and_tool("list", json!({})));
    terminal.enter("first");
    terminal.wait_for("looking");
    terminal.enter("later");
    terminal.wait_for("↳ queued");
    terminal.send(format!("change course{}", ctrl('s')));
    terminal.wait_for("↳ steering");
    gate.open();
    let requests = mock.wait_for(3);
    let said: Vec<_> = requests.iter().map(Request::last_user_text).collect();
    assert_eq!(said, ["first", "change course", "later"]);
    assert_eq!(requests[1].tool_results().len(), 1);
}

#[test]
fn the_users_command_runs_in_a_read_only_session_and_the_model_sees_its_output() {
    let (home, mock, mut terminal) = started();
    terminal.send("!");
    terminal.wait_for("no sandbox");
    terminal.enter("touch made; echo $((6 * 7))7; exit 3");
    terminal.wait_for("✗ exit 3");
    terminal.wait_for("427");
    assert!(home.project().join("made").exists() && mock.requests().is_empty());

    terminal.enter("!echo $((6 * 7))8; sleep 600");
    terminal.wait_for("428");
    terminal.send(ESC);
    terminal.wait_for("Cancelled");
    terminal.enter("why?");
    let request = &mock.wait_for(1)[0];
    assert!(request.text().contains("427") && request.text().contains("428"));
    assert!(request.tool_results().is_empty() && !request.tool_names().contains(&"shell".into()));

    terminal.wait_for("Mock reply");
    let original = home.json(&["session", "list"])[0]["id"].clone();
    home.wait_turn(text(&original));
    let fork = home.json(&["session", "fork", text(&original)]);
    home.turn(text(&fork["id"]), "and here?");
    let request = &mock.requests()[1];
    assert!(request.text().contains("427") && request.tool_results().is_empty());
}

#[test]
fn an_approval_that_arrives_mid_word_takes_none_of_the_keys() {
    let gate = Gate::new();
    let write = json!({"path": "a.txt", "content": "x"});
    let mock = Mock::start([Reply::text("Thinking").wait(&gate).and_tool("write", write)]);
    let home = Home::with_anthropic(&mock);
    let session = home.session(&["--provider", "anthropic", "--access", "ask"]);
    home.submit(&session, "go");
    let mut terminal = home.terminal(&["attach", &session], 100, 30);
    terminal.wait_for("Thinking");
    terminal.send("oh ");
    terminal.wait_for("› oh");
    gate.open();
    terminal.wait_for("Waiting for approval");
    terminal.enter("yes please");
    wait_until("the words to be queued", || home.inspect(&session)["attempts"][1]["text"] == "oh yes please");
    assert_eq!(home.approval(&session)["state"], "pending");
}
