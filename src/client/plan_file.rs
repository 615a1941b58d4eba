//! Reading a plan from TOML or JSON, so that every refusal names its line and key.

use std::fmt;
use std::io::Read;
use std::path::Path;

use serde::de::{self, DeserializeSeed, IgnoredAny};

use crate::protocol::{Code, Error, MAX_PLAN_BYTES, PlanSpec, Result, lookalike_note};

const HINT: &str = "`salaam plans init -` prints a commented plan with every key.";

pub struct PlanFile {
    pub spec: PlanSpec,
    source: Source,
}

struct Source {
    name: String,
    text: String,
}

impl PlanFile {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let unreadable = |cause: std::io::Error| {
            Error::new(
                Code::NotFound,
                format!("The plan {name} cannot be read: {cause}"),
                "`salaam plans init` writes a starting file.",
            )
        };
        let input: Box<dyn Read> = match name.as_str() {
            "-" => Box::new(std::io::stdin()),
            _ => Box::new(std::fs::File::open(path).map_err(unreadable)?),
        };
        let mut bytes = Vec::new();
        input.take(MAX_PLAN_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes.len() > MAX_PLAN_BYTES {
            return Err(Error::new(
                Code::TooLarge,
                format!("The plan {name} is over 1 MiB"),
                "Move long text into files that the model can read.",
            ));
        }
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
        let source = Source { text: text.replace("\r\n", "\n"), name };
        if damaged {
            let line = source.text.find('\u{fffd}').map(|at| source.line_of(at));
            return Err(source.refusal(line, "the text is not UTF-8", "Save the file as UTF-8."));
        }
        if source.text.trim_start().starts_with("```") {
            return Err(source.refusal(None, "the plan is inside a Markdown fence", "Remove the lines of backticks."));
        }
        let file = Self { spec: source.parse()?, source };
        file.spec.validate().map_err(|error| file.locate(error))?;
        Ok(file)
    }

    /// Adds the file and line to a refusal of this plan, and leaves any other error alone.
    pub fn locate(&self, error: Error) -> Error {
        match error.message.split('`').nth(1) {
            Some(key) if error.code == Code::InvalidPlan => {
                self.source.refusal(self.source.line_of_key(key), &error.message, &error.hint)
            }
            _ => error,
        }
    }
}

impl Source {
    /// No TOML document opens with a brace.
    fn is_json(&self) -> bool {
        self.text.trim_start().starts_with('{') || self.name.to_lowercase().ends_with(".json")
    }

    fn line_of(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    }

    fn refusal(&self, line: Option<usize>, problem: &str, hint: &str) -> Error {
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        Error::new(Code::InvalidPlan, format!("{}{line}: {problem}", self.name), hint)
    }

    fn parse(&self) -> Result<PlanSpec> {
        let mut track = serde_path_to_error::Track::new();
        let (line, cause) = match self.drive(Tracked(&mut track)) {
            Ok(spec) => return Ok(spec),
            Err(failure) => failure,
        };
        let cause = cause + line.map_or("", |line| lookalike_note(&self.text, line));
        let problem = match track.path().to_string().trim_end_matches(['.', '?']) {
            "" => cause,
            key => format!("`{key}`: {cause}"),
        };
        Err(self.refusal(line, &problem.replace("a nonzero u32", "a whole number above 0"), HINT))
    }

    /// A key that is not there has the line of the nearest table above it, if it has one.
    fn line_of_key(&self, key: &str) -> Option<usize> {
        let path: Vec<_> = key.split(['.', '[', ']']).filter(|part| !part.is_empty()).collect();
        (1..=path.len()).rev().find_map(|depth| self.drive(Seek(&path[..depth])).err()?.0)
    }

    /// A failure is its line and its cause.
    fn drive<'de, S: DeserializeSeed<'de>>(&'de self, seed: S) -> Result<S::Value, (Option<usize>, String)> {
        if self.is_json() {
            let mut input = serde_json::Deserializer::from_str(&self.text);
            let read = seed.deserialize(&mut input).and_then(|value| input.end().map(|()| value));
            return read.map_err(|cause| {
                let whole = cause.to_string();
                (Some(cause.line()), whole.rsplit_once(" at line ").map_or(&*whole, |(words, _)| words).into())
            });
        }
        let read = toml::Deserializer::parse(&self.text).and_then(|input| seed.deserialize(input));
        read.map_err(|cause| (cause.span().map(|span| self.line_of(span.start)), cause.message().into()))
    }
}

/// Reads a plan, and notes the key at which that fails.
struct Tracked<'a>(&'a mut serde_path_to_error::Track);

impl<'de> DeserializeSeed<'de> for Tracked<'_> {
    type Value = PlanSpec;

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<PlanSpec, D::Error> {
        de::Deserialize::deserialize(serde_path_to_error::Deserializer::new(input, self.0))
    }
}

/// Fails at the value that a path leads to, which makes either parser say where that is.
struct Seek<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a table or a list")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (wanted, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        while let Some(key) = map.next_key::<String>()? {
            if key == *wanted {
                map.next_value_seed(Seek(rest))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let (index, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        for _ in 0..index.parse().unwrap_or(0) {
            list.next_element::<IgnoredAny>()?;
        }
        list.next_element_seed(Seek(rest))?;
        while list.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn curly_quotes_are_named_as_the_cause() {
        let source = Source { name: "plan".into(), text: "\nobjective = “Go”".into() };
        let message = source.parse().unwrap_err().message;
        assert!(message.starts_with("plan, line 2") && message.ends_with("curly quotes"), "{message}");
    }

    const TOML: &str = include_str!("../../fixtures/plans/slug/plan.toml");

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_plan_is_whole_or_refused_with_a_line_that_it_has(
            json: bool,
            damage in prop::collection::vec((any::<Index>(), 0..12usize, r#"[\[\]{}"'=.,`\n\r\x00é]|-1|1e999|[0-9]{1,22}|null|"#), 1..4),
        ) {
            let spec: PlanSpec = toml::from_str(TOML).unwrap();
            let mut bytes = if json { serde_json::to_vec_pretty(&spec).unwrap() } else { TOML.into() };
            for (at, length, with) in damage {
                let at = at.index(bytes.len());
                bytes.splice(at..bytes.len().min(at + length), with.bytes());
            }
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &bytes).unwrap();
            match PlanFile::read(file.path()) {
                Ok(plan) => {
                    let sent = serde_json::to_string(&plan.spec).unwrap();
                    prop_assert_eq!(serde_json::from_str::<PlanSpec>(&sent).unwrap(), plan.spec);
                }
                Err(error) => {
                    prop_assert_eq!(error.code, Code::InvalidPlan);
                    let place = error.message.split(": ").next().unwrap();
                    let line = place.split_once(", line ").map_or(1, |(_, line)| line.parse().unwrap());
                    prop_assert!((1..=bytes.split(|byte| *byte == b'\n').count()).contains(&line), "{}", error.message);
                }
            }
        }
    }
}
