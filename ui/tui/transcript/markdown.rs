//! One block of Markdown as lines. A newline in the source is a new line, and HTML stays text.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::style::Modifier;

use super::line::{BAR, BULLET, Ink, Line};
use super::table::Table;
use crate::tui::theme::Scope;
use crate::tui::wrap::{self, Break};

/// Deeper quotes and lists get no more margin.
const MAX_DEPTH: usize = 16;

pub fn lines(source: &str, indent: usize, width: usize, base: Scope) -> Vec<Line> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut events = Parser::new_ext(source, options).into_offset_iter();
    let mut writer = Writer {
        margins: vec![" ".repeat(indent)],
        base: base.into(),
        width,
        lines: Vec::new(),
        line: Line::default(),
        inks: Vec::new(),
        numbers: Vec::new(),
        links: Vec::new(),
        table: None,
        in_code: false,
        wants_gap: false,
    };
    for (event, range) in &mut events {
        writer.event(event, &source[..range.start]);
    }
    writer.end_line();
    // Other blocks cannot use these definitions, so their addresses are shown where they stand.
    let definitions = events.reference_definitions().iter();
    let mut spans: Vec<_> = definitions.map(|(_, link)| link.span.clone()).collect();
    spans.sort_by_key(|span| span.start);
    let definitions = spans.into_iter().map(|span| Line::new(&source[span], Scope::Muted));
    writer.lines.extend(definitions);
    writer.lines
}

struct Writer {
    base: Ink,
    width: usize,
    lines: Vec<Line>,
    line: Line,
    inks: Vec<Ink>,
    /// One for each open quote and item. A marker turns into spaces once it has been shown.
    margins: Vec<String>,
    /// The next number of each open list.
    numbers: Vec<Option<u64>>,
    /// Each open link's address.
    links: Vec<String>,
    table: Option<Table>,
    in_code: bool,
    wants_gap: bool,
}

impl Writer {
    fn ink(&self) -> Ink {
        self.inks.last().copied().unwrap_or(self.base)
    }

    fn event(&mut self, event: Event, before: &str) {
        match event {
            Event::Start(tag) => self.start(tag, before),
            Event::End(tag) => self.end(tag),
            Event::Code(code) => self.line.push(&code, Ink(Scope::Code, self.ink().1)),
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.text(&text),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.start_block(before);
                let length = self.room().min(40);
                self.line.push(&"─".repeat(length), Scope::Faint);
                self.end_line();
            }
            Event::TaskListMarker(true) => self.line.push("[✓] ", Scope::Success),
            Event::TaskListMarker(false) => self.line.push("[ ] ", Scope::Muted),
        }
    }

    fn text(&mut self, text: &str) {
        for piece in text.split_inclusive('\n') {
            self.line.push(piece.trim_end_matches('\n'), self.ink());
            if piece.ends_with('\n') && self.table.is_none() {
                self.emit();
            }
        }
    }

    fn start(&mut self, tag: Tag, before: &str) {
        let Ink(scope, modifier) = self.ink();
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.start_block(before),
            Tag::Heading { level, .. } => {
                self.start_block(before);
                let line = match level {
                    HeadingLevel::H1 => Modifier::UNDERLINED,
                    _ => Modifier::empty(),
                };
                self.inks.push(Ink(Scope::Heading, line));
            }
            Tag::BlockQuote(_) => {
                self.start_block(before);
                self.gap();
                self.margins.push(BAR.into());
                self.inks.push(Ink(Scope::Quote, modifier));
            }
            Tag::CodeBlock(_) => {
                self.start_block(before);
                self.in_code = true;
                self.inks.push(Scope::CodeBlock.into());
            }
            Tag::List(first) => self.numbers.push(first),
            Tag::Item => {
                self.start_block(before);
                self.gap();
                let marker = match self.numbers.last_mut() {
                    Some(Some(next)) => format!("{}. ", std::mem::replace(next, *next + 1)),
                    _ => BULLET.into(),
                };
                self.margins.push(marker);
            }
            Tag::Table(alignments) => {
                self.start_block(before);
                self.table = Some(Table::new(alignments));
            }
            Tag::TableHead => self.inks.push(Ink(scope, modifier | Modifier::BOLD)),
            Tag::Emphasis => self.inks.push(self.stress(Scope::Emphasis, Modifier::ITALIC)),
            Tag::Strong => self.inks.push(self.stress(Scope::Strong, Modifier::BOLD)),
            Tag::Strikethrough => self.inks.push(Ink(scope, modifier | Modifier::CROSSED_OUT)),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.into_string());
                self.inks.push(Ink(Scope::Link, modifier));
            }
            _ => {}
        }
    }

    /// Only ordinary text takes the stress's colour: a heading or a link keeps its own.
    fn stress(&self, scope: Scope, added: Modifier) -> Ink {
        let Ink(outer, modifier) = self.ink();
        Ink(if outer == Scope::Text { scope } else { outer }, modifier | added)
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.end_line(),
            TagEnd::Heading(_) | TagEnd::CodeBlock => {
                self.end_line();
                self.inks.pop();
                self.in_code = false;
            }
            TagEnd::BlockQuote(_) => {
                self.margins.pop();
                self.inks.pop();
            }
            TagEnd::List(_) => drop(self.numbers.pop()),
            TagEnd::Item => {
                let marker_waits = self.margins.last().is_some_and(|m| !m.trim().is_empty());
                if marker_waits || !self.line.text.is_empty() {
                    self.emit();
                }
                self.margins.pop();
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.line);
                self.table.iter_mut().for_each(|table| table.push(cell.clone()));
            }
            TagEnd::Table => {
                let table = self.table.take().map(|table| table.lines(self.room()));
                for line in table.into_iter().flatten() {
                    self.line = line;
                    self.emit();
                }
            }
            TagEnd::TableHead | TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {
                self.inks.pop();
            }
            TagEnd::Link | TagEnd::Image => {
                self.inks.pop();
                let address = self.links.pop().unwrap_or_default();
                if !self.line.text.ends_with(&address) {
                    self.line.push(&format!(" ({address})"), Scope::Muted);
                }
            }
            _ => {}
        }
    }

    /// Blocks are as far apart as in the source: one blank line, or none.
    fn start_block(&mut self, before: &str) {
        self.end_line();
        let mut above = before.rsplit('\n');
        let is_blank = |line: &str| line.bytes().all(|byte| b" >\t\r".contains(&byte));
        let opens_line = above.next().is_some_and(is_blank);
        let has_gap = self.lines.last().is_none_or(|line| line.text.is_empty());
        self.wants_gap = opens_line && above.next().is_some_and(is_blank) && !has_gap;
    }

    fn gap(&mut self) {
        if std::mem::take(&mut self.wants_gap) {
            let margin = self.margin();
            self.lines.push(Line { margin, ..Line::default() });
        }
    }

    fn margin(&self) -> String {
        self.margins[..self.margins.len().min(MAX_DEPTH)].concat()
    }

    fn room(&self) -> usize {
        self.width - wrap::columns(&self.margin()).min(self.width / 2)
    }

    fn end_line(&mut self) {
        if !self.line.text.is_empty() {
            self.emit();
        }
    }

    fn emit(&mut self) {
        self.gap();
        let mut line = std::mem::take(&mut self.line);
        line.margin = self.margin();
        if self.in_code {
            (line.rule, line.fill) = (Break::Anywhere, Some(Scope::CodeBlock));
        }
        self.lines.push(line);
        for margin in self.margins.iter_mut().take(MAX_DEPTH) {
            if margin != BAR {
                *margin = " ".repeat(wrap::columns(margin));
            }
        }
    }
}
