//! The gradients of the queries, the keys and the values.

use super::Attention;
use super::blocks::{Depths, KEYS, QUERIES, pack_columns, unpack_columns};
use crate::cpu::copy::RowMajor;
use crate::cpu::math::exp;
use crate::cpu::parallel::for_each_item;
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::vectorized;
use crate::cpu::tuning::padded_row_len;
use crate::error::Result;
use crate::memory::buffer::Buffer;
use crate::memory::storage::View;

struct Backward<'a, T> {
    attention: &'a Attention<'a, T>,
    y: RowMajor<'a, T>,
    statistics: RowMajor<'a, T>,
    dy: RowMajor<'a, T>,
    /// The sums over the width of the queries and over that of the values.
    over_width: [Depths; 2],
    over_keys: Depths,
    /// The sums into a key's gradient and into a value's.
    over_queries: [Depths; 2],
}

/// What each query of a block needs to turn its scores into weights, and their gradients into the scores'.
struct Columns<T> {
    shifts: [T; QUERIES],
    factors: [T; QUERIES],
    /// The weighted mean of the weights' gradients, which is dy · y.
    means: [T; QUERIES],
}

/// From the two results of `forward`, and the gradient of the first. A task takes one head of keys and values, and
/// so adds to their gradients in one order.
pub fn backward<T: Real>(
    attention: &Attention<T>,
    [y, statistics, dy]: [View<T>; 3],
) -> Result<[Buffer<T>; 3]> {
    let Attention { group, queries, keys, width, outputs, .. } = *attention;
    let pass = Backward {
        attention,
        y: RowMajor::new(y)?,
        statistics: RowMajor::new(statistics)?,
        dy: RowMajor::new(dy)?,
        over_width: [width, outputs]
            .map(|len| Depths::new(len, len, [1, attention.cpu.tile_width::<T>()])),
        over_keys: Depths::new(keys, KEYS, [width, QUERIES]),
        over_queries: [width, outputs]
            .map(|len| Depths::new(queries, QUERIES, [1, padded::<T>(len)])),
    };
    let mut dq = Buffer::new(attention.q.len())?;
    let (mut dk, mut dv) = (Buffer::zeros(attention.k.len())?, Buffer::zeros(attention.v.len())?);
    let shared = dk.chunks_mut(keys * width).zip(dv.chunks_mut(keys * outputs));
    let mut tasks = Vec::from_iter(dq.chunks_mut(group * queries * width).zip(shared).enumerate());
    for_each_item(&mut tasks, |(index, (dq, (dk, dv)))| {
        for (head, dq) in (*index * group..).zip(dq.chunks_mut(queries * width)) {
            pass.head(head, dq, dk, dv);
        }
    });
    Ok([dq, dk, dv])
}

/// The microkernel reads rows in whole vectors.
fn padded<T>(width: usize) -> usize {
    padded_row_len(width, size_of::<T>())
}

fn pack_rows<T: Real>(rows: &[T], width: usize, factor: T, out: &mut [T]) {
    for (row, out) in rows.chunks_exact(width).zip(out.chunks_exact_mut(padded::<T>(width))) {
        out.iter_mut().zip(row).for_each(|(out, &x)| *out = factor * x);
    }
}

impl<T: Real> Backward<'_, T> {
    fn head(&self, head: usize, dq: &mut [T], dk: &mut [T], dv: &mut [T]) {
        let attention @ &Attention { cpu, width, outputs, scale, .. } = self.attention;
        let block = |rows: usize| {
            let mut block = Buffer::aligned(rows * QUERIES).expect("a few blocks fit in memory");
            block.fill(T::ZERO);
            block
        };
        let [mut q_columns, mut dy_columns, mut dq_columns] = [width, outputs, width].map(block);
        let [mut q_rows, mut dy_rows, mut weights, mut slopes] =
            [padded::<T>(width), padded::<T>(outputs), KEYS, KEYS].map(block);
        for (own, dq) in pieces(0..attention.queries, QUERIES).zip(dq.chunks_mut(QUERIES * width)) {
            let q = attention.query_rows(&attention.q, width, head, &own);
            let [y, dy] =
                [&self.y, &self.dy].map(|all| attention.query_rows(all, outputs, head, &own));
            let columns =
                Columns::new(attention.query_rows(&self.statistics, 2, head, &own), y, dy, outputs);
            pack_columns(cpu, q, width, scale, &mut q_columns);
            pack_columns(cpu, dy, outputs, T::ONE, &mut dy_columns);
            pack_rows(q, width, scale, &mut q_rows);
            pack_rows(dy, outputs, T::ONE, &mut dy_rows);
            dq_columns.fill(T::ZERO);
            for place in attention.visible_blocks(head, own.clone()) {
                let (keys, count) = (place.keys.clone(), own.len());
                let [weights, slopes] =
                    [&mut weights, &mut slopes].map(|block| &mut block[..keys.len() * QUERIES]);
                let (k, v) = (
                    attention.key_rows(&attention.k, width, &place),
                    attention.key_rows(&attention.v, outputs, &place),
                );
                attention.scores(&place, (&q_columns, &self.over_width[0]), weights);
                attention.by_rows(v, outputs, &dy_columns, &self.over_width[1], slopes);
                vectorized!(cpu, |simd| columns.through_softmax(simd, weights, slopes));
                attention.add_weighted(k, width, slopes, &self.over_keys, &mut dq_columns);
                let (dk, dv) = (
                    &mut dk[keys.start * width..keys.end * width],
                    &mut dv[keys.start * outputs..keys.end * outputs],
                );
                attention.add_to_keys(slopes, (&q_rows, count), &self.over_queries[0], dk, width);
                attention.add_to_keys(
                    weights,
                    (&dy_rows, count),
                    &self.over_queries[1],
                    dv,
                    outputs,
                );
            }
            unpack_columns(&dq_columns, width, |_| scale, dq);
        }
    }
}

impl<T: Real> Columns<T> {
    fn new(statistics: &[T], y: &[T], dy: &[T], outputs: usize) -> Self {
        let mut columns = Self {
            shifts: [T::ZERO; QUERIES],
            factors: [T::ZERO; QUERIES],
            means: [T::ZERO; QUERIES],
        };
        let rows = y.chunks_exact(outputs).zip(dy.chunks_exact(outputs));
        for (query, (pair, (y, dy))) in statistics.chunks_exact(2).zip(rows).enumerate() {
            (columns.shifts[query], columns.factors[query]) = (pair[0], pair[1]);
            columns.means[query] =
                T::from_f64(y.iter().zip(dy).map(|(&y, &dy)| y.to_f64() * dy.to_f64()).sum());
        }
        columns
    }

    /// Replaces scores with their weights, and the weights' gradients with the scores'.
    #[inline(always)]
    fn through_softmax<S: Simd>(&self, simd: S, scores: &mut [T], slopes: &mut [T]) {
        let lanes = S::Wide::<T>::LEN;
        for first in (0..QUERIES).step_by(lanes) {
            let own = first..first + lanes;
            let shift = S::Wide::<T>::from_slice(simd, &self.shifts[own.clone()]);
            let factor = S::Wide::<T>::from_slice(simd, &self.factors[own.clone()]);
            let mean = S::Wide::<T>::from_slice(simd, &self.means[own.clone()]);
            for (scores, slopes) in
                scores.chunks_exact_mut(QUERIES).zip(slopes.chunks_exact_mut(QUERIES))
            {
                let (scores, slopes) = (&mut scores[own.clone()], &mut slopes[own.clone()]);
                let weight = exp(S::Wide::<T>::from_slice(simd, scores) - shift) * factor;
                weight.store_slice(scores);
                (weight * (S::Wide::<T>::from_slice(simd, slopes) - mean)).store_slice(slopes);
            }
        }
    }
}
