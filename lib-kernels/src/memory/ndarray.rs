//! Handing buffers to ndarray without copying them.

use ndarray::{Array, ArrayD, ArrayView, ArrayViewD, Axis, IxDyn, ShapeBuilder};

use super::element::Element;
use super::storage::Storage;
use crate::ir::layout::{Layout, Shape};

#[inline(never)]
pub fn borrow_as_ndarray<'a, T>(values: &'a [T], layout: &Layout) -> ArrayViewD<'a, T> {
    const IN_BOUNDS: &str = "a layout stays within its buffer";
    if layout.is_empty() {
        return ArrayView::from_shape(IxDyn(&layout.shape), &values[..0]).expect(IN_BOUNDS);
    }
    let backwards: Shape = (0..layout.shape.len()).filter(|&i| layout.strides[i] < 0).collect();
    let forwards = layout.flipped(&backwards);
    let strides: Shape = forwards.strides.iter().map(|&stride| stride as usize).collect();
    let shape = IxDyn(&layout.shape).strides(IxDyn(&strides));
    let mut view = ArrayView::from_shape(shape, &values[forwards.offset..]).expect(IN_BOUNDS);
    backwards.iter().for_each(|&axis| view.invert_axis(Axis(axis)));
    view
}

/// Moves row-major elements of type `T` out of their storage, without copying them.
pub fn move_to_ndarray<T: Element>(storage: &mut Storage, layout: &Layout) -> ArrayD<T> {
    let range = layout.contiguous_range().expect("the caller checked the layout");
    let (values, start) = T::recover_mut(storage).expect("the caller checked the type").take_vec();
    let range = start + range.start..start + range.end;
    let elements = Array::from_vec(values).slice_axis_move(Axis(0), range.into());
    elements.into_shape_with_order(IxDyn(&layout.shape)).expect("the lengths are equal")
}
