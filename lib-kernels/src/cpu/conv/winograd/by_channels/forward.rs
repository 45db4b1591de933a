//! The convolution itself, which also gives the gradient in its input.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::product::{Blocked, multiply};
use super::{ByChannels, CHUNK};
use crate::cpu::conv::filters::for_each_filter_block;
use crate::cpu::conv::winograd::{Winograd, transforms};
use crate::cpu::epilogue::Epilogue;
use crate::cpu::interleave::deinterleave;
use crate::cpu::parallel::{for_each_chunk, for_each_range};
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Shared;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::vectorized;
use crate::cpu::tuning::GRAIN_ELEMENTS;
use crate::error::Result;
use crate::memory::buffer::Buffer;

impl ByChannels<'_> {
    /// Fills `out`, and tells whether it is right, which it is if every sum was finite.
    pub fn run<T: Real>(
        &self,
        source: &[T],
        weight: &[T],
        out: &mut [T],
        epilogue: Epilogue<T>,
    ) -> Result<bool> {
        let Self { ref winograd, ref patches } = *self;
        let Winograd { conv, from, to, lanes, .. } = *winograd;
        let (cpu, (bias, activation)) = (conv.cpu, epilogue.split());
        let layouts @ [inputs, outputs] = [from, to].map(|side| self.points(CHUNK, side));
        let (filters, layout) = self.filters(weight)?;
        let (out, is_finite) = (Shared::new(out), AtomicBool::new(true));
        for_each_range(conv.groups * patches.count(), 1, |units| {
            let [mut tiles, mut products] = layouts.map(|layout| Buffer::scratch(layout.len()));
            let mut copy = Buffer::scratch(inputs.blocks * patches.input_block);
            let mut results = Buffer::scratch(outputs.blocks * patches.output_block);
            let mut finisher = activation.finisher(cpu);
            copy.fill(T::ZERO);
            for unit in units {
                let (group, patch) =
                    (unit / patches.count(), patches.patch(winograd, unit % patches.count()));
                let filters = (&filters[group * layout.len()..], layout);
                let bias = bias.map(|bias| &bias[group * to.channels..][..to.channels]);
                patches.read(winograd, source, (group, &patch), &mut copy);
                for part in pieces(0..patch.tiles, CHUNK) {
                    patches.transform(winograd, &copy, part.clone(), (&mut tiles, inputs));
                    let size = [part.len(), from.channels];
                    multiply::<T, false>(
                        cpu,
                        [(&tiles, inputs), filters],
                        (&mut products, outputs),
                        size,
                    );
                    let (products, targets) = ((&products[..], outputs), &patches.targets[part]);
                    if !vectorized!(cpu, |simd| transform_outputs(
                        simd,
                        products,
                        bias,
                        targets,
                        &mut results
                    )) {
                        return is_finite.store(false, Relaxed);
                    }
                }
                let blocks =
                    pieces(0..to.channels, lanes).zip(results.chunks_mut(patches.output_block));
                for (channels, results) in blocks {
                    for (sample, results) in
                        patch.samples.clone().zip(results.chunks_mut(patches.output_sample))
                    {
                        let size @ [_, len] = [channels.len(), patch.outputs.len()];
                        finisher
                            .iter_mut()
                            .for_each(|finisher| finisher.activate(&mut results[..len * lanes]));
                        let plane = (sample * conv.groups + group) * to.channels + channels.start;
                        let first = plane * to.plane_len() + patch.outputs.start;
                        // SAFETY: each patch of each group belongs to one unit.
                        deinterleave(cpu, results, &mut unsafe {
                            out.block(first, size, to.plane_len())
                        });
                    }
                }
            }
        });
        Ok(is_finite.into_inner())
    }

    /// Each group's transformed filters, with a row for each input channel.
    fn filters<T: Real>(&self, weight: &[T]) -> Result<(Buffer<T>, Blocked)> {
        let Winograd { conv, from, to, lanes, .. } = self.winograd;
        let (layout, cpu) = (self.points(from.channels, to), conv.cpu);
        let mut filters = Buffer::new(conv.groups * layout.len())?;
        for_each_chunk(&mut filters, layout.len(), GRAIN_ELEMENTS / layout.len(), |groups, out| {
            for (group, out) in groups.zip(out.chunks_exact_mut(layout.len())) {
                let weight = &weight[group * conv.y.channels * conv.y.weight_stride..];
                for_each_filter_block(conv, from, weight, |block, inputs, taps| {
                    vectorized!(
                        cpu,
                        |simd| for (input, taps) in inputs.zip(taps.chunks(9 * lanes)) {
                            self.transform_filter(simd, taps, (out, layout), [block, input]);
                        }
                    );
                });
            }
        });
        Ok((filters, layout))
    }

    #[inline(always)]
    fn transform_filter<S: Simd, T: Real>(
        &self,
        simd: S,
        taps: &[T],
        (out, layout): (&mut [T], Blocked),
        at: [usize; 2],
    ) {
        let (lanes, half) = (Vector::<S, T>::LEN, Vector::<S, T>::splat(simd, T::from_f64(0.5)));
        let mut filter = [[half; 3]; 3];
        for (vector, tap) in
            filter.as_flattened_mut().iter_mut().zip(self.winograd.taps.as_flattened())
        {
            *vector = Vector::<S, T>::from_slice(simd, &taps[tap * lanes..][..lanes]);
        }
        layout.store::<S, T>(transforms::filter(filter, half), out, at);
    }
}

/// Writes each tile's outputs to its targets, in each block of `out`. Tells whether all were finite.
#[inline(always)]
fn transform_outputs<S: Simd, T: Real>(
    simd: S,
    (products, layout): (&[T], Blocked),
    bias: Option<&[T]>,
    targets: &[[usize; 4]],
    out: &mut [T],
) -> bool {
    let (lanes, zero) = (Vector::<S, T>::LEN, Vector::<S, T>::splat(simd, T::ZERO));
    let mut witness = zero;
    for (block, out) in out.chunks_exact_mut(out.len() / layout.blocks).enumerate() {
        // Adding −0 changes nothing.
        let bias = match bias {
            Some(all) => Vector::<S, T>::from_prefix(
                simd,
                &all[block * lanes..all.len().min((block + 1) * lanes)],
            ),
            None => -zero,
        };
        for (row, targets) in targets.iter().enumerate() {
            let [[a, b], [c, d]] = transforms::output(layout.load(simd, products, [block, row]));
            witness = ((a + b) + (c + d)).mul_add(zero, witness);
            for (sum, &target) in [a, b, c, d].into_iter().zip(targets) {
                (sum + bias).store_slice(&mut out[target..][..lanes]);
            }
        }
    }
    witness.reduce_sum() == T::ZERO
}
