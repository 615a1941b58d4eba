//! A Markdown file and its front matter.

use std::io::{self, Read};
use std::path::Path;

use crate::workspace::place;

pub const MAX_BYTES: usize = 128 << 10;

pub struct Document {
    /// Each top-level key, with the lines of its value.
    fields: Vec<(String, Vec<String>)>,
    pub body: String,
    /// Why the text is not all that the file says.
    pub problem: Option<String>,
}

impl Document {
    pub fn read(real: &Path) -> Self {
        let mut bytes = Vec::new();
        let read = place::open(real).and_then(|file| match file.metadata()?.is_file() {
            true => file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes),
            false => Err(io::Error::other("not a regular file")),
        });
        let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
        let problem = match read {
            Err(cause) => Some(format!("it cannot be read: {cause}")),
            Ok(size) if size > MAX_BYTES => Some(format!("it is longer than {} KiB", MAX_BYTES >> 10)),
            Ok(_) => (is_garbled || text.contains('\0')).then(|| "it is not saved as UTF-8".into()),
        };
        Self { problem, ..Self::parse(&text.replace("\r\n", "\n").replace('\r', "\n")) }
    }

    /// Front matter as people write it is often not YAML (`argument-hint: [a] [b]`, `description: Use when: x`), and
    /// other agents take it all the same. So it is read a key at a time.
    fn parse(text: &str) -> Self {
        let mut lines = text.trim_start().split_inclusive('\n');
        let mut fields: Vec<(String, Vec<String>)> = Vec::new();
        if lines.next().is_some_and(|line| line.trim_end() == "---") {
            while let Some(line) = lines.next() {
                let is_key =
                    |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
                match (line.split_once(':').filter(|(key, _)| is_key(key.trim_end())), fields.last_mut()) {
                    _ if line.trim_end() == "---" => {
                        return Self { fields, body: lines.collect::<String>().trim().into(), problem: None };
                    }
                    _ if line.trim().is_empty() || line.starts_with('#') => {}
                    (Some((key, value)), _) => {
                        fields.push((key.trim_end().to_lowercase().replace('_', "-"), vec![value.trim().into()]))
                    }
                    (None, Some((_, value))) => value.push(line.trim().into()),
                    (None, None) => break,
                }
            }
        }
        Self { fields: Vec::new(), body: text.trim().into(), problem: None }
    }

    fn lines(&self, key: &str) -> impl Iterator<Item = &str> {
        let field = self.fields.iter().find(|(name, _)| name == key);
        let is_block_mark = |line: &str| line.starts_with(['|', '>']) && line.len() <= 3;
        field
            .into_iter()
            .flat_map(|(_, lines)| lines)
            .map(String::as_str)
            .skip_while(move |line| line.is_empty() || is_block_mark(line))
    }

    /// A value on one line.
    pub fn text(&self, key: &str) -> Option<String> {
        Some(unquoted(&self.lines(key).collect::<Vec<_>>().join(" "))).filter(|text| !text.is_empty())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.text(key)?.split_whitespace().next()?.to_lowercase().parse().ok()
    }

    /// Items after dashes, or between commas. A comma within braces belongs to a glob.
    pub fn list(&self, key: &str) -> Vec<String> {
        let mut depth = 0;
        let mut separates = move |c: char| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && depth == 0
        };
        let mut items = Vec::new();
        for line in self.lines(key) {
            let line = line.trim_start_matches(['-', '[', ' ']).trim_end_matches(']');
            items.extend(line.split(&mut separates).map(|item| item.trim().trim_matches(['"', '\'']).to_owned()));
        }
        items.retain(|item| !item.is_empty());
        items
    }
}

fn unquoted(value: &str) -> String {
    let within = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    match (within('"'), within('\'')) {
        (Some(text), _) => serde_json::from_str(value).unwrap_or_else(|_| text.into()),
        (_, Some(text)) => text.replace("''", "'"),
        _ => value.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_matter_need_not_be_valid_yaml() {
        let document = Document::parse(
            "\n--- \nName: 'it''s'\ndescription: >-\n  Use when: one\n  or two\nargument-hint: [a] [b]\nuser_invocable: False # no\n\
             paths:\n  - \"src/*.{ts,tsx}\"\n  - a, b\n---\nBody\n---\n",
        );
        let texts = ["name", "description", "argument-hint"].map(|key| document.text(key).unwrap());
        assert_eq!(texts, ["it's", "Use when: one or two", "[a] [b]"]);
        assert_eq!(document.flag("user-invocable"), Some(false));
        assert_eq!(document.list("paths"), ["src/*.{ts,tsx}", "a", "b"]);
        assert_eq!(document.body, "Body\n---");
    }

    #[test]
    fn a_rule_at_the_top_is_not_front_matter() {
        for text in ["---\nSome words\n---\nmore", "---\nNote: never closed"] {
            assert_eq!(Document::parse(text).body, text);
        }
    }
}
