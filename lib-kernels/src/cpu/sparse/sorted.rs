//! Entries in the order of their targets. Each row of the result is summed in registers.

use std::ops::Range;

use super::{Product, lookahead, prefetch_row};
use crate::cpu::parallel::for_each_chunk;
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vectorized;
use crate::cpu::tuning::{GRAIN_ELEMENTS, REDUCTION_FAN};

pub(super) fn multiply<T: Real>(product: Product<T>, out: &mut [T]) {
    let Product { cpu, width, targets, .. } = product;
    let entries_in_row = 1 + targets.len() / (out.len() / width);
    // An entry costs about as much as four elements, however narrow its row is.
    let grain = GRAIN_ELEMENTS / entries_in_row.saturating_mul(width.max(4));
    for_each_chunk(out, width, grain, |rows, out| {
        vectorized!(cpu, |_| product.specialised(
            #[inline(always)]
            |product| fill_rows(product, rows, out)
        ));
    });
}

#[inline(always)]
fn fill_rows<T: Real>(product: Product<T>, rows: Range<usize>, out: &mut [T]) {
    let Product { x, width, sources, targets, .. } = product;
    let ahead = sources.get(lookahead::<T>(width)..).unwrap_or_default();
    let mut end = targets.partition_point(|&target| (target as usize) < rows.start);
    for (row, out) in rows.zip(out.chunks_exact_mut(width)) {
        let start = end;
        while targets.get(end) == Some(&(row as i64)) {
            if let Some(&source) = ahead.get(end) {
                prefetch_row(x, source as usize, width);
            }
            end += 1;
        }
        let done = fill::<T, 32>(product, start..end, out, 0);
        let done = fill::<T, 16>(product, start..end, out, done);
        let done = fill::<T, 8>(product, start..end, out, done);
        let done = fill::<T, 4>(product, start..end, out, done);
        let done = if width == 3 { fill::<T, 3>(product, start..end, out, done) } else { done };
        let done = fill::<T, 2>(product, start..end, out, done);
        fill::<T, 1>(product, start..end, out, done);
    }
}

/// Fills blocks of `N` columns while more than half a block is left, and gives the first column that
/// is not filled. The last block may overlap the one before it, which gets the same values again.
#[inline(always)]
fn fill<T: Real, const N: usize>(
    product: Product<T>,
    entries: Range<usize>,
    out: &mut [T],
    mut done: usize,
) -> usize {
    while out.len() >= N && out.len() - done > N / 2 {
        let column = done.min(out.len() - N);
        let sums: [T; N] = if product.has_wide_totals && entries.len() >= REDUCTION_FAN {
            long_sum(product, entries.clone(), column)
        } else {
            sum(product, entries.clone(), column)
        };
        done = column + N;
        out[column..done].copy_from_slice(&sums);
    }
    done
}

#[inline(always)]
fn sum<T: Real, const N: usize>(
    Product { x, width, sources, weights, .. }: Product<T>,
    entries: Range<usize>,
    column: usize,
) -> [T; N] {
    let mut sums = [T::ZERO; N];
    for (&source, &weight) in sources[entries.clone()].iter().zip(&weights[entries]) {
        let row = &x[source as usize * width + column..][..N];
        for i in 0..N {
            sums[i] = sums[i].plus(weight * row[i]);
        }
    }
    sums
}

#[inline(always)]
fn long_sum<T: Real, const N: usize>(
    product: Product<T>,
    entries: Range<usize>,
    column: usize,
) -> [T; N] {
    let mut totals = [0.0; N];
    for piece in pieces(entries, REDUCTION_FAN) {
        let sums = sum::<T, N>(product, piece, column);
        totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum.to_f64());
    }
    totals.map(T::from_f64)
}
