//! The maximum or the minimum of each segment, from a sort of the segments' numbers and a segmented scan.

use luxel_core::internal::TensorInternals;
use luxel_core::{Result, Tensor, concat, stack};

use super::indices::{add_slices, occurrences};

/// The elementwise maximum or minimum.
pub type Pick = fn(&Tensor, &Tensor) -> Tensor;

pub const MAXIMUM: Pick = |a, b| a.maximum(b);
pub const MINIMUM: Pick = |a, b| a.minimum(b);

/// The extremes, with a derivative that ties share equally.
pub fn extremes(pick: Pick, x: &Tensor, segments: &Tensor, count: usize) -> Result<Tensor> {
    let (peaks, values) = (constant_extremes(pick, x, segments, count)?, x.stop_gradient());
    if !x.dtype().is_float() {
        return Ok(peaks);
    }
    // An infinity minus itself would be NaN, so it gets no derivative.
    let is_peak = values.equal(peaks.index_select(0, segments)?) & values.is_finite();
    let ties = add_slices(&is_peak.cast(x.dtype()), 0, segments, count)?;
    // These zeros carry the derivative, and leave the extremes exact.
    let changes = add_slices(&is_peak.select(x - values, 0.0), 0, segments, count)?;
    Ok(peaks + changes / ties.maximum(1.0))
}

/// The extremes, with no derivative. An empty segment has zero.
pub fn constant_extremes(
    pick: Pick,
    x: &Tensor,
    segments: &Tensor,
    count: usize,
) -> Result<Tensor> {
    let (x, sizes) = (x.stop_gradient(), occurrences(segments, count)?);
    if x.is_empty() {
        return add_slices(&x, 0, segments, count);
    }
    let order = segments.argsort(0);
    let sorted = segments.index_select_trusted(0, &order)?.along(0, x.rank());
    let running = running_extremes(pick, &x.index_select_trusted(0, &order)?, &sorted);
    let last_rows = (sizes.cumsum(0) - 1.0).maximum(0.0);
    let is_occupied = sizes.greater(0.0).along(0, x.rank());
    Ok(is_occupied.select(running.index_select_trusted(0, &last_rows)?, 0.0))
}

/// Each row's extreme with the earlier rows of its segment. Scanning pairs of rows halves the
/// problem, so the work is linear.
fn running_extremes(pick: Pick, x: &Tensor, sorted: &Tensor) -> Tensor {
    let len = x.shape()[0];
    if len < 2 {
        return x.clone();
    }
    let paired = len / 2 * 2;
    let every_other = |rows: &Tensor, start, end| rows.slice_step(0, start..end, 2);
    // Joins the rows from `start` on, at a step of two, with what comes before each.
    let joined = |before: &Tensor, start: usize| {
        let rows = every_other(x, start, len);
        let continues =
            every_other(sorted, start - 1, len - 1).equal(every_other(sorted, start, len));
        continues.select(pick(before, &rows), rows)
    };
    let pairs = joined(&every_other(x, 0, paired), 1);
    let odd = running_extremes(pick, &pairs, &every_other(sorted, 1, len));
    let even = match (len - 1) / 2 {
        0 => x.slice(0, ..1),
        later => concat([x.slice(0, ..1), joined(&odd.slice(0, ..later), 2)], 0),
    };
    let woven = stack([even.slice(0, ..len / 2), odd], 1).reshape(x.slice(0, ..paired).shape());
    if paired == len { woven } else { concat([woven, even.slice(0, len / 2..)], 0) }
}
