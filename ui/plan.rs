//! A plan in words: the report that goes into a pull request, and the pieces that the screen shares with it.

use std::fmt::Write;

use salaam::protocol::{CheckReceipt, Plan, PlanState, StepState};

use crate::text;

/// How much of a check's output a report shows.
const TAIL_LINES: usize = 20;
const PADDED_COLUMN: usize = 40;

/// One limit, and how much of it is spent.
pub struct Gauge {
    pub label: &'static str,
    pub text: String,
    /// `None` where there is no limit.
    pub share: Option<f64>,
}

pub fn gauges(plan: &Plan) -> Vec<Gauge> {
    let (used, limits) = (&plan.used, &plan.limits);
    let gauge = |label, used: f64, limit: Option<f64>, show: fn(f64) -> String| Gauge {
        label,
        text: limit.map_or(show(used), |limit| format!("{} of {}", show(used), show(limit))),
        share: limit.map(|limit| (used / limit).min(1.0)),
    };
    let count: fn(f64) -> String = |count| count.to_string();
    let mut gauges = vec![
        gauge("requests", used.requests.into(), Some(limits.requests.into()), count),
        gauge("verification runs", used.verification_runs.into(), Some(limits.verification_runs.into()), count),
        gauge("runtime", used.runtime_seconds.into(), Some(limits.runtime_seconds.into()), |seconds| {
            text::duration(seconds as i64)
        }),
        gauge("tokens", used.token_units as f64, limits.token_units.map(|tokens| tokens as f64), count),
    ];
    let dollars = |usd: f64| {
        if usd > 0.0 && usd < 0.01 { format!("${usd:.4}") } else { format!("${usd:.2}") }
    };
    gauges.extend(used.cost_usd.map(|usd| gauge("estimated cost", usd, limits.cost_usd, dollars)));
    gauges
}

pub fn step_glyph(state: StepState) -> &'static str {
    match state {
        StepState::Pending => "○",
        StepState::Working | StepState::Checking => "●",
        StepState::Done => "✓",
        StepState::Stopped => "✗",
    }
}

/// Whether it ended well, how, and whether that still counts.
pub fn result(receipt: &CheckReceipt) -> String {
    match &receipt.outcome {
        None => "● running".into(),
        Some(outcome) => format!(
            "{} {outcome}, {}",
            if receipt.passed() { "✓" } else { "✗" },
            if receipt.fresh { "fresh" } else { "stale" }
        ),
    }
}

/// What a reader should know before trusting the receipts.
pub fn cautions(plan: &Plan) -> Vec<String> {
    let missing = plan.findings.deliverables.iter().filter(|it| it.sha256.is_none()).map(|it| it.path.clone());
    let disturbed =
        plan.receipts.iter().filter(|it| it.run == plan.used.verification_runs).flat_map(|it| it.disturbed.clone());
    let lists = [
        ("Protected patterns that matched no file", plan.coverage.unmatched.clone()),
        ("Missing or empty deliverables", missing.collect()),
        ("Changed while the checks ran", disturbed.collect()),
        ("Changed by the work, and named by a check", plan.findings.changed_in_checks.clone()),
        ("Changed since the last checks, so not verified", plan.changed_since.clone()),
    ];
    lists
        .into_iter()
        .filter(|(_, paths)| !paths.is_empty())
        .map(|(title, paths)| format!("{title}: {}", spans(&paths)))
        .collect()
}

/// A Markdown code span on one line.
fn span(code: &str) -> String {
    let code = text::line(code.trim());
    let fence = "`".repeat(code.split(|c| c != '`').map(str::len).max().unwrap_or_default() + 1);
    let pad = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{pad}{code}{pad}{fence}")
}

fn spans(items: &[String]) -> String {
    items.iter().map(|item| span(item)).collect::<Vec<_>>().join(", ")
}

/// Markdown. It holds no absolute path of ours, and no advice that only its owner can follow.
pub fn report(plan: &Plan) -> String {
    let verdict = match plan.state {
        PlanState::Succeeded => "Verified".into(),
        PlanState::Running => "Running".into(),
        state => format!("Not verified ({state})"),
    };
    let mut out = format!("## {verdict}: {}\n\n", text::fit(plan.objective.trim(), 200));
    if let Some(error) = &plan.error {
        let _ = writeln!(out, "{}.\n", error.message.trim_end_matches('.'));
    }
    for caution in cautions(plan) {
        let _ = writeln!(out, "> {caution}\n");
    }
    if plan.steps.len() > 1 {
        for (number, step) in (1..).zip(&plan.steps) {
            let _ = writeln!(
                out,
                "{number}. {} {} ({}): {}",
                step_glyph(step.state),
                span(&step.key),
                step.state,
                text::fit(step.instruction.trim(), 120)
            );
        }
        out.push('\n');
    }
    receipts(plan, &mut out);
    facts(plan, &mut out);
    let last_run = plan.receipts.last().map(|receipt| receipt.run);
    for receipt in plan.receipts.iter().filter(|it| Some(it.run) == last_run && !it.tail.trim().is_empty()) {
        let output = text::output(receipt.tail.trim_end());
        let lines: Vec<_> = output.lines().collect();
        let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
        let _ =
            write!(out, "\nThe end of the output of {}:\n\n{}\n", span(&receipt.check), text::fenced("text", &tail));
    }
    out
}

fn receipts(plan: &Plan, out: &mut String) {
    if plan.receipts.is_empty() {
        return out.push_str("No check has run.\n\n");
    }
    let headers = ["Run", "Check", "Command", "Result", "Snapshot", "Time"].map(String::from);
    let cells = |receipt: &CheckReceipt| {
        let cells = [
            receipt.run.to_string(),
            span(&receipt.check),
            span(&receipt.command),
            result(receipt),
            format!("`{:.12}`", receipt.snapshot),
            format!("{:.1} s", f64::from(receipt.milliseconds) / 1000.0),
        ];
        cells.map(|cell| cell.replace('|', "\\|"))
    };
    let mut rows: Vec<_> = std::iter::once(headers).chain(plan.receipts.iter().map(cells)).collect();
    // Padded, because the report is read in a terminal as often as it is rendered.
    let widths: [usize; 6] = std::array::from_fn(|column| {
        let widest = rows.iter().map(|row| text::width(&row[column])).max();
        widest.unwrap_or_default().min(PADDED_COLUMN)
    });
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    for row in rows {
        for (cell, width) in row.iter().zip(widths) {
            let _ = write!(out, "| {cell}{:1$} ", "", width.saturating_sub(text::width(cell)));
        }
        out.push_str("|\n");
    }
    out.push('\n');
}

fn facts(plan: &Plan, out: &mut String) {
    let findings = &plan.findings;
    if !findings.changed.is_empty() {
        let more = findings.changed_count - findings.changed.len();
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        let _ = writeln!(out, "- Changed: {}{more}", spans(&findings.changed));
    }
    for (path, sha256) in findings.deliverables.iter().filter_map(|it| Some((&it.path, it.sha256.as_ref()?))) {
        let _ = writeln!(out, "- Delivered: {}, SHA-256 `{:.12}`", span(path), sha256.0);
    }
    if !plan.protected.is_empty() {
        let kept = if plan.state == PlanState::Succeeded { ", unchanged" } else { "" };
        let _ = writeln!(
            out,
            "- Protected: {} ({}{kept})",
            spans(&plan.protected),
            text::counted(plan.coverage.protected_files, "file")
        );
    }
    let used: Vec<_> = gauges(plan).iter().map(|gauge| format!("{} {}", gauge.label, gauge.text)).collect();
    let _ = writeln!(out, "- Used: {}", used.join(", "));
    if let Some(retirement) = &plan.retirement {
        let _ = writeln!(
            out,
            "- Retired: `{}` (profile `{}`, audit `{:.12}`)",
            retirement.receipt, retirement.profile, retirement.digest.0
        );
    }
    let model = span(&format!("{}/{}", plan.route.provider, plan.route.model));
    let _ = writeln!(
        out,
        "- Salaam plan `{}`, {}, {model}, access {}",
        plan.id.short(),
        plan.created_at.strftime("%Y-%m-%d %H:%M UTC"),
        plan.access
    );
}
