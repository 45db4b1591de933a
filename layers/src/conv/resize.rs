//! Layers that change an image's size without convolving it.

use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Params, Result, State, Tensor, ensure};

use super::resize_kernel;
use crate::PerAxis;
use crate::leaf::{Leaf, expect_space, leaf_layers};

/// Where output i of m reads an axis of length n.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// At ⌊i · n / m⌋.
    #[default]
    Nearest,
    /// Linearly, at (i + ½) · n / m − ½.
    Linear,
    /// Linearly, at i · (n − 1) / (m − 1): PyTorch's `align_corners`.
    LinearAligned,
}

/// Resizes each spatial axis, of which there may be any number.
///
/// Input `[batch, channels, ..space]`; output `[batch, channels, ..size]`. No parameters or state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Upsample::by(2).interpolation(Interpolation::Linear);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([[[0.0, 4.0]]]), &ps, &st)?;
/// assert_eq!(y.to_vec::<f64>()?, [0.0, 1.0, 3.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Upsample {
    size: PerAxis,
    is_factor: bool,
    interpolation: Interpolation,
}

impl Upsample {
    /// Multiplies the size: by one number, or by one for each axis.
    pub fn by(factor: impl Into<PerAxis>) -> Self {
        Self { is_factor: true, ..Self::to(factor) }
    }

    /// Resizes to this size, which may also be smaller.
    pub fn to(size: impl Into<PerAxis>) -> Self {
        Self { size: size.into(), is_factor: false, interpolation: Interpolation::Nearest }
    }

    /// Sets how values between the input's are found.
    #[must_use]
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self { interpolation, ..self }
    }

    fn resized(&self, x: &Tensor, axis: usize, count: usize) -> Result<Tensor> {
        let (n, m) = (x.shape()[axis] as f64, count as f64);
        let outputs = Tensor::arange(count).cast(DType::F64);
        let read =
            |positions: &Tensor| x.index_select(axis, &positions.cast(DType::I64).on(x.device()));
        let positions = match self.interpolation {
            Interpolation::Nearest => return read(&(outputs * n / m)),
            Interpolation::Linear => ((outputs + 0.5) * n / m - 0.5).clamp(0.0, n - 1.0),
            Interpolation::LinearAligned => outputs * (n - 1.0) / (m - 1.0).max(1.0),
        };
        let share =
            (&positions - positions.floor()).cast(x.dtype()).on(x.device()).along(axis, x.rank());
        Ok((1.0 - &share) * read(&positions)? + share * read(&positions.ceil())?)
    }
}

impl Leaf for Upsample {
    fn label(&self) -> String {
        format!("Upsample({:?})", self.interpolation)
    }

    fn forward(&self, x: &Tensor, _: &Params, _: &mut State) -> Result<Tensor> {
        expect_space(x)?;
        let mut space = self.size.for_rank(x.rank() - 2, "size")?;
        ensure!(!space.contains(&0), Config, "a size or a factor must be at least 1, got 0");
        if self.is_factor {
            space.iter_mut().zip(&x.shape()[2..]).for_each(|(m, &n)| *m = m.saturating_mul(n));
        }
        let composed = |x: Tensor| {
            (2..).zip(&space).try_fold(x, |y, (axis, &len)| self.resized(&y, axis, len))
        };
        if self.interpolation == Interpolation::Nearest {
            return composed(x.clone());
        }
        let (wide, is_aligned) = (x.widened(), self.interpolation == Interpolation::LinearAligned);
        let y =
            resize_kernel::resized(&wide, &space, is_aligned).unwrap_or_else(|| composed(wide))?;
        Ok(y.cast(x.dtype()))
    }
}

/// Moves channels into space: y[b, c, h·r + i, w·r + j] = x[b, (c·r + i)·r + j, h, w], and likewise
/// in 1 or 3 dimensions. No parameters or state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = PixelShuffle::new(2);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([1, 12, 5, 7], F32), &ps, &st)?;
/// assert_eq!(y.shape(), [1, 3, 10, 14]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct PixelShuffle {
    factor: usize,
}

impl PixelShuffle {
    /// Lengthens each spatial axis by this factor, r.
    pub fn new(factor: usize) -> Self {
        Self { factor }
    }
}

impl Leaf for PixelShuffle {
    fn label(&self) -> String {
        format!("PixelShuffle({})", self.factor)
    }

    fn forward(&self, x: &Tensor, _: &Params, _: &mut State) -> Result<Tensor> {
        ensure!(self.factor > 0, Config, "the factor must be at least 1, got 0");
        ensure!(
            x.rank() > 2,
            Shape,
            "expected an input of shape [batch, channels, ..space], got {:?}",
            x.shape()
        );
        let (&[batch, channels], space) = x.shape().split_first_chunk().expect("it has three axes");
        let (dimensions, block) = (space.len(), self.factor.saturating_pow(space.len() as u32));
        ensure!(
            channels.is_multiple_of(block),
            Shape,
            "{block} does not divide the channels of shape {:?}",
            x.shape()
        );
        let front = [batch, channels / block];
        let order: Vec<_> = [0, 1]
            .into_iter()
            .chain((2..2 + dimensions).flat_map(|axis| [axis + dimensions, axis]))
            .collect();
        let shape: Vec<_> =
            front.into_iter().chain(space.iter().map(|len| len * self.factor)).collect();
        Ok(x.reshape([&front[..], &vec![self.factor; dimensions], space].concat())
            .permute(order)
            .reshape(shape))
    }
}

leaf_layers!(Upsample, PixelShuffle);
