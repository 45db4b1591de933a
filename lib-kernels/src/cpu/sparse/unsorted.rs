//! Entries in any order, as in the gradient of a sorted product. Each thread owns a band of the result's
//! rows, reads all the targets, and adds the entries that are its own.

use super::{Product, lookahead, prefetch_row};
use crate::cpu::long_sum::ScatterTotals;
use crate::cpu::parallel::{for_each_item, max_threads};
use crate::cpu::prefetch::prefetch;
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vectorized;
use crate::cpu::tuning::{GRAIN_ELEMENTS, SHORT_AXIS, STREAMED_BYTES};
use crate::memory::buffer::Buffer;

/// The entries among which a thread picks its own, before it adds them.
const BATCH: usize = 128;

pub(super) fn multiply<T: Real>(product: Product<T>, out: &mut [T]) {
    let (width, rows) = (product.width, out.len() / product.width);
    let grains = product.targets.len().saturating_mul(width).max(out.len()) / GRAIN_ELEMENTS;
    // More bands would together spend longer on reading the targets than on adding.
    let most = grains.min(4 + width / 4);
    let band_rows = rows.div_ceil(if most < 2 { 1 } else { most.min(max_threads()) });
    // A short row that is in cache is added in less time than it takes to pick it.
    let is_cached = size_of_val(out).max(size_of_val(product.x)) <= STREAMED_BYTES;
    if is_cached && (band_rows == rows || width < SHORT_AXIS) {
        return Band::fill(product, out, Entries::All);
    }
    in_bands(product, out, band_rows);
}

pub(super) fn in_bands<T: Real>(product: Product<T>, out: &mut [T], band_rows: usize) {
    let mut bands = Vec::from_iter(out.chunks_mut(band_rows * product.width).enumerate());
    for_each_item(&mut bands, |(index, out)| {
        let fill =
            |out: &mut [T]| Band::fill(product, out, Entries::OfRowsFrom(*index * band_rows));
        if out.len() > GRAIN_ELEMENTS {
            return fill(out);
        }
        // Threads would contend for the cache lines at the ends of small bands.
        let mut private = Buffer::scratch(out.len());
        fill(&mut private);
        out.copy_from_slice(&private);
    });
}

/// The entries that a band adds.
#[derive(Clone, Copy)]
enum Entries {
    All,
    OfRowsFrom(usize),
}

/// Some rows of the result, while their terms are added.
struct Band<'a, T> {
    sums: &'a mut [T],
    totals: Option<ScatterTotals>,
}

impl<'a, T: Real> Band<'a, T> {
    fn fill(product: Product<T>, sums: &'a mut [T], entries: Entries) {
        let (rows, width) = (sums.len() / product.width, product.width);
        let totals = product.has_wide_totals.then(|| ScatterTotals::new(rows, width));
        sums.fill(T::ZERO);
        let mut band = Self { sums, totals };
        vectorized!(product.cpu, |_| product.specialised(
            #[inline(always)]
            |product| match entries {
                Entries::OfRowsFrom(first_row) => band.add_own(product, first_row),
                Entries::All => band.add_all(product),
            }
        ));
        if let Some(totals) = band.totals {
            totals.finish(band.sums);
        }
    }

    #[inline(always)]
    fn add_all(&mut self, product: Product<T>) {
        for (entry, &target) in product.targets.iter().enumerate() {
            add(product, [entry, target as usize], self.sums, &mut self.totals);
        }
    }

    #[inline(always)]
    fn add_own(&mut self, product: Product<T>, first_row: usize) {
        let (Product { x, width, sources, targets, .. }, sums, totals) =
            (product, &mut *self.sums, &mut self.totals);
        let (rows, lookahead) = (sums.len() / width, lookahead::<T>(width));
        // The entries that have been picked and not yet added, each with its row.
        let (mut queue, mut queued) = (vec![[0; 2]; BATCH + lookahead], 0);
        for entries in pieces(0..targets.len(), BATCH) {
            let is_last = entries.end == targets.len();
            prefetch(targets.as_ptr().wrapping_add(entries.start + 4 * BATCH), BATCH);
            // A branch here would be mispredicted.
            let mut count = queued;
            for (entry, &target) in entries.clone().zip(&targets[entries]) {
                let row = (target as usize).wrapping_sub(first_row);
                queue[count] = [entry, row];
                count += usize::from(row < rows);
            }
            let ready = if is_last { count } else { count.saturating_sub(lookahead) };
            let own = &queue[..count];
            for (index, &next) in own[..ready].iter().enumerate() {
                if let Some(&[entry, row]) = own.get(index + lookahead) {
                    prefetch_row(sums, row, width);
                    prefetch_row(x, sources[entry] as usize, width);
                    if let Some(totals) = totals {
                        totals.prefetch(row);
                    }
                }
                add(product, next, sums, totals);
            }
            queue.copy_within(ready..count, 0);
            queued = count - ready;
        }
    }
}

#[inline(always)]
fn add<T: Real>(
    Product { x, width, sources, weights, .. }: Product<T>,
    [entry, row]: [usize; 2],
    sums: &mut [T],
    totals: &mut Option<ScatterTotals>,
) {
    let sums = &mut sums[row * width..][..width];
    add_scaled(sums, weights[entry], &x[sources[entry] as usize * width..][..width]);
    if let Some(totals) = totals {
        totals.count(row, sums);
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
    let rest = blocks::<T, 8>((sums, row), weight);
    if !rest.0.is_empty() {
        blocks::<T, 1>(blocks::<T, 4>(rest, weight), weight);
    }
}
