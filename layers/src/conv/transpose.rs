//! The transposed convolution.

use std::sync::Arc;

use luxel_core::internal::{Composite, ConvOptions, Primitive, Shape, WindowAxis, apply, named};
use luxel_core::{PadMode, Params, Result, State, Tensor, ensure};

use super::{check_groups, check_image, filter_options, flipped_if};
use crate::affine::{Affine, affine_options};
use crate::functional::bias_activation;
use crate::leaf::{Declared, Leaf, leaf_layers};
use crate::window::window_options;
use crate::{PerAxis, Window};

/// The adjoint of [`Conv`](crate::Conv), then a bias and an activation.
///
/// - Input `[batch, in, ..space]`; output `[batch, out, ..]`, where an axis of length n becomes
///   (n − 1) · stride + dilation · (kernel − 1) + 1 − padding + output padding.
/// - Parameters: `weight` `[in, out / groups, ..kernel]` and `bias` `[out]`. The fan-in of their
///   defaults is in / groups times the kernel's size. No state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = ConvTranspose::new(8, 3, [4, 4]).stride(2).padding(1);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([1, 8, 7, 5], F32), &ps, &st)?;
/// assert_eq!(y.shape(), [1, 3, 14, 10]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ConvTranspose {
    inputs: usize,
    outputs: usize,
    window: Window,
    output_padding: PerAxis,
    groups: usize,
    flips_kernel: bool,
    affine: Affine,
}

impl ConvTranspose {
    /// A layer between these numbers of channels, with a stride of 1, a bias, and no padding or
    /// activation.
    pub fn new(inputs: usize, outputs: usize, kernel: impl AsRef<[usize]>) -> Self {
        Self {
            inputs,
            outputs,
            window: Window::new(kernel),
            output_padding: 0.into(),
            groups: 1,
            flips_kernel: false,
            affine: Affine::default(),
        }
    }

    window_options!();
    affine_options!();
    filter_options!();

    /// Lengthens each axis at its end, by less than the stride or the dilation.
    #[must_use]
    pub fn output_padding(self, padding: impl Into<PerAxis>) -> Self {
        Self { output_padding: padding.into(), ..self }
    }
}

impl Leaf for ConvTranspose {
    fn label(&self) -> String {
        format!("ConvTranspose({} → {}, {:?})", self.inputs, self.outputs, self.window.kernel())
    }

    fn params(&self) -> Vec<Declared> {
        let (kernel, groups) = (self.window.kernel(), self.groups.max(1));
        let fan_in = self.inputs / groups * kernel.iter().product::<usize>();
        self.affine.params(
            &[&[self.inputs, self.outputs / groups], kernel].concat(),
            self.outputs,
            fan_in,
        )
    }

    fn check_options(&self) -> Result<()> {
        check_groups([self.inputs, self.outputs, self.groups])
    }

    fn forward(&self, x: &Tensor, ps: &Params, _: &mut State) -> Result<Tensor> {
        check_image(x, self.inputs, &self.window)?;
        let (axes, extra) =
            (self.window.axes()?, self.output_padding.for_rank(x.rank() - 2, "output padding")?);
        let mut space = Shape::new();
        for ((axis, &len), &extra) in axes.iter().zip(&x.shape()[2..]).zip(&extra) {
            ensure!(
                extra < axis.stride.max(axis.dilation),
                Config,
                "the output padding must be below the stride or the dilation, got {extra}"
            );
            let whole = len
                .saturating_sub(1)
                .saturating_mul(axis.stride)
                .saturating_add(axis.dilation * (axis.kernel - 1) + 1);
            ensure!(
                len > 0 && whole.saturating_add(extra) > axis.before + axis.after,
                Shape,
                "with padding ({}, {}), nothing is left of shape {:?}",
                axis.before,
                axis.after,
                x.shape()
            );
            space.push(whole);
        }
        // Without padding, every window lies within the result.
        let options = Arc::new(ConvOptions {
            window: self.window.clone().padding(0).axes()?,
            groups: self.groups,
        });
        let weight = flipped_if(self.flips_kernel, &ps["weight"]);
        let whole = apply(Primitive::ConvInputGradient { options, space }, &[x, &weight])?;
        let widths: Vec<_> = [0, 0].iter().chain(&extra).map(|&extra| (0, extra)).collect();
        let crop = |y: Tensor, (index, axis): (usize, &WindowAxis)| {
            y.slice(index, axis.before..y.shape()[index] - axis.after)
        };
        let y = (2..).zip(axes.iter()).fold(whole.pad(widths, PadMode::Constant(0.0)), crop);
        let y = named(y, || {
            let options = Arc::new(ConvOptions { window: axes, groups: self.groups });
            Some((Composite::ConvTranspose(options), vec![x.clone(), weight]))
        });
        bias_activation(y, self.affine.bias(ps), 1, &self.affine.activation)
    }
}

leaf_layers!(ConvTranspose);
