//! Copies a strip of a product's right operand into rows of whole vectors.

use std::ops::Range;

use crate::cpu::bounds::{check_end, extent, strided};
use crate::cpu::prefetch::prefetch;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, vectorized};
use crate::cpu::tuning::{MAX_LANES, SCATTERED_BYTES};

/// Element `[i, j]` is `data[i * row_stride + j * column_stride]`.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    pub data: &'a [T],
    pub row_stride: usize,
    pub column_stride: usize,
}

impl<T> Matrix<'_, T> {
    /// The part from this row and column on.
    pub fn from(self, row: usize, column: usize) -> Self {
        let start = strided(row, self.row_stride, column.saturating_mul(self.column_stride));
        Self { data: &self.data[start..], ..self }
    }

    pub fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }
}

/// The length of a packed row.
pub fn packed_width<T: Real>(cpu: Cpu, columns: usize) -> usize {
    columns.next_multiple_of(cpu.vector_len::<T>())
}

/// Writes the first rows and columns of `b` to `packed`, each row padded with zeros to `width`.
pub fn pack<T: Real>(
    cpu: Cpu,
    b: Matrix<T>,
    [rows, columns]: [usize; 2],
    packed: &mut [T],
    width: usize,
) {
    let packed = &mut packed[..rows.saturating_mul(width)];
    vectorized!(cpu, |simd| {
        let mut done = 0;
        if b.column_stride != 1 && b.row_stride == 1 {
            done = pack_transposed(simd, b, columns, packed, width);
        }
        pack_rows(simd, b, done..rows, columns, packed, width);
    });
}

/// Whether a matrix's lines are so far apart that the processor will not fetch them ahead by itself.
#[inline(always)]
pub fn is_scattered<T>(stride: usize) -> bool {
    stride >= SCATTERED_BYTES / size_of::<T>()
}

#[inline(always)]
fn pack_rows<S: Simd, T: Real>(
    simd: S,
    b: Matrix<T>,
    rows: Range<usize>,
    columns: usize,
    packed: &mut [T],
    width: usize,
) {
    let lanes = Vector::<S, T>::LEN;
    let whole = if b.column_stride == 1 { columns - columns % lanes } else { 0 };
    let is_scattered = b.column_stride == 1 && is_scattered::<T>(b.row_stride);
    for row in rows {
        let (source, out) = (b.from(row, 0).data, &mut packed[row * width..][..width]);
        if is_scattered {
            prefetch(
                source.as_ptr().wrapping_add(b.row_stride.wrapping_mul(MAX_LANES)),
                width + MAX_LANES,
            );
        }
        for padding in out[columns - columns % lanes..].chunks_exact_mut(lanes) {
            Vector::<S, T>::splat(simd, T::ZERO).store_slice(padding);
        }
        for (out, source) in out.chunks_exact_mut(lanes).zip(source[..whole].chunks_exact(lanes)) {
            Vector::<S, T>::from_slice(simd, source).store_slice(out);
        }
        for column in whole..columns {
            out[column] = source[column * b.column_stride];
        }
    }
}

/// Packs as many rows as fill whole square tiles, transposing each tile in registers, and returns
/// that number.
#[inline(always)]
fn pack_transposed<S: Simd, T: Real>(
    simd: S,
    b: Matrix<T>,
    columns: usize,
    packed: &mut [T],
    width: usize,
) -> usize {
    let lanes = Vector::<S, T>::LEN;
    let zeros = [Vector::<S, T>::splat(simd, T::ZERO); MAX_LANES];
    assert!(width.is_multiple_of(lanes));
    let tile_len = width.saturating_mul(lanes);
    let tiles = packed.len() / tile_len;
    let (is_scattered, next_columns) =
        (is_scattered::<T>(b.column_stride), b.column_stride.wrapping_mul(lanes));
    for first_column in (0..width).step_by(lanes) {
        let present = columns.saturating_sub(first_column).min(lanes);
        let source = b.from(0, first_column.min(columns - 1)).data;
        check_end(extent([present, tiles * lanes], b.column_stride), source.len());
        for (index, out) in packed.chunks_exact_mut(tile_len).enumerate() {
            let mut tile = zeros;
            for (i, vector) in tile[..lanes].iter_mut().enumerate() {
                if i < present {
                    let start = i * b.column_stride + index * lanes;
                    if is_scattered {
                        prefetch(
                            source.as_ptr().wrapping_add(start.wrapping_add(next_columns)),
                            MAX_LANES,
                        );
                    }
                    // SAFETY: the last tile of the last column was checked above.
                    *vector = Vector::<S, T>::from_slice(simd, unsafe {
                        source.get_unchecked(start..start + lanes)
                    });
                }
            }
            for (i, vector) in transposed::<S, T>(tile)[..lanes].iter().enumerate() {
                let start = i * width + first_column;
                // SAFETY: `out` is `lanes` rows of `width`, which is a multiple of `lanes`.
                vector.store_slice(unsafe { out.get_unchecked_mut(start..start + lanes) });
            }
        }
    }
    tiles * lanes
}

/// Transposes the square that the first vectors form.
#[inline(always)]
pub fn transposed<S: Simd, T: Real>(
    mut tile: [Vector<S, T>; MAX_LANES],
) -> [Vector<S, T>; MAX_LANES] {
    let lanes = Vector::<S, T>::LEN;
    // Interleaving the two halves rotates the bits of an element's index by one place.
    for _ in 0..lanes.ilog2() {
        let mut next = tile;
        for i in 0..lanes / 2 {
            (next[2 * i], next[2 * i + 1]) = tile[i].interleave(tile[i + lanes / 2]);
        }
        tile = next;
    }
    tile
}
