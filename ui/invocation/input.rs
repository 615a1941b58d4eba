//! Standard input, whole or a line at a time, and never more than a limit.

use std::io::{BufRead, Read};

use salaam::protocol::{Code, Error, MAX_INSTRUCTION, Result};
use tokio::sync::mpsc;

/// The text itself, or standard input for `-`.
pub fn read_text(text: String) -> Result<String> {
    if text != "-" {
        return Ok(text);
    }
    let mut bytes = Vec::new();
    let mut stdin = std::io::stdin().take(MAX_INSTRUCTION as u64 + 1);
    stdin.read_to_end(&mut bytes)?;
    as_text(bytes)
}

/// Bytes from standard input, as long as they are text of a size that can be sent.
fn as_text(bytes: Vec<u8>) -> Result<String> {
    if bytes.len() > MAX_INSTRUCTION {
        return Err(Error::new(
            Code::TooLarge,
            format!("The input is longer than {} MiB", MAX_INSTRUCTION >> 20),
            "Save it in the session's folder, and name the file in the instruction.",
        ));
    }
    let text = String::from_utf8(bytes).map_err(|cause| {
        Error::new(
            Code::InvalidInput,
            format!("The input is not UTF-8 text: {}", cause.utf8_error()),
            "Convert it, with `iconv -t UTF-8` for one.",
        )
    })?;
    Ok(text.strip_prefix('\u{feff}').map(String::from).unwrap_or(text))
}

pub fn text_lines() -> mpsc::Receiver<Result<String>> {
    lines(MAX_INSTRUCTION, |line| Some(as_text(line)))
}

/// What `read` makes of each line, on a thread that stays one line ahead. A line past `limit` is cut a byte after it.
pub fn lines<T: Send + 'static>(limit: usize, read: fn(Vec<u8>) -> Option<T>) -> mpsc::Receiver<T> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        let (mut stdin, mut line) = (std::io::stdin().lock(), Vec::new());
        while let Ok(1..) = stdin.by_ref().take(limit as u64 + 1).read_until(b'\n', &mut line) {
            if line.len() > limit && !line.ends_with(b"\n") {
                let _ = stdin.skip_until(b'\n');
            }
            if read(std::mem::take(&mut line)).is_some_and(|item| sender.blocking_send(item).is_err()) {
                break;
            }
        }
    });
    lines
}
