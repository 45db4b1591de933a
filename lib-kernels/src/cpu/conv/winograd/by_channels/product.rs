//! The matrices at the 16 points, and their products. They are so small that the general microkernel's
//! lists and edges would take as long as the arithmetic.

#![allow(unsafe_code)]

use crate::cpu::bounds::{check_end, strided};
use crate::cpu::conv::winograd::tiles::Square;
use crate::cpu::conv::winograd::transforms::POINTS;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, vectorized};

/// The most rows of a register tile.
const ROWS: usize = 8;

/// The layout `[points, blocks, rows, lanes]`: each matrix's columns are cut into blocks of one vector.
#[derive(Clone, Copy)]
pub struct Blocked {
    pub blocks: usize,
    pub block_stride: usize,
    point_stride: usize,
}

impl Blocked {
    pub fn new(rows: usize, columns: usize, lanes: usize) -> Self {
        let (blocks, block_stride) = (columns.div_ceil(lanes), rows.next_multiple_of(ROWS) * lanes);
        // One more vector keeps the points out of each other's cache sets.
        Self { blocks, block_stride, point_stride: blocks * block_stride + lanes }
    }

    pub fn len(self) -> usize {
        POINTS * self.point_stride
    }

    /// Where a row's vector lies in the first point's matrix, if `len` elements hold it for all points.
    #[inline(always)]
    fn checked(self, [block, row]: [usize; 2], lanes: usize, len: usize) -> usize {
        let start = block * self.block_stride + row * lanes;
        check_end(strided(POINTS - 1, self.point_stride, start.saturating_add(lanes)), len);
        start
    }

    #[inline(always)]
    pub fn load<S: Simd, T: Real>(self, simd: S, values: &[T], at: [usize; 2]) -> Square<S, T, 4> {
        let lanes = Vector::<S, T>::LEN;
        let mut start = self.checked(at, lanes, values.len());
        let mut square = [[Vector::<S, T>::splat(simd, T::ZERO); 4]; 4];
        for vector in square.as_flattened_mut() {
            // SAFETY: the last point was checked.
            let values = unsafe { values.get_unchecked(start..start + lanes) };
            (*vector, start) =
                (Vector::<S, T>::from_slice(simd, values), start + self.point_stride);
        }
        square
    }

    #[inline(always)]
    pub fn store<S: Simd, T: Real>(self, square: Square<S, T, 4>, out: &mut [T], at: [usize; 2]) {
        let lanes = Vector::<S, T>::LEN;
        let mut start = self.checked(at, lanes, out.len());
        for vector in square.as_flattened() {
            // SAFETY: the last point was checked.
            vector.store_slice(unsafe { out.get_unchecked_mut(start..start + lanes) });
            start += self.point_stride;
        }
    }
}

/// At each point, `c = a b`, or `c += aᵀ b` if `a` is transposed. `c` has so many rows, and each is a sum of
/// `depth` terms. Some rows after those get any values.
pub fn multiply<T: Real, const IS_TRANSPOSED: bool>(
    cpu: Cpu,
    [a, b]: [(&[T], Blocked); 2],
    (c, layout): (&mut [T], Blocked),
    [rows, depth]: [usize; 2],
) {
    vectorized!(cpu, |simd| for point in 0..POINTS {
        let mut block = 0;
        while block < layout.blocks {
            let from = |layout: Blocked| point * layout.point_stride + block * layout.block_stride;
            let a = (&a.0[point * a.1.point_stride..], a.1.block_stride);
            let b = (&b.0[from(b.1)..], b.1.block_stride);
            let c = (&mut c[from(layout)..], layout.block_stride);
            block += match layout.blocks - block {
                1 => strip::<_, T, 1, IS_TRANSPOSED>(simd, [a, b], c, [rows, depth]),
                2 | 4 => strip::<_, T, 2, IS_TRANSPOSED>(simd, [a, b], c, [rows, depth]),
                _ => strip::<_, T, 3, IS_TRANSPOSED>(simd, [a, b], c, [rows, depth]),
            };
        }
    });
}

/// Computes the first `VECTORS` blocks of `c`. Each matrix comes with the distance between its blocks.
#[inline(always)]
fn strip<S: Simd, T: Real, const VECTORS: usize, const IS_TRANSPOSED: bool>(
    simd: S,
    [(a, a_stride), (b, b_stride)]: [(&[T], usize); 2],
    (c, c_stride): (&mut [T], usize),
    [rows, depth]: [usize; 2],
) -> usize {
    let (lanes, zero) = (Vector::<S, T>::LEN, Vector::<S, T>::splat(simd, T::ZERO));
    // Only AVX-512 has the registers for more. A transposed tile lies within one block.
    let height = if size_of::<Vector<S, T>>() == 64 { ROWS } else { lanes.min(4) };
    let rows = rows.next_multiple_of(height);
    let end = |[rows, columns]: [usize; 2], stride: usize| {
        strided(columns.div_ceil(lanes) - 1, stride, rows.saturating_mul(lanes))
    };
    assert!(rows > 0 && depth > 0);
    check_end(end(if IS_TRANSPOSED { [depth, rows] } else { [rows, depth] }, a_stride), a.len());
    check_end(end([depth, VECTORS * lanes], b_stride), b.len());
    check_end(end([rows, VECTORS * lanes], c_stride), c.len());

    let [row_step, term_step, run] =
        if IS_TRANSPOSED { [1, lanes, depth] } else { [lanes, 1, lanes] };
    for first in (0..rows / height).map(|tile| tile * height) {
        let mut sums = [[zero; VECTORS]; ROWS];
        let mut start =
            if IS_TRANSPOSED { first / lanes * a_stride + first % lanes } else { first * lanes };
        let mut done = 0;
        while done < depth {
            for term in 0..run.min(depth - done) {
                let mut right = [zero; VECTORS];
                for (block, vector) in right.iter_mut().enumerate() {
                    let at = block * b_stride + (done + term) * lanes;
                    // SAFETY: the last row of the last block was checked above.
                    *vector = Vector::<S, T>::from_slice(simd, unsafe {
                        b.get_unchecked(at..at + lanes)
                    });
                }
                for (row, sums) in sums[..height].iter_mut().enumerate() {
                    // SAFETY: so was that of `a`.
                    let left =
                        unsafe { *a.get_unchecked(start + term * term_step + row * row_step) };
                    for (sum, right) in sums.iter_mut().zip(right) {
                        *sum = Vector::<S, T>::splat(simd, left).mul_add(right, *sum);
                    }
                }
            }
            (start, done) = (start + a_stride, done + run);
        }
        for (row, sums) in sums[..height].iter().enumerate() {
            for (block, &sum) in sums.iter().enumerate() {
                let at = block * c_stride + (first + row) * lanes;
                // SAFETY: and that of `c`.
                let out = unsafe { c.get_unchecked_mut(at..at + lanes) };
                let sum =
                    if IS_TRANSPOSED { sum + Vector::<S, T>::from_slice(simd, out) } else { sum };
                sum.store_slice(out);
            }
        }
    }
    VECTORS
}
