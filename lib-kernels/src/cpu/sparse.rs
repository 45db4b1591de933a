//! A gather of rows, their scaling and their scatter in one pass, with no row for each entry.
//!
//! The entries are grouped by the row that they add to, so that threads take whole rows. Each row
//! adds its terms in their order, and so has the bits that `scatter_add` gives.

use super::copy::RowMajor;
use super::index::check_indices;
use super::long_sum::is_long;
use super::parallel::for_each_chunk;
use super::prefetch::prefetch;
use super::scalar::Real;
use super::tuning::{GRAIN_ELEMENTS, LONG_SCATTER, REDUCTION_FAN};
use crate::error::Result;
use crate::memory::buffer::Buffer;
use crate::memory::storage::View;

/// How many entries ahead a row is prefetched, since the processor cannot guess which comes next.
const LOOKAHEAD: usize = 16;

/// The most elements of a row that are prefetched. The processor follows a longer one by itself.
const PREFETCHED: usize = 128;

/// Sets `out[targets[e], :]` to the sum of `weights[e] · x[sources[e], :]`. Rows are not empty.
pub fn sparse_product<T: Real>(
    x: View<T>,
    [sources, targets]: [View<i64>; 2],
    weights: View<T>,
    out: &mut [T],
) -> Result<()> {
    let width = x.shape()[1];
    let rows = out.len() / width;
    let (sources, targets) = (RowMajor::new(sources)?, RowMajor::new(targets)?);
    check_indices(&sources, 0, x.shape()[0]).map_err(|error| error.during("gather"))?;
    check_indices(&targets, 0, rows).map_err(|error| error.during("scatter_add"))?;
    let (x, weights) = (RowMajor::new(x)?, RowMajor::new(weights)?);

    let starts = row_starts(&targets, rows)?;
    let (sources, weights) = if targets.is_sorted() {
        (sources, weights)
    } else {
        let (sources, weights) = grouped(&targets, &starts, &sources, &weights)?;
        (RowMajor::Copied(sources), RowMajor::Copied(weights))
    };
    let (sources, weights, x) = (&sources[..], &weights[..], &x[..]);
    let has_wide_totals = is_long(T::DTYPE, targets.len(), LONG_SCATTER);
    let grain = GRAIN_ELEMENTS / (1 + targets.len() / rows).saturating_mul(width);
    for_each_chunk(out, width, grain, |rows, out| {
        for (row, out) in rows.zip(out.chunks_exact_mut(width)) {
            let entries = starts[row] as usize..starts[row + 1] as usize;
            for &source in sources.iter().skip(entries.start + LOOKAHEAD).take(entries.len()) {
                prefetch(x[source as usize * width..].as_ptr(), width.min(PREFETCHED));
            }
            let terms = Terms {
                x,
                width,
                sources: &sources[entries.clone()],
                weights: &weights[entries],
                has_wide_totals,
            };
            let done = terms.fill::<32>(out, 0);
            let done = terms.fill::<16>(out, done);
            let done = terms.fill::<4>(out, done);
            terms.fill::<1>(out, done);
        }
    });
    Ok(())
}

/// Where each row's entries begin once they are grouped, and then their number.
fn row_starts(targets: &[i64], rows: usize) -> Result<Buffer<i64>> {
    let mut starts = Buffer::new(rows + 1)?;
    starts.fill(0);
    targets.iter().for_each(|&target| starts[target as usize + 1] += 1);
    (0..rows).for_each(|row| starts[row + 1] += starts[row]);
    Ok(starts)
}

/// A stable counting sort of the sources and the weights by their targets.
fn grouped<T: Real>(
    targets: &[i64],
    starts: &[i64],
    sources: &[i64],
    weights: &[T],
) -> Result<(Buffer<i64>, Buffer<T>)> {
    let mut next = Buffer::<i64>::new(starts.len())?;
    next.copy_from_slice(starts);
    let mut grouped = (Buffer::new(targets.len())?, Buffer::new(targets.len())?);
    for ((&target, &source), &weight) in targets.iter().zip(sources).zip(weights) {
        let place = &mut next[target as usize];
        grouped.0[*place as usize] = source;
        grouped.1[*place as usize] = weight;
        *place += 1;
    }
    Ok(grouped)
}

/// The terms of one row of the result.
struct Terms<'a, T> {
    x: &'a [T],
    width: usize,
    sources: &'a [i64],
    weights: &'a [T],
    /// Whether a sum moves to `f64` after each `REDUCTION_FAN` terms.
    has_wide_totals: bool,
}

impl<T: Real> Terms<'_, T> {
    /// Fills as many blocks of `N` columns as fit from `column` on, and gives the first that is left.
    #[inline(always)]
    fn fill<const N: usize>(&self, out: &mut [T], mut column: usize) -> usize {
        for block in out[column..].as_chunks_mut::<N>().0 {
            *block = if self.has_wide_totals && self.sources.len() >= REDUCTION_FAN {
                self.long_sum(column)
            } else {
                self.sum(column, self.sources, self.weights)
            };
            column += N;
        }
        column
    }

    #[inline(always)]
    fn sum<const N: usize>(&self, column: usize, sources: &[i64], weights: &[T]) -> [T; N] {
        let mut sums = [T::ZERO; N];
        for (&source, &weight) in sources.iter().zip(weights) {
            let row = &self.x[source as usize * self.width + column..][..N];
            for i in 0..N {
                sums[i] = sums[i].plus(weight * row[i]);
            }
        }
        sums
    }

    fn long_sum<const N: usize>(&self, column: usize) -> [T; N] {
        let mut totals = [0.0; N];
        let pieces = self.sources.chunks(REDUCTION_FAN).zip(self.weights.chunks(REDUCTION_FAN));
        for (sources, weights) in pieces {
            let sums = self.sum::<N>(column, sources, weights);
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum.to_f64());
        }
        totals.map(T::from_f64)
    }
}
