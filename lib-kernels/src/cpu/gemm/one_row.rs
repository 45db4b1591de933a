//! One row times a row-major matrix, as a weighted sum of that matrix's rows.
//!
//! It does one multiply-add for each element that it reads, so it only has to read them in order.

use super::pack::Matrix;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, vectorized};
use crate::cpu::tuning::MAX_LANES;

/// The rows that are read side by side. The hardware prefetcher follows only a few streams.
const ROWS: usize = 8;

pub fn is_faster<T>(b: Matrix<T>, [m, ..]: [usize; 3]) -> bool {
    m == 1 && b.column_stride == 1
}

/// Sets `c`, which has one row, to the product of the first `k` columns of `a` and rows of `b`.
pub fn multiply<T: Real>(cpu: Cpu, a: Matrix<T>, b: Matrix<T>, k: usize, c: &mut Block<T>) {
    let (out, lanes) = (c.row(0), cpu.vector_len::<T>());
    if out.len() < lanes {
        let mut sums = [T::ZERO; MAX_LANES];
        sum_rows(cpu, a, b, k, &mut sums[..lanes]);
        out.copy_from_slice(&sums[..out.len()]);
    } else {
        out.fill(T::ZERO);
        sum_rows(cpu, a, b, k, out);
    }
}

fn sum_rows<T: Real>(cpu: Cpu, a: Matrix<T>, b: Matrix<T>, k: usize, sums: &mut [T]) {
    vectorized!(cpu, |simd| {
        for term in (0..k / ROWS).map(|group| group * ROWS) {
            add_rows::<_, T, ROWS>(simd, a.from(0, term), b.from(term, 0), sums);
        }
        for term in k - k % ROWS..k {
            add_rows::<_, T, 1>(simd, a.from(0, term), b.from(term, 0), sums);
        }
    });
}

/// There is at least a vector of sums. If the rows are shorter, the extra sums are of what follows them.
#[inline(always)]
fn add_rows<S: Simd, T: Real, const N: usize>(simd: S, a: Matrix<T>, b: Matrix<T>, sums: &mut [T]) {
    let (lanes, len) = (Vector::<S, T>::LEN, sums.len());
    let zero = Vector::<S, T>::splat(simd, T::ZERO);
    let (mut weights, mut rows) = ([zero; N], [b.data; N]);
    for i in 0..N {
        weights[i] = Vector::<S, T>::splat(simd, a.data[i * a.column_stride]);
        let row = &b.data[i * b.row_stride..];
        rows[i] = &row[..len.min(row.len())];
    }
    // The last vector may overlap the one before it, so it is read first and written last.
    let (last, mut last_sum) = (len - lanes, zero);
    for i in 0..N {
        last_sum =
            weights[i].mul_add(Vector::<S, T>::from_prefix(simd, &rows[i][last..]), last_sum);
    }
    last_sum = last_sum + Vector::<S, T>::from_slice(simd, &sums[last..]);
    if last > 0 {
        // Rows of one known length need one bounds check between them.
        for row in &mut rows {
            *row = &row[..len];
        }
        let mut column = 0;
        while column < last {
            let mut sum = zero;
            for i in 0..N {
                sum = weights[i].mul_add(
                    Vector::<S, T>::from_slice(simd, &rows[i][column..column + lanes]),
                    sum,
                );
            }
            let out = &mut sums[column..column + lanes];
            (sum + Vector::<S, T>::from_slice(simd, out)).store_slice(out);
            column += lanes;
        }
    }
    last_sum.store_slice(&mut sums[last..]);
}
