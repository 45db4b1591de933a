//! The gradient in the weight of a convolution whose output channels would fill little of a vector. Each
//! element is a dot product, with a row's positions along the vectors. It needs AVX-512's masks.

#![allow(unsafe_code)]

use super::Conv;
use crate::cpu::bounds::check_end;
use crate::cpu::parallel::for_each_chunk;
use crate::cpu::ranges::{piece, pieces};
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{InstructionSet, Needs, vectorized};
use crate::cpu::tuning::{GRAIN_PRODUCTS, MAX_PARTIAL_ELEMENTS, MAX_PARTIAL_SUMS, REDUCTION_FAN};
use crate::error::Result;
use crate::memory::buffer::Buffer;

/// The output channels and the taps of a register tile.
const OUTPUTS: usize = 3;
const TAPS: usize = 5;

/// The runs that are summed in registers. They stay in the L1 cache from one tile to the next.
const BLOCK_RUNS: usize = 64;

/// The fewest blocks that pay for summing across the vectors.
const MIN_BLOCKS: usize = 8;

/// Each element of a group's weight has a vector of sums, and together those must fit the L2 cache.
const MAX_WEIGHT: usize = 4096;

/// At most a vector of a row's outputs: where it begins in the image and in the result, and its lanes.
#[derive(Clone, Copy)]
struct Run {
    x: usize,
    dy: usize,
    len: usize,
}

impl Conv {
    pub(super) fn has_few_outputs<T: Real>(&self) -> bool {
        let (width, lanes) = (self.y.space[2], self.cpu.vector_len::<T>());
        self.cpu.instruction_set() == InstructionSet::Avx512
            && self.y.plane_len() > 0
            && self.y.channels.next_multiple_of(OUTPUTS) * width.div_ceil(lanes) <= width
            && self.y.channels * self.y.weight_stride <= MAX_WEIGHT
    }

    pub(super) fn weight_gradient_by_dots<T: Real>(&self, x: &[T], dy: &[T]) -> Result<Buffer<T>> {
        let Self { cpu, batch, groups, .. } = *self;
        let (outputs, plane, width) = (self.y.channels, self.y.plane_len(), self.y.space[2]);
        let (len, lanes) = (outputs * self.y.weight_stride, cpu.vector_len::<T>());
        let grid = self.grid(&self.forward_sweeps(), self.x)?;
        let image = grid.lay_out(cpu, x, batch * groups * self.x.channels)?;
        let taps = grid.tap_starts(self.x.channels);
        let mut runs = Vec::new();
        for row in (0..plane).step_by(width) {
            let x = grid.position(row);
            runs.extend(pieces(0..width, lanes).map(|run| Run {
                x: x + run.start,
                dy: row + run.start,
                len: run.len(),
            }));
        }
        let blocks = runs.len().div_ceil(BLOCK_RUNS);
        let most = MAX_PARTIAL_ELEMENTS / (groups * len);
        let parts = most.min(batch * blocks / MIN_BLOCKS).clamp(1, MAX_PARTIAL_SUMS);

        let mut totals = Buffer::<f64>::zeros(parts * groups * len)?;
        let grain = GRAIN_PRODUCTS / (len * plane).saturating_mul(batch).div_ceil(parts);
        for_each_chunk(&mut totals, len, grain, |units, totals| {
            let mut sums = Buffer::scratch(len * lanes);
            for (unit, totals) in units.zip(totals.chunks_exact_mut(len)) {
                let [start, end] =
                    [0, 1].map(|next| (unit / groups + next) * batch * blocks / parts);
                for shares in pieces(start..end, REDUCTION_FAN) {
                    sums.fill(T::ZERO);
                    vectorized!(cpu, Needs::Avx512, |simd| {
                        for share in shares {
                            let index = share / blocks * groups + unit % groups;
                            let x = &image[index * self.x.channels * grid.channel_len..];
                            let dy = &dy[index * outputs * plane..][..outputs * plane];
                            let runs = &runs[piece(share % blocks, runs.len(), BLOCK_RUNS)];
                            add_block(simd, (x, &taps), (dy, plane), runs, &mut sums);
                        }
                        for (total, sums) in totals.iter_mut().zip(sums.chunks_exact(lanes)) {
                            *total += sum_across(simd, sums);
                        }
                    });
                }
            }
        });
        let mut out = Buffer::new(groups * len)?;
        for (index, out) in out.iter_mut().enumerate() {
            *out = T::from_f64(totals[index..].iter().step_by(groups * len).sum());
        }
        Ok(out)
    }
}

#[inline(always)]
fn sum_across<S: Simd, T: Real>(simd: S, sums: &[T]) -> f64 {
    Vector::<S, T>::from_slice(simd, sums).reduce_sum().to_f64()
}

/// Adds to `sums`, which is `[outputs, taps, lanes]`. The runs ascend. A tile at an edge repeats the last
/// output or tap, and drops those sums.
#[inline(always)]
fn add_block<S: Simd, T: Real>(
    simd: S,
    (x, taps): (&[T], &[usize]),
    (dy, plane): (&[T], usize),
    runs: &[Run],
    sums: &mut [T],
) {
    let (lanes, outputs, last) = (Vector::<S, T>::LEN, dy.len() / plane, runs[runs.len() - 1]);
    check_end(last.dy + last.len, plane);
    for own in pieces(0..outputs, OUTPUTS) {
        let mut planes = [dy.as_ptr(); OUTPUTS];
        for (i, start) in planes.iter_mut().enumerate() {
            *start = dy[(own.start + i).min(outputs - 1) * plane..].as_ptr();
        }
        for tile_taps in pieces(0..taps.len(), TAPS) {
            let mut starts = [x.as_ptr(); TAPS];
            for (j, start) in starts.iter_mut().enumerate() {
                let tap = taps[(tile_taps.start + j).min(taps.len() - 1)];
                *start = x[tap..][..last.x + last.len].as_ptr();
            }
            // SAFETY: each plane and each tap was checked to the end of the last run.
            let tile = unsafe { dots::<S, T>(simd, planes, starts, runs) };
            // Fixed indices keep the tile in registers.
            for (i, dots) in tile.iter().enumerate() {
                for (j, &dot) in dots.iter().enumerate() {
                    if i < own.len() && j < tile_taps.len() {
                        let index = (own.start + i) * taps.len() + tile_taps.start + j;
                        let sum = &mut sums[index * lanes..][..lanes];
                        (Vector::<S, T>::from_slice(simd, sum) + dot).store_slice(sum);
                    }
                }
            }
        }
    }
}

/// # Safety
///
/// Each run must lie within the memory that follows each pointer.
#[inline(always)]
unsafe fn dots<S: Simd, T: Real>(
    simd: S,
    planes: [*const T; OUTPUTS],
    taps: [*const T; TAPS],
    runs: &[Run],
) -> [[Vector<S, T>; TAPS]; OUTPUTS] {
    let zero = Vector::<S, T>::splat(simd, T::ZERO);
    let mut sums = [[zero; TAPS]; OUTPUTS];
    for run in runs {
        // Masking both factors keeps an infinity beyond the row out of the sum.
        let (mask, mut dy) = (((1_u32 << run.len) - 1) as u16, [zero; OUTPUTS]);
        for i in 0..OUTPUTS {
            // SAFETY: the caller checked it.
            dy[i] = unsafe { Vector::<S, T>::from_masked(simd, planes[i].add(run.dy), mask) };
        }
        for j in 0..TAPS {
            // SAFETY: as above.
            let x = unsafe { Vector::<S, T>::from_masked(simd, taps[j].add(run.x), mask) };
            for i in 0..OUTPUTS {
                sums[i][j] = x.mul_add(dy[i], sums[i][j]);
            }
        }
    }
    sums
}
