//! `/check`: a plan of one step, which works until a command passes.

use salaam::protocol::{Access, NewPlan, PlanSpec, Submit};

use super::action::Action;
use super::app::App;
use super::composer::Instruction;
use super::cx::Cx;
use super::question::{Confirm, Prompt};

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
