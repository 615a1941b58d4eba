//! The plan pane: steps, budgets and receipts with their output.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use salaam::protocol::{
    CancelPlan, CheckReceipt, ContinuePlan, Digest, ListPlans, Plan, PlanState, Result, SessionId, StepState,
};

use super::action::{Action, Nav};
use super::cx::Cx;
use super::input::Input;
use super::overlay::{self, Flow, Overlay, dialog, line, wrap};
use super::question::Confirm;
use super::theme::{Scope, Theme};
use crate::{plan, text};

const WIDTH: u16 = 100;
const BAR: usize = 16;
const STEPS_SHOWN: usize = 5;
const RECEIPTS_SHOWN: usize = 5;
/// Neither a plan's runtime nor an edit in another program makes an event.
const REFRESH: Duration = Duration::from_secs(1);

pub struct PlanPane {
    session: SessionId,
    loaded: bool,
    plan: Option<Plan>,
    /// `None` follows the newest receipt.
    selected: Option<usize>,
    /// The lines of the selected receipt's whole output, once they have arrived.
    output: Option<(Digest, Vec<String>)>,
    /// How many lines above its end the output is scrolled.
    scrolled: usize,
    page: usize,
}

impl PlanPane {
    pub fn new(session: SessionId) -> Self {
        Self { session, loaded: false, plan: None, selected: None, output: None, scrolled: 0, page: 1 }
    }

    fn refresh(&self, after: Duration, cx: &Cx) {
        let (client, session) = (cx.client.clone(), Some(self.session.to_string()));
        let latest = async move {
            tokio::time::sleep(after).await;
            client.call(ListPlans { session, limit: 1 }).await
        };
        cx.spawn(latest, |pane: &mut Self, latest: Result<Vec<Plan>>, cx| {
            match latest {
                Ok(mut latest) => (pane.plan, pane.loaded) = (latest.pop(), true),
                // The link may come back.
                Err(_) if pane.loaded => {}
                Err(error) => {
                    cx.fail(&error);
                    return Flow::Close;
                }
            }
            pane.fetch_output(cx);
            pane.refresh(REFRESH, cx);
            Flow::Stay
        });
    }

    fn receipts(&self) -> &[CheckReceipt] {
        self.plan.as_ref().map_or(&[], |plan| &plan.receipts)
    }

    fn index(&self) -> usize {
        self.selected.unwrap_or(usize::MAX).min(self.receipts().len().saturating_sub(1))
    }

    fn wanted_output(&self) -> Option<&Digest> {
        self.receipts().get(self.index())?.output.as_ref()
    }

    fn fetch_output(&mut self, cx: &Cx) {
        let Some(digest) =
            self.wanted_output().filter(|wanted| self.output.as_ref().is_none_or(|(have, _)| have != *wanted)).cloned()
        else {
            return;
        };
        (self.output, self.scrolled) = (Some((digest.clone(), Vec::new())), 0);
        let (client, asked) = (cx.client.clone(), digest.clone());
        cx.spawn(async move { client.artifact(asked).await }, move |pane: &mut Self, bytes: Result<Vec<u8>>, _| {
            if let Some((_, lines)) = pane.output.as_mut().filter(|(wanted, _)| *wanted == digest) {
                let whole =
                    bytes.map_or_else(|error| error.message, |bytes| text::output(&String::from_utf8_lossy(&bytes)));
                *lines = whole.lines().map(String::from).collect();
            }
            Flow::Stay
        });
    }

    fn select(&mut self, index: usize, cx: &Cx) {
        self.selected = (index + 1 < self.receipts().len()).then_some(index);
        self.fetch_output(cx);
    }

    /// Everything above the output.
    fn summary(&self, plan: &Plan, width: u16, theme: &Theme) -> Vec<Line<'static>> {
        let mut rows = vec![Line::styled(text::fit(plan.objective.trim(), width.into()), theme[Scope::Strong])];
        let mut remark = |words: &str, scope| {
            rows.extend(wrap(words, width).into_iter().take(2).map(|row| Line::styled(row, theme[scope])))
        };
        plan.error.iter().for_each(|error| remark(&error.message, Scope::Error));
        plan::cautions(plan).iter().for_each(|caution| remark(&caution.replace('`', ""), Scope::Warning));
        let current = plan.steps.iter().take_while(|step| step.state == StepState::Done).count();
        let steps = window(plan.steps.len(), current, STEPS_SHOWN).filter(|_| plan.steps.len() > 1);
        rows.extend(steps.map(|index| step_row(plan, index, width, theme)));
        rows.extend(plan::gauges(plan).iter().map(|gauge| gauge_row(gauge, theme)));
        rows.push(Line::default());
        if plan.receipts.is_empty() {
            rows.push(Line::styled("No check has run yet.", theme[Scope::Muted]));
        }
        let receipts = window(plan.receipts.len(), self.index(), RECEIPTS_SHOWN);
        rows.extend(receipts.map(|index| receipt_row(&plan.receipts[index], index == self.index(), width, theme)));
        rows.push(Line::styled("─".repeat(width.into()), theme[Scope::Border]));
        rows
    }
}

/// At most `size` of `count` indices, around one.
fn window(count: usize, around: usize, size: usize) -> impl Iterator<Item = usize> {
    (around.saturating_sub(size / 2).min(count.saturating_sub(size))..count).take(size)
}

fn step_row(plan: &Plan, index: usize, width: u16, theme: &Theme) -> Line<'static> {
    let step = &plan.steps[index];
    let scope = match step.state {
        StepState::Done => Scope::Success,
        StepState::Stopped => Scope::Error,
        StepState::Pending => Scope::Faint,
        StepState::Working | StepState::Checking => Scope::Accent,
    };
    let head =
        format!("{} {}/{} {}  ", plan::step_glyph(step.state), index + 1, plan.steps.len(), text::line(&step.key));
    let rest = text::fit(step.instruction.trim(), usize::from(width).saturating_sub(text::width(&head)));
    Span::styled(head, theme[scope]) + Span::styled(rest, theme[Scope::Muted])
}

fn gauge_row(gauge: &plan::Gauge, theme: &Theme) -> Line<'static> {
    let filled = gauge.share.map_or(0, |share| (share * BAR as f64).ceil() as usize);
    let scope = if gauge.share.is_some_and(|share| share >= 0.8) { Scope::Warning } else { Scope::Accent };
    let rest = if gauge.share.is_some() { "─" } else { " " }.repeat(BAR - filled);
    Span::styled(format!("{:18}", gauge.label), theme[Scope::Muted])
        + Span::styled("━".repeat(filled), theme[scope])
        + Span::styled(rest, theme[Scope::Faint])
        + Span::styled(format!("  {}", gauge.text), theme[Scope::Text])
}

fn receipt_row(receipt: &CheckReceipt, chosen: bool, width: u16, theme: &Theme) -> Line<'static> {
    let scope = match receipt {
        CheckReceipt { outcome: None, .. } => Scope::Accent,
        _ if !receipt.passed() => Scope::Error,
        CheckReceipt { fresh: true, .. } => Scope::Success,
        _ => Scope::Warning,
    };
    let check = format!("{}: {}", receipt.check, receipt.command);
    let row = Span::styled(format!("{} run {:<3}", if chosen { "›" } else { " " }, receipt.run), theme[Scope::Muted])
        + Span::styled(format!("{:20}", plan::result(receipt) + " "), theme[scope])
        + Span::styled(text::fit(check.trim(), usize::from(width).saturating_sub(30)), theme[Scope::Text]);
    if chosen { row.style(theme[Scope::Selection]) } else { row }
}

fn can_cancel(plan: &Plan) -> bool {
    plan.state == PlanState::Running || plan.resumable
}

impl Overlay for PlanPane {
    fn opened(&mut self, cx: &mut Cx) {
        self.refresh(Duration::ZERO, cx);
    }

    fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        let (close, page) = (cx.keymap.nav_hint(Nav::Close), cx.keymap.nav_hint(Nav::PageUp));
        let Some(plan) = &self.plan else {
            let area = dialog(screen, buf, &cx.theme, "Plan", (60, 3), &[("a", "add a check"), (&*close, "close")]);
            line(buf, area, 1, if self.loaded { "This session has no plan. A check gives it one." } else { "" });
            return None;
        };
        let mut keys = vec![("↑↓", "receipt"), (&*page, "output"), ("y", "copy report")];
        keys.extend(plan.resumable.then_some(("c", "continue")));
        keys.push(if can_cancel(plan) { ("x", "cancel") } else { ("a", "add a check") });
        keys.push((&*close, "close"));
        let title = format!(
            "Plan {} · {}",
            plan.id.short(),
            if plan.state == PlanState::Succeeded { "verified".into() } else { plan.state.to_string() }
        );
        let area = dialog(screen, buf, &cx.theme, &title, (WIDTH, screen.height.saturating_sub(2).min(38)), &keys);
        let summary = self.summary(plan, area.width, &cx.theme);
        self.page = usize::from(area.height).saturating_sub(summary.len());
        let lines = self
            .output
            .as_ref()
            .filter(|(have, _)| Some(have) == self.wanted_output())
            .map_or(&[][..], |(_, lines)| lines);
        self.scrolled = self.scrolled.min(lines.len().saturating_sub(self.page));
        let above = &lines[..lines.len() - self.scrolled];
        let output = above[above.len().saturating_sub(self.page)..]
            .iter()
            .map(|it| Line::from(text::fit(it, area.width.into())));
        overlay::lines(buf, area, summary.into_iter().chain(output));
        None
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        match (cx.nav(input), input.char(), &self.plan) {
            (Some(Nav::Close), ..) => return Flow::Close,
            (Some(Nav::Up), ..) => self.select(self.index().saturating_sub(1), cx),
            (Some(Nav::Down), ..) => self.select(self.index() + 1, cx),
            (Some(Nav::PageUp), ..) => self.scrolled = self.scrolled.saturating_add(self.page),
            (Some(Nav::PageDown), ..) => self.scrolled = self.scrolled.saturating_sub(self.page),
            (Some(Nav::First), ..) => self.scrolled = usize::MAX,
            (Some(Nav::Last), ..) => self.scrolled = 0,
            (_, Some('a'), _) => {
                cx.perform(Action::Check);
                return Flow::Close;
            }
            (_, Some('y'), Some(plan)) => {
                let report = plan::report(plan);
                cx.later(|app| app.copy(Some(report), "report"));
            }
            (_, Some('c'), Some(plan)) if plan.resumable => {
                cx.task(cx.client.command(ContinuePlan { plan: plan.id.to_string() }), |_, _| {});
                return Flow::Close;
            }
            (_, Some('x'), Some(plan)) if can_cancel(plan) => {
                let cancel = CancelPlan { plan: plan.id.to_string() };
                let question =
                    Confirm::new("Cancel this plan?", "It cannot be continued afterwards. Its changes stay.");
                cx.push(question.choice('y', "cancel the plan", |cx| cx.task(cx.client.command(cancel), |_, _| {})));
            }
            _ => {}
        }
        Flow::Stay
    }
}
