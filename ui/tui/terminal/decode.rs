//! Turns the bytes that a terminal sends into keys, pastes, mouse events and answers to queries.
//!
//! crossterm's reader is not used: it drops `modifyOtherKeys` keys, types out late answers to queries,
//! and hides which keys arrived together, which is how a paste without brackets is known.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

use crate::tui::input::Input;

const ESC: u8 = 0x1b;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
/// Nobody types this many bytes between two reads.
const BURST: usize = 1000;
const MAX_SEQUENCE: usize = 256;

#[derive(Debug, PartialEq)]
pub enum Report {
    Input(Input),
    Focus(bool),
    LightBackground(bool),
}

#[derive(Default)]
pub struct Decoder {
    pending: Vec<u8>,
    /// How much of an unfinished paste is known not to hold its end.
    searched: usize,
    last_read: Option<Instant>,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
        self.last_read = Some(Instant::now());
    }

    pub fn is_overdue(&self) -> bool {
        self.patience() == Some(Duration::ZERO)
    }

    /// How long to wait for more before [`Self::reports`] is called with `idle`.
    pub fn patience(&self) -> Option<Duration> {
        let millis = match self.pending.as_slice() {
            [] => return None,
            bytes if bytes.starts_with(PASTE_START) => 3000,
            [ESC] => 20,
            [ESC, _] => 50,
            bytes if bytes.len() >= BURST => 20,
            _ => 500,
        };
        Some(Duration::from_millis(millis).saturating_sub(self.last_read?.elapsed()))
    }

    /// Everything that is complete. If the terminal is `idle`, the rest is taken as it stands.
    pub fn reports(&mut self, idle: bool) -> Vec<Report> {
        let mut reports = Vec::new();
        let mut at = 0;
        while at < self.pending.len() {
            let bytes = &self.pending[at..];
            let used = if let Some(body) = bytes.strip_prefix(PASTE_START) {
                bracketed(body, &mut self.searched, idle, &mut reports)
            } else if bytes[0] == ESC {
                escape(bytes, idle, &mut reports)
            } else {
                text(bytes, idle, &mut reports)
            };
            let Some(used) = used else { break };
            at += used;
        }
        self.pending.drain(..at);
        self.pending.shrink_to(self.pending.len() * 2 + BURST);
        reports
    }
}

fn key(code: KeyCode, modifiers: KeyModifiers) -> Report {
    Report::Input(Input::Key(KeyEvent::new(code, modifiers)))
}

fn paste(bytes: &[u8]) -> Report {
    Report::Input(Input::Paste(String::from_utf8_lossy(bytes).into_owned()))
}

fn bracketed(body: &[u8], searched: &mut usize, idle: bool, out: &mut Vec<Report>) -> Option<usize> {
    let found = body[*searched..].windows(PASTE_END.len()).position(|window| window == PASTE_END);
    let (length, end) = match found {
        Some(offset) => (*searched + offset, PASTE_END.len()),
        None if idle => (body.len(), 0),
        None => {
            *searched = body.len().saturating_sub(PASTE_END.len());
            return None;
        }
    };
    *searched = 0;
    out.push(paste(&body[..length]));
    Some(PASTE_START.len() + length + end)
}

/// A run of text is a paste if it is long, has text on both sides of a line break, or is a dropped image.
fn text(bytes: &[u8], idle: bool, out: &mut Vec<Report>) -> Option<usize> {
    let is_text = |byte: &u8| !byte.is_ascii_control() || b"\r\n\t".contains(byte);
    let length = bytes.iter().position(|byte| !is_text(byte)).unwrap_or(bytes.len());
    if length == 0 {
        out.push(typed(char::from(bytes[0]), KeyModifiers::NONE));
        return Some(1);
    }
    let run = &bytes[..length];
    let cut_short = std::str::from_utf8(run).is_err_and(|cause| cause.error_len().is_none());
    if length == bytes.len() && !idle && (length >= BURST || cut_short) {
        return None;
    }
    let breaks = |pair: &[u8]| pair[0] != b'\\' && b"\r\n".contains(&pair[1]);
    let is_drop = || str::from_utf8(run).ok().and_then(crate::attach::only_paths).is_some();
    if length >= BURST || run.trim_ascii().windows(2).any(breaks) || (length > 4 && is_drop()) {
        out.push(paste(run));
    } else {
        let typing = String::from_utf8_lossy(run).replace("\r\n", "\r");
        out.extend(typing.chars().map(|c| typed(c, KeyModifiers::NONE)));
    }
    Some(length)
}

fn typed(c: char, modifiers: KeyModifiers) -> Report {
    let control = |c| key(KeyCode::Char(c), modifiers | KeyModifiers::CONTROL);
    match c {
        '\r' => key(KeyCode::Enter, modifiers),
        '\t' => key(KeyCode::Tab, modifiers),
        '\x1b' => key(KeyCode::Esc, modifiers),
        '\x7f' | '\x08' => key(KeyCode::Backspace, modifiers),
        '\0' => control(' '),
        '\x01'..='\x1a' => control(char::from(c as u8 + 0x60)),
        '\x1c'..='\x1f' => control(char::from(c as u8 + 0x40)),
        _ if modifiers.contains(KeyModifiers::CONTROL) && c.is_alphabetic() => key(KeyCode::Char(c), modifiers),
        // The character already says that Shift was held.
        _ if modifiers.contains(KeyModifiers::SHIFT) => {
            key(KeyCode::Char(c.to_ascii_uppercase()), modifiers - KeyModifiers::SHIFT)
        }
        _ => key(KeyCode::Char(c), modifiers),
    }
}

fn escape(bytes: &[u8], idle: bool, out: &mut Vec<Report>) -> Option<usize> {
    let give_up = || (idle || bytes.len() > MAX_SEQUENCE).then_some(bytes.len().min(MAX_SEQUENCE));
    match bytes[1..] {
        [] | [b'[' | b'O' | b']'] if !idle => None,
        [b'[', _, ..] => {
            let Some(end) = bytes[2..].iter().position(|byte| !(0x20..0x40).contains(byte)) else { return give_up() };
            out.extend(csi(&String::from_utf8_lossy(&bytes[2..2 + end]), bytes[2 + end]));
            Some(end + 3)
        }
        [b'O', last @ (b'A'..=b'D' | b'F' | b'H' | b'M' | b'P'..=b'S'), ..] => {
            out.extend(if last == b'M' { Some(typed('\r', KeyModifiers::NONE)) } else { csi("", last) });
            Some(3)
        }
        [b']', b'0'..=b'9', ..] => {
            let bell = bytes.iter().position(|&byte| byte == 7).map(|at| (at, 1));
            let terminator = bytes.windows(2).position(|pair| pair == b"\x1b\\").map(|at| (at, 2));
            let Some((end, size)) = bell.into_iter().chain(terminator).min() else { return give_up() };
            out.extend(background(&String::from_utf8_lossy(&bytes[2..end])));
            Some(end + size)
        }
        [next @ (b' '..=0x7f | b'\r'), ..] => {
            out.push(typed(char::from(next), KeyModifiers::ALT));
            Some(2)
        }
        _ => {
            out.push(key(KeyCode::Esc, KeyModifiers::NONE));
            Some(1)
        }
    }
}

fn background(answer: &str) -> Option<Report> {
    let parts = answer.strip_prefix("11;")?.split_once(':')?.1.split('/');
    let weighted =
        parts.zip([299, 587, 114]).map(|(part, weight)| Some(u32::from_str_radix(part.get(..2)?, 16).ok()? * weight));
    Some(Report::LightBackground(weighted.sum::<Option<u32>>()? > 128_000))
}

fn csi(parameters: &str, last: u8) -> Option<Report> {
    let numbers: Vec<u32> = parameters
        .trim_start_matches('<')
        .split(';')
        .map(|part| part.split(':').next().and_then(|number| number.parse().ok()).unwrap_or(0))
        .collect();
    if parameters.starts_with('<') {
        return mouse(&numbers, last == b'm');
    }
    if parameters.starts_with(['?', '>']) {
        return None;
    }
    let bits = numbers.get(1).map_or(0, |bits| bits.saturating_sub(1));
    let held = modifiers(bits & 1 != 0, bits & 2 != 0, bits & 4 != 0);
    let code = match (last, numbers[0]) {
        (b'A', _) => KeyCode::Up,
        (b'B', _) => KeyCode::Down,
        (b'C', _) => KeyCode::Right,
        (b'D', _) => KeyCode::Left,
        (b'H', _) | (b'~', 1 | 7) => KeyCode::Home,
        (b'F', _) | (b'~', 4 | 8) => KeyCode::End,
        (b'P'..=b'S', _) => KeyCode::F(last - b'P' + 1),
        (b'I' | b'O', _) => return Some(Report::Focus(last == b'I')),
        (b'Z', _) => return Some(key(KeyCode::Tab, KeyModifiers::SHIFT)),
        (b'~', 2) => KeyCode::Insert,
        (b'~', 3) => KeyCode::Delete,
        (b'~', 5) => KeyCode::PageUp,
        (b'~', 6) => KeyCode::PageDown,
        (b'~', n @ 11..=15) => KeyCode::F(n as u8 - 10),
        (b'~', n @ 17..=21) => KeyCode::F(n as u8 - 11),
        (b'~', n @ 23..=24) => KeyCode::F(n as u8 - 12),
        (b'~', 27) => return Some(typed(char::from_u32(*numbers.get(2)?)?, held)),
        // The kitty protocol numbers the keypad and modifier keys in the private use area.
        (b'u', 57414) => KeyCode::Enter,
        (b'u', 57344..=63743) => return None,
        // Super, Hyper or Meta: such a key must not type its letter.
        (b'u', _) if bits & 0b11_1000 != 0 => return None,
        (b'u', point) => return Some(typed(char::from_u32(point)?, held)),
        _ => return None,
    };
    Some(key(code, held))
}

fn modifiers(shift: bool, alt: bool, control: bool) -> KeyModifiers {
    let mut held = KeyModifiers::NONE;
    held.set(KeyModifiers::SHIFT, shift);
    held.set(KeyModifiers::ALT, alt);
    held.set(KeyModifiers::CONTROL, control);
    held
}

fn mouse(numbers: &[u32], released: bool) -> Option<Report> {
    let &[bits, x, y] = numbers else { return None };
    let button = || [MouseButton::Left, MouseButton::Middle, MouseButton::Right].get(bits as usize & 3).copied();
    let kind = match bits & !0b1_1100 {
        64 => MouseEventKind::ScrollUp,
        65 => MouseEventKind::ScrollDown,
        32..=34 => MouseEventKind::Drag(button()?),
        0..=2 if released => MouseEventKind::Up(button()?),
        0..=2 => MouseEventKind::Down(button()?),
        _ => return None,
    };
    let cell = |position: u32| u16::try_from(position.checked_sub(1)?).ok();
    let modifiers = modifiers(bits & 4 != 0, bits & 8 != 0, bits & 16 != 0);
    Some(Report::Input(Input::Mouse(MouseEvent { kind, column: cell(x)?, row: cell(y)?, modifiers })))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Vec<Report> {
        let mut decoder = Decoder::default();
        let mut reports = Vec::new();
        for read in reads {
            decoder.push(read);
            reports.extend(decoder.reports(false));
        }
        reports.extend(decoder.reports(true));
        assert_eq!(decoder.patience(), None);
        reports
    }

    #[test]
    fn sequences_mean_the_same_when_split_at_any_byte() {
        let bytes = "\x1b[13;2u\x1b[27;2;13~你\x1b]11;rgb:ffff/ffff/ffff\x1b\\\x1b[200~a\r\x1b[Ab\x1b[201~\x1b[?1u\x1b"
            .as_bytes();
        let shift_enter = || key(KeyCode::Enter, KeyModifiers::SHIFT);
        let plain = |code| key(code, KeyModifiers::NONE);
        let expected = [
            shift_enter(),
            shift_enter(),
            plain(KeyCode::Char('你')),
            Report::LightBackground(true),
            paste(b"a\r\x1b[Ab"),
            plain(KeyCode::Esc),
        ];
        for size in 1..=bytes.len() {
            assert_eq!(decode(bytes.chunks(size)), expected, "reads of {size}");
        }
    }

    #[test]
    fn a_burst_of_lines_is_a_paste_but_fast_typing_is_not() {
        assert_eq!(decode([&b"a\r\nb\rc\r"[..]]), [paste(b"a\r\nb\rc\r")]);
        assert_eq!(decode([&b"hi\r"[..]]).last(), Some(&key(KeyCode::Enter, KeyModifiers::NONE)));
        let long = [b'x'; 4095];
        assert_eq!(decode([&long[..], b"\r", b"y"]), [paste(&[&long[..], b"\ry"].concat())]);
    }

    /// What a terminal sends for one thing, and what that means.
    fn one_report() -> impl proptest::strategy::Strategy<Value = (String, Report)> {
        use proptest::strategy::Strategy;
        let held = |bits: u8| modifiers(bits & 1 != 0, bits & 2 != 0, bits & 4 != 0);
        proptest::prop_oneof![
            "[a-zA-Z é你😀]".prop_map(|c| (c.clone(), key(KeyCode::Char(c.parse().unwrap()), KeyModifiers::NONE))),
            (b'n'..=b'z')
                .prop_map(|c| (char::from(c - 0x60).into(), key(KeyCode::Char(c.into()), KeyModifiers::CONTROL))),
            (b'a'..=b'z')
                .prop_map(|c| (format!("\x1b{}", char::from(c)), key(KeyCode::Char(c.into()), KeyModifiers::ALT))),
            (0..8u8).prop_map(move |bits| (format!("\x1b[1;{}A", bits + 1), key(KeyCode::Up, held(bits)))),
            (0..8u8).prop_map(move |bits| (format!("\x1b[13;{}u", bits + 1), key(KeyCode::Enter, held(bits)))),
            (0..8u8).prop_map(move |bits| (format!("\x1b[27;{};9~", bits + 1), key(KeyCode::Tab, held(bits)))),
            "[a\r\n你\x03\x1b\\[]{0,9}".prop_map(|text| (format!("\x1b[200~{text}\x1b[201~"), paste(text.as_bytes()))),
            (0..999u16, 0..999u16).prop_map(|(column, row)| {
                let (kind, modifiers) = (MouseEventKind::ScrollUp, KeyModifiers::NONE);
                (
                    format!("\x1b[<64;{};{}M", column + 1, row + 1),
                    Report::Input(Input::Mouse(MouseEvent { kind, column, row, modifiers })),
                )
            }),
        ]
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn any_run_of_input_means_the_same_however_it_is_read(run in proptest::collection::vec(one_report(), 0..20), size in 1..40usize) {
            let (sent, meant): (String, Vec<_>) = run.into_iter().unzip();
            assert_eq!(decode(sent.as_bytes().chunks(size)), meant);
        }

        #[test]
        fn any_bytes_are_consumed(parts in proptest::collection::vec("\x1b|\\[|\\]|200~|[0-9;<:]{1,4}|[mMu~O\x07é]", 0..40)) {
            decode(parts.iter().map(String::as_bytes));
        }
    }
}
