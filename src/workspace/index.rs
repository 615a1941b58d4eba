//! Finds the paths that best match what is typed after an `@`.

use std::cmp::Reverse;
use std::path::Path;

use nucleo_matcher::pattern::{Atom, AtomKind, CaseMatching, Normalization};
use nucleo_matcher::{Config, Matcher, Utf32Str};

const MAX_MATCHES: usize = 50;
/// Scoring is ten times the cost of sifting, so only this many of the likeliest are scored.
const MAX_SCORED: usize = 2000;
const MAX_LISTED: usize = 20_000;

/// How plainly a path matches, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    StartOfPath,
    StartOfName,
    Unbroken,
    Scattered,
}

/// `index` is sorted, and a folder in it ends in `/`.
///
/// What it leaves out (ignored files, other folders) is found on disk once its folder has been typed.
pub fn complete(index: &[String], query: &str, on_disk: impl Fn(&str) -> Vec<String>) -> Vec<String> {
    let (folder, name) = query.split_at(query.rfind('/').map_or(0, |slash| slash + 1));
    let is_indexed = |path: &str| index.binary_search_by(|known| known.as_str().cmp(path)).is_ok();
    let mut listed: Vec<String> = on_disk(folder).iter().map(|name| format!("{folder}{name}")).collect();
    if name.is_empty() && !listed.is_empty() {
        listed
            .sort_by_cached_key(|path| (!is_indexed(path), path[folder.len()..].starts_with('.'), path.to_lowercase()));
        listed.truncate(MAX_MATCHES);
        return listed;
    }
    let whole = listed.iter().find(|path| path.trim_end_matches('/') == query);
    let mut paths: Vec<String> = whole.into_iter().cloned().chain(best(index, query)).collect();
    listed.retain(|path| starts_with(&path[folder.len()..], name));
    paths.extend(best(&listed, query));
    let mut seen = std::collections::HashSet::new();
    paths.retain(|path| seen.insert(path.clone()));
    paths.truncate(MAX_MATCHES);
    paths
}

/// The names in a folder, those of folders ending in `/`.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten().take(MAX_LISTED);
    let named = |entry: std::fs::DirEntry| {
        let kind = entry.file_type().ok()?;
        let is_folder = kind.is_dir() || kind.is_symlink() && entry.path().is_dir();
        Some(entry.file_name().into_string().ok()? + if is_folder { "/" } else { "" })
    };
    entries.filter_map(named).collect()
}

fn best(paths: &[String], query: &str) -> Vec<String> {
    let wanted = query.to_ascii_lowercase();
    let sifted = paths.iter().filter_map(|path| {
        let (fit, gaps) = sift(path, &wanted)?;
        Some(((fit, gaps, path.len() as u16), path))
    });
    let mut likely: Vec<_> = sifted.collect();
    if likely.len() > MAX_SCORED {
        likely.select_nth_unstable_by_key(MAX_SCORED, |&(rank, _)| rank);
        likely.truncate(MAX_SCORED);
    }
    let atom = Atom::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy, false);
    let (mut matcher, mut scratch) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    likely.sort_by_cached_key(|&((fit, ..), path)| {
        let score = atom.score(Utf32Str::new(path, &mut scratch), &mut matcher);
        (fit, Reverse(score), path.len(), path)
    });
    likely.into_iter().take(MAX_MATCHES).map(|(_, path)| path.clone()).collect()
}

fn starts_with(text: &str, start: &str) -> bool {
    text.as_bytes().get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
}

/// `None` unless the path has the query's bytes in order. Else its fit, and how often the match breaks off.
fn sift(path: &str, wanted: &str) -> Option<(Fit, u8)> {
    let bytes = path.as_bytes();
    let (mut at, mut gaps) = (bytes.len(), 0u8);
    for (found, byte) in wanted.bytes().rev().enumerate() {
        let next = memchr::memrchr2(byte, byte.to_ascii_uppercase(), &bytes[..at])?;
        gaps = gaps.saturating_add(u8::from(found > 0 && next + 1 != at));
        at = next;
    }
    let name_start = memchr::memrchr(b'/', &bytes[..bytes.len().saturating_sub(1)]).map_or(0, |slash| slash + 1);
    let has = |text: &[u8]| text.windows(wanted.len()).any(|part| part.eq_ignore_ascii_case(wanted.as_bytes()));
    Some(if wanted.len() >= name_start && starts_with(path, wanted) {
        (Fit::StartOfPath, 0)
    } else if starts_with(&path[name_start..], wanted) {
        (Fit::StartOfName, 0)
    } else if gaps == 0 || has(&bytes[name_start.saturating_sub(wanted.len())..]) {
        (Fit::Unbroken, u8::from(at < name_start))
    } else {
        (Fit::Scattered, gaps)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index(paths: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
        let mut paths: Vec<String> = paths.into_iter().map(Into::into).collect();
        paths.sort();
        paths
    }

    #[test]
    fn a_name_beats_a_scattered_match_among_many() {
        let many = (0..5000).map(|n| format!("r/e/t/r/y{n}.rs"));
        let paths = index(many.chain(["very/deep/in/the/tree/Retry_test.rs".into()]));
        assert_eq!(complete(&paths, "retry", |_| Vec::new())[0], "very/deep/in/the/tree/Retry_test.rs");
    }

    #[test]
    fn an_ignored_file_typed_in_full_comes_first() {
        let found = complete(&index([".env.example"]), ".env", |_| index([".env", ".env.example"]));
        assert_eq!(found, [".env", ".env.example"]);
    }

    #[test]
    fn a_folder_lists_what_it_holds_with_ignored_files_last() {
        let found =
            complete(&index(["src/", "src/b.rs", "src/z/", "src/z/c.rs"]), "src/", |_| index(["a.o", "b.rs", "z/"]));
        assert_eq!(found, ["src/b.rs", "src/z/", "src/a.o"]);
    }
}
