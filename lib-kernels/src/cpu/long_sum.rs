//! Keeps the error of a long `f32` sum from growing with its length: the sum is taken in pieces, and
//! those are added in `f64`.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::prefetch::prefetch;
use super::ranges::pieces;
use super::scalar::Scalar;
use super::shared::Block;
use super::tuning::{CACHE_LINE, REDUCTION_FAN};
use crate::ir::dtype::{DType, FloatType};
use crate::memory::buffer::Buffer;
use crate::memory::cache::out_of_memory;

/// Whether a sum of `len` terms has several pieces.
pub fn is_long(dtype: DType, len: usize, piece_len: usize) -> bool {
    FloatType::of(dtype).is_some_and(FloatType::needs_wide_sums) && len > piece_len
}

/// The running totals of a matrix.
pub struct Totals(Buffer<f64>);

impl Totals {
    pub fn new([rows, columns]: [usize; 2]) -> Self {
        let mut totals = Buffer::scratch(rows * columns);
        totals.fill(0.0);
        Self(totals)
    }

    pub fn add<T: Scalar>(&mut self, piece: &mut Block<T>) {
        for (row, totals) in self.0.chunks_exact_mut(piece.size()[1]).enumerate() {
            totals.iter_mut().zip(piece.row(row)).for_each(|(total, x)| *total += x.to_f64());
        }
    }

    pub fn store<T: Scalar>(&self, out: &mut Block<T>) {
        for (row, totals) in self.0.chunks_exact(out.size()[1]).enumerate() {
            out.row(row).iter_mut().zip(totals).for_each(|(out, &x)| *out = T::from_f64(x));
        }
    }
}

/// Sets `out` to the sum of some terms. `sum` sets it to that of a range of them.
pub fn sum_in_pieces<T: Scalar>(
    terms: Range<usize>,
    piece_len: usize,
    out: &mut Block<T>,
    mut sum: impl FnMut(Range<usize>, &mut Block<T>),
) {
    let mut totals = is_long(T::DTYPE, terms.len(), piece_len).then(|| Totals::new(out.size()));
    let piece_len = if totals.is_some() { piece_len } else { terms.len().max(1) };
    for piece in pieces(terms, piece_len) {
        sum(piece, out);
        totals.iter_mut().for_each(|totals| totals.add(out));
    }
    totals.inspect(|totals| totals.store(out));
}

/// Moves the sums of a scatter's target to `f64` after each `REDUCTION_FAN` updates. Only crowded targets
/// get such totals, since a whole embedding table in `f64` would take longer than the scatter.
pub struct ScatterTotals {
    width: usize,
    counts: Buffer<u8>,
    /// Where each crowded target begins in `totals`.
    places: FxHashMap<usize, usize>,
    totals: Vec<f64>,
}

impl ScatterTotals {
    /// For so many targets, of `width` elements each.
    pub fn new(targets: usize, width: usize) -> Self {
        let mut counts = Buffer::scratch(targets);
        counts.fill(0);
        Self { width, counts, places: FxHashMap::default(), totals: Vec::new() }
    }

    /// Asks for the count of a target that will soon be updated.
    #[inline(always)]
    pub fn prefetch(&self, target: usize) {
        prefetch(self.counts.as_ptr().wrapping_add(target), CACHE_LINE);
    }

    /// Counts an update that has been added to a target's `sums`.
    #[inline(always)]
    pub fn count<T: Scalar>(&mut self, target: usize, sums: &mut [T]) {
        let count = &mut self.counts[target];
        *count += 1;
        if usize::from(*count) == REDUCTION_FAN {
            *count = 0;
            self.take(target, sums);
        }
    }

    fn take<T: Scalar>(&mut self, target: usize, sums: &mut [T]) {
        let Self { width, ref mut places, ref mut totals, .. } = *self;
        let has_room = places.try_reserve(1).and(totals.try_reserve(width)).is_ok();
        assert!(has_room, "scatter_add: {}", out_of_memory::<f64>(2 * totals.len() + width));
        let place = *places.entry(target).or_insert(totals.len());
        totals.resize(totals.len().max(place + width), 0.0);
        for (total, sum) in totals[place..].iter_mut().zip(sums) {
            *total += std::mem::replace(sum, T::ZERO).to_f64();
        }
    }

    /// Adds the totals to what is left of each target's sums.
    pub fn finish<T: Scalar>(self, out: &mut [T]) {
        for (target, place) in self.places {
            let sums = &mut out[target * self.width..][..self.width];
            for (sum, total) in sums.iter_mut().zip(&self.totals[place..]) {
                *sum = T::from_f64(total + sum.to_f64());
            }
        }
    }
}
