//! Compares two texts by line. Only a line feed ends a line, as in Git, so a stray carriage return cannot hide a change.

use std::fmt::Write;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

/// Past this, a diff is coarser than it could be, but still right.
const PATIENCE: Duration = Duration::from_millis(500);
const CONTEXT: usize = 3;

pub struct Diff<'a> {
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    ops: Vec<DiffOp>,
}

impl<'a> Diff<'a> {
    pub fn of(old: &'a str, new: &'a str) -> Self {
        let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
        Self { old, new, ops }
    }

    /// How many lines were added, and how many removed.
    pub fn counts(&self) -> (usize, usize) {
        let changed = self.ops.iter().filter(|op| op.tag() != DiffTag::Equal);
        changed.fold((0, 0), |(added, removed), op| (added + op.new_range().len(), removed + op.old_range().len()))
    }

    /// Empty if the texts are the same.
    pub fn unified(&self, from: &str, to: &str) -> String {
        let mut text = String::new();
        let (mut old_at, mut new_at) = (0, 0);
        // An operation's range on the side that it leaves alone is not reliable, so places are counted here.
        let placed = self.ops.iter().map(|op| {
            let (old_index, new_index) = (old_at, new_at);
            let (old_len, new_len) = (op.old_range().len(), op.new_range().len());
            (old_at, new_at) = (old_at + old_len, new_at + new_len);
            match op.tag() {
                DiffTag::Equal => DiffOp::Equal { old_index, new_index, len: old_len },
                _ => DiffOp::Replace { old_index, old_len, new_index, new_len },
            }
        });
        for hunk in similar::group_diff_ops(placed.collect(), CONTEXT) {
            let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else {
                continue;
            };
            if text.is_empty() {
                let _ = writeln!(text, "--- {from}\n+++ {to}");
            }
            let (old, new) =
                (first.old_range().start..last.old_range().end, first.new_range().start..last.new_range().end);
            let _ = writeln!(text, "@@ -{} +{} @@", span(old), span(new));
            for op in hunk {
                if op.tag() == DiffTag::Equal {
                    push(&mut text, ' ', &self.old[op.old_range()]);
                } else {
                    push(&mut text, '-', &self.old[op.old_range()]);
                    push(&mut text, '+', &self.new[op.new_range()]);
                }
            }
        }
        text
    }
}

fn span(lines: Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        count => format!("{},{count}", lines.start + 1),
    }
}

fn push(text: &mut String, sign: char, lines: &[&str]) {
    for line in lines {
        text.push(sign);
        text.push_str(line);
        if !line.ends_with('\n') {
            text.push_str("\n\\ No newline at end of file\n");
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_carriage_return_does_not_pass_a_change_off_as_context() {
        let diff = Diff::of("a\rb\n", "a\rc\n").unified("x", "y");
        assert_eq!(diff, "--- x\n+++ y\n@@ -1 +1 @@\n-a\rb\n+a\rc\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn git_applies_the_diff(parts in prop::collection::vec(("([ab\r]?\n){0,10}", "[ab\r\n]{0,3}", "[ab\r\n]{0,3}"), 1..5)) {
            let old: String = parts.iter().flat_map(|(same, old, _)| [&same[..], old]).collect();
            let new: String = parts.iter().flat_map(|(same, _, new)| [&same[..], new]).collect();
            prop_assume!(old != new);
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join("f"), &old).unwrap();
            std::fs::write(folder.path().join("patch"), Diff::of(&old, &new).unified("a/f", "b/f")).unwrap();
            let mut git = std::process::Command::new("git");
            git.args(["-c", "core.autocrlf=false", "apply", "--whitespace=nowarn", "patch"]);
            let output = git.current_dir(&folder).output().unwrap();
            prop_assert!(output.status.success(), "{output:?}");
            prop_assert_eq!(std::fs::read_to_string(folder.path().join("f")).unwrap(), new);
        }
    }
}
