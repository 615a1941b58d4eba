//! `read`: a page of a text file, or an image.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read as _};

use schemars::JsonSchema;
use serde::Deserialize;

use super::walk::{self, counted, shortened};
use super::{Call, Tool};
use crate::attachment::image;
use crate::journal::Artifacts;
use crate::protocol::{Code, Error, Image, Result, ToolOutput};
use crate::workspace::place::{self, Place};

const MAX_LINES: usize = 2000;
const MAX_PAGE_BYTES: usize = 64 << 10;
const MAX_LINE_BYTES: usize = 4000;
/// Past this size, a file's remaining lines are not counted.
const MAX_COUNTED_BYTES: u64 = 16 << 20;

#[derive(Deserialize, JsonSchema)]
pub struct Read {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Most lines
    limit: Option<usize>,
}

impl Tool for Read {
    const NAME: &str = "read";
    const DESCRIPTION: &str = "Read a text file, up to 2000 lines at a time, each after its number and a tab. Also shows a PNG, JPEG, GIF or WebP image.";
    const PARALLEL: bool = true;
    const CLIP: bool = false;

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        let place = walk::permitted(call, &self.path).await?;
        let (real, artifacts) = (place.real.clone(), call.journal.artifacts.clone());
        let (output, goes_on) = tokio::task::spawn_blocking(move || self.open(&place, &artifacts)).await??;
        if !goes_on {
            call.saw(&real).await;
        }
        Ok(output)
    }
}

impl Read {
    /// Also says whether the file goes on after this page.
    fn open(&self, place: &Place, artifacts: &Artifacts) -> Result<(ToolOutput, bool)> {
        let failed = walk::unreadable(place);
        let refusal =
            |problem: &str, hint: &str| Error::new(Code::InvalidInput, format!("{} {problem}", place.shown), hint);
        let file = place::open(&place.real).map_err(&failed)?;
        let metadata = file.metadata().map_err(&failed)?;
        if metadata.is_dir() {
            return Err(refusal("is a folder", "Use list to see what it holds."));
        } else if !metadata.is_file() {
            return Err(refusal("is a pipe or a device", "Only regular files can be read."));
        }
        let mut reader = BufReader::new(file);
        let start = reader.fill_buf().map_err(&failed)?;
        let is_utf16 = start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff");
        if image::is_image(start) {
            if metadata.len() > image::MAX_SOURCE {
                return Err(refusal(
                    &format!("is an image of over {} MiB", image::MAX_SOURCE >> 20),
                    "Read a smaller copy.",
                ));
            }
            return Ok((picture(place, reader, artifacts)?, false));
        } else if is_utf16 {
            return Err(refusal("is UTF-16 text", "Use search on it, or convert it with iconv."));
        } else if start.contains(&0) {
            return Err(refusal(
                &format!("is a binary file of {} bytes", metadata.len()),
                "Inspect it with a command.",
            ));
        } else if start.starts_with(b"\xef\xbb\xbf") {
            reader.consume(3);
        }
        self.page(reader, metadata.len() <= MAX_COUNTED_BYTES).map_err(failed)
    }

    fn page(&self, mut reader: impl BufRead, count_rest: bool) -> io::Result<(ToolOutput, bool)> {
        let first = self.offset.unwrap_or(1).max(1);
        let limit = self.limit.filter(|limit| *limit > 0).unwrap_or(MAX_LINES).min(MAX_LINES);
        let mut last = skip_lines(&mut reader, first - 1)?;
        let (mut text, mut line, mut shown) = (String::new(), Vec::new(), 0);
        while shown < limit && text.len() < MAX_PAGE_BYTES {
            line.clear();
            if reader.by_ref().take(MAX_LINE_BYTES as u64 + 4).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            if !line.ends_with(b"\n") {
                reader.skip_until(b'\n')?;
            }
            (last, shown) = (last + 1, shown + 1);
            let content = shortened(String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']), MAX_LINE_BYTES);
            text.push_str(&format!("{last}\t{content}\n"));
        }
        let goes_on = !reader.fill_buf()?.is_empty();
        if last == 0 {
            text.push_str("[The file is empty.]");
        } else if shown == 0 {
            text = format!("[The file has only {}.]", counted(last, "line", "lines"));
        } else if goes_on {
            let total =
                if count_rest { format!(" of {}", last + skip_lines(&mut reader, usize::MAX)?) } else { String::new() };
            text.push_str(&format!("[Lines {first}-{last}{total}. Go on with offset {}.]", last + 1));
        }
        Ok((ToolOutput::new(text, counted(shown, "line", "lines")), goes_on))
    }
}

fn skip_lines(reader: &mut impl BufRead, most: usize) -> io::Result<usize> {
    let mut skipped = 0;
    while skipped < most && reader.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    Ok(skipped)
}

fn picture(place: &Place, reader: BufReader<File>, artifacts: &Artifacts) -> Result<ToolOutput> {
    let mut bytes = Vec::new();
    reader.take(image::MAX_SOURCE).read_to_end(&mut bytes).map_err(walk::unreadable(place))?;
    let image = stored_image(bytes, artifacts)?;
    let size = format!("{}×{}", image.width, image.height);
    Ok(ToolOutput {
        images: vec![image],
        ..ToolOutput::new(format!("The image {}, shown at {size}.", place.shown), size)
    })
}

pub(super) fn stored_image(bytes: Vec<u8>, artifacts: &Artifacts) -> Result<Image> {
    let fitted = image::fit(bytes)
        .map_err(|error| Error { hint: "Tell the user that the image is damaged.".into(), ..error })?;
    fitted.store(artifacts)
}
