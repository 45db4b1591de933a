//! 3×3 depthwise convolutions that keep the image's size, read where the image lies.
//!
//! In a flat plane, the rows above and below are at fixed offsets, and the neighbours within a row are one
//! lane away. Masks put zeros where a tap meets the padding. Interleaving the planes would take longer than
//! so few taps do. Only AVX-512 has such masks.

#![allow(unsafe_code)]

use std::ops::Range;

use super::Conv;
use crate::cpu::epilogue::Epilogue;
use crate::cpu::parallel::for_each_chunk;
use crate::cpu::prefetch::prefetch;
use crate::cpu::ranges::{piece, pieces};
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{InstructionSet, Needs, vectorized};
use crate::cpu::tuning::{BLOCK, GRAIN_ELEMENTS, MAX_PARTIAL_SUMS, PREFETCH_BYTES};
use crate::error::Result;
use crate::ir::window::WindowAxis;
use crate::memory::buffer::Buffer;

pub(super) const TAPS: usize = 9;

/// The vectors that the weight's gradient sums in registers.
pub(super) const DEPTH: usize = 256;

/// For one vector of a plane, a bit for each lane whose neighbour is within the image.
#[derive(Clone, Copy)]
struct Masks {
    /// The one above, itself and the one below.
    rows: [u16; 3],
    /// The left one and the right one.
    sides: [u16; 2],
}

pub(super) struct InPlace<'a> {
    conv: &'a Conv,
    /// An empty one follows a plane's vectors.
    masks: Vec<Masks>,
}

impl<'a> InPlace<'a> {
    pub fn new<T: Real>(conv: &'a Conv) -> Option<Self> {
        let (lanes, len, width) = (conv.cpu.vector_len::<T>(), conv.x.plane_len(), conv.x.space[2]);
        if !is_3x3_depthwise(conv, 1) || 2 * len <= lanes {
            return None;
        }
        let masks = |first: usize| {
            let below = |end: usize| ((1_u32 << end.saturating_sub(first).min(lanes)) - 1) as u16;
            let inside = below(len);
            Masks { rows: [inside & !below(width), inside, below(len - width)], sides: [inside; 2] }
        };
        let mut masks = Vec::from_iter((0..len + lanes).step_by(lanes).map(masks));
        for start in (0..len).step_by(width) {
            for (side, index) in [start, start + width - 1].into_iter().enumerate() {
                masks[index >> lanes.ilog2()].sides[side] &= !(1 << (index & (lanes - 1)));
            }
        }
        Some(Self { conv, masks })
    }

    /// The gradient in the input is the same convolution with the kernel flipped.
    pub fn input_gradient<T: Real>(&self, dy: &[T], weight: &[T], dx: &mut [T]) -> Result<()> {
        let mut flipped = Buffer::new(weight.len())?;
        flipped.copy_from_slice(weight);
        flipped.as_chunks_mut::<TAPS>().0.iter_mut().for_each(|taps| taps.reverse());
        self.correlate(dy, &flipped, dx, Epilogue::NONE);
        Ok(())
    }

    pub fn correlate<T: Real>(
        &self,
        source: &[T],
        weight: &[T],
        out: &mut [T],
        epilogue: Epilogue<T>,
    ) {
        let (cpu, channels, len) = (self.conv.cpu, self.conv.groups, self.conv.x.plane_len());
        let (bias, activation) = epilogue.split();
        let filters = (weight.as_chunks().0, bias);
        let together = (4 * BLOCK).div_ceil(len);
        for_each_chunk(out, len, 2 * GRAIN_ELEMENTS / len, |planes, out| {
            let mut finisher = activation.finisher(cpu);
            for (planes, out) in pieces(planes, together).zip(out.chunks_mut(together * len)) {
                let (source, channel) = (&source[planes.start * len..], planes.start % channels);
                vectorized!(cpu, Needs::Avx512, |simd| match self.masks[..] {
                    // The masks of a tiny plane stay in registers.
                    [only, end] => Reader { masks: &[only, end], ..self.reader(simd) }
                        .planes(source, filters, channel, out),
                    _ => self.reader(simd).planes(source, filters, channel, out),
                });
                finisher.iter_mut().for_each(|finisher| finisher.activate(out));
            }
        });
    }

    #[inline(always)]
    fn reader<S: Simd>(&self, simd: S) -> Reader<'_, S> {
        Reader {
            simd,
            masks: &self.masks,
            width: self.conv.x.space[2],
            len: self.conv.x.plane_len(),
        }
    }

    pub fn weight_gradient<T: Real>(&self, x: &[T], dy: &[T]) -> Result<Buffer<T>> {
        sum_by_channel(self.conv, |channel, samples, totals| {
            vectorized!(self.conv.cpu, Needs::Avx512, |simd| self.add_products(
                simd,
                [x, dy],
                channel,
                samples,
                totals
            ));
        })
    }

    /// Adds to each tap's total the products of `dy` with what that tap reads.
    #[inline(always)]
    fn add_products<S: Simd, T: Real>(
        &self,
        simd: S,
        [x, dy]: [&[T]; 2],
        channel: usize,
        samples: Range<usize>,
        totals: &mut [f64; TAPS],
    ) {
        let (reader, zero) = (self.reader(simd), Vector::<S, T>::splat(simd, T::ZERO));
        let (len, count, lanes) = (reader.len, self.masks.len() - 1, Vector::<S, T>::LEN);
        for samples in pieces(samples, DEPTH.div_ceil(count)) {
            for vectors in pieces(0..count, DEPTH) {
                let mut sums = [zero; TAPS];
                for sample in samples.clone() {
                    let start = (sample * self.conv.groups + channel) * len;
                    let (x, dy) = (&x[start..][..len], &dy[start..][..len]);
                    let mut rows = reader.start(x, vectors.start);
                    for vector in vectors.clone() {
                        let (start, inside) = (
                            dy.as_ptr().wrapping_add(vector * lanes),
                            reader.masks[vector].rows[1],
                        );
                        prefetch(start.wrapping_byte_add(PREFETCH_BYTES), lanes);
                        // SAFETY: the mask has only the lanes that lie within a plane.
                        let dy = unsafe { Vector::<S, T>::from_masked(simd, start, inside) };
                        let taps = reader.taps(x, vector, &mut rows);
                        for tap in 0..TAPS {
                            sums[tap] = dy.mul_add(taps[tap], sums[tap]);
                        }
                    }
                }
                for (total, sum) in totals.iter_mut().zip(sums) {
                    *total += sum.reduce_sum().to_f64();
                }
            }
        }
    }
}

/// Whether it is a 3×3 depthwise convolution of several planes, with this stride and a padding of 1, on AVX-512.
pub(super) fn is_3x3_depthwise(conv: &Conv, stride: usize) -> bool {
    let axis = WindowAxis { kernel: 3, stride, dilation: 1, before: 1, after: 1 };
    conv.cpu.instruction_set() == InstructionSet::Avx512
        && [conv.x.channels, conv.y.channels, conv.x.space[0], conv.y.space[0]] == [1; 4]
        && conv.axes[1..] == [axis; 2]
        && (conv.axes[0].kernel, conv.axes[0].before) == (1, 0)
        && conv.batch * conv.groups >= 4
        && conv.x.plane_len() > 0
}

/// The gradient in the weight, where `add(channel, samples, totals)` adds some samples' part of one filter.
pub(super) fn sum_by_channel<T: Real>(
    conv: &Conv,
    add: impl Fn(usize, Range<usize>, &mut [f64; TAPS]) + Sync,
) -> Result<Buffer<T>> {
    let &Conv { batch, groups: channels, .. } = conv;
    let samples = batch.div_ceil((2 * MAX_PARTIAL_SUMS).div_ceil(channels));
    let mut sums = Buffer::<f64>::zeros(batch.div_ceil(samples) * channels * TAPS)?;
    let grain = GRAIN_ELEMENTS / (samples * conv.x.plane_len());
    for_each_chunk(sums.as_chunks_mut().0, 1, grain, |units, sums| {
        for (unit, sums) in units.zip(sums) {
            add(unit % channels, piece(unit / channels, batch, samples), sums);
        }
    });
    let mut out = Buffer::new(channels * TAPS)?;
    let (totals, others) = sums.split_at_mut(out.len());
    for other in others.chunks_exact(out.len()) {
        totals.iter_mut().zip(other).for_each(|(total, sum)| *total += sum);
    }
    out.iter_mut().zip(totals).for_each(|(out, total)| *out = T::from_f64(*total));
    Ok(out)
}

/// Goes through a plane's vectors in order.
#[derive(Clone, Copy)]
struct Reader<'a, S> {
    simd: S,
    masks: &'a [Masks],
    width: usize,
    len: usize,
}

/// The three rows at the vector before, and at this one.
type Rows<S, T> = [[Vector<S, T>; 3]; 2];

impl<S: Simd> Reader<'_, S> {
    #[inline(always)]
    fn rows<T: Real>(self, plane: &[T], vector: usize) -> [Vector<S, T>; 3] {
        assert!(plane.len() == self.len);
        let own = plane.as_ptr().wrapping_add(vector * Vector::<S, T>::LEN);
        let [above, inside, below] = self.masks[vector].rows;
        prefetch(
            own.wrapping_add(self.width).wrapping_byte_add(PREFETCH_BYTES),
            Vector::<S, T>::LEN,
        );
        // SAFETY: each mask has only the lanes that lie within a plane.
        unsafe {
            [
                Vector::<S, T>::from_masked(self.simd, own.wrapping_sub(self.width), above),
                Vector::<S, T>::from_masked(self.simd, own, inside),
                Vector::<S, T>::from_masked(self.simd, own.wrapping_add(self.width), below),
            ]
        }
    }

    #[inline(always)]
    fn start<T: Real>(self, plane: &[T], vector: usize) -> Rows<S, T> {
        let own = self.rows(plane, vector);
        [if vector == 0 { own } else { self.rows(plane, vector - 1) }, own]
    }

    /// What each tap reads for one vector. It moves `rows` on to the next.
    #[inline(always)]
    fn taps<T: Real>(
        self,
        plane: &[T],
        vector: usize,
        rows: &mut Rows<S, T>,
    ) -> [Vector<S, T>; TAPS] {
        let ([before, own], [left, right]) = (*rows, self.masks[vector].sides);
        let after = if vector + 2 < self.masks.len() { self.rows(plane, vector + 1) } else { own };
        let zero = Vector::<S, T>::splat(self.simd, T::ZERO);
        let mut taps = [zero; TAPS];
        for row in 0..3 {
            let neighbours = own[row].neighbours(before[row], after[row]);
            taps[3 * row] = neighbours[0].where_set(left, zero);
            taps[3 * row + 1] = own[row];
            taps[3 * row + 2] = neighbours[1].where_set(right, zero);
        }
        *rows = [own, after];
        taps
    }

    /// Convolves the planes that `out` has room for, of which the first is of this channel.
    #[inline(always)]
    fn planes<T: Real>(
        self,
        source: &[T],
        (weights, bias): (&[[T; TAPS]], Option<&[T]>),
        mut channel: usize,
        out: &mut [T],
    ) {
        for (x, out) in source.chunks_exact(self.len).zip(out.chunks_exact_mut(self.len)) {
            // Adding −0 changes nothing.
            self.correlate(x, &weights[channel], bias.map_or(-T::ZERO, |bias| bias[channel]), out);
            channel = if channel + 1 == weights.len() { 0 } else { channel + 1 };
        }
    }

    #[inline(always)]
    fn correlate<T: Real>(self, x: &[T], weights: &[T; TAPS], bias: T, out: &mut [T]) {
        let zero = Vector::<S, T>::splat(self.simd, T::ZERO);
        let (mut factors, bias) = ([zero; TAPS], Vector::<S, T>::splat(self.simd, bias));
        for (factor, &weight) in factors.iter_mut().zip(weights) {
            *factor = Vector::<S, T>::splat(self.simd, weight);
        }
        let (mut rows, lanes) = (self.start(x, 0), Vector::<S, T>::LEN);
        for vector in 0..self.masks.len() - 1 {
            let (taps, mut sum) = (self.taps(x, vector, &mut rows), zero);
            for tap in 0..TAPS {
                sum = factors[tap].mul_add(taps[tap], sum);
            }
            let out = &mut out[vector * lanes..];
            prefetch(out.as_ptr().wrapping_byte_add(PREFETCH_BYTES), lanes);
            let len = out.len().min(lanes);
            (sum + bias).store_prefix(&mut out[..len]);
        }
    }
}
