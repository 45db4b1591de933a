//! The steps on one block that both passes take.

use std::ops::Range;

use super::Attention;
use crate::cpu::gemm::microkernel::{Factors, Terms, multiply_narrow};
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::Cpu;
use crate::ir::program::Write;

/// A block of scores, with its gradient, fits in the L1 cache. A row of queries is whole vectors of any length.
pub const QUERIES: usize = 64;
pub const KEYS: usize = 64;

/// The offsets of a product's terms, for a whole block and for a shorter last one.
pub struct Depths([Terms; 2], usize);

impl Depths {
    /// For a sum over `len` indices, in pieces of `block`, which moves its factors by these strides.
    pub fn new(len: usize, block: usize, strides: [usize; 2]) -> Self {
        let terms =
            |depth: usize| (0..depth).map(|term| strides.map(|stride| term * stride)).collect();
        Self([terms(block), terms(len % block)], block)
    }

    fn of(&self, depth: usize) -> &Terms {
        &self.0[usize::from(depth != self.1)]
    }
}

/// One block's place among the scores.
#[derive(Clone)]
pub struct Place {
    pub head: usize,
    pub queries: Range<usize>,
    pub keys: Range<usize>,
}

/// Writes rows of `width` elements as columns, times a factor, in panels as wide as a register tile. The
/// columns after them get zeros.
pub fn pack_columns<T: Real>(cpu: Cpu, rows: &[T], width: usize, factor: T, block: &mut [T]) {
    let tile = cpu.tile_width::<T>();
    block.fill(T::ZERO);
    for (rows, panel) in rows.chunks(tile * width).zip(block.chunks_exact_mut(tile * width)) {
        for (query, row) in rows.chunks_exact(width).enumerate() {
            panel[query..]
                .iter_mut()
                .step_by(tile)
                .zip(row)
                .for_each(|(out, &x)| *out = factor * x);
        }
    }
}

/// Writes a block's columns as rows of `width` elements, with a factor for each.
pub fn unpack_columns<T: Real>(
    block: &[T],
    width: usize,
    factor: impl Fn(usize) -> T,
    rows: &mut [T],
) {
    for (query, row) in rows.chunks_exact_mut(width).enumerate() {
        let factor = factor(query);
        row.iter_mut()
            .zip(block[query..].iter().step_by(QUERIES))
            .for_each(|(out, &x)| *out = factor * x);
    }
}

/// Computes a product one register tile's columns at a time, which so stay in the L1 cache. A strip of
/// the right factor begins at its first column times `column_stride`.
fn by_strips<T: Real>(
    cpu: Cpu,
    factors: Factors<T>,
    [row_stride, column_stride]: [usize; 2],
    c: &mut Block<T>,
    write: Write,
) {
    let [rows, columns] = c.size();
    for strip in pieces(0..columns, cpu.tile_width::<T>()) {
        let factors = Factors { b: &factors.b[strip.start * column_stride..], ..factors };
        multiply_narrow(cpu, factors, row_stride, &mut c.part(0..rows, strip), write);
    }
}

impl<T: Real> Attention<'_, T> {
    /// The rows of `k` or `v`, of this width, that a block reads.
    pub(super) fn key_rows<'x>(&self, all: &'x [T], width: usize, place: &Place) -> &'x [T] {
        &all[(place.head / self.group * self.keys + place.keys.start) * width..]
            [..place.keys.len() * width]
    }

    /// The rows of an array with one for each query.
    pub(super) fn query_rows<'x>(
        &self,
        all: &'x [T],
        width: usize,
        head: usize,
        queries: &Range<usize>,
    ) -> &'x [T] {
        &all[(head * self.queries + queries.start) * width..][..queries.len() * width]
    }

    /// The blocks in which any of these queries sees a key.
    pub(super) fn visible_blocks(
        &self,
        head: usize,
        queries: Range<usize>,
    ) -> impl Iterator<Item = Place> {
        let end = if self.is_causal { queries.end } else { self.keys };
        let starts = pieces(0..self.keys, KEYS).take_while(move |keys| keys.start < end);
        starts
            .map(move |keys| Place { head, queries: queries.clone(), keys })
            .filter(|place| self.mask_has(true, place))
    }

    /// The mask's element for a query and a key of one head.
    fn mask_of(&self, head: usize) -> Option<impl Fn(usize, usize) -> bool> {
        let (mask, rank) = self.mask.map(|mask| (mask, mask.shape().len()))?;
        let first = mask.layout.only_axes(0..rank - 2).position(head) as isize;
        let [down, across] = [rank - 2, rank - 1].map(|axis| mask.layout.strides[axis]);
        Some(move |query: usize, key: usize| {
            mask.data[(first + query as isize * down + key as isize * across) as usize]
        })
    }

    /// Whether the mask has this value anywhere in a block. No mask is one that is true throughout.
    fn mask_has(&self, value: bool, place: &Place) -> bool {
        let (Some(mask), Some(sees)) = (self.mask, self.mask_of(place.head)) else { return value };
        let is_shared = mask.layout.strides[mask.shape().len() - 2] == 0;
        let mut queries = place.queries.clone().take(if is_shared { 1 } else { QUERIES });
        queries.any(|query| place.keys.clone().any(|key| sees(query, key) == value))
    }

    /// Computes a block of scores from the scaled queries, with −∞ for those that are hidden.
    pub(super) fn scores(
        &self,
        place: &Place,
        (queries, depths): (&[T], &Depths),
        scores: &mut [T],
    ) {
        self.by_rows(
            self.key_rows(&self.k, self.width, place),
            self.width,
            queries,
            depths,
            scores,
        );
        let (first, hidden) = (place.queries.start, T::from_f64(f64::NEG_INFINITY));
        let sees = self.mask_of(place.head).filter(|_| self.mask_has(false, place));
        if sees.is_none() && !(self.is_causal && place.keys.end > first + 1) {
            return;
        }
        for (key, row) in place.keys.clone().zip(scores.chunks_exact_mut(QUERIES)) {
            if self.is_causal {
                row[..key.saturating_sub(first).min(QUERIES)].fill(hidden);
            }
            if let Some(sees) = &sees {
                place
                    .queries
                    .clone()
                    .zip(row)
                    .filter(|&(query, _)| !sees(query, key))
                    .for_each(|(_, x)| *x = hidden);
            }
        }
    }

    /// Sets a block to the product of some keys' rows with packed columns.
    pub(super) fn by_rows(
        &self,
        rows: &[T],
        width: usize,
        columns: &[T],
        depths: &Depths,
        block: &mut [T],
    ) {
        let mut out = Block::new(block, [rows.len() / width, QUERIES], QUERIES);
        let factors = Factors { a: rows, b: columns, terms: depths.of(width) };
        by_strips(self.cpu, factors, [width, width], &mut out, Write::Replace);
    }

    /// Adds to each column of `sums` the keys' rows, weighted by that column of a block.
    pub(super) fn add_weighted(
        &self,
        rows: &[T],
        width: usize,
        block: &[T],
        depths: &Depths,
        sums: &mut [T],
    ) {
        let factors = Factors { a: rows, b: block, terms: depths.of(rows.len() / width) };
        by_strips(
            self.cpu,
            factors,
            [1, 1],
            &mut Block::new(sums, [width, QUERIES], QUERIES),
            Write::Add,
        );
    }

    /// Adds to each key's row the queries' rows, weighted by that row of a block.
    pub(super) fn add_to_keys(
        &self,
        block: &[T],
        (rows, count): (&[T], usize),
        depths: &Depths,
        sums: &mut [T],
        width: usize,
    ) {
        let factors = Factors { a: block, b: rows, terms: depths.of(count) };
        let keys = sums.len() / width;
        by_strips(
            self.cpu,
            factors,
            [QUERIES, 1],
            &mut Block::new(sums, [keys, width], width),
            Write::Add,
        );
    }
}
