//! A plan as it is written, and the rules that it must meet before anything runs.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::path::{Component, Path};

use globset::{Glob, GlobBuilder};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Access, Code, Error, Result};

pub const MAX_PLAN_BYTES: usize = 1 << 20;
const MAX_ENTRIES: usize = 100;
const MAX_KEY: usize = 64;
const MAX_COMMAND_BYTES: usize = 100_000;
const MIN_OUTPUT_TOKENS: u64 = 128;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlanSpec {
    pub objective: String,
    pub constraints: Vec<String>,
    #[serde(deserialize_with = "access_in_any_case")]
    pub access: Option<Access>,
    pub deliverables: Vec<String>,
    pub protected: Vec<String>,
    #[serde(skip_serializing_if = "TokenLimit::is_unset")]
    pub output_token_bound: TokenLimit,
    pub limits: WrittenLimits,
    pub acceptance: Vec<Check>,
    pub steps: Vec<PlanStep>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrittenLimits {
    pub requests: Option<NonZeroU32>,
    pub runtime_seconds: Option<NonZeroU32>,
    pub concurrency: Option<NonZeroU32>,
    pub verification_runs: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "TokenLimit::is_unset")]
    pub token_units: TokenLimit,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub key: String,
    pub command: String,
    pub timeout_seconds: Option<NonZeroU32>,
    #[serde(default)]
    pub network: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanStep {
    pub key: String,
    pub instruction: String,
    #[serde(default)]
    pub checks: Vec<String>,
}

/// Leaving a token limit out is not the same as lifting it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TokenLimit {
    #[default]
    Unset,
    Lifted,
    At(u64),
}

/// A plan's limits, with every default filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub requests: u32,
    pub runtime_seconds: u32,
    pub concurrency: u32,
    pub verification_runs: u32,
    pub token_units: Option<u64>,
    pub cost_usd: Option<f64>,
    pub output_token_bound: Option<u32>,
}

/// The refusal of a plan. Its message opens with the key, by which a client finds the line.
pub fn bad_plan(key: &str, problem: impl std::fmt::Display, hint: &str) -> Error {
    Error::new(Code::InvalidPlan, format!("`{key}` {problem}"), hint)
}

impl PlanSpec {
    /// One step, with a check for each command. Its other limits bound its tokens, so it suits every route.
    pub fn checked(objective: String, commands: Vec<String>) -> Self {
        let several = commands.len() > 1;
        let check = |(number, command): (u32, String)| Check {
            key: if several { format!("check-{number}") } else { "check".into() },
            command,
            timeout_seconds: None,
            network: false,
        };
        Self {
            objective,
            acceptance: (1..).zip(commands).map(check).collect(),
            limits: WrittenLimits { token_units: TokenLimit::Lifted, ..WrittenLimits::default() },
            ..Self::default()
        }
    }

    /// The steps as they run. The last one has every check, so that no earlier pass counts towards success.
    pub fn course(&self) -> Vec<PlanStep> {
        let mut steps = self.steps.clone();
        let only = || PlanStep { key: "objective".into(), instruction: self.objective.clone(), checks: Vec::new() };
        let last = steps.pop().unwrap_or_else(only);
        let checks = self.acceptance.iter().map(|check| check.key.clone()).collect();
        steps.push(PlanStep { checks, ..last });
        steps
    }

    pub fn first_instruction(&self) -> &str {
        self.steps.first().map_or(&self.objective, |step| &step.instruction)
    }

    fn checked_steps(&self) -> u32 {
        self.course().iter().filter(|step| !step.checks.is_empty()).count() as u32
    }

    pub fn resolved_limits(&self) -> Limits {
        let or = |given: Option<NonZeroU32>, default| given.map_or(default, u32::from);
        let written = &self.limits;
        Limits {
            requests: or(written.requests, 200),
            runtime_seconds: or(written.runtime_seconds, 3600),
            concurrency: or(written.concurrency, 3),
            verification_runs: or(written.verification_runs, 9 + self.checked_steps()),
            token_units: match written.token_units {
                TokenLimit::Unset => Some(20_000_000),
                TokenLimit::Lifted => None,
                TokenLimit::At(tokens) => Some(tokens),
            },
            cost_usd: written.cost_usd,
            output_token_bound: match self.output_token_bound {
                TokenLimit::At(tokens) => Some(tokens.try_into().unwrap_or(u32::MAX)),
                TokenLimit::Unset | TokenLimit::Lifted => None,
            },
        }
    }

    pub fn validate(&self) -> Result<()> {
        require_text("objective", &self.objective, "Say what is to be done: objective = \"...\".")?;
        for (key, count) in [
            ("constraints", self.constraints.len()),
            ("deliverables", self.deliverables.len()),
            ("protected", self.protected.len()),
            ("acceptance", self.acceptance.len()),
            ("steps", self.steps.len()),
        ] {
            if count > MAX_ENTRIES {
                return Err(bad_plan(
                    key,
                    format!("has more than {MAX_ENTRIES} entries"),
                    "Split the work into several plans.",
                ));
            }
        }
        if self.access == Some(Access::Full) {
            return Err(bad_plan(
                "access",
                "cannot be full, as a file never turns the sandbox off",
                "Remove the line, and pass `--access full` if you mean it.",
            ));
        }
        for (index, path) in self.deliverables.iter().enumerate() {
            require_inside(&format!("deliverables[{index}]"), path)?;
        }
        self.protected_globs()?;
        self.validate_checks()?;
        self.validate_limits()
    }

    fn validate_checks(&self) -> Result<()> {
        if self.acceptance.is_empty() {
            return Err(bad_plan(
                "acceptance",
                "has no check, so nothing could show that the work is done",
                "Add an [[acceptance]] table with a key and a command.",
            ));
        }
        let (mut checks, mut steps) = (HashSet::new(), HashSet::new());
        for (index, check) in self.acceptance.iter().enumerate() {
            require_new_key(&format!("acceptance[{index}].key"), &check.key, &mut checks)?;
            let (key, hint) = (
                format!("acceptance[{index}].command"),
                "Give a shell command that exits with 0 only when the work is done.",
            );
            require_text(&key, &check.command, hint)?;
            if check.command.len() > MAX_COMMAND_BYTES || check.command.contains('\0') {
                return Err(bad_plan(
                    &key,
                    format!("is over {MAX_COMMAND_BYTES} bytes or holds a NUL"),
                    "Put it in a script, and protect that file.",
                ));
            }
        }
        for (index, step) in self.steps.iter().enumerate() {
            require_new_key(&format!("steps[{index}].key"), &step.key, &mut steps)?;
            require_text(&format!("steps[{index}].instruction"), &step.instruction, "Say what this step is to do.")?;
            if let Some(at) = step.checks.iter().position(|key| !checks.contains(key.as_str())) {
                let known: Vec<_> = self.acceptance.iter().map(|check| check.key.as_str()).collect();
                let problem = format!("is {:?}, which is the key of no acceptance check", step.checks[at]);
                return Err(bad_plan(
                    &format!("steps[{index}].checks[{at}]"),
                    problem,
                    &format!("The keys are {}.", known.join(", ")),
                ));
            }
        }
        Ok(())
    }

    fn validate_limits(&self) -> Result<()> {
        let (limits, needed) = (self.resolved_limits(), self.checked_steps());
        if limits.verification_runs < needed {
            return Err(bad_plan(
                "limits.verification_runs",
                format!("is too low for {needed} steps with checks"),
                "Allow at least one run for each.",
            ));
        }
        if limits.cost_usd.is_some_and(|usd| !(usd.is_finite() && usd > 0.0)) {
            return Err(bad_plan(
                "limits.cost_usd",
                "must be more than 0",
                "Give an amount in US dollars, or remove the line.",
            ));
        }
        if limits.output_token_bound.is_some_and(|bound| u64::from(bound) < MIN_OUTPUT_TOKENS) {
            return Err(bad_plan(
                "output_token_bound",
                format!("must be at least {MIN_OUTPUT_TOKENS}"),
                "Raise it, or remove the line.",
            ));
        }
        Ok(())
    }

    /// `*` crosses folders too: a pattern that covers too much fails loudly, and one that covers too little does not.
    pub fn protected_globs(&self) -> Result<Vec<Glob>> {
        let glob = |(index, pattern): (usize, &String)| {
            let key = format!("protected[{index}]");
            require_inside(&key, pattern)?;
            let parts: Vec<_> = pattern.trim().split('/').filter(|part| !matches!(*part, "" | ".")).collect();
            GlobBuilder::new(&parts.join("/")).build().map_err(|cause| {
                bad_plan(
                    &key,
                    format!("is not a pattern: {}", cause.kind()),
                    "Write it like \"tests/**\" or \"*_test.go\".",
                )
            })
        };
        self.protected.iter().enumerate().map(glob).collect()
    }
}

fn require_text(key: &str, text: &str, hint: &str) -> Result<()> {
    match text.trim().len() {
        0 => Err(bad_plan(key, "is missing or empty", hint)),
        1..=MAX_PLAN_BYTES => Ok(()),
        _ => Err(bad_plan(key, "is over 1 MiB", "Save the text in the folder, and ask the model to read it.")),
    }
}

fn require_new_key<'a>(at: &str, key: &'a str, taken: &mut HashSet<&'a str>) -> Result<()> {
    if key.trim().is_empty() || key.chars().count() > MAX_KEY || key.contains(char::is_control) {
        return Err(bad_plan(
            at,
            format!("must be one line of 1 to {MAX_KEY} characters"),
            "Choose a short name, such as \"tests\".",
        ));
    }
    if !taken.insert(key) {
        return Err(bad_plan(at, format!("repeats {key:?}"), "Give each its own key."));
    }
    Ok(())
}

fn require_inside(key: &str, path: &str) -> Result<()> {
    let parts = || Path::new(path.trim()).components().filter(|part| *part != Component::CurDir);
    let plain = parts().all(|part| matches!(part, Component::Normal(_))) && parts().next().is_some();
    if plain && !path.contains(['\\', '\0']) && !path.starts_with(['~', '!']) {
        return Ok(());
    }
    Err(bad_plan(
        key,
        format!("is {path:?}, which is not a path inside the folder"),
        "Write it relative to the folder, with `/` and with no `..`, `~` or `!`.",
    ))
}

fn access_in_any_case<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Access>, D::Error> {
    let parse =
        |name: String| name.trim().parse().map_err(|_| de::Error::unknown_variant(&name, &["read", "ask", "auto"]));
    Option::<String>::deserialize(input)?.map(parse).transpose()
}

impl TokenLimit {
    fn is_unset(&self) -> bool {
        *self == Self::Unset
    }
}

impl Serialize for TokenLimit {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::At(tokens) => out.serialize_u64(*tokens),
            Self::Unset | Self::Lifted => out.serialize_none(),
        }
    }
}

impl<'de> Deserialize<'de> for TokenLimit {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let written = serde_json::Value::deserialize(input)?;
        match written.as_u64() {
            Some(tokens @ 1..) => Ok(Self::At(tokens)),
            _ if written.is_null() || written.as_str().is_some_and(|word| word.eq_ignore_ascii_case("none")) => {
                Ok(Self::Lifted)
            }
            _ => Err(de::Error::custom("expected a whole number of tokens above 0, or \"none\"")),
        }
    }
}
