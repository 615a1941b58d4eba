//! Choosing from a list by typing a few of its letters.

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

use super::action::Nav;
use super::cx::Cx;
use super::field::Field;
use super::input::Input;
use super::overlay::{Flow, Overlay, dialog, line};
use super::selection::Selection;
use super::theme::{Scope, Theme};
use crate::text;

/// The most columns that a label may take from its detail.
const MAX_LABEL: usize = 44;

pub struct Item<T> {
    pub value: T,
    label: String,
    detail: String,
    aside: String,
    mark: Option<(&'static str, Scope)>,
    faded: bool,
}

impl<T> Item<T> {
    pub fn new(value: T, label: impl Into<String>) -> Self {
        Self { value, label: label.into(), detail: String::new(), aside: String::new(), mark: None, faded: false }
    }

    /// Follows the label, and is matched too.
    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    /// Stands at the right edge.
    pub fn aside(self, aside: impl Into<String>) -> Self {
        Self { aside: aside.into(), ..self }
    }

    pub fn mark(self, mark: (&'static str, Scope)) -> Self {
        Self { mark: Some(mark), ..self }
    }

    pub fn faded(self, faded: bool) -> Self {
        Self { faded, ..self }
    }
}

/// Items, those that match the query, and the selection among them.
pub struct List<T> {
    items: Vec<Item<T>>,
    /// Items from here on were found for the current query by other means.
    own: usize,
    shown: Vec<usize>,
    selection: Selection,
    pattern: Pattern,
    matcher: Matcher,
}

impl<T> List<T> {
    pub fn new(items: Vec<Item<T>>) -> Self {
        let (own, shown) = (items.len(), (0..items.len()).collect());
        Self {
            items,
            own,
            shown,
            selection: Selection::default(),
            pattern: Pattern::default(),
            matcher: Matcher::new(Config::DEFAULT),
        }
    }

    pub fn filter(&mut self, query: &str) {
        self.items.truncate(self.own);
        self.pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let (mut both, mut chars) = (String::new(), Vec::new());
        let mut score = |text: &str| self.pattern.score(Utf32Str::new(text, &mut chars), &mut self.matcher);
        let scored = self.items.iter().enumerate().filter_map(|(index, item)| {
            both.clear();
            both.extend([&item.label, " ", &item.detail]);
            let anywhere = score(&both)?;
            let exact = item.label.trim_start_matches('/').eq_ignore_ascii_case(query.trim_matches(['/', ' ']));
            Some((std::cmp::Reverse((exact, anywhere + score(&item.label).unwrap_or(0))), index))
        });
        let mut scored: Vec<_> = scored.collect();
        scored.sort_unstable();
        self.shown = scored.into_iter().map(|(_, index)| index).collect();
        self.selection.index = 0;
    }

    /// Shows more items below the matches, until the query changes.
    pub fn append(&mut self, items: impl IntoIterator<Item = Item<T>>) {
        let start = self.items.len();
        self.items.extend(items);
        self.shown.extend(start..self.items.len());
    }

    pub fn shown(&self) -> impl ExactSizeIterator<Item = &T> {
        self.shown.iter().map(|&index| &self.items[index].value)
    }

    pub fn selected(&self) -> Option<&T> {
        Some(&self.items[*self.shown.get(self.selection.index)?].value)
    }

    pub fn select(&mut self, wanted: impl Fn(&T) -> bool) {
        let found = self.shown().position(wanted);
        self.selection.index = found.unwrap_or(self.selection.index);
    }

    fn into_selected(mut self) -> Option<T> {
        Some(self.items.swap_remove(*self.shown.get(self.selection.index)?).value)
    }

    /// Moves the selection if `input` does that. Otherwise returns what it means; a click on a row accepts it.
    pub fn input(&mut self, input: &Input, cx: &Cx) -> Option<Nav> {
        if let Some(index) = self.selection.clicked(input, self.shown.len()) {
            self.selection.index = index;
            return Some(Nav::Accept);
        }
        let nav = cx.nav(input)?;
        self.go(nav);
        Some(nav)
    }

    pub fn go(&mut self, nav: Nav) {
        self.selection.go(nav, self.shown.len());
    }

    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, theme: &Theme) {
        let rows = self.selection.show(area, self.shown.len());
        if self.shown.is_empty() {
            return line(buf, area, 0, Span::styled("  Nothing matches", theme[Scope::Muted]));
        }
        let visible = || self.shown[rows.clone()].iter().map(|&index| &self.items[index]);
        let aside_width = visible().map(|item| text::width(&item.aside)).max().unwrap_or(0);
        let marks = if visible().any(|item| item.mark.is_some()) { 4 } else { 2 };
        let room = usize::from(area.width).saturating_sub(marks + aside_width + 2);
        let most = if visible().all(|item| item.detail.is_empty()) { room } else { MAX_LABEL.min(room * 3 / 5) };
        let label_width = visible().map(|item| text::width(&item.label)).max().unwrap_or(0).min(most);
        for (row, item) in (0..).zip(visible()) {
            let selected = rows.start + usize::from(row) == self.selection.index;
            let scope = |scope| theme[if item.faded { Scope::Faint } else { scope }];
            let label = text::fit_name(&item.label, label_width);
            let (mut hits, mut chars) = (Vec::new(), Vec::new());
            self.pattern.indices(Utf32Str::new(&label, &mut chars), &mut self.matcher, &mut hits);
            let mut spans = vec![Span::styled(if selected { "▸ " } else { "  " }, theme[Scope::Accent])];
            spans.extend(item.mark.map(|(mark, scope)| Span::styled(format!("{mark} "), theme[scope])));
            spans.extend((0..).zip(label.graphemes(true)).map(|(at, letter)| {
                Span::styled(letter, scope(if hits.contains(&at) { Scope::Match } else { Scope::Text }))
            }));
            spans.push(Span::raw(" ".repeat(label_width.saturating_sub(text::width(&label)) + 2)));
            spans.push(Span::styled(
                // It may run on into the room that a short aside leaves.
                text::fit(
                    &item.detail,
                    (room + aside_width - text::width(&item.aside)).saturating_sub(label_width + 2),
                ),
                scope(Scope::Muted),
            ));
            line(buf, area, row, Line::from(spans));
            let aside = Span::styled(format!("{} ", text::line(&item.aside)), scope(Scope::Muted));
            line(buf, area, row, aside.into_right_aligned_line());
        }
        self.selection.highlight(buf, theme);
    }
}

/// Draws a query with a rule below it, and returns the cursor and the area that is left.
pub fn draw_query(query: &Field, count: usize, area: Rect, buf: &mut Buffer, theme: &Theme) -> (Position, Rect) {
    let [top, rule, rest] =
        Layout::vertical([Constraint::Length(1), Constraint::Length(1), Constraint::Fill(1)]).areas(area);
    line(buf, top, 0, Line::from(Span::styled(format!("{count} "), theme[Scope::Faint])).right_aligned());
    line(buf, rule, 0, Span::styled("─".repeat(rule.width.into()), theme[Scope::Border]));
    (query.draw(Rect { width: top.width.saturating_sub(6), ..top }, buf, theme), rest)
}

type Chosen<T> = Box<dyn FnOnce(T, &mut Cx)>;

pub struct Picker<T> {
    title: String,
    query: Field,
    list: List<T>,
    chosen: Option<Chosen<T>>,
    preview: fn(Option<&T>, &Cx),
}

impl<T> Picker<T> {
    pub fn new(title: impl Into<String>, items: Vec<Item<T>>, chosen: impl FnOnce(T, &mut Cx) + 'static) -> Self {
        Self {
            title: title.into(),
            query: Field::new("Type to filter"),
            list: List::new(items),
            chosen: Some(Box::new(chosen)),
            preview: |_, _| {},
        }
    }

    /// `preview` gets the selection after each key, and `None` if the user closes the list.
    pub fn previewing(self, preview: fn(Option<&T>, &Cx)) -> Self {
        Self { preview, ..self }
    }
}

impl<T: 'static> Overlay for Picker<T> {
    fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        let rows = self.list.own.clamp(1, 20).min(usize::from(screen.height.saturating_sub(4).max(3))) as u16;
        let keys = [(&*cx.keymap.nav_hint(Nav::Accept), "choose"), (&*cx.keymap.nav_hint(Nav::Close), "close")];
        let bare = self.list.items.iter().all(|item| item.detail.is_empty() && item.label.len() < 32);
        let size = (if bare { 44 } else { 84 }, rows + 2);
        let area = dialog(screen, buf, &cx.theme, &self.title, size, &keys);
        let (cursor, rest) = draw_query(&self.query, self.list.shown.len(), area, buf, &cx.theme);
        self.list.draw(rest, buf, &cx.theme);
        Some(cursor)
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        match self.list.input(input, cx) {
            Some(Nav::Accept) if self.list.selected().is_some() => {
                let value = std::mem::replace(&mut self.list, List::new(Vec::new())).into_selected();
                if let Some((value, chosen)) = value.zip(self.chosen.take()) {
                    chosen(value, cx);
                }
                return Flow::Close;
            }
            Some(Nav::Close) => {
                (self.preview)(None, cx);
                return Flow::Close;
            }
            None if self.query.input(input) => self.list.filter(self.query.text()),
            _ => {}
        }
        (self.preview)(self.list.selected(), cx);
        Flow::Stay
    }
}
