//! Whether an action runs, asks or is refused: a plain function of the access level and the saved rules.

use std::path::Path;

use super::script::{Script, Words};
use crate::protocol::{Access, Action, Code, Concern, Confinement, Error, Pattern, Reach, Result, Rule, Verdict};

/// Programs whose first argument says what they do, so that an offered rule includes it.
const WITH_SUBCOMMANDS: &[&str] = &[
    "apt",
    "apt-get",
    "brew",
    "bun",
    "bundle",
    "cargo",
    "composer",
    "deno",
    "docker",
    "dotnet",
    "gh",
    "git",
    "go",
    "gradle",
    "just",
    "kubectl",
    "make",
    "mix",
    "mvn",
    "npm",
    "npx",
    "pip",
    "pip3",
    "pnpm",
    "poetry",
    "rustup",
    "swift",
    "systemctl",
    "terraform",
    "uv",
    "yarn",
];
/// Programs that an offered rule allows with any arguments. Any other gets a rule for the one command line.
const WITH_ANY_ARGUMENTS: &[&str] = &[
    "cat", "cd", "cut", "date", "diff", "du", "echo", "eslint", "false", "file", "grep", "head", "jest", "jq", "ls",
    "mkdir", "mypy", "nl", "prettier", "pwd", "pytest", "rg", "ruff", "sleep", "sort", "stat", "tail", "touch", "tr",
    "tree", "true", "tsc", "uniq", "vitest", "wc", "which",
];

/// Programs that run a command named in their arguments.
const RUNNING_OTHERS: &[&str] = &[
    "bash", "command", "dash", "doas", "env", "eval", "exec", "find", "nice", "nohup", "setsid", "sh", "stdbuf",
    "sudo", "time", "timeout", "watch", "xargs", "zsh",
];

#[derive(Debug, PartialEq, Eq)]
pub enum Ruling {
    Run,
    Ask(Question),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Question {
    pub reason: String,
    /// Rules that would let this action run.
    pub offer: Vec<Pattern>,
}

/// The error for an edit or a command at `read`.
pub fn read_only() -> Error {
    Error::new(
        Code::Denied,
        "This session is read-only: Shift+Tab, or --access ask, allows edits and commands",
        "Nothing was changed. Tell the user what you would change, and how they can allow it.",
    )
}

/// An error is a refusal, worded for the model.
pub fn judge(access: Access, folder: &Path, action: &Action, rules: &[Rule]) -> Result<Ruling> {
    if access == Access::Read && matches!(action, Action::Edit { .. } | Action::Command { .. }) {
        return Err(read_only());
    }
    let with = |verdict| rules.iter().filter(move |rule| rule.verdict == verdict).map(|rule| &rule.pattern);
    let (allowed, denied): (Vec<_>, Vec<_>) = (with(Verdict::Allow).collect(), with(Verdict::Deny).collect());
    let reason = reason(access, action);
    if reason.is_none() && denied.is_empty() {
        return Ok(Ruling::Run);
    }
    let script = match action {
        Action::Command { command, .. } => Script::parse(command),
        _ => Script::default(),
    };
    if let Some(pattern) = denied.iter().find(|pattern| denies(pattern, action, &script)) {
        let message = format!("The user has a rule against this: {pattern}");
        return Err(Error::new(Code::Denied, message, "Do not work around it. Do without, or ask the user."));
    }
    let may_be_denied = |pattern: &&Pattern| match pattern {
        Pattern::Command { words, .. } => {
            script.hides_commands || script.commands.iter().any(|command| may_start_with(command, words))
        }
        _ => false,
    };
    let doubt = || denied.iter().any(may_be_denied).then(|| "It may run a command that a rule denies".to_owned());
    let Some(reason) = reason.or_else(doubt) else {
        return Ok(Ruling::Run);
    };
    let exact = |pattern: &&Pattern| matches!(pattern, Pattern::Script { .. });
    let doubted = doubt().is_some();
    let allowed: Vec<_> = allowed.into_iter().filter(|pattern| !doubted || exact(pattern)).collect();
    Ok(match missing(folder, action, &script, &allowed, doubted) {
        Some(offer) => Ruling::Ask(Question { reason, offer }),
        None => Ruling::Run,
    })
}

/// Why the access level alone would ask.
fn reason(access: Access, action: &Action) -> Option<String> {
    let reason = match action {
        Action::Review { .. } => "A review always asks",
        Action::Effect { .. } => "It changes an external system, and cannot be undone",
        _ if access == Access::Full => return None,
        Action::Read { concern: Some(concern), .. }
        | Action::Edit { concern: Some(concern), .. }
        | Action::Agent { concern: Some(concern), .. } => match concern {
            Concern::Outside => "The path is outside the session's folder",
            Concern::Secret => "The file may hold secrets",
            Concern::RunsLater => "The file can run later, outside the sandbox",
        },
        Action::Read { .. } => return None,
        Action::Agent { edits: true, .. } if access == Access::Auto => return None,
        Action::Agent { .. } => "The agent asks for it, and would do it with no sandbox",
        Action::Fetch { .. } => "It reaches the web",
        Action::Mcp { .. } => "An MCP server acts outside the sandbox",
        Action::Command { sandbox: Confinement::Unavailable(why), .. } => {
            return Some(format!("It would run with no sandbox. {why}"));
        }
        Action::Command { .. } if action.reach() != Reach::default() => {
            return Some(format!("It asks to run with {}", action.reach()));
        }
        Action::Edit { .. } | Action::Command { .. } if access == Access::Auto => return None,
        Action::Edit { .. } | Action::Command { .. } => "With ask access, every edit and command waits for you",
    };
    Some(reason.into())
}

fn denies(pattern: &Pattern, action: &Action, script: &Script) -> bool {
    match (pattern, action) {
        // A denial of `git push` with the network does not bar `git push` without it.
        (Pattern::Command { reach, .. } | Pattern::Script { reach, .. }, _) if !includes(&action.reach(), reach) => {
            false
        }
        (Pattern::Command { words, .. }, _) => script
            .commands
            .iter()
            .any(|command| starts_with(&without_folder(command), words) || starts_with(command, words)),
        (Pattern::Script { text, .. }, Action::Command { command, .. }) => text.trim() == command.trim(),
        (Pattern::Read { path: above }, Action::Read { path, .. } | Action::Edit { path, .. })
        | (Pattern::Edit { path: above }, Action::Edit { path, .. }) => path.starts_with(above),
        (Pattern::Mcp { .. }, _) => names_call(pattern, action),
        // An agent's call may move or delete what it names, so a rule against edits counts for any.
        (Pattern::Read { path: above } | Pattern::Edit { path: above }, Action::Agent { paths, .. }) => {
            paths.iter().any(|path| path.starts_with(above))
        }
        (Pattern::Fetch { origin }, Action::Fetch { url }) => origin_of(url).as_ref() == Some(origin),
        _ => false,
    }
}

/// `None` if `allowed` covers all of the action, else the rules to offer.
fn missing(
    folder: &Path,
    action: &Action,
    script: &Script,
    allowed: &[&Pattern],
    exact_only: bool,
) -> Option<Vec<Pattern>> {
    // A rule for a folder never reaches a secret in it, or a file that runs later.
    let reaches = |above: &Path, path: &Path, concern: Option<Concern>| match concern {
        Some(Concern::Secret | Concern::RunsLater) => path == above,
        Some(Concern::Outside) | None => path.starts_with(above),
    };
    let unless = |covers: &dyn Fn(&Pattern) -> bool, offer: Option<Pattern>| {
        (!allowed.iter().any(|pattern| covers(pattern))).then(|| Vec::from_iter(offer))
    };
    match action {
        Action::Agent { edits: true, paths, concern: None, .. } => unless(
            &|pattern| matches!(pattern, Pattern::Edit { path: above } if paths.iter().all(|path| path.starts_with(above))),
            Some(Pattern::Edit { path: folder.into() }),
        ),
        Action::Agent { .. } | Action::Review { .. } | Action::Effect { .. } => Some(Vec::new()),
        Action::Read { path, concern } => unless(
            &|pattern| matches!(pattern, Pattern::Read { path: above } if reaches(above, path, *concern)),
            Some(Pattern::Read { path: path.clone() }),
        ),
        Action::Edit { path, concern, .. } => unless(
            &|pattern| matches!(pattern, Pattern::Edit { path: above } if reaches(above, path, *concern)),
            Some(Pattern::Edit { path: concern.map_or(folder, |_| path).into() }),
        ),
        Action::Mcp { server, tool, .. } => unless(
            &|pattern| names_call(pattern, action),
            Some(Pattern::Mcp { server: server.clone(), tool: Some(tool.clone()) }),
        ),
        Action::Fetch { url } => {
            let pattern = origin_of(url).map(|origin| Pattern::Fetch { origin });
            unless(&|saved| Some(saved) == pattern.as_ref(), pattern.clone())
        }
        Action::Command { command, .. } => {
            let needed = action.reach();
            let whole = unless(
                &|pattern| matches!(pattern, Pattern::Script { text, reach } if text == command && includes(reach, &needed)),
                Some(Pattern::Script { text: command.clone(), reach: needed.clone() }),
            )?;
            if exact_only || !script.is_plain() {
                Some(whole)
            } else {
                missing_prefixes(script, allowed, &needed, whole)
            }
        }
    }
}

/// [`missing`] for a plain script: a rule for each command in it, or `whole` if one of them can have none.
fn missing_prefixes(
    script: &Script,
    allowed: &[&Pattern],
    needed: &Reach,
    whole: Vec<Pattern>,
) -> Option<Vec<Pattern>> {
    let covers = |pattern: &Pattern, command| matches!(pattern, Pattern::Command { words, reach } if starts_with(command, words) && includes(reach, needed));
    let mut offer = Vec::new();
    for command in script.commands.iter().filter(|command| !allowed.iter().any(|pattern| covers(pattern, command))) {
        let Some(words) = prefix(command) else {
            return Some(whole);
        };
        let pattern = Pattern::Command { words, reach: needed.clone() };
        if !offer.contains(&pattern) {
            offer.push(pattern);
        }
    }
    (!offer.is_empty()).then_some(offer)
}

fn names_call(pattern: &Pattern, action: &Action) -> bool {
    matches!((pattern, action), (Pattern::Mcp { server: named, tool: only }, Action::Mcp { server, tool, .. })
        if named == server && only.as_ref().is_none_or(|only| only == tool))
}

fn includes(wide: &Reach, narrow: &Reach) -> bool {
    let writable = |path: &std::path::PathBuf| wide.write_paths.iter().any(|above| path.starts_with(above));
    wide.unsandboxed
        || !narrow.unsandboxed && (wide.network || !narrow.network) && narrow.write_paths.iter().all(writable)
}

fn starts_with(command: &Words, words: &[String]) -> bool {
    command.len() >= words.len() && command.iter().zip(words).all(|(word, wanted)| word.as_ref() == Some(wanted))
}

/// Whether a computed word could complete the match, or the words come after options or through another program,
/// as in `git -C a push` and `timeout 9 git push`.
fn may_start_with(command: &Words, words: &[String]) -> bool {
    let command = without_folder(command);
    let differing = command.iter().zip(words).find(|(word, wanted)| word.as_ref() != Some(wanted));
    let word = |index: usize| command.get(index).and_then(Option::as_deref).unwrap_or_default();
    let is_indirect = RUNNING_OTHERS.contains(&word(0))
        || words.first().is_some_and(|program| program == word(0))
            && command.iter().flatten().take(words.len()).any(|word| word.starts_with(['-', '+']));
    let parts =
        command.iter().flatten().flat_map(|word| word.split(|c: char| c.is_whitespace() || ";&|()`'\"".contains(c)));
    let mut parts = parts.map(|part| [part, part.rsplit('/').next().unwrap_or(part)]);
    matches!(differing, Some((None, _)))
        || is_indirect && words.iter().all(|wanted| parts.any(|part| part.contains(&wanted.as_str())))
}

/// `/bin/rm` as `rm`.
fn without_folder(command: &Words) -> Words {
    let mut command = command.clone();
    if let Some(Some(program)) = command.first_mut()
        && let Some((_, name)) = program.rsplit_once('/')
    {
        *program = name.to_owned();
    }
    command
}

/// The start of a command that says what it does, if that is known for its program.
fn prefix(command: &Words) -> Option<Vec<String>> {
    let word = |index: usize| command.get(index)?.as_deref();
    let length = match (word(0)?, word(1)) {
        ("python" | "python3", Some("-m")) => 3,
        ("gh", _) => 3,
        (program, Some("run" | "exec" | "x" | "dlx")) if program != "cargo" && WITH_SUBCOMMANDS.contains(&program) => 3,
        (program, _) if WITH_SUBCOMMANDS.contains(&program) => 2,
        (program, _) if WITH_ANY_ARGUMENTS.contains(&program) => 1,
        _ => return None,
    };
    let words: Vec<String> = command.get(..length)?.iter().cloned().collect::<Option<_>>()?;
    let is_name = |word: &String| word.starts_with(char::is_alphabetic) && !word.contains(char::is_whitespace);
    (words.last().is_some_and(is_name) && words.get(1).is_none_or(|second| second == "-m" || is_name(second)))
        .then_some(words)
}

fn origin_of(url: &str) -> Option<String> {
    let origin = url::Url::parse(url).ok()?.origin();
    origin.is_tuple().then(|| origin.ascii_serialization())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::protocol::{Digest, RuleId};

    fn command(text: &str, network: bool) -> Action {
        let sandbox = Confinement::Sandboxed;
        Action::Command {
            command: text.into(),
            cwd: "/p".into(),
            background: false,
            network,
            write_paths: Vec::new(),
            sandbox,
        }
    }

    fn edit(path: &str, concern: Option<Concern>) -> Action {
        Action::Edit { path: path.into(), concern, diff: String::new(), before: None, after: Digest::of(b"") }
    }

    fn rule(verdict: Verdict, pattern: Pattern) -> Rule {
        Rule { id: RuleId::random(), verdict, pattern, folder: "/p".into(), session_id: None }
    }

    fn starting(verdict: Verdict, words: &str) -> Rule {
        rule(verdict, Pattern::Command { words: words.split(' ').map(Into::into).collect(), reach: Reach::default() })
    }

    fn ruling(access: Access, action: &Action, rules: &[Rule]) -> &'static str {
        match judge(access, Path::new("/p"), action, rules) {
            Ok(Ruling::Run) => "run",
            Ok(Ruling::Ask(_)) => "ask",
            Err(_) => "refuse",
        }
    }

    fn offer(action: &Action) -> Vec<Pattern> {
        match judge(Access::Ask, Path::new("/p"), action, &[]) {
            Ok(Ruling::Ask(question)) => question.offer,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn access_levels_follow_the_table() {
        let read = |concern| Action::Read { path: "/p/a".into(), concern };
        for (action, expected) in [
            (read(None), ["run", "run", "run", "run"]),
            (read(Some(Concern::Secret)), ["ask", "ask", "ask", "run"]),
            (edit("/p/a", None), ["refuse", "ask", "run", "run"]),
            (edit("/p/.git/config", Some(Concern::RunsLater)), ["refuse", "ask", "ask", "run"]),
            (command("ls", false), ["refuse", "ask", "run", "run"]),
            (command("ls", true), ["refuse", "ask", "ask", "run"]),
            (Action::Fetch { url: "https://example.com".into() }, ["ask", "ask", "ask", "run"]),
            (Action::Review { target: "a".into() }, ["ask", "ask", "ask", "ask"]),
        ] {
            let levels = [Access::Read, Access::Ask, Access::Auto, Access::Full];
            assert_eq!(levels.map(|access| ruling(access, &action, &[])), expected, "{action:?}");
        }
    }

    #[test]
    fn rules_must_cover_every_part_of_a_command() {
        let rules = ["git status", "head", "cd"].map(|words| starting(Verdict::Allow, words));
        assert_eq!(ruling(Access::Ask, &command("git status 2>&1 && head a.txt", false), &rules), "run");
        for text in
            ["cd . && touch x", r#"cd "$(touch x)""#, "cd . > x", "git statusx", "git $X", "./head", "PATH=. head"]
        {
            assert_eq!(ruling(Access::Ask, &command(text, false), &rules), "ask", "{text}");
        }
        assert_eq!(ruling(Access::Ask, &command("head a", true), &rules), "ask");
        assert_eq!(ruling(Access::Read, &command("head a", false), &rules), "refuse");
    }

    #[test]
    fn a_deny_rule_wins_at_every_level_and_doubt_asks() {
        let rules = [starting(Verdict::Allow, "git"), starting(Verdict::Deny, "git push")];
        for text in ["git push", "ls; echo $(/usr/bin/git 'push' -f)", "for a in b; do git push; done"] {
            assert_eq!(ruling(Access::Full, &command(text, false), &rules), "refuse", "{text}");
        }
        for text in [
            "git $VERB",
            "$GIT push",
            "echo ${a:-$(git push)}",
            "git -C a push",
            "timeout 9 /bin/git push",
            "sh -c 'cd a&&git push'",
        ] {
            assert_eq!(ruling(Access::Auto, &command(text, false), &rules), "ask", "{text}");
        }
        for text in [
            "git log $X > out",
            "git stash push",
            "timeout 9 git log",
            "grep 'git push' a",
            "git commit -m 'Do not push twice'",
        ] {
            assert_eq!(ruling(Access::Auto, &command(text, false), &rules), "run", "{text}");
        }
    }

    #[test]
    fn a_folder_rule_stops_at_secrets_and_hooks() {
        let rules = [rule(Verdict::Allow, Pattern::Edit { path: "/p".into() })];
        assert_eq!(ruling(Access::Ask, &edit("/p/src/a", None), &rules), "run");
        assert_eq!(ruling(Access::Ask, &edit("/p/.env", Some(Concern::Secret)), &rules), "ask");
        assert_eq!(ruling(Access::Ask, &edit("/p/.envrc", Some(Concern::RunsLater)), &rules), "ask");
        assert_eq!(ruling(Access::Ask, &edit("/p2/a", Some(Concern::Outside)), &rules), "ask");
    }

    #[test]
    fn offers_are_narrow() {
        let shown = |text, network| offer(&command(text, network)).iter().map(Pattern::to_string).collect::<Vec<_>>();
        assert_eq!(shown("cargo test -q | tail -5", false), ["run cargo test …", "run tail …"]);
        assert_eq!(shown("cargo add serde", true), ["run cargo add … with the network"]);
        assert_eq!(shown("npm run lint -- --fix", false), ["run npm run lint …"]);
        for text in ["rm -rf build", "sh -c ls", "git -c a=b log", "ls > x"] {
            assert_eq!(shown(text, false), [format!("run exactly {text}")]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn a_saved_offer_lets_the_same_command_run(text in r#"(git|log|ls|rm|if|then|fi|\$\(|[ ;&|()<>'"`\\$x=\n]| ){1,16}"#, network: bool) {
            let action = command(&text, network);
            let rules: Vec<_> = offer(&action).into_iter().map(|pattern| rule(Verdict::Allow, pattern)).collect();
            prop_assert_eq!(ruling(Access::Ask, &action, &rules), "run");
        }
    }
}
