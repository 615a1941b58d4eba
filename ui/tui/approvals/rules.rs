//! The list of a session's saved rules, from which one can be removed.

use salaam::protocol::{ListRules, RemoveRule, Rule, Session};

use crate::tui::cx::Cx;
use crate::tui::picker::{Item, Picker};
use crate::tui::question::Confirm;

fn words(rule: &Rule) -> String {
    format!("{} {}", rule.verdict, rule.pattern)
}

pub fn open(session: &Session, cx: &Cx) {
    let id = session.id;
    cx.task(cx.client.call(ListRules { folder: Some(session.cwd.clone()) }), move |app, mut rules| {
        rules.retain(|rule| rule.session_id.is_none_or(|owner| owner == id));
        if rules.is_empty() {
            return app.notice("No rules are saved here. An approval offers one to save.");
        }
        let item = |rule: Rule| {
            let (label, scope) = (words(&rule), if rule.session_id.is_some() { "this session" } else { "this folder" });
            Item::new(rule, label).aside(scope)
        };
        app.cx.push(Picker::new("Rules: choose one to remove", rules.into_iter().map(item).collect(), confirm));
    });
}

fn confirm(rule: Rule, cx: &mut Cx) {
    let removal = RemoveRule { rule: rule.id.to_string() };
    let remove = |cx: &mut Cx| {
        cx.task(cx.client.command(removal), |app, rule| app.notice(format!("Removed the rule: {}", words(&rule))))
    };
    cx.push(Confirm::new("Remove this rule?", words(&rule)).choice('y', "remove", remove));
}
