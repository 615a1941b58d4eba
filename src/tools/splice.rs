//! Replaces text in a file's bytes. Every byte outside the replaced text stays, whatever its encoding.

use std::ops::Range;

use memchr::memmem;

use crate::protocol::{Code, Error, Result};

const BOM: &[u8] = b"\xef\xbb\xbf";
/// How much of the file an error quotes.
const MAX_QUOTED: usize = 4 << 10;

/// A file with each CRLF as LF, which is how a model sees it, and the way back to its real offsets.
struct Unix {
    bytes: Vec<u8>,
    /// The offsets in `bytes` of the line feeds that lost a carriage return.
    shortened: Vec<usize>,
}

impl Unix {
    fn of(real: &[u8]) -> Self {
        let mut unix = Self { bytes: Vec::with_capacity(real.len()), shortened: Vec::new() };
        let mut done = 0;
        for at in memmem::find_iter(real, b"\r\n") {
            unix.bytes.extend_from_slice(&real[done..at]);
            unix.shortened.push(unix.bytes.len());
            done = at + 1;
        }
        unix.bytes.extend_from_slice(&real[done..]);
        unix
    }

    fn real(&self, offset: usize) -> usize {
        offset + self.shortened.partition_point(|&feed| feed < offset)
    }

    /// Whether the line at `offset` ends in CRLF. An unfinished last line follows the one before it.
    fn is_crlf(&self, feeds: &[usize], offset: usize) -> bool {
        let feed = feeds.get(feeds.partition_point(|&feed| feed < offset)).or(feeds.last());
        feed.is_some_and(|feed| self.shortened.binary_search(feed).is_ok())
    }
}

/// Refuses a result longer than `limit` before building it.
pub fn replace(file: &[u8], old: &str, new: &str, all: bool, limit: usize) -> Result<Vec<u8>> {
    let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
    if old.is_empty() {
        return Err(invalid("old_string is empty", "Quote the text to replace. To make a file, use write."));
    }
    if old == new {
        return Err(invalid(
            "old_string and new_string are the same",
            "Give the changed text. Line endings follow the file by themselves.",
        ));
    }
    if file.starts_with(b"\xff\xfe") || file.starts_with(b"\xfe\xff") {
        return Err(invalid("The file is UTF-16 text", "Change it with a command, through iconv."));
    }
    if old.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(file).is_err() {
        return Err(not_utf8());
    }
    let unix = Unix::of(file);
    let feeds: Vec<usize> = memchr::memchr_iter(b'\n', &unix.bytes).collect();
    let starts = find(&unix.bytes, &feeds, &old, all)?;
    if file.len() + starts.len() * new.len().saturating_sub(old.len()) > limit {
        return Err(Error::new(
            Code::TooLarge,
            format!("The file would grow past {} MiB", limit >> 20),
            "Replace less.",
        ));
    }

    // Context that the edit only quotes keeps its own line endings.
    let (cut, added) = difference(old.as_bytes(), new.as_bytes());
    let added_crlf = with_crlf(added);
    let mut result = Vec::with_capacity(file.len() + added.len());
    let mut done = 0;
    for start in starts {
        result.extend_from_slice(&file[done..unix.real(start + cut.start)]);
        result.extend_from_slice(if unix.is_crlf(&feeds, start + cut.start) { &added_crlf } else { added });
        done = unix.real(start + cut.end);
    }
    result.extend_from_slice(&file[done..]);
    Ok(result)
}

/// New content for a whole file, with the byte order mark and the CRLF endings that the file had.
pub fn in_style_of(file: &[u8], content: &str) -> Vec<u8> {
    let crlf = memmem::find_iter(file, b"\r\n").count();
    let is_crlf = crlf > 0 && crlf == memchr::memchr_iter(b'\n', file).count() && !content.contains('\r');
    let content = content.as_bytes();
    let mark = if file.starts_with(BOM) && !content.starts_with(BOM) { BOM } else { b"" };
    if is_crlf { [mark, &with_crlf(content)].concat() } else { [mark, content].concat() }
}

fn with_crlf(text: &[u8]) -> Vec<u8> {
    text.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..])
}

/// The part of `old` to cut and the part of `new` to put there, without what both start and end with.
fn difference<'a>(old: &[u8], new: &'a [u8]) -> (Range<usize>, &'a [u8]) {
    let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    (head..old.len() - tail, &new[head..new.len() - tail])
}

fn find(text: &[u8], feeds: &[usize], old: &str, all: bool) -> Result<Vec<usize>> {
    let mut starts: Vec<usize> = memmem::find_iter(text, old).collect();
    if let ([only], false) = (&starts[..], all) {
        let after = only + 1;
        starts.extend(memmem::find(&text[after..], old.as_bytes()).map(|overlapping| after + overlapping));
    }
    match starts.len() {
        0 => Err(not_found(&String::from_utf8_lossy(text), old)),
        count if count > 1 && !all => {
            let line = |start: &usize| (feeds.partition_point(|feed| feed < start) + 1).to_string();
            let lines: Vec<_> = starts.iter().take(10).map(line).collect();
            let message = format!("old_string occurs {count} times, at lines {}", lines.join(", "));
            Err(invalid(message, "Quote more of the text around the one you mean, or set replace_all."))
        }
        _ => Ok(starts),
    }
}

/// Quotes the lines that match best when white space is ignored.
fn not_found(text: &str, old: &str) -> Error {
    let squeeze = |line: &str| line.split_whitespace().collect::<String>();
    let wanted: Vec<String> = old.trim().lines().take(40).map(squeeze).collect();
    let lines: Vec<&str> = text.lines().collect();
    let squeezed: Vec<String> = lines.iter().copied().map(squeeze).collect();
    let score = |start: usize| -> usize {
        squeezed[start..]
            .iter()
            .zip(&wanted)
            .filter(|(line, wanted)| line.contains(*wanted))
            .map(|(_, wanted)| wanted.len())
            .sum()
    };
    let Some(start) = (0..lines.len()).rev().max_by_key(|&start| score(start)).filter(|&start| score(start) > 0) else {
        return invalid(
            "old_string is not in the file",
            "Read the file again and copy the text exactly, without line numbers.",
        );
    };
    let mut quoted = lines[start..lines.len().min(start + wanted.len())].join("\n");
    quoted.truncate(quoted.floor_char_boundary(MAX_QUOTED));
    let tabs = if quoted.contains('\t') && !old.contains('\t') { " The file has tabs there." } else { "" };
    let message = format!("old_string is not in the file\nThe nearest text starts at line {}:\n{quoted}", start + 1);
    invalid(message, format!("Copy it exactly, white space included.{tabs}"))
}

pub fn not_utf8() -> Error {
    invalid(
        "The file is not UTF-8, and each \u{fffd} stands for bytes that would be lost",
        "Use edit on the text between those characters.",
    )
}

fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message, hint)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn bytes_outside_the_change_stay() {
        let edit = |file: &[u8], old, new| replace(file, old, new, false, 1 << 20).unwrap();
        assert_eq!(edit(b"a\r\nb\nc\r\n", "a\nb\nc", "a\nB\nB\nc"), b"a\r\nB\nB\nc\r\n");
        assert_eq!(edit(b"a\r\nb", "b", "b\nc"), b"a\r\nb\r\nc");
        assert_eq!(edit(b"caf\xe9 = 1\n", "1", "é"), b"caf\xe9 = \xc3\xa9\n");
    }

    #[test]
    fn overlapping_matches_are_ambiguous() {
        let error = replace(b"x\nx\nx\n", "x\nx", "y", false, 1 << 20).unwrap_err();
        assert_eq!(error.message, "old_string occurs 2 times, at lines 1, 2");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn a_crlf_file_changes_as_its_lf_twin_does(a in "[aé\n]{0,12}", old in "[aé\n]{1,3}", b in "[aé\n]{0,12}", new in "[aèb\n]{0,4}") {
            prop_assume!(old != new);
            let file = format!("-\n{a}{old}{b}");
            let expected = file.replace(&old, &new);
            prop_assert_eq!(replace(file.as_bytes(), &old, &new, true, 1 << 20).unwrap(), expected.as_bytes());
            prop_assert_eq!(replace(&with_crlf(file.as_bytes()), &old, &new, true, 1 << 20).unwrap(), with_crlf(expected.as_bytes()));
        }
    }
}
