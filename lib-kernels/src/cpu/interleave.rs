//! Moves runs of elements into the lanes of vectors and back, by transposing squares in registers.
//!
//! A kernel that treats many planes alike then works as if the channels were last: it fills its
//! vectors whatever the planes' size, and a neighbour is a whole vector away.

#![allow(unsafe_code)]

use std::ops::Deref;

use super::bounds::check_end;
use super::gemm::pack::transposed;
use super::scalar::Real;
use super::shared::Block;
use super::simd::vector::*;
use super::simd::{Cpu, vectorized};
use super::tuning::MAX_LANES;

/// A list of offsets that knows its largest, so that one bounds check serves them all.
pub struct Offsets {
    values: Vec<usize>,
    largest: usize,
}

impl Offsets {
    pub fn largest(&self) -> usize {
        self.largest
    }
}

impl FromIterator<usize> for Offsets {
    fn from_iter<I: IntoIterator<Item = usize>>(values: I) -> Self {
        let values = Vec::from_iter(values);
        Self { largest: values.iter().copied().max().unwrap_or(0), values }
    }
}

impl Deref for Offsets {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.values
    }
}

/// Runs of one length, at most one for each lane.
pub struct Runs<'a, T> {
    values: &'a [T],
    starts: [usize; MAX_LANES],
    count: usize,
    len: usize,
}

impl<'a, T> Runs<'a, T> {
    #[inline]
    pub fn new(values: &'a [T], count: usize, len: usize, start: impl Fn(usize) -> usize) -> Self {
        let mut starts = [0; MAX_LANES];
        for (lane, slot) in starts[..count].iter_mut().enumerate() {
            *slot = start(lane);
            check_end(slot.saturating_add(len), values.len());
        }
        Self { values, starts, count, len }
    }
}

/// Stores element i of all the runs as the vector at `places[i]`. Lanes without a run get zeros.
pub fn interleave<T: Real>(cpu: Cpu, runs: &Runs<T>, places: &Offsets, out: &mut [T]) {
    let lanes = cpu.vector_len::<T>();
    let Some(&last) = places[..runs.len].last() else { return };
    // Only the first places may be in use, and so the others need not fit.
    let is_within = |place: usize| place.saturating_add(lanes) <= out.len();
    if !is_within(places.largest()) {
        let largest = places[..runs.len].iter().fold(last, |a, &b| a.max(b));
        check_end(largest.saturating_add(lanes), out.len());
    }
    let places = &places[..runs.len];
    vectorized!(cpu, |simd| {
        let lanes = vector_len::<_, T>(simd);
        let whole = if runs.count == lanes { runs.len - runs.len % lanes } else { 0 };
        // SAFETY: each square lies within the runs, and the places were checked above.
        unsafe {
            for first in (0..whole).step_by(lanes) {
                read_square(simd, runs, lanes, first, &places[first..][..lanes], out);
            }
            for first in (whole..runs.len).step_by(lanes) {
                let places = &places[first..runs.len.min(first + lanes)];
                read_square(simd, runs, runs.count, first, places, out);
            }
        }
    });
}

#[inline(always)]
fn vector_len<S: Simd, T: Real>(_: S) -> usize {
    Vector::<S, T>::LEN
}

/// # Safety
///
/// There must be `count` runs with an element for each place from `first` on, and `out` must have a
/// vector at each place.
#[inline(always)]
unsafe fn read_square<S: Simd, T: Real>(
    simd: S,
    runs: &Runs<T>,
    count: usize,
    first: usize,
    places: &[usize],
    out: &mut [T],
) {
    let lanes = Vector::<S, T>::LEN;
    let mut square = [Vector::<S, T>::splat(simd, T::ZERO); MAX_LANES];
    for (lane, vector) in square[..lanes].iter_mut().enumerate() {
        if lane < count {
            let start = runs.starts[lane] + first;
            // SAFETY: `Runs::new` checked each run to its end.
            let values = unsafe { runs.values.get_unchecked(start..start + places.len()) };
            *vector = Vector::<S, T>::from_prefix(simd, values);
        }
    }
    for (index, vector) in transposed::<S, T>(square)[..lanes].iter().enumerate() {
        if let Some(&place) = places.get(index) {
            // SAFETY: the caller checked it.
            vector.store_slice(unsafe { out.get_unchecked_mut(place..place + lanes) });
        }
    }
}

/// The inverse of `interleave`, for consecutive vectors: lane i becomes row i of `out`.
pub fn deinterleave<T: Real>(cpu: Cpu, vectors: &[T], out: &mut Block<T>) {
    let [rows, len] = out.size();
    vectorized!(cpu, |simd| {
        let lanes = vector_len::<_, T>(simd);
        let whole = if rows == lanes { len - len % lanes } else { 0 };
        for first in (0..whole).step_by(lanes) {
            let square = &mut out.part(0..lanes, first..first + lanes);
            write_square(simd, &vectors[first * lanes..], square);
        }
        for first in (whole..len).step_by(lanes) {
            let square = &mut out.part(0..rows, first..len.min(first + lanes));
            write_square(simd, &vectors[first * lanes..], square);
        }
    });
}

#[inline(always)]
fn write_square<S: Simd, T: Real>(simd: S, vectors: &[T], out: &mut Block<T>) {
    let (lanes, [rows, len]) = (Vector::<S, T>::LEN, out.size());
    let vectors = &vectors[..len * lanes];
    let mut square = [Vector::<S, T>::splat(simd, T::ZERO); MAX_LANES];
    for (index, vector) in square[..lanes].iter_mut().enumerate() {
        if index < len {
            *vector = Vector::<S, T>::from_slice(simd, &vectors[index * lanes..][..lanes]);
        }
    }
    for (lane, vector) in transposed::<S, T>(square)[..lanes].iter().enumerate() {
        if lane < rows {
            vector.store_prefix(out.row(lane));
        }
    }
}
