//! Entries in any order, as in the gradient of a sorted product. Each thread owns a band of the result's
//! rows, reads all the targets, and adds the entries that are its own.

use super::{LOOKAHEAD, Product, prefetch_row};
use crate::cpu::long_sum::ScatterTotals;
use crate::cpu::parallel::{for_each_item, max_threads};
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vectorized;
use crate::cpu::tuning::{BLOCK, GRAIN_ELEMENTS};
use crate::memory::buffer::Buffer;

pub(super) fn multiply<T: Real>(product: Product<T>, out: &mut [T]) {
    let (width, rows) = (product.width, out.len() / product.width);
    let grains = product.targets.len().saturating_mul(width).max(out.len()) / GRAIN_ELEMENTS;
    // More bands would together spend longer on reading the targets than on adding.
    let most = grains.min(4 + width / 4);
    let band_rows = rows.div_ceil(if most < 2 { 1 } else { most.min(max_threads()) });
    let mut bands = Vec::from_iter(out.chunks_mut(band_rows * width).enumerate());
    for_each_item(&mut bands, |(band, out)| {
        if band_rows == rows || out.len() > GRAIN_ELEMENTS {
            return fill_band(product, *band * band_rows, out);
        }
        // Threads would contend for the cache lines at the ends of small bands.
        let mut private = Buffer::scratch(out.len());
        fill_band(product, *band * band_rows, &mut private);
        out.copy_from_slice(&private);
    });
}

fn fill_band<T: Real>(product: Product<T>, first_row: usize, out: &mut [T]) {
    let Product { cpu, x, width, sources, targets, weights, has_wide_totals } = product;
    let (rows, mut own) = (out.len() / width, [0; BLOCK]);
    let row_of = |entry: usize| (targets[entry] as usize).wrapping_sub(first_row);
    let mut totals = has_wide_totals.then(|| ScatterTotals::new(rows, width));
    out.fill(T::ZERO);
    vectorized!(cpu, |_| for entries in pieces(0..targets.len(), BLOCK) {
        // A branch here would be mispredicted.
        let mut count = 0;
        for entry in entries {
            own[count] = entry;
            count += usize::from(row_of(entry) < rows);
        }
        let own = &own[..count];
        for (index, &entry) in own.iter().enumerate() {
            if let Some(&next) = own.get(index + LOOKAHEAD) {
                prefetch_row(out, row_of(next), width);
                prefetch_row(x, sources[next] as usize, width);
            }
            let sums = &mut out[row_of(entry) * width..][..width];
            add_scaled(sums, weights[entry], &x[sources[entry] as usize * width..][..width]);
            if let Some(totals) = &mut totals {
                totals.count(row_of(entry), sums);
            }
        }
    });
    if let Some(totals) = totals {
        totals.finish(out);
    }
}

/// Blocks of fixed sizes keep a short row in vectors.
#[inline(always)]
fn add_scaled<T: Real>(sums: &mut [T], weight: T, row: &[T]) {
    #[inline(always)]
    fn blocks<'a, T: Real, const N: usize>(
        (sums, row): (&'a mut [T], &'a [T]),
        weight: T,
    ) -> (&'a mut [T], &'a [T]) {
        let ((sums, other_sums), (row, rest)) = (sums.as_chunks_mut::<N>(), row.as_chunks::<N>());
        for (sums, &row) in sums.iter_mut().zip(row) {
            let mut new = *sums;
            for i in 0..N {
                new[i] = new[i].plus(weight * row[i]);
            }
            *sums = new;
        }
        (other_sums, rest)
    }
    let rest = blocks::<T, 4>(blocks::<T, 16>((sums, row), weight), weight);
    blocks::<T, 1>(rest, weight);
}
