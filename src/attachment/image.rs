//! Makes an image one that every provider takes. Its type comes from its bytes.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgb, RgbImage};

use crate::journal::Artifacts;
use crate::protocol::{Code, Error, Image, Result};

/// Anthropic's bound on a request with many images, and the tightest of any provider.
pub const MAX_SIDE: u32 = 2000;
/// Five million bytes once in base64.
pub const MAX_BYTES: usize = 3_750_000;
/// The largest file that is read as an image.
pub const MAX_SOURCE: u64 = 32 << 20;
const MAX_DECODED: u64 = 512 << 20;

pub struct Fitted {
    pub bytes: Vec<u8>,
    pub media_type: &'static str,
    pub width: u32,
    pub height: u32,
}

impl Fitted {
    pub(crate) fn store(self, artifacts: &Artifacts) -> Result<Image> {
        let Self { bytes, media_type, width, height } = self;
        Ok(Image {
            artifact: artifacts.put(&bytes)?,
            media_type: media_type.into(),
            width,
            height,
            size: bytes.len() as u64,
        })
    }
}

fn format_of(bytes: &[u8]) -> Option<ImageFormat> {
    image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled)
}

/// Whether these first bytes of a file are those of a PNG, JPEG, GIF or WebP.
pub fn is_image(bytes: &[u8]) -> bool {
    format_of(bytes).is_some()
}

/// Refuses a file that is too large to read as an image.
pub fn check_size(bytes: u64) -> Result<()> {
    if bytes <= MAX_SOURCE {
        return Ok(());
    }
    let message = format!("The image is larger than {} MiB", MAX_SOURCE >> 20);
    Err(Error::new(Code::TooLarge, message, "Scale it down first."))
}

/// Decodes the whole image, and changes its bytes only if a provider would refuse or misread them.
pub fn fit(bytes: Vec<u8>) -> Result<Fitted> {
    let format = format_of(&bytes).ok_or_else(|| refusal("it is not a PNG, JPEG, GIF or WebP"))?;
    let (mut image, orientation) = decode(&bytes, format).map_err(|cause| match cause {
        ImageError::Limits(_) => Error::new(
            Code::TooLarge,
            format!("The image has too many pixels: more than {} MiB of them", MAX_DECODED >> 20),
            "Scale it down first.",
        ),
        cause => refusal(cause),
    })?;
    if image.width() == 0 || image.height() == 0 {
        return Err(refusal("it has no pixels"));
    }
    // Not every provider takes a GIF, and none turns a photograph upright.
    let plain = format != ImageFormat::Gif && orientation == Orientation::NoTransforms;
    if plain && bytes.len() <= MAX_BYTES && image.width().max(image.height()) <= MAX_SIDE {
        return Ok(fitted(&image, bytes, format));
    }
    image.apply_orientation(orientation);
    encode(image, format != ImageFormat::Jpeg).map_err(refusal)
}

/// Fits the pixels that a clipboard holds.
pub fn fit_rgba(width: u32, height: u32, pixels: Vec<u8>) -> Result<Fitted> {
    let image = image::RgbaImage::from_raw(width, height, pixels);
    let image = image.ok_or_else(|| refusal("its pixels are incomplete"))?;
    encode(image.into(), true).map_err(refusal)
}

fn decode(bytes: &[u8], format: ImageFormat) -> Result<(DynamicImage, Orientation), ImageError> {
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(MAX_DECODED);
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((DynamicImage::from_decoder(decoder)?, orientation))
}

/// Screenshots stay lossless while they fit; past that, quality goes before size does.
fn encode(mut image: DynamicImage, mut lossless: bool) -> Result<Fitted, ImageError> {
    let mut side = MAX_SIDE;
    loop {
        if image.width().max(image.height()) > side {
            image = image.thumbnail(side, side);
        }
        let mut bytes = Vec::new();
        let format = if lossless {
            image.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
            ImageFormat::Png
        } else {
            let opaque = DynamicImage::from(on_white(&image));
            opaque.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, 85))?;
            ImageFormat::Jpeg
        };
        if bytes.len() <= MAX_BYTES {
            return Ok(fitted(&image, bytes, format));
        }
        if !std::mem::take(&mut lossless) {
            side = side * 3 / 4;
        }
    }
}

/// JPEG has no transparency, and dropping it would put dark strokes on black.
fn on_white(image: &DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.to_rgb8();
    }
    let source = image.to_rgba8();
    RgbImage::from_fn(source.width(), source.height(), |x, y| {
        let [red, green, blue, alpha] = source.get_pixel(x, y).0.map(u16::from);
        Rgb([red, green, blue].map(|part| (part * alpha / 255 + 255 - alpha) as u8))
    })
}

fn fitted(image: &DynamicImage, bytes: Vec<u8>, format: ImageFormat) -> Fitted {
    Fitted { bytes, media_type: format.to_mime_type(), width: image.width(), height: image.height() }
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::new(
        Code::InvalidInput,
        format!("The image cannot be read: {cause}"),
        "Save it again as a PNG or JPEG, or send the instruction without it.",
    )
}
