//! Sums of products on one thread, whose operands are nearly always in cache.

use std::hint::black_box;

use super::microkernel::{add_products, store};
use super::pack::{Matrix, pack, packed_width};
use super::small_dots::{DOT_ROWS, by_dots, dots_are_faster};
use super::transposed;
use crate::cpu::bounds::extent;
use crate::cpu::long_sum::{Totals, is_long};
use crate::cpu::map::machine::load;
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, Needs, vectorized};
use crate::cpu::tuning::{
    LONG_DEPTH, LONG_SMALL_DEPTH, LOW_ROWS, MAX_LANES, STRIP_DEPTH, TILE_ROWS, TRANSPOSED_COLUMNS,
    TRANSPOSED_DEPTH,
};
use crate::error::Result;
use crate::ir::program::Write;
use crate::memory::storage::Slot;

/// Enough rows to pay for transposing a column, one element at a time.
const MANY_ROWS: usize = 32;

/// The product of `depth` columns of `a` and rows of `b`, which are at least one.
#[derive(Clone, Copy)]
pub struct Term<'a, T> {
    pub a: Matrix<'a, T>,
    pub b: Matrix<'a, T>,
    pub depth: usize,
}

/// Writes the sum of the terms and `bias` to `c`.
pub fn multiply<T: Real>(
    cpu: Cpu,
    terms: &[Term<T>],
    mut bias: Option<Matrix<T>>,
    c: &mut Block<T>,
    mut write: Write,
    scratch: &mut Slot,
) -> Result<()> {
    // A transposed operand may be too large for the cache, as in a weight's gradient over many steps.
    if let (&[Term { a, b, depth }], None, [m, n]) = (terms, bias, c.size())
        && transposed::is_faster(a, [m, n, depth])
        && depth <= LONG_DEPTH
    {
        for columns in pieces(0..n, TRANSPOSED_COLUMNS) {
            let b = b.from(0, columns.start);
            transposed::multiply(cpu, a, b, depth, &mut c.part(0..m, columns), write);
        }
        return Ok(());
    }
    if terms.iter().any(|term| is_long(T::DTYPE, term.depth, LONG_SMALL_DEPTH)) {
        return multiply_in_pieces(cpu, terms, bias, c, write, scratch);
    }
    let ([rows, all_columns], lanes) = (c.size(), cpu.vector_len::<T>());
    // The kernels start from a bias that repeats along its rows, or has them in whole vectors.
    let is_usable = |bias: &Matrix<T>| match bias.column_stride {
        0 => true,
        1 if rows == 1 || bias.row_stride == 0 => true,
        1 => {
            extent([rows, packed_width::<T>(cpu, all_columns)], bias.row_stride) <= bias.data.len()
        }
        _ => false,
    };
    if let Some(full) = bias.take_if(|bias| !is_usable(bias)) {
        write_bias(full, c, write);
        write = Write::Add;
    }
    if dots_are_faster(terms, c.size(), lanes) {
        by_dots(cpu, terms, bias, c, write);
        return Ok(());
    }
    // A few last columns would fill little of a vector, so they are transposed for dots.
    let mut columns = all_columns;
    if let (&[Term { a, b, depth }], rest @ 1..=DOT_ROWS) = (terms, columns & (lanes - 1)) {
        let (first, transposed) =
            (columns - rest, Matrix { data: &[][..], row_stride: 1, column_stride: depth });
        if first > 0
            && rows >= MANY_ROWS
            && dots_are_faster(&[Term { a, b: transposed, depth }], [rows, rest], lanes)
        {
            let data = scratch.resized(rest * depth)?;
            for (column, line) in data.chunks_exact_mut(depth).enumerate() {
                let source = b.from(0, first + column).data;
                line.iter_mut().enumerate().for_each(|(k, out)| *out = source[k * b.row_stride]);
            }
            let term = Term { a, b: Matrix { data, ..transposed }, depth };
            by_dots(
                cpu,
                &[term],
                bias.map(|bias| bias.from(0, first)),
                &mut c.part(0..rows, first..columns),
                write,
            );
            columns = first;
        }
    }
    let width = packed_width::<T>(cpu, columns);
    let is_readable = |&Term { b, depth, .. }: &Term<T>| {
        b.column_stride == 1 && extent([depth, width], b.row_stride) <= b.data.len()
    };
    // Terms that need no packing are summed in registers together.
    for run in terms.chunk_by(|a, b| is_readable(a) && is_readable(b)) {
        let c = &mut c.part(0..rows, 0..columns);
        if is_readable(&run[0]) {
            by_tiles(cpu, run, bias, c, write);
        } else {
            let packed = scratch.resized::<T>(run[0].depth * width)?;
            pack(cpu, run[0].b, [run[0].depth, columns], packed, width);
            by_tiles(
                cpu,
                &[Term {
                    b: Matrix { data: packed, row_stride: width, column_stride: 1 },
                    ..run[0]
                }],
                bias,
                c,
                write,
            );
        }
        (bias, write) = (None, Write::Add);
    }
    Ok(())
}

fn write_bias<T: Real>(bias: Matrix<T>, c: &mut Block<T>, write: Write) {
    for row in 0..c.size()[0] {
        for (column, out) in c.row(row).iter_mut().enumerate() {
            put(out, bias.from(row, column).data[0], write);
        }
    }
}

#[cold]
fn multiply_in_pieces<T: Real>(
    cpu: Cpu,
    terms: &[Term<T>],
    bias: Option<Matrix<T>>,
    c: &mut Block<T>,
    write: Write,
    scratch: &mut Slot,
) -> Result<()> {
    let mut totals = Totals::new(c.size());
    if write == Write::Add {
        totals.add(c);
    }
    if let Some(bias) = bias {
        write_bias(bias, c, Write::Replace);
        totals.add(c);
    }
    for &Term { a, b, depth } in terms {
        for piece in pieces(0..depth, STRIP_DEPTH) {
            let (a, b) = (a.from(0, piece.start), b.from(piece.start, 0));
            let term = Term { a, b, depth: piece.len() };
            multiply(cpu, &[term], None, c, Write::Replace, scratch)?;
            totals.add(c);
        }
    }
    totals.store(c);
    Ok(())
}

/// Each `b` can be read in whole vectors.
pub(super) fn by_tiles<T: Real>(
    cpu: Cpu,
    terms: &[Term<T>],
    bias: Option<Matrix<T>>,
    c: &mut Block<T>,
    write: Write,
) {
    if let &[Term { a, b, depth }] = terms
        && a.column_stride != 1
        && depth >= 2 * TRANSPOSED_DEPTH
    {
        let (mut bias, mut write) = (bias, write);
        for part in pieces(0..depth, TRANSPOSED_DEPTH) {
            let (a, b) = (a.from(0, part.start), b.from(part.start, 0));
            by_tiles(cpu, &[Term { a, b, depth: part.len() }], bias, c, write);
            (bias, write) = (None, Write::Add);
        }
        return;
    }
    let ([rows, columns], lanes) = (c.size(), cpu.vector_len::<T>());
    let is_low = rows <= LOW_ROWS;
    // Strips of equal width, since a last one of a single vector would spend its time on loads.
    let strips = columns.div_ceil(if is_low { 4 * lanes } else { cpu.tile_width::<T>() });
    for strip in pieces(0..columns, columns.div_ceil(strips.max(1)).max(1).next_multiple_of(lanes))
    {
        let (mut bias, mut padded) = (bias.map(|bias| bias.from(0, strip.start)), None);
        if let Some(bias) = bias.as_mut().filter(|bias| {
            bias.column_stride == 1 && bias.data.len() < packed_width::<T>(cpu, strip.len())
        }) {
            let padded = padded.insert([T::ZERO; 4 * MAX_LANES]);
            padded[..strip.len()].copy_from_slice(&bias.data[..strip.len()]);
            bias.data = padded;
        }
        let (terms, c) = ((terms, strip.start), &mut c.part(0..rows, strip));
        match c.size()[1].div_ceil(lanes) {
            1 => vectorized!(cpu, |simd| tiles::<_, T, 1, false>(simd, terms, bias, c, write)),
            2 => vectorized!(cpu, |simd| tiles::<_, T, 2, false>(simd, terms, bias, c, write)),
            3 if is_low => {
                vectorized!(cpu, |simd| tiles::<_, T, 3, true>(simd, terms, bias, c, write))
            }
            _ if is_low => {
                vectorized!(cpu, |simd| tiles::<_, T, 4, true>(simd, terms, bias, c, write))
            }
            3 => vectorized!(cpu, Needs::of_tile(3), |simd| tiles::<_, T, 3, false>(
                simd, terms, bias, c, write
            )),
            _ => vectorized!(cpu, Needs::of_tile(4), |simd| tiles::<_, T, 4, false>(
                simd, terms, bias, c, write
            )),
        }
    }
}

/// Some terms, and the column of their right factors at which a strip begins.
type Strip<'a, T> = (&'a [Term<'a, T>], usize);

#[inline(always)]
pub(super) fn put<T: Real>(out: &mut T, value: T, write: Write) {
    *out = if write == Write::Add { *out + value } else { value };
}

#[inline(always)]
fn tiles<S: Simd, T: Real, const VECTORS: usize, const IS_LOW: bool>(
    simd: S,
    strip: Strip<T>,
    bias: Option<Matrix<T>>,
    c: &mut Block<T>,
    write: Write,
) {
    let (rows, mut row) = (c.size()[0], 0);
    for &Term { a, b, depth } in strip.0 {
        assert!(!a.from(rows - 1, depth - 1).data.is_empty());
        assert!(b.from(depth - 1, strip.1).data.len() >= VECTORS * Vector::<S, T>::LEN);
    }
    while row < rows {
        // SAFETY: the terms were checked above, and no tile is taller than what is left.
        row += unsafe {
            match rows - row {
                // Two tiles of four keep more sums in flight than one of six and one of two.
                4 | 5 | 8 if !IS_LOW => tile::<S, T, 4, VECTORS>(simd, strip, bias, c, row, write),
                TILE_ROWS.. if !IS_LOW => {
                    tile::<S, T, TILE_ROWS, VECTORS>(simd, strip, bias, c, row, write)
                }
                2.. => tile::<S, T, 2, VECTORS>(simd, strip, bias, c, row, write),
                _ => tile::<S, T, 1, VECTORS>(simd, strip, bias, c, row, write),
            }
        };
    }
}

/// # Safety
///
/// Each term must have its whole depth in the tile's rows, and in `VECTORS` vectors of the strip.
#[inline(always)]
unsafe fn tile<S: Simd, T: Real, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    (terms, column): Strip<T>,
    bias: Option<Matrix<T>>,
    c: &mut Block<T>,
    first: usize,
    write: Write,
) -> usize {
    let (lanes, columns) = (Vector::<S, T>::LEN, c.size()[1]);
    let mut sums = [[Vector::<S, T>::splat(simd, T::ZERO); VECTORS]; ROWS];
    match bias {
        None => {}
        Some(bias) if bias.column_stride == 0 => {
            for (i, sums) in sums.iter_mut().enumerate() {
                *sums = [Vector::<S, T>::splat(simd, bias.data[(first + i) * bias.row_stride]);
                    VECTORS];
            }
        }
        Some(bias) => {
            for (i, sums) in sums.iter_mut().enumerate() {
                *sums = load(simd, &bias.from(first + i, 0).data[..VECTORS * lanes]);
            }
        }
    }
    for &Term { a, b, depth } in terms {
        let (mut rows, mut offsets) = ([a.data; ROWS], [0, column]);
        for (i, row) in rows.iter_mut().enumerate() {
            // Seeing how the rows are related, LLVM would derive each from the last in every step.
            let start = black_box((first + i) * a.row_stride);
            // SAFETY: the caller checked it.
            *row = unsafe { a.data.get_unchecked(start..) };
        }
        for _ in 0..depth {
            // SAFETY: the caller checked it.
            unsafe { add_products(simd, &mut sums, rows, b.data, offsets) };
            offsets = [offsets[0] + a.column_stride, offsets[1] + b.row_stride];
        }
    }
    store(simd, sums, &mut c.part(first..first + ROWS, 0..columns), write);
    ROWS
}
