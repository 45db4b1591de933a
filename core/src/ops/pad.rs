//! Extending a tensor beyond its edges.

use luxel_lib_kernels::internal::Shape;

use super::concat;
use crate::error::OrPanic;
use crate::internals::TensorInternals;
use crate::tensor::Tensor;

/// What padding holds, shown for `1 2 3` with two elements before it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PadMode {
    /// One value: `0 0 1 2 3`.
    Constant(f64),
    /// The mirror image, without repeating the edge: `3 2 1 2 3`.
    Reflect,
    /// The edge: `1 1 1 2 3`.
    Replicate,
    /// The other end, as on a periodic domain: `2 3 1 2 3`.
    Circular,
    /// The mirror image, with the edge repeated: `2 1 1 2 3`.
    Symmetric,
}

impl Tensor {
    /// Adds elements `(before, after)` to each axis, the first axis first. Padding may be wider than
    /// the axis.
    #[track_caller]
    pub fn pad(&self, widths: impl AsRef<[(usize, usize)]>, mode: PadMode) -> Self {
        let (widths, shape) = (widths.as_ref(), self.shape());
        assert!(
            widths.len() == shape.len(),
            "pad: {widths:?} is not a pair for each axis of shape {shape:?}"
        );
        let mut x = self.clone();
        for (axis, &(before, after)) in
            widths.iter().enumerate().filter(|(_, widths)| **widths != (0, 0))
        {
            let len = shape[axis] as i64;
            let side = |first: i64, width: usize| match mode {
                PadMode::Constant(value) => {
                    let mut shape = Shape::from_slice(x.shape());
                    shape[axis] = width;
                    x.try_fill(&shape, value)
                }
                _ => {
                    x.index_select_trusted(axis, &sources(first, width, len, mode)?.on(x.device()))
                }
            };
            let can_fill = len > 0 || matches!(mode, PadMode::Constant(_));
            assert!(can_fill, "pad: axis {axis} of shape {shape:?} has nothing to repeat");
            let [before, after] = [side((before as i64).wrapping_neg(), before), side(len, after)];
            x = concat([before.or_panic(), x, after.or_panic()], axis);
        }
        x
    }
}

/// The indices within an axis of length `len` that `width` positions from `first` repeat.
fn sources(first: i64, width: usize, len: i64, mode: PadMode) -> crate::Result<Tensor> {
    let mut indices = Tensor::arange(width).into_ndarray::<i64>()?;
    indices.mapv_inplace(|step| match (first + step, mode) {
        (position, PadMode::Circular) => position.rem_euclid(len),
        (position, PadMode::Reflect) => {
            (len - 1) - (position.rem_euclid((2 * len - 2).max(1)) - (len - 1)).abs()
        }
        (position, PadMode::Symmetric) => {
            let in_period = position.rem_euclid(2 * len);
            in_period.min(2 * len - 1 - in_period)
        }
        (position, _) => position.clamp(0, len - 1),
    });
    Ok(indices.into())
}
