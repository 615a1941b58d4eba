//! Tabs of split panes, as a tree of session IDs. A session is in at most one pane.

use ratatui::layout::{Position, Rect};
use salaam::protocol::SessionId;
use serde::{Deserialize, Serialize};

/// Shares are thousandths.
const WHOLE: u32 = 1000;
const MIN_SHARE: u32 = 100;
const NUDGE: u32 = 50;
/// Below this, the focused pane is shown alone.
const MIN_PANE: (u16, u16) = (12, 3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    SideBySide,
    Stacked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
    Up,
    Down,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Node {
    Pane(SessionId),
    Split { axis: Axis, share: u32, halves: Box<[Node; 2]> },
}

/// The line between the halves of a split. Between stacked halves it is the title of the lower one.
#[derive(Clone, Debug)]
pub struct Divider {
    pub axis: Axis,
    pub line: Rect,
    whole: Rect,
    path: Vec<usize>,
}

#[derive(Default)]
pub struct Arrangement {
    pub panes: Vec<(SessionId, Rect)>,
    pub dividers: Vec<Divider>,
}

impl Node {
    fn sessions(&self) -> Vec<SessionId> {
        match self {
            Self::Pane(id) => vec![*id],
            Self::Split { halves, .. } => halves.iter().flat_map(Self::sessions).collect(),
        }
    }

    fn pane_mut(&mut self, id: SessionId) -> Option<&mut Self> {
        match self {
            Self::Pane(own) => (*own == id).then_some(self),
            Self::Split { halves, .. } => halves.iter_mut().find_map(|half| half.pane_mut(id)),
        }
    }

    fn retain(self, keep: &impl Fn(SessionId) -> bool) -> Option<Self> {
        match self {
            Self::Pane(id) => keep(id).then_some(self),
            Self::Split { axis, share, halves } => match halves.map(|half| half.retain(keep)) {
                [Some(first), Some(second)] => Some(Self::Split { axis, share, halves: Box::new([first, second]) }),
                [first, second] => first.or(second),
            },
        }
    }

    /// The share of the innermost split along `wanted` that holds the pane.
    fn share_around(&mut self, id: SessionId, wanted: Axis) -> Option<&mut u32> {
        let Self::Split { axis, share, halves } = self else { return None };
        let half = halves.iter_mut().find(|half| half.sessions().contains(&id))?;
        half.share_around(id, wanted).or((*axis == wanted).then_some(share))
    }

    fn arrange(&self, area: Rect, path: Vec<usize>, out: &mut Arrangement) {
        let (axis, share, halves) = match self {
            Self::Pane(id) => return out.panes.push((*id, area)),
            Self::Split { axis, share, halves } => (*axis, (*share).min(WHOLE), halves),
        };
        let part = |length: u16| (u32::from(length) * share / WHOLE) as u16;
        let (first, line, second) = if axis == Axis::SideBySide {
            let width = part(area.width);
            let line = Rect { x: area.x + width, width: 1, ..area };
            (
                Rect { width, ..area },
                line,
                Rect { x: line.right(), width: area.width.saturating_sub(width + 1), ..area },
            )
        } else {
            let height = part(area.height);
            let second = Rect { y: area.y + height, height: area.height - height, ..area };
            (Rect { height, ..area }, Rect { height: 1, ..second }, second)
        };
        for (index, area) in [first, second].into_iter().enumerate() {
            halves[index].arrange(area, [&path[..], &[index]].concat(), out);
        }
        out.dividers.push(Divider { axis, line, whole: area, path });
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tab {
    root: Node,
    pub focus: SessionId,
    pub zoomed: bool,
}

impl Tab {
    fn new(id: SessionId) -> Self {
        Self { root: Node::Pane(id), focus: id, zoomed: false }
    }

    pub fn sessions(&self) -> Vec<SessionId> {
        self.root.sessions()
    }

    pub fn is_split(&self) -> bool {
        matches!(self.root, Node::Split { .. })
    }

    pub fn arrange(&self, area: Rect) -> Arrangement {
        let all = self.arrange_all(area);
        if self.zoomed || all.panes.iter().any(|(_, pane)| pane.width < MIN_PANE.0 || pane.height < MIN_PANE.1) {
            return Arrangement { panes: vec![(self.focus, area)], dividers: Vec::new() };
        }
        all
    }

    fn arrange_all(&self, area: Rect) -> Arrangement {
        let mut out = Arrangement::default();
        self.root.arrange(area, Vec::new(), &mut out);
        out
    }

    pub fn focus_next(&mut self) {
        let sessions = self.sessions();
        self.focus = *sessions.iter().skip_while(|id| **id != self.focus).nth(1).unwrap_or(&sessions[0]);
    }

    pub fn focus_toward(&mut self, side: Side) {
        self.focus = self.neighbour(side).unwrap_or(self.focus);
    }

    /// The nearest pane on that side of the focused one.
    fn neighbour(&self, side: Side) -> Option<SessionId> {
        let panes = self.arrange_all(Rect::new(0, 0, 10_000, 10_000)).panes;
        let from = panes.iter().find(|(id, _)| *id == self.focus)?.1;
        let gap = |to: Rect| {
            let (beside, above) =
                (to.y < from.bottom() && from.y < to.bottom(), to.x < from.right() && from.x < to.right());
            match side {
                Side::Left if beside => from.x.checked_sub(to.right()),
                Side::Right if beside => to.x.checked_sub(from.right()),
                Side::Up if above => from.y.checked_sub(to.bottom()),
                Side::Down if above => to.y.checked_sub(from.bottom()),
                _ => None,
            }
        };
        panes.iter().filter_map(|&(id, to)| Some((gap(to)?, to.x, to.y, id))).min().map(|(.., id)| id)
    }

    pub fn nudge(&mut self, side: Side) {
        let axis = if matches!(side, Side::Left | Side::Right) { Axis::SideBySide } else { Axis::Stacked };
        if let Some(share) = self.root.share_around(self.focus, axis) {
            let moved = if matches!(side, Side::Left | Side::Up) {
                share.saturating_sub(NUDGE)
            } else {
                share.saturating_add(NUDGE)
            };
            *share = moved.clamp(MIN_SHARE, WHOLE - MIN_SHARE);
        }
    }

    pub fn drag(&mut self, divider: &Divider, to: Position) {
        let node = divider.path.iter().try_fold(&mut self.root, |node, &half| match node {
            Node::Split { halves, .. } => Some(&mut halves[half]),
            Node::Pane(_) => None,
        });
        if let Some(Node::Split { share, .. }) = node {
            let (offset, length, least) = match divider.axis {
                Axis::SideBySide => (to.x.saturating_sub(divider.whole.x), divider.whole.width, MIN_PANE.0 + 1),
                Axis::Stacked => (to.y.saturating_sub(divider.whole.y), divider.whole.height, MIN_PANE.1),
            };
            let offset = offset.min(length.saturating_sub(least)).max(least);
            *share = (u32::from(offset) * WHOLE).div_ceil(length.max(1).into());
        }
    }
}

/// There is always a tab, and each tab's focus is one of its panes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    tabs: Vec<Tab>,
    active: usize,
}

impl Layout {
    pub fn new(id: SessionId) -> Self {
        Self { tabs: vec![Tab::new(id)], active: 0 }
    }

    pub fn tabs(&self) -> &[Tab] {
        &self.tabs
    }

    pub fn active(&self) -> usize {
        self.active
    }

    pub fn tab(&self) -> &Tab {
        &self.tabs[self.active]
    }

    pub fn tab_mut(&mut self) -> &mut Tab {
        &mut self.tabs[self.active]
    }

    pub fn focused(&self) -> SessionId {
        self.tab().focus
    }

    pub fn sessions(&self) -> Vec<SessionId> {
        self.tabs.iter().flat_map(Tab::sessions).collect()
    }

    pub fn activate(&mut self, index: usize) {
        if index < self.tabs.len() {
            self.active = index;
        }
    }

    /// Goes to a later or an earlier tab, and round at the ends.
    pub fn step(&mut self, by: isize) {
        self.active = (self.active as isize + by).rem_euclid(self.tabs.len() as isize) as usize;
    }

    /// Whether a pane holds that session.
    pub fn focus(&mut self, id: SessionId) -> bool {
        let Some(index) = self.tabs.iter().position(|tab| tab.sessions().contains(&id)) else { return false };
        self.active = index;
        self.tab_mut().focus = id;
        true
    }

    /// Puts a session that no pane holds in the focused pane, or in a new half of it.
    pub fn put(&mut self, id: SessionId, split: Option<Axis>) {
        let tab = self.tab_mut();
        if let Some(node) = tab.root.pane_mut(tab.focus) {
            *node = match split {
                Some(axis) => {
                    Node::Split { axis, share: WHOLE / 2, halves: Box::new([Node::Pane(tab.focus), Node::Pane(id)]) }
                }
                None => Node::Pane(id),
            };
        }
        tab.focus = id;
        tab.zoomed &= split.is_none();
    }

    pub fn add_tab(&mut self, id: SessionId) {
        self.active = self.tabs.len();
        self.tabs.push(Tab::new(id));
    }

    /// This layout with only some of its panes, unless none is left. It also mends one that was read from a file.
    pub fn only(&self, keep: impl Fn(SessionId) -> bool) -> Option<Self> {
        let kept = |tab: &Tab| {
            let before = tab.sessions();
            let at = before.iter().position(|id| *id == tab.focus).unwrap_or(0);
            let focus = *before[..=at].iter().rev().chain(&before[at..]).find(|id| keep(**id))?;
            Some(Tab { root: tab.root.clone().retain(&keep)?, focus, zoomed: tab.zoomed && focus == tab.focus })
        };
        let tabs: Vec<_> = self.tabs.iter().map(kept).collect();
        let active = tabs.iter().take(self.active.saturating_add(1)).flatten().count().saturating_sub(1);
        let tabs: Vec<_> = tabs.into_iter().flatten().collect();
        (!tabs.is_empty()).then_some(Self { tabs, active })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn panes_never_overlap_and_the_focus_is_always_shown(steps in proptest::collection::vec(0..9u8, 0..30), width in 0..200u16, height in 0..60u16) {
            let mut layout = Layout::new(SessionId::random());
            let screen = Rect::new(3, 1, width, height);
            for step in steps {
                let focused = layout.focused();
                match step {
                    0 | 1 => layout.put(SessionId::random(), Some(Axis::SideBySide)),
                    2 => layout.put(SessionId::random(), Some(Axis::Stacked)),
                    3 => layout.add_tab(SessionId::random()),
                    4 => layout = layout.only(|id| id != focused).unwrap_or(layout),
                    5 => layout.tab_mut().nudge(Side::Left),
                    6 => layout.tab_mut().nudge(Side::Down),
                    7 => assert!(layout.focus(layout.tab().neighbour(Side::Left).unwrap_or(focused))),
                    _ => layout.activate(0),
                }
                let Arrangement { panes, dividers } = layout.tab().arrange(screen);
                assert!(panes.iter().any(|(id, _)| *id == layout.focused()));
                let lines = dividers.iter().filter(|divider| divider.axis == Axis::SideBySide).map(|divider| divider.line);
                let parts: Vec<_> = panes.iter().map(|(_, area)| *area).chain(lines).collect();
                assert_eq!(parts.iter().map(|part| part.area()).sum::<u32>(), screen.area());
                for (index, part) in parts.iter().enumerate() {
                    assert!(!parts[..index].iter().any(|other| other.intersects(*part)));
                }
            }
        }
    }
}
