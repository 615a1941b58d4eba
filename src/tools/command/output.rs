//! A command's output as valid text of bounded size.

const HEAD_BYTES: usize = 2 << 20;
const TAIL_BYTES: usize = 2 << 20;
const RECENT_BYTES: usize = 16 << 10;

/// Keeps the start and the end of what is pushed, and counts what lies between.
#[derive(Default)]
pub struct Output {
    head: String,
    tail: String,
    total: u64,
}

impl Output {
    pub fn push(&mut self, text: &str) {
        self.total += text.len() as u64;
        let room = if self.tail.is_empty() { HEAD_BYTES - self.head.len() } else { 0 };
        let (first, rest) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(first);
        self.tail.push_str(rest);
        if self.tail.len() > 2 * TAIL_BYTES {
            self.tail.drain(..self.tail.len() - tail(&self.tail, TAIL_BYTES).len());
        }
    }

    /// Empty, or ending in a newline.
    pub fn text(&self) -> String {
        let end = tail(&self.tail, TAIL_BYTES);
        let mut text = match self.total - (self.head.len() + end.len()) as u64 {
            0 => format!("{}{end}", self.head),
            dropped => format!("{}\n[{dropped} bytes dropped]\n{end}", self.head),
        };
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text
    }

    pub fn recent(&self) -> &str {
        tail(if self.tail.is_empty() { &self.head } else { &self.tail }, RECENT_BYTES)
    }
}

pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Decodes UTF-8 that may be split anywhere.
#[derive(Default)]
pub struct Decoder(Vec<u8>);

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) -> String {
        self.0.extend_from_slice(bytes);
        let is_unfinished = |start: &usize| {
            str::from_utf8(&self.0[*start..])
                .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
        };
        let whole = (self.0.len().saturating_sub(3)..self.0.len()).find(is_unfinished).unwrap_or(self.0.len());
        let text = String::from_utf8_lossy(&self.0[..whole]).into_owned();
        self.0.drain(..whole);
        text
    }

    pub fn finish(self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn text_does_not_depend_on_how_bytes_were_split(text in ".*", noise: Vec<u8>, size in 1..5usize) {
            let bytes = [text.as_bytes(), &noise, text.as_bytes()].concat();
            let mut decoder = Decoder::default();
            let decoded: String = bytes.chunks(size).map(|chunk| decoder.feed(chunk)).collect();
            prop_assert_eq!(decoded + &decoder.finish(), String::from_utf8_lossy(&bytes));
        }
    }

    #[test]
    fn a_flood_keeps_its_start_and_its_end() {
        let mut output = Output::default();
        output.push("first");
        let chunk = "語".repeat(100_000);
        (0..50).for_each(|_| output.push(&chunk));
        output.push("last");
        let text = output.text();
        assert!(text.starts_with("first語") && text.ends_with("語last\n"));
        assert!(text.contains("bytes dropped") && text.len() < HEAD_BYTES + TAIL_BYTES + 100);
    }
}
