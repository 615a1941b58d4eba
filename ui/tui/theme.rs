//! Themes: a style for each scope, read from `themes/` and fitted to the terminal's colours.

use std::collections::HashMap;
use std::path::Path;

use ratatui::style::{Color, Modifier, Style};
use salaam::protocol::{Env, Result};
use serde::Deserialize;
use strum::EnumCount;
use toml::Spanned;

use super::preset::{self, Preset, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumCount, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Scope {
    /// The colours of cells that no other scope colours.
    Screen,
    Text,
    Muted,
    Faint,
    Accent,
    Success,
    Warning,
    Error,
    Border,
    BorderFocus,
    Title,
    Key,
    Selection,
    Match,
    Panel,
    Prompt,
    PromptMark,
    Reasoning,
    Tool,
    Heading,
    Strong,
    Emphasis,
    Link,
    Code,
    CodeBlock,
    Quote,
    Bullet,
    DiffAdded,
    DiffRemoved,
    DiffAddedWord,
    DiffRemovedWord,
    DiffHunk,
    Chip,
    Mention,
    Placeholder,
}

/// How many colours the terminal shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    None,
    Sixteen,
    Indexed,
    True,
}

impl Depth {
    pub fn of(env: &Env) -> Self {
        let term = env.get("TERM").unwrap_or("");
        if env.get("NO_COLOR").is_some() {
            Self::None
        } else if matches!(env.get("COLORTERM"), Some("truecolor" | "24bit"))
            || ["direct", "kitty", "ghostty", "alacritty", "foot", "wezterm"].iter().any(|name| term.contains(name))
        {
            Self::True
        } else if term.contains("256") {
            Self::Indexed
        } else {
            Self::Sixteen
        }
    }

    /// The theme to use, given the one that the user named.
    pub fn theme(self, named: Option<&str>, light_background: bool) -> &str {
        match (self, named) {
            (Self::None, _) => "mono",
            (_, Some(name)) if !name.eq_ignore_ascii_case("auto") => name,
            (Self::Sixteen, _) => "terminal",
            _ if light_background => "light",
            _ => "dark",
        }
    }

    fn fit(self, color: Color) -> Option<Color> {
        match (self, color) {
            (Self::None, _) => None,
            (Self::Indexed | Self::Sixteen, Color::Rgb(r, g, b)) => Some(Color::Indexed(nearest_indexed([r, g, b]))),
            _ => Some(color),
        }
    }
}

/// The closest of xterm's 6×6×6 cube and 24 greys.
fn nearest_indexed(rgb: [u8; 3]) -> u8 {
    const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
    let distance =
        |other: [u8; 3]| -> u32 { rgb.iter().zip(other).map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum() };
    let cube = rgb.map(|part| (0..6).min_by_key(|&step| LEVELS[usize::from(step)].abs_diff(part)).unwrap_or(0u8));
    let grey = (0..24).min_by_key(|step| distance([8 + 10 * step; 3])).unwrap_or(0);
    if distance([8 + 10 * grey; 3]) < distance(cube.map(|step| LEVELS[usize::from(step)])) {
        232 + grey
    } else {
        16 + 36 * cube[0] + 6 * cube[1] + cube[2]
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ThemeFile {
    inherits: Option<Spanned<String>>,
    palette: Table,
    styles: Table,
    syntax: Table,
}

impl Preset for ThemeFile {
    const KIND: &str = "theme";
    const BUILT_IN: &[(&str, &str)] = &[
        ("dark", include_str!("../../themes/dark.toml")),
        ("light", include_str!("../../themes/light.toml")),
        ("night", include_str!("../../themes/night.toml")),
        ("high-contrast", include_str!("../../themes/high-contrast.toml")),
        ("terminal", include_str!("../../themes/terminal.toml")),
        ("mono", include_str!("../../themes/mono.toml")),
    ];

    fn inherits(&self) -> Option<&Spanned<String>> {
        self.inherits.as_ref()
    }
}

#[derive(Clone, Debug)]
pub struct Theme {
    styles: [Style; Scope::COUNT],
    syntax: HashMap<String, Style>,
}

impl Default for Theme {
    fn default() -> Self {
        Self::load("dark", None, Depth::True).expect("a test loads each built-in theme")
    }
}

impl Theme {
    pub fn load(name: &str, config: Option<&Path>, depth: Depth) -> Result<Self> {
        let layers = preset::layers::<ThemeFile>(name, config)?;
        let mut palette = HashMap::new();
        for layer in &layers {
            for (name, value) in &layer.file.palette {
                let color = parse_color(value.get_ref()).map_err(|problem| layer.error(value, problem))?;
                palette.insert(name.to_lowercase(), color);
            }
        }
        let mut theme = Self { styles: [Style::new(); Scope::COUNT], syntax: HashMap::new() };
        for layer in &layers {
            let style = |value: &Spanned<String>| {
                parse_style(value.get_ref(), &palette, depth).map_err(|problem| layer.error(value, problem))
            };
            for (name, value) in &layer.file.styles {
                let scope: Scope = name
                    .replace(['.', '-'], "_")
                    .parse()
                    .map_err(|_| layer.error(value, format!("`{name}` is not a scope")))?;
                theme.styles[scope as usize] = style(value)?;
            }
            for (name, value) in &layer.file.syntax {
                theme.syntax.insert(name.to_lowercase(), style(value)?);
            }
        }
        Ok(theme)
    }

    /// The style of the longest dotted prefix of a syntax scope that the theme names.
    pub fn syntax(&self, mut scope: &str) -> Option<Style> {
        loop {
            if let Some(style) = self.syntax.get(scope) {
                return Some(*style);
            }
            scope = scope.rsplit_once('.')?.0;
        }
    }
}

impl std::ops::Index<Scope> for Theme {
    type Output = Style;

    fn index(&self, scope: Scope) -> &Style {
        &self.styles[scope as usize]
    }
}

fn parse_color(word: &str) -> Result<Color, String> {
    if word.eq_ignore_ascii_case("default") {
        return Ok(Color::Reset);
    }
    let color = word.is_ascii().then(|| word.parse().ok()).flatten();
    color.ok_or_else(|| format!("`{word}` is not a colour; write #rrggbb, 0 to 255, or a name such as bright-blue"))
}

/// Reads words such as `bold blue on panel`.
fn parse_style(text: &str, palette: &HashMap<String, Color>, depth: Depth) -> Result<Style, String> {
    let color =
        |word: &str| palette.get(word).copied().map_or_else(|| parse_color(word), Ok).map(|color| depth.fit(color));
    let text = text.to_lowercase();
    let mut words = text.split_whitespace();
    let mut style = Style::new();
    while let Some(word) = words.next() {
        match word {
            "bold" => style.add_modifier |= Modifier::BOLD,
            "dim" => style.add_modifier |= Modifier::DIM,
            "italic" => style.add_modifier |= Modifier::ITALIC,
            "underline" => style.add_modifier |= Modifier::UNDERLINED,
            "reverse" => style.add_modifier |= Modifier::REVERSED,
            "strike" => style.add_modifier |= Modifier::CROSSED_OUT,
            "on" => style.bg = color(words.next().ok_or("a colour must follow `on`")?)?,
            _ => style.fg = color(word)?,
        }
    }
    Ok(style)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load_own(text: &str) -> Result<Theme> {
        let config = tempfile::tempdir().unwrap();
        std::fs::create_dir(config.path().join("themes")).unwrap();
        std::fs::write(config.path().join("themes/own.toml"), text).unwrap();
        Theme::load("own", Some(config.path()), Depth::True)
    }

    #[test]
    fn every_built_in_theme_marks_a_selection_and_fits_256_colours() {
        for (name, _) in ThemeFile::BUILT_IN {
            let theme = Theme::load(name, None, Depth::Indexed).unwrap();
            assert_ne!(theme[Scope::Selection], Style::new(), "{name}");
            let colors = theme.styles.iter().flat_map(|style| [style.fg, style.bg]);
            assert!(!colors.flatten().any(|color| matches!(color, Color::Rgb(..))), "{name}");
        }
    }

    #[test]
    fn a_palette_entry_recolours_the_inherited_scopes() {
        let theme = load_own("\u{feff}inherits = 'Light'\r\n[palette]\r\nAccent = '#010203'\r\n").unwrap();
        assert_eq!(theme[Scope::Accent].fg, Some(Color::Rgb(1, 2, 3)));
        assert_eq!(theme[Scope::Error], Theme::load("light", None, Depth::True).unwrap()[Scope::Error]);
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        for text in [
            "[styles]\n\ntitle = 'blod'",
            "[styles]\n\ntitel = 'bold'",
            "[palette]\n\nx = '#12'",
            "\n\ninherits = 'own'",
            "\n\n[styles",
            "\n\ninherits\u{a0}= 'dark'",
        ] {
            let message = load_own(text).unwrap_err().message;
            assert!(message.contains("own.toml, line 3"), "{message}");
            assert_eq!(message.contains("no-break space"), text.contains('\u{a0}'));
        }
    }

    #[test]
    fn syntax_scopes_fall_back_to_their_prefix() {
        let theme = Theme::default();
        assert!(theme.syntax("comment").is_some());
        assert_eq!(theme.syntax("comment.line.rust"), theme.syntax("comment"));
        assert_eq!(theme.syntax("source.rust"), None);
    }
}
