//! The maxima of 2 × 2 windows with a stride of 2, with a row's windows along the vectors.

use std::ops::Range;

use super::{Pooling, earlier_unless_beaten};
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::vectorized;
use crate::ir::window::WindowAxis;

/// The positions of a larger plane are not all `f32` numbers.
const MAX_PLANE: usize = 1 << f32::MANTISSA_DIGITS;

/// Shorter rows would leave too much of a vector empty.
const MIN_WINDOWS: usize = 4;

impl Pooling {
    pub(super) fn is_two_by_two(&self) -> bool {
        let halves = |axis: usize| {
            matches!(
                self.axes[axis],
                WindowAxis { kernel: 2, stride: 2, dilation: 1, before: 0, .. }
            ) && self.output[axis] == self.input[axis] / 2
        };
        halves(1)
            && halves(2)
            && (self.input[0], self.output[0], self.axes[0].kernel, self.axes[0].before)
                == (1, 1, 1, 0)
            && self.output[1] > 0
            && self.output[2] >= MIN_WINDOWS
            && self.lens()[0] <= MAX_PLANE
    }

    /// Writes each window's first maximum, or its position. `found` has room for one more vector.
    pub(super) fn two_by_two_maxima<T: Real>(
        &self,
        x: &[T],
        planes: Range<usize>,
        gives_positions: bool,
        found: &mut [T],
    ) {
        vectorized!(self.cpu, |simd| self.row_by_row(simd, x, planes, gives_positions, found));
    }

    /// A row's last vectors reach into the next row, whose results then overwrite the excess.
    #[inline(always)]
    fn row_by_row<S: Simd, T: Real>(
        &self,
        simd: S,
        x: &[T],
        planes: Range<usize>,
        gives_positions: bool,
        found: &mut [T],
    ) {
        let (lanes, width, [_, rows, windows]) = (Vector::<S, T>::LEN, self.input[2], self.output);
        let (plane_len, mut evens) = (self.lens()[0], whole::<S, T>(simd, 0));
        for (lane, even) in evens.as_mut_slice().iter_mut().enumerate() {
            *even = T::from_f64(f64::from(2 * lane as i32));
        }
        let (right, down, mut done) = (whole::<S, T>(simd, 1), whole::<S, T>(simd, width), 0);
        for plane in planes {
            for row in 0..rows {
                let mut window = 0;
                while window < windows {
                    let start = 2 * (row * width + window);
                    let corner = evens + whole::<S, T>(simd, start);
                    let (a, b) = pairs(simd, &x[plane * plane_len + start..]);
                    let (c, d) = pairs(simd, &x[plane * plane_len + start + width..]);
                    let top = earlier_unless_beaten::<S, T>([a, corner], [b, corner + right]);
                    let below = corner + down;
                    let bottom = earlier_unless_beaten::<S, T>([c, below], [d, below + right]);
                    let [value, position] = earlier_unless_beaten::<S, T>(top, bottom);
                    let result = if gives_positions { position } else { value };
                    result.store_slice(&mut found[done + window..][..lanes]);
                    window += lanes;
                }
                done += windows;
            }
        }
    }
}

#[inline(always)]
fn whole<S: Simd, T: Real>(simd: S, number: usize) -> Vector<S, T> {
    Vector::<S, T>::splat(simd, T::from_f64(f64::from(number as i32)))
}

/// The even and the odd elements of the first two vectors, with zeros past the end.
#[inline(always)]
fn pairs<S: Simd, T: Real>(simd: S, x: &[T]) -> (Vector<S, T>, Vector<S, T>) {
    let lanes = Vector::<S, T>::LEN;
    if let Some(x) = x.get(..2 * lanes) {
        let first = Vector::<S, T>::from_slice(simd, &x[..lanes]);
        return first.deinterleave(Vector::<S, T>::from_slice(simd, &x[lanes..]));
    }
    let (first, second) = x.split_at(lanes.min(x.len()));
    Vector::<S, T>::from_prefix(simd, first).deinterleave(Vector::<S, T>::from_prefix(simd, second))
}
