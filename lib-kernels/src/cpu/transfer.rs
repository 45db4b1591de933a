//! Copying between two strided layouts, on one thread.

use super::gemm::pack::transposed;
use super::scalar::{Real, Scalar};
use super::simd::vector::*;
use super::simd::{Cpu, vectorized, vectorized_for};
use super::tuning::MAX_LANES;
use crate::ir::dtype::{with_element, with_float};
use crate::ir::layout::Layout;
use crate::ir::program::Write;
use crate::memory::storage::{Operand, SliceMut};

/// The last two axes of a copy: their lengths, and their strides in the source and the target.
#[derive(Clone, Copy)]
struct Plane {
    size: [usize; 2],
    from: [usize; 2],
    to: [usize; 2],
}

/// The layouts have one shape of at least two axes, and no negative stride.
pub fn transfer(cpu: Cpu, from: Operand, out: SliceMut, to: &Layout, write: Write) {
    let outer = to.shape.len() - 2;
    let last_two =
        |layout: &Layout| [layout.strides[outer] as usize, layout.strides[outer + 1] as usize];
    let plane = Plane {
        size: [to.shape[outer], to.shape[outer + 1]],
        from: last_two(from.layout),
        to: last_two(to),
    };
    let starts: &mut dyn Iterator<Item = _> =
        &mut (0..to.shape[..outer].iter().product()).map(|index: usize| {
            let first = index * plane.size[0] * plane.size[1];
            [from.layout, to]
                .map(|layout| if first == 0 { layout.offset } else { layout.position(first) })
        });
    let dtype = from.slice.dtype();
    let is_transposing = plane.from[0] == 1 && plane.from[1] > 1 && plane.to[1] == 1;
    if dtype.is_float()
        && !dtype.is_half()
        && is_transposing
        && write == Write::Replace
        && plane.size.iter().all(|&len| len >= cpu.vector_len::<f32>())
    {
        return with_float!(dtype, T => {
            let (x, out) = (from.typed::<T>().data, out.typed());
            starts.for_each(|[i, j]| vectorized!(cpu, |simd| transpose(simd, &x[i..], &mut out[j..], plane)));
        });
    }
    with_element!(dtype, T => {
        let (x, out) = (from.typed::<T>().data, out.typed());
        if write == Write::Replace && [plane.from[1], plane.to[1]] == [1, 1] {
            return starts.for_each(|[i, j]| (0..plane.size[0]).for_each(|row| {
                out[j + row * plane.to[0]..][..plane.size[1]].copy_from_slice(&x[i + row * plane.from[0]..][..plane.size[1]]);
            }));
        }
        starts.for_each(|[i, j]| vectorized_for!(T, cpu, match write {
            Write::Replace => combine_plane(&x[i..], &mut out[j..], plane, |_, x| x),
            Write::Add => combine_plane(&x[i..], &mut out[j..], plane, T::plus),
        }));
    });
}

#[inline(always)]
fn combine_plane<T: Scalar>(
    x: &[T],
    out: &mut [T],
    Plane { size: [rows, columns], from, to }: Plane,
    combine: impl Fn(T, T) -> T,
) {
    for row in 0..rows {
        let (x, out) = (&x[row * from[0]..], &mut out[row * to[0]..]);
        match (from[1], to[1]) {
            (1, 1) => {
                out[..columns].iter_mut().zip(x).for_each(|(out, &x)| *out = combine(*out, x))
            }
            (0, 1) => out[..columns].iter_mut().for_each(|out| *out = combine(*out, x[0])),
            (from, to) => {
                (0..columns).for_each(|i| out[i * to] = combine(out[i * to], x[i * from]))
            }
        }
    }
}

/// Transposes square tiles in registers. Those at the edges overlap their neighbours.
#[inline(always)]
fn transpose<S: Simd, T: Real>(simd: S, x: &[T], out: &mut [T], Plane { size, from, to }: Plane) {
    let lanes = Vector::<S, T>::LEN;
    let starts = |len: usize| (0..len).step_by(lanes).map(move |start| start.min(len - lanes));
    for row in starts(size[0]) {
        for column in starts(size[1]) {
            let mut tile = [Vector::<S, T>::splat(simd, T::ZERO); MAX_LANES];
            for (i, vector) in tile[..lanes].iter_mut().enumerate() {
                *vector =
                    Vector::<S, T>::from_slice(simd, &x[(column + i) * from[1] + row..][..lanes]);
            }
            for (i, vector) in transposed::<S, T>(tile)[..lanes].iter().enumerate() {
                vector.store_slice(&mut out[(row + i) * to[0] + column..][..lanes]);
            }
        }
    }
}
