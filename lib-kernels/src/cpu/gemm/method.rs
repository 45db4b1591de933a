//! Which kernel computes the blocks of a general product, and how large they are.

use super::microkernel::TileKernels;
use super::pack::Matrix;
use super::{dots, one_row, transposed};
use crate::cpu::scalar::Real;
use crate::cpu::simd::{Cpu, InstructionSet};
use crate::cpu::tuning::{
    BAND_ROWS, LIBRARY_COLUMNS, LONG_DEPTH, LONG_DOT, MIN_BLOCK_ROWS, ONE_ROW_COLUMNS,
    STRIP_COLUMNS, STRIP_DEPTH, TRANSPOSED_COLUMNS,
};

#[derive(Clone, Copy)]
pub enum Method<T> {
    /// Register tiles on a packed strip, with these kernels or the usual ones.
    Strips(Option<TileKernels<T>>),
    Dots,
    OneRow,
    Transposed,
    /// matrixmultiply, which knows instruction sets that we do not.
    Library,
}

impl<T: Real> Method<T> {
    pub fn choose(
        cpu: Cpu,
        [a, b]: [Matrix<T>; 2],
        size: [usize; 3],
        kernels: Option<TileKernels<T>>,
    ) -> Self {
        if kernels.is_some() {
            Self::Strips(kernels)
        } else if dots::are_faster(a, b, size) {
            Self::Dots
        } else if one_row::is_faster(b, size) {
            Self::OneRow
        } else if cpu.instruction_set() == InstructionSet::Portable {
            Self::Library
        } else if transposed::is_faster(a, size) {
            Self::Transposed
        } else {
            Self::Strips(None)
        }
    }

    /// The columns of a block, in a result that has `n`.
    pub fn columns(self, n: usize) -> usize {
        let even = |most: usize| n.div_ceil(n.div_ceil(most)).next_multiple_of(STRIP_COLUMNS);
        match self {
            Self::Strips(_) | Self::Dots => STRIP_COLUMNS,
            Self::Transposed => even(TRANSPOSED_COLUMNS),
            Self::OneRow => even(ONE_ROW_COLUMNS),
            Self::Library => LIBRARY_COLUMNS,
        }
    }

    /// How many blocks a result can be cut into at little cost.
    pub fn blocks(self, [m, n]: [usize; 2]) -> usize {
        match self {
            Self::OneRow | Self::Transposed => {
                m.div_ceil(MIN_BLOCK_ROWS) * n.div_ceil(self.columns(n))
            }
            _ => m.div_ceil(BAND_ROWS) * n.div_ceil(STRIP_COLUMNS),
        }
    }

    /// The fewest terms that are worth a partial result of their own.
    pub fn shortest_part(self) -> usize {
        if matches!(self, Self::OneRow) { STRIP_DEPTH / 2 } else { 2 * STRIP_DEPTH }
    }

    /// The most terms that it may sum in `f32`.
    pub fn longest_sum(self) -> usize {
        if matches!(self, Self::Dots | Self::OneRow) { LONG_DOT } else { LONG_DEPTH }
    }
}
