//! Long pastes and images, which stand in the draft as one private-use character each.
//!
//! So motions, cuts and undo treat a chip as a whole, and a paste costs nothing to lay out.

use std::ops::Range;

use salaam::protocol::Upload;
use serde::{Deserialize, Serialize};

const FIRST: u32 = 0x10_8000;
const LAST: u32 = 0x10_FFFD;

/// A draft as it is sent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instruction {
    pub text: String,
    pub uploads: Vec<Upload>,
    /// Where the collapsed pastes are in `text`.
    pub verbatim: Vec<Range<usize>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Paste(String),
    Upload(Upload),
}

#[derive(Serialize, Deserialize)]
pub struct Chip {
    pub label: String,
    pub content: Content,
}

/// Only grows while a draft lasts, since undo may bring any chip back.
#[derive(Default)]
pub struct Chips(pub Vec<Chip>);

pub fn is_mark(c: char) -> bool {
    (FIRST..=LAST).contains(&u32::from(c))
}

impl Chips {
    /// The character that stands for this content.
    pub fn add(&mut self, content: Content) -> char {
        let label = match &content {
            Content::Upload(upload) => format!("[{}]", upload.label()),
            Content::Paste(text) => match text.lines().count() {
                0 | 1 => format!("[Pasted {} characters]", text.chars().count()),
                lines => format!("[Pasted {lines} lines]"),
            },
        };
        let mark = char::from_u32(FIRST + self.0.len() as u32).filter(|&c| is_mark(c));
        self.0.push(Chip { label, content });
        mark.unwrap_or(char::REPLACEMENT_CHARACTER)
    }

    pub fn get(&self, mark: char) -> Option<&Chip> {
        self.0.get(u32::from(mark).checked_sub(FIRST)? as usize)
    }

    /// The chips in `text`, with their offsets.
    pub fn within<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (Range<usize>, &'a Chip)> {
        text.char_indices().filter_map(|(at, c)| Some((at..at + c.len_utf8(), self.get(c)?)))
    }

    pub fn uploads(&self) -> impl Iterator<Item = &Upload> {
        self.0.iter().filter_map(|chip| match &chip.content {
            Content::Upload(upload) => Some(upload),
            Content::Paste(_) => None,
        })
    }

    /// Outside text as it enters a draft: with Unix line ends, and no character mistaken for a chip.
    pub fn admit(&mut self, text: &str) -> String {
        let mut admitted = String::with_capacity(text.len());
        for c in unix_lines(text).chars() {
            admitted.push(if is_mark(c) { self.add(Content::Paste(c.into())) } else { c });
        }
        admitted
    }

    /// Spells out each chip of `draft`, and shows `found` where it went.
    pub fn expand(&self, draft: &str, mut found: impl FnMut(Range<usize>, &Content)) -> String {
        let mut text = String::with_capacity(draft.len());
        let mut copied = 0;
        for (place, chip) in self.within(draft) {
            text.push_str(&draft[copied..place.start]);
            let start = text.len();
            text.push_str(match &chip.content {
                Content::Paste(pasted) => pasted,
                Content::Upload(_) => &chip.label,
            });
            found(start..text.len(), &chip.content);
            copied = place.end;
        }
        text + &draft[copied..]
    }

    pub fn instruction(&self, draft: &str) -> Instruction {
        let (mut uploads, mut verbatim) = (Vec::new(), Vec::new());
        let text = self.expand(draft, |place, content| match content {
            Content::Paste(_) => verbatim.push(place),
            Content::Upload(upload) if !uploads.contains(upload) => uploads.push(upload.clone()),
            Content::Upload(_) => {}
        });
        Instruction { text, uploads, verbatim }
    }

    /// The draft that would give this instruction.
    pub fn collapse(&mut self, instruction: Instruction) -> String {
        let Instruction { text, uploads, verbatim } = instruction;
        let mut draft = String::new();
        let mut copied = 0;
        for place in verbatim {
            if let (Some(before), Some(pasted)) = (text.get(copied..place.start), text.get(place.clone())) {
                draft += &self.admit(before);
                draft.push(self.add(Content::Paste(pasted.into())));
                copied = place.end;
            }
        }
        draft += &self.admit(&text[copied..]);
        for upload in uploads {
            let label = format!("[{}]", upload.label());
            let mark = self.add(Content::Upload(upload));
            match draft.find(&label) {
                Some(at) => draft.replace_range(at..at + label.len(), &mark.to_string()),
                None => draft.extend([' ', mark]),
            }
        }
        draft
    }
}

pub fn unix_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
