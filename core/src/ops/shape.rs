//! Rearranging elements: views, and joining tensors.

use std::borrow::Borrow;
use std::ops::{Bound, RangeBounds};

use luxel_lib_kernels::internal::{Primitive, Region, Shape, Span, axis_len};

use crate::error::{OrPanic, Result};
use crate::internals::TensorInternals;
use crate::tensor::Tensor;
use crate::trace::apply;

/// Views. They share the tensor's memory, except that `reshape` copies where strides cannot do.
impl Tensor {
    #[track_caller]
    pub(crate) fn axis_len(&self, operation: &str, axis: usize) -> usize {
        axis_len(self.shape(), axis).map_err(|error| error.during(operation)).or_panic()
    }

    /// Panics unless a new axis can go at this place.
    #[track_caller]
    fn check_new_axis(&self, operation: &str, axis: usize) {
        assert!(
            axis != usize::MAX,
            "{operation}: axes count from 0 and are never negative; for -1, write `x.rank()`"
        );
        let shape = self.shape();
        assert!(axis <= shape.len(), "{operation}: cannot insert axis {axis} in shape {shape:?}");
    }

    /// The same elements in the same row-major order, under another shape.
    #[track_caller]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref();
        if shape == self.shape() {
            return self.clone();
        }
        apply(Primitive::Reshape(Shape::from_slice(shape)), &[self]).or_panic()
    }

    /// Merges the axes from `first` on into one.
    #[track_caller]
    pub fn flatten_from(&self, first: usize) -> Self {
        if first != self.rank() {
            self.axis_len("flatten_from", first);
        }
        let (kept, merged) = self.shape().split_at(first);
        self.reshape(kept.iter().copied().chain([merged.iter().product()]).collect::<Shape>())
    }

    /// Inserts an axis of length one.
    #[track_caller]
    pub fn unsqueeze(&self, axis: usize) -> Self {
        self.check_new_axis("unsqueeze", axis);
        let mut shape = Shape::from_slice(self.shape());
        shape.insert(axis, 1);
        self.reshape(shape)
    }

    /// Removes an axis of length one.
    #[track_caller]
    pub fn squeeze(&self, axis: usize) -> Self {
        let (len, mut shape) = (self.axis_len("squeeze", axis), Shape::from_slice(self.shape()));
        assert!(len == 1, "squeeze: axis {axis} of shape {shape:?} is not of length 1");
        shape.remove(axis);
        self.reshape(shape)
    }

    pub(crate) fn try_broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        if shape == self.shape() {
            return Ok(self.clone());
        }
        apply(Primitive::Broadcast(Shape::from_slice(shape)), &[self])
    }

    /// Repeats the tensor along new leading axes, and along its axes of length one.
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Self {
        self.try_broadcast_to(shape.as_ref()).or_panic()
    }

    /// Reorders the axes: axis i of the result is axis `axes[i]` of this tensor.
    #[track_caller]
    pub fn permute(&self, axes: impl AsRef<[usize]>) -> Self {
        if axes.as_ref().iter().copied().eq(0..self.rank()) {
            return self.clone();
        }
        apply(Primitive::Permute(axes.as_ref().into()), &[self]).or_panic()
    }

    /// Exchanges two axes.
    #[track_caller]
    pub fn swap_axes(&self, a: usize, b: usize) -> Self {
        self.axis_len("swap_axes", a.max(b));
        let mut axes: Shape = (0..self.rank()).collect();
        axes.swap(a, b);
        self.permute(axes)
    }

    /// Moves one axis to another position, keeping the order of the others.
    #[track_caller]
    pub fn move_axis(&self, from: usize, to: usize) -> Self {
        self.axis_len("move_axis", from.max(to));
        let mut axes: Shape = (0..self.rank()).filter(|&axis| axis != from).collect();
        axes.insert(to, from);
        self.permute(axes)
    }

    /// Exchanges the last two axes.
    #[track_caller]
    pub fn transpose(&self) -> Self {
        let rank = self.rank();
        assert!(rank >= 2, "transpose: needs at least two axes, got shape {:?}", self.shape());
        self.swap_axes(rank - 2, rank - 1)
    }

    /// Reverses the order along each of these axes.
    #[track_caller]
    pub fn flip(&self, axes: impl AsRef<[usize]>) -> Self {
        apply(Primitive::Flip(axes.as_ref().into()), &[self]).or_panic()
    }

    /// A range of indices along one axis. The range must lie within the axis.
    #[track_caller]
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        self.slice_step(axis, range, 1)
    }

    /// Every `step`-th index of a range along one axis.
    #[track_caller]
    pub fn slice_step(&self, axis: usize, range: impl RangeBounds<usize>, step: usize) -> Self {
        self.slice_between(axis, [range.start_bound(), range.end_bound()], step)
    }

    #[track_caller]
    fn slice_between(&self, axis: usize, [start, end]: [Bound<&usize>; 2], step: usize) -> Self {
        let len = self.axis_len("slice", axis);
        let start = match start {
            Bound::Included(&start) => start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match end {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        let shape = self.shape();
        assert!(
            start <= end && end <= len,
            "slice: {start}..{end} does not fit axis {axis} of shape {shape:?}"
        );
        assert!(step > 0, "slice: the step must be at least 1");
        let mut region: Region = shape.iter().copied().map(Span::whole).collect();
        region[axis] = Span { start, len: (end - start).div_ceil(step), step };
        apply(Primitive::Slice(region), &[self]).or_panic()
    }

    /// Consecutive parts along an axis, of these lengths. They must add up to the axis's.
    #[track_caller]
    pub fn split<const N: usize>(&self, axis: usize, lens: [usize; N]) -> [Self; N] {
        let (len, shape) = (self.axis_len("split", axis), self.shape());
        let total = lens.iter().try_fold(0, |total: usize, &len| total.checked_add(len));
        assert!(
            total == Some(len),
            "split: {lens:?} do not add up to axis {axis} of shape {shape:?}"
        );
        let mut end = 0;
        lens.map(|len| {
            end += len;
            self.slice(axis, end - len..end)
        })
    }

    /// Consecutive parts of length `len` along an axis. The last may be shorter.
    #[track_caller]
    pub fn chunks(&self, axis: usize, len: usize) -> Vec<Self> {
        assert!(len > 0, "chunks: the length must be at least 1");
        let total = self.axis_len("chunks", axis);
        Self::check_room_for_views("chunks", total.div_ceil(len)).or_panic();
        (0..total)
            .step_by(len)
            .map(|start| self.slice(axis, start..total.min(start.saturating_add(len))))
            .collect()
    }

    /// The tensor at each index of an axis: the inverse of [`stack`].
    #[track_caller]
    pub fn unstack(&self, axis: usize) -> Vec<Self> {
        let count = self.axis_len("unstack", axis);
        Self::check_room_for_views("unstack", count).or_panic();
        (0..count).map(|index| self.at(axis, index)).collect()
    }

    /// One index along an axis, which the result lacks.
    #[track_caller]
    pub fn at(&self, axis: usize, index: usize) -> Self {
        let (len, shape) = (self.axis_len("at", axis), self.shape());
        assert!(
            index != usize::MAX,
            "at: indices count from 0 and are never negative; for -1, write `x.shape()[{axis}] - 1`"
        );
        assert!(index < len, "at: axis {axis} of shape {shape:?} has no index {index}");
        self.slice(axis, index..=index).squeeze(axis)
    }
}

/// Joins tensors along an axis. Their shapes must agree on all the others.
///
/// # Panics
///
/// If there are no tensors, or their shapes or types do not agree.
#[track_caller]
pub fn concat(tensors: impl IntoIterator<Item: Borrow<Tensor>>, axis: usize) -> Tensor {
    let tensors: Vec<_> = tensors.into_iter().collect();
    assert!(!tensors.is_empty(), "concat: needs at least one tensor");
    apply(Primitive::Concat { axis }, &tensors.iter().map(Borrow::borrow).collect::<Vec<_>>())
        .or_panic()
}

/// Joins tensors of one shape along a new axis.
///
/// # Panics
///
/// If there are no tensors, or their shapes or types differ.
#[track_caller]
pub fn stack(tensors: impl IntoIterator<Item: Borrow<Tensor>>, axis: usize) -> Tensor {
    let tensors: Vec<_> = tensors.into_iter().collect();
    assert!(!tensors.is_empty(), "stack: needs at least one tensor");
    let (first, mut parts) = (tensors[0].borrow().spec(), Vec::new());
    tensors[0].borrow().check_new_axis("stack", axis);
    for tensor in tensors.iter().map(Borrow::borrow) {
        assert!(tensor.spec() == first, "stack: {first} and {} differ", tensor.spec());
        parts.push(tensor.unsqueeze(axis));
    }
    concat(parts, axis)
}
