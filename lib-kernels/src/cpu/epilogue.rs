//! The bias and the activation of a product, applied to each tile while it is in cache.

use std::ops::Range;

use super::gemm::pack::Matrix;
use super::lanes::{self, Lanes};
use super::map::Code;
use super::map::machine::{Machine, scratch_len};
use super::ranges::pieces;
use super::scalar::Real;
use super::shared::Block;
use super::simd::Cpu;
use super::tuning::BLOCK;
use crate::buffer::Buffer;
use crate::formula::Formula;
use crate::ops::Binary;

#[derive(Clone, Copy)]
pub struct Epilogue<'a, T> {
    bias: Option<&'a [T]>,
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
        Self { bias, activation: (!activation.is_identity()).then_some(activation) }
    }

    /// Working memory for one thread, or `None` if there is nothing to do.
    pub fn finisher(self, cpu: Cpu) -> Option<Finisher<'a, T>> {
        (self.bias.is_some() || self.activation.is_some()).then(|| Finisher {
            cpu,
            bias: self.bias,
            activation: self.activation.map(|formula| {
                (&formula.code, Buffer::scratch(BLOCK + scratch_len(&formula.code)))
            }),
            staged: Buffer::scratch(BLOCK),
        })
    }
}

pub struct Finisher<'a, T> {
    cpu: Cpu,
    bias: Option<&'a [T]>,
    activation: Option<(&'a Code, Buffer<T>)>,
    staged: Buffer<T>,
}

impl<T: Real> Finisher<'_, T> {
    /// Finishes a tile of at most `BLOCK` columns. Short rows are joined into blocks, to keep the
    /// activation's loops long.
    pub fn finish(&mut self, tile: &mut Block<T>, channels: Channels) {
        let [rows, columns] = tile.size();
        for rows in pieces(0..rows, BLOCK / columns) {
            let len = rows.len() * columns;
            self.stage(tile, rows.clone(), channels);
            let mut finished = &self.staged[..len];
            if let Some((code, space)) = &mut self.activation {
                let (result, scratch) = space.split_at_mut(BLOCK);
                let inputs = &[Matrix { data: finished, row_stride: 0, column_stride: 1 }];
                Machine {
                    cpu: self.cpu,
                    code,
                    inputs,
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

    fn stage(&mut self, tile: &mut Block<T>, rows: Range<usize>, channels: Channels) {
        let columns = tile.size()[1];
        for (row, staged) in rows.zip(self.staged.chunks_exact_mut(columns)) {
            let bias = self.bias.map(|bias| match channels {
                Channels::Columns(first) => Lanes::Each(&bias[first..first + columns]),
                Channels::Rows(first) => Lanes::All(bias[first + row]),
            });
            match bias {
                Some(bias) => {
                    lanes::binary(self.cpu, Binary::Add, Lanes::Each(tile.row(row)), bias, staged)
                }
                None => staged.copy_from_slice(tile.row(row)),
            }
        }
    }
}
