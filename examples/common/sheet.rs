//! Small images, laid out in rows and columns.

use std::error::Error;
use std::path::Path;

use image::RgbImage;
use luxel::prelude::{PadMode, Tensor, U8};

/// Each pixel becomes a square with this side.
const ZOOM: usize = 2;

/// Takes `[rows, columns, channels, height, width]`, with 1 or 3 channels of values from 0 to 1.
pub fn save(path: &Path, images: &Tensor) -> Result<(), Box<dyn Error>> {
    let framed = images.pad([(0, 0), (0, 0), (0, 0), (1, 1), (1, 1)], PadMode::Constant(0.5));
    let [rows, columns, _, height, width] = framed.dims();
    let colours = framed.broadcast_to([rows, columns, 3, height, width]);
    let pixels = colours.permute([0, 3, 1, 4, 2]).reshape([rows * height, columns * width, 3]);
    let bytes = (255.0 * pixels).round().cast(U8).repeat(0, ZOOM).repeat(1, ZOOM);
    let [height, width, _] = bytes.dims();
    let picture = RgbImage::from_raw(width as u32, height as u32, bytes.to_vec()?);
    Ok(picture.expect("there are three bytes for each pixel").save(path)?)
}
