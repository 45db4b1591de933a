//! The products that go to the matrixmultiply crate.

use super::pack::Matrix;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::{Cpu, InstructionSet};
use crate::cpu::tuning::{LIBRARY_MIN_SIDE, SHORT_AXIS, STRIP_COLUMNS};

/// matrixmultiply packs both operands. That pays where the left one is transposed, if the product is
/// large, or is tall with rows that would leave much of our vectors empty. It also knows instruction
/// sets that we do not.
pub fn is_as_fast<T>(cpu: Cpu, a: Matrix<T>, [m, n, k]: [usize; 3]) -> bool {
    let is_large = m.min(n).min(k) >= LIBRARY_MIN_SIDE;
    let is_tall = m >= LIBRARY_MIN_SIDE && (SHORT_AXIS..STRIP_COLUMNS / 2).contains(&n);
    a.column_stride != 1 && (is_large || is_tall)
        || cpu.instruction_set() == InstructionSet::Portable
}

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
