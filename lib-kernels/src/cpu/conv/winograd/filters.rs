//! Transforms filters, with the input channels along the vectors.

use std::ops::Range;

use super::Winograd;
use super::transforms::{self, POINTS};
use crate::cpu::gemm::pack::{Matrix, pack};
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::vectorized;
use crate::cpu::tuning::{MAX_LANES, STRIP_COLUMNS};

/// An output channel's transformed filters are `[points, input channels]`, with padding.
#[derive(Clone, Copy)]
pub struct FilterLayout {
    pub point_stride: usize,
    pub output_stride: usize,
}

impl FilterLayout {
    pub fn new(inputs: usize) -> Self {
        // One more vector keeps the rows of a product out of each other's cache sets.
        let point_stride = inputs.next_multiple_of(MAX_LANES);
        Self { point_stride, output_stride: POINTS * point_stride + MAX_LANES }
    }
}

impl Winograd<'_> {
    /// The outputs are counted through all groups.
    pub(super) fn transform_filters<T: Real>(
        &self,
        weight: &[T],
        [outputs, inputs]: [Range<usize>; 2],
        out: &mut [T],
        layout: FilterLayout,
    ) {
        let (&Self { conv, from, lanes, .. }, mut taps) =
            (self, [T::ZERO; MAX_LANES * STRIP_COLUMNS]);
        for (output, out) in outputs.zip(out.chunks_exact_mut(layout.output_stride)) {
            let start = self.first_filter(output);
            let filters =
                Matrix { data: &weight[start..], row_stride: 1, column_stride: from.weight_stride };
            for part in pieces(inputs.clone(), STRIP_COLUMNS) {
                // Whole squares are transposed in registers, so this reads past a filter where it can.
                let rows =
                    filters.from(0, part.end - 1).data.len().min(9_usize.next_multiple_of(lanes));
                let width = part.len().next_multiple_of(lanes);
                pack(conv.cpu, filters.from(0, part.start), [rows, part.len()], &mut taps, width);
                let out = &mut out[part.start - inputs.start..];
                vectorized!(conv.cpu, |simd| self.transform_taps(simd, &taps, width, out, layout));
            }
        }
    }

    #[inline(always)]
    fn transform_taps<S: Simd, T: Real>(
        &self,
        simd: S,
        taps: &[T],
        width: usize,
        out: &mut [T],
        layout: FilterLayout,
    ) {
        let (lanes, half) = (Vector::<S, T>::LEN, Vector::<S, T>::splat(simd, T::from_f64(0.5)));
        for column in (0..width).step_by(lanes) {
            let mut filter = [[half; 3]; 3];
            for (vector, tap) in filter.as_flattened_mut().iter_mut().zip(self.taps.as_flattened())
            {
                *vector = Vector::<S, T>::from_slice(simd, &taps[tap * width + column..][..lanes]);
            }
            for (point, vector) in
                transforms::filter(filter, half).as_flattened().iter().enumerate()
            {
                vector.store_slice(&mut out[point * layout.point_stride + column..][..lanes]);
            }
        }
    }
}
