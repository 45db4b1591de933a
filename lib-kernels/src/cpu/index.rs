//! Reading, writing and adding at indices.

use std::mem::replace;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::copy::{RowMajor, copy, read};
use super::long_sum::{ScatterTotals, is_long};
use super::parallel::{for_each_chunk, for_each_range};
use super::scalar::Scalar;
use super::simd::{Cpu, vectorized};
use super::tuning::{GRAIN_ELEMENTS, LONG_SCATTER};
use crate::error::{Error, Result};
use crate::ir::layout::{Layout, split_at_axis};
use crate::ir::program::Write;
use crate::memory::buffer::Buffer;
use crate::memory::storage::View;

/// A strided array that is this many times as large as what is gathered from it is read where it lies.
const MIN_UNREAD_RATIO: usize = 8;

/// An index array seen as `[outer, count, inner]`, and checked against an axis of length `len`.
struct Indices<'a> {
    values: RowMajor<'a, i64>,
    count: usize,
    inner: usize,
    /// Whether there is one index for each row of `inner` elements, and not for each element.
    whole_rows: bool,
}

impl<'a> Indices<'a> {
    fn new(index: View<'a, i64>, axis: usize, len: usize) -> Result<Self> {
        let [_, count, inner] = split_at_axis(index.shape(), axis);
        let repeats = |(len, stride)| len == 1 || stride == 0;
        let whole_rows = inner > 1 && index.layout.axes().skip(axis + 1).all(repeats);
        let values = if whole_rows {
            let layout = index.layout.only_axes(0..axis + 1);
            RowMajor::Copied(copy(View { data: index.data, layout: &layout })?)
        } else {
            RowMajor::new(index)?
        };
        check_indices(&values, axis, len)?;
        Ok(Self { values, count, inner, whole_rows })
    }

    /// Fills a gather's result. `read` copies from a row-major index of the array, whose axis is `len` long.
    fn fill<T: Scalar>(&self, out: &mut [T], len: usize, read: impl Fn(usize, &mut [T]) + Sync) {
        let Self { count, inner, .. } = *self;
        for_each_chunk(out, inner, GRAIN_ELEMENTS / 4 / inner.max(1), |rows, out| {
            for outer in rows.start / count..rows.end.div_ceil(count) {
                let part = rows.start.max(outer * count)..rows.end.min((outer + 1) * count);
                let (first, out) =
                    (outer * len * inner, &mut out[(part.start - rows.start) * inner..]);
                self.for_each_pair(part, |at, indexed, len| {
                    read(first + indexed, &mut out[at..at + len]);
                });
            }
        });
    }

    /// Calls `visit(at, indexed, len)` to pair `len` elements of the index's shape, from `at`
    /// within these rows, with the elements from `indexed` of the `[len, inner]` array.
    #[inline(always)]
    fn for_each_pair(&self, rows: Range<usize>, mut visit: impl FnMut(usize, usize, usize)) {
        let inner = self.inner;
        if inner == 1 {
            self.values[rows].iter().enumerate().for_each(|(at, &i)| visit(at, i as usize, 1));
        } else if self.whole_rows {
            for (row, &index) in self.values[rows].iter().enumerate() {
                visit(row * inner, index as usize * inner, inner);
            }
        } else {
            let indices = self.values[rows.start * inner..rows.end * inner].chunks_exact(inner);
            for (row, indices) in indices.enumerate() {
                for (column, &index) in indices.iter().enumerate() {
                    visit(row * inner + column, index as usize * inner + column, 1);
                }
            }
        }
    }
}

/// Refuses the first index that is outside an axis of this length.
pub fn check_indices(indices: &[i64], axis: usize, len: usize) -> Result<()> {
    let is_outside = |&index: &i64| index as u64 >= len as u64;
    // The sign bits tell whether to search, in a loop that vectorises.
    let are_inside = all_in_parts(indices.len(), |part| {
        vectorized!(Cpu::new(), |_| {
            let mut signs = 0;
            for &index in &indices[part] {
                signs |= index | (len as i64 - 1).wrapping_sub(index);
            }
            signs >= 0
        })
    });
    if !are_inside && let Some(index) = indices.iter().copied().find(is_outside) {
        return Err(Error::index(index, axis, len));
    }
    Ok(())
}

/// Cuts `0..len` into parts, for several threads if it is long, and gives whether a test holds for them all.
pub fn all_in_parts(len: usize, holds: impl Fn(Range<usize>) -> bool + Sync) -> bool {
    let all = AtomicBool::new(true);
    for_each_range(len, 4 * GRAIN_ELEMENTS, |part| {
        if !holds(part) {
            all.store(false, Ordering::Relaxed);
        }
    });
    all.into_inner()
}

pub fn gather<T: Scalar>(x: View<T>, index: View<i64>, axis: usize) -> Result<Buffer<T>> {
    let (len, mut out) = (x.shape()[axis], Buffer::new(index.layout.len())?);
    let indices = Indices::new(index, axis, len)?;
    if x.layout.contiguous_range().is_none() && out.len() < x.layout.len() / MIN_UNREAD_RATIO {
        if indices.inner == 1 {
            gather_strided_lines(x, &indices, axis, &mut out);
        } else {
            let layout = x.layout.coalesced();
            indices.fill(&mut out, len, |start, out| read(x.data, &layout, start, out));
        }
    } else {
        let x = RowMajor::new(x)?;
        if indices.inner == 1 {
            gather_lines(&x, &indices, len, &mut out);
        } else {
            indices.fill(&mut out, len, |start, out| {
                out.copy_from_slice(&x[start..start + out.len()])
            });
        }
    }
    Ok(out)
}

/// A gather along the last axis.
fn gather_lines<T: Scalar>(x: &[T], indices: &Indices, len: usize, out: &mut [T]) {
    let count = indices.count;
    for_each_chunk(out, 1, GRAIN_ELEMENTS / 2, |range, mut out| {
        let (mut start, mut values) = (range.start / count * len, &indices.values[range.clone()]);
        let mut left = count - range.start % count;
        while !out.is_empty() {
            let (line, (own, rest)) =
                (&x[start..][..len], out.split_at_mut(left.min(values.len())));
            own.iter_mut().zip(values).for_each(|(out, &index)| *out = line[index as usize]);
            (start, values, out, left) = (start + len, &values[own.len()..], rest, count);
        }
    });
}

/// The same from an array of any layout, such as a tile's transposed logits.
fn gather_strided_lines<T: Scalar>(x: View<T>, indices: &Indices, axis: usize, out: &mut [T]) {
    // Each element of the result is given the position of its line's start.
    let (mut shape, mut strides) = (x.layout.shape.clone(), x.layout.strides.clone());
    shape[axis] = indices.count;
    let stride = replace(&mut strides[axis], 0);
    let starts = Layout::new(shape, strides, x.layout.offset).coalesced();
    let step = starts.strides[starts.strides.len() - 1];
    for_each_chunk(out, 1, GRAIN_ELEMENTS / 2, |range, out| {
        let values = &indices.values[range.clone()];
        starts.for_each_run(range, |first, done, count| {
            for (i, (out, &index)) in
                out[done..][..count].iter_mut().zip(&values[done..]).enumerate()
            {
                *out =
                    x.data[first.wrapping_add_signed(i as isize * step + index as isize * stride)];
            }
        });
    });
}

/// Changes `out` in place. It is row-major, and `len` long on the axis.
pub fn scatter<T: Scalar>(
    updates: View<T>,
    index: View<i64>,
    [axis, len]: [usize; 2],
    write: Write,
    out: &mut [T],
) -> Result<()> {
    let [outer, count, inner] = split_at_axis(updates.shape(), axis);
    let (updates, indices) = (RowMajor::new(updates)?, Indices::new(index, axis, len)?);
    for outer in (0..outer).take_while(|_| !updates.is_empty()) {
        let (updates, out) = (&updates[outer * count * inner..], &mut out[outer * len * inner..]);
        indices.for_each_pair(outer * count..(outer + 1) * count, |at, indexed, len| match write {
            Write::Replace => out[indexed..indexed + len].copy_from_slice(&updates[at..at + len]),
            Write::Add => add(&mut out[indexed..indexed + len], &updates[at..]),
        });
    }
    Ok(())
}

/// Repeated indices add up in their order.
pub fn scatter_add<T: Scalar>(
    updates: View<T>,
    index: View<i64>,
    axis: usize,
    len: usize,
) -> Result<Buffer<T>> {
    let [outer, count, inner] = split_at_axis(updates.shape(), axis);
    let (updates, indices) = (RowMajor::new(updates)?, Indices::new(index, axis, len)?);
    let mut out = Buffer::new(outer * len * inner)?;
    let grain =
        GRAIN_ELEMENTS / (len.saturating_add(count.saturating_mul(4)).saturating_mul(inner)).max(1);
    for_each_chunk(&mut out, len * inner, grain, |outers, out| {
        out.fill(T::ZERO);
        for (outer, out) in outers.zip(out.chunks_exact_mut(len * inner)) {
            let updates = &updates[outer * count * inner..];
            let rows = outer * count..(outer + 1) * count;
            if is_long(T::DTYPE, count, LONG_SCATTER) {
                add_many(&indices, rows, updates, out);
            } else if inner == 1 {
                for (&index, &update) in indices.values[rows].iter().zip(updates) {
                    out[index as usize] = out[index as usize].plus(update);
                }
            } else {
                indices.for_each_pair(rows, |at, indexed, len| {
                    add(&mut out[indexed..indexed + len], &updates[at..]);
                });
            }
        }
    });
    Ok(out)
}

#[inline(always)]
fn add<T: Scalar>(sums: &mut [T], updates: &[T]) {
    sums.iter_mut().zip(updates).for_each(|(sum, &update)| *sum = sum.plus(update));
}

fn add_many<T: Scalar>(indices: &Indices, rows: Range<usize>, updates: &[T], out: &mut [T]) {
    let width = if indices.whole_rows { indices.inner } else { 1 };
    let mut totals = ScatterTotals::new(out.len() / width, width);
    indices.for_each_pair(rows, |at, indexed, len| {
        let sums = &mut out[indexed..indexed + len];
        add(sums, &updates[at..]);
        totals.count(if len == 1 { indexed } else { indexed / len }, sums);
    });
    totals.finish(out);
}
