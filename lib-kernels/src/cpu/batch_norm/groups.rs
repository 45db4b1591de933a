//! Sums over each channel of `[batch, channels, plane]`, and maps with a coefficient for each, on a few
//! channels at a time.
//!
//! A long plane shares one coefficient, and is summed in registers. Short planes would leave the vectors
//! partly empty, so each of their elements is a column, with its own copy of the coefficients and sums.

#![allow(unsafe_code)]

use std::ops::Range;

use super::runs::{add_to_columns, map, sum_few, sum_plane};
use crate::cpu::parallel::{for_each_chunk, for_each_range};
use crate::cpu::ranges::piece;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Shared;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, vectorized};
use crate::cpu::tuning::{BLOCK, GRAIN_ELEMENTS, LONG_PLANE, LONG_ROW, MAX_LANES, REDUCTION_FAN};
use crate::memory::buffer::Buffer;

/// The elements that a group aims at. They stay in the L2 cache from one pass to the next.
const GROUP_ELEMENTS: usize = 2 * GRAIN_ELEMENTS;

/// A larger group leaves that cache anyway, so threads share each of its passes.
const MAX_SERIAL_ELEMENTS: usize = 8 * GRAIN_ELEMENTS;

/// The most elements of a plane that are summed in registers.
const MAX_RUN: usize = 2 * BLOCK;

/// The runs that make one partial sum.
const PART_RUNS: usize = 2 * REDUCTION_FAN;

#[derive(Clone, Copy)]
pub struct Groups {
    cpu: Cpu,
    batch: usize,
    channels: usize,
    plane: usize,
    /// The channels in each but the last.
    size: usize,
}

impl Groups {
    /// The shape is not empty.
    pub fn new(cpu: Cpu, shape: &[usize]) -> Self {
        let (batch, channels, plane) = (shape[0], shape[1], shape[2..].iter().product::<usize>());
        let width = (GROUP_ELEMENTS / batch).clamp(LONG_ROW, BLOCK);
        let size = match plane {
            LONG_PLANE.. => (width / plane).max(1),
            _ => (width / plane).next_multiple_of(MAX_LANES >> plane.trailing_zeros().min(4)),
        };
        Self { cpu, batch, channels, plane, size: size.min(channels) }
    }

    /// Runs `work` on each group, which gives it two results for each of its channels to fill.
    pub fn for_each<T: Real>(self, results: &mut [T], work: impl Fn(&Group, &mut [[T; 2]]) + Sync) {
        let len = self.batch * self.size * self.plane;
        let is_shared = len > MAX_SERIAL_ELEMENTS;
        let grain = if is_shared { usize::MAX } else { GRAIN_ELEMENTS / len };
        for_each_chunk(results.as_chunks_mut().0, self.size, grain, |units, results| {
            for (unit, results) in units.zip(results.chunks_mut(self.size)) {
                let channels = piece(unit, self.channels, self.size);
                work(&Group::new(self, channels, is_shared), results);
            }
        });
    }
}

/// Some channels of all samples, as runs of consecutive elements.
pub struct Group {
    all: Groups,
    pub channels: Range<usize>,
    is_shared: bool,
    /// The runs lie in rows of `row_len` elements, which begin `row_stride` apart.
    row_len: usize,
    row_stride: usize,
    runs_in_row: usize,
    runs: usize,
    run_len: usize,
    /// From an element to one that is used a little later.
    ahead: usize,
}

impl Group {
    fn new(all: Groups, channels: Range<usize>, is_shared: bool) -> Self {
        let width = channels.len() * all.plane;
        let (mut rows, mut row_len, mut run_len) = (all.batch, width, width.min(MAX_RUN));
        // Samples of a few numbers are taken several at a time.
        if all.plane < LONG_PLANE && channels.len() == all.channels && width < LONG_ROW {
            (rows, row_len, run_len) = (1, all.batch * width, LONG_ROW.div_ceil(width) * width);
        }
        let (row_stride, runs_in_row) = (all.channels * all.plane, row_len.div_ceil(run_len));
        let runs = rows * runs_in_row;
        let ahead = if runs_in_row == 1 { BLOCK.div_ceil(row_len) * row_stride } else { BLOCK / 2 };
        Self { all, channels, is_shared, row_len, row_stride, runs_in_row, runs, run_len, ahead }
    }

    /// The elements of each channel.
    pub fn count(&self) -> f64 {
        (self.all.batch * self.all.plane) as f64
    }

    fn has_columns(&self) -> bool {
        self.all.plane < LONG_PLANE
    }

    #[inline(always)]
    fn run(&self, index: usize) -> Range<usize> {
        let (row, within) = match self.runs_in_row {
            1 => (index, 0..self.row_len),
            count => (index / count, piece(index % count, self.row_len, self.run_len)),
        };
        let start = row * self.row_stride + self.channels.start * self.all.plane;
        start + within.start..start + within.end
    }

    fn grain(&self, runs: usize) -> usize {
        if self.is_shared { GRAIN_ELEMENTS / (runs * self.run_len) } else { usize::MAX }
    }

    /// A value for each of the group's channels, as the kernels read it.
    pub fn spread<T: Real>(&self, value: impl Fn(usize) -> T) -> Buffer<T> {
        let (channels, plane) = (self.channels.len(), self.all.plane);
        if !self.has_columns() {
            return Vec::from_iter((0..channels).map(value)).into();
        }
        let mut columns = Buffer::scratch(self.run_len + LONG_PLANE);
        for sample in (0..self.run_len).step_by(channels * plane) {
            let columns = &mut columns[sample..];
            // A fill of a fixed length is faster, and the next channel overwrites its excess.
            match plane {
                1 => (0..channels).for_each(|c| columns[c] = value(c)),
                _ => (0..channels).for_each(|c| {
                    let (value, columns) = (value(c), &mut columns[c * plane..]);
                    let (chunks, _) = columns.as_chunks_mut::<MAX_LANES>();
                    chunks[..plane.div_ceil(MAX_LANES)].fill([value; MAX_LANES]);
                }),
            }
        }
        columns
    }

    /// For each channel, Σa and Σa·(x − centre), where a is `dy`, or else x − centre.
    pub fn sums<T: Real>(&self, x: &[T], centres: &[T], dy: Option<&[T]>) -> Vec<[f64; 2]> {
        let (channels, parts) = (self.channels.len(), self.runs.div_ceil(PART_RUNS));
        let mut sums = vec![[0.0; 2]; parts * channels];
        for_each_chunk(&mut sums, channels, self.grain(PART_RUNS), |parts, sums| {
            for (part, sums) in parts.zip(sums.chunks_exact_mut(channels)) {
                let runs = piece(part, self.runs, PART_RUNS);
                vectorized!(self.all.cpu, |simd| match dy {
                    Some(dy) => self.add::<_, T, true>(simd, runs, [x, dy], centres, sums),
                    None => self.add::<_, T, false>(simd, runs, [x, x], centres, sums),
                });
            }
        });
        let (totals, others) = sums.split_at_mut(channels);
        for other in others.chunks_exact(channels) {
            let totals = totals.as_flattened_mut().iter_mut();
            totals.zip(other.as_flattened()).for_each(|(total, sum)| *total += sum);
        }
        sums.truncate(channels);
        sums
    }

    #[inline(always)]
    fn add<S: Simd, T: Real, const HAS_DY: bool>(
        &self,
        simd: S,
        runs: Range<usize>,
        [x, dy]: [&[T]; 2],
        centres: &[T],
        totals: &mut [[f64; 2]],
    ) {
        let (lanes, plane) = (Vector::<S, T>::LEN, self.all.plane);
        if !self.has_columns() {
            for index in runs {
                let run = self.run(index);
                let planes = x[run.clone()].chunks(plane).zip(dy[run].chunks(plane));
                for (((x, dy), &centre), totals) in planes.zip(centres).zip(&mut *totals) {
                    let sums = sum_plane::<S, T, HAS_DY>(simd, [x, dy], centre, self.ahead);
                    *totals = [totals[0] + sums[0].to_f64(), totals[1] + sums[1].to_f64()];
                }
            }
            return;
        }
        let width = self.run_len.next_multiple_of(lanes);
        let mut columns = Buffer::scratch(2 * width);
        columns.fill(T::ZERO);
        let (firsts, seconds) = columns.split_at_mut(width);
        for index in runs {
            let run = self.run(index);
            let inputs = [&x[run.clone()], &dy[run]];
            add_to_columns::<S, T, HAS_DY>(simd, inputs, centres, [firsts, seconds], self.ahead);
        }
        for (index, sums) in [firsts, seconds].into_iter().enumerate() {
            for sample in sums[..self.run_len].chunks_exact(totals.len() * plane) {
                for (totals, sums) in totals.iter_mut().zip(sample.chunks_exact(plane)) {
                    totals[index] += sum_few(simd, sums).to_f64();
                }
            }
        }
    }

    /// Writes (x − c₀)·c₁ + c₂ to the group's part of `out`, or with `dy` that plus `dy`, times c₃.
    pub fn map<T: Real>(&self, x: &[T], dy: Option<&[T]>, c: [&[T]; 4], out: &Shared<T>) {
        let cpu = self.all.cpu;
        for_each_range(self.runs, self.grain(1), |runs| {
            vectorized!(cpu, |simd| for index in runs {
                let run = self.run(index);
                // SAFETY: each run belongs to one task of one group.
                let (x, out) = (&x[run.clone()], unsafe { out.slice(run.clone()) });
                match dy {
                    Some(dy) => self.map_run::<_, T, true>(simd, [x, &dy[run]], c, out),
                    None => self.map_run::<_, T, false>(simd, [x, x], c, out),
                }
            });
        });
    }

    #[inline(always)]
    fn map_run<S: Simd, T: Real, const HAS_DY: bool>(
        &self,
        simd: S,
        [x, dy]: [&[T]; 2],
        c: [&[T]; 4],
        out: &mut [T],
    ) {
        if self.has_columns() {
            return map::<S, T, HAS_DY, true>(simd, [x, dy], c, out, self.ahead);
        }
        for (channel, out) in out.chunks_mut(self.all.plane).enumerate() {
            let start = channel * self.all.plane;
            let c = [&c[0][channel..], &c[1][channel..], &c[2][channel..], &c[3][channel..]];
            map::<S, T, HAS_DY, false>(simd, [&x[start..], &dy[start..]], c, out, self.ahead);
        }
    }
}
