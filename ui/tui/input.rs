//! What the user does, and how a key is written in a keymap and on the screen.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

pub const WHEEL_ROWS: i32 = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Key(KeyEvent),
    Paste(String),
    Mouse(MouseEvent),
}

impl Input {
    /// The character that this types, if it is a plain key.
    pub fn char(&self) -> Option<char> {
        match self {
            Self::Key(KeyEvent { code: KeyCode::Char(c), modifiers: KeyModifiers::NONE, .. }) => Some(*c),
            _ => None,
        }
    }

    /// Where the left button went down.
    pub fn click(&self) -> Option<Position> {
        match self {
            Self::Mouse(mouse) if mouse.kind == MouseEventKind::Down(MouseButton::Left) => {
                Some(Position::new(mouse.column, mouse.row))
            }
            _ => None,
        }
    }
}

const MODIFIERS: [(&str, KeyModifiers); 3] =
    [("Ctrl", KeyModifiers::CONTROL), ("Alt", KeyModifiers::ALT), ("Shift", KeyModifiers::SHIFT)];

const NAMED: [(&str, KeyCode); 15] = [
    ("Enter", KeyCode::Enter),
    ("Esc", KeyCode::Esc),
    ("Tab", KeyCode::Tab),
    ("Space", KeyCode::Char(' ')),
    ("Backspace", KeyCode::Backspace),
    ("Delete", KeyCode::Delete),
    ("Insert", KeyCode::Insert),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("PageUp", KeyCode::PageUp),
    ("PageDown", KeyCode::PageDown),
    ("Up", KeyCode::Up),
    ("Down", KeyCode::Down),
    ("Left", KeyCode::Left),
    ("Right", KeyCode::Right),
];

/// Other spellings that a keymap may use.
const ALIASES: [(&str, &str); 10] = [
    ("Control", "Ctrl"),
    ("Meta", "Alt"),
    ("Option", "Alt"),
    ("Return", "Enter"),
    ("Escape", "Esc"),
    ("Del", "Delete"),
    ("Ins", "Insert"),
    ("PgUp", "PageUp"),
    ("PgDn", "PageDown"),
    ("PgDown", "PageDown"),
];

fn by_name<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    let alias = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name));
    let name = alias.map_or(name, |(_, name)| name);
    table.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
}

/// Reads a key such as `ctrl+x`, `alt+enter`, `f2` or `?`.
pub fn parse_key(text: &str) -> Option<KeyEvent> {
    let mut modifiers = KeyModifiers::NONE;
    let mut rest = text;
    while let Some((name, after)) = rest.split_once(['+', '-']).filter(|(name, _)| !name.is_empty()) {
        modifiers |= by_name(&MODIFIERS, name)?;
        rest = after;
    }
    let code = if let Ok(c) = rest.parse::<char>() {
        if modifiers.contains(KeyModifiers::SHIFT) && !modifiers.contains(KeyModifiers::CONTROL) {
            modifiers -= KeyModifiers::SHIFT;
            KeyCode::Char(c.to_ascii_uppercase())
        } else if modifiers.is_empty() {
            KeyCode::Char(c)
        } else {
            KeyCode::Char(c.to_ascii_lowercase())
        }
    } else if let Some(code) = by_name(&NAMED, rest) {
        code
    } else {
        KeyCode::F(rest.strip_prefix(['f', 'F'])?.parse().ok().filter(|n| (1..=12).contains(n))?)
    };
    Some(KeyEvent::new(code, modifiers))
}

/// Writes keys as people read them: `Ctrl+X v`.
pub fn describe(keys: &[KeyEvent]) -> String {
    let one = |key: &KeyEvent| {
        let held = MODIFIERS.iter().filter(|(_, modifier)| key.modifiers.contains(*modifier));
        let name = match (NAMED.iter().find(|(_, code)| *code == key.code), key.code) {
            (Some((name, _)), _) => (*name).to_owned(),
            (_, KeyCode::Char(c)) if key.modifiers.is_empty() => c.to_string(),
            (_, KeyCode::Char(c @ 'A'..='Z')) => format!("Shift+{c}"),
            (_, KeyCode::Char(c)) => c.to_ascii_uppercase().to_string(),
            (_, code) => code.to_string(),
        };
        held.map(|(name, _)| format!("{name}+")).chain([name]).collect::<String>()
    };
    keys.iter().map(one).collect::<Vec<_>>().join(" ")
}
