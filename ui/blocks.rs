//! Cuts growing text into blocks of bounded size that can be laid out alone.
//!
//! Each byte is scanned once, and where a block ends depends only on the text before that point, so
//! a reply looks the same whether it was streamed or loaded.

use std::ops::Range;

/// A block ends at the first line past this size, and so does a piece of a longer line.
const BLOCK_BYTES: usize = 4 << 10;
/// A table's rows need its header, so it may run longer.
const TABLE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub range: Range<usize>,
    /// Spaces that every line has, because the block is inside a list item.
    pub indent: usize,
    /// Whether a blank row goes before it.
    pub gap: bool,
    /// Whether it begins in the middle of a line.
    pub joined: bool,
    pub fence: Option<Fence>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fence {
    pub language: Range<usize>,
    /// Where its code begins.
    pub start: usize,
    /// The number of the block's first line within the code.
    pub first_line: usize,
    marker: u8,
    length: usize,
}

#[derive(Default)]
pub struct Blocks {
    /// Whether the text is Markdown.
    markdown: bool,
    frozen: Vec<Block>,
    scanner: Scanner,
    /// What the unfinished end amounts to for now.
    tail: Vec<Block>,
    seen: usize,
}

#[derive(Clone, Default)]
struct Scanner {
    at: usize,
    open: Block,
    /// Whole lines in the open block.
    lines: usize,
    mid_line: bool,
    after_blank: bool,
    has_content: bool,
}

impl Blocks {
    pub fn new(markdown: bool) -> Self {
        Self { markdown, ..Self::default() }
    }

    /// Takes in what has been appended since the last call.
    pub fn extend(&mut self, text: &str) {
        if text.len() == self.seen {
            return;
        }
        self.seen = text.len();
        while let Some(piece) = next_piece(&text[self.scanner.at..]) {
            self.scanner.take(piece, self.markdown, &mut self.frozen);
        }
        self.tail.clear();
        let mut trial = self.scanner.clone();
        trial.take(&text[trial.at..], self.markdown, &mut self.tail);
        trial.close(&mut self.tail);
    }

    pub fn len(&self) -> usize {
        self.frozen.len() + self.tail.len()
    }

    pub fn get(&self, index: usize) -> Option<&Block> {
        let unfinished = || self.tail.get(index - self.frozen.len());
        self.frozen.get(index).or_else(unfinished)
    }
}

/// The first line, or the first piece of a very long one.
fn next_piece(text: &str) -> Option<&str> {
    let head = &text[..text.ceil_char_boundary(BLOCK_BYTES)];
    let end = match head.find('\n') {
        Some(newline) => newline + 1,
        None if head.len() < BLOCK_BYTES => return None,
        None => head.rfind(' ').map_or(head.len(), |space| space + 1),
    };
    Some(&head[..end])
}

impl Scanner {
    fn take(&mut self, piece: &str, markdown: bool, out: &mut Vec<Block>) {
        if piece.is_empty() {
            return;
        }
        let start = self.at;
        self.at += piece.len();
        let is_code = self.open.fence.is_some();
        let starts_line = markdown && !self.mid_line;
        if !(starts_line && self.take_structure(piece, start, out)) {
            let is_row = starts_line && !is_code && piece.contains('|');
            if self.open.range.len() >= if is_row { TABLE_BYTES } else { BLOCK_BYTES } {
                self.close(out);
            }
            if self.open.range.is_empty() {
                self.open.range.start = start;
                self.open.joined = self.mid_line;
                if starts_line && !is_code {
                    self.open.indent = if self.has_content { spaces(piece) } else { 0 };
                    self.open.gap = self.has_content && self.after_blank;
                }
            }
            self.open.range.end = self.at;
            self.lines += usize::from(piece.ends_with('\n'));
            (self.has_content, self.after_blank) = (true, false);
        }
        self.mid_line = !piece.ends_with('\n');
    }

    /// Ends the block if this line calls for it. True if the line is only a fence or a blank.
    fn take_structure(&mut self, line: &str, start: usize, out: &mut Vec<Block>) -> bool {
        let (indent, body) = (spaces(line), line.trim());
        if let Some(fence) = &self.open.fence {
            let closes = body.len() >= fence.length
                && body.bytes().all(|byte| byte == fence.marker)
                && indent < self.open.indent + 4;
            if closes {
                self.close(out);
                (self.open.fence, self.after_blank) = (None, true);
            }
            return closes;
        }
        if body.is_empty() {
            self.after_blank = true;
            return true;
        }
        if let Some((indent, fence)) = opening_fence(line, start) {
            self.close(out);
            self.open.indent = indent;
            self.open.gap = self.has_content;
            self.open.fence = Some(fence);
            return true;
        }
        if indent < self.open.indent || (self.after_blank && indent == self.open.indent) {
            self.close(out);
        }
        false
    }

    fn close(&mut self, out: &mut Vec<Block>) {
        if !self.open.range.is_empty() {
            out.push(self.open.clone());
        }
        if let Some(fence) = &mut self.open.fence {
            fence.first_line += self.lines;
        }
        (self.open.range, self.open.gap, self.lines) = (0..0, false, 0);
    }
}

fn spaces(line: &str) -> usize {
    line.bytes().take_while(|&byte| byte == b' ').count()
}

/// A line without up to `indent` leading spaces.
pub fn dedent(line: &str, indent: usize) -> &str {
    &line[spaces(line).min(indent)..]
}

/// A fence at the start of a line or of a list item, and its indent.
fn opening_fence(line: &str, start: usize) -> Option<(usize, Fence)> {
    let text = line.trim_start();
    let number = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let item = number.strip_prefix(['.', ')', '-', '*', '+']);
    let text = item.and_then(|rest| rest.strip_prefix(' ')).unwrap_or(text);
    let marker = text.bytes().next().filter(|byte| b"`~".contains(byte))?;
    let info = text.trim_start_matches(marker as char);
    let length = text.len() - info.len();
    if length < 3 || info.contains(marker as char) {
        return None;
    }
    let info = info.trim_start();
    let name = info.split([' ', ',', ':', '{', '\r', '\n']).next()?;
    let at = start + line.len() - info.len();
    let fence = Fence { language: at..at + name.len(), start: start + line.len(), first_line: 0, marker, length };
    Some((line.len() - text.len(), fence))
}

/// The line that would close a Markdown text's last fence, if it is still open.
pub fn open_fence(text: &str) -> Option<String> {
    let mut blocks = Blocks::new(true);
    blocks.extend(&format!("{text}\n"));
    let Block { fence, indent, .. } = blocks.scanner.open;
    fence.map(|fence| " ".repeat(indent) + &char::from(fence.marker).to_string().repeat(fence.length))
}

/// The code of the last fenced block in a Markdown text.
pub fn last_code(text: &str) -> Option<String> {
    let mut blocks = Blocks::new(true);
    blocks.extend(text);
    let mut blocks = blocks.frozen.iter().chain(&blocks.tail).rev();
    let (block, fence) = blocks.find_map(|block| Some((block, block.fence.as_ref()?)))?;
    let lines = text[fence.start..block.range.end].lines();
    let lines: Vec<_> = lines.map(|line| dedent(line, block.indent)).collect();
    Some(lines.join("\n"))
}
