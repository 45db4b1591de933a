//! A right operand that is packed once, for all threads.

use std::ops::{Deref, Range};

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

pub struct Packed<P> {
    cpu: Cpu,
    /// The columns of each register tile, through the whole depth.
    panels: P,
    depth: usize,
    width: usize,
    /// Each part's terms are summed in registers together.
    parts: Vec<Terms>,
}

/// Copies each `width` columns of `b` to a row-major panel, and pads the last with zeros.
pub fn pack_panels<T: Real>(
    cpu: Cpu,
    b: Matrix<T>,
    [depth, columns]: [usize; 2],
    width: usize,
    out: &mut [T],
) {
    let panel_len = depth * width;
    for_each_chunk(out, panel_len, GRAIN_ELEMENTS / panel_len, |panels, out| {
        for (panel, out) in panels.zip(out.chunks_exact_mut(panel_len)) {
            let columns = piece(panel, columns, width);
            pack(cpu, b.from(0, columns.start), [depth, columns.len()], out, width);
        }
    });
}

impl<T: Real> Packed<Buffer<T>> {
    /// For left operands whose terms are `a_stride` apart.
    pub fn new(
        cpu: Cpu,
        b: Matrix<T>,
        [depth, columns]: [usize; 2],
        a_stride: usize,
    ) -> Result<Self> {
        let width = packed_width::<T>(cpu, columns).min(cpu.tile_width::<T>());
        let mut panels = Buffer::new(columns.next_multiple_of(width) * depth)?;
        pack_panels(cpu, b, [depth, columns], width, &mut panels);
        Ok(Self::of_panels(cpu, panels, [depth, width], a_stride))
    }
}

impl<T: Real, P: Deref<Target = [T]>> Packed<P> {
    /// For what `pack_panels` made, with a width of at most a register tile's.
    pub fn of_panels(cpu: Cpu, panels: P, [depth, width]: [usize; 2], a_stride: usize) -> Self {
        let offsets = |part: Range<usize>| part.map(|k| [k * a_stride, k * width]).collect();
        let parts = even_pieces(0..depth, STRIP_DEPTH).map(offsets).collect();
        Self { cpu, panels, depth, width, parts }
    }

    /// Writes to `c` the first rows of `a` times the columns from `first_column` on. A panel must begin
    /// there.
    pub fn multiply(&self, a: Matrix<T>, first_column: usize, c: &mut Block<T>, write: Write) {
        let [rows, columns] = c.size();
        for (index, terms) in self.parts.iter().enumerate() {
            let write = if index == 0 { write } else { Write::Add };
            for tile in pieces(0..columns, self.width) {
                let b = &self.panels[(first_column + tile.start) * self.depth..];
                let (factors, out) = (Factors { a: a.data, b, terms }, &mut c.part(0..rows, tile));
                multiply_narrow(self.cpu, factors, a.row_stride, out, write);
            }
        }
    }
}
