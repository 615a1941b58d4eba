//! Images on the client's machine, read so that they can travel as bytes.

use std::io::Read;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use salaam::attachment::image;
use salaam::protocol::{Code, Env, Error, MAX_ATTACHMENTS, MAX_UPLOADS, Result, Upload};

/// Text longer than this is not a list of dropped files.
const MAX_DROP: usize = 32 << 10;

pub fn upload(label: String, bytes: &[u8]) -> Upload {
    Upload::Image { label, base64: BASE64_STANDARD.encode(bytes) }
}

/// Image files, each under its own name.
pub fn images(paths: &[PathBuf]) -> Result<Vec<Upload>> {
    let mut uploads = Vec::new();
    for path in paths {
        uploads.push(upload(name(path), &read(path)?));
        check_room(&uploads)?;
    }
    Ok(uploads)
}

/// Refuses more than one instruction can carry.
pub fn check_room<'a>(uploads: impl IntoIterator<Item = &'a Upload>) -> Result<()> {
    let sizes: Vec<usize> = uploads.into_iter().map(Upload::size).collect();
    if sizes.len() <= MAX_ATTACHMENTS && sizes.iter().sum::<usize>() <= MAX_UPLOADS {
        return Ok(());
    }
    let message = format!("One instruction takes {MAX_ATTACHMENTS} images and {} MiB", MAX_UPLOADS >> 20);
    Err(Error::new(Code::TooLarge, message, "Send some first, then the rest."))
}

/// Whether a line is a `!command`. A Markdown image is not.
pub fn is_command(line: &str) -> bool {
    line.starts_with('!') && !line.starts_with("![")
}

pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// An image file's bytes, scaled here only if they are too many to send; the service checks the rest.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |cause: std::io::Error| Error::new(Code::NotFound, cause.to_string(), "Check the image's path.");
    let read = || {
        image::check_size(path.metadata().map_err(unreadable)?.len())?;
        let bytes = head(path, image::MAX_SOURCE).map_err(unreadable)?;
        if image::is_image(&bytes) && bytes.len() <= image::MAX_BYTES {
            return Ok(bytes);
        }
        Ok(image::fit(bytes)?.bytes)
    };
    read().map_err(|error: Error| Error { message: format!("{}: {}", path.display(), error.message), ..error })
}

fn head(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn is_image_file(path: &Path) -> bool {
    path.is_file() && head(path, 16).is_ok_and(|bytes| image::is_image(&bytes))
}

/// The image that a dropped word names. Terminals drop whole paths, so a bare name stays text.
fn image_at(word: &str) -> Option<PathBuf> {
    let path = if word.starts_with("file://") {
        url::Url::parse(word).ok()?.to_file_path().ok()?
    } else if word.starts_with("~/") {
        Env::current().expand_home(word)
    } else {
        word.starts_with('/').then(|| word.into())?
    };
    is_image_file(&path).then_some(path)
}

/// The images that `text` names, if it is nothing but their paths: plain, quoted, escaped or as URLs.
pub fn only_paths(text: &str) -> Option<Vec<PathBuf>> {
    let text = text.trim();
    if text.is_empty() || text.len() > MAX_DROP {
        return None;
    }
    let a_line_each: Option<Vec<_>> = text.lines().map(|line| image_at(line.trim())).collect();
    a_line_each.or_else(|| {
        shlex::split(text)?
            .iter()
            .map(|word| image_at(word))
            .collect::<Option<Vec<_>>>()
            .filter(|paths| !paths.is_empty())
    })
}

/// The images whose paths were dropped anywhere in a line of prose.
pub fn dropped(line: &str) -> Result<Vec<Upload>> {
    if is_command(line) {
        return Ok(Vec::new());
    }
    images(&only_paths(line).unwrap_or_else(|| paths_within(line)))
}

fn paths_within(text: &str) -> Vec<PathBuf> {
    let text = &text[..text.floor_char_boundary(MAX_DROP)];
    // Each word is lexed alone, so that an apostrophe in the prose opens no quotation.
    let starts = text.match_indices(char::is_whitespace).map(|(at, space)| at + space.len());
    let rests = std::iter::once(0).chain(starts).map(|at| &text[at..]);
    let is_path = |rest: &&str| {
        ["/", "~/", "file://"].iter().any(|start| rest.trim_start_matches(['\'', '"']).starts_with(start))
    };
    rests.filter(is_path).filter_map(|rest| image_at(&shlex::Shlex::new(rest).next()?)).collect()
}
