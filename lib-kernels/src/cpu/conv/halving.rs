//! 3×3 depthwise convolutions with a stride of 2, read where the image lies.
//!
//! Two vectors of a row are shuffled into its even and its odd columns, which is all that one vector of
//! outputs reads of it. A strip of one vector is followed down the plane, so each row is shuffled once.

use std::ops::Range;

use super::Conv;
use super::in_place::{DEPTH, TAPS, is_3x3_depthwise, sum_by_channel};
use crate::cpu::epilogue::Epilogue;
use crate::cpu::parallel::for_each_chunk;
use crate::cpu::prefetch::prefetch;
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Needs, vectorized};
use crate::cpu::tuning::{BLOCK, GRAIN_ELEMENTS, PREFETCH_BYTES};
use crate::error::Result;
use crate::memory::buffer::Buffer;

pub(super) struct Halving<'a> {
    conv: &'a Conv,
}

impl<'a> Halving<'a> {
    pub fn new<T: Real>(conv: &'a Conv) -> Option<Self> {
        let fills_vectors = 2 * conv.y.space[2] > conv.cpu.vector_len::<T>();
        (is_3x3_depthwise(conv, 2) && fills_vectors).then_some(Self { conv })
    }

    pub fn correlate<T: Real>(&self, x: &[T], weight: &[T], y: &mut [T], epilogue: Epilogue<T>) {
        let &Conv { cpu, groups: channels, .. } = self.conv;
        let [from, to] = [self.conv.x, self.conv.y].map(|side| side.plane_len());
        let ((bias, activation), filters) = (epilogue.split(), weight.as_chunks().0);
        let together = (4 * BLOCK).div_ceil(to);
        for_each_chunk(y, to, 2 * GRAIN_ELEMENTS / from, |planes, y| {
            let mut finisher = activation.finisher(cpu);
            for (planes, y) in pieces(planes, together).zip(y.chunks_mut(together * to)) {
                vectorized!(cpu, Needs::Avx512, |simd| {
                    let strips = Strips::new(simd, self.conv);
                    for (plane, y) in planes.zip(y.chunks_exact_mut(to)) {
                        // Adding −0 changes nothing.
                        let bias = bias.map_or(-T::ZERO, |bias| bias[plane % channels]);
                        strips.correlate(
                            &x[plane * from..][..from],
                            &filters[plane % channels],
                            bias,
                            y,
                        );
                    }
                });
                finisher.iter_mut().for_each(|finisher| finisher.activate(y));
            }
        });
    }

    pub fn input_gradient<T: Real>(&self, dy: &[T], weight: &[T], dx: &mut [T]) {
        let (&Conv { cpu, groups: channels, .. }, filters) = (self.conv, weight.as_chunks().0);
        let [from, to] = [self.conv.y, self.conv.x].map(|side| side.plane_len());
        for_each_chunk(dx, to, 2 * GRAIN_ELEMENTS / to, |planes, dx| {
            vectorized!(cpu, Needs::Avx512, |simd| {
                let strips = Strips::new(simd, self.conv);
                for (plane, dx) in planes.zip(dx.chunks_exact_mut(to)) {
                    strips.spread(&dy[plane * from..][..from], &filters[plane % channels], dx);
                }
            });
        });
    }

    pub fn weight_gradient<T: Real>(&self, x: &[T], dy: &[T]) -> Result<Buffer<T>> {
        sum_by_channel(self.conv, |channel, samples, totals| {
            vectorized!(self.conv.cpu, Needs::Avx512, |simd| {
                Strips::new(simd, self.conv).add_products([x, dy], channel, samples, totals);
            });
        })
    }
}

struct Strips<'a, S> {
    simd: S,
    conv: &'a Conv,
}

impl<'a, S: Simd> Strips<'a, S> {
    #[inline(always)]
    fn new(simd: S, conv: &'a Conv) -> Self {
        Self { simd, conv }
    }

    #[inline(always)]
    fn splats<T: Real>(&self, weights: &[T; TAPS]) -> [Vector<S, T>; TAPS] {
        let mut factors = [Vector::<S, T>::splat(self.simd, T::ZERO); TAPS];
        for (factor, &weight) in factors.iter_mut().zip(weights) {
            *factor = Vector::<S, T>::splat(self.simd, weight);
        }
        factors
    }

    /// What the three taps of a kernel's row read of a row of `x`, for the outputs from column `first` on.
    /// A row beyond the plane is padding.
    #[inline(always)]
    fn taps<T: Real>(&self, x: &[T], row: usize, first: usize) -> [Vector<S, T>; 3] {
        let ([_, height, width], lanes) = (self.conv.x.space, Vector::<S, T>::LEN);
        if row >= height {
            return [Vector::<S, T>::splat(self.simd, T::ZERO); 3];
        }
        let line = &x[row * width..][..width];
        let own = &line[2 * first..width.min(2 * (first + lanes))];
        prefetch(own.as_ptr().wrapping_byte_add(2 * PREFETCH_BYTES), 2 * lanes);
        let (low, high) = own.split_at(own.len().min(lanes));
        let low = Vector::<S, T>::from_prefix(self.simd, low);
        let high = Vector::<S, T>::from_prefix(self.simd, high);
        let even = low.permuted(high, &Permutation::new::<T>(lanes, |lane| 2 * lane));
        let odd = low.permuted(high, &Permutation::new::<T>(lanes, |lane| 2 * lane + 1));
        let before = if first == 0 { T::ZERO } else { line[2 * first - 1] };
        [odd.neighbours(Vector::<S, T>::splat(self.simd, before), odd)[0], even, odd]
    }

    #[inline(always)]
    fn correlate<T: Real>(&self, x: &[T], weights: &[T; TAPS], bias: T, y: &mut [T]) {
        let (factors, bias) = (self.splats(weights), Vector::<S, T>::splat(self.simd, bias));
        let (zero, [_, height, width]) =
            (Vector::<S, T>::splat(self.simd, T::ZERO), self.conv.y.space);
        for columns in pieces(0..width, Vector::<S, T>::LEN) {
            let mut above = [zero; 3];
            for row in 0..height {
                let below = self.taps(x, 2 * row + 1, columns.start);
                let (taps, mut sum) = ([above, self.taps(x, 2 * row, columns.start), below], zero);
                for tap in 0..TAPS {
                    sum = factors[tap].mul_add(taps[tap / 3][tap % 3], sum);
                }
                (sum + bias).store_prefix(&mut y[row * width..][columns.clone()]);
                above = below;
            }
        }
    }

    /// Some columns of a row of `dy`, and their right neighbours.
    #[inline(always)]
    fn cotangents<T: Real>(
        &self,
        dy: &[T],
        row: usize,
        columns: &Range<usize>,
    ) -> [Vector<S, T>; 2] {
        let [_, height, width] = self.conv.y.space;
        if row >= height {
            return [Vector::<S, T>::splat(self.simd, T::ZERO); 2];
        }
        let line = &dy[row * width..][..width];
        [
            Vector::<S, T>::from_prefix(self.simd, &line[columns.clone()]),
            Vector::<S, T>::from_prefix(
                self.simd,
                &line[columns.start + 1..width.min(columns.end + 1)],
            ),
        ]
    }

    /// An even row of `dx` meets the kernel's middle row, and an odd one its other two. So do the columns.
    #[inline(always)]
    fn spread<T: Real>(&self, dy: &[T], weights: &[T; TAPS], dx: &mut [T]) {
        let (w, [_, height, width]) = (self.splats(weights), self.conv.y.space);
        for columns in pieces(0..width, Vector::<S, T>::LEN) {
            let [mut own, mut right] = self.cotangents(dy, 0, &columns);
            for row in 0..height {
                let [below, corner] = self.cotangents(dy, row + 1, &columns);
                let upper = [w[4] * own, w[5].mul_add(own, w[3] * right)];
                let lower = [
                    w[7].mul_add(own, w[1] * below),
                    w[8].mul_add(own, w[6] * right) + w[2].mul_add(below, w[0] * corner),
                ];
                self.store(upper, 2 * row, columns.start, dx);
                self.store(lower, 2 * row + 1, columns.start, dx);
                [own, right] = [below, corner];
            }
        }
    }

    /// The inverse of `taps`: interleaves the even and the odd columns into a row of `dx`, if it has that row.
    #[inline(always)]
    fn store<T: Real>(
        &self,
        [even, odd]: [Vector<S, T>; 2],
        row: usize,
        first: usize,
        dx: &mut [T],
    ) {
        let ([_, height, width], lanes) = (self.conv.x.space, Vector::<S, T>::LEN);
        if row < height {
            let own = &mut dx[row * width..][2 * first..width.min(2 * (first + lanes))];
            prefetch(own.as_ptr().wrapping_byte_add(2 * PREFETCH_BYTES), 2 * lanes);
            let (low, high) = own.split_at_mut(own.len().min(lanes));
            let source = |lane: usize| lane / 2 + lane % 2 * lanes;
            even.permuted(odd, &Permutation::new::<T>(lanes, source)).store_prefix(low);
            even.permuted(odd, &Permutation::new::<T>(lanes, |lane| source(lane + lanes)))
                .store_prefix(high);
        }
    }

    /// Adds to each tap's total the products of `dy` with what that tap reads.
    #[inline(always)]
    fn add_products<T: Real>(
        &self,
        [x, dy]: [&[T]; 2],
        channel: usize,
        samples: Range<usize>,
        totals: &mut [f64; TAPS],
    ) {
        let (zero, [_, height, width]) =
            (Vector::<S, T>::splat(self.simd, T::ZERO), self.conv.y.space);
        let (from, to) = (self.conv.x.plane_len(), self.conv.y.plane_len());
        for samples in pieces(samples, DEPTH.div_ceil(height)) {
            for rows in pieces(0..height, DEPTH) {
                for columns in pieces(0..width, Vector::<S, T>::LEN) {
                    let mut sums = [zero; TAPS];
                    for sample in samples.clone() {
                        let plane = sample * self.conv.groups + channel;
                        let (x, dy) = (&x[plane * from..][..from], &dy[plane * to..][..to]);
                        let mut above =
                            self.taps(x, (2 * rows.start).wrapping_sub(1), columns.start);
                        for row in rows.clone() {
                            let dy = Vector::<S, T>::from_prefix(
                                self.simd,
                                &dy[row * width..][columns.clone()],
                            );
                            let below = self.taps(x, 2 * row + 1, columns.start);
                            let taps = [above, self.taps(x, 2 * row, columns.start), below];
                            for tap in 0..TAPS {
                                sums[tap] = dy.mul_add(taps[tap / 3][tap % 3], sums[tap]);
                            }
                            above = below;
                        }
                    }
                    // A lane beyond the row may have multiplied an infinity by zero.
                    let inside = ((1_u32 << columns.len()) - 1) as u16;
                    for (total, sum) in totals.iter_mut().zip(sums) {
                        *total += sum.where_set(inside, zero).reduce_sum().to_f64();
                    }
                }
            }
        }
    }
}
