//! Matrix products.
//!
//! The right operand is cut into strips, each packed once and kept in the L2 cache while the rows
//! of the left operand stream past it. That is not packed, and is copied only if it is transposed.
//! Products with few rows, few terms or a large transposed operand have methods of their own.

#![allow(unsafe_code)]

mod dots;
mod few_rows;
mod library;
mod method;
pub mod microkernel;
mod one_row;
pub mod pack;
mod packed;
pub mod pairs;
pub mod panels;
mod shallow;
pub mod small;
mod small_dots;
mod symmetric;
mod transposed;

use crate::ir::program::Write;
use method::Method;
use microkernel::{Factors, Terms, TileKernels, multiply, multiply_on};
use pack::{Matrix, pack, packed_width};

use super::copy::copy;
use super::epilogue::{Channels, Epilogue, Finisher};
use super::lanes::accumulate;
use super::long_sum::{is_long, sum_in_pieces};
use super::parallel::{for_each_chunk, for_each_short_range, max_threads};
use super::ranges::{piece, pieces, unravel};
use super::scalar::Real;
use super::shared::{Block, Shared};
use super::simd::{Cpu, InstructionSet};
use super::tuning::{
    BAND_ROWS, BLOCK, GRAIN_ELEMENTS, GRAIN_PRODUCTS, LONG_DEPTH, MAX_CACHED_BYTES, MAX_LANES,
    MAX_PARTIAL_SUMS, MIN_BLOCK_ROWS, STRIP_COLUMNS, STRIP_DEPTH, TILE_ROWS, padded_row_len,
};
use crate::error::Result;
use crate::ir::layout::Layout;
use crate::memory::buffer::Buffer;
use crate::memory::storage::View;

/// A batch of matrices whose strides are not negative.
struct Batch<'a, T> {
    data: &'a [T],
    copy: Option<Buffer<T>>,
    /// Where each matrix begins.
    starts: Layout,
    size: [usize; 2],
    strides: [usize; 2],
}

impl<'a, T: Real> Batch<'a, T> {
    fn new(x: View<'a, T>, transposed: bool) -> Result<Self> {
        let rank = x.shape().len();
        let is_flipped = x.layout.strides[rank - 2..].iter().any(|&stride| stride < 0);
        let copy = is_flipped.then(|| copy(x)).transpose()?;
        let layout =
            if is_flipped { Layout::row_major(x.shape().into()) } else { x.layout.clone() };
        let axes = if transposed { [rank - 1, rank - 2] } else { [rank - 2, rank - 1] };
        let size = axes.map(|axis| layout.shape[axis]);
        let strides = axes.map(|axis| layout.strides[axis] as usize);
        Ok(Self { data: x.data, copy, starts: layout.only_axes(0..rank - 2), size, strides })
    }

    /// Copies a transposed matrix, since each of its terms is in a cache line of its own. A batch is
    /// left as it is, and so is a matrix that is large or whose copy would be mostly padding.
    fn with_consecutive_rows(self, cpu: Cpu, most_bytes: usize) -> Result<Self> {
        let [rows, columns] = self.size;
        let width = padded_row_len(columns, size_of::<T>());
        let is_large = rows.saturating_mul(columns) > most_bytes / size_of::<T>();
        if self.strides[1] <= 1 || self.starts.len() > 1 || columns < MAX_LANES || is_large {
            return Ok(self);
        }
        let mut copy = Buffer::new(rows * width)?;
        let grain = GRAIN_ELEMENTS / MAX_LANES / width;
        for_each_chunk(&mut copy, MAX_LANES * width, grain, |units, out| {
            for (unit, out) in units.zip(out.chunks_mut(MAX_LANES * width)) {
                let matrix = self.matrix(0).from(unit * MAX_LANES, 0);
                pack(cpu, matrix, [out.len() / width, columns], out, width);
            }
        });
        let starts = Layout::row_major(self.starts.shape.clone());
        Ok(Self { copy: Some(copy), starts, strides: [width, 1], ..self })
    }

    /// Whether the two are views of the same elements, so that their product is symmetric.
    fn is_transpose_of(&self, other: &Self) -> bool {
        let swapped = |[rows, columns]: [usize; 2]| [columns, rows];
        self.copy.is_none()
            && other.copy.is_none()
            && self.data.as_ptr() == other.data.as_ptr()
            && (self.starts.offset, &self.starts.strides)
                == (other.starts.offset, &other.starts.strides)
            && [self.size, self.strides] == [other.size, other.strides].map(swapped)
    }

    fn transposed(mut self) -> Self {
        self.size.reverse();
        self.strides.reverse();
        self
    }

    fn matrix(&self, index: usize) -> Matrix<'_, T> {
        let data = &self.copy.as_deref().unwrap_or(self.data)[self.starts.position(index)..];
        Matrix { data, row_stride: self.strides[0], column_stride: self.strides[1] }
    }
}

pub fn matmul<T: Real>(
    cpu: Cpu,
    a: View<T>,
    b: View<T>,
    transposed: [bool; 2],
    epilogue: Epilogue<T>,
) -> Result<Buffer<T>> {
    matmul_on(cpu, a, b, transposed, epilogue, None)
}

/// Like `matmul`. If there are `kernels`, only they multiply the elements, which may mean anything.
pub fn matmul_on<T: Real>(
    cpu: Cpu,
    a: View<T>,
    b: View<T>,
    transposed: [bool; 2],
    epilogue: Epilogue<T>,
    kernels: Option<TileKernels<T>>,
) -> Result<Buffer<T>> {
    let (a, b) = (Batch::new(a, transposed[0])?, Batch::new(b, transposed[1])?);
    multiply_batches(cpu, a, b, epilogue, kernels)
}

fn multiply_batches<T: Real>(
    cpu: Cpu,
    a: Batch<T>,
    b: Batch<T>,
    epilogue: Epilogue<T>,
    kernels: Option<TileKernels<T>>,
) -> Result<Buffer<T>> {
    let ([m, k], n, batch) = (a.size, b.size[1], a.starts.len());
    let len = batch * m * n;
    if len == 0 {
        return Buffer::new(0);
    }
    // A column lies in memory as a row does, and a transposed matrix is read best as the right operand.
    if n == 1 && m > 1 && a.strides[0] == 1 && a.strides[1] > 1 && kernels.is_none() {
        let row = multiply_batches(cpu, b.transposed(), a.transposed(), Epilogue::NONE, None)?;
        return finished(cpu, row, [len, 1], epilogue);
    }
    let is_reread = n >= 2 * STRIP_COLUMNS && cpu.instruction_set() != InstructionSet::Portable;
    let is_symmetric = n > STRIP_COLUMNS && a.is_transpose_of(&b);
    // `shallow` and the given kernels read the whole left operand where it lies.
    let is_copied_in_parts = kernels.is_none()
        && !shallow::is_faster::<T>([m, n, k])
        && transposed::is_faster(a.matrix(0), [m, n, k]);
    let most_copied = match (is_symmetric, is_copied_in_parts) {
        (true, _) => usize::MAX,
        (false, true) => 0,
        (false, false) => MAX_CACHED_BYTES,
    };
    let a = if is_reread { a.with_consecutive_rows(cpu, most_copied)? } else { a };
    if k > 0 && batch == 1 && is_reread && !is_symmetric && kernels.is_none() {
        let (matrices @ [_, b], size) = ([a.matrix(0), b.matrix(0)], [m, n, k]);
        if shallow::is_faster::<T>(size) {
            return shallow::multiply(cpu, matrices, size, epilogue);
        } else if few_rows::is_faster_by_rows(b, size) {
            let parts = few_rows::by_rows(cpu, matrices, size)?;
            return finished(cpu, parts, [m, n], epilogue);
        } else if few_rows::is_faster_by_dots(matrices, size) {
            return few_rows::by_dots(cpu, matrices, size, epilogue);
        } else if few_rows::is_faster_by_columns(b, size) {
            return few_rows::by_columns(cpu, matrices, size, epilogue);
        }
    }
    // A small result of long sums, such as a weight's gradient, can be shared out only by terms.
    let method = Method::choose(cpu, [a.matrix(0), b.matrix(0)], [m, n, k], kernels);
    let blocks = batch * method.blocks([m, n]);
    let parts = (MAX_PARTIAL_SUMS / blocks).min(k / method.shortest_part()).max(1);
    let mut c = if k == 0 { Buffer::zeros(len)? } else { Buffer::new(parts * len)? };
    let is_direct = k > 0 && parts == 1 && !is_symmetric && !is_long(T::DTYPE, k, LONG_DEPTH);
    if k > 0 {
        let epilogue = if is_direct { epilogue } else { Epilogue::NONE };
        products(cpu, [&a, &b], parts, is_symmetric, &mut c, epilogue, method);
        if is_symmetric {
            c.chunks_exact_mut(n * n).for_each(|c| symmetric::mirror_lower(c, n));
        }
    }
    if is_direct { Ok(c) } else { finished(cpu, c, [batch * m, n], epilogue) }
}

/// Adds partial results, and applies the epilogue.
fn finished<T: Real>(
    cpu: Cpu,
    parts: Buffer<T>,
    [rows, n]: [usize; 2],
    epilogue: Epilogue<T>,
) -> Result<Buffer<T>> {
    let mut c = sum_parts(cpu, parts, rows * n)?;
    if let Some(mut finisher) = epilogue.finisher(cpu) {
        for columns in pieces(0..n, STRIP_COLUMNS) {
            let mut strip = Block::new(&mut c[columns.start..], [rows, columns.len()], n);
            finisher.finish(&mut strip, Channels::Columns(columns.start));
        }
    }
    Ok(c)
}

/// Adds consecutive runs of `len` elements, in order.
pub fn sum_parts<T: Real>(cpu: Cpu, parts: Buffer<T>, len: usize) -> Result<Buffer<T>> {
    if parts.len() == len {
        return Ok(parts);
    }
    let mut sum = Buffer::new(len)?;
    for_each_chunk(&mut sum, 1, GRAIN_ELEMENTS * len / parts.len(), |range, sum| {
        sum.copy_from_slice(&parts[range.clone()]);
        parts[len..].chunks_exact(len).for_each(|part| accumulate(cpu, sum, &part[range.clone()]));
    });
    Ok(sum)
}

/// Fills `c`, `[parts, batch, m, n]`, where each part sums its share of the terms. If it `is_symmetric`, the
/// tiles above the diagonal are left out.
fn products<T: Real>(
    cpu: Cpu,
    [a, b]: [&Batch<T>; 2],
    parts: usize,
    is_symmetric: bool,
    c: &mut [T],
    epilogue: Epilogue<T>,
    method: Method<T>,
) {
    let ([m, k], n, batch) = (a.size, b.size[1], a.starts.len());
    let strip_columns = method.columns(n);
    let (strips, width) = (n.div_ceil(strip_columns), packed_width::<T>(cpu, n.min(strip_columns)));
    let block_rows = block_rows::<T>([m, width, k.div_ceil(parts)], parts * batch * strips);
    let counts = [parts, batch, m.div_ceil(block_rows), strips];
    let grain = GRAIN_PRODUCTS / (block_rows * width * k.div_ceil(parts));
    let c = Shared::new(c);
    for_each_short_range(counts.iter().product(), grain, |units| {
        let mut worker = Worker { cpu, packed: None, finisher: epilogue.finisher(cpu) };
        for [part, matrix, row_block, strip] in units.map(|unit| unravel(unit, counts)) {
            let (mut rows, columns) =
                (piece(row_block, m, block_rows), piece(strip, n, strip_columns));
            if is_symmetric {
                rows.start = rows.start.max(columns.start);
                if rows.is_empty() {
                    continue;
                }
            }
            let terms = part * k / parts..(part + 1) * k / parts;
            let offset = ((part * batch + matrix) * m + rows.start) * n + columns.start;
            // SAFETY: a unit is one tile of `c`, and belongs to one task.
            let mut block = unsafe { c.block(offset, [rows.len(), columns.len()], n) };
            let (a, b) =
                (a.matrix(matrix).from(rows.start, 0), b.matrix(matrix).from(0, columns.start));
            let channels = Channels::Columns(columns.start);
            sum_in_pieces(terms, method.longest_sum(), &mut block, |terms, block| {
                let (a, b, k) = (a.from(0, terms.start), b.from(terms.start, 0), terms.len());
                match method {
                    Method::Strips(kernels) => worker.strip(a, b, kernels, k, block, channels),
                    Method::Dots => dots::multiply(cpu, a, b, k, block),
                    Method::OneRow => one_row::multiply(cpu, a, b, k, block),
                    Method::Transposed => transposed::multiply(cpu, a, b, k, block, Write::Replace),
                    Method::Library => library::multiply(a, b, k, block),
                }
            });
            // A strip finishes each band while it is in cache.
            if !matches!(method, Method::Strips(_)) {
                worker.finish(&mut block, columns.start);
            }
        }
    });
}

/// The rows that pass a strip each time that it is packed: as many as fit the cache and leave each
/// thread about the same work. No sum depends on it.
fn block_rows<T>([m, width, k]: [usize; 3], strips: usize) -> usize {
    let is_parallel = (m * width * strips).saturating_mul(k) >= 2 * GRAIN_PRODUCTS;
    let threads = if is_parallel { max_threads() } else { 1 };
    let in_cache = (m * size_of::<T>()).saturating_mul(k).div_ceil(MAX_CACHED_BYTES);
    let mut blocks = in_cache.max((4 * threads).div_ceil(strips)).min(m / MIN_BLOCK_ROWS).max(1);
    while 5 * (blocks * strips) < 4 * (blocks * strips).next_multiple_of(threads) {
        blocks += 1;
    }
    m.div_ceil(blocks).next_multiple_of(TILE_ROWS)
}

/// One thread's working memory.
struct Worker<'a, T> {
    cpu: Cpu,
    packed: Option<Buffer<T>>,
    finisher: Option<Finisher<'a, T>>,
}

impl<T: Real> Worker<'_, T> {
    fn finish(&mut self, c: &mut Block<T>, first_column: usize) {
        let (Some(finisher), [rows, columns]) = (&mut self.finisher, c.size()) else { return };
        for columns in pieces(0..columns, BLOCK) {
            let channels = Channels::Columns(first_column + columns.start);
            finisher.finish(&mut c.part(0..rows, columns), channels);
        }
    }

    fn strip(
        &mut self,
        a: Matrix<T>,
        b: Matrix<T>,
        kernels: Option<TileKernels<T>>,
        k: usize,
        c: &mut Block<T>,
        channels: Channels,
    ) {
        let (cpu, [rows, columns]) = (self.cpu, c.size());
        let width = packed_width::<T>(cpu, columns);
        let depth = k.div_ceil(k.div_ceil(STRIP_DEPTH));
        // Packing pays when it makes the strip compact and many rows then read it.
        let is_compact = b.row_stride <= STRIP_COLUMNS || rows <= 2 * TILE_ROWS;
        let in_place = b.column_stride == 1 && width == columns && is_compact;
        let tile_width = width.min(cpu.tile_width::<T>());
        // Packed, each register tile is one run of memory, which begins at `depth` times its column.
        let [term_stride, tile_stride] =
            if in_place { [b.row_stride, 1] } else { [tile_width, depth] };
        for part in pieces(0..k, depth) {
            let (a, b) = (a.from(0, part.start), b.from(part.start, 0));
            let tiles = if in_place {
                b.data
            } else {
                let len = depth * width.next_multiple_of(tile_width);
                let packed = self.packed.take().filter(|packed| packed.len() >= len);
                let packed = self.packed.insert(packed.unwrap_or_else(|| Buffer::scratch(len)));
                for tile in pieces(0..columns, tile_width) {
                    let out = &mut packed[tile.start * tile_stride..];
                    pack(cpu, b.from(0, tile.start), [part.len(), tile.len()], out, tile_width);
                }
                &packed[..]
            };
            let offsets: Terms =
                (0..part.len()).map(|k| [k * a.column_stride, k * term_stride]).collect();
            let write = if part.start == 0 { Write::Replace } else { Write::Add };
            for band_rows in pieces(0..rows, BAND_ROWS) {
                let mut band = c.part(band_rows.clone(), 0..columns);
                let row = |row| (band_rows.start + row) * a.row_stride;
                for tile in pieces(0..columns, tile_width) {
                    let factors = Factors {
                        a: a.data,
                        b: &tiles[tile.start * tile_stride..],
                        terms: &offsets,
                    };
                    let out = &mut band.part(0..band_rows.len(), tile);
                    match kernels {
                        Some(kernels) => multiply_on(kernels, cpu, factors, row, out, write),
                        None => multiply(cpu, factors, row, out, write),
                    }
                }
                if part.end == k
                    && let Some(finisher) = &mut self.finisher
                {
                    finisher.finish(&mut band, channels);
                }
            }
        }
    }
}
