//! What the model is told of its plan.

use std::fmt::Write;

use crate::journal::Tx;
use crate::protocol::{Attachment, PlanSpec, Result};

pub fn attachment(tx: &Tx, label: String, text: &str) -> Result<Attachment> {
    Ok(Attachment::Text { label, artifact: tx.artifacts.put(text.as_bytes())?, size: text.len() as u64 })
}

/// The terms go with each of a plan's instructions, so that compaction never drops them.
pub fn terms(tx: &Tx, spec: &PlanSpec, step: usize, instruction: &str) -> Result<Attachment> {
    let mut text = "This is a checked task, and nobody may be watching: do the work instead of asking. When you stop calling tools, \
        Salaam ends your background jobs and runs the checks itself. Only their results count. Make them pass by doing the task, \
        never by weakening a check or a test; if that is impossible, say so.\n"
        .to_owned();
    let course = spec.course();
    let mut section = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            let _ = write!(text, "\n{title}:\n- {}\n", lines.join("\n- "));
        }
    };
    section(
        "Objective",
        Some(spec.objective.clone()).filter(|objective| objective != instruction).into_iter().collect(),
    );
    section("Constraints", spec.constraints.clone());
    let steps = spec.steps.iter().enumerate().map(|(index, it)| match index.cmp(&step) {
        std::cmp::Ordering::Less => format!("{} (done)", it.key),
        std::cmp::Ordering::Equal => {
            format!("{} (do only this one now): {}", it.key, it.instruction)
        }
        std::cmp::Ordering::Greater => format!("{} (later)", it.key),
    });
    section("Steps", steps.collect());
    let checks = spec.acceptance.iter().filter(|check| course[step].checks.contains(&check.key));
    section("Checks that must now exit with 0", checks.map(|check| check.command.clone()).collect());
    section("Deliverables, which must exist and not be empty at the end", spec.deliverables.clone());
    section(
        "Protected paths; changing, adding or deleting a file there fails the task at once",
        spec.protected.clone(),
    );
    attachment(tx, "plan".into(), &text)
}
