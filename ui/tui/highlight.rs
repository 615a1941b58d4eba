//! Syntax highlighting on a thread of its own. Code is drawn plain at once, and coloured when its
//! tokens arrive; the grammars load when the first code comes into view.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use ratatui::style::Style;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};
use tokio::sync::Notify;

use super::theme::Theme;

/// Longer lines stay plain: some grammars take seconds over minified code.
const MAX_LINE: usize = 2_000;
const LINES_PER_REDRAW: usize = 250;

/// A grammar's scope and the theme's name for it. The first that matches wins.
const CLASSES: &[(&str, &str)] = &[
    ("comment", "comment"),
    ("string", "string"),
    ("constant.numeric", "constant.numeric"),
    ("constant", "constant"),
    ("variable.language", "variable.language"),
    ("keyword.operator", "keyword.operator"),
    ("keyword", "keyword"),
    ("storage", "keyword"),
    ("entity.name.function", "entity.name.function"),
    ("support.function", "entity.name.function"),
    ("support.macro", "entity.name.function"),
    ("variable.function", "entity.name.function"),
    ("entity.name.tag", "entity.name.tag"),
    ("entity.other.attribute-name", "entity.other.attribute-name"),
    ("entity", "entity.name.type"),
    ("support.type", "support.type"),
    ("support.class", "support.class"),
    ("variable.parameter", "variable.parameter"),
    ("markup.heading", "markup.heading"),
    ("markup.inserted", "markup.inserted"),
    ("markup.deleted", "markup.deleted"),
];

/// Each token's end offset in its line, and its index in [`CLASSES`].
type Tokens = Vec<(u16, Option<u8>)>;

struct Shared {
    language: String,
    lines: Mutex<Vec<Tokens>>,
}

static READY: Notify = Notify::const_new();

static JOBS: LazyLock<Sender<(Weak<Shared>, String)>> = LazyLock::new(|| {
    let (jobs, queue) = channel();
    // Without the thread, code stays plain.
    let _ = std::thread::Builder::new().name("highlight".into()).spawn(move || serve(queue));
    jobs
});

/// Resolves when there are new colours to draw. Cancel safe.
pub async fn ready() {
    READY.notified().await;
}

/// One piece of code, whose lines are fed in order. Dropping it abandons the work.
pub struct Code(Arc<Shared>);

impl Code {
    /// Takes a language's name or a file's path.
    pub fn new(language: &str) -> Self {
        Self(Arc::new(Shared { language: language.into(), lines: Mutex::default() }))
    }

    /// Adds whole lines, each with its newline.
    pub fn feed(&self, lines: String) {
        if !lines.is_empty() && !self.0.language.is_empty() {
            let _ = JOBS.send((Arc::downgrade(&self.0), lines));
        }
    }

    /// A line's end offsets and styles, over `base`. Empty until it has been parsed.
    pub fn styles(&self, line: usize, base: Style, theme: &Theme) -> Vec<(usize, Style)> {
        let lines = self.0.lines.lock();
        let style = |&(end, class): &(u16, Option<u8>)| {
            let style = class.and_then(|class| theme.syntax(CLASSES[class as usize].1));
            (end as usize, base.patch(style.unwrap_or_default()))
        };
        lines.get(line).into_iter().flatten().map(style).collect()
    }
}

struct Parser {
    code: Weak<Shared>,
    state: ParseState,
    stack: ScopeStack,
}

fn serve(queue: Receiver<(Weak<Shared>, String)>) {
    // Only on Linux is a priority the thread's and not the whole process's.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
    let syntaxes = two_face::syntax::extra_newlines();
    let classes: Vec<_> = CLASSES.iter().map(|(scope, _)| Scope::new(scope).ok()).collect();
    let mut parsers: Vec<Parser> = Vec::new();
    for (code, text) in queue {
        let Some(shared) = code.upgrade() else { continue };
        parsers.retain(|parser| parser.code.strong_count() > 0);
        let mut parser = match parsers.iter().position(|p| p.code.ptr_eq(&code)) {
            Some(index) => parsers.swap_remove(index),
            None => match find(&syntaxes, &shared.language) {
                Some(syntax) => Parser { code, state: ParseState::new(syntax), stack: ScopeStack::new() },
                None => continue,
            },
        };
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        for batch in lines.chunks(LINES_PER_REDRAW) {
            if Arc::strong_count(&shared) == 1 {
                break;
            }
            let parse = |line: &&str| parser.tokens(line, &syntaxes, &classes);
            let tokens: Vec<_> = batch.iter().map(parse).collect();
            shared.lines.lock().extend(tokens);
            READY.notify_one();
        }
        parsers.push(parser);
    }
}

fn find<'a>(syntaxes: &'a SyntaxSet, language: &str) -> Option<&'a SyntaxReference> {
    let language = language.to_lowercase();
    let name = match language.rsplit('/').next()? {
        "shell" | "console" | "shell-session" => "bash",
        "jsonc" | "jsonl" | "json5" => "json",
        "jsx" => "tsx",
        "golang" => "go",
        "csharp" => "cs",
        name => name,
    };
    let by_extension = || syntaxes.find_syntax_by_extension(name.rsplit('.').next()?);
    syntaxes.find_syntax_by_token(name).or_else(by_extension)
}

impl Parser {
    fn tokens(&mut self, line: &str, syntaxes: &SyntaxSet, classes: &[Option<Scope>]) -> Tokens {
        let mut tokens = Tokens::new();
        if line.len() > MAX_LINE {
            return tokens;
        }
        let changes = self.state.parse_line(line, syntaxes).unwrap_or_default();
        let changes = changes.iter().map(|(at, change)| (*at, Some(change)));
        for (end, change) in changes.chain([(line.len(), None)]) {
            let class = self.stack.as_slice().iter().rev().find_map(|&scope| {
                let covers = |class: &Option<Scope>| class.is_some_and(|c| c.is_prefix_of(scope));
                classes.iter().position(covers).map(|index| index as u8)
            });
            match tokens.last_mut() {
                Some(last) if last.1 == class || last.0 == end as u16 => last.0 = end as u16,
                _ => tokens.push((end as u16, class)),
            }
            if change.is_some_and(|change| self.stack.apply(change).is_err()) {
                break;
            }
        }
        tokens
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn class_at(code: &Code, line: usize, byte: u16) -> Option<&'static str> {
        let tokens = (0..6_000).find_map(|_| {
            let tokens = code.0.lines.lock().get(line).cloned();
            tokens.or_else(|| {
                std::thread::sleep(std::time::Duration::from_millis(10));
                None
            })
        });
        let token = tokens.expect("parsed").into_iter().find(|t| t.0 > byte)?;
        token.1.map(|class| CLASSES[class as usize].1)
    }

    #[test]
    fn a_comment_carries_on_across_feeds() {
        let code = Code::new("src/main.RS");
        code.feed("fn main() { /* one\n".into());
        code.feed("fn two */ \"s\" }\n".into());
        assert_eq!(class_at(&code, 0, 0), Some("keyword"));
        assert_eq!(class_at(&code, 1, 0), Some("comment"));
        assert_eq!(class_at(&code, 1, 11), Some("string"));
    }
}
