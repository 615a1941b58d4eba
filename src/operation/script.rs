//! Takes a shell command line apart, so that a rule can be held against each command in it.

use std::sync::LazyLock;

use brush_parser::ast::{
    self, CommandPrefixOrSuffixItem as Item, CompoundCommand, IoFileRedirectKind, IoFileRedirectTarget, IoRedirect,
};
use brush_parser::word::{self, Parameter, ParameterExpr, WordPiece};
use brush_parser::{Parser, ParserOptions};
use regex::Regex;

/// The parser recurses and backtracks, so it sees only text within these bounds.
const MAX_BYTES: usize = 32 << 10;
const MAX_DEPTH: usize = 6;
const MAX_KEYWORDS: usize = 24;

/// The words of a simple command, with quotes removed. `None` is a word that the shell computes.
pub type Words = Vec<Option<String>>;

#[derive(Debug, Default)]
pub struct Script {
    /// Every simple command, those in substitutions, loops and functions included.
    pub commands: Vec<Words>,
    /// It does more than run those commands: it redirects to a file, sets a variable, defines a function.
    pub does_more: bool,
    /// It may run commands that are not listed.
    pub hides_commands: bool,
}

impl Script {
    pub fn parse(text: &str) -> Self {
        let parsed = std::panic::catch_unwind(|| {
            let mut script = Self::default();
            script.program(text);
            script
        });
        parsed.unwrap_or(Self { hides_commands: true, ..Self::default() })
    }

    /// Whether its commands are all that it does.
    pub fn is_plain(&self) -> bool {
        !self.does_more && !self.hides_commands && !self.commands.is_empty()
    }

    fn program(&mut self, text: &str) {
        let parse = || Parser::new(text.as_bytes(), &ParserOptions::default()).parse_program().ok();
        match (is_bounded(text) && has_plain_here_tags(text)).then(parse).flatten() {
            Some(program) => program.complete_commands.iter().for_each(|list| self.list(list)),
            None => self.hides_commands = true,
        }
    }

    fn list(&mut self, list: &ast::CompoundList) {
        let pipelines = list.0.iter().flat_map(|item| item.0.iter());
        for command in pipelines.flat_map(|(_, pipeline)| &pipeline.seq) {
            match command {
                ast::Command::Simple(simple) => self.simple(simple),
                ast::Command::Compound(compound, redirects) => self.compound(compound, redirects.as_ref()),
                ast::Command::Function(function) => {
                    self.does_more = true;
                    self.compound(&function.body.0, function.body.1.as_ref());
                }
                ast::Command::ExtendedTest(..) => self.unread(&command.to_string()),
            }
        }
    }

    fn compound(&mut self, compound: &CompoundCommand, redirects: Option<&ast::RedirectList>) {
        redirects.iter().flat_map(|list| &list.0).for_each(|redirect| self.redirect(redirect));
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list),
            CompoundCommand::IfClause(clause) => {
                self.list(&clause.condition);
                self.list(&clause.then);
                for branch in clause.elses.iter().flatten() {
                    branch.condition.iter().chain([&branch.body]).for_each(|list| self.list(list));
                }
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0);
                self.list(&clause.1.list);
            }
            CompoundCommand::ForClause(clause) => {
                // The loop's variable could be PATH.
                self.does_more = true;
                for value in clause.values.iter().flatten() {
                    self.word(value);
                }
                self.list(&clause.body.list);
            }
            CompoundCommand::Arithmetic(sum) => {
                // `((a; b))` is arithmetic to some shells and two subshells to others.
                self.unread(&sum.expr.value);
                self.program(&sum.expr.value);
            }
            CompoundCommand::CaseClause(_)
            | CompoundCommand::ArithmeticForClause(_)
            | CompoundCommand::Coprocess(_) => {
                self.hides_commands = true;
            }
        }
    }

    fn simple(&mut self, command: &ast::SimpleCommand) {
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            self.does_more |= self.item(item).is_some();
        }
        let mut words: Words = command.word_or_name.iter().map(|name| self.word(name)).collect();
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            words.extend(self.item(item));
        }
        self.hides_commands |= words.first().is_some_and(Option::is_none);
        if !words.is_empty() {
            self.commands.push(words);
        }
    }

    /// The word that an item adds to its command, if it adds one.
    fn item(&mut self, item: &Item) -> Option<Option<String>> {
        match item {
            Item::Word(word) | Item::AssignmentWord(_, word) => Some(self.word(word)),
            Item::ProcessSubstitution(_, subshell) => {
                self.list(&subshell.list);
                Some(None)
            }
            Item::IoRedirect(redirect) => {
                self.redirect(redirect);
                None
            }
        }
    }

    fn redirect(&mut self, redirect: &IoRedirect) {
        let harmless = match redirect {
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => true,
            IoRedirect::File(_, _, IoFileRedirectTarget::Duplicate(word)) => {
                self.word(word).is_some_and(|target| target == "-" || target.parse::<u8>().is_ok())
            }
            // Bash opens a connection for a path under /dev/tcp.
            IoRedirect::File(_, IoFileRedirectKind::Read, IoFileRedirectTarget::Filename(word)) => {
                self.word(word).is_some_and(|path| path == "/dev/null" || !path.starts_with("/dev/"))
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::Filename(word)) | IoRedirect::OutputAndError(word, _) => {
                self.word(word).is_some_and(|path| path == "/dev/null")
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
                self.list(&subshell.list);
                true
            }
            IoRedirect::HereString(_, word) => {
                self.word(word);
                true
            }
            IoRedirect::HereDocument(_, here) => {
                if here.requires_expansion && here.doc.value.contains(['$', '`', '\\']) {
                    self.unread(&here.doc.value);
                }
                true
            }
        };
        self.does_more |= !harmless;
    }

    fn word(&mut self, word: &ast::Word) -> Option<String> {
        let Ok(pieces) = word::parse(&word.value, &ParserOptions::default()) else {
            self.hides_commands = true;
            return None;
        };
        self.pieces(&word.value, &pieces, false)
    }

    fn pieces(&mut self, source: &str, pieces: &[word::WordPieceWithSource], quoted: bool) -> Option<String> {
        let texts: Vec<_> = pieces.iter().map(|piece| self.piece(source, &piece.piece, quoted)).collect();
        texts.into_iter().collect()
    }

    fn piece(&mut self, source: &str, piece: &WordPiece, quoted: bool) -> Option<String> {
        match piece {
            WordPiece::Text(text) => {
                let expands = !quoted && source != "[" && text.contains(['*', '?', '[', '{']);
                return (!expands).then(|| text.clone());
            }
            WordPiece::SingleQuotedText(text) => return Some(text.clone()),
            WordPiece::EscapeSequence(escape) => {
                return escape.strip_prefix('\\').map(str::to_owned);
            }
            WordPiece::DoubleQuotedSequence(pieces) => return self.pieces(source, pieces, true),
            WordPiece::CommandSubstitution(text) => self.program(text),
            WordPiece::BackquotedCommandSubstitution(text) => {
                // Shells disagree on backslashes between backquotes.
                self.hides_commands |= source.contains('\\');
                self.program(text);
            }
            WordPiece::TildeExpansion(_)
            | WordPiece::ParameterExpansion(ParameterExpr::Parameter {
                parameter: Parameter::Named(_) | Parameter::Positional(_) | Parameter::Special(_),
                indirect: false,
            }) => {}
            _ => self.unread(source),
        }
        None
    }

    /// Text that the shell evaluates and this module does not.
    fn unread(&mut self, text: &str) {
        self.does_more = true;
        self.hides_commands |= ["$(", "`", "<(", ">("].iter().any(|opening| text.contains(opening));
    }
}

/// Quotes are ignored, so a closing bracket may be text: the count of openings is bounded too.
fn is_bounded(text: &str) -> bool {
    let (mut depth, mut deepest, mut openings) = (0_usize, 0, 0);
    for byte in text.bytes() {
        match byte {
            b'(' | b'{' | b'[' => (depth, openings) = (depth + 1, openings + 1),
            b')' | b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    let nests = |word: &&str| matches!(*word, "if" | "while" | "until" | "for" | "case" | "coproc" | "function" | "!");
    let keywords = text.split(|c: char| !c.is_alphanumeric() && c != '!').filter(nests).count();
    text.len() <= MAX_BYTES && deepest <= MAX_DEPTH && keywords + openings <= MAX_KEYWORDS
}

/// The parser allocates without end if a here-document's tag comes out empty, as in `<<''` or `<<a$( ;`.
fn has_plain_here_tags(text: &str) -> bool {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        let tag = r#"(\\?\w[\w.-]*|'\w[\w. -]*'|"\w[\w. -]*")([ \t\n;&|>)]|$)"#;
        let pattern = format!(r"(?-u)(^|[ \t\n\w])<<(<|-?[ \t]?{tag})");
        Regex::new(&pattern).expect("a valid pattern")
    });
    !PLAIN.replace_all(text, " ").contains("<<")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn commands(text: &str) -> Vec<String> {
        let line =
            |words: &Words| words.iter().map(|word| word.as_deref().unwrap_or("?")).collect::<Vec<_>>().join(" ");
        Script::parse(text).commands.iter().map(line).collect()
    }

    #[test]
    fn every_command_is_found() {
        assert_eq!(commands("a 1 && b | c; (d) & { e; }\nf"), ["a 1", "b", "c", "d", "e", "f"]);
        assert_eq!(commands(r#"cd "$(touch x)" `id` <(ls)"#), ["touch x", "id", "ls", "cd ? ? ?"]);
        assert_eq!(commands("if a; then b; elif c; then d; else e; fi"), ["a", "b", "c", "d", "e"]);
        assert_eq!(commands("for f in $(ls); do rm $f; done"), ["ls", "rm ?"]);
        assert_eq!(commands(r#"g"it" 'a b' \-s *.rs # ; rm"#), ["git a b -s ?"]);
    }

    #[test]
    fn redirects_that_write_no_file_are_plain() {
        for text in [
            "a 2>&1",
            "a >/dev/null 2>&-",
            "a &>/dev/null",
            "a < in.txt",
            "a <<< b",
            "a <<- \"E\" | b\n\tc\n\tE\n",
            "a <<'E'\n$(b)\nE\n",
            "a $HOME ~",
        ] {
            assert!(Script::parse(text).is_plain(), "{text}");
        }
    }

    #[test]
    fn anything_besides_commands_is_not_plain() {
        let deep = format!("{}a{}", "$(".repeat(500), ")".repeat(500));
        let texts = [
            "a > x",
            "a >> x",
            "a >& x",
            "> x",
            "{ a; } > x",
            "a < /dev/tcp/h/1",
            "PATH=. a",
            "X=1; a",
            "$a",
            "a() { b; }; a",
            "a ${x:=$(b)}",
            "a $((x))",
            "a <<E\n$(b)\nE\n",
            "a 'open",
            "a <<''",
            "a <<- \"\"",
            "a <<b$( ; c ",
            "a $(b <<  E",
            "",
            &deep,
        ];
        for text in texts {
            assert!(!Script::parse(text).is_plain(), "{text}");
        }
    }

    /// Places in which a shell runs the command that stands for `@`.
    const RUNS: &[&str] = &[
        "a; @",
        "a && @",
        "a | @",
        "a & @",
        "a\n@",
        "a # b\n@",
        "( @ )",
        "{ @; }",
        "! @",
        "time @",
        "a $( @ )",
        "a \"$( @ )\"",
        "a `@`",
        "a <( @ )",
        "a > >( @ )",
        "a < \"$( @ )\"",
        "a <<< $( @ )",
        "a <<E\n$( @ )\nE\nb",
        "X=$( @ ) a",
        "X=( $( @ ) )",
        "a ${x:-$( @ )}",
        "a $(( $( @ ) ))",
        "a ${x[$( @ )]}",
        "a {b,$( @ )}",
        "a $\"$( @ )\"",
        "[[ $( @ ) ]]",
        "if @; then a; fi",
        "while a; do @; done",
        "for x in $( @ ); do a; done",
        "case x in x) @;; esac",
        "f() { @; }; f",
        "a '\\'; @",
        "a \\'; @",
        "a b#; @",
        "a $'\\''; @",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_command_is_listed_or_suspected_wherever_it_stands(places in prop::collection::vec(select(RUNS), 1..4)) {
            let text = places.iter().fold("needle".to_owned(), |inner, place| place.replace('@', &inner));
            // Backquotes do not nest.
            prop_assume!(text.matches('`').count() <= 2);
            let script = Script::parse(&text);
            let listed = script.commands.iter().flatten().any(|word| word.as_deref() == Some("needle"));
            prop_assert!(listed || !script.is_plain(), "{text}");
        }

        #[test]
        fn any_text_is_plain_only_if_each_program_is_known(text in r#"(a|é| |\n|[;&|<>(){}\[\]'"`$\\#=!*~]|\$\(|<<|<<a| <<|''|-|if |; then |; fi|2>&1){0,14}"#) {
            let script = Script::parse(&text);
            prop_assert!(!script.is_plain() || script.commands.iter().all(|words| words[0].is_some()));
        }
    }
}
