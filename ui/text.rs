//! The filter between other people's text and the terminal, and figures in words. The filter keeps no state, so it
//! is safe on any piece of a stream.

use std::borrow::Cow;

use salaam::protocol::Error;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// The visible stand-in for a character that would act on the terminal or reorder its text.
pub fn mark(c: char) -> Option<char> {
    match c {
        '\0'..='\x1f' => char::from_u32(0x2400 + c as u32),
        '\x7f' => Some('␡'),
        '\u{80}'..='\u{9f}'
        | '\u{61c}'
        | '\u{200e}'
        | '\u{200f}'
        | '\u{2028}'..='\u{202e}'
        | '\u{2066}'..='\u{2069}' => Some('\u{fffd}'),
        _ => None,
    }
}

/// Most text is, and needs no look at its characters.
fn is_printable_ascii(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

/// Keeps newlines and tabs, and shows every other control as a mark.
pub fn clean(text: &str) -> Cow<'_, str> {
    let marked = |c| mark(c).filter(|_| c != '\n' && c != '\t');
    if text.chars().all(|c| marked(c).is_none()) {
        return text.into();
    }
    // A final carriage return may be the first half of a line ending.
    let text = text.strip_suffix('\r').unwrap_or(text).replace("\r\n", "\n");
    text.chars().map(|c| marked(c).unwrap_or(c)).collect()
}

/// Like [`clean`], with spaces for newlines and tabs.
pub fn line(text: &str) -> Cow<'_, str> {
    if is_printable_ascii(text) {
        return text.into();
    }
    let text = clean(text);
    if text.contains(['\n', '\t']) { text.replace(['\n', '\t'], " ").into() } else { text }
}

/// A command's output as it would have ended up: no colour codes, and the last state of a redrawn line.
pub fn output(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let body = line.trim_end_matches(['\r', '\n']);
        let mut pieces = body.rsplit('\r').next().unwrap_or(body).split("\x1b[");
        kept.push_str(&clean(pieces.next().unwrap_or_default()));
        for piece in pieces {
            let last = piece.trim_start_matches(|c| matches!(c, ' '..='?'));
            kept.push_str(&clean(last.strip_prefix(|c| matches!(c, '@'..='~')).unwrap_or(last)));
        }
        if line.ends_with('\n') {
            kept.push('\n');
        }
    }
    kept
}

/// A Markdown code block that nothing inside it can close.
pub fn fenced(language: &str, code: &str) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max();
    let fence = "`".repeat(longest.unwrap_or_default().max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", code.trim_end_matches('\n'))
}

/// "1 file", "2 files".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    match bytes as f64 {
        ..1e3 => format!("{bytes} B"),
        bytes @ ..1e6 => format!("{:.1} kB", bytes / 1e3),
        bytes @ ..1e9 => format!("{:.1} MB", bytes / 1e6),
        bytes => format!("{:.1} GB", bytes / 1e9),
    }
}

/// "1h 5m 3s".
pub fn duration(seconds: i64) -> String {
    format!("{:#}", jiff::SignedDuration::from_secs(seconds))
}

/// An error's cause and next step, for a place that takes one string.
pub fn explain(error: &Error) -> String {
    format!("{}. {}", error.message.trim_end_matches('.'), error.hint).trim_end().into()
}

/// In terminal columns.
pub fn width(text: &str) -> usize {
    if is_printable_ascii(text) { text.len() } else { text.width() }
}

/// One clean line of at most `columns`, ending in `…` if it was cut.
pub fn fit(text: &str, columns: usize) -> String {
    // No grapheme that a terminal draws is longer, so the rest of a huge line is never read.
    const GRAPHEME_BYTES: usize = 64;
    let head = &text[..text.floor_char_boundary(columns.saturating_mul(GRAPHEME_BYTES))];
    let shown = line(head);
    if head.len() == text.len() && width(&shown) <= columns {
        return shown.into_owned();
    }
    let mut used = 1;
    let fits = |grapheme: &&str| {
        used += width(grapheme);
        used <= columns
    };
    let ellipsis = (columns > 0).then_some("…");
    shown.graphemes(true).take_while(fits).chain(ellipsis).collect()
}

/// Like [`fit`], but keeps a closing "(fork)", which is all that tells a fork from its original.
pub fn fit_name(name: &str, columns: usize) -> String {
    let (stem, suffix) = name.split_at(name.rfind(" (fork").filter(|_| name.ends_with(')')).unwrap_or(name.len()));
    let suffix = line(suffix);
    match columns.checked_sub(width(&suffix)) {
        Some(room @ 4..) => fit(stem, room) + &suffix,
        _ => fit(name, columns),
    }
}

/// Like [`fit`], but keeps the end, which says more of a path than its start.
pub fn fit_end(text: &str, columns: usize) -> String {
    let shown = line(text);
    if width(&shown) <= columns {
        return shown.into_owned();
    }
    let mut used = 1;
    let kept = shown.grapheme_indices(true).rev().take_while(|(_, grapheme)| {
        used += width(grapheme);
        used <= columns
    });
    format!("…{}", kept.last().map_or("", |(at, _)| &shown[at..]))
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const HOSTILE: &str = "a\rb\x1b[2J\x1b]0;title\x07\x1b]52;c;aGk=\x1b\\\u{9b}1m\u{202e}cba\u{2066}\x08";

    #[test]
    fn nothing_acts_on_the_terminal_however_a_stream_is_split() {
        for (at, _) in HOSTILE.char_indices() {
            let (head, tail) = HOSTILE.split_at(at);
            let filters: [fn(&str) -> String; 4] =
                [|text| clean(text).into(), |text| line(text).into(), |text| fit(text, 80), output];
            for filter in filters {
                let shown = filter(head) + &filter(tail);
                let acts = |c: char| c.is_control() || ['\u{202e}', '\u{2066}'].contains(&c);
                assert!(!shown.contains(acts) && shown.contains("cba"), "{shown:?}");
            }
        }
    }

    proptest::proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_terminal_only_ever_prints_what_is_filtered(
            chunks in proptest::collection::vec("(\x1b|\\[|\\]|2J|0;|52;c;|\\?1049h|[\0-\x1f\x7f-\u{9f}]|[\u{202a}-\u{202e}\u{2066}-\u{2069}]|[a-z]){0,6}", 0..12),
        ) {
            let filters: [fn(&str) -> String; 3] = [|text| clean(text).into(), |text| fit(text, 99), output];
            for filter in filters {
                let shown: String = chunks.iter().map(|chunk| filter(chunk)).collect();
                let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
                proptest::prop_assert!(!shown.contains(reorders));
                let shown = shown.replace(['\n', '\t'], "") + ".";
                let mut terminal = vt100::Parser::new(1.try_into().unwrap(), 999.try_into().unwrap(), 0);
                terminal.process(shown.as_bytes());
                let printed = |text: &str| text.replace('\u{fffd}', "");
                proptest::prop_assert_eq!(printed(&terminal.screen().contents()), printed(&shown));
            }
        }
    }

    #[test]
    fn controls_stay_visible_and_ordinary_text_is_untouched() {
        assert_eq!(clean("rm -rf x\rls\x1b[K"), "rm -rf x␍ls␛[K");
        assert_eq!(clean("a\r\n\tb 👩‍💻"), "a\n\tb 👩‍💻");
        assert_eq!(clean("a\r") + clean("\nb"), "a\nb");
    }

    #[test]
    fn command_output_loses_colours_and_overwritten_progress() {
        let printed = "\x1b[1;31merror\x1b[0m: x\r\n10%\r100%\n";
        assert_eq!(output(printed), "error: x\n100%\n");
    }

    #[test]
    fn fitting_counts_columns_and_keeps_graphemes_whole() {
        assert_eq!(fit("你好世界", 8), "你好世界");
        assert_eq!(fit("你好世界", 6), "你好…");
        assert_eq!(fit("👩‍💻\nab", 4), "👩‍💻 …");
        assert_eq!(fit("abc", 0), "");
        assert_eq!(fit_name("a long name (fork 2)", 16), "a long… (fork 2)");
        assert_eq!(fit_name("a long name (fork)", 8), "a long …");
        assert_eq!(fit_end("~/你好", 6), "~/你好");
        assert_eq!(fit_end("~/ab👩‍💻c", 4), "…👩‍💻c");
    }
}
