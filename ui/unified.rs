//! A unified diff as numbered lines, with each removed line paired to the line that replaces it.

use std::ops::Range;

use crate::text;

/// A longer change is paired from its first line.
const ALIGNED_LINES: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    File,
    Hunk,
    /// Anything else outside a hunk: a mode, a rename, a binary file.
    #[default]
    Note,
    Same,
    Removed,
    Added,
}

#[derive(Debug, Default)]
pub struct Line {
    pub kind: Kind,
    pub text: String,
    pub hunk: usize,
    /// Its index within the hunk's old and new side.
    pub at: [usize; 2],
    pub partner: Option<usize>,
    crlf: bool,
}

#[derive(Debug, Default)]
pub struct Hunk {
    pub path: String,
    pub lines: Range<usize>,
    /// The number of its first line, before and after.
    pub first: [usize; 2],
}

#[derive(Debug, Default)]
pub struct Diff {
    pub lines: Vec<Line>,
    pub hunks: Vec<Hunk>,
}

impl Diff {
    /// `titled` says whether each file gets a line with its name.
    pub fn parse(unified: &str, titled: bool) -> Self {
        let mut diff = Self::default();
        let mut path = "";
        // The header's counts, not a line's looks, say where a hunk ends: `--- x` may be content.
        let (mut at, mut counts) = ([0; 2], [0; 2]);
        let mut is_named = false;
        for line in unified.split_terminator('\n') {
            let kind = match line.bytes().next() {
                Some(b'-') if at[0] < counts[0] => Some(Kind::Removed),
                Some(b'+') if at[1] < counts[1] => Some(Kind::Added),
                Some(b' ') | None if at[0] < counts[0] => Some(Kind::Same),
                _ => None,
            };
            if let Some(kind) = kind {
                diff.push(kind, line.get(1..).unwrap_or_default(), at);
                at[0] += usize::from(kind != Kind::Added);
                at[1] += usize::from(kind != Kind::Removed);
            } else if let Some((first, lengths)) = hunk_header(line) {
                if !std::mem::replace(&mut is_named, true) && !path.is_empty() && titled {
                    diff.name(path);
                }
                diff.push(Kind::Hunk, line, at);
                diff.open(path, first);
                (at, counts) = ([0; 2], lengths);
            } else if let Some(paths) = line.strip_prefix("diff --git ") {
                // A quoted name keeps its closing quote, which marks it below.
                let new = paths.rsplit_once(" \"b/").or(paths.rsplit_once(" b/"));
                path = new.map_or(paths, |(_, new)| new);
                diff.name(path.trim_end_matches('"'));
                is_named = true;
            } else if let Some(named) = file_header(line) {
                let quoted = path.contains('"') && is_named;
                if named != "/dev/null" && named != path && !quoted && !diff.is_in_header() {
                    (path, is_named) = (named, false);
                }
            } else if !line.starts_with("index ") {
                diff.push(Kind::Note, line, at);
            }
        }
        diff.pair();
        diff
    }

    /// Text with nothing to compare it to.
    pub fn plain(language: &str, source: &str) -> Self {
        let mut diff = Self::default();
        diff.open(language, [1; 2]);
        for (index, line) in source.split_terminator('\n').enumerate() {
            diff.push(Kind::Same, line, [index; 2]);
        }
        diff
    }

    /// Whether Git has named a file and none of its hunks has come yet.
    fn is_in_header(&self) -> bool {
        let mut latest = self.lines.iter().rev().map(|line| line.kind);
        latest.find(|&kind| kind != Kind::Note) == Some(Kind::File)
    }

    fn name(&mut self, path: &str) {
        if !self.lines.is_empty() {
            self.push(Kind::Note, "", [0; 2]);
        }
        self.push(Kind::File, path, [0; 2]);
    }

    fn open(&mut self, path: &str, first: [usize; 2]) {
        self.hunks.push(Hunk { path: path.into(), lines: self.lines.len()..self.lines.len(), first });
    }

    fn push(&mut self, kind: Kind, line: &str, at: [usize; 2]) {
        self.lines.push(Line {
            kind,
            text: text::clean(line).into_owned(),
            hunk: self.hunks.len().saturating_sub(1),
            at,
            partner: None,
            crlf: line.ends_with('\r'),
        });
        if let Some(hunk) = self.hunks.last_mut().filter(|_| kind.is_code()) {
            hunk.lines.end = self.lines.len();
        }
    }

    fn pair(&mut self) {
        let mut start = 0;
        while start < self.lines.len() {
            let in_run = |line: &&Line| matches!(line.kind, Kind::Removed | Kind::Added | Kind::Note);
            let end = start + self.lines[start..].iter().take_while(in_run).count();
            self.pair_run(start..end);
            start = end + 1;
        }
    }

    /// Pairs the removed and added lines of one change in order, from where they are most alike.
    fn pair_run(&mut self, run: Range<usize>) {
        let of = |lines: &[Line], kind| run.clone().filter(|&index| lines[index].kind == kind).collect::<Vec<_>>();
        let (removed, added) = (of(&self.lines, Kind::Removed), of(&self.lines, Kind::Added));
        let spare = |longer: &[usize], shorter: &[usize]| {
            if run.len() <= ALIGNED_LINES { longer.len().saturating_sub(shorter.len()) } else { 0 }
        };
        let starts =
            (0..=spare(&removed, &added)).map(|old| (old, 0)).chain((1..=spare(&added, &removed)).map(|new| (0, new)));
        let likeness = |&(old, new): &(usize, usize)| -> usize {
            let pairs = removed[old..].iter().zip(&added[new..]);
            pairs.map(|(&old, &new)| shared(&self.lines[old].text, &self.lines[new].text)).sum()
        };
        let (old, new) = starts.rev().max_by_key(likeness).unwrap_or_default();
        if new > 0
            && let Some(&first) = removed.first().filter(|&&first| first < added[0])
        {
            // Lines that come in ahead of the replaced ones are shown ahead of them.
            self.lines[first..added[new]].rotate_left(added[0] - first);
        }
        let (removed, added) = (of(&self.lines, Kind::Removed), of(&self.lines, Kind::Added));
        for (&old, &new) in removed[old..].iter().zip(&added[new..]).filter(|(old, new)| old < new) {
            // A changed line ending would otherwise look like no change.
            let endings_differ = self.lines[old].crlf != self.lines[new].crlf;
            for (this, other) in [(old, new), (new, old)] {
                let line = &mut self.lines[this];
                line.partner = Some(other);
                if endings_differ && line.crlf {
                    line.text.extend(text::mark('\r'));
                }
            }
        }
    }
}

/// How many bytes two lines start and end with in common, but for their indentation.
fn shared(a: &str, b: &str) -> usize {
    let (a, b) = (a.trim_start().bytes(), b.trim_start().bytes());
    let same = |pair: &(u8, u8)| pair.0 == pair.1;
    a.clone().zip(b.clone()).take_while(same).count() + a.rev().zip(b.rev()).take_while(same).count()
}

/// A hunk as the text before and after it.
pub struct Sides {
    pub line: u32,
    /// `None` for a new file.
    pub old: Option<String>,
    pub new: String,
}

pub fn sides(unified: &str) -> Vec<Sides> {
    let diff = Diff::parse(unified, true);
    let sides = |hunk: &Hunk| {
        let without = |other| {
            let lines = diff.lines[hunk.lines.clone()].iter();
            let lines = lines.filter(|line| line.kind.is_code() && line.kind != other);
            lines.flat_map(|line| [&line.text, "\n"]).collect()
        };
        Sides {
            line: hunk.first[1] as u32,
            old: (hunk.first[0] > 0).then(|| without(Kind::Added)),
            new: without(Kind::Removed),
        }
    };
    diff.hunks.iter().map(sides).collect()
}

impl Kind {
    pub fn is_code(self) -> bool {
        matches!(self, Self::Same | Self::Removed | Self::Added)
    }
}

fn file_header(line: &str) -> Option<&str> {
    let (name, side) = match line.strip_prefix("--- ") {
        Some(name) => (name, "a/"),
        None => (line.strip_prefix("+++ ")?, "b/"),
    };
    let name = name.split('\t').next()?;
    Some(name.strip_prefix(side).unwrap_or(name))
}

/// The first line numbers and the lengths in `@@ -1,2 +3,4 @@`.
fn hunk_header(line: &str) -> Option<([usize; 2], [usize; 2])> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let side = |side: &str| {
        let (first, length) = side.split_once(',').unwrap_or((side, "1"));
        Some((first.parse::<u32>().ok()? as usize, length.parse().ok()?))
    };
    let (old, new) = (side(old)?, side(new)?);
    Some(([old.0, new.0], [old.1, new.1]))
}

/// The words of a line that its partner lacks, if the two have much in common.
pub fn changed_words(line: &str, partner: &str) -> Option<Range<usize>> {
    let same = |pair: &(char, char)| pair.0 == pair.1;
    let bytes = |(c, _): (char, char)| c.len_utf8();
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let head = line.chars().zip(partner.chars()).take_while(same).map(bytes).sum();
    let head = line[..head].trim_end_matches(is_word).len();
    let ends = line[head..].chars().rev().zip(partner[head..].chars().rev());
    let tail: usize = ends.take_while(same).map(bytes).sum();
    let tail = line[line.len() - tail..].trim_start_matches(is_word).len();
    let shared = line[..head].trim_start().len() + tail;
    (shared * 4 >= line.trim_start().len()).then(|| head..line.len() - tail)
}
