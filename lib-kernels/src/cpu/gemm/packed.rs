//! A right operand that is packed once, for all threads.

use std::ops::Range;

use super::microkernel::{Factors, Terms, multiply_narrow};
use super::pack::{Matrix, pack, packed_width};
use crate::cpu::parallel::for_each_chunk;
use crate::cpu::ranges::{even_pieces, piece, pieces};
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::Cpu;
use crate::cpu::tuning::{GRAIN_ELEMENTS, STRIP_DEPTH};
use crate::error::Result;
use crate::ir::program::Write;
use crate::memory::buffer::Buffer;

pub struct Packed<T> {
    cpu: Cpu,
    /// The columns of each register tile, through the whole depth.
    tiles: Buffer<T>,
    depth: usize,
    /// Each part's terms are summed in registers together.
    parts: Vec<Terms>,
}

impl<T: Real> Packed<T> {
    /// For left operands whose terms are `a_stride` apart.
    pub fn new(
        cpu: Cpu,
        b: Matrix<T>,
        [depth, columns]: [usize; 2],
        a_stride: usize,
    ) -> Result<Self> {
        let width = packed_width::<T>(cpu, columns).min(cpu.tile_width::<T>());
        let tile_len = depth * width;
        let mut tiles = Buffer::new(columns.div_ceil(width) * tile_len)?;
        for_each_chunk(&mut tiles, tile_len, GRAIN_ELEMENTS / tile_len, |tiles, out| {
            for (tile, out) in tiles.zip(out.chunks_exact_mut(tile_len)) {
                let columns = piece(tile, columns, width);
                pack(cpu, b.from(0, columns.start), [depth, columns.len()], out, width);
            }
        });
        let offsets = |part: Range<usize>| part.map(|k| [k * a_stride, k * width]).collect();
        let parts = even_pieces(0..depth, STRIP_DEPTH).map(offsets).collect();
        Ok(Self { cpu, tiles, depth, parts })
    }

    /// Sets `c` to the first rows of `a` times the columns from `first_column` on. That must be a
    /// multiple of the tile width.
    pub fn multiply(&self, a: Matrix<T>, first_column: usize, c: &mut Block<T>) {
        let [rows, columns] = c.size();
        for (index, terms) in self.parts.iter().enumerate() {
            let write = if index == 0 { Write::Replace } else { Write::Add };
            for tile in pieces(0..columns, self.cpu.tile_width::<T>()) {
                let b = &self.tiles[(first_column + tile.start) * self.depth..];
                let (factors, out) = (Factors { a: a.data, b, terms }, &mut c.part(0..rows, tile));
                multiply_narrow(self.cpu, factors, a.row_stride, out, write);
            }
        }
    }
}
