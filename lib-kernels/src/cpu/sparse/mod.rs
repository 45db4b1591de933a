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
use super::tuning::{CACHE_LINE, LONG_SCATTER};
use crate::error::Result;
use crate::memory::storage::View;

/// How many entries ahead a row is prefetched, since the processor cannot guess which comes next.
const LOOKAHEAD: usize = 16;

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

/// Sets `out[targets[e], :]` to the sum of `weights[e] · x[sources[e], :]`. `out` has at least one element.
pub fn sparse_product<T: Real>(
    cpu: Cpu,
    x: View<T>,
    [sources, targets]: [View<i64>; 2],
    weights: View<T>,
    out: &mut [T],
) -> Result<()> {
    let width = x.shape()[1];
    let (sources, targets) = (&RowMajor::new(sources)?[..], &RowMajor::new(targets)?[..]);
    check_indices(sources, 0, x.shape()[0]).map_err(|error| error.during("gather"))?;
    check_indices(targets, 0, out.len() / width).map_err(|error| error.during("scatter_add"))?;
    let (x, weights) = (&RowMajor::new(x)?[..], &RowMajor::new(weights)?[..]);
    let has_wide_totals = is_long(T::DTYPE, targets.len(), LONG_SCATTER);
    let product = Product { cpu, x, width, sources, targets, weights, has_wide_totals };
    if all_in_parts(targets.len(), |part| targets[part.start.max(1) - 1..part.end].is_sorted()) {
        sorted::multiply(product, out);
    } else {
        unsorted::multiply(product, out);
    }
    Ok(())
}

/// Asks for the start of a row, with the cache lines that it only partly fills.
#[inline(always)]
fn prefetch_row<T>(matrix: &[T], row: usize, width: usize) {
    let line = CACHE_LINE / size_of::<T>();
    let (start, len) =
        (matrix.as_ptr().wrapping_add(row * width), width.min(PREFETCHED_BYTES / size_of::<T>()));
    prefetch(start, len.next_multiple_of(line));
    prefetch(start.wrapping_add(len - 1), line);
}
