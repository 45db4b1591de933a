//! The depthwise convolution itself, which also gives the gradient in its input.

#![allow(unsafe_code)]

use super::Depthwise;
use crate::cpu::bounds::{check_end, strided};
use crate::cpu::conv::bands::{Band, Phase, STRIP, Strip};
use crate::cpu::epilogue::Epilogue;
use crate::cpu::interleave::{Offsets, Runs, deinterleave, interleave};
use crate::cpu::parallel::for_each_range;
use crate::cpu::ranges::piece;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Shared;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::vectorized;
use crate::cpu::tuning::GRAIN_ELEMENTS;
use crate::error::Result;
use crate::memory::buffer::Buffer;

/// The strips that are summed together, which hides the latency of a multiply-add.
const STRIPS: usize = 2;

/// What is added to each sum before it is stored.
#[derive(Clone, Copy)]
enum Addend<'a, T> {
    Nothing,
    Bias(&'a [T]),
    Earlier,
}

impl Depthwise<'_> {
    pub fn correlate<T: Real>(
        &self,
        source: &[T],
        weight: &[T],
        out: &mut [T],
        epilogue: Epilogue<T>,
    ) -> Result<()> {
        let (cpu, lanes, plane_len) = (self.conv.cpu, self.lanes, self.to.plane_len());
        let (bias, activation) = epilogue.split();
        let (weights, bias) = (self.by_lane(weight)?, bias.map(|b| self.by_lane(b)).transpose()?);
        let (blocks, lens) = (self.planes().div_ceil(lanes), self.bands.scratch_lens());
        let out = Shared::new(out);
        let terms = self.from.channels * self.taps();
        let grain = GRAIN_ELEMENTS / (lens[1] * self.from.channels * self.taps().div_ceil(lanes));
        for_each_range(self.bands.count() * blocks, grain, |units| {
            let [mut copy, mut sums] = lens.map(Buffer::<T>::scratch);
            let (mut finisher, mut last) = (activation.finisher(cpu), None::<Band>);
            for unit in units {
                // One band's padding serves all the planes.
                let band = last.take().filter(|band| band.index == unit / blocks);
                let band = last.insert(band.unwrap_or_else(|| {
                    copy.fill(T::ZERO);
                    self.bands.band(unit / blocks)
                }));
                let planes = piece(unit % blocks, self.planes(), lanes);
                let (class, len) = (unit % blocks % self.classes(), band.outputs.len());
                let first = planes.start * plane_len + band.outputs.start;
                let sums = &mut sums[..len * lanes];
                for input in 0..self.from.channels {
                    let skipped = input * self.from.plane_len();
                    let start = |lane| self.source_start(planes.start + lane) + skipped;
                    band.read(cpu, source, planes.len(), start, &mut copy);
                    let addend = match &bias {
                        Some(bias) => Addend::Bias(&bias[class * lanes..][..lanes]),
                        None if input > 0 => Addend::Earlier,
                        None => Addend::Nothing,
                    };
                    let weights = &weights[(class * terms + input * self.taps()) * lanes..]
                        [..self.taps() * lanes];
                    vectorized!(cpu, |simd| for phase in &band.phases {
                        let sweep = Sweep { simd, phase, copy: &copy, weights, addend };
                        match (phase.steps[0], phase.neighbours) {
                            (1, count) if count % 7 == 0 => sweep.run::<7, 1>(sums),
                            (1, count) if count % 5 == 0 => sweep.run::<5, 1>(sums),
                            (1, count) if count % 3 == 0 => sweep.run::<3, 1>(sums),
                            (2, count) if count % 3 == 0 => sweep.run::<3, 2>(sums),
                            _ => sweep.run::<1, 0>(sums),
                        }
                    });
                }
                if let Some(finisher) = &mut finisher {
                    finisher.activate(sums);
                }
                // SAFETY: each band of each plane belongs to one unit.
                let mut block = unsafe { out.block(first, [planes.len(), len], plane_len) };
                deinterleave(cpu, sums, &mut block);
            }
        });
        Ok(())
    }

    /// From `[channels, terms]` to `[classes, terms, lanes]`. The channels go round, as the planes do.
    fn by_lane<T: Real>(&self, values: &[T]) -> Result<Buffer<T>> {
        let (lanes, channels) = (self.lanes, self.channels());
        let terms = values.len() / channels;
        let in_order = Offsets::from_iter((0..terms).map(|term| term * lanes));
        let mut table = Buffer::aligned(self.classes() * terms * lanes)?;
        for (class, out) in table.chunks_exact_mut(terms * lanes).enumerate() {
            let runs =
                Runs::new(values, lanes, terms, |lane| (class * lanes + lane) % channels * terms);
            interleave(self.conv.cpu, &runs, &in_order, out);
        }
        Ok(table)
    }
}

/// One phase's sums over a band's copy.
struct Sweep<'a, S, T> {
    simd: S,
    phase: &'a Phase,
    copy: &'a [T],
    weights: &'a [T],
    addend: Addend<'a, T>,
}

impl<S: Simd, T: Real> Sweep<'_, S, T> {
    /// Computes those outputs that `out` has room for. `TAPS` neighbours share their loads, for which the
    /// windows' step must be the constant `STEP`. A single tap takes any step.
    #[inline(always)]
    fn run<const TAPS: usize, const STEP: usize>(&self, out: &mut [T]) {
        let (&Self { simd, phase, copy, weights, .. }, lanes) = (self, Vector::<S, T>::LEN);
        let step = if TAPS == 1 { phase.steps[0] } else { STEP };
        let (offsets, taps) =
            (phase.tap_offsets.as_chunks::<TAPS>().0, phase.taps.as_chunks::<TAPS>().0);
        let reach = phase.strip_windows.largest().saturating_add(phase.tap_offsets.largest());
        check_end(strided((STRIP - 1) * step + 1, lanes, reach), copy.len());
        assert!(offsets.iter().all(|run| run[TAPS - 1] == run[0] + (TAPS - 1) * lanes));
        assert!(phase.taps.iter().all(|&tap| tap < weights.len() / lanes));
        for (windows, strips) in phase.strip_windows.chunks(STRIPS).zip(phase.strips.chunks(STRIPS))
        {
            if strips[0].target >= out.len() {
                break;
            }
            let windows = [windows[0], windows[windows.len() - 1]];
            let mut sums = [[Vector::<S, T>::splat(simd, T::ZERO); STRIP]; STRIPS];
            for (offsets, taps) in offsets.iter().zip(taps) {
                for (index, &tap) in taps.iter().enumerate() {
                    // SAFETY: the taps were checked above.
                    let weight = unsafe { weights.get_unchecked(tap * lanes..(tap + 1) * lanes) };
                    let weight = Vector::<S, T>::from_slice(simd, weight);
                    for (sums, window) in sums.iter_mut().zip(windows) {
                        for (output, sum) in sums.iter_mut().enumerate() {
                            let start = window + offsets[0] + (output * step + index) * lanes;
                            // SAFETY: so was the last tap of the last strip's last window.
                            let values = unsafe { copy.get_unchecked(start..start + lanes) };
                            *sum = weight.mul_add(Vector::<S, T>::from_slice(simd, values), *sum);
                        }
                    }
                }
            }
            for (index, sums) in sums.into_iter().enumerate() {
                if let Some(&strip) = strips.get(index) {
                    self.store(sums, strip, out);
                }
            }
        }
    }

    #[inline(always)]
    fn store(&self, sums: [Vector<S, T>; STRIP], strip: Strip, out: &mut [T]) {
        let lanes = Vector::<S, T>::LEN;
        for (index, sum) in sums.into_iter().enumerate() {
            let target = strip.target + index * self.phase.steps[1] * lanes;
            if index < strip.len && target < out.len() {
                let out = &mut out[target..][..lanes];
                match self.addend {
                    Addend::Nothing => sum,
                    Addend::Bias(bias) => {
                        sum + Vector::<S, T>::from_slice(self.simd, &bias[..lanes])
                    }
                    Addend::Earlier => sum + Vector::<S, T>::from_slice(self.simd, out),
                }
                .store_slice(out);
            }
        }
    }
}
