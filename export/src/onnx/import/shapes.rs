//! Checks on the shapes and axes that a file gives.

use std::cell::Cell;

use luxel_core::internal::{check_room, is_exporting};
use luxel_core::{Error, ErrorKind, Result, ensure};

use super::limits::{MAX_ELEMENTS, MAX_RANK};

/// The limit on a tensor that is only a shape. No count or stride within it overflows.
const MAX_ABSTRACT_ELEMENTS: usize = isize::MAX as usize >> 8;

thread_local! {
    static TAKES_MEMORY: Cell<bool> = const { Cell::new(true) };
}

/// Runs a node's work. An export traces at sizes that will never run here, so a node whose inputs are traced
/// for one is held to no limit on memory.
pub fn sized_for<T>(is_traced: bool, work: impl FnOnce() -> T) -> T {
    let before = TAKES_MEMORY.replace(!is_traced);
    let result = work();
    TAKES_MEMORY.set(before);
    result
}

fn takes_memory() -> bool {
    TAKES_MEMORY.get() || !is_exporting()
}

/// Checks that there is memory for so many elements of this size.
pub fn check_memory(count: usize, bytes_each: usize) -> Result<()> {
    if takes_memory() { check_room(count, bytes_each) } else { Ok(()) }
}

/// The number of elements of a shape, if it is within the limits.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    let rank = shape.len();
    ensure!(rank <= MAX_RANK, Shape, "a tensor has at most {MAX_RANK} axes, got {rank}");
    let bound = shape.iter().fold(1_usize, |count, &len| count.saturating_mul(len.max(1)));
    let limit = if takes_memory() { MAX_ELEMENTS } else { MAX_ABSTRACT_ELEMENTS };
    ensure!(bound <= limit, Memory, "shape {shape:?} is beyond the limit of {limit} elements");
    Ok(shape.iter().product())
}

/// Checks that a result of this shape is within the limits, and that there is memory to compute it.
pub fn check_size(shape: &[usize]) -> Result<()> {
    /// The result, and a few arrays of indices or of partial results.
    const BYTES_PER_ELEMENT: usize = 5 * size_of::<f64>();
    check_memory(element_count(shape)?, BYTES_PER_ELEMENT)
}

pub fn length(value: i64) -> Result<usize> {
    usize::try_from(value)
        .map_err(|_| Error::new(ErrorKind::Shape, format!("a length cannot be {value}")))
}

pub fn lengths(values: &[i64]) -> Result<Vec<usize>> {
    values.iter().map(|&value| length(value)).collect()
}

/// An index into `len` places, which counts from the end if it is negative.
pub fn position(index: i64, len: usize) -> Option<usize> {
    let from_start = if index < 0 { index + len as i64 } else { index };
    usize::try_from(from_start).ok().filter(|&index| index < len)
}

pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    position(axis, rank).ok_or_else(|| {
        Error::new(ErrorKind::Shape, format!("there is no axis {axis} among {rank}"))
    })
}

/// Axes, none of which may repeat.
pub fn axes(listed: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut axes = Vec::new();
    for &index in listed {
        let axis = axis(index, rank)?;
        ensure!(!axes.contains(&axis), Shape, "axis {axis} is listed twice");
        axes.push(axis);
    }
    Ok(axes)
}

/// The listed axes, or else all of them.
pub fn axes_or_all(listed: Option<&[i64]>, rank: usize) -> Result<Vec<usize>> {
    listed.map_or_else(|| Ok((0..rank).collect()), |listed| axes(listed, rank))
}

/// The shape that NumPy's broadcasting gives, with its size checked.
pub fn broadcast(shapes: &[&[usize]]) -> Result<Vec<usize>> {
    let mut common = vec![1; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (len, &other) in common.iter_mut().rev().zip(shape.iter().rev()) {
            let fits = *len == other || *len == 1 || other == 1;
            ensure!(fits, Shape, "shapes {shapes:?} do not broadcast together");
            *len = if *len == 1 { other } else { *len };
        }
    }
    check_size(&common)?;
    Ok(common)
}

pub fn check_broadcasts_to(shape: &[usize], target: &[usize]) -> Result<()> {
    let mut pairs = shape.iter().rev().zip(target.iter().rev());
    let fits = shape.len() <= target.len() && pairs.all(|(len, to)| len == to || *len == 1);
    ensure!(fits, Shape, "shape {shape:?} does not broadcast to {target:?}");
    Ok(())
}

/// `role` is what a message calls the tensor.
pub fn check_shape(role: &str, shape: &[usize], expected: &[usize]) -> Result<()> {
    ensure!(shape == expected, Shape, "expected {role} of shape {expected:?}, got {shape:?}");
    Ok(())
}

/// The lengths of a shape of `N` axes. `layout` is what a message calls it.
pub fn unpack<const N: usize>(shape: &[usize], layout: &str) -> Result<[usize; N]> {
    shape.try_into().map_err(|_| {
        Error::new(ErrorKind::Shape, format!("expected {layout}, got shape {shape:?}"))
    })
}

pub fn with_len(shape: &[usize], axis: usize, len: usize) -> Vec<usize> {
    let mut shape = shape.to_vec();
    shape[axis] = len;
    shape
}
