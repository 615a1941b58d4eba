//! Output: words and tables for people, one JSON value for scripts.

use std::fmt::Write as _;
use std::io::{ErrorKind, IsTerminal, Write};
use std::time::Duration;

use salaam::protocol::{Code, Error, OFFLINE, Result, Route};
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

use crate::text;

/// The widest that a table's column grows, but for the last.
const MAX_COLUMN: usize = 48;
const TICK: Duration = Duration::from_secs(1);

pub struct Printer {
    pub json: bool,
}

impl Printer {
    /// `human` may hold any text: its control sequences are made harmless.
    pub fn show(&self, value: &impl Serialize, human: impl FnOnce() -> String) -> Result<()> {
        match self.json {
            true => self.json_line(value),
            false => write_out(&format!("{}\n", text::clean(human().trim_end()))),
        }
    }

    /// Awaits `work`. If that takes a while, a terminal shows what is awaited and for how long.
    pub async fn meanwhile<T>(&self, what: &str, work: impl Future<Output = T>) -> T {
        if self.json || !std::io::stderr().is_terminal() {
            return work.await;
        }
        let (mut work, mut ticker) = (std::pin::pin!(work), Ticker::new());
        loop {
            tokio::select! {
                outcome = &mut work => return outcome,
                () = ticker.tick() => ticker.show(what),
            }
        }
    }

    pub fn json_line(&self, value: &impl Serialize) -> Result<()> {
        write_out(&(serde_json::to_string(value)? + "\n"))
    }

    /// For people, one field a line.
    pub fn object(&self, value: &impl Serialize) -> Result<()> {
        let tree = serde_json::to_value(value)?;
        self.show(&tree, || {
            let mut lines = String::new();
            outline(&tree, 0, &mut lines);
            lines
        })
    }

    pub fn table<T: Serialize, const N: usize>(
        &self,
        items: &[T],
        headers: [&str; N],
        row: impl Fn(&T) -> [String; N],
        if_empty: &str,
    ) -> Result<()> {
        self.show(&items, || match items.is_empty() {
            true => if_empty.into(),
            false => align(std::iter::once(headers.map(String::from)).chain(items.iter().map(row))),
        })
    }
}

/// A line on stderr that counts the seconds of a wait, and leaves no trace.
pub struct Ticker {
    since: Instant,
    next: Instant,
    width: usize,
}

impl Ticker {
    pub fn new() -> Self {
        let since = Instant::now();
        Self { since, next: since + TICK, width: 0 }
    }

    /// Cancel safe.
    pub async fn tick(&mut self) {
        tokio::time::sleep_until(self.next).await;
        self.next = Instant::now() + TICK;
    }

    pub fn show(&mut self, what: &str) {
        let line = format!("{what}… {} s", self.since.elapsed().as_secs());
        self.width = text::width(&line);
        let _ = write!(std::io::stderr(), "\r{line}");
    }

    /// Makes way for other output, and puts off the next tick.
    pub fn clear(&mut self) {
        self.next = Instant::now() + TICK;
        if let width @ 1.. = std::mem::take(&mut self.width) {
            let _ = write!(std::io::stderr(), "\r{:width$}\r", "");
        }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.clear();
    }
}

pub fn describe_route(route: &Route) -> String {
    match &*route.provider {
        OFFLINE => OFFLINE.into(),
        provider => format!("{provider} {}", route.model),
    }
}

fn align<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> String {
    let fitted = |row: [String; N]| -> [String; N] {
        std::array::from_fn(|column| match column + 1 == N {
            true => text::line(&row[column]).into_owned(),
            false => text::fit_name(&row[column], MAX_COLUMN),
        })
    };
    let rows: Vec<_> = rows.map(fitted).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let cells = rows.iter().map(|row| text::width(&row[column]));
        cells.max().unwrap_or(0)
    });
    let mut table = String::new();
    for row in &rows {
        for (cell, width) in row.iter().zip(widths) {
            let _ = write!(table, "{cell}{:1$}", "", width - text::width(cell) + 2);
        }
        table.truncate(table.trim_end_matches(' ').len());
        table.push('\n');
    }
    table
}

fn outline(value: &Value, indent: usize, lines: &mut String) {
    let fields: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, it)| (key.clone(), it)).collect(),
        Value::Array(items) => (1..).map(|n: u32| format!("{n}.")).zip(items).collect(),
        other => vec![(String::new(), other)],
    };
    let width = fields.iter().map(|(key, _)| key.len()).max().unwrap_or(0);
    for (key, value) in fields {
        let shown = match value {
            Value::Null => continue,
            Value::Array(items) if items.is_empty() => continue,
            Value::Object(fields) if fields.is_empty() => continue,
            Value::Array(_) | Value::Object(_) => {
                let _ = writeln!(lines, "{:indent$}{key}", "");
                outline(value, indent + 2, lines);
                continue;
            }
            Value::String(text) => text.replace('\n', &format!("\n{:1$}", "", indent + width + 2)),
            other => other.to_string(),
        };
        let _ = writeln!(lines, "{:indent$}{key:width$}  {shown}", "");
    }
}

/// Writes to stdout at once. If its reader has left, the error is one that [`report`] keeps quiet about.
pub fn write_out(text: &str) -> Result<()> {
    write_bytes(text.as_bytes())
}

pub fn write_bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    let written = stdout.write_all(bytes);
    written.and_then(|()| stdout.flush()).map_err(|cause| match cause.kind() {
        ErrorKind::BrokenPipe => Error::new(Code::Cancelled, "", ""),
        _ => cause.into(),
    })
}

pub fn report(error: &Error, json: bool) {
    let Error { message, hint, .. } = error;
    let _ = match json {
        _ if message.is_empty() => Ok(()),
        true => writeln!(std::io::stderr(), "{}", serde_json::json!({ "error": error })),
        false => writeln!(std::io::stderr(), "salaam: {}\n{}", text::clean(message), text::clean(hint)),
    };
}
