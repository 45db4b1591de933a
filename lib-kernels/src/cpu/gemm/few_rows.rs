//! A few rows times a large matrix, as in a wide layer on a small batch.
//!
//! Packing that matrix would take about as long as the arithmetic, so it is read once, where it lies.
//! Threads split it along its memory, as an elementwise kernel does, so each part stays in one core's cache.

use std::ops::Range;

use super::microkernel::{Factors, Terms, multiply_narrow};
use super::pack::{Matrix, pack, packed_width};
use super::packed::Packed;
use super::small::Term;
use super::small_dots;
use crate::cpu::bounds::extent;
use crate::cpu::epilogue::{Channels, Epilogue};
use crate::cpu::parallel::{for_each_range, for_each_short_range, max_threads};
use crate::cpu::prefetch::prefetch;
use crate::cpu::ranges::{even_pieces, piece, pieces, unravel};
use crate::cpu::scalar::Real;
use crate::cpu::shared::{Block, Shared};
use crate::cpu::simd::Cpu;
use crate::cpu::tuning::{
    BAND_ROWS, BLOCK, DOT_PRODUCT_ROWS, FEW_ROWS, GRAIN_PRODUCTS, LONG_DEPTH, LONG_DOT, MAX_LANES,
    MAX_PACKED_BYTES, STRIP_COLUMNS, STRIP_DEPTH, TILE_ROWS, VERY_FEW_ROWS, WIDE_SIDE,
};
use crate::error::Result;
use crate::ir::program::Write;
use crate::memory::buffer::Buffer;

/// The partial results of `by_rows`.
const PARTS: usize = 4;

/// The rows of the large matrix that `by_rows` reads side by side. A taller result is worth updating less often.
fn slab_rows(result_rows: usize) -> usize {
    if result_rows <= 3 * TILE_ROWS { 64 } else { 256 }
}

/// The result and the left operand get extra passes, so they must be much smaller than the right one.
fn is_large_beside_rows<T>([m, n, k]: [usize; 3]) -> bool {
    n.min(k) >= WIDE_SIDE.max(m.saturating_mul(4))
        && n.saturating_mul(k) >= MAX_PACKED_BYTES / size_of::<T>()
        && k <= LONG_DEPTH
}

/// So few rows would give `by_columns` too few sums to hide their latency. One row has a kernel of its own.
pub fn is_faster_by_dots<T>([a, b]: [Matrix<T>; 2], size @ [m, _, k]: [usize; 3]) -> bool {
    a.column_stride == 1
        && b.row_stride == 1
        && (2..=DOT_PRODUCT_ROWS).contains(&m)
        && k <= LONG_DOT
        && is_large_beside_rows::<T>(size)
}

/// Fewer rows would leave most of each vector empty.
pub fn is_faster_by_columns<T>(b: Matrix<T>, size @ [m, ..]: [usize; 3]) -> bool {
    b.row_stride == 1 && (5..=FEW_ROWS).contains(&m) && is_large_beside_rows::<T>(size)
}

/// More rows would read each slab so often that packing it pays. One row has a kernel of its own.
pub fn is_faster_by_rows<T>(b: Matrix<T>, size @ [m, _, k]: [usize; 3]) -> bool {
    b.column_stride == 1
        && (2..=VERY_FEW_ROWS).contains(&m)
        && k >= STRIP_DEPTH
        && is_large_beside_rows::<T>(size)
}

/// For a row-major `a` and a column-major `b`. Each band of `b` meets all the rows while it is in cache.
pub fn by_dots<T: Real>(
    cpu: Cpu,
    [a, b]: [Matrix<T>; 2],
    [m, n, k]: [usize; 3],
    epilogue: Epilogue<T>,
) -> Result<Buffer<T>> {
    let mut result = Buffer::new(m * n)?;
    let c = Shared::new(&mut result);
    let grain = GRAIN_PRODUCTS / (m.max(TILE_ROWS) * MAX_LANES * k);
    for_each_range(n.div_ceil(MAX_LANES), grain, |bands| {
        let columns = bands.start * MAX_LANES..n.min(bands.end * MAX_LANES);
        // SAFETY: a band of columns belongs to one task.
        let mut block = unsafe { c.block(columns.start, [m, columns.len()], n) };
        for band in pieces(0..columns.len(), MAX_LANES) {
            let term = Term { a, b: b.from(0, columns.start + band.start), depth: k };
            small_dots::by_dots(cpu, &[term], None, &mut block.part(0..m, band), Write::Replace);
        }
        if let Some(mut finisher) = epilogue.finisher(cpu) {
            for strip in pieces(0..columns.len(), STRIP_COLUMNS) {
                let channels = Channels::Columns(columns.start + strip.start);
                finisher.finish(&mut block.part(0..m, strip), channels);
            }
        }
    });
    Ok(result)
}

/// For a column-major `b`. It computes `bᵀ aᵀ`, and transposes each band of that.
pub fn by_columns<T: Real>(
    cpu: Cpu,
    [a, b]: [Matrix<T>; 2],
    [m, n, k]: [usize; 3],
    epilogue: Epilogue<T>,
) -> Result<Buffer<T>> {
    let (a, b) = (Packed::new(cpu, a.transposed(), [k, m], b.row_stride)?, b.transposed());
    let (mut result, width) = (Buffer::new(m * n)?, packed_width::<T>(cpu, m));
    let bands = n.div_ceil(BAND_ROWS).next_multiple_of(max_threads());
    // Threads would share most of the cache lines of narrower bands.
    let band = n.div_ceil(bands).max(MAX_LANES).next_multiple_of(TILE_ROWS);
    let c = Shared::new(&mut result);
    for_each_short_range(n.div_ceil(band), GRAIN_PRODUCTS / (band * width * k), |bands| {
        let (mut scratch, mut finisher) =
            (Buffer::scratch(2 * BAND_ROWS * width), epilogue.finisher(cpu));
        let (sums, rows) = scratch.split_at_mut(BAND_ROWS * width);
        for columns in bands.map(|index| piece(index, n, band)) {
            let len = columns.len();
            a.multiply(
                b.from(columns.start, 0),
                0,
                &mut Block::new(sums, [len, width], width),
                Write::Replace,
            );
            let sums = Matrix { data: sums, row_stride: 1, column_stride: width };
            pack(cpu, sums, [width, len], rows, BAND_ROWS);
            // SAFETY: a band of columns belongs to one task.
            let mut block = unsafe { c.block(columns.start, [m, len], n) };
            for (row, values) in (0..m).zip(rows.chunks_exact(BAND_ROWS)) {
                block.row(row).copy_from_slice(&values[..len]);
            }
            if let Some(finisher) = &mut finisher {
                finisher.finish(&mut block, Channels::Columns(columns.start));
            }
        }
    });
    Ok(result)
}

/// For a row-major `b`. It gives partial results, each from its share of the terms (split-K).
pub fn by_rows<T: Real>(
    cpu: Cpu,
    [a, b]: [Matrix<T>; 2],
    [m, n, k]: [usize; 3],
) -> Result<Buffer<T>> {
    let panels = n.div_ceil(BLOCK).max(max_threads().div_ceil(PARTS));
    let panel_columns = n.div_ceil(panels).next_multiple_of(STRIP_COLUMNS);
    let (mut result, counts) = (Buffer::new(PARTS * m * n)?, [PARTS, n.div_ceil(panel_columns)]);
    // Reading an element takes as long as multiplying it by a tile's rows.
    let grain = GRAIN_PRODUCTS / (m.max(TILE_ROWS) * panel_columns * k / PARTS);
    let c = Shared::new(&mut result);
    for_each_short_range(PARTS * counts[1], grain, |units| {
        let mut scratch = Buffer::scratch(slab_rows(m) * cpu.tile_width::<T>());
        for [part, panel] in units.map(|unit| unravel(unit, counts)) {
            let (terms, columns) =
                (part * k / PARTS..(part + 1) * k / PARTS, piece(panel, n, panel_columns));
            // SAFETY: a unit is one panel of one partial result, and belongs to one task.
            let mut block = unsafe { c.block(part * m * n + columns.start, [m, columns.len()], n) };
            sum_slabs(cpu, [a, b.from(0, columns.start)], terms, &mut block, &mut scratch);
        }
    });
    Ok(result)
}

fn sum_slabs<T: Real>(
    cpu: Cpu,
    [a, b]: [Matrix<T>; 2],
    terms: Range<usize>,
    c: &mut Block<T>,
    scratch: &mut [T],
) {
    let ([rows, columns], width) = (c.size(), cpu.tile_width::<T>());
    for slab in even_pieces(terms.clone(), slab_rows(rows)) {
        let (a, b, depth) = (a.from(0, slab.start), b.from(slab.start, 0), slab.len());
        let offsets =
            |stride: usize| Terms::from_iter((0..depth).map(|k| [k * a.column_stride, k * stride]));
        let write = if slab.start == terms.start { Write::Replace } else { Write::Add };
        let in_place = offsets(b.row_stride);
        for tile in pieces(0..columns, width) {
            // The hardware prefetcher cannot follow so many rows, so each tile asks for its share of the next slab.
            for row in depth * tile.start / columns..depth * tile.end / columns {
                prefetch(
                    b.data.as_ptr().wrapping_add(b.row_stride.wrapping_mul(depth + row)),
                    columns,
                );
            }
            let (b, out) = (b.from(0, tile.start), &mut c.part(0..rows, tile.clone()));
            // A narrow last tile reads on into the next row, and stores only its own columns.
            let factors = if extent([depth, width], b.row_stride) <= b.data.len() {
                Factors { a: a.data, b: b.data, terms: &in_place }
            } else {
                pack(cpu, b, [depth, tile.len()], scratch, width);
                Factors { a: a.data, b: scratch, terms: &offsets(width) }
            };
            multiply_narrow(cpu, factors, a.row_stride, out, write);
        }
    }
}
