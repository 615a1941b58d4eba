//! Images to attach, and the images that a request holds.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ImageFormat, RgbImage};

use super::{Request, Value};

fn encode(image: &RgbImage, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Vec::new();
    image.write_to(&mut Cursor::new(&mut bytes), format).unwrap();
    bytes
}

/// One shade of grey.
pub fn plain(width: u32, height: u32, shade: u8, format: ImageFormat) -> Vec<u8> {
    let pixels = vec![shade; (width * height * 3) as usize];
    encode(&RgbImage::from_raw(width, height, pixels).unwrap(), format)
}

pub fn png(width: u32, height: u32) -> Vec<u8> {
    plain(width, height, 200, ImageFormat::Png)
}

/// A PNG that does not compress: three bytes a pixel.
pub fn noise(width: u32, height: u32) -> Vec<u8> {
    let mut state = 1u64;
    let mut pixels = Vec::new();
    while pixels.len() < (width * height * 3) as usize {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        pixels.extend_from_slice(&state.to_le_bytes());
    }
    pixels.truncate((width * height * 3) as usize);
    encode(&RgbImage::from_raw(width, height, pixels).unwrap(), ImageFormat::Png)
}

#[derive(Debug)]
pub struct Sent {
    pub media_type: String,
    pub size: (u32, u32),
    pub base64_length: usize,
}

/// Checks that each image is of the type that the request says.
pub fn sent(request: &Request) -> Vec<Sent> {
    let messages = super::items(&request.body["messages"]).iter();
    let pieces = messages.flat_map(|message| message["content"].as_array().into_iter().flatten());
    let sent = |piece: &Value| {
        let source = &piece["source"];
        let (media_type, data) = match piece["image_url"]["url"].as_str() {
            Some(url) => url.strip_prefix("data:")?.split_once(";base64,")?,
            None => (source["media_type"].as_str()?, source["data"].as_str()?),
        };
        let bytes = BASE64_STANDARD.decode(data).unwrap();
        let format = ImageFormat::from_mime_type(media_type).unwrap();
        let reader = image::ImageReader::with_format(Cursor::new(bytes), format);
        Some(Sent { media_type: media_type.into(), size: reader.into_dimensions().unwrap(), base64_length: data.len() })
    };
    pieces.filter_map(sent).collect()
}

pub fn sizes(request: &Request) -> Vec<(u32, u32)> {
    sent(request).iter().map(|image| image.size).collect()
}
