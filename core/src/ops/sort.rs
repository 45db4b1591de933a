//! Ordering along an axis.

use luxel_lib_kernels::internal::Primitive;

use crate::error::OrPanic;
use crate::internals::TensorInternals;
use crate::tensor::Tensor;
use crate::trace::apply;
use luxel_lib_kernels::internal::counted;

/// Sorting. Equal elements keep their order, and NaN is greater than any number.
impl Tensor {
    /// The indices, as `i64`, that put each line along an axis in ascending order.
    #[track_caller]
    pub fn argsort(&self, axis: usize) -> Self {
        apply(Primitive::ArgSort { axis, descending: false }, &[self]).or_panic()
    }

    /// Each line along an axis in ascending order.
    #[track_caller]
    pub fn sort(&self, axis: usize) -> Self {
        self.gather_trusted(axis, &self.argsort(axis)).or_panic()
    }

    /// The `k` greatest elements of each line along an axis, the greatest first, and their indices.
    #[track_caller]
    pub fn top_k(&self, axis: usize, k: usize) -> (Self, Self) {
        let len = self.axis_len("top_k", axis);
        assert!(
            k <= len,
            "top_k: axis {axis} of shape {:?} has fewer than {}",
            self.shape(),
            counted(k, "element")
        );
        let indices = apply(Primitive::TopK { axis, count: k }, &[self]).or_panic();
        (self.gather_trusted(axis, &indices).or_panic(), indices)
    }
}
