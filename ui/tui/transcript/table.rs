//! Tables: columns that wrap to fit the pane, or one record after another when it is too narrow.

use pulldown_cmark::Alignment;

use super::line::Line;
use crate::tui::theme::Scope;
use crate::tui::wrap::{self, Break};

const SEPARATOR: &str = " │ ";
/// A column that must wrap is unreadable below this.
const NARROWEST: usize = 8;

pub struct Table {
    alignments: Vec<Alignment>,
    /// Row after row, the header first. The parser pads short rows.
    cells: Vec<Line>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, cells: Vec::new() }
    }

    pub fn push(&mut self, cell: Line) {
        self.cells.push(cell);
    }

    fn rows(&self) -> std::slice::Chunks<'_, Line> {
        self.cells.chunks(self.alignments.len().max(1))
    }

    pub fn lines(&self, width: usize) -> Vec<Line> {
        let Some(widths) = self.widths(width) else { return self.records() };
        let rule: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
        let rows: Vec<_> = self.rows().map(|row| self.row(row, &widths)).collect();
        let wraps = rows.iter().skip(1).any(|lines| lines.len() > 1);
        let mut lines = Vec::new();
        for (index, row) in rows.into_iter().enumerate() {
            if index == 1 || (index > 1 && wraps) {
                lines.push(Line::new(&rule.join("─┼─"), Scope::Faint));
            }
            lines.extend(row);
        }
        lines
    }

    /// Narrow columns get what they need, and the wide ones share the rest.
    fn widths(&self, width: usize) -> Option<Vec<usize>> {
        let mut widths = vec![1; self.alignments.len()];
        for (cell, column) in self.rows().flat_map(|row| row.iter().zip(0..)) {
            widths[column] = wrap::columns(&cell.text).max(widths[column]);
        }
        let separators = wrap::columns(SEPARATOR) * widths.len().checked_sub(1)?;
        let room = width.checked_sub(separators)?;
        let fits = |&cap: &usize| widths.iter().map(|&w| w.min(cap)).sum::<usize>() <= room;
        let cap = (NARROWEST..=room.max(NARROWEST)).rev().find(fits)?;
        Some(widths.iter().map(|&width| width.min(cap)).collect())
    }

    fn row(&self, cells: &[Line], widths: &[usize]) -> Vec<Line> {
        let wrap = |(cell, &width): (&Line, _)| wrap::rows(&cell.text, width, Break::Words);
        let wrapped: Vec<_> = cells.iter().zip(widths).map(wrap).collect();
        let height = wrapped.iter().map(Vec::len).max().unwrap_or_default();
        let line = |index: usize| {
            let mut line = Line::default();
            for (column, cell) in cells.iter().enumerate() {
                let mut part = wrapped[column].get(index).cloned().unwrap_or_default();
                part.end = part.start + cell.text[part.clone()].trim_end().len();
                let spare = widths[column].saturating_sub(wrap::columns(&cell.text[part.clone()]));
                let left = match self.alignments[column] {
                    Alignment::Right => spare,
                    Alignment::Center => spare / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                line.push(&" ".repeat(left), Scope::Text);
                line.append(cell, part);
                if column + 1 < cells.len() {
                    line.push(&" ".repeat(spare - left), Scope::Text);
                    line.push(SEPARATOR, Scope::Faint);
                }
            }
            line
        };
        (0..height).map(line).collect()
    }

    fn records(&self) -> Vec<Line> {
        let mut rows = self.rows();
        let header = rows.next().unwrap_or_default();
        let mut lines = Vec::new();
        for row in rows {
            if !lines.is_empty() {
                lines.push(Line::default());
            }
            for (name, cell) in header.iter().zip(row) {
                let mut line = name.clone().and(": ", Scope::Muted);
                line.append(cell, 0..cell.text.len());
                lines.push(line);
            }
        }
        if lines.is_empty() {
            lines.extend_from_slice(header);
        }
        lines
    }
}
