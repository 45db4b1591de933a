//! The loops over one run of consecutive elements. Without `dy`, they are given `x` twice.
//!
//! They prefetch what lies `ahead` of each element, since the processor does not foresee the next run.

use std::ops::Range;

use crate::cpu::prefetch::{WritePrefetcher, prefetch};
use crate::cpu::scalar::Real;
use crate::cpu::simd::first_lanes;
use crate::cpu::simd::vector::*;
use crate::cpu::tuning::CACHE_LINE;

#[inline(always)]
fn prefetch_inputs<T, const HAS_DY: bool>([x, dy]: [&[T]; 2], ahead: usize, len: usize) {
    prefetch(x.as_ptr().wrapping_add(ahead), len);
    if HAS_DY {
        prefetch(dy.as_ptr().wrapping_add(ahead), len);
    }
}

/// Adds one vector's terms to the two sums. `deviation` is x − centre.
#[inline(always)]
fn with_terms<S: Simd, T: Real, const HAS_DY: bool>(
    simd: S,
    [first, second]: [Vector<S, T>; 2],
    deviation: Vector<S, T>,
    dy: &[T],
) -> [Vector<S, T>; 2] {
    let a = if HAS_DY { Vector::<S, T>::from_prefix(simd, dy) } else { deviation };
    [first + a, a.mul_add(deviation, second)]
}

#[inline(always)]
pub fn sum_plane<S: Simd, T: Real, const HAS_DY: bool>(
    simd: S,
    [x, dy]: [&[T]; 2],
    centre: T,
    ahead: usize,
) -> [T; 2] {
    const CHAINS: usize = 4;
    let (lanes, zero) = (Vector::<S, T>::LEN, Vector::<S, T>::splat(simd, T::ZERO));
    let (centre, mut sums) = (Vector::<S, T>::splat(simd, centre), [[zero; 2]; CHAINS]);
    let (xs, dys) = (x.chunks_exact(CHAINS * lanes), dy.chunks_exact(CHAINS * lanes));
    let rest = xs.remainder().chunks(lanes).zip(dys.remainder().chunks(lanes));
    for (x, dy) in xs.zip(dys) {
        prefetch_inputs::<T, HAS_DY>([x, dy], ahead, CHAINS * lanes);
        for (chain, sums) in sums.iter_mut().enumerate() {
            let deviation = Vector::<S, T>::from_slice(simd, &x[chain * lanes..][..lanes]) - centre;
            *sums =
                with_terms::<S, T, HAS_DY>(simd, *sums, deviation, &dy[chain * lanes..][..lanes]);
        }
    }
    let [a, b, c, d] = sums;
    let mut sums = [(a[0] + b[0]) + (c[0] + d[0]), (a[1] + b[1]) + (c[1] + d[1])];
    for (x, dy) in rest {
        let deviation = Vector::<S, T>::from_prefix(simd, x) - centre;
        let deviation = first_lanes::<S, T>(simd, x.len()).select(deviation, zero);
        sums = with_terms::<S, T, HAS_DY>(simd, sums, deviation, dy);
    }
    [sums[0].reduce_sum(), sums[1].reduce_sum()]
}

/// The sums and the centres reach to the end of the last vector.
#[inline(always)]
pub fn add_to_columns<S: Simd, T: Real, const HAS_DY: bool>(
    simd: S,
    [x, dy]: [&[T]; 2],
    centres: &[T],
    [firsts, seconds]: [&mut [T]; 2],
    ahead: usize,
) {
    #[inline(always)]
    fn add<S: Simd, T: Real, const HAS_DY: bool>(
        simd: S,
        deviation: Vector<S, T>,
        dy: &[T],
        (first, second): (&mut [T], &mut [T]),
    ) {
        let old =
            [Vector::<S, T>::from_slice(simd, first), Vector::<S, T>::from_slice(simd, second)];
        let new = with_terms::<S, T, HAS_DY>(simd, old, deviation, dy);
        new[0].store_slice(first);
        new[1].store_slice(second);
    }
    let (lanes, zero) = (Vector::<S, T>::LEN, Vector::<S, T>::splat(simd, T::ZERO));
    let inputs = x.chunks_exact(lanes).zip(dy.chunks_exact(lanes)).zip(centres.chunks_exact(lanes));
    let sums = firsts.chunks_exact_mut(lanes).zip(seconds.chunks_exact_mut(lanes));
    for (((x, dy), centre), sums) in inputs.zip(sums) {
        prefetch_inputs::<T, HAS_DY>([x, dy], ahead, lanes.max(CACHE_LINE / size_of::<T>()));
        let deviation =
            Vector::<S, T>::from_slice(simd, x) - Vector::<S, T>::from_slice(simd, centre);
        add::<S, T, HAS_DY>(simd, deviation, dy, sums);
    }
    let done = x.len() - x.len() % lanes;
    if done < x.len() {
        let centre = Vector::<S, T>::from_slice(simd, &centres[done..][..lanes]);
        let deviation = Vector::<S, T>::from_prefix(simd, &x[done..]) - centre;
        let deviation = first_lanes::<S, T>(simd, x.len() - done).select(deviation, zero);
        let sums = (&mut firsts[done..][..lanes], &mut seconds[done..][..lanes]);
        add::<S, T, HAS_DY>(simd, deviation, &dy[done..], sums);
    }
}

#[inline(always)]
pub fn sum_few<S: Simd, T: Real>(simd: S, values: &[T]) -> T {
    if let [only] = *values {
        return only;
    }
    let mut sum = Vector::<S, T>::splat(simd, T::ZERO);
    for values in values.chunks(Vector::<S, T>::LEN) {
        sum = sum + Vector::<S, T>::from_prefix(simd, values);
    }
    sum.reduce_sum()
}

/// Without columns, only the first element of each coefficient counts.
#[inline(always)]
pub fn map<S: Simd, T: Real, const HAS_DY: bool, const HAS_COLUMNS: bool>(
    simd: S,
    [x, dy]: [&[T]; 2],
    c: [&[T]; 4],
    out: &mut [T],
    ahead: usize,
) {
    #[inline(always)]
    fn at<S: Simd, T: Real, const HAS_DY: bool, const HAS_COLUMNS: bool>(
        simd: S,
        [x, dy]: [&[T]; 2],
        (columns, mut c): ([&[T]; 4], [Vector<S, T>; 4]),
        range: Range<usize>,
        out: &mut [T],
    ) {
        let start = range.start;
        for (c, columns) in c.iter_mut().zip(columns).take(if HAS_COLUMNS { 4 } else { 0 }) {
            *c = Vector::<S, T>::from_slice(simd, &columns[start..start + Vector::<S, T>::LEN]);
        }
        let mut y =
            (Vector::<S, T>::from_prefix(simd, &x[range.clone()]) - c[0]).mul_add(c[1], c[2]);
        if HAS_DY {
            y = (y + Vector::<S, T>::from_prefix(simd, &dy[range.clone()])) * c[3];
        }
        y.store_prefix(&mut out[range]);
    }
    let (lanes, len) = (Vector::<S, T>::LEN, out.len());
    let mut firsts = [Vector::<S, T>::splat(simd, T::ZERO); 4];
    for (first, c) in firsts.iter_mut().zip(c) {
        *first = Vector::<S, T>::splat(simd, c[0]);
    }
    let (inputs, prefetcher) = ([&x[..len], &dy[..len]], WritePrefetcher::detect());
    for start in (0..len / lanes).map(|index| index * lanes) {
        prefetcher.ask(out.as_ptr().wrapping_add(start + ahead));
        at::<S, T, HAS_DY, HAS_COLUMNS>(simd, inputs, (c, firsts), start..start + lanes, out);
    }
    if !len.is_multiple_of(lanes) {
        at::<S, T, HAS_DY, HAS_COLUMNS>(simd, inputs, (c, firsts), len - len % lanes..len, out);
    }
}
