//! Products with a single row or column, as dot products with the terms along the vectors.

use super::pack::Matrix;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, vectorized};
use crate::cpu::tuning::STRIP_COLUMNS;

/// Enough independent sums to hide the latency of a multiply-add.
const SUMS: usize = 4;

/// The microkernel would fill one lane of each vector, or pack a matrix to use it once.
pub fn are_faster<T>(a: Matrix<T>, b: Matrix<T>, [m, n, k]: [usize; 3]) -> bool {
    (m == 1 || n == 1) && k >= STRIP_COLUMNS && a.column_stride == 1 && b.row_stride == 1
}

/// Sets `c` to the product of the first `k` columns of `a` and rows of `b`.
pub fn multiply<T: Real>(cpu: Cpu, a: Matrix<T>, b: Matrix<T>, k: usize, c: &mut Block<T>) {
    vectorized!(cpu, |simd| {
        for i in 0..c.size()[0] {
            for (j, out) in c.row(i).iter_mut().enumerate() {
                *out = dot(simd, &a.from(i, 0).data[..k], &b.from(0, j).data[..k]);
            }
        }
    });
}

#[inline(always)]
fn dot<S: Simd, T: Real>(simd: S, a: &[T], b: &[T]) -> T {
    let lanes = Vector::<S, T>::LEN;
    let mut sums = [Vector::<S, T>::splat(simd, T::ZERO); SUMS];
    let (a_groups, b_groups) = (a.chunks_exact(SUMS * lanes), b.chunks_exact(SUMS * lanes));
    let rest = a_groups
        .remainder()
        .iter()
        .zip(b_groups.remainder())
        .fold(T::ZERO, |sum, (&a, &b)| sum + a * b);
    for (a, b) in a_groups.zip(b_groups) {
        for ((sum, a), b) in sums.iter_mut().zip(a.chunks_exact(lanes)).zip(b.chunks_exact(lanes)) {
            *sum = Vector::<S, T>::from_slice(simd, a)
                .mul_add(Vector::<S, T>::from_slice(simd, b), *sum);
        }
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum() + rest
}
