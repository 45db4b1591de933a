//! The output, with what the backward pass needs to compute the weights again.

use std::ops::Range;

use super::Attention;
use super::blocks::{Depths, KEYS, QUERIES, pack_columns, unpack_columns};
use crate::cpu::math::{Math, exp};
use crate::cpu::parallel::for_each_item;
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::vectorized;
use crate::error::Result;
use crate::memory::buffer::Buffer;

/// Gives the output, and two numbers for each query: a shift and a factor. Its weights are exp(score − shift)
/// times the factor.
pub fn forward<T: Real>(attention: &Attention<T>) -> Result<[Buffer<T>; 2]> {
    let Attention { heads, queries, keys, width, outputs, .. } = *attention;
    let (mut y, mut statistics) =
        (Buffer::new(heads * queries * outputs)?, Buffer::new(heads * queries * 2)?);
    let depths = [
        Depths::new(width, width, [1, attention.cpu.tile_width::<T>()]),
        Depths::new(keys, KEYS, [outputs, QUERIES]),
    ];
    let mut tasks = Vec::new();
    for (head, (y, statistics)) in
        y.chunks_mut(queries * outputs).zip(statistics.chunks_mut(queries * 2)).enumerate()
    {
        let parts = y.chunks_mut(QUERIES * outputs).zip(statistics.chunks_mut(QUERIES * 2));
        tasks.extend(
            pieces(0..queries, QUERIES)
                .zip(parts)
                .map(|(own, (y, statistics))| (head, own, y, statistics)),
        );
    }
    // Under a causal mask the last queries take longest, so they start first.
    tasks.reverse();
    for_each_item(&mut tasks, |(head, own, y, statistics)| {
        attend(attention, &depths, *head, own.clone(), y, statistics)
    });
    Ok([y, statistics])
}

/// For each query, the largest score so far, and the sum of the weights relative to it.
struct Running<T> {
    peaks: [T; QUERIES],
    totals: [T; QUERIES],
}

fn attend<T: Real>(
    attention: &Attention<T>,
    depths: &[Depths; 2],
    head: usize,
    own: Range<usize>,
    y: &mut [T],
    statistics: &mut [T],
) {
    let Attention { cpu, width, outputs, scale, .. } = *attention;
    let mut scratch =
        Buffer::aligned((width + outputs + KEYS) * QUERIES).expect("a few blocks fit in memory");
    let (queries, rest) = scratch.split_at_mut(width * QUERIES);
    let (sums, scores) = rest.split_at_mut(outputs * QUERIES);
    pack_columns(cpu, attention.query_rows(&attention.q, width, head, &own), width, scale, queries);
    sums.fill(T::ZERO);
    let lowest = T::from_f64(f64::NEG_INFINITY);
    let mut running = Running { peaks: [lowest; QUERIES], totals: [T::ZERO; QUERIES] };
    for place in attention.visible_blocks(head, own) {
        let scores = &mut scores[..place.keys.len() * QUERIES];
        attention.scores(&place, (queries, &depths[0]), scores);
        vectorized!(cpu, |simd| absorb(simd, scores, &mut running, sums));
        attention.add_weighted(
            attention.key_rows(&attention.v, outputs, &place),
            outputs,
            scores,
            &depths[1],
            sums,
        );
    }
    // A query that has seen no key gets zeros.
    let factors =
        running.totals.map(|total| if total == T::ZERO { T::ZERO } else { T::ONE / total });
    unpack_columns(sums, outputs, |query| factors[query], y);
    for ((pair, peak), factor) in statistics.chunks_exact_mut(2).zip(running.peaks).zip(factors) {
        pair.copy_from_slice(&[if peak == lowest { T::ZERO } else { peak }, factor]);
    }
}

/// Turns a block's scores into weights relative to the new peaks, and rescales the earlier sums to those.
#[inline(always)]
fn absorb<S: Simd, T: Real>(simd: S, scores: &mut [T], running: &mut Running<T>, sums: &mut [T]) {
    let lanes = S::Wide::<T>::LEN;
    for first in (0..QUERIES).step_by(lanes) {
        let own = first..first + lanes;
        let earlier = S::Wide::<T>::from_slice(simd, &running.peaks[own.clone()]);
        let mut peak = earlier;
        for row in scores.chunks_exact(QUERIES) {
            let score = S::Wide::<T>::from_slice(simd, &row[own.clone()]);
            peak = peak.simd_lt(score).select(score, peak);
        }
        let zero = peak.constant(0.0);
        let shift = peak.simd_eq(peak.constant(f64::NEG_INFINITY)).select(zero, peak);
        let (decay, mut total) = (exp(earlier - shift), zero);
        for row in scores.chunks_exact_mut(QUERIES) {
            let weight = exp(S::Wide::<T>::from_slice(simd, &row[own.clone()]) - shift);
            weight.store_slice(&mut row[own.clone()]);
            total = total + weight;
        }
        for row in sums.chunks_exact_mut(QUERIES) {
            (S::Wide::<T>::from_slice(simd, &row[own.clone()]) * decay)
                .store_slice(&mut row[own.clone()]);
        }
        let before = S::Wide::<T>::from_slice(simd, &running.totals[own.clone()]);
        before.mul_add(decay, total).store_slice(&mut running.totals[own.clone()]);
        peak.store_slice(&mut running.peaks[own]);
    }
}
