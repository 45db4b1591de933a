//! A depthwise convolution's gradient in its weight.

#![allow(unsafe_code)]

use super::Depthwise;
use crate::cpu::bounds::check_end;
use crate::cpu::conv::bands::{Band, Phase};
use crate::cpu::interleave::{Offsets, Runs, interleave};
use crate::cpu::long_sum::sum_in_pieces;
use crate::cpu::parallel::for_each_chunk;
use crate::cpu::ranges::piece;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::vectorized;
use crate::cpu::tuning::{GRAIN_ELEMENTS, MAX_PARTIAL_SUMS, REDUCTION_FAN};
use crate::error::Result;
use crate::memory::buffer::Buffer;

/// The taps that are summed together, which hides the latency of a multiply-add.
const TILE: usize = 9;

/// The outputs that are summed in registers. Their windows stay in the L1 cache for the next taps.
const DEPTH: usize = 128;

impl Depthwise<'_> {
    pub fn weight_gradient<T: Real>(&self, x: &[T], dy: &[T]) -> Result<Buffer<T>> {
        let (cpu, lanes, taps) = (self.conv.cpu, self.lanes, self.taps());
        let (blocks, lens) = (self.planes().div_ceil(lanes), self.bands.scratch_lens());
        let classes = self.classes();
        let fewest_shares = self.bands.count() * (blocks / classes);
        let parts = (2 * MAX_PARTIAL_SUMS).div_ceil(classes).min(fewest_shares);
        let (part_len, in_order) = (taps * lanes, Offsets::from_iter((0..lens[1]).step_by(lanes)));
        let work = (lens[1] * taps.div_ceil(lanes)).saturating_mul(fewest_shares / parts);

        let mut sums = Buffer::<T>::new(classes * parts * part_len)?;
        for_each_chunk(&mut sums, part_len, GRAIN_ELEMENTS / work, |units, sums| {
            let ([mut copy, mut factors], mut last) = (lens.map(Buffer::scratch), None::<Band>);
            for (unit, sums) in units.zip(sums.chunks_exact_mut(part_len)) {
                let (class, part) = (unit / parts, unit % parts);
                let members = (blocks - class).div_ceil(classes);
                let shares = self.bands.count() * members;
                let own = part * shares / parts..(part + 1) * shares / parts;
                let sums = &mut Block::new(sums, [1, part_len], part_len);
                sum_in_pieces(own, REDUCTION_FAN, sums, |shares, sums| {
                    let sums = sums.row(0);
                    sums.fill(T::ZERO);
                    for share in shares {
                        let band = last.take().filter(|band| band.index == share / members);
                        let band = last.insert(band.unwrap_or_else(|| {
                            copy.fill(T::ZERO);
                            self.bands.band(share / members)
                        }));
                        let planes = piece(class + share % members * classes, self.planes(), lanes);
                        let start = |lane| self.source_start(planes.start + lane);
                        band.read(cpu, x, planes.len(), start, &mut copy);
                        let (first, len) = (band.outputs.start, band.outputs.len());
                        let start = |lane| (planes.start + lane) * self.to.plane_len() + first;
                        let runs = Runs::new(dy, planes.len(), len, start);
                        interleave(cpu, &runs, &in_order, &mut factors);
                        let (phase, factors) = (band.phases[0], &factors[..len * lanes]);
                        vectorized!(cpu, |simd| add_products(simd, phase, &copy, factors, sums));
                    }
                });
            }
        });
        self.by_channel(&sums, parts)
    }

    /// From `[classes, parts, taps, lanes]` to `[channels, taps]`.
    fn by_channel<T: Real>(&self, sums: &[T], parts: usize) -> Result<Buffer<T>> {
        let (lanes, channels, taps) = (self.lanes, self.channels(), self.taps());
        let pitch = channels + lanes;
        let mut totals = Buffer::<f64>::zeros(taps * pitch)?;
        for (unit, sums) in sums.chunks_exact(taps * lanes).enumerate() {
            let first = unit / parts * lanes % channels;
            for (totals, sums) in totals.chunks_exact_mut(pitch).zip(sums.chunks_exact(lanes)) {
                totals[first..].iter_mut().zip(sums).for_each(|(total, &x)| *total += x.to_f64());
            }
        }
        let mut out = Buffer::new(channels * taps)?;
        for (tap, totals) in totals.chunks_exact_mut(pitch).enumerate() {
            (channels..pitch).rev().for_each(|index| totals[index - channels] += totals[index]);
            for (out, &total) in out.chunks_exact_mut(taps).zip(&*totals) {
                out[tap] = T::from_f64(total);
            }
        }
        Ok(out)
    }
}

/// Adds to each tap's vector the products of `dy` with what that tap reads.
#[inline(always)]
fn add_products<S: Simd, T: Real>(simd: S, phase: &Phase, copy: &[T], dy: &[T], out: &mut [T]) {
    let lanes = Vector::<S, T>::LEN;
    let reach = phase.windows.largest().saturating_add(phase.tap_offsets.largest());
    check_end(reach.saturating_add(lanes), copy.len());
    for (windows, dy) in phase.windows.chunks(DEPTH).zip(dy.chunks(DEPTH * lanes)) {
        for (taps, out) in phase.tap_offsets.chunks(TILE).zip(out.chunks_mut(TILE * lanes)) {
            let mut starts = [copy.as_ptr(); TILE];
            for (index, start) in starts.iter_mut().enumerate() {
                *start = start.wrapping_add(taps[index.min(taps.len() - 1)]);
            }
            let mut sums = [Vector::<S, T>::splat(simd, T::ZERO); TILE];
            for (&window, dy) in windows.iter().zip(dy.chunks_exact(lanes)) {
                let dy = Vector::<S, T>::from_slice(simd, dy);
                for (sum, start) in sums.iter_mut().zip(starts) {
                    // SAFETY: the last window's last tap was checked above.
                    let values = unsafe { std::slice::from_raw_parts(start.add(window), lanes) };
                    *sum = dy.mul_add(Vector::<S, T>::from_slice(simd, values), *sum);
                }
            }
            for (index, sum) in sums.into_iter().enumerate() {
                if let Some(out) = out.get_mut(index * lanes..(index + 1) * lanes) {
                    (sum + Vector::<S, T>::from_slice(simd, out)).store_slice(out);
                }
            }
        }
    }
}
