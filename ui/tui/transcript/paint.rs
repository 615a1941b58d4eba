//! Paints the rows in view, with their colours, search matches and selection.

use ratatui::buffer::Buffer;
use ratatui::style::{Modifier, Style};
use salaam::client::view::{Item, Transcript};

use super::TranscriptView;
use super::layout::{Row, Spot};
use super::line::BAR;
use crate::tui::theme::{Scope, Theme};
use crate::tui::wrap::{Break, Pen};

impl TranscriptView {
    pub(super) fn paint(&self, transcript: &Transcript, buf: &mut Buffer, theme: &Theme) {
        for (index, row) in self.rows.iter().enumerate() {
            let mut pen = Pen::new(buf, self.area, index);
            if row.line().fill == Some(Scope::Prompt) {
                let band = theme[Scope::Prompt].bg;
                pen.fill(Style { bg: band, ..Style::new() });
            }
            self.paint_margin(row, &mut pen, theme);
            let origin = pen.x;
            paint_text(row, &mut pen, theme);
            self.paint_marks(row, origin, &mut pen, theme);
            let is_end = self.is_following() && index + 1 == self.rows.len();
            if is_end && matches!(transcript.get(row.item), Some(Item::Text(prose)) if prose.live) {
                pen.write("▍", theme[Scope::Accent]);
            }
        }
    }

    fn paint_margin(&self, row: &Row, pen: &mut Pen, theme: &Theme) {
        let (line, is_first) = (row.line(), row.bytes().start == 0);
        match line.mark.filter(|_| is_first && self.gutter() > 0) {
            Some((glyph, scope)) => {
                pen.write(glyph, theme[scope]);
                pen.skip(self.gutter() - 1);
            }
            None => pen.skip(self.gutter()),
        }
        for c in line.margin.chars().take(line.inset(self.text_width())) {
            let scope = match c {
                ' ' => None,
                _ if BAR.starts_with(c) => Some(Scope::Faint),
                _ if line.rule == Break::Anywhere => is_first.then_some(Scope::Faint),
                _ => is_first.then_some(Scope::Bullet),
            };
            match scope {
                Some(scope) => pen.write(c.encode_utf8(&mut [0; 4]), theme[scope]),
                None => pen.skip(1),
            }
        }
    }

    fn paint_marks(&self, row: &Row, origin: u16, pen: &mut Pen, theme: &Theme) {
        let (text, bytes) = (&row.line().text, row.bytes());
        if let Some(search) = &self.search {
            for found in search.matches_near(text, &bytes) {
                let byte = found.start;
                let style = match search.current == Some(Spot { byte, ..row.spot() }) {
                    true => theme[Scope::Match].add_modifier(Modifier::REVERSED),
                    false => theme[Scope::Match],
                };
                pen.tint(origin, text, &bytes, found, style);
            }
        }
        if let Some(selected) = self.selection.within(row.spot()) {
            pen.tint(origin, text, &bytes, selected, theme[Scope::Selection]);
        }
    }
}

fn paint_text(row: &Row, pen: &mut Pen, theme: &Theme) {
    let line = row.line();
    let base = line.fill.map(|scope| theme[scope]);
    // Blank cells are cheaper to send when they have no style that would not show.
    if let Some(style) = base.filter(|style| style.bg.is_some()) {
        pen.fill(style);
    }
    let base = base.unwrap_or_default();
    match row.part.code.as_ref().zip(line.code_line) {
        Some((fenced, number)) => {
            let styles = fenced.code.styles(number, base, theme);
            pen.spans(&line.text, row.bytes(), styles.into_iter(), base);
        }
        None => {
            let styles = line.spans.iter().map(|(end, ink)| (*end, ink.style(theme)));
            pen.spans(&line.text, row.bytes(), styles, base);
        }
    }
}
