//! Keymaps: which keys perform which actions, read from `keymaps/`.

use std::path::Path;

use crossterm::event::KeyEvent;
use salaam::protocol::Result;
use serde::Deserialize;
use toml::Spanned;

use super::action::{Action, Nav};
use super::input::{describe, parse_key};
use super::preset::{self, Layer, Preset, Table};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KeymapFile {
    inherits: Option<Spanned<String>>,
    modal: Option<bool>,
    leader: Option<Spanned<String>>,
    keys: Table,
    lists: Table,
}

impl Preset for KeymapFile {
    const KIND: &str = "keymap";
    const BUILT_IN: &[(&str, &str)] = &[
        ("default", include_str!("../../keymaps/default.toml")),
        ("emacs", include_str!("../../keymaps/emacs.toml")),
        ("vim", include_str!("../../keymaps/vim.toml")),
    ];

    fn inherits(&self) -> Option<&Spanned<String>> {
        self.inherits.as_ref()
    }
}

/// No sequence is a prefix of another. Those of later files come first.
type Bindings<T> = Vec<(Vec<KeyEvent>, T)>;

pub struct Keymap {
    pub modal: bool,
    keys: Bindings<Action>,
    lists: Bindings<Nav>,
}

#[derive(Debug, PartialEq)]
pub enum Lookup {
    Action(Action),
    /// More keys must follow.
    Prefix,
    Unbound,
}

impl Default for Keymap {
    fn default() -> Self {
        Self::load("default", None).expect("a test loads each built-in keymap")
    }
}

impl Keymap {
    pub fn load(name: &str, config: Option<&Path>) -> Result<Self> {
        let mut keymap = Self { modal: false, keys: Vec::new(), lists: Vec::new() };
        let mut leader = None;
        for layer in preset::layers::<KeymapFile>(name, config)? {
            if let Some(text) = &layer.file.leader {
                let key = parse_key(text.get_ref().trim())
                    .ok_or_else(|| layer.error(text, format!("`{text}` is not one key; write it like \"ctrl+a\"")))?;
                if let Some(old) = leader.replace(key).filter(|old| *old != key) {
                    keymap.keys.retain(|(keys, _)| keys[0] != key);
                    let led = keymap.keys.iter_mut().filter(|(keys, _)| keys[0] == old);
                    led.for_each(|(keys, _)| keys[0] = key);
                }
            }
            keymap.modal = layer.file.modal.unwrap_or(keymap.modal);
            merge(&mut keymap.keys, &layer, &layer.file.keys, usize::MAX, Action::named)?;
            merge(&mut keymap.lists, &layer, &layer.file.lists, 1, |name| name.replace('_', "-").parse().ok())?;
        }
        Ok(keymap)
    }

    pub fn lookup(&self, pressed: &[KeyEvent]) -> Lookup {
        match self.keys.iter().find(|(keys, _)| keys.starts_with(pressed)) {
            Some((keys, action)) if keys.len() == pressed.len() => Lookup::Action(*action),
            Some(_) => Lookup::Prefix,
            None => Lookup::Unbound,
        }
    }

    pub fn nav(&self, key: KeyEvent) -> Option<Nav> {
        self.lists.iter().find(|(keys, _)| *keys == [key]).map(|(_, nav)| *nav)
    }

    /// The keys that finish a sequence which began with `pressed`, for each binding of `action`.
    pub fn keys_after(&self, pressed: &[KeyEvent], action: Action) -> impl Iterator<Item = String> {
        self.keys
            .iter()
            .filter(move |(_, bound)| *bound == action)
            .filter_map(move |(keys, _)| keys.strip_prefix(pressed).map(describe))
    }

    pub fn key(&self, action: Action) -> Option<String> {
        self.keys_after(&[], action).next()
    }

    /// How to perform an action: its key, or else its command.
    pub fn hint(&self, action: Action) -> String {
        self.key(action).unwrap_or_else(|| format!("/{}", action.name()))
    }

    pub fn nav_hint(&self, nav: Nav) -> String {
        self.lists.iter().find(|(_, bound)| *bound == nav).map(|(keys, _)| describe(keys)).unwrap_or_default()
    }
}

/// Lays a table over the bindings so far. `longest` is how many keys a sequence may have.
fn merge<T>(
    bindings: &mut Bindings<T>,
    layer: &Layer<KeymapFile>,
    table: &Table,
    longest: usize,
    named: impl Fn(&str) -> Option<T>,
) -> Result<()> {
    let mut own: Bindings<T> = Vec::new();
    for (text, value) in preset::in_order(table) {
        let keys: Option<Vec<_>> = text.split_whitespace().map(parse_key).collect();
        let keys = keys
            .filter(|keys| !keys.is_empty())
            .ok_or_else(|| layer.error(value, format!("`{text}` is not a key; write it like \"ctrl+x v\"")))?;
        if keys.len() > longest {
            return Err(layer.error(value, format!("`{text}` is a sequence, and lists take single keys")));
        }
        let overlaps = |bound: &[KeyEvent]| bound.starts_with(&keys) || keys.starts_with(bound);
        bindings.retain(|(bound, _)| !overlaps(bound));
        let name = value.get_ref().trim();
        if name.eq_ignore_ascii_case("none") {
            continue;
        }
        if let Some((other, _)) = own.iter().find(|(bound, _)| overlaps(bound)) {
            return Err(layer.error(value, format!("`{text}` clashes with {}, which is bound above", describe(other))));
        }
        let bound = named(name.trim_start_matches('/'))
            .ok_or_else(|| layer.error(value, format!("`{name}` is not an action")))?;
        own.push((keys, bound));
    }
    bindings.splice(..0, own);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn press(keymap: &Keymap, keys: &str) -> Lookup {
        keymap.lookup(&keys.split(' ').map(|key| parse_key(key).unwrap()).collect::<Vec<_>>())
    }

    #[test]
    fn no_built_in_keymap_leaves_an_action_of_the_default_without_a_key() {
        let default = Keymap::default();
        for (name, _) in KeymapFile::BUILT_IN {
            let keymap = Keymap::load(name, None).unwrap();
            for action in Action::all().filter(|action| !matches!(action, Action::Tab(_))) {
                assert!(keymap.key(action).is_some() || default.key(action).is_none(), "{name} loses {action:?}");
            }
        }
    }

    #[test]
    fn every_action_is_found_by_its_own_name() {
        for action in Action::all() {
            assert_eq!(Action::named(&action.name()), Some(action));
        }
    }

    fn load_own(text: &str) -> Result<Keymap> {
        let config = tempfile::tempdir().unwrap();
        std::fs::create_dir(config.path().join("keymaps")).unwrap();
        std::fs::write(config.path().join("keymaps/default.toml"), text).unwrap();
        Keymap::load("default", Some(config.path()))
    }

    #[test]
    fn another_leader_takes_all_the_sequences_along() {
        let keymap = load_own("leader = 'Control+A'").unwrap();
        assert_eq!(press(&keymap, "ctrl+a v"), Lookup::Action(Action::SplitRight));
        assert_eq!(press(&keymap, "ctrl+a"), Lookup::Prefix);
        assert_eq!(press(&keymap, "ctrl+x"), Lookup::Unbound);
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        for text in [
            "[keys]\n\n'ctrl+x' = 'zom'",
            "[keys]\n\n'hyper+x' = 'zoom'",
            "[keys]\n'f5 a' = 'zoom'\n'F5' = 'close'",
            "[lists]\n\n'g g' = 'first'",
            "\n\nleader = 'ctrl+a b'",
            "\n\n[kees]",
        ] {
            let message = load_own(text).err().unwrap().message;
            assert!(message.contains("default.toml, line 3"), "{message}");
        }
    }

    const KEY: &str = "(ctrl[+-])?(ALT\\+)?(shift\\+)?([a-cA-Cé+<1-]|f1[0-3]|enter|Escape|space|pgup|)";

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn a_key_reads_back_as_the_screen_writes_it(text in KEY) {
            if let Some(key) = parse_key(&text) {
                assert_eq!(parse_key(&describe(&[key])), Some(key));
            }
        }

        #[test]
        fn a_file_is_refused_with_a_line_or_all_its_keys_work(sequences in proptest::collection::vec(proptest::collection::vec(KEY, 1..3), 1..4)) {
            let sequences: Vec<_> = sequences.iter().map(|keys| keys.join(" ").trim().to_owned()).collect();
            let lines: Vec<_> = sequences.iter().map(|keys| format!("'{keys}' = 'zoom'")).collect();
            match load_own(&format!("[keys]\n{}", lines.join("\n"))) {
                Err(error) => assert!(error.message.contains(", line "), "{error:?}"),
                Ok(keymap) => {
                    for keys in &sequences {
                        assert_eq!(press(&keymap, keys), Lookup::Action(Action::Zoom));
                    }
                    for (keys, action) in &keymap.keys {
                        assert_eq!(keymap.lookup(keys), Lookup::Action(*action));
                    }
                }
            }
        }
    }

    #[test]
    fn a_users_file_merges_over_the_built_in_one() {
        let keymap = load_own("[keys]\n'Ctrl-A %' = 'Split_Right'\n'ctrl+d' = 'none'\n").unwrap();
        assert_eq!(press(&keymap, "ctrl+a"), Lookup::Prefix);
        assert_eq!(keymap.hint(Action::SplitRight), "Ctrl+A %");
        assert_eq!(press(&keymap, "ctrl+d"), Lookup::Unbound);
        assert_eq!(press(&keymap, "ctrl+x shift+h"), Lookup::Action(Action::ResizeLeft));
    }

    /// `UPDATE_DOCS=1` rewrites the page.
    #[test]
    fn the_keys_page_matches_the_action_table() {
        let keymaps: Vec<_> = KeymapFile::BUILT_IN.iter().map(|(name, _)| Keymap::load(name, None).unwrap()).collect();
        let mut page = String::from(
            "# Keys\n\nA test writes this page from the action table: `UPDATE_DOCS=1 cargo test --bin salaam keys_page`.\nAn action that begins with `/` can also be typed as a command. A keymap names it without the slash.\n\n| Action | Does | default | emacs | vim |\n|---|---|---|---|---|\n",
        );
        for action in Action::all().filter(|action| !matches!(action, Action::Tab(2..))) {
            let slash = if Action::commands().any(|command| command == action) { "/" } else { "" };
            let keys: Vec<_> = keymaps
                .iter()
                .map(|keymap| {
                    keymap.keys_after(&[], action).map(|key| format!("`{key}`")).collect::<Vec<_>>().join(" ")
                })
                .collect();
            let other = |index: usize| {
                if keys[index] == keys[0] { "" } else { &keys[index] }
            };
            page += &format!(
                "| `{slash}{}` | {} | {} | {} | {} |\n",
                action.name(),
                action.help(),
                keys[0],
                other(1),
                other(2)
            );
        }
        page += "\nAn empty cell under emacs or vim means the default's keys.\n\n## In lists and dialogs\n\n| Action | default |\n|---|---|\n";
        for nav in <Nav as strum::IntoEnumIterator>::iter() {
            page += &format!("| `{nav}` | `{}` |\n", keymaps[0].nav_hint(nav));
        }
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/keys.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(&path, &page).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == page,
            "docs/keys.md is stale: run this test with UPDATE_DOCS=1"
        );
    }
}
