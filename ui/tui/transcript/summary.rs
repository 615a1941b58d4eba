//! How each kind of item looks: the lines before its body, the body's text, and the lines after it.

use salaam::client::view::{Item, Prose, Tool};
use salaam::protocol::{Attachment, AttemptState, Code, Error};

use super::line::Line;
use crate::text;
use crate::tui::theme::Scope;
use crate::tui::wrap::Break;
use crate::unified::{self, Diff, Kind};

/// How much of a long instruction shows until it is expanded.
const INSTRUCTION_LINES: usize = 16;
const INSTRUCTION_BYTES: usize = 2 << 10;
/// How much of its output a running tool shows.
const LIVE_LINES: usize = 4;
/// How much shows of an edit's diff, and of a `!command`'s output, until it is expanded.
const DIFF_LINES: usize = 10;
const COMMAND_LINES: usize = 20;
/// How much an expanded tool shows of its arguments, and of its result.
const DETAIL_LINES: usize = 2_000;
const DETAIL_BYTES: usize = 128 << 10;

/// A turn that took this long says so.
const NOTABLE_SECONDS: i64 = 10;

pub fn is_blank(item: &Item) -> bool {
    match item {
        Item::Text(prose) | Item::Reasoning(prose) => prose.text.trim_start().is_empty(),
        Item::Ended { state, seconds, .. } => *state == AttemptState::Completed && *seconds < NOTABLE_SECONDS,
        _ => false,
    }
}

/// Whether it is a one-line step, which stands directly under the step before it.
pub fn is_step(item: &Item) -> bool {
    matches!(item, Item::Tool(_) | Item::Reasoning(_))
}

pub fn can_expand(item: &Item) -> bool {
    is_step(item) || matches!(item, Item::Instruction { text, .. } if opening(text) != text)
}

/// Changes whenever [`head`] would.
pub fn stamp(item: &Item) -> (usize, bool, bool) {
    match item {
        Item::Tool(tool) => (tool.live.len(), tool.output.is_some(), tool.waiting),
        Item::Reasoning(prose) => (prose.text.len(), prose.live, false),
        _ => (0, false, false),
    }
}

/// The text that is laid out block by block.
pub fn body(item: &Item, expanded: bool) -> &str {
    match item {
        Item::Instruction { text, .. } if expanded => text,
        Item::Instruction { text, .. } => opening(text),
        Item::Text(prose) => &prose.text,
        Item::Reasoning(prose) if expanded => &prose.text,
        _ => "",
    }
}

/// Everything that it shows when expanded.
pub fn sources(item: &Item) -> Vec<&str> {
    match item {
        Item::Instruction { text, .. } | Item::Notice(text) => vec![text],
        Item::Text(prose) | Item::Reasoning(prose) => vec![&prose.text],
        Item::Tool(tool) => vec![&tool.call.name, &tool.call.arguments, result(tool).0],
        Item::Ended { error, .. } => {
            (error.iter()).flat_map(|error| std::iter::once(&*error.message).chain(advice(error))).collect()
        }
    }
}

fn opening(text: &str) -> &str {
    let head = &text[..text.floor_char_boundary(INSTRUCTION_BYTES)];
    let end = head.match_indices('\n').nth(INSTRUCTION_LINES - 1);
    end.map_or(head, |(end, _)| &head[..=end])
}

pub fn head(item: &Item, expanded: bool, width: usize, approval_hint: &str) -> Vec<Line> {
    match item {
        Item::Instruction { text, .. } if text.is_empty() => {
            vec![Line::new("(no text)", Scope::Muted).marked("›", Scope::PromptMark)]
        }
        Item::Instruction { .. } | Item::Text(_) => Vec::new(),
        Item::Reasoning(prose) => vec![thought(prose, expanded, width)],
        Item::Tool(tool) => {
            let mut lines = vec![step(tool, expanded, width)];
            if expanded {
                lines.extend(details(tool));
            } else {
                lines.extend(glimpse(tool, width.saturating_sub(2)));
            }
            if tool.waiting {
                let hint = Some(approval_hint).filter(|hint| !hint.is_empty());
                let hint = hint.map(|hint| format!(" · {hint}")).unwrap_or_default();
                let line = Line::new("Waiting for approval", Scope::Warning);
                lines.push(line.and(&hint, Scope::Muted).marked("◆", Scope::Warning));
            }
            lines
        }
        Item::Ended { state: AttemptState::Completed, seconds, .. } => {
            paragraph(&format!("Worked for {}", text::duration(*seconds)), "✓", Scope::Faint)
        }
        Item::Ended { state, error, .. } => ending(*state, error.as_ref()),
        Item::Notice(text) => paragraph(text, "·", Scope::Muted),
    }
}

pub fn foot(item: &Item, expanded: bool) -> Vec<Line> {
    let Item::Instruction { text, attachments, .. } = item else { return Vec::new() };
    let mut lines = Vec::new();
    let hidden = &text[body(item, expanded).len()..];
    if !hidden.is_empty() {
        lines.push(more(hidden).marked("▸", Scope::Faint));
    }
    lines.extend(attachments.iter().map(|attachment| {
        let (label, detail) = match attachment {
            Attachment::Text { label, size, .. } => (label, text::size(*size)),
            Attachment::Image { label, image } => (label, format!("{}×{}", image.width, image.height)),
        };
        let line = Line::new("+ ", Scope::Faint).and(label, Scope::Mention);
        line.and(&format!("  {detail}"), Scope::Muted)
    }));
    lines
}

fn more(hidden: &str) -> Line {
    let amount = match hidden.lines().count() {
        ..2 => format!("… {} more", text::size(hidden.len() as u64)),
        lines => format!("… {lines} more lines"),
    };
    Line::new(&amount, Scope::Muted)
}

fn disclosure(line: Line, expanded: bool) -> Line {
    line.marked(if expanded { "▾" } else { "▸" }, Scope::Faint)
}

fn thought(prose: &Prose, expanded: bool, width: usize) -> Line {
    let (label, gist) = match prose.live {
        true => ("thinking  ", prose.text.trim_end().lines().next_back()),
        false => ("thought  ", prose.text.trim_start().lines().next()),
    };
    let gist = gist.filter(|_| !expanded).unwrap_or_default();
    let gist = gist.trim_matches(['*', '#', ' ']);
    let gist = text::fit(gist, width.saturating_sub(label.len()));
    disclosure(Line::new(label, Scope::Muted).and(&gist, Scope::Reasoning), expanded)
}

fn step(tool: &Tool, expanded: bool, width: usize) -> Line {
    let name = text::fit(&format!("{:5} ", tool.call.name), width / 2);
    let (outcome, scope) = match &tool.output {
        _ if tool.waiting => (String::new(), Scope::Muted),
        None => ("  …".into(), Scope::Accent),
        Some(_) if tool.failed() => (format!("  ✗ {}", tool.outcome()), Scope::Error),
        Some(_) => (format!("  {}", tool.outcome()), Scope::Muted),
    };
    // A `!command` stands in the instruction just above.
    let subject = if tool.is_users() { String::new() } else { text::fit(&tool.subject(), width) };
    let room = width.saturating_sub(text::width(&name));
    let outcome = text::fit(&outcome, room - text::width(&subject).min(room / 3));
    let subject = text::fit(&subject, room - text::width(&outcome).min(room));
    let line = Line::new(&name, Scope::Tool).and(&subject, Scope::Text);
    disclosure(line.and(&outcome, scope), expanded)
}

fn detail(text: &str, scope: Scope) -> Line {
    Line { margin: "  ".into(), rule: Break::Anywhere, ..Line::new(text, scope) }
}

/// What shows under a call that is not expanded, each line cut to one row.
fn glimpse(tool: &Tool, width: usize) -> Vec<Line> {
    let (result, is_diff) = result(tool);
    if is_diff {
        return diff_lines(result, Some(width));
    }
    let (printed, count) = match &tool.output {
        None if tool.is_users() => (result, COMMAND_LINES),
        None => (result, LIVE_LINES),
        // Its last line says how it ended, as the step does.
        Some(_) if tool.is_users() => (result.rsplit_once('\n').unwrap_or_default().0, COMMAND_LINES),
        Some(_) => return Vec::new(),
    };
    let mut latest = printed.trim_end().lines().rev();
    let scope = if tool.is_users() { Scope::Text } else { Scope::Muted };
    let line = |line| detail(&text::fit(&text::output(line).replace('\t', "    "), width), scope);
    let mut lines: Vec<_> = latest.by_ref().take(count).map(line).collect();
    if tool.output.is_some()
        && let earlier @ 1.. = latest.count()
    {
        lines.push(detail(&format!("… {}", text::counted(earlier, "earlier line")), Scope::Faint));
    }
    lines.reverse();
    lines
}

/// A diff with the new file's line numbers. Given a `width`, only its start, with little context and no wrapping.
fn diff_lines(unified: &str, width: Option<usize>) -> Vec<Line> {
    let (head, tail) = unified.split_at(unified.floor_char_boundary(DETAIL_BYTES));
    let diff = Diff::parse(head, true);
    let is_change = |line: &unified::Line| matches!(line.kind, Kind::Added | Kind::Removed);
    let wanted = diff.lines.iter().enumerate().filter(|&(index, line)| match line.kind {
        Kind::Same => width.is_none() || diff.lines[index.saturating_sub(1)..].iter().take(3).any(is_change),
        kind => kind == Kind::Hunk || is_change(line),
    });
    // A mark goes between two hunks, and not before the first.
    let mut wanted = wanted.map(|(_, line)| line).skip(1);
    let shown: Vec<_> = wanted.by_ref().take(width.map_or(DETAIL_LINES, |_| DIFF_LINES)).collect();
    let number = |line: &unified::Line| diff.hunks[line.hunk].first[1] + line.at[1];
    let numbered = shown.iter().rfind(|line| line.kind != Kind::Hunk);
    let digits = numbered.map_or(0, |line| number(line).to_string().len());
    let laid = |line: &unified::Line| {
        let (sign, scope, label) = match line.kind {
            Kind::Hunk => return detail(&format!("{:>digits$}", "⋮"), Scope::Faint),
            Kind::Added => ('+', Scope::DiffAdded, number(line).to_string()),
            Kind::Removed => ('-', Scope::DiffRemoved, String::new()),
            _ => (' ', Scope::Muted, number(line).to_string()),
        };
        let mut text = format!("{sign}{}", line.text);
        if let Some(width) = width {
            text = text::fit(&text.replace('\t', "    "), width.saturating_sub(digits + 1));
        }
        Line { margin: format!("  {label:>digits$} "), fill: Some(scope), ..detail(&text, scope) }
    };
    let mut lines: Vec<_> = shown.into_iter().map(laid).collect();
    if let hidden @ 1.. = wanted.count() + tail.lines().count() {
        lines.push(detail(&format!("… {hidden} more"), Scope::Faint));
    }
    lines
}

/// What a call came to, and whether that is a diff.
fn result(tool: &Tool) -> (&str, bool) {
    match &tool.output {
        Some(output) => (output.diff.as_ref().unwrap_or(&output.text), output.diff.is_some()),
        None => (&tool.live, false),
    }
}

fn details(tool: &Tool) -> Vec<Line> {
    let (result, is_diff) = result(tool);
    if is_diff {
        return diff_lines(result, None);
    }
    let asked = tool.command().map(|command| format!("$ {command}"));
    let asked = asked.as_ref().unwrap_or(&tool.call.arguments);
    let mut lines = bounded(asked, |line| detail(line, Scope::Text));
    lines.extend(bounded(result, |line| detail(&text::output(line), Scope::Muted)));
    lines
}

fn bounded(text: &str, line: impl Fn(&str) -> Line) -> Vec<Line> {
    let head = &text[..text.floor_char_boundary(DETAIL_BYTES)];
    let shown = head.split_inclusive('\n').take(DETAIL_LINES);
    let (shown, hidden) = text.split_at(shown.map(str::len).sum());
    let hidden = (!hidden.is_empty()).then(|| more(hidden));
    shown.lines().map(line).chain(hidden).collect()
}

fn ending(state: AttemptState, error: Option<&Error>) -> Vec<Line> {
    let (glyph, scope, word) = match state {
        AttemptState::Failed => ("✗", Scope::Error, "Failed"),
        AttemptState::Interrupted => ("!", Scope::Warning, "Interrupted"),
        AttemptState::Cancelled => ("■", Scope::Muted, "Cancelled"),
        AttemptState::Completed | AttemptState::Queued | AttemptState::Running => {
            return Vec::new();
        }
    };
    let Some(error) = error else { return paragraph(word, glyph, scope) };
    let mut lines = paragraph(&format!("{word}: {}", error.message), glyph, scope);
    let advice: String = advice(error).collect();
    lines.extend(bounded(advice.trim_end(), |line| Line::new(line, Scope::Muted)));
    lines
}

/// The sentences of a hint, less any that name a shell command for what the banner does with one key.
fn advice(error: &Error) -> impl Iterator<Item = &str> {
    let has_key =
        matches!(error.code, Code::Interrupted | Code::ApprovalExpired | Code::ContextFull | Code::BudgetExhausted);
    (error.hint.split_inclusive(". ")).filter(move |sentence| !(has_key && sentence.contains("`salaam ")))
}

fn paragraph(text: &str, glyph: &'static str, scope: Scope) -> Vec<Line> {
    let mut lines = bounded(text, |line| Line::new(line, scope));
    if let Some(first) = lines.first_mut() {
        first.mark = Some((glyph, scope));
    }
    lines
}
