//! Pooling. The positions that each window covers are listed once and used for many channels.

mod two_by_two;

use std::hint::select_unpredictable;

use crate::cpu::copy::RowMajor;
use crate::cpu::gemm::pack::{Matrix, pack};
use crate::cpu::lanes::{self, Lanes};
use crate::cpu::parallel::{for_each_chunk, max_threads};
use crate::cpu::ranges::{pieces, unravel};
use crate::cpu::scalar::{Real, Scalar};
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, vectorized};
use crate::cpu::tuning::{BLOCK, GRAIN_ELEMENTS, REDUCTION_FAN};
use crate::error::Result;
use crate::ir::window::{WindowAxes, WindowAxis, space_in_3d};
use crate::memory::buffer::Buffer;
use crate::memory::cache::check_room;
use crate::memory::storage::View;

/// A vector of planes this large still fits the last-level cache.
const MAX_VECTORISED_PLANE: usize = 1 << 16;

/// The most positions of a plane's windows that are listed at once, which bounds their memory.
const MAX_LISTED: usize = 1 << 20;

/// A window sliding over each channel of each sample.
pub struct Pooling {
    cpu: Cpu,
    axes: [WindowAxis; 3],
    input: [usize; 3],
    output: [usize; 3],
    planes: usize,
}

/// For consecutive windows, the positions in a plane that they cover.
#[derive(Clone, Default)]
struct Windows {
    positions: Vec<usize>,
    ends: Vec<usize>,
}

impl Windows {
    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = &[usize]> {
        let mut start = 0;
        self.ends.iter().map(move |&end| &self.positions[std::mem::replace(&mut start, end)..end])
    }
}

impl Pooling {
    pub fn new(cpu: Cpu, window: &WindowAxes, input: &[usize], output: &[usize]) -> Self {
        let planes = input[0] * input[1];
        Self {
            cpu,
            axes: window.in_3d(),
            input: space_in_3d(input),
            output: space_in_3d(output),
            planes,
        }
    }

    fn lens(&self) -> [usize; 2] {
        [self.input, self.output].map(|space| space.iter().product())
    }

    /// In planes. Listing the windows costs about as much as pooling a few.
    fn grain(&self) -> usize {
        (GRAIN_ELEMENTS / 4 / self.lens()[0].max(1)).max(4)
    }

    /// Each thread lists at least one window, in a vector that may have doubled.
    fn check_room_for_windows(&self) -> Result<()> {
        let covered: usize = (0..3).map(|i| self.axes[i].kernel.min(self.input[i])).product();
        check_room(covered, 2 * size_of::<usize>() * self.planes.min(max_threads()))
    }

    /// Calls `visit(first, windows)` on groups of windows that together are all of a plane's.
    fn for_each_group(&self, visit: &mut dyn FnMut(usize, &Windows)) {
        let (count, mut group) = (self.lens()[1], Windows::default());
        for window in 0..count {
            let at = unravel(window, self.output);
            let [planes, rows, columns] =
                [0, 1, 2].map(|i| self.axes[i].covered(at[i], self.input[i]));
            for plane in planes {
                for row in rows.clone().map(|row| (plane * self.input[1] + row) * self.input[2]) {
                    group.positions.extend(columns.clone().map(|column| row + column));
                }
            }
            group.ends.push(group.positions.len());
            if group.positions.len() >= 2 * BLOCK || window + 1 == count {
                visit(window + 1 - group.ends.len(), &group);
                group.positions.clear();
                group.ends.clear();
            }
        }
    }

    fn pool<T: Real, O: Scalar>(
        &self,
        x: View<T>,
        fold: impl Fn(&[T], &[usize]) -> O + Sync,
    ) -> Result<Buffer<O>> {
        let [in_len, out_len] = self.lens();
        let (x, mut out) = (RowMajor::new(x)?, Buffer::new(self.planes * out_len)?);
        self.check_room_for_windows()?;
        for_each_chunk(&mut out, out_len, self.grain(), |planes, out| {
            self.for_each_group(&mut |first, windows| {
                for (plane, out) in planes.clone().zip(out.chunks_exact_mut(out_len)) {
                    let x = &x[plane * in_len..][..in_len];
                    for (out, positions) in out[first..].iter_mut().zip(windows.iter()) {
                        *out = fold(x, positions);
                    }
                }
            });
        });
        Ok(out)
    }

    /// Windows of 2 × 2 always do. Others need planes to fill a vector, few enough positions to count in a
    /// float and to list, and enough work to pay for turning the planes round.
    fn suits_vectors<T: Real>(&self) -> bool {
        let ([in_len, out_len], taps) =
            (self.lens(), self.axes.iter().map(|axis| axis.kernel).product::<usize>());
        self.is_two_by_two()
            || 2 * self.planes >= self.cpu.vector_len::<T>()
                && (1..=MAX_VECTORISED_PLANE).contains(&in_len)
                && (in_len.div_ceil(2)..=MAX_LISTED).contains(&out_len.saturating_mul(taps))
    }

    /// Converts each window's first maximum, or its position. Unless the windows are 2 × 2, each lane has a plane.
    fn maxima<T: Real, O: Scalar>(
        &self,
        x: View<T>,
        gives_positions: bool,
        convert: impl Fn(T) -> O + Sync,
    ) -> Result<Buffer<O>> {
        let ([in_len, out_len], lanes) = (self.lens(), self.cpu.vector_len::<T>());
        let (x, mut out) = (RowMajor::new(x)?, Buffer::new(self.planes * out_len)?);
        let write = |found: &[T], out: &mut [O]| {
            vectorized!(self.cpu, |_| lanes::map(Lanes::Each(found), out, &convert));
        };
        if self.is_two_by_two() {
            let together = BLOCK.div_ceil(out_len);
            for_each_chunk(&mut out, out_len, GRAIN_ELEMENTS / in_len, |planes, out| {
                let mut found = Buffer::scratch(together * out_len + lanes);
                for (planes, out) in
                    pieces(planes, together).zip(out.chunks_mut(together * out_len))
                {
                    self.two_by_two_maxima(&x, planes, gives_positions, &mut found);
                    write(&found, out);
                }
            });
            return Ok(out);
        }
        let (mut groups, width) = (Vec::new(), out_len.next_multiple_of(lanes));
        self.for_each_group(&mut |_, windows| groups.push(windows.clone()));
        for_each_chunk(&mut out, lanes * out_len, GRAIN_ELEMENTS / lanes / in_len, |units, out| {
            let [mut turned, mut found] =
                [in_len.max(width), out_len].map(|len| Buffer::scratch(len * lanes));
            for (unit, out) in units.zip(out.chunks_mut(lanes * out_len)) {
                let planes = Matrix {
                    data: &x[unit * lanes * in_len..],
                    row_stride: 1,
                    column_stride: in_len,
                };
                pack(self.cpu, planes, [in_len, out.len() / out_len], &mut turned, lanes);
                let mut places = found.chunks_exact_mut(lanes);
                vectorized!(self.cpu, |simd| for windows in &groups {
                    for (positions, place) in windows.iter().zip(&mut places) {
                        first_maxima(simd, &turned, positions)[usize::from(gives_positions)]
                            .store_slice(place);
                    }
                });
                pack(
                    self.cpu,
                    Matrix { data: &found, row_stride: 1, column_stride: lanes },
                    [lanes, out_len],
                    &mut turned,
                    width,
                );
                for (out, plane) in out.chunks_exact_mut(out_len).zip(turned.chunks_exact(width)) {
                    write(plane, out);
                }
            }
        });
        Ok(out)
    }

    pub fn max<T: Real>(&self, x: View<T>) -> Result<Buffer<T>> {
        if self.suits_vectors::<T>() {
            return self.maxima(x, false, |value| value);
        }
        self.pool(x, |x, positions| x[first_maximum(x, positions)])
    }

    pub fn max_index<T: Real>(&self, x: View<T>) -> Result<Buffer<i64>> {
        // Added to 2⁵², a whole number stands in the lowest bits. Unlike `as`, this vectorises.
        let whole =
            |position: T| i64::from((position.to_f64() + (1_u64 << 52) as f64).to_bits() as u32);
        if self.suits_vectors::<T>() {
            return self.maxima(x, true, whole);
        }
        self.pool(x, |x, positions| first_maximum(x, positions) as i64)
    }

    pub fn sum<T: Real>(&self, x: View<T>) -> Result<Buffer<T>> {
        self.pool(x, sum_at)
    }

    /// Adds each window's value to all the positions that it covers.
    pub fn spread<T: Real>(&self, y: View<T>) -> Result<Buffer<T>> {
        let [in_len, out_len] = self.lens();
        let (y, mut x) = (RowMajor::new(y)?, Buffer::new(self.planes * in_len)?);
        self.check_room_for_windows()?;
        for_each_chunk(&mut x, in_len, self.grain(), |planes, x| {
            x.fill(T::ZERO);
            self.for_each_group(&mut |first, windows| {
                for (plane, x) in planes.clone().zip(x.chunks_exact_mut(in_len)) {
                    for (&value, positions) in
                        y[plane * out_len + first..].iter().zip(windows.iter())
                    {
                        positions.iter().for_each(|&position| x[position] += value);
                    }
                }
            });
        });
        Ok(x)
    }
}

#[inline(always)]
fn first_maximum<T: Real>(x: &[T], positions: &[usize]) -> usize {
    let (mut best, mut best_value) = (positions[0], x[positions[0]]);
    for &position in &positions[1..] {
        let value = x[position];
        if value.is_unordered() && !best_value.is_unordered() {
            return position;
        }
        best = select_unpredictable(value > best_value, position, best);
        best_value = if value > best_value { value } else { best_value };
    }
    best
}

/// `first_maximum` in each lane: the values, and their positions.
#[inline(always)]
fn first_maxima<S: Simd, T: Real>(simd: S, x: &[T], positions: &[usize]) -> [Vector<S, T>; 2] {
    let lanes = Vector::<S, T>::LEN;
    let mut best = Vector::<S, T>::splat(simd, T::from_f64(f64::NEG_INFINITY));
    let mut place = Vector::<S, T>::splat(simd, T::from_f64(f64::from(positions[0] as i32)));
    for &position in positions {
        let value = Vector::<S, T>::from_slice(simd, &x[position * lanes..][..lanes]);
        let position = Vector::<S, T>::splat(simd, T::from_f64(f64::from(position as i32)));
        [best, place] = earlier_unless_beaten::<S, T>([best, place], [value, position]);
    }
    [best, place]
}

/// Of two values with their positions, the greater, or the first NaN.
#[inline(always)]
fn earlier_unless_beaten<S: Simd, T: Real>(
    [best, place]: [Vector<S, T>; 2],
    [value, position]: [Vector<S, T>; 2],
) -> [Vector<S, T>; 2] {
    let wins = !value.simd_le(best) & best.simd_eq(best);
    [wins.select(value, best), wins.select(position, place)]
}

/// Halves large windows, so that their sums are as accurate as a reduction's.
fn sum_at<T: Real>(x: &[T], positions: &[usize]) -> T {
    if positions.len() <= REDUCTION_FAN {
        return positions.iter().map(|&position| x[position]).sum();
    }
    let (first, second) = positions.split_at(positions.len() / 2);
    sum_at(x, first) + sum_at(x, second)
}
