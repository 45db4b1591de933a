//! Kernels that map each line along an axis to a line of the same length.

use super::copy::RowMajor;
use super::parallel::for_each_chunk;
use super::scalar::Scalar;
use super::tuning::GRAIN_ELEMENTS;
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::layout::split_at_axis;
use crate::memory::buffer::Buffer;
use crate::memory::storage::View;

/// Runs `kernel` on each `[len, inner]` slab of the input and the output.
fn for_each_slab<T: Scalar, O: Scalar>(
    x: View<T>,
    axis: usize,
    cost: usize,
    kernel: impl Fn(&[T], &mut [O], usize) + Sync,
) -> Result<Buffer<O>> {
    let [_, len, inner] = split_at_axis(x.shape(), axis);
    let (x, slab) = (RowMajor::new(x)?, len * inner);
    let mut out = Buffer::new(x.len())?;
    for_each_chunk(&mut out, slab, GRAIN_ELEMENTS / cost / slab.max(1), |slabs, out| {
        for (x, out) in x[slabs.start * slab..].chunks_exact(slab).zip(out.chunks_exact_mut(slab)) {
            kernel(x, out, inner);
        }
    });
    Ok(out)
}

/// Singles are summed as doubles, so that a long line does not drift.
pub fn cumsum<T: Scalar>(x: View<T>, axis: usize) -> Result<Buffer<T>> {
    fn run<T: Scalar, S: Scalar>(
        x: &[T],
        out: &mut [T],
        inner: usize,
        widen: impl Fn(T) -> S,
        narrow: impl Fn(S) -> T,
    ) {
        let mut sums = Buffer::scratch(inner);
        sums.fill(S::ZERO);
        for (x, out) in x.chunks_exact(inner).zip(out.chunks_exact_mut(inner)) {
            for ((sum, &x), out) in sums.iter_mut().zip(x).zip(out) {
                *sum = sum.plus(widen(x));
                *out = narrow(*sum);
            }
        }
    }
    for_each_slab(x, axis, 4, |x, out, inner| match T::DTYPE {
        DType::BF16 | DType::F16 | DType::F32 => run(x, out, inner, T::to_f64, T::from_f64),
        DType::F64 | DType::I64 | DType::U8 | DType::Bool => run(x, out, inner, |x| x, |sum| sum),
    })
}

/// An element's sort key and its index.
pub type Ranked = [i64; 2];

/// Orders by key, and equal keys by index.
#[inline(always)]
pub fn rank(&[key, index]: &Ranked) -> i128 {
    i128::from(key) << 64 | i128::from(index.cast_unsigned())
}

#[inline(never)]
pub fn sort(line: &mut [Ranked]) {
    line.sort_unstable_by_key(rank);
}

pub fn argsort<T: Scalar>(x: View<T>, axis: usize, descending: bool) -> Result<Buffer<i64>> {
    let flip = if descending { !0 } else { 0 };
    for_each_slab(x, axis, 64, |x, out, inner| {
        let mut line = Buffer::<i64>::scratch(2 * (x.len() / inner));
        let line = line.as_chunks_mut().0;
        for column in 0..inner {
            for (index, ranked) in line.iter_mut().enumerate() {
                *ranked = [x[index * inner + column].sort_key() ^ flip, index as i64];
            }
            sort(line);
            for (place, &[_, index]) in line.iter().enumerate() {
                out[place * inner + column] = index;
            }
        }
    })
}
