//! Items as rows. An item is a series of small parts, each laid out when it is first needed and kept
//! while it is near the screen, so nothing here costs more in a longer session or reply.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::{Rc, Weak};

use salaam::client::view::{Item, ItemId, Transcript};

use super::line::Line;
use super::{markdown, summary};
use crate::blocks::{Block, Blocks, Fence, dedent};
use crate::tui::highlight::Code;
use crate::tui::theme::Scope;
use crate::tui::wrap::{self, Break};

/// An item's parts: the gap above it, its head, its body's blocks, and last its foot.
pub const HEAD: usize = 1;
const BODY: usize = 2;
/// Parts off the screen are dropped once this many have been laid out.
const CACHED_PARTS: usize = 256;
/// Code stays plain past this many bytes of one block.
const HIGHLIGHTED_BYTES: usize = 1 << 20;

/// A place in the text, whatever the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub item: ItemId,
    pub part: usize,
    pub line: usize,
    pub byte: usize,
}

#[derive(Default)]
pub struct Part {
    pub lines: Vec<Line>,
    /// Each row's line, and its bytes of that line.
    rows: Vec<(usize, Range<usize>)>,
    pub code: Option<Rc<Fenced>>,
}

/// The highlighting that all blocks of one fence share.
pub struct Fenced {
    pub code: Code,
    /// Where the text that it has been fed ends.
    fed: Cell<usize>,
}

#[derive(Clone)]
pub struct Row {
    pub item: ItemId,
    pub number: usize,
    pub part: Rc<Part>,
    index: usize,
}

impl Row {
    pub fn line(&self) -> &Line {
        &self.part.lines[self.part.rows[self.index].0]
    }

    pub fn bytes(&self) -> Range<usize> {
        self.part.rows[self.index].1.clone()
    }

    pub fn spot(&self) -> Spot {
        Spot { item: self.item, part: self.number, line: self.part.rows[self.index].0, byte: self.bytes().start }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Up,
    Down,
}

/// What a part was made from.
#[derive(PartialEq)]
enum Origin {
    Gap(bool),
    Head((usize, bool, bool)),
    Block(Block),
    Foot,
}

struct Entry {
    expanded: bool,
    rewritten: bool,
    blocks: Blocks,
    parts: HashMap<usize, (Origin, Rc<Part>)>,
    fences: HashMap<usize, Weak<Fenced>>,
}

#[derive(Default)]
pub struct Layout {
    width: usize,
    approval_hint: String,
    all_expanded: bool,
    /// The items that differ from `all_expanded`.
    toggled: HashSet<ItemId>,
    entries: HashMap<ItemId, Entry>,
    swept_at: usize,
    /// How many parts have been laid out.
    pub work: usize,
}

impl Layout {
    pub fn set_width(&mut self, width: usize) {
        if std::mem::replace(&mut self.width, width) != width {
            self.entries.values_mut().for_each(|entry| entry.parts.clear());
        }
    }

    pub fn set_approval_hint(&mut self, hint: String) {
        if self.approval_hint != hint {
            self.approval_hint = hint;
            self.entries.clear();
        }
    }

    pub fn is_expanded(&self, id: ItemId) -> bool {
        self.all_expanded != self.toggled.contains(&id)
    }

    pub fn toggle(&mut self, id: ItemId) {
        if !self.toggled.remove(&id) {
            self.toggled.insert(id);
        }
    }

    pub fn toggle_all(&mut self) {
        self.all_expanded = !self.all_expanded;
        self.toggled.clear();
    }

    /// Now and then, drops what no row holds on to.
    pub fn sweep(&mut self) {
        if self.work - self.swept_at < CACHED_PARTS {
            return;
        }
        self.swept_at = self.work;
        self.entries.retain(|_, entry| {
            entry.parts.retain(|_, (_, part)| Rc::strong_count(part) > 1);
            entry.fences.retain(|_, fenced| fenced.strong_count() > 0);
            !entry.parts.is_empty()
        });
    }

    fn entry(&mut self, id: ItemId, item: &Item) -> &mut Entry {
        let expanded = self.is_expanded(id) && summary::can_expand(item);
        let rewritten = matches!(item, Item::Text(p) | Item::Reasoning(p) if p.rewritten);
        let fresh = || Entry {
            expanded,
            rewritten,
            blocks: Blocks::new(!matches!(item, Item::Instruction { .. })),
            parts: HashMap::new(),
            fences: HashMap::new(),
        };
        let entry = self.entries.entry(id).or_insert_with(fresh);
        if (entry.expanded, entry.rewritten) != (expanded, rewritten) {
            *entry = fresh();
        }
        entry.blocks.extend(summary::body(item, expanded));
        entry
    }

    pub fn part_count(&mut self, transcript: &Transcript, id: ItemId) -> usize {
        match transcript.get(id) {
            Some(item) if !summary::is_blank(item) => BODY + self.entry(id, item).blocks.len() + 1,
            _ => 0,
        }
    }

    /// The text that a block of an item's body was cut from.
    pub fn source<'a>(&mut self, item: &'a Item, id: ItemId, number: usize) -> Option<&'a str> {
        let entry = self.entry(id, item);
        let block = entry.blocks.get(number.checked_sub(BODY)?)?;
        Some(&summary::body(item, entry.expanded)[block.range.clone()])
    }

    pub fn part(&mut self, transcript: &Transcript, id: ItemId, number: usize) -> Rc<Part> {
        let Some(item) = transcript.get(id) else { return Rc::default() };
        let entry = self.entry(id, item);
        let origin = match number.checked_sub(BODY) {
            None if number == HEAD => Origin::Head(summary::stamp(item)),
            None => Origin::Gap(has_gap(transcript, id, item)),
            Some(index) => entry.blocks.get(index).cloned().map_or(Origin::Foot, Origin::Block),
        };
        if let Some((_, part)) = entry.parts.get(&number).filter(|(was, _)| *was == origin) {
            return part.clone();
        }
        let (expanded, width) = (entry.expanded, self.width);
        let mut code = None;
        let lines = match &origin {
            Origin::Gap(gap) => vec![Line::default(); usize::from(*gap)],
            Origin::Head(_) => summary::head(item, expanded, width, &self.approval_hint),
            Origin::Foot => summary::foot(item, expanded),
            Origin::Block(block) => {
                let text = summary::body(item, expanded);
                if let Some(fence) = &block.fence {
                    code = Some(self.entry(id, item).highlight(text, block, fence));
                }
                block_lines(item, text, block, width)
            }
        };
        let rows = lines.iter().enumerate().flat_map(|(index, line)| {
            let rows = wrap::rows(&line.text, width - line.inset(width), line.rule);
            rows.into_iter().map(move |bytes| (index, bytes))
        });
        let rows = rows.collect();
        let part = Rc::new(Part { lines, rows, code });
        self.work += 1;
        self.entry(id, item).parts.insert(number, (origin, part.clone()));
        part
    }

    /// The part next to this one, which need not exist itself.
    pub fn beside(
        &mut self,
        transcript: &Transcript,
        (id, number): (ItemId, usize),
        way: Way,
    ) -> Option<(ItemId, usize)> {
        let (ids, count) = (transcript.ids(), self.part_count(transcript, id));
        let mut counted = |id| (ItemId(id), self.part_count(transcript, ItemId(id)));
        match way {
            Way::Down if number + 1 < count => Some((id, number + 1)),
            Way::Up if number.min(count) > 0 => Some((id, number.min(count) - 1)),
            Way::Down => {
                let mut later = ((id.0 + 1).max(ids.start)..ids.end).map(&mut counted);
                later.find(|(_, count)| *count > 0).map(|(id, _)| (id, 0))
            }
            Way::Up => {
                let mut earlier = (ids.start..id.0.min(ids.end)).rev().map(&mut counted);
                earlier.find_map(|(id, count)| Some((id, count.checked_sub(1)?)))
            }
        }
    }

    /// The nearest row of the parts beyond this one.
    fn beyond(&mut self, transcript: &Transcript, mut at: (ItemId, usize), way: Way) -> Option<Row> {
        loop {
            at = self.beside(transcript, at, way)?;
            let part = self.part(transcript, at.0, at.1);
            if let Some(last) = part.rows.len().checked_sub(1) {
                return Some(Row { item: at.0, number: at.1, part, index: if way == Way::Up { last } else { 0 } });
            }
        }
    }

    /// The rows from this one on, one way.
    pub fn walk<'a>(
        &'a mut self,
        transcript: &'a Transcript,
        from: Option<Row>,
        way: Way,
    ) -> impl Iterator<Item = Row> + 'a {
        let (mut first, mut current) = (from, None::<Row>);
        std::iter::from_fn(move || {
            current = first.take().or_else(|| {
                let row = current.take()?;
                let index = match way {
                    Way::Up => row.index.checked_sub(1),
                    Way::Down => Some(row.index + 1).filter(|&next| next < row.part.rows.len()),
                };
                match index {
                    Some(index) => Some(Row { index, ..row }),
                    None => self.beyond(transcript, (row.item, row.number), way),
                }
            });
            current.clone()
        })
    }

    pub fn last_row(&mut self, transcript: &Transcript) -> Option<Row> {
        self.beyond(transcript, (ItemId(transcript.ids().end), 0), Way::Up)
    }

    /// The row that holds a spot; if that has gone, the nearest one before it.
    pub fn row_at(&mut self, transcript: &Transcript, spot: Spot) -> Option<Row> {
        let at = (spot.item, spot.part);
        if spot.part < self.part_count(transcript, spot.item) {
            let part = self.part(transcript, spot.item, spot.part);
            let starts_before = |(line, bytes): &(usize, Range<usize>)| (*line, bytes.start) <= (spot.line, spot.byte);
            let Some(index) = part.rows.partition_point(starts_before).checked_sub(1) else {
                return self.beyond(transcript, at, Way::Down);
            };
            return Some(Row { item: spot.item, number: spot.part, part, index });
        }
        let before = self.beyond(transcript, at, Way::Up);
        before.or_else(|| self.beyond(transcript, at, Way::Down))
    }
}

fn has_gap(transcript: &Transcript, id: ItemId, item: &Item) -> bool {
    let earlier = (transcript.ids().start..id.0).rev();
    let mut earlier = earlier.filter_map(|id| transcript.get(ItemId(id)));
    let above = earlier.find(|above| !summary::is_blank(above));
    above.is_some_and(|above| !(summary::is_step(above) && summary::is_step(item)))
}

impl Entry {
    /// Feeds a fence's highlighter the whole lines up to the end of this block.
    fn highlight(&mut self, text: &str, block: &Block, fence: &Fence) -> Rc<Fenced> {
        let known = self.fences.get(&fence.start).and_then(Weak::upgrade);
        let fenced = known.unwrap_or_else(|| {
            Rc::new(Fenced { code: Code::new(&text[fence.language.clone()]), fed: Cell::new(fence.start) })
        });
        self.fences.insert(fence.start, Rc::downgrade(&fenced));
        if block.range.end - fence.start <= HIGHLIGHTED_BYTES
            && let Some(new) = text.get(fenced.fed.get()..block.range.end)
            && let Some(last) = new.rfind('\n')
        {
            let lines = new[..=last].split_inclusive('\n');
            let lines: String = lines.map(|line| dedent(line, block.indent)).collect();
            fenced.code.feed(crate::text::clean(&lines).into_owned());
            fenced.fed.set(fenced.fed.get() + last + 1);
        }
        fenced
    }
}

fn block_lines(item: &Item, text: &str, block: &Block, width: usize) -> Vec<Line> {
    let source = text[block.range.clone()].split_inclusive('\n').enumerate();
    let source = source.map(|(index, line)| match index == 0 && block.joined {
        true => line,
        false => dedent(line, block.indent),
    });
    let plain = |line: &str, scope| Line { fill: Some(scope), ..Line::new(line.trim_end_matches('\n'), scope) };
    let mut lines: Vec<_> = match (item, &block.fence) {
        (Item::Instruction { .. }, _) => source.map(|line| plain(line, Scope::Prompt)).collect(),
        (_, Some(fence)) => {
            let code = |(line, number)| Line {
                margin: " ".repeat(block.indent + 2),
                rule: Break::Anywhere,
                code_line: Some(number),
                ..plain(line, Scope::CodeBlock)
            };
            source.zip(fence.first_line..).map(code).collect()
        }
        (_, None) => {
            let is_thought = matches!(item, Item::Reasoning(_));
            let base = if is_thought { Scope::Reasoning } else { Scope::Text };
            markdown::lines(&source.collect::<String>(), block.indent, width, base)
        }
    };
    if let Some(first) = lines.first_mut() {
        first.joined = block.joined;
        if block.range.start == 0 && matches!(item, Item::Instruction { .. }) {
            first.mark = Some(("›", Scope::PromptMark));
        }
    }
    if block.gap {
        lines.insert(0, Line::default());
    }
    lines
}
