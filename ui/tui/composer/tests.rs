use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratatui::buffer::Buffer as Screen;
use ratatui::layout::Position;
use salaam::protocol::PathMatches;
use strum::IntoEnumIterator;

use super::*;

fn keys(composer: &mut Composer, keys: &str) {
    for key in keys.chars() {
        match key {
            '\x1b' => drop(composer.escape()),
            '\n' => composer.edit(Edit::Newline),
            key => composer.type_char(key),
        }
    }
}

fn typed(text: &str) -> Composer {
    let mut composer = Composer::default();
    keys(&mut composer, text);
    composer
}

fn draw(composer: &mut Composer, width: u16) -> (Vec<String>, Option<Position>) {
    let area = Rect::new(0, 0, width, composer.height(width, 4));
    let mut screen = Screen::empty(area);
    let cursor = composer.render(area, &mut screen, &Look::default(), "");
    let row = |y| (0..width).map(|x| screen[(x, y)].symbol()).collect::<String>().trim_end().to_owned();
    let rows = (0..area.height).map(row).collect();
    composer.render_list(area, &mut screen, &Look::default());
    (rows, cursor)
}

fn offer(composer: &mut Composer, paths: &[&str]) {
    let (query, wait) = composer.ask_paths().unwrap();
    let paths = paths.iter().map(|&path| path.into()).collect();
    composer.offer_paths(query, wait, PathMatches { paths, indexing: false });
}

#[test]
fn rows_break_between_words_and_the_cursor_is_at_the_caret() {
    let mut composer = typed("one two three");
    assert_eq!(draw(&mut composer, 10), (vec!["one two".into(), "three".into()], Some(Position::new(5, 1))));
    composer.edit(Edit::Up);
    assert_eq!(draw(&mut composer, 10).1, Some(Position::new(5, 0)));
}

#[test]
fn editing_goes_by_grapheme() {
    let mut composer = typed("你好👩‍👩‍👧e\u{301}");
    composer.edit(Edit::Left);
    assert_eq!(draw(&mut composer, 20).1, Some(Position::new(6, 0)));
    composer.edit(Edit::Backspace);
    assert_eq!(composer.text(), "你好e\u{301}");
}

#[test]
fn pasted_controls_are_kept_but_never_drawn() {
    let mut composer = Composer::default();
    composer.paste("a\x1b[2J\u{202e}b\r\nc\rd\u{108000}");
    assert_eq!(draw(&mut composer, 40).0[..2], ["a�[2J�b", "c"]);
    assert_eq!(composer.text(), "a\x1b[2J\u{202e}b\nc\nd\u{108000}");
}

#[test]
fn cuts_in_a_row_come_back_with_one_yank_and_undo_goes_by_word() {
    let mut composer = typed("one two three");
    composer.edit(Edit::Undo);
    assert_eq!(composer.text(), "one two");
    for edit in [Edit::Redo, Edit::DeleteWordLeft, Edit::DeleteWordLeft, Edit::LineStart, Edit::Yank] {
        composer.edit(edit);
    }
    assert_eq!(composer.text(), "two threeone ");
}

#[test]
fn a_refused_instruction_comes_back_with_its_chips() {
    let mut composer = typed("see ");
    composer.paste(&"x".repeat(2000));
    let instruction = composer.take();
    assert_eq!(instruction.text.len(), 2004);
    composer.restore(instruction.clone());
    assert_eq!(draw(&mut composer, 40).0, ["see [Pasted 2000 characters]"]);
    assert_eq!(composer.take(), instruction);
}

#[test]
fn tab_ahead_of_the_answer_completes_when_it_arrives() {
    let mut composer = typed("read @no");
    composer.edit(Edit::Complete);
    offer(&mut composer, &["my notes/"]);
    assert_eq!(composer.text(), "read @\"my notes/");
    offer(&mut composer, &["my notes/a.txt"]);
    assert!(composer.enter());
    assert_eq!(composer.text(), "read @\"my notes/a.txt\" ");
}

#[test]
fn enter_sends_a_mention_that_is_already_whole() {
    let mut composer = typed("@a.rs");
    offer(&mut composer, &["a.rs", "a.rs.bak"]);
    assert!(!composer.enter());
}

#[test]
fn two_panes_with_one_key_keep_two_drafts() {
    let state = tempfile::tempdir().unwrap();
    let open = || {
        let mut composer = Composer::default();
        composer.keep_in(state.path(), "key");
        composer
    };
    let (mut first, mut second) = (open(), open());
    for (composer, text) in [(&mut first, "first draft"), (&mut second, "second")] {
        keys(composer, text);
        composer.save();
    }
    first.edit(Edit::DeleteWordLeft);
    first.save();
    assert!(open().is_empty());
    drop((first, second));
    assert_eq!([open(), open()].map(|composer| composer.text()), ["first ", "second"]);
}

#[test]
fn a_huge_draft_is_saved_whole_and_in_order() {
    let state = tempfile::tempdir().unwrap();
    let mut composer = Composer::default();
    composer.keep_in(state.path(), "key");
    for letter in ["a", "b"] {
        composer.set_text(&letter.repeat(4 * SAVED_AT_ONCE));
        composer.save();
    }
    drop(composer);
    let mut next = Composer::default();
    next.keep_in(state.path(), "key");
    assert!(next.text() == "b".repeat(4 * SAVED_AT_ONCE));
}

#[test]
fn vim_commands_edit_as_vim_does() {
    for (text, command, expected) in [
        ("one two three", "0dw", "two three"),
        ("one two three", "0cwsix\x1bw.", "six six three"),
        ("one two three", "02dwP", "one two three"),
        ("one two\nthree", "ggwdw", "one \nthree"),
        ("a\nb\nc", "ggddp", "b\na\nc"),
        ("a\nb\nc", "dkuggJ", "a b\nc"),
        ("a\nb\nc", "gg2yyGp", "a\nb\nc\na\nb"),
        ("f(a, (b), c)", "0faci(x\x1b", "f(x)"),
        ("say \"hi there\" now", "0di\"", "say \"\" now"),
        ("a-b-c-d", "0f-;D", "a-b"),
        ("one two", "bdaw", "one"),
        ("你好", "0x~rz", "z"),
        ("one", "Otwo words\nmore\x1bu", "one"),
        ("one", "0deAtwo\x1bI>\x1b$~", ">twO"),
    ] {
        let mut composer = Composer::default();
        composer.set_modal(true);
        keys(&mut composer, &format!("{text}\x1b{command}"));
        assert_eq!(composer.text(), expected, "{command:?} on {text:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]
    #[test]
    fn any_keys_keep_the_cursor_in_view(modal: bool, width in 1u16..12, steps in prop::collection::vec(0usize..1000, 0..150)) {
        let alphabet: Vec<char> = "\x1b\x1b\x1b\n @\"(2)0$^dcyiawbeWfTxXsSDpPoOJr~u.gGhjkl;你\u{301}\u{200d}👩🇩".chars().collect();
        let edits: Vec<Edit> = Edit::iter().filter(|&edit| edit != Edit::PasteClipboard).collect();
        let mut composer = Composer::default();
        composer.set_modal(modal);
        for step in steps {
            match step {
                0..10 => composer.paste(&"line\n".repeat(step * 2)),
                10..200 => composer.edit(edits[step % edits.len()]),
                _ => keys(&mut composer, &alphabet[step % alphabet.len()].to_string()),
            }
            let (rows, cursor) = draw(&mut composer, width);
            prop_assert!(cursor.is_some_and(|at| at.x < width && usize::from(at.y) < rows.len()));
        }
    }
}
