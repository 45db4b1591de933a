//! Reading and writing at indices.

use luxel_core::DType;

use super::reduce::accurately;
use crate::onnx::export::graph::Span;
use crate::onnx::export::sizes::{Size, product};
use crate::onnx::export::writer::Value;

/// ONNX counts a negative index from the end. This puts it out of range, where it makes the run fail.
pub fn checked(index: Value, is_trusted: bool) -> Value {
    let source = index.before_reshape();
    let has_no_negative =
        |x: luxel_core::Tensor| x.less(0.0).any(..).item().is_ok_and(|any| any == 0.0);
    if is_trusted || source.as_constant().is_some_and(has_no_negative) {
        return index;
    }
    source.less(0.0).select(index.writer.integer(i64::MAX), source).reshape(&index.shape())
}

/// The index may still lack its broadcast. If it varies only along the axis, whole slices are taken.
pub fn gather<'w>(x: Value<'w>, axis: usize, index: Value<'w>, shape: &[Size]) -> Value<'w> {
    let index = index.with_rank(shape.len());
    let len = [index.len(axis)];
    if product(&index.shape()) == len[0] {
        x.take(axis, index.reshape(&len))
    } else {
        x.gather(axis, index.expand(shape))
    }
}

pub fn scatter_add<'w>(
    updates: Value<'w>,
    axis: usize,
    index: Value<'w>,
    shape: &[Size],
) -> Value<'w> {
    if updates.is_empty() {
        return updates.writer.number(0.0, updates.dtype());
    }
    accurately(updates, &[axis], |updates| updates.scatter_add(axis, index, shape[axis].clone()))
}

pub fn scatter<'w>(x: Value<'w>, axis: usize, index: Value<'w>, updates: Value<'w>) -> Value<'w> {
    if updates.is_empty() {
        return x;
    }
    let inputs = [x, index.expand(&updates.shape()), updates];
    x.writer.node("ScatterElements", &inputs).int("axis", axis).alike()
}

/// The sum of the parts, each in its region of zeros.
pub fn assemble<'w>(parts: &[Value<'w>], regions: &[Vec<Span>], shape: &[Size]) -> Value<'w> {
    let zero = parts[0].writer.number(0.0, parts[0].dtype());
    let place = |(&part, region): (&Value<'w>, &Vec<Span>)| {
        let (mut part, mut widths) = (part, Vec::new());
        for (axis, (Span { start, len, step }, whole)) in region.iter().zip(shape).enumerate() {
            if *step == Size::ONE || *len == Size::ONE {
                widths.push((start.clone(), &(whole - start) - len));
            } else {
                let writer = part.writer;
                let index = writer.range(len) * writer.size(step) + writer.size(start);
                part = part.scatter_add(axis, index.along(axis, shape.len()), whole.clone());
                widths.push((Size::ZERO, Size::ZERO));
            }
        }
        part.pad(&widths, zero)
    };
    let placed = parts.iter().zip(regions).filter(|(part, _)| !part.is_empty()).map(place);
    placed.reduce(|a, b| if a.dtype() == DType::Bool { a | b } else { a + b }).unwrap_or(zero)
}
