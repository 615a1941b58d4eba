//! The list above the composer: paths for an `@` mention, or earlier instructions.

use salaam::attachment::mention;
use salaam::protocol::PathMatches;

use super::Composer;
use super::chip::{Instruction, is_mark};

const MAX_QUERY: usize = 256;

#[derive(Default)]
pub struct Choices {
    pub items: Vec<String>,
    pub selected: usize,
}

impl Choices {
    pub fn step(&mut self, by: isize) {
        if !self.items.is_empty() {
            self.selected = (self.selected as isize + by).rem_euclid(self.items.len() as isize) as usize;
        }
    }
}

/// The mention that the caret is at the end of.
pub struct Completion {
    pub start: usize,
    pub query: String,
    /// The query that `choices` answers.
    pub answered: Option<String>,
    pub choices: Choices,
    pub indexing: bool,
    /// Tab came before the answer did.
    accept_on_arrival: bool,
}

impl Completion {
    fn is_current(&self) -> bool {
        self.answered.as_ref() == Some(&self.query)
    }
}

/// The offset of the `@` and the query, if `before` ends in an unfinished mention.
fn unfinished_mention(before: &str) -> Option<(usize, &str)> {
    let window = before.ceil_char_boundary(before.len().saturating_sub(MAX_QUERY));
    let mut starts = before[window..].rmatch_indices('@').map(|(at, _)| window + at);
    let start = starts.find(|&at| mention::opens_after(&before[..at]))?;
    let after = &before[start + 1..];
    let (query, ended) = match after.strip_prefix('"') {
        Some(quoted) => (quoted, quoted.contains(['"', '\n'])),
        None => (after, after.contains(char::is_whitespace)),
    };
    (!ended && !query.contains(is_mark)).then_some((start, query))
}

impl Composer {
    /// Opens, narrows or closes the list of paths. Only typing opens it.
    pub(super) fn follow_mention(&mut self, may_open: bool) {
        let before = &self.buffer.text()[..self.buffer.caret()];
        let mention = unfinished_mention(before).filter(|_| !self.is_command());
        let open = self.completion.take();
        let Some((start, query)) = mention else { return };
        self.completion = match open.filter(|open| open.start == start) {
            Some(open) => Some(Completion { query: query.into(), accept_on_arrival: false, ..open }),
            None => may_open.then(|| Completion {
                start,
                query: query.into(),
                answered: None,
                choices: Choices::default(),
                indexing: false,
                accept_on_arrival: false,
            }),
        };
    }

    /// What to ask the service now, and whether to wait for its index. One question of each kind is open at a time.
    pub fn ask_paths(&mut self) -> Option<(String, bool)> {
        let completion = self.completion.as_ref()?;
        let wait = completion.is_current();
        let wanted = (!wait || completion.indexing) && !std::mem::replace(&mut self.asking[usize::from(wait)], true);
        wanted.then(|| (completion.query.clone(), wait))
    }

    pub fn offer_paths(&mut self, query: String, waited: bool, matches: PathMatches) {
        self.asking[usize::from(waited)] = false;
        let Some(completion) = &mut self.completion else { return };
        let same_query = completion.answered.as_ref() == Some(&query);
        let chosen = completion
            .choices
            .items
            .get(completion.choices.selected)
            .filter(|_| same_query && completion.choices.selected > 0);
        let selected = matches.paths.iter().position(|path| Some(path) == chosen).unwrap_or(0);
        completion.choices = Choices { items: matches.paths, selected };
        completion.answered = Some(query);
        completion.indexing = matches.indexing;
        if completion.accept_on_arrival && !completion.indexing {
            self.complete();
        }
    }

    pub(super) fn complete(&mut self) {
        self.follow_mention(true);
        if !self.accept_path(true)
            && let Some(completion) = &mut self.completion
        {
            completion.accept_on_arrival = !completion.is_current() || completion.indexing;
        }
    }

    /// Enter takes the chosen path, unless the mention is already whole.
    pub(super) fn accept_path_on_enter(&mut self) -> bool {
        let whole = self.completion.as_ref().is_some_and(|completion| {
            let Choices { items, selected } = &completion.choices;
            *selected == 0
                && items.iter().any(|path| path.trim_end_matches('/') == completion.query.trim_end_matches('/'))
        });
        !whole && self.accept_path(false)
    }

    /// With `descend`, a folder leaves the list open on its contents.
    fn accept_path(&mut self, descend: bool) -> bool {
        let Some(completion) = self.completion.as_ref().filter(|open| open.is_current()) else { return false };
        let Some(path) = completion.choices.items.get(completion.choices.selected) else { return false };
        let descend = descend && path.ends_with('/');
        let mut spelled = self.chips.admit(&mention::spell(path));
        if !descend {
            spelled.push(' ');
        } else if spelled.ends_with('"') {
            spelled.pop();
        }
        self.buffer.checkpoint();
        self.buffer.replace(completion.start..self.buffer.caret(), &spelled);
        self.buffer.checkpoint();
        self.completed = (!descend).then(|| (self.buffer.version(), self.buffer.caret()));
        self.follow_mention(false);
        true
    }

    pub(super) fn open_search(&mut self) {
        self.completion = None;
        let mut search = Search { query: String::new(), entries: self.history.load(), choices: Choices::default() };
        search.filter();
        self.search = Some(search);
    }

    pub(super) fn accept_search(&mut self) -> bool {
        let Some(Search { mut choices, .. }) = self.search.take() else { return false };
        if choices.selected < choices.items.len() {
            let text = choices.items.swap_remove(choices.selected);
            self.replace_draft(Instruction { text, ..Instruction::default() });
        }
        true
    }
}

/// A search of earlier instructions, which leaves the draft alone until one is chosen.
pub struct Search {
    pub query: String,
    entries: Vec<String>,
    pub choices: Choices,
}

impl Search {
    const MAX_MATCHES: usize = 100;

    /// Keeps the newest instructions that have every word of the query, in any letter case.
    pub fn filter(&mut self) {
        let query = self.query.to_lowercase();
        let matches = self.entries.iter().filter(|entry| {
            let entry = entry.to_lowercase();
            query.split_whitespace().all(|word| entry.contains(word))
        });
        self.choices = Choices { items: matches.take(Self::MAX_MATCHES).cloned().collect(), selected: 0 };
    }
}
