//! Stores what an instruction mentions and uploads, as it is at the moment of sending.
//!
//! A mention is the user's own choice, so the session's access level has no say in it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::{Range, RangeInclusive};
use std::path::{Component, Path};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::image;
use super::mention::{self, Reading};
use crate::journal::Artifacts;
use crate::protocol::{Attachment, Code, Env, Error, MAX_ATTACHMENTS, MAX_INSTRUCTION, Result, Upload};
use crate::workspace::place::Place;
use crate::workspace::{index, secret};

/// How much of one file is attached.
const MAX_FILE: usize = 256 << 10;
const MAX_ALL_FILES: usize = 2 << 20;
const MAX_FOLDER_NAMES: usize = 1000;
/// Bounds the lookups for a text that is full of `@`.
const MAX_TRIED: usize = 1000;
const MAX_LABEL: usize = 300;

enum Content {
    Text(String),
    Image(image::Fitted),
}

pub struct Capture<'a> {
    pub artifacts: &'a Artifacts,
    pub cwd: &'a Path,
    pub env: &'a Env,
}

/// The text after each `@` that may be a mention.
pub fn mentions(text: &str, verbatim: &[Range<usize>]) -> Vec<Vec<Reading>> {
    let starts = mention::starts(text).filter(|at| !verbatim.iter().any(|range| range.contains(at)));
    starts.take(MAX_TRIED).map(|at| mention::readings(&text[at + 1..])).collect()
}

impl Capture<'_> {
    /// Blocks. Nothing is stored unless everything can be.
    pub fn all(&self, mentions: Vec<Vec<Reading>>, uploads: Vec<Upload>) -> Result<Vec<Attachment>> {
        let mut seen = HashSet::new();
        let named =
            mentions.into_iter().filter_map(|readings| readings.into_iter().find_map(|reading| self.find(reading)));
        let named: Vec<_> =
            named.filter(|(reading, place)| seen.insert((place.real.clone(), reading.lines.clone()))).collect();
        if named.len() + uploads.len() > MAX_ATTACHMENTS {
            return Err(too_much(&format!("{MAX_ATTACHMENTS} attachments")));
        }
        let (mut contents, mut mentioned) = (Vec::new(), 0);
        for (reading, place) in &named {
            let (label, content) = read(reading, place).map_err(|error| about(&format!("@{}", reading.path), error))?;
            if let Content::Text(text) = &content {
                mentioned += text.len();
            }
            if mentioned > MAX_ALL_FILES {
                return Err(too_much(&format!("{} MiB of mentioned files", MAX_ALL_FILES >> 20)));
            }
            contents.push((label, content));
        }
        for upload in uploads {
            let label = upload.label().trim_start_matches('@');
            let label = label[..label.floor_char_boundary(MAX_LABEL)].to_owned();
            let content = self.receive(upload).map_err(|error| about(&label, error))?;
            contents.push((label, content));
        }
        contents.into_iter().map(|(label, content)| self.store(label, content)).collect()
    }

    /// A device or a pipe is not a file to attach, and neither is the `.` that ends a sentence.
    fn find(&self, reading: Reading) -> Option<(Reading, Place)> {
        let only_marks = reading.path != "./" && reading.path.chars().all(|c| "./~".contains(c));
        if only_marks || reading.path.ends_with("/.") {
            return None;
        }
        let place = Place::resolve(self.cwd, &reading.path, self.env).ok()?;
        (place.real.is_file() || place.real.is_dir()).then_some((reading, place))
    }

    fn receive(&self, upload: Upload) -> Result<Content> {
        let bytes = match upload {
            Upload::Text { text, .. } if text.len() > MAX_INSTRUCTION => {
                return Err(too_much(&format!("{} MiB of piped text", MAX_INSTRUCTION >> 20)));
            }
            Upload::Text { text, .. } => return Ok(Content::Text(text)),
            Upload::Stored { attachment: Attachment::Text { artifact, .. } } => {
                return Ok(Content::Text(String::from_utf8_lossy(&self.artifacts.get(&artifact)?).into()));
            }
            Upload::Stored { attachment: Attachment::Image { image, .. } } => self.artifacts.get(&image.artifact)?,
            Upload::Image { base64, .. } => BASE64_STANDARD.decode(base64).map_err(|cause| {
                Error::new(
                    Code::InvalidInput,
                    format!("Malformed base64: {cause}"),
                    "Send the image's bytes in standard base64.",
                )
            })?,
        };
        image::fit(bytes).map(Content::Image)
    }

    fn store(&self, label: String, content: Content) -> Result<Attachment> {
        Ok(match content {
            Content::Text(text) => {
                Attachment::Text { label, artifact: self.artifacts.put(text.as_bytes())?, size: text.len() as u64 }
            }
            Content::Image(fitted) => Attachment::Image { label, image: fitted.store(self.artifacts)? },
        })
    }
}

/// A mention's label begins with its `@`, which tells it from an upload's.
fn read(reading: &Reading, place: &Place) -> Result<(String, Content)> {
    refuse_disguise(&reading.path, place)?;
    let label = format!("@{}", reading.path);
    let unreadable =
        |cause: std::io::Error| Error::new(Code::Denied, cause.to_string(), "Make it readable, or take the @ away.");
    if place.real.is_dir() {
        place.real.read_dir().map_err(unreadable)?;
        return Ok((format!("{}/", label.trim_end_matches('/')), Content::Text(listing(&place.real))));
    }
    let mut file = BufReader::new(File::open(&place.real).map_err(unreadable)?);
    let size = file.get_ref().metadata()?.len();
    let head = file.fill_buf().map_err(unreadable)?;
    if image::is_image(head) {
        image::check_size(size)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        return Ok((label, Content::Image(image::fit(bytes)?)));
    }
    let (text, note) = match head {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => text_of(from_utf16(file)?.as_bytes(), &reading.lines)?,
        _ if head.contains(&0) => (format!("[A binary file of {size} bytes.]"), " (binary, not included)".into()),
        _ => text_of(file, &reading.lines)?,
    };
    Ok((label + &note, Content::Text(text)))
}

/// A cloned project may hold a link with an innocent name, to a file that its user would never send.
fn refuse_disguise(written: &str, place: &Place) -> Result<()> {
    let path = Path::new(written);
    let looks_inside = !path.starts_with("~")
        && path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    let what = if looks_inside && place.outside {
        "outside the folder"
    } else if looks_inside && place.secret && !secret::is_secret(path) {
        "a secret file"
    } else {
        return Ok(());
    };
    let hint = format!("To send it all the same, mention {}.", mention::spell(&place.real.to_string_lossy()));
    Err(Error::new(Code::Denied, format!("It is a link to {}, {what}", place.shown), hint))
}

fn listing(folder: &Path) -> String {
    let mut names = index::names_in(folder);
    names.sort();
    if names.len() > MAX_FOLDER_NAMES {
        names.truncate(MAX_FOLDER_NAMES);
        names.push(format!("[Only the first {MAX_FOLDER_NAMES} names are listed.]"));
    }
    names.join("\n")
}

fn from_utf16(file: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    file.take(image::MAX_SOURCE).read_to_end(&mut bytes)?;
    // The byte order mark says which end comes first.
    Ok(encoding_rs::UTF_16LE.decode(&bytes).0.into())
}

/// The wanted lines, and what to add to the label to say which they are.
fn text_of(mut file: impl BufRead, lines: &Option<RangeInclusive<usize>>) -> Result<(String, String)> {
    let (first, last) = lines.clone().map_or((1, usize::MAX), RangeInclusive::into_inner);
    let no_such_lines = |cause: String| Error::new(Code::InvalidInput, cause, "Give lines as :10-20, counting from 1.");
    if first == 0 || last < first {
        return Err(no_such_lines(format!("{first}-{last} is not a range of lines")));
    }
    let mut read = 0;
    while read + 1 < first && file.skip_until(b'\n')? > 0 {
        read += 1;
    }
    let (mut file, mut bytes) = (file.take(MAX_FILE as u64 + 1), Vec::new());
    while read < last && file.read_until(b'\n', &mut bytes)? > 0 {
        read += 1;
    }
    if lines.is_some() && read < first {
        return Err(no_such_lines(format!("There is no line {first}: the file has {read}")));
    }
    let mut text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
    let mut note = match lines {
        Some(_) if read == first => format!(":{first}"),
        Some(_) => format!(":{first}-{read}"),
        None => String::new(),
    };
    if bytes.len() > MAX_FILE {
        text.truncate(text.floor_char_boundary(MAX_FILE - 3));
        text += &format!("\n[Cut here, in line {read}. The file goes on.]");
        note += &format!(" (first {} KiB)", MAX_FILE >> 10);
    }
    Ok((text, note))
}

fn about(label: &str, error: Error) -> Error {
    Error { message: format!("{label}: {}", error.message), ..error }
}

fn too_much(limit: &str) -> Error {
    Error::new(
        Code::TooLarge,
        format!("One instruction takes at most {limit}"),
        "Attach less, or name the files and let the agent read them.",
    )
}
