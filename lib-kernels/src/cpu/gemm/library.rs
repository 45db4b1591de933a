//! The products that go to the matrixmultiply crate.

use super::pack::Matrix;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;

/// Sets `c` to the product of the first `k` columns of `a` and rows of `b`.
pub fn multiply<T: Real>(a: Matrix<T>, b: Matrix<T>, k: usize, c: &mut Block<T>) {
    let ([m, n], (c, c_stride)) = (c.size(), c.raw_parts());
    assert!(!a.from(m - 1, k - 1).data.is_empty() && !b.from(k - 1, n - 1).data.is_empty());
    let [[a_rows, a_columns], [b_rows, b_columns]] =
        [a, b].map(|x| [x.row_stride as isize, x.column_stride as isize]);
    let (a, b, c_rows, gemm) =
        (a.data.as_ptr(), b.data.as_ptr(), c_stride as isize, T::MATRIXMULTIPLY);
    // SAFETY: the last elements of `a` and `b` exist, and `c` is a block of m × n held alone.
    unsafe {
        gemm(m, k, n, T::ONE, a, a_rows, a_columns, b, b_rows, b_columns, T::ZERO, c, c_rows, 1)
    };
}
