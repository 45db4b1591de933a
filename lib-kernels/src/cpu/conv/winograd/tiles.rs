//! Moves squares of an image into the lanes of vectors.

use std::ops::Range;

use super::transforms::POINTS;
use crate::buffer::Buffer;
use crate::cpu::conv::Side;
use crate::cpu::scalar::Real;
use crate::cpu::simd::first_lanes;
use crate::cpu::simd::vector::*;
use crate::cpu::tuning::{MAX_LANES, STRIP_COLUMNS};

/// Each element of a square, with another tile in each lane.
pub type Square<S, T, const N: usize> = [[Vector<S, T>; N]; N];

/// Neighbouring tiles of one row, as many as a vector holds at most.
pub struct Run {
    /// Counting each group of each sample.
    pub image: usize,
    /// The row and the column of its first output.
    pub at: [usize; 2],
    pub len: usize,
    /// Where it lies in its block.
    pub column: usize,
}

/// An image as squares that begin two apart, from `origin` on. It is zero beyond its edges.
pub struct Squares<'a, T> {
    pub values: &'a [T],
    pub side: Side,
    pub origin: [isize; 2],
}

impl<T: Real> Squares<'_, T> {
    /// Stores a function of each square, in a row for each channel. Zeros fill the last vector.
    #[inline(always)]
    pub fn read<S: Simd, const N: usize>(
        &self,
        simd: S,
        runs: &[Run],
        channels: Range<usize>,
        out: &mut Points<T>,
        function: impl Fn(Square<S, T, N>) -> Square<S, T, N>,
    ) {
        let ([_, height, width], plane) =
            (self.side.space.map(|len| len as isize), self.side.plane_len());
        let (zero, mut places) =
            (Vector::<S, T>::splat(simd, T::ZERO), Vec::with_capacity(runs.len()));
        for run in runs {
            let [top, left] = [0, 1].map(|axis| run.at[axis] as isize + self.origin[axis]);
            let mut masks = [first_lanes::<S, T>(simd, 0); N];
            for (mask, x) in masks.iter_mut().zip(left..) {
                let before = |edge: isize| ((edge - x).max(0) as usize).div_ceil(2).min(run.len);
                *mask = first_lanes::<S, T>(simd, before(width))
                    & !first_lanes::<S, T>(simd, before(0));
            }
            places.push(((run.image * self.side.channels * plane) as isize + left, top, masks));
        }
        let end = runs.last().map_or(0, |run| run.column + run.len);
        for (row, channel) in channels.enumerate() {
            for (run, (start, top, masks)) in runs.iter().zip(&places) {
                let mut square = [[zero; N]; N];
                for (i, line) in square.iter_mut().enumerate() {
                    let y = top + i as isize;
                    if (0..height).contains(&y) {
                        for j in (0..N).step_by(2) {
                            let first = start + (channel * plane + j) as isize + y * width;
                            let (even, odd) = pairs(simd, self.values, first);
                            (line[j], line[j + 1]) =
                                (masks[j].select(even, zero), masks[j + 1].select(odd, zero));
                        }
                    }
                }
                out.store::<S, N>(row, run.column, function(square));
            }
            if !end.is_multiple_of(Vector::<S, T>::LEN) {
                out.store::<S, N>(row, end, [[zero; N]; N]);
            }
        }
    }
}

/// Every other element from `first` on, and those between them. The slice need not reach so far.
#[inline(always)]
fn pairs<S: Simd, T: Real>(simd: S, values: &[T], first: isize) -> (Vector<S, T>, Vector<S, T>) {
    #[cold]
    fn padded<T: Real>(values: &[T], first: isize) -> [T; 2 * MAX_LANES] {
        std::array::from_fn(|i| *values.get(i.wrapping_add_signed(first)).unwrap_or(&T::ZERO))
    }
    let (lanes, at_edge) = (Vector::<S, T>::LEN, &mut None);
    let line = match values.get(first as usize..).and_then(|rest| rest.get(..2 * lanes)) {
        Some(line) => line,
        None => &at_edge.insert(padded(values, first))[..2 * lanes],
    };
    Vector::<S, T>::from_slice(simd, &line[..lanes])
        .deinterleave(Vector::<S, T>::from_slice(simd, &line[lanes..]))
}

/// For each element of a square, a matrix with rows of `STRIP_COLUMNS`.
pub struct Points<T> {
    values: Buffer<T>,
    matrix_len: usize,
}

impl<T: Real> Points<T> {
    pub fn new(rows: usize) -> Self {
        // A store may run past the last row. An odd number keeps the points out of each other's cache sets.
        let matrix_len = ((rows + 1) | 1) * STRIP_COLUMNS;
        Self { values: Buffer::scratch(POINTS * matrix_len), matrix_len }
    }

    pub fn matrix(&mut self, point: usize) -> &mut [T] {
        &mut self.values[point * self.matrix_len..]
    }

    #[inline(always)]
    pub fn load<S: Simd, const N: usize>(
        &self,
        simd: S,
        row: usize,
        column: usize,
    ) -> Square<S, T, N> {
        let (values, mut square) = (
            &self.values[row * STRIP_COLUMNS + column..],
            [[Vector::<S, T>::splat(simd, T::ZERO); N]; N],
        );
        for (point, vector) in square.as_flattened_mut().iter_mut().enumerate() {
            *vector = Vector::<S, T>::from_slice(
                simd,
                &values[point * self.matrix_len..][..Vector::<S, T>::LEN],
            );
        }
        square
    }

    #[inline(always)]
    pub fn store<S: Simd, const N: usize>(
        &mut self,
        row: usize,
        column: usize,
        square: Square<S, T, N>,
    ) {
        let values = &mut self.values[row * STRIP_COLUMNS + column..];
        for (point, vector) in square.as_flattened().iter().enumerate() {
            vector.store_slice(&mut values[point * self.matrix_len..][..Vector::<S, T>::LEN]);
        }
    }
}
