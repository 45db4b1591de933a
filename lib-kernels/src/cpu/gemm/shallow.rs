//! Products of few terms, such as the gradient of a wide layer on a small batch.
//!
//! Writing the result takes much of their time. Threads split it by rows, as an elementwise kernel
//! does, so each part stays in one core's cache.

use super::pack::Matrix;
use super::packed::Packed;
use crate::cpu::epilogue::{Channels, Epilogue};
use crate::cpu::parallel::{for_each_chunk, max_threads};
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::Cpu;
use crate::cpu::tuning::{
    BLOCK, GRAIN_PRODUCTS, MAX_PACKED_BYTES, SHALLOW_DEPTH, STRIP_COLUMNS, TILE_ROWS, WIDE_SIDE,
};
use crate::error::Result;
use crate::ir::program::Write;
use crate::memory::buffer::Buffer;

/// The rows that are written side by side. The hardware prefetcher follows only a few streams.
const ROWS: usize = 2 * TILE_ROWS;

/// The most of the right operand that passes each band of rows, from the L2 cache.
const PANEL_BYTES: usize = MAX_PACKED_BYTES / 2;

/// The general method gives the same bits, so the choice may depend on the number of threads.
pub fn is_faster<T>([m, n, k]: [usize; 3]) -> bool {
    k <= SHALLOW_DEPTH
        && m.min(n) >= WIDE_SIDE.max(2 * k)
        && k.saturating_mul(n) <= MAX_PACKED_BYTES / size_of::<T>()
        && ((m * n).saturating_mul(k) < 2 * GRAIN_PRODUCTS || m / ROWS >= max_threads())
}

pub fn multiply<T: Real>(
    cpu: Cpu,
    [a, b]: [Matrix<T>; 2],
    [m, n, k]: [usize; 3],
    epilogue: Epilogue<T>,
) -> Result<Buffer<T>> {
    let (b, mut c) = (Packed::new(cpu, b, [k, n], a.column_stride)?, Buffer::new(m * n)?);
    let panels = n.div_ceil(BLOCK).max((k * n * size_of::<T>()).div_ceil(PANEL_BYTES));
    let panel_columns = n.div_ceil(panels).next_multiple_of(STRIP_COLUMNS);
    for_each_chunk(&mut c, ROWS * n, GRAIN_PRODUCTS / (ROWS * n * k), |bands, out| {
        let mut finisher = epilogue.finisher(cpu);
        for columns in pieces(0..n, panel_columns) {
            for (band, out) in bands.clone().zip(out.chunks_mut(ROWS * n)) {
                let size = [out.len() / n, columns.len()];
                let block = &mut Block::new(&mut out[columns.start..], size, n);
                b.multiply(a.from(band * ROWS, 0), columns.start, block, Write::Replace);
                if let Some(finisher) = &mut finisher {
                    finisher.finish(block, Channels::Columns(columns.start));
                }
            }
        }
    });
    Ok(c)
}
