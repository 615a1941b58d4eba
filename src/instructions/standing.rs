//! Instructions that hold all the time, or for a part of the folder: `AGENTS.md` and its relatives.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use pulldown_cmark::{Event, Parser, Tag};

use super::document::{Document, MAX_BYTES};
use super::{Maker, Owner, markdown_under, top_of};
use crate::protocol::{Env, InstructionFile, InstructionKind};

/// A folder's instructions are the first of these that it has.
const NAMES: [&str; 4] = ["AGENTS.override", "AGENTS", "CLAUDE", ".claude/CLAUDE"];
const PERSONAL: &str = "CLAUDE.local";
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_FILES: usize = 200;

pub struct Instructions {
    pub real: PathBuf,
    text: String,
    problem: Option<String>,
}

impl Instructions {
    pub fn for_model(&self) -> String {
        let note = self
            .problem
            .as_ref()
            .map(|problem| format!("\n\n(Not all is here, as {problem}. Read the file if you need more.)"));
        format!("\n\n# Instructions from {}\n\n{}{}", self.real.display(), self.text, note.unwrap_or_default())
    }

    pub(super) fn describe(self) -> InstructionFile {
        let Self { real: path, problem, .. } = self;
        InstructionFile {
            kind: InstructionKind::Standing,
            path,
            command: None,
            description: String::new(),
            argument_hint: None,
            problem,
        }
    }
}

/// Those for every request: the user's, then the project's from its top down to `cwd`.
pub fn of(cwd: &Path, env: &Env) -> Vec<Instructions> {
    let (mut found, top) = (Gathered::new(env), top_of(cwd, env));
    for maker in Maker::ALL {
        let file = maker
            .of_user(env)
            .filter(|folder| folder.exists())
            .and_then(|folder| first_in(&folder, &NAMES[..3], Owner::User));
        if let Some(file) = file {
            found.add(&file, Owner::User, 0);
            if maker == Maker::Salaam {
                break;
            }
        }
    }
    for folder in down_to(cwd, top) {
        found.add_folder(folder, Owner::Project(top));
    }
    for (rule, owner, _) in rules(cwd, env).into_iter().filter(|(.., globs)| globs.is_empty()) {
        found.add(&rule, owner, 0);
    }
    found.files
}

/// Those that hold for `file` and not for all of `cwd`.
pub fn near(file: &Path, cwd: &Path, env: &Env) -> Vec<Instructions> {
    let (mut found, top) = (Gathered::new(env), top_of(cwd, env));
    let Some(parent) = file.parent().filter(|parent| parent.starts_with(cwd)) else {
        return Vec::new();
    };
    for folder in down_to(parent, cwd).skip(1) {
        found.add_folder(folder, Owner::Project(top));
    }
    let below = file.strip_prefix(top).unwrap_or(file);
    let matches = |glob: &String| {
        GlobBuilder::new(glob).literal_separator(true).build().is_ok_and(|glob| glob.compile_matcher().is_match(below))
    };
    for (rule, owner, _) in rules(cwd, env).into_iter().filter(|(.., globs)| globs.iter().any(matches)) {
        found.add(&rule, owner, 0);
    }
    found.files
}

fn down_to<'a>(folder: &'a Path, top: &Path) -> impl Iterator<Item = &'a Path> + use<'a> {
    let folders: Vec<_> = folder.ancestors().take_while(|above| above.starts_with(top)).collect();
    folders.into_iter().rev()
}

/// Claude Code's rule files, each with the globs of the files that it is for.
fn rules<'a>(cwd: &'a Path, env: &Env) -> Vec<(PathBuf, Owner<'a>, Vec<String>)> {
    let top = top_of(cwd, env);
    let users = Maker::Claude.of_user(env).map(|folder| (folder, Owner::User));
    let folders = users.into_iter().chain([(top.join(Maker::Claude.in_project()), Owner::Project(top))]);
    let files = folders.flat_map(|(folder, owner)| {
        markdown_under(&folder.join("rules"), owner).into_iter().map(move |file| (file, owner))
    });
    let with_globs = |(file, owner): (PathBuf, Owner<'a>)| {
        let globs = Document::read(&owner.reach(&file)?).list("paths");
        Some((file, owner, globs))
    };
    files.take(MAX_FILES).filter_map(with_globs).collect()
}

/// Asks for each usual spelling, as listing a folder would cost more the larger it is.
fn first_in(folder: &Path, names: &[&str], owner: Owner) -> Option<PathBuf> {
    let spellings = |name: &&str| {
        let lower = name.to_lowercase();
        [format!("{name}.md"), format!("{lower}.md"), format!("{}{}.md", &name[..1], &lower[1..]), format!("{name}.MD")]
    };
    names
        .iter()
        .flat_map(spellings)
        .map(|name| folder.join(name))
        .find(|path| path.is_file() && owner.reach(path).is_some())
}

struct Gathered<'a> {
    env: &'a Env,
    files: Vec<Instructions>,
    read: HashSet<PathBuf>,
    room: usize,
}

impl<'a> Gathered<'a> {
    fn new(env: &'a Env) -> Self {
        Self { env, files: Vec::new(), read: HashSet::new(), room: MAX_BYTES }
    }

    fn add_folder(&mut self, folder: &Path, owner: Owner) {
        for file in [&NAMES[..], &[PERSONAL]].into_iter().filter_map(|names| first_in(folder, names, owner)) {
            self.add(&file, owner, 0);
        }
    }

    fn add(&mut self, path: &Path, owner: Owner, depth: usize) {
        let Some(real) = owner
            .reach(path)
            .filter(|real| real.is_file() && self.read.len() < MAX_FILES && self.read.insert(real.clone()))
        else {
            return;
        };
        let Document { body: mut text, mut problem, .. } = Document::read(&real);
        if problem.is_none() && (text.is_empty() || self.files.iter().any(|earlier| earlier.text == text)) {
            return;
        }
        if text.len() > self.room {
            text.truncate(text.floor_char_boundary(self.room));
            problem = Some(format!("the instructions together are longer than {} KiB", MAX_BYTES >> 10));
        }
        self.room -= text.len();
        let imports = if depth < MAX_IMPORT_DEPTH { imports(&text) } else { Vec::new() };
        let folder = real.parent().unwrap_or(&real).to_owned();
        self.files.push(Instructions { real, text, problem });
        for import in imports {
            let path = folder.join(self.env.expand_home(&import));
            self.add(&path, owner, depth + 1);
        }
    }
}

/// The paths after an `@`, outside code.
fn imports(text: &str) -> Vec<String> {
    if !text.contains('@') {
        return Vec::new();
    }
    let is_code = |event: &Event| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let mut code =
        Parser::new(text).into_offset_iter().filter(|(event, _)| is_code(event)).map(|(_, range)| range).peekable();
    let starts = text.match_indices('@').map(|(at, _)| at).filter(|&at| {
        while code.next_if(|range| range.end <= at).is_some() {}
        !text[..at].ends_with(|c: char| !c.is_whitespace()) && code.peek().is_none_or(|range| at < range.start)
    });
    let path = |at: usize| {
        Some(text[at + 1..].split(char::is_whitespace).next()?.trim_end_matches(['.', ',', ';', ':', ')']).to_owned())
    };
    starts.filter_map(path).take(MAX_FILES).collect()
}
