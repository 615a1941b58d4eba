//! The context pane: what fills the window, the facts that outlast a compaction, and compacting.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use salaam::protocol::{Compact, ContextReport, FactKind, InspectContext, NewFact, Session, UpdateTask};
use strum::VariantNames;

use super::action::Nav;
use super::cx::Cx;
use super::field::Field;
use super::input::Input;
use super::overlay::{Flow, Overlay, dialog, line, lines};
use super::selection::Selection;
use super::theme::Scope;
use crate::text;

const WIDTH: u16 = 92;
const BAR: u64 = 24;

/// Compacts with `facts`, or else the suggested ones, and goes on if an attempt had stopped for want of room.
pub fn compact(session: &Session, facts: Option<Vec<NewFact>>, cx: &Cx) {
    let compact =
        Compact { session: session.id.to_string(), task_version: None, facts, then_continue: session.is_full() };
    cx.task(cx.client.command(compact), |_, _| {});
}

/// A fact on screen. One with no ID is a suggestion, which only a compaction stores.
struct Row {
    id: Option<String>,
    fact: NewFact,
}

pub struct ContextPane {
    session: Session,
    report: Option<ContextReport>,
    rows: Vec<Row>,
    selection: Selection,
    /// The text of the selected row, while it is being edited.
    editing: Option<Field>,
}

impl ContextPane {
    pub fn new(session: Session) -> Self {
        Self { session, report: None, rows: Vec::new(), selection: Selection::default(), editing: None }
    }

    fn load(&self, cx: &Cx) {
        let report = cx.client.call(InspectContext { session: self.session.id.to_string() });
        cx.require(report, |pane: &mut Self, report, _| pane.show(report));
    }

    /// Suggestions are taken once, so that what the user did to them stays.
    fn show(&mut self, report: ContextReport) {
        let suggested: Vec<_> = match self.report {
            None => report.suggestions.iter().map(|fact| Row { id: None, fact: fact.clone() }).collect(),
            Some(_) => self.rows.drain(..).filter(|row| row.id.is_none()).collect(),
        };
        let stored = report.task.facts.iter().map(|fact| Row {
            id: Some(fact.id.to_string()),
            fact: NewFact {
                kind: fact.kind,
                text: fact.text.clone(),
                supersedes: Some(fact.id.to_string()),
                artifact: fact.artifact.map(|id| id.to_string()),
            },
        });
        self.rows = stored.chain(suggested).collect();
        let current: Vec<_> = self.rows.iter().filter_map(|row| row.id.clone()).collect();
        for row in &mut self.rows {
            row.fact.supersedes.take_if(|id| !current.contains(id));
        }
        self.selection.set(self.selection.index, self.rows.len());
        self.report = Some(report);
    }

    /// Stores the selected row with this text. A refusal leaves the text in the field.
    fn store(&mut self, text: String, cx: &Cx) {
        let (Some(row), Some(report)) = (self.rows.get(self.selection.index), &self.report) else { return };
        if text.is_empty() && row.id.is_none() {
            self.editing = None;
            return self.remove(self.selection.index);
        }
        let fact = NewFact { text, ..row.fact.clone() };
        let update = UpdateTask { session: self.session.id.to_string(), task_version: Some(report.task.version), fact };
        let index = self.selection.index;
        cx.spawn(cx.client.command(update), move |pane: &mut Self, stored, cx| {
            match stored {
                Ok(_) => {
                    pane.editing = None;
                    pane.remove(index);
                    pane.load(cx);
                }
                Err(error) => cx.notice(text::explain(&error)),
            }
            Flow::Stay
        });
    }

    fn remove(&mut self, index: usize) {
        if index < self.rows.len() {
            self.rows.remove(index);
        }
        self.selection.set(self.selection.index, self.rows.len());
    }

    fn add(&mut self) {
        let has_objective = self.rows.iter().any(|row| row.fact.kind == FactKind::Objective);
        let kind = if has_objective { FactKind::Constraint } else { FactKind::Objective };
        let fact = NewFact { kind, text: String::new(), supersedes: None, artifact: None };
        self.selection.index = self.rows.iter().filter(|row| row.id.is_some()).count();
        self.rows.insert(self.selection.index, Row { id: None, fact });
        self.edit();
    }

    fn edit(&mut self) {
        self.editing = self.rows.get(self.selection.index).map(|row| {
            let mut field = Field::new("What must not be forgotten");
            field.insert(&row.fact.text);
            field
        });
    }

    fn editing_input(&mut self, input: &Input, cx: &Cx) {
        let (Some(field), Some(row)) = (&mut self.editing, self.rows.get_mut(self.selection.index)) else { return };
        match cx.nav(input) {
            Some(Nav::Accept) => {
                let text = field.text().trim().to_owned();
                self.store(text, cx);
            }
            Some(Nav::Close) => {
                self.editing = None;
                if row.fact.text.is_empty() {
                    self.remove(self.selection.index);
                }
            }
            Some(Nav::Next) => {
                let after =
                    FactKind::VARIANTS.iter().cycle().skip_while(|name| **name != row.fact.kind.to_string()).nth(1);
                row.fact.kind = after.and_then(|name| name.parse().ok()).unwrap_or(row.fact.kind);
            }
            _ => drop(field.input(input)),
        }
    }

    fn shares(&self, report: &ContextReport, cx: &Cx) -> Vec<Line<'static>> {
        let used: u64 = report.shares.iter().map(|share| share.tokens).sum();
        let heading = match report.window {
            Some(window) => format!("About {used} of {window} tokens ({}%)", used * 100 / window.max(1)),
            None => format!("About {used} tokens; the model's window is not known"),
        };
        let shares = report.shares.iter().map(|share| {
            let bar = "━".repeat((share.tokens * BAR).div_ceil(used.max(1)) as usize);
            Line::from(vec![
                Span::styled(format!("{:14}{:>8}  ", text::line(&share.label), share.tokens), cx.theme[Scope::Muted]),
                Span::styled(bar, cx.theme[Scope::Accent]),
            ])
        });
        std::iter::once(Line::styled(heading, cx.theme[Scope::Strong])).chain(shares).collect()
    }

    fn draw_facts(&mut self, area: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        if self.rows.is_empty() {
            line(buf, area, 0, Span::styled("  None yet", cx.theme[Scope::Muted]));
            return None;
        }
        let mut cursor = None;
        for (y, index) in (0..).zip(self.selection.show(area, self.rows.len())) {
            let row = &self.rows[index];
            let (mark, scope) = if row.id.is_some() { (' ', Scope::Text) } else { ('+', Scope::Muted) };
            let label = format!("{mark} {:12}", row.fact.kind.to_string());
            let indent = area.width.min(label.len() as u16);
            let rest = Rect::new(area.x + indent, area.y + y, area.width - indent, 1);
            line(buf, area, y, Span::styled(label, cx.theme[Scope::Accent]));
            match &self.editing {
                Some(field) if index == self.selection.index => cursor = Some(field.draw(rest, buf, &cx.theme)),
                _ => line(buf, rest, 0, Span::styled(text::fit(&row.fact.text, rest.width.into()), cx.theme[scope])),
            }
        }
        if self.editing.is_none() {
            self.selection.highlight(buf, &cx.theme);
        }
        cursor
    }

    fn keys(&self, cx: &Cx) -> Vec<(String, &'static str)> {
        let nav = |nav| cx.keymap.nav_hint(nav);
        if self.editing.is_some() {
            return vec![(nav(Nav::Accept), "keep"), (nav(Nav::Next), "kind"), (nav(Nav::Close), "cancel")];
        }
        let compact = if self.session.is_full() { "compact and continue" } else { "compact" };
        vec![
            ("a".into(), "add"),
            (nav(Nav::Accept), "edit"),
            ("d".into(), "drop"),
            ("c".into(), compact),
            (nav(Nav::Close), "close"),
        ]
    }
}

impl Overlay for ContextPane {
    fn opened(&mut self, cx: &mut Cx) {
        self.load(cx);
    }

    fn session_changed(&mut self, session: &Session, _: &mut Cx) -> Flow {
        if session.id == self.session.id {
            self.session = session.clone();
        }
        Flow::Stay
    }

    fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        let mut head = self.report.as_ref().map(|report| self.shares(report, cx)).unwrap_or_default();
        let about = match self.rows.iter().any(|row| row.id.is_none()) {
            true => "  sent with every request; + marks what compacting would add",
            false => "  sent with every request",
        };
        head.extend([
            Line::default(),
            Line::from(vec![
                Span::styled("Facts", cx.theme[Scope::Strong]),
                Span::styled(about, cx.theme[Scope::Faint]),
            ]),
        ]);
        let keys = self.keys(cx);
        let height = (head.len() + self.rows.len().clamp(1, 100) + 1) as u16;
        let area = dialog(screen, buf, &cx.theme, "Context", (WIDTH, height), &keys);
        // On a short screen the facts come first, as they can be acted on.
        let head = &head[head.len().saturating_sub(usize::from(area.height.saturating_sub(3)))..];
        lines(buf, area, head.to_vec());
        let top = head.len() as u16;
        self.draw_facts(Rect { y: area.y + top, height: area.height - top, ..area }, buf, cx)
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        if self.editing.is_some() {
            self.editing_input(input, cx);
            return Flow::Stay;
        }
        match (cx.nav(input), input.char()) {
            (Some(Nav::Close), _) => return Flow::Close,
            _ if self.report.is_none() => {}
            (Some(Nav::Accept), _) => self.edit(),
            (Some(nav), _) => self.selection.go(nav, self.rows.len()),
            _ if let Some(index) = self.selection.clicked(input, self.rows.len()) => self.selection.index = index,
            (_, Some('a')) => self.add(),
            (_, Some('d')) => self.store(String::new(), cx),
            (_, Some('c')) => {
                let suggested = self.rows.iter().filter(|row| row.id.is_none()).map(|row| row.fact.clone());
                compact(&self.session, Some(suggested.collect()), cx);
                return Flow::Close;
            }
            _ => {}
        }
        Flow::Stay
    }
}
