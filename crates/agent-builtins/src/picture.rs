//! Fits a picture to what providers take.

use std::io::{Cursor, Read};

use agent_protocol::Image;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};
use parking_lot::Mutex;

/// Anthropic refuses a longer side once a request holds many images, and no model sees more.
const MAX_SIDE: u32 = 2000;
const MAX_FILE_BYTES: u64 = 64 * 1024 * 1024;

/// A small file can decode to hundreds of megabytes, so only one picture is scaled at a time.
static SCALING: Mutex<()> = Mutex::new(());

/// Reads a PNG, JPEG, GIF or WebP picture, and scales it down if it has too many pixels or bytes.
/// That takes a moment, so async code should call it on a blocking thread.
///
/// The error is a clause that says why it cannot be shown.
#[doc(hidden)]
pub fn read_picture(source: impl Read) -> Result<Image, String> {
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("it is over the limit of {MAX_FILE_BYTES} bytes"));
    }
    let size = reader(&bytes).and_then(ImageReader::into_dimensions);
    let has_too_many_pixels = size.is_ok_and(|(width, height)| width.max(height) > MAX_SIDE);
    if has_too_many_pixels || bytes.len() > Image::MAX_BYTES {
        bytes = scale_down(&bytes)
            .map_err(|error| format!("it is too large, and cannot be scaled down: {error}"))?;
    }
    Image::from_bytes(&bytes).ok_or_else(|| "it is no PNG, JPEG, GIF or WebP picture".into())
}

fn reader(bytes: &[u8]) -> ImageResult<ImageReader<Cursor<&[u8]>>> {
    Ok(ImageReader::new(Cursor::new(bytes)).with_guessed_format()?)
}

fn scale_down(bytes: &[u8]) -> ImageResult<Vec<u8>> {
    let _alone = SCALING.lock();
    // Unlike a bare decoder, `decode` keeps to the library's limit of 512 MiB.
    let mut picture = reader(bytes)?.decode()?;
    if picture.width().max(picture.height()) > MAX_SIDE {
        picture = picture.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    // A camera notes which way is up in metadata, which the new file will not have.
    picture.apply_orientation(reader(bytes)?.into_decoder()?.orientation()?);
    // PNG keeps the text of a screenshot sharp. JPEG makes a photograph small enough.
    match encode(&picture, ImageFormat::Png)? {
        png if png.len() <= Image::MAX_BYTES => Ok(png),
        _ => encode(&picture.into_rgb8().into(), ImageFormat::Jpeg),
    }
}

fn encode(picture: &DynamicImage, format: ImageFormat) -> ImageResult<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    picture.write_to(&mut file, format)?;
    Ok(file.into_inner())
}
