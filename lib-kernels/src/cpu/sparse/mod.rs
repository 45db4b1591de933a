//! A gather of rows, their scaling and their scatter in one pass, with no row for each entry.
//!
//! Threads take whole rows of the result. Each row adds its terms in their order, and so has the bits
//! that `scatter_add` gives.

mod sorted;
mod unsorted;

use super::copy::RowMajor;
use super::index::{all_in_parts, check_indices};
use super::long_sum::is_long;
use super::prefetch::prefetch;
use super::scalar::Real;
use super::simd::Cpu;
use super::tuning::{CACHE_LINE, LONG_SCATTER, PREFETCH_BYTES};
use crate::error::Result;
use crate::memory::storage::View;

/// The most bytes of a row that are prefetched. The processor follows a longer one by itself.
const PREFETCHED_BYTES: usize = 8 * CACHE_LINE;

/// The operands, with indices that have been checked.
#[derive(Clone, Copy)]
struct Product<'a, T> {
    cpu: Cpu,
    x: &'a [T],
    width: usize,
    sources: &'a [i64],
    targets: &'a [i64],
    weights: &'a [T],
    /// Whether a sum moves to `f64` after each `REDUCTION_FAN` terms.
    has_wide_totals: bool,
}

impl<T> Product<'_, T> {
    /// Runs `work`, which must be inlined. The narrowest rows get copies of it with a constant width, since
    /// their loops would take longer than their arithmetic.
    #[inline(always)]
    fn specialised(self, work: impl FnOnce(Self)) {
        match self.width {
            1 => work(Self { width: 1, ..self }),
            2 => work(Self { width: 2, ..self }),
            3 => work(Self { width: 3, ..self }),
            _ => work(self),
        }
    }
}

/// Sets `out[targets[e], :]` to the sum of `weights[e] · x[sources[e], :]`. `out` has at least one element.
pub fn sparse_product<T: Real>(
    cpu: Cpu,
    x: View<T>,
    [sources, targets]: [View<i64>; 2],
    weights: View<T>,
    out: &mut [T],
) -> Result<()> {
    let width = x.shape()[1];
    let rows = out.len() / width;
    let (sources, targets) = (&RowMajor::new(sources)?[..], &RowMajor::new(targets)?[..]);
    check_indices(sources, 0, x.shape()[0]).map_err(|error| error.during("gather"))?;
    let is_sorted = all_in_parts(targets.len(), |part| {
        let targets = &targets[part.start.max(1) - 1..part.end];
        targets[0] >= 0 && targets.is_sorted() && targets[targets.len() - 1] < rows as i64
    });
    if !is_sorted {
        check_indices(targets, 0, rows).map_err(|error| error.during("scatter_add"))?;
    }
    let (x, weights) = (&RowMajor::new(x)?[..], &RowMajor::new(weights)?[..]);
    let has_wide_totals = is_long(T::DTYPE, targets.len(), LONG_SCATTER);
    let product = Product { cpu, x, width, sources, targets, weights, has_wide_totals };
    if is_sorted {
        sorted::multiply(product, out);
    } else {
        unsorted::multiply(product, out);
    }
    Ok(())
}

/// How many entries ahead a row is prefetched, since the processor cannot guess which comes next. Short
/// rows pass sooner, and so need more.
fn lookahead<T>(width: usize) -> usize {
    (PREFETCH_BYTES / size_of::<T>() / width).clamp(16, 64)
}

/// Asks for the start of a row, with the cache lines that it only partly fills.
#[inline(always)]
fn prefetch_row<T>(matrix: &[T], row: usize, width: usize) {
    let line = CACHE_LINE / size_of::<T>();
    let (start, len) =
        (matrix.as_ptr().wrapping_add(row * width), width.min(PREFETCHED_BYTES / size_of::<T>()));
    prefetch(start, line);
    if len > line {
        prefetch(start.wrapping_add(line), len - 1);
    }
    prefetch(start.wrapping_add(len - 1), line);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The terms are small integers, so every sum is exact in any order.
    #[test]
    fn each_instruction_set_sums_rows_of_each_width() {
        let (rows, entries) = (7, 600);
        let sources = Vec::from_iter((0..entries).map(|e| (e * e + e / 3) as i64 % 11));
        let targets = Vec::from_iter((0..entries).map(|e| (e * rows / entries) as i64 & !1));
        let weights = Vec::from_iter((0..entries).map(|e| (e % 5) as f32 - 2.0));
        for width in 1..=70 {
            let x = Vec::from_iter((0..11 * width).map(|i| (i * 7 % 13) as f32));
            let mut expected = vec![0.0; rows * width];
            for ((&source, &target), weight) in sources.iter().zip(&targets).zip(&weights) {
                let sums = &mut expected[target as usize * width..][..width];
                for (sum, term) in sums.iter_mut().zip(&x[source as usize * width..]) {
                    *sum += weight * term;
                }
            }
            let (x, sources, targets, weights) = (&x[..], &sources[..], &targets[..], &weights[..]);
            for (cpu, has_wide_totals) in Cpu::available().flat_map(|x| [(x, false), (x, true)]) {
                let product = Product { cpu, x, width, sources, targets, weights, has_wide_totals };
                let in_bands =
                    |product: Product<f32>, out: &mut [f32]| unsorted::in_bands(product, out, 3);
                for multiply in [sorted::multiply, unsorted::multiply, in_bands] {
                    let mut out = vec![f32::NAN; rows * width];
                    multiply(product, &mut out);
                    assert_eq!(out, expected, "{:?}, width {width}", cpu.instruction_set());
                }
            }
        }
    }
}
