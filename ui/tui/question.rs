//! Small dialogs: one asks for a line of text, the other for one key.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Span;

use super::action::Nav;
use super::cx::Cx;
use super::field::Field;
use super::input::Input;
use super::overlay::{Flow, Overlay, dialog, line, wrap};
use super::theme::Scope;

const WIDTH: u16 = 64;

fn paragraph(text: &str, screen: Rect) -> Vec<String> {
    wrap(text, WIDTH.min(screen.width.saturating_sub(4)))
}

type Answered = Box<dyn FnOnce(String, &mut Cx)>;

pub struct Prompt {
    title: String,
    about: String,
    field: Field,
    answered: Option<Answered>,
}

impl Prompt {
    pub fn new(title: impl Into<String>, answered: impl FnOnce(String, &mut Cx) + 'static) -> Self {
        Self { title: title.into(), about: String::new(), field: Field::default(), answered: Some(Box::new(answered)) }
    }

    pub fn about(self, about: impl Into<String>) -> Self {
        Self { about: about.into(), ..self }
    }

    pub fn text(mut self, initial: impl AsRef<str>) -> Self {
        self.field.insert(initial.as_ref());
        self
    }

    pub fn hidden(mut self) -> Self {
        self.field.hidden = true;
        self
    }
}

impl Overlay for Prompt {
    fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        let about = paragraph(&self.about, screen);
        let above = about.len() as u16 + if about.is_empty() { 1 } else { 2 };
        let keys = [(&*cx.keymap.nav_hint(Nav::Accept), "confirm"), (&*cx.keymap.nav_hint(Nav::Close), "cancel")];
        let area = dialog(screen, buf, &cx.theme, &self.title, (WIDTH, above + 2), &keys);
        let above = above.min(area.height.saturating_sub(1));
        for (row, text) in (1..above).zip(about) {
            line(buf, area, row, Span::styled(text, cx.theme[Scope::Muted]));
        }
        Some(self.field.draw(Rect { y: area.y + above, height: area.height - above, ..area }, buf, &cx.theme))
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        match cx.nav(input) {
            Some(Nav::Accept) => {
                if let Some(answered) = self.answered.take() {
                    answered(self.field.text().trim().to_owned(), cx);
                }
                Flow::Close
            }
            Some(Nav::Close) => Flow::Close,
            _ => {
                self.field.input(input);
                Flow::Stay
            }
        }
    }
}

struct Choice {
    key: char,
    label: String,
    chosen: Box<dyn FnOnce(&mut Cx)>,
}

pub struct Confirm {
    title: String,
    body: String,
    choices: Vec<Choice>,
}

impl Confirm {
    pub fn new(title: impl Into<String>, body: impl Into<String>) -> Self {
        Self { title: title.into(), body: body.into(), choices: Vec::new() }
    }

    pub fn choice(mut self, key: char, label: impl Into<String>, chosen: impl FnOnce(&mut Cx) + 'static) -> Self {
        self.choices.push(Choice { key, label: label.into(), chosen: Box::new(chosen) });
        self
    }
}

impl Overlay for Confirm {
    fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        let body = paragraph(&self.body, screen);
        let mut keys: Vec<_> =
            self.choices.iter().map(|choice| (choice.key.to_string(), choice.label.as_str())).collect();
        keys.push((cx.keymap.nav_hint(Nav::Close), if keys.is_empty() { "close" } else { "cancel" }));
        let area = dialog(screen, buf, &cx.theme, &self.title, (WIDTH, body.len().min(200) as u16 + 2), &keys);
        for (row, text) in (1..area.height).zip(body) {
            line(buf, area, row, text);
        }
        None
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        let pressed = |choice: &Choice| input.char().is_some_and(|c| c.eq_ignore_ascii_case(&choice.key));
        if let Some(index) = self.choices.iter().position(pressed) {
            (self.choices.swap_remove(index).chosen)(cx);
        } else if cx.nav(input) != Some(Nav::Close) {
            return Flow::Stay;
        }
        Flow::Close
    }
}
