//! Reductions over the rows that share a number.

use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Result, Tensor, ensure};

use super::extremes::{MAXIMUM, MINIMUM, constant_extremes, extremes};
use super::indices::{add_slices, expect_indices, occurrences};
use crate::leaf::expect_floats;

/// How the values that arrive at one place are combined. Where none arrives, the result is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregation {
    /// As in [`segment_sum`].
    Sum,
    /// As in [`segment_mean`].
    Mean,
    /// As in [`segment_max`].
    Max,
    /// As in [`segment_min`].
    Min,
}

impl Aggregation {
    pub(super) fn reduce(self, x: &Tensor, segments: &Tensor, count: usize) -> Result<Tensor> {
        expect_segments(x, segments)?;
        // A sum of bytes would wrap.
        let is_number = x.dtype().is_float() || x.dtype() == DType::I64;
        ensure!(is_number, DType, "needs floats or i64, got {}; cast it first", x.spec());
        if x.dtype().is_half() {
            return Ok(self.reduce(&x.widened(), segments, count)?.cast(x.dtype()));
        }
        match self {
            Self::Sum => add_slices(x, 0, segments, count),
            Self::Mean => {
                expect_floats(x)?;
                let sizes = occurrences(segments, count)?.cast(x.dtype()).maximum(1.0);
                Ok(add_slices(x, 0, segments, count)? / sizes.along(0, x.rank()))
            }
            Self::Max => extremes(MAXIMUM, x, segments, count),
            Self::Min => extremes(MINIMUM, x, segments, count),
        }
    }
}

fn expect_segments(x: &Tensor, segments: &Tensor) -> Result<()> {
    ensure!(x.rank() > 0, Shape, "expected an input of shape [rows, ..], got a scalar");
    expect_indices("segments", segments, x.shape()[0], x)
}

/// The sum of each segment's rows: from `x` `[rows, ..]` to `[count, ..]`.
///
/// `segments` `[rows]` holds each row's segment, in any order. An empty segment gives zero. The
/// sum of a mask is how often it holds, as `i64`.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::graph::*;
/// let (x, segments) = (Tensor::from([1.0, 2.0, 4.0]), Tensor::from([2_i64, 0, 2]));
/// assert_eq!(segment_sum(&x, &segments, 3)?, Tensor::from([2.0, 0.0, 5.0]));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// If `segments` is not one `i64` for each row, one of them is negative or not below `count`, or
/// `x` holds `u8`, whose sum would wrap.
pub fn segment_sum(x: &Tensor, segments: &Tensor, count: usize) -> Result<Tensor> {
    let x = if x.dtype() == DType::Bool { &x.cast(DType::I64) } else { x };
    Aggregation::Sum.reduce(x, segments, count).map_err(|error| error.during("segment_sum"))
}

/// The mean of each segment's rows, with the arguments of [`segment_sum`]. An empty segment gives zero.
///
/// # Errors
///
/// Those of [`segment_sum`], and an `x` that does not hold floats.
pub fn segment_mean(x: &Tensor, segments: &Tensor, count: usize) -> Result<Tensor> {
    Aggregation::Mean.reduce(x, segments, count).map_err(|error| error.during("segment_mean"))
}

/// The maximum of each segment's rows, with the arguments of [`segment_sum`].
///
/// An empty segment gives zero, and one with a NaN gives NaN. Ties share the derivative equally. A
/// maximum that is not finite has a derivative of zero.
///
/// # Errors
///
/// Those of [`segment_sum`], and an `x` that holds neither floats nor `i64`.
pub fn segment_max(x: &Tensor, segments: &Tensor, count: usize) -> Result<Tensor> {
    Aggregation::Max.reduce(x, segments, count).map_err(|error| error.during("segment_max"))
}

/// The minimum of each segment's rows, with the arguments and the conventions of [`segment_max`].
///
/// # Errors
///
/// Those of [`segment_sum`], and an `x` that holds neither floats nor `i64`.
pub fn segment_min(x: &Tensor, segments: &Tensor, count: usize) -> Result<Tensor> {
    Aggregation::Min.reduce(x, segments, count).map_err(|error| error.during("segment_min"))
}

/// eˣ / Σ eˣ over each segment's rows, with the arguments of [`segment_sum`] and the shape of `x`.
///
/// Each segment is shifted by its own maximum, so none overflows. One that is all −∞ gives NaN, as
/// [`Tensor::softmax`] does.
///
/// # Errors
///
/// Those of [`segment_sum`], and an `x` that does not hold floats.
pub fn segment_softmax(x: &Tensor, segments: &Tensor, count: usize) -> Result<Tensor> {
    let softmax = || -> Result<Tensor> {
        expect_segments(x, segments).and(expect_floats(x))?;
        let wide = x.widened();
        let peaks = constant_extremes(MAXIMUM, &wide, segments, count)?;
        let weights = (wide - peaks.index_select(0, segments)?).exp();
        let totals = add_slices(&weights, 0, segments, count)?.index_select(0, segments)?;
        Ok((weights / totals).cast(x.dtype()))
    };
    softmax().map_err(|error| error.during("segment_softmax"))
}
