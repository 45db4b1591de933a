//! Products with a large transposed left operand, such as a wide layer's weight gradient.
//!
//! Read where it lies, each of that operand's terms would be in a page of its own. So both operands are
//! copied a part at a time, as in Goto and van de Geijn's "Anatomy of high-performance matrix
//! multiplication" (2008).

use super::pack::{Matrix, pack, packed_width};
use super::packed::Packed;
use crate::cpu::ranges::{even_pieces, pieces};
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::Cpu;
use crate::cpu::tuning::{
    BAND_ROWS, MIN_TRANSPOSED_BYTES, SHORT_AXIS, STRIP_DEPTH, padded_row_len,
};
use crate::ir::program::Write;
use crate::memory::buffer::Buffer;

/// A smaller operand stays in the L2 cache, and fewer rows or columns would not repay the copies.
pub fn is_faster<T>(a: Matrix<T>, [m, n, k]: [usize; 3]) -> bool {
    a.column_stride > 1
        && m >= BAND_ROWS
        && n >= SHORT_AXIS
        && m.saturating_mul(k) >= MIN_TRANSPOSED_BYTES / size_of::<T>()
}

/// Writes to `c` the product of the first `k` columns of `a` and rows of `b`.
pub fn multiply<T: Real>(
    cpu: Cpu,
    a: Matrix<T>,
    b: Matrix<T>,
    k: usize,
    c: &mut Block<T>,
    write: Write,
) {
    let ([m, n], most) = (c.size(), k.min(STRIP_DEPTH));
    let width = packed_width::<T>(cpu, n).min(cpu.tile_width::<T>());
    let (row_len, padded) = (padded_row_len(most, size_of::<T>()), n.next_multiple_of(width));
    let mut scratch = Buffer::scratch(BAND_ROWS * row_len + most * padded);
    let (band, panels) = scratch.split_at_mut(BAND_ROWS * row_len);
    for terms in even_pieces(0..k, STRIP_DEPTH) {
        let (a, b, depth) = (a.from(0, terms.start), b.from(terms.start, 0), terms.len());
        for columns in pieces(0..n, width) {
            let panel = &mut panels[columns.start * depth..];
            pack(cpu, b.from(0, columns.start), [depth, columns.len()], panel, width);
        }
        let b = Packed::of_panels(cpu, &*panels, [depth, width], 1);
        let write = if terms.start == 0 { write } else { Write::Add };
        for rows in pieces(0..m, BAND_ROWS) {
            pack(cpu, a.from(rows.start, 0), [rows.len(), depth], band, row_len);
            let a = Matrix { data: band, row_stride: row_len, column_stride: 1 };
            b.multiply(a, 0, &mut c.part(rows, 0..n), write);
        }
    }
}
