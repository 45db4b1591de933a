//! The gradient in the input of a convolution that shrinks a small image much. As a convolution of its own, most
//! of its terms would be padding. So each tap's terms are one product with `dy`, and are then added at their
//! shifts. It needs AVX-512's masks.

#![allow(unsafe_code)]

use std::ops::Range;

use super::Conv;
use crate::cpu::gemm::pack::Matrix;
use crate::cpu::gemm::small::{Term, multiply};
use crate::cpu::parallel::for_each_chunk;
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{InstructionSet, Needs, vectorized};
use crate::cpu::tuning::{GRAIN_PRODUCTS, STRIP_DEPTH};
use crate::ir::program::Write;
use crate::memory::buffer::Buffer;
use crate::memory::storage::Slot;

/// The most products that are held at once, so that they stay in the L1 cache.
const MAX_PRODUCTS: usize = 6144;

/// The most vectors of an input plane, each of which lists its terms.
const MAX_VECTORS: usize = 256;

pub(super) struct Col2im<'a> {
    conv: &'a Conv,
    /// For each vector of an input plane, its elements and its range of `shifts`.
    vectors: Vec<[Range<usize>; 2]>,
    /// Where a term's vector would begin among a channel's products, and its lanes that exist.
    shifts: Vec<(isize, u16)>,
}

impl<'a> Col2im<'a> {
    pub fn new<T: Real>(conv: &'a Conv) -> Option<Self> {
        let (&Conv { x, y, axes, .. }, lanes) = (conv, conv.cpu.vector_len::<T>());
        let ([_, height, width], taps) = (x.space, x.weight_stride);
        let vectors = height.saturating_mul(width.div_ceil(lanes));
        // Winograd's algorithm serves narrower kernels.
        let suits = conv.cpu.instruction_set() == InstructionSet::Avx512
            && axes.iter().all(|axis| axis.stride == 1 && axis.dilation == 1)
            && (x.space[0], y.space[0], axes[0].kernel) == (1, 1, 1)
            && axes[2].kernel > 3
            && conv.len(x) > 0
            && (1..=STRIP_DEPTH).contains(&y.channels)
            && (1..=MAX_PRODUCTS).contains(&taps.saturating_mul(y.plane_len()))
            && vectors <= MAX_VECTORS;
        // The costs are in vector operations, for each tap.
        let pays = || {
            let by_positions = x.channels * (height * (width + axes[2].kernel - 1)).div_ceil(lanes);
            let direct = y.channels * by_positions.min(x.plane_len() * x.channels.div_ceil(lanes));
            let own = y.plane_len().div_ceil(lanes) * (y.channels + 4) + 2 * vectors;
            4 * x.channels * own < 3 * direct
        };
        (suits && pays()).then(|| Self::listed(conv, lanes))
    }

    fn listed(conv: &'a Conv, lanes: usize) -> Self {
        let (&Conv { x, y, axes: [_, down, across], .. }, plane) = (conv, conv.y.plane_len());
        let (mut vectors, mut shifts) = (Vec::new(), Vec::new());
        for row in 0..x.space[1] {
            for columns in pieces(0..x.space[2], lanes) {
                let first = shifts.len();
                for tap in 0..x.weight_stride {
                    let from_row = row as isize - down.source(0, tap / across.kernel);
                    let from = columns.start as isize - across.source(0, tap % across.kernel);
                    let lanes_below = |bound: isize| {
                        (1_u32 << (bound - from).clamp(0, columns.len() as isize)) - 1
                    };
                    let mask = lanes_below(y.space[2] as isize) & !lanes_below(0);
                    if mask != 0 && (0..y.space[1] as isize).contains(&from_row) {
                        let start = (tap * plane + from_row as usize * y.space[2]) as isize + from;
                        shifts.push((start, mask as u16));
                    }
                }
                let start = row * x.space[2];
                vectors.push([start + columns.start..start + columns.end, first..shifts.len()]);
            }
        }
        Self { conv, vectors, shifts }
    }

    pub fn input_gradient<T: Real>(&self, dy: &[T], weight: &[T], dx: &mut [T]) {
        let &Conv { cpu, groups, x, y, .. } = self.conv;
        let (taps, plane, image_len) = (x.weight_stride, y.plane_len(), x.channels * x.plane_len());
        let together = (MAX_PRODUCTS / (taps * plane)).min(x.channels);
        let grain = GRAIN_PRODUCTS / (y.channels * y.weight_stride * plane);
        for_each_chunk(dx, image_len, grain, |images, dx| {
            let (mut products, mut packed) =
                (Buffer::scratch(together * taps * plane), Slot::default());
            for (image, dx) in images.zip(dx.chunks_exact_mut(image_len)) {
                let weight = &weight[image % groups * y.channels * y.weight_stride..];
                let data = &dy[image * y.channels * plane..];
                let b = Matrix { data, row_stride: plane, column_stride: 1 };
                for channels in pieces(0..x.channels, together) {
                    let data = &weight[channels.start * taps..];
                    let a = Matrix { data, row_stride: 1, column_stride: y.weight_stride };
                    let c = &mut Block::new(&mut products, [channels.len() * taps, plane], plane);
                    let terms = [Term { a, b, depth: y.channels }];
                    multiply(cpu, &terms, None, c, Write::Replace, &mut packed)
                        .unwrap_or_else(|error| panic!("{error}"));
                    let planes = dx[channels.start * x.plane_len()..].chunks_mut(x.plane_len());
                    for (products, dx) in
                        products.chunks(taps * plane).zip(planes).take(channels.len())
                    {
                        vectorized!(cpu, Needs::Avx512, |simd| self
                            .add_shifted(simd, products, dx));
                    }
                }
            }
        });
    }

    #[inline(always)]
    fn add_shifted<S: Simd, T: Real>(&self, simd: S, products: &[T], dx: &mut [T]) {
        assert!(products.len() == self.conv.x.weight_stride * self.conv.y.plane_len());
        for [elements, terms] in &self.vectors {
            let mut sum = Vector::<S, T>::splat(simd, T::ZERO);
            for &(start, mask) in &self.shifts[terms.clone()] {
                let start = products.as_ptr().wrapping_offset(start);
                // SAFETY: the mask has only lanes within a row of one tap's products.
                sum = sum + unsafe { Vector::<S, T>::from_masked(simd, start, mask) };
            }
            sum.store_prefix(&mut dx[elements.clone()]);
        }
    }
}
