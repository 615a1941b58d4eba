//! The diff widget, drawn into buffers.

use super::*;
use crate::tui::wrap::rows_of;

const EDIT: &str = "--- a/notes.txt\n+++ b/notes.txt\n@@ -8,3 +8,4 @@\n same\n\
    --- the old words\n+++ the new words\n+extra\n last\n";

fn draw(view: &mut DiffView, width: u16, height: u16) -> Vec<String> {
    let mut buf = Buffer::empty(Rect::new(0, 0, width, height));
    view.render(buf.area, &mut buf, &Theme::default());
    rows_of(&buf)
}

#[test]
fn content_that_looks_like_a_header_is_shown_in_both_layouts() {
    let mut view = DiffView::new(EDIT);
    let unified = [
        "notes.txt",
        "@@ -8,3 +8,4 @@",
        " 8  8   same",
        " 9    - -- the old words",
        "    9 + ++ the new words",
        "   10 + extra",
        "10 11   last",
    ];
    assert_eq!(draw(&mut view, 45, 7), unified);
    view.toggle_layout();
    let split = [
        " 8   same             │ 8   same",
        " 9 - -- the old words │ 9 + ++ the new words",
        "                      │10 + extra",
        "10   last             │11   last",
    ];
    assert_eq!(draw(&mut view, 45, 6)[2..], split);
}

#[test]
fn a_long_line_wraps_and_what_is_out_of_view_is_announced() {
    let command = format!("echo {}; rm -rf x\r\x1b[2Kls", "a".repeat(100));
    let mut view = DiffView::source("", &command);
    assert_eq!(view.height(20), 7);
    assert_eq!(draw(&mut view, 20, 3)[2], "↓ 1 more line");
    assert!(draw(&mut view, 20, 7).concat().ends_with("rm -rf x␍␛[2Kls"));
}

#[test]
fn a_changed_line_ending_is_visible() {
    let mut view = DiffView::new("@@ -1 +1 @@\n-a\r\n+a\n");
    assert_eq!(draw(&mut view, 20, 3)[1..], ["-a␍", "+a"]);
}

#[test]
fn only_the_visible_lines_of_a_huge_diff_are_wrapped() {
    let lines: String = (0..10_000).map(|n| format!("+line {n}\n")).collect();
    let mut view = DiffView::new(&format!("--- /dev/null\n+++ b/big\n@@ -0,0 +1,10000 @@\n{lines}"));
    assert_eq!(draw(&mut view, 80, 24)[0], "big");
    view.bottom();
    assert!(draw(&mut view, 80, 24)[23].ends_with("10000 + line 9999"));
    assert!(view.wrapped.len() < 60);
}

#[test]
fn every_size_draws_and_each_file_is_named_once() {
    let git = format!("diff --git a/notes.txt b/notes.txt\nindex 1..2\n{EDIT}");
    let two = format!("{git}{}", EDIT.replace("notes", "你好"));
    let mut view = DiffView::new(&two);
    for width in 0..50 {
        view.toggle_layout();
        view.page(1);
        draw(&mut view, width, width % 5);
    }
    let shown = draw(&mut view, 60, 20);
    let names: Vec<_> = shown.iter().filter(|row| row.ends_with(".txt")).collect();
    assert_eq!(names, ["notes.txt", "你好.txt"]);
}

#[test]
fn changed_words_are_whole_words() {
    assert_eq!(changed_words("let total = 1;", "let totals = 1;"), Some(4..9));
    assert_eq!(changed_words("nothing alike", "wholly other"), None);
}

#[test]
fn a_line_stands_beside_the_one_that_it_replaces() {
    let mut view = DiffView::new("@@ -1 +1,2 @@\n-let a = 1;\n+// Why.\n+let a = 2;\n");
    view.toggle_layout();
    assert_eq!(draw(&mut view, 31, 3)[1..], ["               │1 + // Why.", "1 - let a = 1; │2 + let a = 2;"]);
}
