//! The context pane: what fills the window, the facts that outlast a compaction, and compacting.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use salaam::protocol::{
    Compact, ContextReport, FactKind, InspectContext, NewFact, Result, Session, SessionId, UpdateTask,
};
use strum::VariantNames;

use super::action::Nav;
use super::cx::Cx;
use super::field::Field;
use super::input::Input;
use super::overlay::{Flow, Overlay, dialog, line};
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
    selected: usize,
    /// The text of the selected row, while it is being edited.
    editing: Option<Field>,
}

impl ContextPane {
    pub fn new(session: Session) -> Self {
        Self { session, report: None, rows: Vec::new(), selected: 0, editing: None }
    }

    fn id(&self) -> SessionId {
        self.session.id
    }

    fn load(&self, cx: &Cx) {
        let report = cx.client.call(InspectContext { session: self.id().to_string() });
        cx.spawn(report, |pane: &mut Self, report: Result<ContextReport>, cx| match report {
            Ok(report) => {
                pane.show(report);
                Flow::Stay
            }
            Err(error) => {
                cx.fail(&error);
                Flow::Close
            }
        });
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
        self.selected = self.selected.min(self.rows.len().saturating_sub(1));
        self.report = Some(report);
    }

    /// Stores the selected row with this text. A refusal leaves the text in the field.
    fn store(&mut self, text: String, cx: &Cx) {
        let (Some(row), Some(report)) = (self.rows.get(self.selected), &self.report) else {
            return;
        };
        if text.is_empty() && row.id.is_none() {
            self.editing = None;
            return self.remove(self.selected);
        }
        let fact = NewFact { text, ..row.fact.clone() };
        let update = UpdateTask { session: self.id().to_string(), task_version: Some(report.task.version), fact };
        let index = self.selected;
        cx.spawn(cx.client.command(update), move |pane: &mut Self, stored, cx| {
            match stored {
                Ok(_) => {
                    pane.editing = None;
                    pane.remove(index);
                    pane.load(cx);
                }
                Err(error) => cx.notice(format!("{}. {}", error.message, error.hint)),
            }
            Flow::Stay
        });
    }

    fn remove(&mut self, index: usize) {
        if index < self.rows.len() {
            self.rows.remove(index);
        }
        self.selected = self.selected.min(self.rows.len().saturating_sub(1));
    }

    fn edit(&mut self) {
        self.editing = self.rows.get(self.selected).map(|row| {
            let mut field = Field::new("What must not be forgotten");
            field.insert(&row.fact.text);
            field
        });
    }

    fn editing_input(&mut self, input: &Input, cx: &Cx) {
        let (Some(field), Some(row)) = (&mut self.editing, self.rows.get_mut(self.selected)) else {
            return;
        };
        match cx.nav(input) {
            Some(Nav::Accept) => {
                let text = field.text().trim().to_owned();
                self.store(text, cx);
            }
            Some(Nav::Close) => {
                self.editing = None;
                if row.fact.text.is_empty() {
                    self.remove(self.selected);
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
        if session.id == self.id() {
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
        let keys: Vec<_> = keys.iter().map(|(key, label)| (key.as_str(), *label)).collect();
        let height = (head.len() + self.rows.len().clamp(1, 100) + 1) as u16;
        let area = dialog(screen, buf, &cx.theme, "Context", (WIDTH, height), &keys);
        // On a short screen the facts come first, as they can be acted on.
        let head = &head[head.len().saturating_sub(usize::from(area.height.saturating_sub(3)))..];
        (0..).zip(head).for_each(|(y, text)| line(buf, area, y, text.clone()));
        let top = head.len() as u16;
        if self.rows.is_empty() {
            line(buf, area, top, Span::styled("  None yet", cx.theme[Scope::Muted]));
        }
        let first = (self.selected + 1).saturating_sub((area.height - top).into());
        let mut cursor = None;
        for (y, (index, row)) in (top..area.height).zip(self.rows.iter().enumerate().skip(first)) {
            let (mark, scope) = if row.id.is_some() { (' ', Scope::Text) } else { ('+', Scope::Muted) };
            let label = format!("{mark} {:12}", row.fact.kind.to_string());
            let indent = area.width.min(label.len() as u16);
            let rest = Rect::new(area.x + indent, area.y + y, area.width - indent, 1);
            line(buf, area, y, Span::styled(label, cx.theme[Scope::Accent]));
            match &self.editing {
                Some(field) if index == self.selected => cursor = Some(field.draw(rest, buf, &cx.theme)),
                _ => line(buf, rest, 0, Span::styled(text::fit(&row.fact.text, rest.width.into()), cx.theme[scope])),
            }
            if index == self.selected && self.editing.is_none() {
                buf.set_style(Rect::new(area.x, rest.y, area.width, 1), cx.theme[Scope::Selection]);
            }
        }
        cursor
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        if self.editing.is_some() {
            self.editing_input(input, cx);
            return Flow::Stay;
        }
        match (cx.nav(input), input.char()) {
            (Some(Nav::Close), _) => return Flow::Close,
            _ if self.report.is_none() => {}
            (Some(Nav::Up), _) => self.selected = self.selected.saturating_sub(1),
            (Some(Nav::Down), _) => self.selected = (self.selected + 1).min(self.rows.len().saturating_sub(1)),
            (Some(Nav::Accept), _) => self.edit(),
            (_, Some('a')) => {
                let kind = if self.rows.iter().any(|row| row.fact.kind == FactKind::Objective) {
                    FactKind::Constraint
                } else {
                    FactKind::Objective
                };
                self.selected = self.rows.iter().filter(|row| row.id.is_some()).count();
                self.rows.insert(
                    self.selected,
                    Row { id: None, fact: NewFact { kind, text: String::new(), supersedes: None, artifact: None } },
                );
                self.edit();
            }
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
