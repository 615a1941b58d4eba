//! The syntax of `@` mentions. Only the file system can say where one ends, so each has several readings.

use std::ops::RangeInclusive;

/// How many spaces an unquoted path may have.
const MAX_SPACES: usize = 6;
const MAX_PATH: usize = 1024;
const CLOSERS: &[char] = &['.', ',', ';', ':', '!', '?', ')', ']', '}', '\'', '"', '`', '>', '，', '。', '？', '）'];

#[derive(Debug, PartialEq)]
pub struct Reading {
    pub path: String,
    pub lines: Option<RangeInclusive<usize>>,
}

/// Whether an `@` after this text opens a mention, unlike the one in an e-mail address.
pub fn opens_after(before: &str) -> bool {
    before.chars().next_back().is_none_or(|c| !c.is_ascii() || c.is_whitespace() || "([{,'\"".contains(c))
}

/// The offset of each `@` that opens a mention.
pub fn starts(text: &str) -> impl Iterator<Item = usize> {
    text.match_indices('@').map(|(at, _)| at).filter(|&at| opens_after(&text[..at]))
}

/// The mention of exactly this path.
pub fn spell(path: &str) -> String {
    if path.contains(|c: char| c.is_whitespace() || c == '"' || c == '\\') || path.ends_with(CLOSERS) {
        format!("@\"{}\"", path.replace('\\', "\\\\").replace('"', "\\\""))
    } else {
        format!("@{path}")
    }
}

/// What the text after an `@` may name, longest first.
pub fn readings(after: &str) -> Vec<Reading> {
    let line = after[..after.floor_char_boundary(MAX_PATH)].lines().next().unwrap_or("");
    if let Some((path, rest)) = line.strip_prefix('"').and_then(unquote) {
        let suffix = rest.split(char::is_whitespace).next().unwrap_or("").trim_end_matches(CLOSERS);
        let lines = split_lines(suffix).map(|(_, lines)| lines);
        return vec![Reading { path, lines }];
    }
    if line.starts_with(char::is_whitespace) {
        return Vec::new();
    }
    let ends = line.match_indices(char::is_whitespace).map(|(at, _)| at).chain([line.len()]);
    let ends: Vec<usize> = ends.take(MAX_SPACES + 1).collect();
    let mut readings = Vec::new();
    for &end in ends.iter().rev() {
        let written = line[..end].replace("\\ ", " ");
        let bare = written.trim_end_matches(CLOSERS);
        let bare = bare.strip_suffix("'s").unwrap_or(bare);
        let one_less = written.strip_suffix(CLOSERS).unwrap_or(bare);
        for path in [&written, one_less, bare] {
            readings.push(Reading { path: path.into(), lines: None });
        }
        if let Some((path, lines)) = split_lines(bare) {
            readings.push(Reading { path: path.into(), lines: Some(lines) });
        }
    }
    readings.dedup();
    readings.retain(|reading| !reading.path.is_empty());
    readings
}

/// The text up to the closing quote, and what follows it.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut path = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '"' => return Some((path, chars.as_str())),
            '\\' => path.push(chars.next()?),
            c => path.push(c),
        }
    }
}

/// Splits off `:10`, `:10-20`, `:10-` or `#L10-L20`.
fn split_lines(text: &str) -> Option<(&str, RangeInclusive<usize>)> {
    let (path, range) = text.rsplit_once([':', '#'])?;
    let number = |digits: &str| digits.trim_start_matches(['L', 'l']).parse::<usize>().ok();
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let last = if last.is_empty() { usize::MAX } else { number(last)? };
    Some((path, number(first)?..=last))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn reads(after: &str, path: &str, lines: Option<RangeInclusive<usize>>) -> bool {
        readings(after).contains(&Reading { path: path.into(), lines })
    }

    #[test]
    fn an_address_opens_no_mention() {
        assert_eq!(starts("@a me@host (@b) 看@c").collect::<Vec<_>>(), [0, 12, 19]);
    }

    #[test]
    fn punctuation_ranges_and_spaces_are_read() {
        assert!(reads("src/a.rs).", "src/a.rs", None));
        assert!(reads("a.rs:10-20, please", "a.rs", Some(10..=20)));
        assert!(reads("a.rs#L7", "a.rs", Some(7..=7)));
        assert!(reads("my notes.txt is long", "my notes.txt", None));
        assert!(reads("my\\ notes.txt", "my notes.txt", None));
        assert!(reads("\"my notes.txt\":2-3?", "my notes.txt", Some(2..=3)));
        assert!(readings(" a.rs").is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_spelled_path_reads_back_in_any_sentence(
            path in "[a-c/. \"\\\\@:#1é你'(),-]{1,12}",
            lines in prop::option::of((1..99usize, 0..99usize)),
            before in "|see |\\(|看|a\n",
            after in "| and more|\\.|, then|\\)\\?|\n@b",
        ) {
            let range = lines.map(|(first, more)| first..=first + more);
            let suffix = range.as_ref().map(|range| format!(":{}-{}", range.start(), range.end()));
            let text = format!("{before}{}{}{after}", spell(&path), suffix.unwrap_or_default());
            prop_assert_eq!(starts(&text).next(), Some(before.len()));
            prop_assert!(reads(&text[before.len() + 1..], &path, range), "{:?}", text);
        }

        #[test]
        fn any_text_has_few_readings_and_none_crosses_a_line(text in "[a@ \"\\\\:#L1\n你.-]{0,60}") {
            for at in starts(&text) {
                let readings = readings(&text[at + 1..]);
                prop_assert!(readings.len() <= 8 * (MAX_SPACES + 1));
                prop_assert!(readings.iter().all(|reading| !reading.path.contains('\n')));
            }
        }
    }
}
