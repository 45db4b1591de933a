//! Convolutions, and layers that resize images.

mod forward;
mod resize;
mod resize_kernel;
#[cfg(feature = "fft")]
mod spectral;
mod transpose;

pub use forward::Conv;
use luxel_core::{Result, Tensor, ensure};
pub use resize::{Interpolation, PixelShuffle, Upsample};
#[cfg(feature = "fft")]
pub use spectral::SpectralConv;
pub use transpose::ConvTranspose;

use crate::Window;
use crate::leaf::expect_floats;

/// The builder methods of a layer that has fields `groups` and `flips_kernel`.
macro_rules! filter_options {
    () => {
        /// Splits the channels into this many groups, each convolved on its own.
        #[must_use]
        pub fn groups(self, groups: usize) -> Self {
            Self { groups, ..self }
        }

        /// Flips the kernel, for convolution in the mathematical sense, as in Lux.
        #[must_use]
        pub fn true_convolution(self) -> Self {
            Self { flips_kernel: true, ..self }
        }
    };
}
use filter_options;

fn check_groups([inputs, outputs, groups]: [usize; 3]) -> Result<()> {
    let divides = groups > 0 && inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups);
    ensure!(
        divides,
        Config,
        "{groups} groups do not divide {inputs} input and {outputs} output channels"
    );
    Ok(())
}

fn check_image(x: &Tensor, inputs: usize, window: &Window) -> Result<()> {
    let (shape, dimensions) = (x.shape(), window.axes()?.len());
    ensure!(
        shape.len() == dimensions + 2 && shape[1] == inputs,
        Shape,
        "expected an input of shape [batch, {inputs}, {}], got {shape:?}",
        ["length", "height, width", "depth, height, width"][dimensions - 1]
    );
    expect_floats(x)
}

fn flipped_if(is_flipped: bool, weight: &Tensor) -> Tensor {
    if is_flipped { weight.flip((2..weight.rank()).collect::<Vec<_>>()) } else { weight.clone() }
}
