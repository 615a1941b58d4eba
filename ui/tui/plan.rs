//! The plan pane: steps, budgets and receipts with their output. Also the action that adds a check.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use salaam::protocol::{
    Access, CancelPlan, CheckReceipt, ContinuePlan, Digest, ListPlans, NewPlan, Plan, PlanSpec, PlanState, Result,
    SessionId, StepState, Submit,
};

use super::action::{Action, Nav};
use super::app::App;
use super::composer::Instruction;
use super::cx::Cx;
use super::input::Input;
use super::overlay::{Flow, Overlay, dialog, line, wrap};
use super::question::{Confirm, Prompt};
use super::theme::{Scope, Theme};
use crate::{plan, text};

const WIDTH: u16 = 100;
const BAR: usize = 16;
const STEPS_SHOWN: usize = 5;
const RECEIPTS_SHOWN: usize = 5;
/// Neither a plan's runtime nor an edit in another program makes an event.
const REFRESH: Duration = Duration::from_secs(1);

impl App {
    /// Runs the check at once, or after the turn that is running, and has the model work until it passes.
    pub(super) fn add_check(&mut self, command: &str) {
        if command.is_empty() {
            let about = "Salaam runs it in the sandbox. While it fails, the model gets its output and goes on working.";
            let answered = |command: String, cx: &mut Cx| {
                if !command.is_empty() {
                    cx.later(move |app| app.perform_with(Action::Check, &command));
                }
            };
            return self.cx.push(Prompt::new("Work until this command passes", answered).about(about));
        }
        if self.pane().access() != Some(Access::Read) {
            return self.start_check(command, true);
        }
        let (fixed, once) = (command.to_owned(), command.to_owned());
        let question =
            Confirm::new("This session is read-only", "If the check fails, the model could not change anything.")
                .choice('a', "switch to auto", |cx| {
                    cx.later(move |app| {
                        app.step_access("auto");
                        app.start_check(&fixed, true);
                    })
                })
                .choice('o', "only run it", |cx| cx.later(move |app| app.start_check(&once, false)));
        self.cx.push(question);
    }

    fn start_check(&mut self, command: &str, until_it_passes: bool) {
        let text = format!("{}: {command}", if until_it_passes { "Make this check pass" } else { "Check" });
        let mut spec = PlanSpec::checked(text.clone(), vec![command.into()]);
        spec.limits.verification_runs = (!until_it_passes).then_some(std::num::NonZeroU32::MIN);
        let plan = Some(Box::new(NewPlan { spec, check_first: true }));
        let verbatim = std::iter::once(0..text.len()).collect();
        self.deliver(Submit { plan, ..Submit::default() }, Instruction { text, verbatim, ..Instruction::default() });
    }
}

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
        let fit = |words: &str, taken: usize| text::fit(words.trim(), usize::from(width).saturating_sub(taken));
        let styled = |words: String, scope: Scope| Span::styled(words, theme[scope]);
        let mut rows = vec![Line::from(styled(fit(&plan.objective, 0), Scope::Strong))];
        let mut remark = |words: &str, scope| {
            rows.extend(wrap(words, width).into_iter().take(2).map(|row| Line::from(styled(row, scope))))
        };
        plan.error.iter().for_each(|error| remark(&error.message, Scope::Error));
        plan::cautions(plan).iter().for_each(|caution| remark(&caution.replace('`', ""), Scope::Warning));
        let current = plan.steps.iter().take_while(|step| step.state == StepState::Done).count();
        for (number, step) in window(&plan.steps, current, STEPS_SHOWN).filter(|_| plan.steps.len() > 1) {
            let scope = match step.state {
                StepState::Done => Scope::Success,
                StepState::Stopped => Scope::Error,
                StepState::Pending => Scope::Faint,
                StepState::Working | StepState::Checking => Scope::Accent,
            };
            let head = format!(
                "{} {}/{} {}  ",
                plan::step_glyph(step.state),
                number + 1,
                plan.steps.len(),
                text::line(&step.key)
            );
            let rest = fit(&step.instruction, text::width(&head));
            rows.push(Line::from(vec![styled(head, scope), styled(rest, Scope::Muted)]));
        }
        for gauge in plan::gauges(plan) {
            let filled = gauge.share.map_or(0, |share| (share * BAR as f64).ceil() as usize);
            let scope = if gauge.share.is_some_and(|share| share >= 0.8) { Scope::Warning } else { Scope::Accent };
            let rest = if gauge.share.is_some() { "─" } else { " " }.repeat(BAR - filled);
            rows.push(Line::from(vec![
                styled(format!("{:18}", gauge.label), Scope::Muted),
                styled("━".repeat(filled), scope),
                styled(rest, Scope::Faint),
                styled(format!("  {}", gauge.text), Scope::Text),
            ]));
        }
        rows.push(Line::default());
        if plan.receipts.is_empty() {
            rows.push(styled("No check has run yet.".into(), Scope::Muted).into());
        }
        for (index, receipt) in window(&plan.receipts, self.index(), RECEIPTS_SHOWN) {
            let scope = match receipt {
                CheckReceipt { outcome: None, .. } => Scope::Accent,
                _ if !receipt.passed() => Scope::Error,
                CheckReceipt { fresh: true, .. } => Scope::Success,
                _ => Scope::Warning,
            };
            let chosen = index == self.index();
            let head = format!("{} run {:<3}", if chosen { "›" } else { " " }, receipt.run);
            let row = Line::from(vec![
                styled(head, Scope::Muted),
                styled(format!("{:20}", plan::result(receipt) + " "), scope),
                styled(fit(&format!("{}: {}", receipt.check, receipt.command), 30), Scope::Text),
            ]);
            rows.push(if chosen { row.style(theme[Scope::Selection]) } else { row });
        }
        rows.push(styled("─".repeat(width.into()), Scope::Border).into());
        rows
    }
}

/// At most `size` items around one, with their indices.
fn window<T>(items: &[T], around: usize, size: usize) -> impl Iterator<Item = (usize, &T)> {
    items.iter().enumerate().skip(around.saturating_sub(size / 2).min(items.len().saturating_sub(size))).take(size)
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
        for (row, content) in (0..area.height).zip(summary.into_iter().chain(output)) {
            line(buf, area, row, content);
        }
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
