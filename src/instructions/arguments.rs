//! Fills a prompt's placeholders, by the conventions of the program that it was written for.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::Maker;
use crate::protocol::{Code, Error, MAX_INSTRUCTION, Result};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"\$",
        r"ARGUMENTS\[(?<index>[0-9]{1,2})\]",
        r"(?<all>ARGUMENTS(?-u:\b)|@)",
        r"(?<number>[0-9]+)",
        r"\{(?<braced>[0-9]+|@|ARGUMENTS)(?::-(?<default>[^}\n]*))?\}",
        r"\{@:(?<from>[0-9]+)(?::(?<count>[0-9]+))?\}",
        r"(?<name>[A-Za-z][A-Za-z0-9_]*)",
    ];
    Regex::new(&format!(r"\$(?:{})", forms.join("|"))).expect("the pattern is valid")
});

/// `names` are those that the file gives to its arguments, in order. What no placeholder took goes at the end.
pub fn fill(template: &str, typed: &str, maker: Maker, names: &[String]) -> Result<String> {
    let mut words = words(typed);
    let mut named: Vec<(String, String)> = names.iter().cloned().zip(words.iter().cloned()).collect();
    if maker == Maker::Codex {
        let is_named = |word: &mut String| {
            word.split_once('=').is_some_and(|(name, _)| !name.is_empty() && template.contains(&format!("${name}")))
        };
        named.extend(
            words
                .extract_if(.., is_named)
                .filter_map(|word| word.split_once('=').map(|(name, value)| (name.into(), value.into()))),
        );
    }
    let is_claude = maker == Maker::Claude;
    let word = |number: usize| words.get(number.checked_sub(usize::from(!is_claude))?).cloned();
    let (mut used, mut size) = (false, template.len());
    let filled = PLACEHOLDER.replace_all(template, |found: &Captures| {
        let part = |name| found.name(name).map(|part| part.as_str());
        let number = |name| part(name)?.parse::<usize>().ok();
        let value = match (&found[0], part("name")) {
            _ if size > MAX_INSTRUCTION => None,
            ("$$", _) if maker == Maker::Codex => return "$".into(),
            ("$$", _) => None,
            (_, Some(name)) => named.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone()),
            ("$ARGUMENTS", _) => Some(typed.into()),
            _ if found.name("index").is_some() => number("index").and_then(|index| words.get(index).cloned()),
            // In a file for Claude Code the rest is shell or prices.
            _ if is_claude => number("number").and_then(word),
            _ if found.name("from").is_some() => {
                let rest = words.iter().skip(number("from").unwrap_or(1).saturating_sub(1));
                Some(rest.take(number("count").unwrap_or(usize::MAX)).cloned().collect::<Vec<_>>().join(" "))
            }
            _ => {
                let given = number("number").or(number("braced")).map_or(Some(typed.into()), word);
                Some(given.filter(|given| !given.is_empty()).unwrap_or(part("default").unwrap_or_default().into()))
            }
        };
        used |= value.is_some();
        size += value.as_ref().map_or(0, String::len);
        value.unwrap_or_else(|| found[0].into())
    });
    if size + if used { 0 } else { typed.len() } > MAX_INSTRUCTION {
        let message = format!("With its arguments, the prompt is longer than {} MiB", MAX_INSTRUCTION >> 20);
        return Err(Error::new(Code::TooLarge, message, "Save the text in a file, and name that."));
    }
    Ok(if used || typed.is_empty() { filled.into() } else { format!("{filled}\n\n{typed}") })
}

/// Quotes group words. Unlike in a shell, `#12`, `a\b` and `don't` are just words.
fn words(typed: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"([A-Za-z0-9_]+=)?(?:"([^"]*)"|'([^']*)'|(\S+))"#).expect("the pattern is valid")
    });
    let parts = |found: Captures| found.iter().skip(1).flatten().map(|part| part.as_str()).collect();
    WORD.captures_iter(typed).map(parts).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_programs_placeholders_mean_what_they_do_there() {
        for (maker, template, typed, expected) in [
            (Maker::Claude, "$0|$ARGUMENTS[1]|$2|$@|$issue", r#"#12 "b c""#, "#12|b c|$2|$@|#12"),
            (Maker::Claude, "<$ARGUMENTS>", r#"don't "x""#, r#"<don't "x">"#),
            (Maker::Claude, "Costs $100, in $HOME.", "now", "Costs $100, in $HOME.\n\nnow"),
            (Maker::Pi, "$1|${@:2}|${@:2:1}|$4|${5:-none}|$@", "a b $1", "a|b $1|b||none|a b $1"),
            (Maker::Codex, "$FILES|$1|$$5|$PATH", r#"FILES="a b" now"#, "a b|now|$5|$PATH"),
            (Maker::Salaam, "Plain", "", "Plain"),
        ] {
            assert_eq!(fill(template, typed, maker, &["issue".into()]).unwrap(), expected);
        }
    }

    #[test]
    fn a_prompt_cannot_multiply_its_arguments_past_the_limit() {
        let filled = fill(&"$@".repeat(50_000), &"x".repeat(1 << 20), Maker::Pi, &[]);
        assert_eq!(filled.unwrap_err().code, Code::TooLarge);
    }
}
