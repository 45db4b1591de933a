//! The layer of a Fourier neural operator.

use luxel_core::{PadMode, Params, Result, State, Tensor, concat, ensure, stack};
use luxel_weight_init::Init;

use crate::leaf::{
    Declared, Leaf, expect_floats, expect_grid, forward_in_f32, leaf_layers, param, within_fan,
};

/// A periodic convolution that is learnt as a complex matrix for each low frequency (Li et al.,
/// 2021): y = irfft(weight · rfft(x)). It needs the feature `fft`.
///
/// With m modes along an axis, the frequencies k with |k| < m are kept and the others are dropped.
/// The same weights serve a grid of any size: one of n points keeps only those with |k| < n / 2.
///
/// - Input `[batch, in, ..space]`, with an axis for each number of modes; output
///   `[batch, out, ..space]`.
/// - Parameters: `weight`, which is `[out, in, m, 2]` in one dimension and
///   `[out, in, 2 m₁ − 1, m₂, 2]` in two. The last axis is `[re, im]`, and frequencies are in the
///   order of [`Tensor::rfft`], with the negative ones last. No bias and no state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::*;
/// let layer = SpectralConv::new(3, 5, [4, 4]);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// for side in [16, 25] {
///     let (y, _) = layer.apply(&Tensor::ones([2, 3, side, side], F32), &ps, &st)?;
///     assert_eq!(y.shape(), [2, 5, side, side]);
/// }
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SpectralConv {
    inputs: usize,
    outputs: usize,
    modes: Vec<usize>,
    init: Init,
}

impl SpectralConv {
    /// A layer between these numbers of channels, with so many modes along each spatial axis.
    pub fn new(inputs: usize, outputs: usize, modes: impl AsRef<[usize]>) -> Self {
        Self { inputs, outputs, modes: modes.as_ref().into(), init: within_fan(inputs) }
    }

    /// How to draw the weight's real and imaginary parts. By default they are uniform within
    /// 1 / √in.
    #[must_use]
    pub fn weight_init(self, init: Init) -> Self {
        Self { init, ..self }
    }
}

impl Leaf for SpectralConv {
    fn label(&self) -> String {
        format!("SpectralConv({} → {}, {:?})", self.inputs, self.outputs, self.modes)
    }

    fn check_options(&self) -> Result<()> {
        let has_modes = !self.modes.is_empty() && !self.modes.contains(&0);
        ensure!(has_modes, Config, "needs an axis, and a mode along each, got {:?}", self.modes);
        Ok(())
    }

    fn params(&self) -> Vec<Declared> {
        let mut shape = vec![self.outputs, self.inputs];
        if let Some((&last, others)) = self.modes.split_last() {
            shape.extend(others.iter().map(|m| m.saturating_mul(2).saturating_sub(1)));
            shape.extend([last, 2]);
        }
        vec![param("weight", shape, self.init.clone())]
    }

    fn forward(&self, x: &Tensor, ps: &Params, st: &mut State) -> Result<Tensor> {
        if x.dtype().is_half() {
            return forward_in_f32(self, x, ps, st);
        }
        let (shape, axes) = (x.shape(), self.modes.len());
        expect_grid(x, self.inputs, axes)?;
        expect_floats(x)?;
        // The Nyquist frequency is left out, since a grid cannot tell its phase.
        let space = &shape[2..];
        let kept: Vec<_> =
            self.modes.iter().zip(space).map(|(&m, n)| m.min(n.div_ceil(2))).collect();
        let product = mix(&truncated(x.rfft(axes), &kept), &truncated(ps["weight"].clone(), &kept));
        Ok(extended(product, space).irfft(space))
    }
}

leaf_layers!(SpectralConv);

/// The low frequencies of a spectrum `[_, _, ..frequencies, 2]`.
fn truncated(mut z: Tensor, modes: &[usize]) -> Tensor {
    let last = modes.len() + 1;
    z = z.slice(last, ..modes[last - 2]);
    for (axis, &m) in (2..last).zip(modes) {
        let len = z.shape()[axis];
        if len >= 2 * m {
            z = concat([z.slice(axis, ..m), z.slice(axis, len + 1 - m..)], axis);
        }
    }
    z
}

/// The whole spectrum for a grid, with zeros at the frequencies that `truncated` left out.
fn extended(mut z: Tensor, space: &[usize]) -> Tensor {
    let last = space.len() + 1;
    for (axis, &n) in (2..=last).zip(space) {
        let (len, mut widths) = (z.shape()[axis], vec![(0, 0); z.rank()]);
        let (positive, whole) = if axis == last { (len, n / 2 + 1) } else { (len.div_ceil(2), n) };
        widths[axis].1 = whole - len;
        let low = z.slice(axis, ..positive).pad(widths, PadMode::Constant(0.0));
        z = if positive == len { low } else { concat([low, z.slice(axis, positive..)], axis) };
    }
    z
}

/// A complex matrix product for each frequency, as one batch of real ones.
fn mix(z: &Tensor, weight: &Tensor) -> Tensor {
    let (batch, inputs, outputs) = (z.shape()[0], z.shape()[1], weight.shape()[0]);
    let count = z.shape()[2..z.rank() - 1].iter().product();
    let by_frequency = |x: &Tensor, rows: usize| {
        x.reshape([rows, inputs, count, 2]).permute([2, 3, 0, 1]).reshape([count, 2 * rows, inputs])
    };
    let products = by_frequency(z, batch).matmul(&by_frequency(weight, outputs).transpose());
    let products = products.reshape([count, 2, batch, 2, outputs]);
    let part = |of_z: usize, of_weight: usize| products.at(3, of_weight).at(1, of_z);
    let y = stack([part(0, 0) - part(1, 1), part(0, 1) + part(1, 0)], 0).permute([2, 3, 1, 0]);
    y.reshape([&[batch, outputs], &z.shape()[2..]].concat())
}
