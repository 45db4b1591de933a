//! Products of a few rows with a matrix of half precision whose own rows are consecutive. Each result
//! is a weighted sum of those rows, as attention's is of a cache of values.

use std::ops::Range;

use crate::cpu::parallel::for_each_chunk;
use crate::cpu::ranges::pieces;
use crate::cpu::simd::{Cpu, vectorized};
use crate::cpu::tuning::{GRAIN_ELEMENTS, STRIP_COLUMNS, STRIP_DEPTH};
use crate::error::Result;
use crate::memory::buffer::Buffer;
use crate::memory::half::Half;
use crate::memory::storage::View;

/// `a` is row-major `[batch, rows, terms]`, and `b` is `[.., columns, terms]` with consecutive columns.
pub fn multiply<H: Half>(cpu: Cpu, a: &[f32], rows: usize, b: View<H>) -> Result<Buffer<f32>> {
    let &[.., columns, terms] = b.shape() else { unreachable!("it is a batch of matrices") };
    let rank = b.shape().len();
    let (starts, step) = (b.layout.only_axes(0..rank - 1), b.layout.strides[rank - 1]);
    let mut product = Buffer::new(starts.len() * rows)?;
    let grain = 2 * GRAIN_ELEMENTS / STRIP_COLUMNS / terms;
    for_each_chunk(&mut product, STRIP_COLUMNS, grain, |strips, mut rest| {
        let mut index = strips.start * STRIP_COLUMNS;
        while !rest.is_empty() {
            let (row, column) = (index / columns, index % columns);
            let out;
            (out, rest) = rest.split_at_mut(rest.len().min(columns - column).min(STRIP_COLUMNS));
            index += out.len();
            let first = row / rows * columns + column;
            starts.for_each_run(first..first + 1, |start, _, _| {
                let line = |term: usize| &b.data[start.wrapping_add_signed(term as isize * step)..];
                vectorized!(cpu, |_| combine(&a[row * terms..][..terms], line, out));
            });
        }
    });
    Ok(product)
}

/// Each column is summed alone, so its bits do not depend on where a strip begins.
#[inline(always)]
fn combine<'a, H: Half>(weights: &[f32], line: impl Fn(usize) -> &'a [H], out: &mut [f32]) {
    let mut totals = [0.0_f64; STRIP_COLUMNS];
    for piece in pieces(0..weights.len(), STRIP_DEPTH) {
        // A constant width keeps the sums in registers.
        let sums = match out.len() {
            STRIP_COLUMNS => sum(weights, &line, piece, STRIP_COLUMNS),
            width => sum(weights, &line, piece, width),
        };
        totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += f64::from(sum));
    }
    out.iter_mut().zip(totals).for_each(|(out, total)| *out = total as f32);
}

#[inline(always)]
fn sum<'a, H: Half>(
    weights: &[f32],
    line: impl Fn(usize) -> &'a [H],
    terms: Range<usize>,
    width: usize,
) -> [f32; STRIP_COLUMNS] {
    let mut sums = [0.0; STRIP_COLUMNS];
    for term in terms {
        let (weight, line) = (weights[term], &line(term)[..width]);
        for column in 0..width {
            sums[column] += weight * line[column].widen();
        }
    }
    sums
}
