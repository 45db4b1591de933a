//! The gradient in the weight: the transpose of each of the convolution's steps.

use super::patches::Patch;
use super::product::{Blocked, multiply};
use super::{ByChannels, CHUNK};
use crate::cpu::conv::winograd::{Winograd, transforms};
use crate::cpu::gemm::sum_parts;
use crate::cpu::interleave::{Offsets, Runs, deinterleave, interleave};
use crate::cpu::long_sum::sum_in_pieces;
use crate::cpu::parallel::for_each_chunk;
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::vectorized;
use crate::cpu::tuning::{MAX_PARTIAL_ELEMENTS, MAX_PARTIAL_SUMS, REDUCTION_FAN};
use crate::error::Result;
use crate::memory::buffer::Buffer;

impl ByChannels<'_> {
    /// The gradient, or `None` if it is not finite.
    pub fn weight_gradient<T: Real>(&self, x: &[T], dy: &[T]) -> Result<Option<Buffer<T>>> {
        let Self { ref winograd, ref patches } = *self;
        let Winograd { conv, from, to, lanes, .. } = *winograd;
        let layouts @ [inputs, outputs] = [from, to].map(|side| self.points(CHUNK, side));
        let (layout, count) = (self.points(from.channels, to), patches.count());
        let (cpu, groups, len) = (conv.cpu, conv.groups, layout.len());
        // A power of two divides among threads evenly.
        let parts = (MAX_PARTIAL_ELEMENTS / (groups * len)).min(count / 2);
        let parts = 1 << parts.clamp(1, MAX_PARTIAL_SUMS).ilog2();
        let in_order = Offsets::from_iter((0..patches.output_sample).step_by(lanes));

        let mut sums = Buffer::new(parts * groups * len)?;
        for_each_chunk(&mut sums, len, 1, |units, sums| {
            let [mut tiles, mut gradients] = layouts.map(|layout| Buffer::scratch(layout.len()));
            let mut copy = Buffer::scratch(inputs.blocks * patches.input_block);
            let mut factors = Buffer::scratch(outputs.blocks * patches.output_block);
            copy.fill(T::ZERO);
            for (unit, sums) in units.zip(sums.chunks_exact_mut(len)) {
                let (part, group) = (unit / groups, unit % groups);
                let own = part * count / parts..(part + 1) * count / parts;
                sum_in_pieces(
                    own,
                    REDUCTION_FAN,
                    &mut Block::new(sums, [1, len], len),
                    |own, sums| {
                        let sums = sums.row(0);
                        sums.fill(T::ZERO);
                        for patch in own.map(|index| patches.patch(winograd, index)) {
                            patches.read(winograd, x, (group, &patch), &mut copy);
                            self.read_outputs(dy, (group, &patch), &in_order, &mut factors);
                            for part in pieces(0..patch.tiles, CHUNK) {
                                patches.transform(
                                    winograd,
                                    &copy,
                                    part.clone(),
                                    (&mut tiles, inputs),
                                );
                                let (targets, out) =
                                    (&patches.targets[part], (&mut gradients[..], outputs));
                                vectorized!(cpu, |simd| transform_gradients(
                                    simd, &factors, targets, out
                                ));
                                let operands = [(&tiles[..], inputs), (&gradients[..], outputs)];
                                multiply::<T, true>(
                                    cpu,
                                    operands,
                                    (sums, layout),
                                    [from.channels, targets.len()],
                                );
                            }
                        }
                    },
                );
            }
        });
        let filters = self.filters_from(&sum_parts(cpu, sums, groups * len)?, layout)?;
        let is_finite =
            filters.iter().fold(true, |is_finite, &x| is_finite & (x * T::ZERO == T::ZERO));
        Ok(is_finite.then_some(filters))
    }

    /// Interleaves a patch of `dy`. What lies beyond the image is zero.
    fn read_outputs<T: Real>(
        &self,
        dy: &[T],
        (group, patch): (usize, &Patch),
        in_order: &Offsets,
        out: &mut [T],
    ) {
        let (Winograd { conv, to, lanes, .. }, patches) = (self.winograd, &self.patches);
        for (channels, out) in
            pieces(0..to.channels, lanes).zip(out.chunks_mut(patches.output_block))
        {
            let (out, beyond) = out.split_at_mut(patches.output_block - lanes);
            beyond.fill(T::ZERO);
            for (sample, out) in patch.samples.clone().zip(out.chunks_mut(patches.output_sample)) {
                let first = (sample * conv.groups + group) * to.channels + channels.start;
                let start = |lane| (first + lane) * to.plane_len() + patch.outputs.start;
                interleave(
                    conv.cpu,
                    &Runs::new(dy, channels.len(), patch.outputs.len(), start),
                    in_order,
                    out,
                );
                out[patch.outputs.len() * lanes..].fill(T::ZERO);
            }
        }
    }

    /// From each group's sums at the points to `[outputs, inputs, taps]`.
    fn filters_from<T: Real>(&self, sums: &[T], layout: Blocked) -> Result<Buffer<T>> {
        let Winograd { conv, to, lanes, .. } = self.winograd;
        let (len, mut filters) =
            (to.weight_stride, Buffer::new(conv.groups * to.channels * to.weight_stride)?);
        let mut taps = Buffer::new(len * lanes)?;
        for (sums, out) in
            sums.chunks_exact(layout.len()).zip(filters.chunks_exact_mut(to.channels * len))
        {
            for (block, out) in out.chunks_mut(lanes * len).enumerate() {
                vectorized!(conv.cpu, |simd| transform_sums(
                    simd,
                    (sums, layout),
                    block,
                    &mut taps
                ));
                let size = [out.len() / len, len];
                deinterleave(conv.cpu, &taps, &mut Block::new(out, size, len));
            }
        }
        Ok(filters)
    }
}

/// Transforms these tiles of each block of `dy`, into a row for each.
#[inline(always)]
fn transform_gradients<S: Simd, T: Real>(
    simd: S,
    dy: &[T],
    targets: &[[usize; 4]],
    (out, layout): (&mut [T], Blocked),
) {
    for (block, dy) in dy.chunks_exact(dy.len() / layout.blocks).enumerate() {
        for (row, targets) in targets.iter().enumerate() {
            let mut square = [[Vector::<S, T>::splat(simd, T::ZERO); 2]; 2];
            for (vector, &target) in square.as_flattened_mut().iter_mut().zip(targets) {
                *vector = Vector::<S, T>::from_slice(simd, &dy[target..][..Vector::<S, T>::LEN]);
            }
            layout.store::<S, T>(transforms::output_gradient(square), out, [block, row]);
        }
    }
}

/// Gives one block of output channels a vector for each tap of each input channel.
#[inline(always)]
fn transform_sums<S: Simd, T: Real>(
    simd: S,
    (sums, layout): (&[T], Blocked),
    block: usize,
    out: &mut [T],
) {
    let (lanes, half) = (Vector::<S, T>::LEN, Vector::<S, T>::splat(simd, T::from_f64(0.5)));
    for (input, out) in out.chunks_exact_mut(9 * lanes).enumerate() {
        let filter = transforms::filter_gradient(layout.load(simd, sums, [block, input]), half);
        for (vector, out) in filter.as_flattened().iter().zip(out.chunks_exact_mut(lanes)) {
            vector.store_slice(out);
        }
    }
}
