//! Skills and prompt files: finding them, offering skills to the model, and expanding a `/command`.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::document::Document;
use super::{Maker, Owner, arguments, entries, markdown_under, top_of, walk};
use crate::protocol::{Code, Env, Error, InstructionFile, InstructionKind, Result, slash_command};

const MAX_DESCRIPTION: usize = 1024;
/// For the list of skills in the system prompt.
const MAX_OFFER_BYTES: usize = 32 << 10;
const OFFER: &str = "\n\n# Skills\n\nWhen a task fits one of these, first read its file and follow it. \
    Paths in it are relative to its folder, which you can read and run scripts from.\n";
const COMMANDS_NOTE: &str = "\n\n(Each !`command` above has not been run. Run it if you need its output.)";

pub(super) struct Entry {
    kind: InstructionKind,
    maker: Maker,
    name: String,
    /// A skill's own folder, or the one that holds a prompt.
    folder: PathBuf,
    real: PathBuf,
    document: Document,
}

/// A skill that has not been read yet. Both paths are real.
pub struct Skill {
    pub folder: PathBuf,
    pub file: PathBuf,
    name: String,
}

/// Each folder that may hold `skills` and prompts, nearest first.
fn shelves<'a>(cwd: &'a Path, env: &Env) -> Vec<(PathBuf, Maker, Owner<'a>)> {
    let top = top_of(cwd, env);
    let folders = cwd.ancestors().take_while(|folder| folder.starts_with(top));
    let projects = folders
        .flat_map(|folder| Maker::ALL.map(|maker| (folder.join(maker.in_project()), maker, Owner::Project(top))));
    let users = Maker::ALL.into_iter().filter_map(|maker| Some((maker.of_user(env)?, maker, Owner::User)));
    projects.chain(users).filter(|(folder, ..)| folder.is_dir()).collect()
}

fn skills_on(shelf: &Path, owner: Owner) -> Vec<Skill> {
    let mut skills = Vec::new();
    walk(&shelf.join("skills"), owner, |folder| {
        let is_main = |path: &PathBuf| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"));
        let Some(file) = Some(folder.join("SKILL.md"))
            .filter(|file| file.exists())
            .or_else(|| entries(folder).into_iter().find(is_main))
        else {
            return !folder.ends_with("node_modules");
        };
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into();
        skills.extend(owner.reach(folder).zip(owner.reach(&file)).map(|(folder, file)| Skill { folder, file, name }));
        false
    });
    skills
}

/// All that a session in `cwd` may read as part of a skill.
pub fn skills(cwd: &Path, env: &Env) -> Vec<Skill> {
    shelves(cwd, env).into_iter().flat_map(|(shelf, _, owner)| skills_on(&shelf, owner)).collect()
}

fn find(cwd: &Path, env: &Env, with_prompts: bool) -> Vec<Entry> {
    let mut found = Vec::new();
    for (shelf, maker, owner) in shelves(cwd, env) {
        for Skill { folder, file, name } in skills_on(&shelf, owner) {
            let document = Document::read(&file);
            let name = command_name(&document.text("name").unwrap_or(name));
            // Only Claude Code gives a skill placeholders.
            found.push(Entry {
                kind: InstructionKind::Skill,
                maker: Maker::Claude,
                name,
                folder,
                real: file,
                document,
            });
        }
        let folder = shelf.join(if maker == Maker::Claude { "commands" } else { "prompts" });
        for file in if with_prompts { markdown_under(&folder, owner) } else { Vec::new() } {
            let name = command_name(
                &file.strip_prefix(&folder).unwrap_or(&file).with_extension("").to_string_lossy().replace('/', ":"),
            );
            let entry = |real: PathBuf| Entry {
                kind: InstructionKind::Prompt,
                maker,
                name,
                folder: folder.clone(),
                document: Document::read(&real),
                real,
            };
            found.extend(owner.reach(&file).map(entry));
        }
    }
    let mut taken = HashSet::new();
    found.retain(|entry| taken.insert((entry.kind, entry.name.clone())));
    found
}

pub(super) fn all(cwd: &Path, env: &Env) -> Vec<Entry> {
    find(cwd, env, true)
}

fn command_name(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !"_:.".contains(c), "-").chars().take(64).collect()
}

/// The part of the system prompt that names the skills. With many, each description gets less room.
pub fn offer(cwd: &Path, env: &Env) -> String {
    let mut skills = find(cwd, env, false);
    skills.retain(|skill| skill.document.flag("disable-model-invocation") != Some(true));
    if skills.is_empty() {
        return String::new();
    }
    let share = MAX_OFFER_BYTES / skills.len();
    let mut offer = OFFER.to_owned();
    for skill in &skills {
        let (head, description) = (format!("\n- {} ({}): ", skill.name, skill.real.display()), skill.description());
        let room = description.floor_char_boundary(share.saturating_sub(head.len()));
        if offer.len() < OFFER.len() + MAX_OFFER_BYTES {
            let _ = write!(offer, "{head}{}", &description[..room]);
        }
    }
    offer
}

/// What to send in place of text that is a `/command`. `None` for any other text.
pub fn expand(text: &str, cwd: &Path, env: &Env) -> Result<Option<String>> {
    let Some((typed, arguments)) = slash_command(text).filter(|(name, _)| name.starts_with(char::is_alphanumeric))
    else {
        return Ok(None);
    };
    let name = typed.to_lowercase();
    let is_named = |entry: &Entry| {
        let prefix = if entry.kind == InstructionKind::Skill { "skill:" } else { "prompts:" };
        entry.is_command() && (name == entry.name || name.strip_prefix(prefix) == Some(&entry.name))
    };
    let cwd = cwd.canonicalize().map_err(Error::at(cwd))?;
    match all(&cwd, env).into_iter().find(is_named) {
        Some(entry) => entry.expand(arguments.trim()).map(Some),
        // The name of a file, more likely.
        None if name.contains('.') => Ok(None),
        None => Err(Error::new(
            Code::InvalidInput,
            format!("Unknown command /{typed}; nothing was sent"),
            "To send this as text, put a space before it. `salaam instructions` lists your prompt files.",
        )),
    }
}

impl Entry {
    fn is_command(&self) -> bool {
        self.document.flag("user-invocable") != Some(false)
    }

    fn description(&self) -> String {
        let first_line = || self.document.body.lines().next().unwrap_or_default().trim_start_matches('#').into();
        let parts = [
            self.document.text("description").unwrap_or_else(first_line),
            self.document.text("when-to-use").unwrap_or_default(),
        ];
        let mut text = parts.iter().flat_map(|part| part.split_whitespace()).collect::<Vec<_>>().join(" ");
        text.truncate(text.floor_char_boundary(MAX_DESCRIPTION));
        text
    }

    fn problem(&self) -> Option<String> {
        self.document.problem.clone().or_else(|| self.document.body.is_empty().then(|| "it has no text".into()))
    }

    fn expand(&self, arguments: &str) -> Result<String> {
        if let Some(problem) = self.problem() {
            let message = format!("{} was not sent, as {problem}", self.real.display());
            return Err(Error::new(Code::InvalidInput, message, "Mend the file, and send the command again."));
        }
        let folder = self.folder.to_string_lossy();
        let body = self.document.body.replace("${CLAUDE_SKILL_DIR}", &folder).replace("{baseDir}", &folder);
        let names: Vec<_> = self
            .document
            .list("arguments")
            .iter()
            .flat_map(|names| names.split_whitespace())
            .map(String::from)
            .collect();
        let mut text =
            arguments::fill(&body, arguments, self.maker, if self.maker == Maker::Claude { &names } else { &[] })?;
        if self.maker == Maker::Claude
            && body.match_indices("!`").any(|(at, _)| !body[..at].ends_with(|c: char| !c.is_whitespace()))
        {
            text.push_str(COMMANDS_NOTE);
        }
        Ok(match self.kind {
            InstructionKind::Skill => format!("Follow the skill {}, whose files are in {folder}:\n\n{text}", self.name),
            _ => text,
        })
    }

    pub(super) fn describe(&self) -> InstructionFile {
        InstructionFile {
            kind: self.kind,
            path: self.real.clone(),
            command: self.is_command().then(|| self.name.clone()),
            description: self.description(),
            argument_hint: self.document.text("argument-hint"),
            problem: self.problem(),
        }
    }
}
