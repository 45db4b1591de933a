//! Strided convolutions of a moderate number of channels, and their gradients in the input.
//!
//! With positions along the vectors, a stride splits the image into small phases, each of which wastes lanes
//! and is moved on its own. With the channels along the vectors, a stride is only a longer step, and all
//! phases share one interleaved copy.

#![allow(unsafe_code)]

use super::bands::{Band, Bands, Phase, STRIP};
use super::filters::for_each_filter_block;
use super::grid::Sweep;
use super::{Conv, Side};
use crate::cpu::bounds::{check_end, strided};
use crate::cpu::epilogue::Epilogue;
use crate::cpu::interleave::deinterleave;
use crate::cpu::parallel::for_each_range;
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Shared;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{InstructionSet, Needs, vectorized};
use crate::cpu::tuning::{BAND_VECTORS, GRAIN_PRODUCTS, STRIP_DEPTH};
use crate::error::Result;
use crate::memory::buffer::Buffer;

/// The most strips in a register tile.
const MAX_STRIPS: usize = 2;

/// A larger weight would leave the L2 cache.
const MAX_WEIGHT: usize = 1 << 17;

/// Fewer bands would leave threads idle, and not pay for packing the weight.
const MIN_BANDS: usize = 4;

pub(super) struct Strided<'a> {
    conv: &'a Conv,
    from: Side,
    to: Side,
    bands: Bands,
    lanes: usize,
}

impl<'a> Strided<'a> {
    /// `None` unless this is the fastest way.
    pub fn new<T: Real>(
        conv: &'a Conv,
        [from, to]: [Side; 2],
        sweeps: impl FnOnce() -> [Vec<Sweep>; 3],
    ) -> Option<Self> {
        let (lanes, taps) = (conv.cpu.vector_len::<T>(), conv.x.weight_stride);
        let fills = |len: usize, multiple: usize| 4 * len >= 3 * len.next_multiple_of(multiple);
        let suits =
            matches!(conv.cpu.instruction_set(), InstructionSet::Avx2 | InstructionSet::Avx512)
                && conv.groups == 1
                && conv.axes[2].stride > 1
                && conv.axes.iter().all(|axis| axis.stride <= axis.kernel)
                && conv.len(from) > 0
                && conv.len(to) > 0
                && 2 * from.channels >= lanes
                && fills(to.channels, lanes)
                && fills(conv.y.space[2], STRIP)
                && from.channels * taps <= 2 * STRIP_DEPTH
                && conv.y.channels * conv.y.weight_stride <= MAX_WEIGHT;
        let (kernel, blocks) = (conv.axes.map(|axis| axis.kernel), from.channels.div_ceil(lanes));
        let size = [lanes, BAND_VECTORS / blocks.max(1)];
        let bands = Bands::new(&suits.then(sweeps)?, kernel, [from.space, to.space], size)?;
        let is_small = bands.scratch_lens()[0] <= 4 * BAND_VECTORS * lanes;
        (is_small && conv.batch * bands.count() >= MIN_BANDS).then_some(Self {
            conv,
            from,
            to,
            bands,
            lanes,
        })
    }

    pub fn correlate<T: Real>(
        &self,
        source: &[T],
        weight: &[T],
        out: &mut [T],
        epilogue: Epilogue<T>,
    ) -> Result<()> {
        let Self { conv: &Conv { cpu, batch, .. }, from, to, lanes, .. } = *self;
        let ((bias, activation), [copy_len, sums_len]) =
            (epilogue.split(), self.bands.scratch_lens());
        let (weights, biases) = self.packed(weight, bias)?;
        let (out, work) = (Shared::new(out), sums_len / lanes * weight.len());
        for_each_range(self.bands.count() * batch, GRAIN_PRODUCTS / work, |units| {
            let mut copy = Buffer::scratch(from.channels.div_ceil(lanes) * copy_len);
            let mut sums = Buffer::scratch(to.channels.div_ceil(lanes) * sums_len);
            let (mut finisher, mut last) = (activation.finisher(cpu), None::<Band>);
            for unit in units {
                // One band's padding serves all the samples.
                let band = last.take().filter(|band| band.index == unit / batch);
                let band = last.insert(band.unwrap_or_else(|| {
                    copy.fill(T::ZERO);
                    self.bands.band(unit / batch)
                }));
                let (sample, len) = (unit % batch, band.outputs.len());
                for (channels, copy) in
                    pieces(0..from.channels, lanes).zip(copy.chunks_mut(copy_len))
                {
                    let start =
                        |lane| (sample * from.channels + channels.start + lane) * from.plane_len();
                    band.read(cpu, source, channels.len(), start, copy);
                }
                let sums = &mut sums[..to.channels.div_ceil(lanes) * len * lanes];
                for phase in &band.phases {
                    self.sweep(phase, &copy, [&weights, &biases], sums);
                }
                finisher.iter_mut().for_each(|finisher| finisher.activate(sums));
                for (channels, sums) in pieces(0..to.channels, lanes).zip(sums.chunks(len * lanes))
                {
                    let first = (sample * to.channels + channels.start) * to.plane_len()
                        + band.outputs.start;
                    // SAFETY: each band of each sample belongs to one unit.
                    deinterleave(cpu, sums, &mut unsafe {
                        out.block(first, [channels.len(), len], to.plane_len())
                    });
                }
            }
        });
        Ok(())
    }

    /// The weight as `[blocks of outputs, inputs, taps, lanes]`, and the bias in whole vectors.
    fn packed<T: Real>(&self, weight: &[T], bias: Option<&[T]>) -> Result<(Buffer<T>, Buffer<T>)> {
        let (blocks, filter_len) =
            (self.to.channels.div_ceil(self.lanes), self.conv.x.weight_stride * self.lanes);
        let mut weights = Buffer::new(blocks * self.from.channels * filter_len)?;
        for_each_filter_block(self.conv, self.from, weight, |block, inputs, filters| {
            weights[(block * self.from.channels + inputs.start) * filter_len..][..filters.len()]
                .copy_from_slice(filters);
        });
        // Adding −0 changes nothing.
        let mut biases = Buffer::new(blocks * self.lanes)?;
        biases.fill(-T::ZERO);
        biases.iter_mut().zip(bias.unwrap_or_default()).for_each(|(out, &bias)| *out = bias);
        Ok((weights, biases))
    }

    /// Computes a phase's outputs in `out`, which is `[blocks, outputs, lanes]`.
    fn sweep<T: Real>(
        &self,
        phase: &Phase,
        copy: &[T],
        [weights, biases]: [&[T]; 2],
        out: &mut [T],
    ) {
        let (cpu, lanes, blocks) = (self.conv.cpu, self.lanes, biases.len() / self.lanes);
        let (weights_len, out_len, mut block) = (weights.len() / blocks, out.len() / blocks, 0);
        let most = if cpu.instruction_set() == InstructionSet::Avx512 { 3 } else { 2 };
        while block < blocks {
            let count = if blocks - block == 4 { 2 } else { (blocks - block).min(most) };
            let factors =
                [&weights[block * weights_len..][..count * weights_len], &biases[block * lanes..]];
            let out = &mut out[block * out_len..][..count * out_len];
            match count {
                1 => vectorized!(cpu, |simd| self
                    .sweep_blocks::<_, T, 1>(simd, phase, copy, factors, out)),
                2 => vectorized!(cpu, |simd| self
                    .sweep_blocks::<_, T, 2>(simd, phase, copy, factors, out)),
                _ => vectorized!(cpu, Needs::Avx512, |simd| self
                    .sweep_blocks::<_, T, 3>(simd, phase, copy, factors, out)),
            }
            block += count;
        }
    }

    #[inline(always)]
    fn sweep_blocks<S: Simd, T: Real, const BLOCKS: usize>(
        &self,
        simd: S,
        phase: &Phase,
        copy: &[T],
        [weights, biases]: [&[T]; 2],
        out: &mut [T],
    ) {
        if const { size_of::<Vector<S, T>>() < 32 } {
            unreachable!("this kernel needs AVX2 or AVX-512");
        }
        let (lanes, inputs, taps) =
            (Vector::<S, T>::LEN, self.from.channels, self.conv.x.weight_stride);
        let (copy_len, weights_len, out_len) =
            (copy.len() / inputs.div_ceil(lanes), inputs * taps * lanes, out.len() / BLOCKS);
        let reach = phase.strip_windows.largest().saturating_add(phase.tap_offsets.largest());
        check_end(strided((STRIP - 1) * phase.steps[0] + 1, lanes, reach), copy_len);
        assert!(weights.len() == BLOCKS * weights_len && phase.taps.iter().all(|&tap| tap < taps));
        let zero = Vector::<S, T>::splat(simd, T::ZERO);
        // Only AVX-512 has the registers for two strips of several blocks.
        let count = if size_of::<Vector<S, T>>() == 64 || BLOCKS == 1 { MAX_STRIPS } else { 1 };
        for (windows, strips) in phase.strip_windows.chunks(count).zip(phase.strips.chunks(count)) {
            if strips[0].target >= out_len {
                break;
            }
            let mut starts = [copy.as_ptr(); MAX_STRIPS * STRIP];
            for (index, start) in starts.iter_mut().enumerate() {
                let window = windows[(index / STRIP).min(windows.len() - 1)];
                *start = start.wrapping_add(window + index % STRIP * phase.steps[0] * lanes);
            }
            let mut sums = [[zero; BLOCKS]; MAX_STRIPS * STRIP];
            for (block, channels) in pieces(0..inputs, lanes).enumerate() {
                for (&tap, &offset) in phase.taps.iter().zip(&*phase.tap_offsets) {
                    let mut weight =
                        weights.as_ptr().wrapping_add((channels.start * taps + tap) * lanes);
                    let first = block * copy_len + offset;
                    for at in first..first + channels.len() {
                        let mut factors = [zero; BLOCKS];
                        for (block, factor) in factors.iter_mut().enumerate() {
                            // SAFETY: the taps and the weight's length were checked above.
                            let values = unsafe {
                                std::slice::from_raw_parts(weight.add(block * weights_len), lanes)
                            };
                            *factor = Vector::<S, T>::from_slice(simd, values);
                        }
                        for (sums, start) in sums[..count * STRIP].iter_mut().zip(starts) {
                            // SAFETY: so was the last tap of the last strip's last window.
                            let value = Vector::<S, T>::splat(simd, unsafe { *start.add(at) });
                            for (sum, factor) in sums.iter_mut().zip(factors) {
                                *sum = value.mul_add(factor, *sum);
                            }
                        }
                        weight = weight.wrapping_add(taps * lanes);
                    }
                }
            }
            for (index, sums) in sums.into_iter().enumerate().take(count * STRIP) {
                let strip = strips.get(index / STRIP).filter(|strip| index % STRIP < strip.len);
                let target =
                    strip.map(|strip| strip.target + index % STRIP * phase.steps[1] * lanes);
                let Some(target) = target.filter(|&target| target < out_len) else { continue };
                for (block, sum) in sums.into_iter().enumerate() {
                    let bias = Vector::<S, T>::from_slice(simd, &biases[block * lanes..][..lanes]);
                    (sum + bias).store_slice(&mut out[block * out_len + target..][..lanes]);
                }
            }
        }
    }
}
