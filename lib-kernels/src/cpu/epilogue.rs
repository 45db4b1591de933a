//! The bias and the activation of a product, applied to each tile while it is in cache.

use std::ops::Range;

use super::gemm::pack::Matrix;
use super::lanes::{self, Lanes};
use super::map::Broadcasts;
use super::map::machine::{Machine, scratch_len};
use super::ranges::pieces;
use super::scalar::Real;
use super::shared::Block;
use super::simd::Cpu;
use super::tuning::BLOCK;
use crate::ir::formula::Formula;
use crate::ir::ops::Binary;
use crate::memory::buffer::Buffer;

#[derive(Clone, Copy)]
pub struct Epilogue<'a, T> {
    bias: Option<&'a [T]>,
    /// `None` if there is nothing to do.
    activation: Option<&'a Formula>,
}

/// Which way the channels, and so the bias, run in a tile; and the tile's first channel.
#[derive(Clone, Copy)]
pub enum Channels {
    Columns(usize),
    Rows(usize),
}

impl<'a, T: Real> Epilogue<'a, T> {
    pub const NONE: Self = Self { bias: None, activation: None };

    pub fn new(bias: Option<&'a [T]>, activation: &'a Formula) -> Self {
        Self {
            bias,
            activation: (bias.is_some() || !activation.is_identity()).then_some(activation),
        }
    }

    /// The bias and the rest, for a kernel that adds the bias itself.
    pub fn split(self) -> (Option<&'a [T]>, Self) {
        (self.bias, self.activation.map_or(Self::NONE, |activation| Self::new(None, activation)))
    }

    /// Working memory for one thread, or `None` if there is nothing to do.
    pub fn finisher(self, cpu: Cpu) -> Option<Finisher<'a, T>> {
        let (bias, activation) = (self.bias, self.activation?);
        let space = Buffer::scratch(2 * BLOCK + scratch_len(activation.code()));
        Some(Finisher { cpu, bias, activation, space })
    }
}

pub struct Finisher<'a, T> {
    cpu: Cpu,
    bias: Option<&'a [T]>,
    activation: &'a Formula,
    space: Buffer<T>,
}

impl<T: Real> Finisher<'_, T> {
    /// Finishes a tile of at most `BLOCK` columns.
    pub fn finish(&mut self, tile: &mut Block<T>, channels: Channels) {
        let bias = self.bias.map(|bias| match channels {
            Channels::Columns(first) => {
                Matrix { data: &bias[first..], row_stride: 0, column_stride: 1 }
            }
            Channels::Rows(first) => {
                Matrix { data: &bias[first..], row_stride: 1, column_stride: 0 }
            }
        });
        let whole = if bias.is_some() { self.activation.of_sum() } else { self.activation };
        let column_strides = [1].into_iter().chain(bias.map(|bias| bias.column_stride));
        let len = tile.size().iter().product();
        // A rare path starts again from the inputs, which an update has overwritten.
        let code = Some(whole.code()).filter(|code| !code.has_rare_paths);
        match code.and_then(|code| {
            code.native::<T>(self.cpu, Broadcasts::new(column_strides), len, false)
        }) {
            Some(function) => function.update(tile, bias.as_slice(), &mut self.space),
            None => self.interpret(tile, bias),
        }
    }

    /// Finishes any number of values, if there is no bias.
    pub fn activate(&mut self, values: &mut [T]) {
        for row in values.chunks_mut(BLOCK) {
            let len = row.len();
            self.finish(&mut Block::new(row, [1, len], len), Channels::Rows(0));
        }
    }

    /// Short rows are joined into blocks, to keep the interpreter's loops long.
    fn interpret(&mut self, tile: &mut Block<T>, bias: Option<Matrix<T>>) {
        let (cpu, [rows, columns]) = (self.cpu, tile.size());
        let (staged, rest) = self.space.split_at_mut(BLOCK);
        let (result, scratch) = rest.split_at_mut(BLOCK);
        for rows in pieces(0..rows, BLOCK / columns) {
            let len = rows.len() * columns;
            stage(cpu, tile, rows.clone(), bias, staged);
            let mut finished = &staged[..len];
            if !self.activation.is_identity() {
                Machine {
                    cpu,
                    code: self.activation.code(),
                    inputs: &[Matrix { data: finished, row_stride: 0, column_stride: 1 }],
                    outputs: &mut [result],
                    scratch,
                    size: [1, len],
                    is_streamed: false,
                }
                .run();
                finished = &result[..len];
            }
            for (row, values) in rows.zip(finished.chunks_exact(columns)) {
                tile.row(row).copy_from_slice(values);
            }
        }
    }
}

fn stage<T: Real>(
    cpu: Cpu,
    tile: &mut Block<T>,
    rows: Range<usize>,
    bias: Option<Matrix<T>>,
    staged: &mut [T],
) {
    let columns = tile.size()[1];
    for (row, staged) in rows.zip(staged.chunks_exact_mut(columns)) {
        let bias = match bias.map(|bias| bias.from(row, 0)) {
            Some(bias) if bias.column_stride == 0 => Lanes::All(bias.data[0]),
            Some(bias) => Lanes::Each(&bias.data[..columns]),
            None => {
                staged.copy_from_slice(tile.row(row));
                continue;
            }
        };
        lanes::binary(cpu, Binary::Add, Lanes::Each(tile.row(row)), bias, staged);
    }
}
