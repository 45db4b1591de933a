//! Reductions, as trees whose form depends only on the shape.
//!
//! No element passes through more than `REDUCTION_FAN` additions at each level, so a sum's error
//! grows with the logarithm of the count.

use super::copy::{RowMajor, copy};
use super::parallel::for_each_chunk;
use super::ranges::piece;
use super::scalar::Scalar;
use super::simd::{Cpu, vectorized_for};
use super::tuning::{BLOCK, GRAIN_ELEMENTS, REDUCTION_FAN, SHORT_AXIS};
use crate::error::Result;
use crate::ir::layout::split_at_axis;
use crate::ir::ops::Reduction;
use crate::memory::buffer::Buffer;
use crate::memory::storage::View;

pub fn reduce<T: Scalar>(
    cpu: Cpu,
    op: Reduction,
    x: View<T>,
    axes: &[usize],
    out_len: usize,
) -> Result<Buffer<T>> {
    if x.layout.is_empty() {
        return Buffer::zeros(out_len);
    }
    let mut values = RowMajor::new(x)?;
    let (mut end, mut inner) = (x.shape().len(), 1);
    // Each run of neighbouring axes is reduced as one, from the innermost out.
    while end > 0 {
        let is_in_run = |axis: &usize| axes.contains(axis) || x.shape()[*axis] == 1;
        let start = (0..end).rev().take_while(is_in_run).last().unwrap_or(end);
        let mut len: usize = x.shape()[start..end].iter().product();
        while len > 1 {
            let outer = values.len() / (len * inner);
            let partial = level(cpu, op, &values, len, inner)?;
            len = partial.len() / (outer * inner);
            values = RowMajor::Copied(partial);
        }
        end = start.saturating_sub(1);
        inner *= x.shape().get(end).unwrap_or(&1);
    }
    match values {
        RowMajor::Copied(buffer) => Ok(buffer),
        RowMajor::Borrowed(_) => copy(x),
    }
}

/// Reduces the middle axis of `[outer, len, inner]` in one level, on one thread.
pub fn fold<T: Scalar>(cpu: Cpu, op: Reduction, x: &[T], [len, inner]: [usize; 2], out: &mut [T]) {
    #[inline(always)]
    fn each<T: Copy>(
        x: &[T],
        len: usize,
        inner: usize,
        out: &mut [T],
        combine: impl Fn(T, T) -> T + Copy,
    ) {
        if inner == 1 && len < SHORT_AXIS {
            return fold_short_runs(x, len, out, combine);
        }
        for (x, out) in x.chunks_exact(len * inner).zip(out.chunks_exact_mut(inner)) {
            if inner == 1 { out[0] = fold_run(x, combine) } else { fold_rows(x, out, combine) }
        }
    }
    vectorized_for!(
        T,
        cpu,
        match op {
            Reduction::Sum => each(x, len, inner, out, T::plus),
            Reduction::Max => each(x, len, inner, out, T::greater),
            Reduction::Min => each(x, len, inner, out, T::lesser),
        }
    );
}

/// One level of the tree: shortens the middle axis of `[outer, len, inner]`.
fn level<T: Scalar>(
    cpu: Cpu,
    op: Reduction,
    x: &[T],
    len: usize,
    inner: usize,
) -> Result<Buffer<T>> {
    let fan = if inner == 1 { REDUCTION_FAN * REDUCTION_FAN } else { REDUCTION_FAN };
    let groups = len.div_ceil(fan);
    let mut out = Buffer::new(x.len() / len * groups)?;
    let grain = 2 * GRAIN_ELEMENTS / (len.min(fan) * inner);
    for_each_chunk(&mut out, inner, grain, |mut units, mut out| {
        while !units.is_empty() {
            // Consecutive groups of one length are folded together.
            let (outer, group) = (units.start / groups, units.start % groups);
            let rows = piece(group, len, fan);
            let alike = if groups == 1 { usize::MAX } else { (len / fan - group).max(1) };
            let count = alike.min(units.len());
            let (own, rest) = out.split_at_mut(count * inner);
            let x = &x[(outer * len + rows.start) * inner..][..count * rows.len() * inner];
            fold(cpu, op, x, [rows.len(), inner], own);
            (units.start, out) = (units.start + count, rest);
        }
    });
    Ok(out)
}

#[inline(always)]
fn combine_into<T: Copy>(totals: &mut [T], values: &[T], combine: impl Fn(T, T) -> T) {
    for (total, &value) in totals.iter_mut().zip(values) {
        *total = combine(*total, value);
    }
}

#[inline(always)]
fn fold_rows<T: Copy>(x: &[T], out: &mut [T], combine: impl Fn(T, T) -> T + Copy) {
    let (first, rest) = x.split_at(out.len());
    if out.len() < SHORT_AXIS {
        for (column, out) in out.iter_mut().enumerate() {
            *out = rest
                .chunks_exact(first.len())
                .fold(first[column], |total, row| combine(total, row[column]));
        }
        return;
    }
    out.copy_from_slice(first);
    for row in rest.chunks_exact(out.len()) {
        combine_into(out, row, combine);
    }
}

#[inline(always)]
fn fold_short_runs<T: Copy>(x: &[T], len: usize, out: &mut [T], combine: impl Fn(T, T) -> T) {
    for (x, out) in x.chunks(BLOCK * len).zip(out.chunks_mut(BLOCK)) {
        out.iter_mut().zip(x.chunks_exact(len)).for_each(|(out, run)| *out = run[0]);
        for index in 1..len {
            out.iter_mut()
                .zip(x.chunks_exact(len))
                .for_each(|(out, run)| *out = combine(*out, run[index]));
        }
    }
}

/// Keeps `REDUCTION_FAN` running totals, which vectorise, and then halves them.
#[inline(always)]
fn fold_run<T: Copy>(x: &[T], combine: impl Fn(T, T) -> T + Copy) -> T {
    let (rows, tail) = x.as_chunks::<REDUCTION_FAN>();
    let Some((&(mut totals), rows)) = rows.split_first() else {
        return tail[1..].iter().fold(tail[0], |total, &value| combine(total, value));
    };
    for row in rows {
        combine_into(&mut totals, row, combine);
    }
    for halving in 1..=REDUCTION_FAN.ilog2() {
        let (low, high) = totals.split_at_mut(REDUCTION_FAN >> halving);
        combine_into(low, high, combine);
    }
    match tail.split_first() {
        Some((&first, rest)) => combine(totals[0], rest.iter().fold(first, |a, &b| combine(a, b))),
        None => totals[0],
    }
}

pub fn argmax<T: Scalar>(x: View<T>, axis: usize) -> Result<Buffer<i64>> {
    let [outer, len, inner] = split_at_axis(x.shape(), axis);
    let (x, mut out) = (RowMajor::new(x)?, Buffer::new(outer * inner)?);
    for_each_chunk(&mut out, 1, GRAIN_ELEMENTS / 8 / len, |indices, out| {
        for (index, out) in indices.zip(out) {
            let line = &x[index / inner * len * inner + index % inner..];
            let better = |best: usize, i: usize| {
                if line[i * inner].beats(line[best * inner]) { i } else { best }
            };
            *out = (1..len).fold(0, better) as i64;
        }
    });
    Ok(out)
}
