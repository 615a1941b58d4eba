//! The clipboard of the machine that the person sits at.

use std::path::PathBuf;

use arboard::Clipboard;
use crossterm::clipboard::CopyToClipboard;
use parking_lot::Mutex;
use salaam::attachment::image;
use salaam::protocol::{Code, Error, Result};

/// On X11 and Wayland, copied text lasts only as long as its owner does.
static OWNER: Mutex<Option<Clipboard>> = Mutex::new(None);

pub enum Content {
    Image(Vec<u8>),
    ImageFiles(Vec<PathBuf>),
    Text(String),
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}

/// Over SSH, only a forwarded display leads to the person's own clipboard.
fn is_within_reach() -> bool {
    if cfg!(target_os = "macos") { !is_set("SSH_CONNECTION") } else { is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") }
}

fn with_clipboard<T>(act: impl FnOnce(&mut Clipboard) -> T) -> Option<T> {
    let mut owner = OWNER.lock();
    if owner.is_none() && is_within_reach() {
        *owner = Clipboard::new().ok();
    }
    owner.as_mut().map(act)
}

pub fn is_available() -> bool {
    with_clipboard(|_| ()).is_some()
}

/// Copies to the system's clipboard or, where there is none, asks the terminal to (OSC 52).
pub fn copy(text: &str) -> Result<()> {
    let local = !is_set("SSH_CONNECTION") && with_clipboard(|clipboard| clipboard.set_text(text).is_ok()) == Some(true);
    if !local {
        crossterm::execute!(std::io::stdout(), CopyToClipboard::to_clipboard_from(text))?;
    }
    Ok(())
}

pub fn paste() -> Result<Content> {
    with_clipboard(read).unwrap_or_else(|| {
        Err(Error::new(
            Code::InvalidState,
            "No clipboard is within reach",
            "Paste text with the terminal's own key. For an image, paste its path, or run salaam --host HOST from your own machine.",
        ))
    })
}

fn read(clipboard: &mut Clipboard) -> Result<Content> {
    // The Finder offers a copied file's icon as an image. xclip answers every question with what it holds,
    // and hangs if that is a large image and the question was another.
    let readers = match cfg!(target_os = "macos") {
        true => [image_files, pixels],
        false => [pixels, image_files],
    };
    if let Some(content) = readers.iter().find_map(|reader| reader(clipboard)) {
        return content;
    }
    clipboard.get_text().map(Content::Text).map_err(|_| {
        Error::new(Code::NotFound, "The clipboard gave no image or text", "Copy it again, or drop the file here.")
    })
}

fn image_files(clipboard: &mut Clipboard) -> Option<Result<Content>> {
    let mut files = clipboard.get().file_list().ok()?;
    files.retain(|path| crate::attach::is_image_file(path));
    (!files.is_empty()).then_some(Ok(Content::ImageFiles(files)))
}

fn pixels(clipboard: &mut Clipboard) -> Option<Result<Content>> {
    let held = clipboard.get_image().ok()?;
    let fitted = image::fit_rgba(held.width as u32, held.height as u32, held.bytes.into_owned());
    Some(fitted.map(|fitted| Content::Image(fitted.bytes)))
}
