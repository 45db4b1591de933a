//! The register tile behind every matrix product and convolution.
//!
//! It computes `c[i][j] = Σₖ a[row(i) + aₖ] · b[bₖ + j]`, for a list of terms `(aₖ, bₖ)`. The list
//! lets it read a transposed matrix, or an image under a sliding window, where they lie.

#![allow(unsafe_code)]

use super::pack::is_scattered;
use crate::cpu::prefetch::WritePrefetcher;
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, Needs, vectorized};
use crate::cpu::tuning::{CACHE_LINE, MAX_LANES, TILE_ROWS};
use crate::ir::program::Write;

/// The offsets into `a` and `b` of each term of the sum.
pub struct Terms {
    offsets: Vec<[usize; 2]>,
    largest: [usize; 2],
}

impl FromIterator<[usize; 2]> for Terms {
    fn from_iter<I: IntoIterator<Item = [usize; 2]>>(offsets: I) -> Self {
        let offsets: Vec<_> = offsets.into_iter().collect();
        let largest = offsets.iter().fold([0, 0], |[a, b], term| [a.max(term[0]), b.max(term[1])]);
        Self { offsets, largest }
    }
}

/// The factors of a product. `b` is read in whole vectors, so it must reach that far.
#[derive(Clone, Copy)]
pub struct Factors<'a, T> {
    pub a: &'a [T],
    pub b: &'a [T],
    pub terms: &'a Terms,
}

/// Computes the block `c`, whose row i reads `a` from `row(i)`.
pub fn multiply<T: Real>(
    cpu: Cpu,
    factors: Factors<T>,
    row: impl Fn(usize) -> usize,
    c: &mut Block<T>,
    write: Write,
) {
    multiply_on(tile_kernel, cpu, factors, row, c, write);
}

/// Like `multiply`, for a `c` that is at most one register tile wide. It does not prefetch.
#[inline]
pub fn multiply_narrow<T: Real>(
    cpu: Cpu,
    factors: Factors<T>,
    row_stride: usize,
    c: &mut Block<T>,
    write: Write,
) {
    let [rows, columns] = c.size();
    let (vectors, mut first) = (columns.div_ceil(cpu.vector_len::<T>()), 0);
    while first < rows {
        let height = match rows - first {
            // A last tile of one or two rows would keep too few sums in flight.
            4 | 5 | 7 | 8 => 4,
            left => left.min(TILE_ROWS),
        };
        let starts = std::array::from_fn(|i| (first + i.min(height - 1)) * row_stride);
        let tile = &mut c.part(first..first + height, 0..columns);
        tile_kernel(height, vectors)(cpu, &factors, &starts, tile, write);
        first += height;
    }
}

/// Like `multiply`, with these kernels.
#[inline]
pub fn multiply_on<T: Real>(
    tile_kernel: impl Fn(usize, usize) -> TileKernel<T>,
    cpu: Cpu,
    factors: Factors<T>,
    row: impl Fn(usize) -> usize,
    c: &mut Block<T>,
    write: Write,
) {
    let (lanes, tile_width) = (cpu.vector_len::<T>(), cpu.tile_width::<T>());
    let [rows, columns] = c.size();
    let ((start, stride), mut first) = (c.raw_parts(), 0);
    let prefetcher = is_scattered::<T>(stride).then(WritePrefetcher::detect);
    while first < rows {
        let height = match rows - first {
            TILE_ROWS.. => TILE_ROWS,
            4.. => 4,
            left => left.min(2),
        };
        let starts = std::array::from_fn(|i| row(first + i.min(height - 1)));
        for columns in pieces(0..columns, tile_width) {
            let factors = Factors { b: &factors.b[columns.start..], ..factors };
            if let Some(prefetcher) = prefetcher {
                for row in first + height..first + height + TILE_ROWS {
                    let row = start.wrapping_add(row.wrapping_mul(stride));
                    for column in columns.clone().step_by(CACHE_LINE / size_of::<T>()) {
                        prefetcher.ask(row.wrapping_add(column));
                    }
                    prefetcher.ask(row.wrapping_add(columns.end - 1));
                }
            }
            let kernel = tile_kernel(height, columns.len().div_ceil(lanes));
            kernel(cpu, &factors, &starts, &mut c.part(first..first + height, columns), write);
        }
        first += height;
    }
}

pub type TileKernel<T> = fn(Cpu, &Factors<T>, &[usize; TILE_ROWS], &mut Block<T>, Write);

/// Gives the kernel for a tile of so many rows and vectors.
pub type TileKernels<T> = fn(usize, usize) -> TileKernel<T>;

fn tile_kernel<T: Real>(rows: usize, vectors: usize) -> TileKernel<T> {
    fn widths<T: Real, const ROWS: usize>() -> [TileKernel<T>; 4] {
        [run::<T, ROWS, 1>, run::<T, ROWS, 2>, run::<T, ROWS, 3>, run::<T, ROWS, 4>]
    }
    fn run<T: Real, const ROWS: usize, const VECTORS: usize>(
        cpu: Cpu,
        factors: &Factors<T>,
        starts: &[usize; TILE_ROWS],
        c: &mut Block<T>,
        write: Write,
    ) {
        vectorized!(cpu, Needs::of_tile(VECTORS), |simd| store(
            simd,
            sum::<_, T, ROWS, VECTORS>(
                simd,
                factors,
                starts,
                #[inline(always)]
                |a, b, sum| a.mul_add(b, sum)
            ),
            c,
            write
        ));
    }
    let kernels = match rows {
        1 => widths::<T, 1>(),
        2 => widths::<T, 2>(),
        3 => widths::<T, 3>(),
        4 => widths::<T, 4>(),
        _ => widths::<T, TILE_ROWS>(),
    };
    kernels[vectors - 1]
}

#[inline(always)]
pub fn sum<S: Simd, T: Real, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    &Factors { a, b, terms }: &Factors<T>,
    starts: &[usize; TILE_ROWS],
    mul_add: impl MulAdd<Vector<S, T>>,
) -> [[Vector<S, T>; VECTORS]; ROWS] {
    let lanes = Vector::<S, T>::LEN;
    let mut rows = [a; ROWS];
    for (row, &start) in rows.iter_mut().zip(starts) {
        *row = &a[start..][..=terms.largest[0]];
    }
    assert!(b[terms.largest[1]..].len() >= VECTORS * lanes);

    let mut sums = [[Vector::<S, T>::splat(simd, T::ZERO); VECTORS]; ROWS];
    for &offsets in &terms.offsets {
        // SAFETY: the largest offsets were checked above.
        unsafe { add_products_by(simd, &mut sums, rows, b, offsets, mul_add) };
    }
    sums
}

/// Adds one term to each sum.
///
/// # Safety
///
/// Each row must have an element at the first offset, and `b` `VECTORS` vectors at the second.
#[inline(always)]
pub unsafe fn add_products<S: Simd, T: Real, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    sums: &mut [[Vector<S, T>; VECTORS]; ROWS],
    rows: [&[T]; ROWS],
    b: &[T],
    offsets: [usize; 2],
) {
    // SAFETY: the caller checked the offsets.
    unsafe {
        add_products_by(
            simd,
            sums,
            rows,
            b,
            offsets,
            #[inline(always)]
            |a, b, sum| a.mul_add(b, sum),
        )
    }
}

/// A function that gives `a · b + sum`, in its own sense of a product.
pub trait MulAdd<V>: Fn(V, V, V) -> V + Copy {}

impl<V, F: Fn(V, V, V) -> V + Copy> MulAdd<V> for F {}

/// # Safety
///
/// As for [`add_products`].
#[inline(always)]
unsafe fn add_products_by<S: Simd, T: Real, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    sums: &mut [[Vector<S, T>; VECTORS]; ROWS],
    rows: [&[T]; ROWS],
    b: &[T],
    [a_offset, b_offset]: [usize; 2],
    mul_add: impl MulAdd<Vector<S, T>>,
) {
    let lanes = Vector::<S, T>::LEN;
    // SAFETY: the caller checked it.
    let b_row = unsafe { b.get_unchecked(b_offset..b_offset + VECTORS * lanes) };
    let mut b_vectors = sums[0];
    for v in 0..VECTORS {
        b_vectors[v] = Vector::<S, T>::from_slice(simd, &b_row[v * lanes..][..lanes]);
    }
    for i in 0..ROWS {
        // SAFETY: the caller checked it.
        let factor = Vector::<S, T>::splat(simd, unsafe { *rows[i].get_unchecked(a_offset) });
        for v in 0..VECTORS {
            sums[i][v] = mul_add(factor, b_vectors[v], sums[i][v]);
        }
    }
}

#[inline(always)]
pub fn store<S: Simd, T: Real, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    sums: [[Vector<S, T>; VECTORS]; ROWS],
    c: &mut Block<T>,
    write: Write,
) {
    let (lanes, [rows, columns]) = (Vector::<S, T>::LEN, c.size());
    assert!(rows == ROWS && columns > (VECTORS - 1) * lanes);
    let (start, stride) = c.raw_parts();
    // SAFETY: this is used only for the vectors that lie within the block.
    let out = |i: usize, v: usize| unsafe {
        std::slice::from_raw_parts_mut(start.add(i * stride + v * lanes), lanes)
    };
    // Fixed indices keep the sums in registers.
    let mut last = [sums[0][0]; ROWS];
    for i in 0..ROWS {
        for (v, &sum) in sums[i][..VECTORS - 1].iter().enumerate() {
            store_vector(simd, sum, out(i, v), write);
        }
        last[i] = sums[i][VECTORS - 1];
    }
    if columns >= VECTORS * lanes {
        for (i, sum) in last.into_iter().enumerate() {
            store_vector(simd, sum, out(i, VECTORS - 1), write);
        }
    } else if const { has_masks::<S>() } {
        // Rows may share a vector's bytes, and a load would wait for the masked store before it.
        if write == Write::Add {
            for (i, sum) in last.iter_mut().enumerate() {
                *sum = *sum + Vector::<S, T>::from_prefix(simd, &c.row(i)[(VECTORS - 1) * lanes..]);
            }
        }
        for (i, sum) in last.into_iter().enumerate() {
            sum.store_prefix(&mut c.row(i)[(VECTORS - 1) * lanes..]);
        }
    } else {
        let mut parts = [[T::ZERO; MAX_LANES]; ROWS];
        for i in 0..ROWS {
            last[i].store_slice(&mut parts[i][..lanes]);
        }
        for (i, part) in parts.iter().enumerate() {
            store_part(&part[..lanes], &mut c.row(i)[(VECTORS - 1) * lanes..], write);
        }
    }
}

#[inline(always)]
fn store_vector<S: Simd, T: Real>(simd: S, sum: Vector<S, T>, out: &mut [T], write: Write) {
    match write {
        Write::Replace => sum.store_slice(out),
        Write::Add => (sum + Vector::<S, T>::from_slice(simd, out)).store_slice(out),
    }
}

/// Stores less than a vector, in pieces of fixed sizes, which need no loop and no call.
#[inline(always)]
fn store_part<T: Real>(mut sums: &[T], mut out: &mut [T], write: Write) {
    for len in [8, 4, 2, 1] {
        if len < sums.len() && out.len() >= len {
            let (piece, rest) = out.split_at_mut(len);
            for (out, &sum) in piece.iter_mut().zip(sums) {
                *out = if write == Write::Add { sum + *out } else { sum };
            }
            (sums, out) = (&sums[len..], rest);
        }
    }
}
