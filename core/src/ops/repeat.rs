//! Repeating and rotating the elements along axes.

use luxel_lib_kernels::internal::Shape;

use super::concat;
use crate::error::OrPanic;
use crate::tensor::Tensor;

/// Repeating and rotating, as in NumPy.
impl Tensor {
    /// Moves each element `shift` places along an axis. Those that leave one end enter at the other.
    ///
    /// ```
    /// # use luxel_core::Tensor;
    /// let x = Tensor::from([1, 2, 3]);
    /// assert_eq!(x.roll(0, 1), Tensor::from([3, 1, 2]));
    /// assert_eq!(x.roll(0, -1), Tensor::from([2, 3, 1]));
    /// ```
    #[doc(alias = "circshift")]
    #[track_caller]
    pub fn roll(&self, axis: usize, shift: isize) -> Self {
        let len = self.axis_len("roll", axis);
        let wrapped = (shift as i128).rem_euclid(len.max(1) as i128) as usize;
        if wrapped == 0 {
            return self.clone();
        }
        concat([self.slice(axis, len - wrapped..), self.slice(axis, ..len - wrapped)], axis)
    }

    /// Each element `count` times in a row along an axis. PyTorch calls this `repeat_interleave`, and
    /// its `repeat` is [`tile`](Self::tile).
    ///
    /// ```
    /// # use luxel_core::Tensor;
    /// assert_eq!(Tensor::from([1, 2]).repeat(0, 2), Tensor::from([1, 1, 2, 2]));
    /// ```
    #[doc(alias = "repeat_interleave")]
    #[track_caller]
    pub fn repeat(&self, axis: usize, count: usize) -> Self {
        self.axis_len("repeat", axis);
        self.copies_merged("repeat", axis, axis + 1, count)
    }

    /// The whole tensor `counts[i]` times along each axis i. As in broadcasting, the counts go with
    /// the last axes, and more counts than axes add leading ones.
    ///
    /// ```
    /// # use luxel_core::Tensor;
    /// let x = Tensor::from([1, 2]);
    /// assert_eq!(x.tile([2]), Tensor::from([1, 2, 1, 2]));
    /// assert_eq!(x.tile([2, 1]), Tensor::from([[1, 2], [1, 2]]));
    /// ```
    #[track_caller]
    pub fn tile(&self, counts: impl AsRef<[usize]>) -> Self {
        let (counts, mut x) = (counts.as_ref(), self.clone());
        while x.rank() < counts.len() {
            x = x.unsqueeze(0);
        }
        for (axis, &count) in (x.rank() - counts.len()..).zip(counts) {
            x = x.copies_merged("tile", axis, axis, count);
        }
        x
    }

    /// Puts copies on a new axis just before or just after `axis`, and merges the two.
    #[track_caller]
    fn copies_merged(&self, operation: &str, axis: usize, new_axis: usize, count: usize) -> Self {
        if count == 1 {
            return self.clone();
        }
        let (mut apart, mut merged) =
            (Shape::from_slice(self.shape()), Shape::from_slice(self.shape()));
        apart.insert(new_axis, count);
        let copies = self.unsqueeze(new_axis).try_broadcast_to(&apart);
        let copies = copies.map_err(|error| error.during(operation)).or_panic();
        merged[axis] = merged[axis].saturating_mul(count);
        copies.reshape(merged)
    }
}
