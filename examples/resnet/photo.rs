//! Preparing a photograph as timm does for `resnet18.a1_in1k`.

use std::path::Path;

use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, RgbImage};
use luxel::prelude::*;

const CROP: u32 = 224;
/// The crop takes 95% of the shorter side.
const SHORTER_SIDE: u32 = CROP * 100 / 95;
/// A thin strip would take gigabytes once its shorter side is enlarged.
const MAX_ASPECT_RATIO: u32 = 100;
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// A JPEG or PNG file as a batch of one, `[1, 3, 224, 224]`.
pub fn read(path: &Path) -> Result<Tensor> {
    let refuse = |cause: String| Error::new(ErrorKind::Format, format!("{path:?}: {cause}"));
    let photo = decode(path).map_err(|error| refuse(error.to_string()))?;
    let (width, height) = photo.dimensions();
    if width.max(height) / MAX_ASPECT_RATIO >= width.min(height) {
        return Err(refuse(format!("{width}×{height} pixels are too narrow a strip")));
    }
    let pixels = Tensor::from_vec(centre(&photo).into_raw(), [CROP as usize, CROP as usize, 3])?;
    let normal = (pixels.cast(F32) / 255.0 - Tensor::from(MEAN)) / Tensor::from(DEVIATION);
    Ok(normal.permute([2, 0, 1]).unsqueeze(0))
}

/// The pixels, upright even if the camera was held sideways.
fn decode(path: &Path) -> ImageResult<RgbImage> {
    let open = || ImageReader::open(path)?.with_guessed_format();
    let orientation = open()?.into_decoder()?.orientation()?;
    let mut photo: DynamicImage = open()?.decode()?;
    photo.apply_orientation(orientation);
    Ok(photo.into_rgb8())
}

fn centre(photo: &RgbImage) -> RgbImage {
    let shorter = u64::from(photo.width().min(photo.height()));
    let [width, height] = [photo.width(), photo.height()]
        .map(|side| (u64::from(side) * u64::from(SHORTER_SIDE) / shorter) as u32);
    // Catmull-Rom is the cubic that Pillow calls bicubic.
    let scaled = imageops::resize(photo, width, height, FilterType::CatmullRom);
    let margin = |side: u32| (f64::from(side - CROP) / 2.0).round_ties_even() as u32;
    imageops::crop_imm(&scaled, margin(width), margin(height), CROP, CROP).to_image()
}
