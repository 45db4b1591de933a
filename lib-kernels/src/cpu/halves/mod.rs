//! The kernels that read half precision as it is. For all others, `runtime` widens it first.

mod combinations;
mod dots;
mod product;
mod words;

pub use product::{matmul, mixed_matmul};

use super::elementwise::map;
use super::lanes::{self, Lanes};
use super::simd::{Cpu, vectorized};
use super::tuning::BLOCK;
use crate::error::Result;
use crate::ir::ops::{Binary, Unary};
use crate::memory::half::Half;
use crate::memory::storage::{Storage, View};

fn widen<H: Half>(cpu: Cpu, x: Lanes<H>, out: &mut [f32]) {
    vectorized!(cpu, |_| lanes::map(x, out, H::widen));
}

fn narrow<H: Half>(cpu: Cpu, x: Lanes<f32>, out: &mut [H]) {
    vectorized!(cpu, |_| lanes::map(x, out, H::narrow));
}

pub fn widened<H: Half>(cpu: Cpu, x: View<H>) -> Result<Storage> {
    map([x], 1, |[x], y| widen(cpu, x, y))
}

pub fn narrowed<H: Half>(cpu: Cpu, x: View<f32>) -> Result<Storage> {
    map([x], 1, |[x], y| narrow::<H>(cpu, x, y))
}

pub fn unary<H: Half>(cpu: Cpu, op: Unary, x: View<H>) -> Result<Storage> {
    in_f32(cpu, [x], op.cost(), |[x], y| lanes::unary(cpu, op, x, y))
}

pub fn binary<H: Half>(cpu: Cpu, op: Binary, pair: [View<H>; 2]) -> Result<Storage> {
    in_f32(cpu, pair, op.cost(), |[a, b], y| lanes::binary(cpu, op, a, b, y))
}

/// Converts a block at a time, so that no `f32` leaves the cache.
fn in_f32<H: Half, const N: usize>(
    cpu: Cpu,
    inputs: [View<H>; N],
    cost: usize,
    kernel: impl Fn([Lanes<f32>; N], &mut [f32]) + Sync,
) -> Result<Storage> {
    map(inputs, cost, |inputs, out: &mut [H]| {
        let (mut blocks, mut result, len) = ([[0.0; BLOCK]; N], [0.0; BLOCK], out.len());
        inputs.into_iter().zip(&mut blocks).for_each(|(x, block)| widen(cpu, x, &mut block[..len]));
        kernel(blocks.each_ref().map(|block| Lanes::Each(&block[..len])), &mut result[..len]);
        narrow(cpu, Lanes::Each(&result[..len]), out);
    })
}
