//! Products in cache as tiles of dot products, with the terms of each sum along the vectors.

use std::array::from_fn;

use super::pack::Matrix;
use super::small::{Term, put};
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, Needs, first_lanes, vectorized};
use crate::ir::program::Write;

pub const DOT_ROWS: usize = 4;

pub fn by_dots<T: Real>(
    cpu: Cpu,
    terms: &[Term<T>],
    bias: Option<Matrix<T>>,
    c: &mut Block<T>,
    write: Write,
) {
    match cpu.max_vectors() {
        4 if c.size()[1] > 2 => {
            vectorized!(cpu, Needs::of_tile(4), |simd| dots::<_, T, 4>(simd, terms, bias, c, write))
        }
        _ => vectorized!(cpu, |simd| dots::<_, T, 2>(simd, terms, bias, c, write)),
    }
}

/// With the terms along the vectors, nothing is packed and no lane is idle, but each result ends
/// with a sum across a vector. The costs are in vector operations.
pub fn dots_are_faster<T>(terms: &[Term<T>], [rows, columns]: [usize; 2], lanes: usize) -> bool {
    let fits =
        |term: &Term<T>| term.a.column_stride == 1 && term.b.row_stride == 1 && term.depth >= lanes;
    terms.iter().all(fits) && {
        let depth: usize = terms.iter().map(|term| term.depth).sum();
        // A partial vector counts twice, for its masks.
        let steps =
            |term: &Term<T>| term.depth / lanes + 2 * usize::from(term.depth & (lanes - 1) > 0);
        let vectors: usize = terms.iter().map(steps).sum();
        let results = rows.next_multiple_of(DOT_ROWS) * columns.next_multiple_of(2);
        let (to_sum_across, to_transpose) = (5, 6);
        results * (vectors + to_sum_across)
            < (rows + to_transpose) * columns.div_ceil(lanes) * depth
    }
}

#[inline(always)]
fn dots<S: Simd, T: Real, const COLUMNS: usize>(
    simd: S,
    terms: &[Term<T>],
    bias: Option<Matrix<T>>,
    c: &mut Block<T>,
    write: Write,
) {
    let ([rows, columns], lanes) = (c.size(), Vector::<S, T>::LEN);
    for &Term { a, b, depth } in terms {
        assert!(
            depth >= lanes
                && a.from(rows - 1, 0).data.len() >= depth
                && b.from(0, columns - 1).data.len() >= depth
        );
    }
    for row in (0..rows).step_by(DOT_ROWS) {
        for column in (0..columns).step_by(COLUMNS) {
            let mut sums = [[Vector::<S, T>::splat(simd, T::ZERO); COLUMNS]; DOT_ROWS];
            for &Term { a, b, depth } in terms {
                // A block at the edge repeats its last row or column.
                let left: [_; DOT_ROWS] = from_fn(|i| (row + i).min(rows - 1) * a.row_stride);
                let right: [_; COLUMNS] =
                    from_fn(|j| (column + j).min(columns - 1) * b.column_stride);
                let lines = ((a.data, left), (b.data, right));
                for k in 0..depth / lanes {
                    // SAFETY: the last row and the last column were checked above.
                    unsafe { add_dots::<S, T, COLUMNS>(simd, &mut sums, lines, k * lanes, None) };
                }
                if depth % lanes > 0 {
                    // The last vector overlaps the one before, whose lanes are masked out.
                    let done = first_lanes::<S, T>(simd, lanes - depth % lanes);
                    // SAFETY: as above, and the depth is at least one vector.
                    unsafe {
                        add_dots::<S, T, COLUMNS>(simd, &mut sums, lines, depth - lanes, Some(done))
                    };
                }
            }
            let totals = sum_across::<S, T, COLUMNS>(sums);
            for (row, totals) in (row..rows).zip(&totals.as_chunks::<COLUMNS>().0[..DOT_ROWS]) {
                let out = &mut c.row(row)[column..];
                match (out.first_chunk_mut::<COLUMNS>(), bias) {
                    (Some(out), None) => {
                        out.iter_mut().zip(totals).for_each(|(out, &total)| put(out, total, write))
                    }
                    _ => {
                        for (j, (out, &total)) in out.iter_mut().zip(totals).enumerate() {
                            put(
                                out,
                                bias.map_or(total, |bias| {
                                    total + bias.from(row, column + j).data[0]
                                }),
                                write,
                            );
                        }
                    }
                }
            }
        }
    }
}

/// A factor's elements, and where each of some rows or columns begins in them.
type Lines<'a, T, const COUNT: usize> = (&'a [T], [usize; COUNT]);

/// Adds one vector of terms, from term `first` on, to each dot product. Skipped lanes add zero.
///
/// # Safety
///
/// Each line must have that vector.
#[inline(always)]
unsafe fn add_dots<S: Simd, T: Real, const COLUMNS: usize>(
    simd: S,
    sums: &mut [[Vector<S, T>; COLUMNS]; DOT_ROWS],
    ((a, rows), (b, columns)): (Lines<T, DOT_ROWS>, Lines<T, COLUMNS>),
    first: usize,
    skipped: Option<<Vector<S, T> as Floats<S>>::Mask>,
) {
    #[inline(always)]
    unsafe fn read<S: Simd, T: Real>(
        simd: S,
        data: &[T],
        start: usize,
        skipped: Option<<Vector<S, T> as Floats<S>>::Mask>,
    ) -> Vector<S, T> {
        // SAFETY: the caller's promise.
        let values = unsafe { data.get_unchecked(start..start + Vector::<S, T>::LEN) };
        let vector = Vector::<S, T>::from_slice(simd, values);
        match skipped {
            // Both factors are masked, since zero times an infinity is NaN.
            Some(mask) => mask.select(vector.filled(T::ZERO), vector),
            None => vector,
        }
    }
    let mut right = sums[0];
    for (vector, start) in right.iter_mut().zip(columns) {
        // SAFETY: the caller's promise.
        *vector = unsafe { read(simd, b, start + first, skipped) };
    }
    for (sums, start) in sums.iter_mut().zip(rows) {
        // SAFETY: the caller's promise.
        let left = unsafe { read(simd, a, start + first, skipped) };
        for (sum, right) in sums.iter_mut().zip(right) {
            *sum = left.mul_add(right, *sum);
        }
    }
}

/// The sum of each vector's lanes, in order. Each round halves both the lanes of a sum and the
/// number of vectors.
#[inline(always)]
fn sum_across<S: Simd, T: Real, const COLUMNS: usize>(
    mut sums: [[Vector<S, T>; COLUMNS]; DOT_ROWS],
) -> [T; 16] {
    let (lanes, vectors) = (Vector::<S, T>::LEN, sums.as_flattened_mut());
    for round in 1..=4 {
        if lanes >> round > 0 {
            for i in 0..((DOT_ROWS * COLUMNS) >> round).max(1) {
                let (even, odd) = vectors[2 * i].deinterleave(vectors[2 * i + 1]);
                vectors[i] = even + odd;
            }
        }
    }
    let mut totals = [T::ZERO; 16];
    for (out, vector) in totals.chunks_exact_mut(lanes).zip(vectors) {
        vector.store_slice(out);
    }
    totals
}
