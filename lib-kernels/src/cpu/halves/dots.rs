//! Products of a few rows with a matrix of half precision, which is read once, where it lies.
//! Memory limits them, so they take half the time of `f32`. A language model's step is made of these.

use crate::cpu::copy::copy;
use crate::cpu::parallel::for_each_chunk;
use crate::cpu::prefetch::prefetch;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, vectorized};
use crate::cpu::tuning::{GRAIN_ELEMENTS, MAX_LANES, PREFETCH_BYTES};
use crate::error::Result;
use crate::ir::layout::Layout;
use crate::memory::buffer::Buffer;
use crate::memory::half::Half;
use crate::memory::storage::View;

/// With more rows than this, packing the matrix pays.
pub const MAX_ROWS: usize = 4;

/// Enough independent sums to hide the latency of a multiply-add.
const SUMS: usize = 4;

/// `a` is row-major `[batch, rows, terms]`, and `b` is `[.., columns, terms]` with consecutive terms.
pub fn multiply<H: Half>(cpu: Cpu, a: &[f32], rows: usize, b: View<H>) -> Result<Buffer<f32>> {
    let &[.., columns, terms] = b.shape() else { unreachable!("it is a batch of matrices") };
    let starts = b.layout.only_axes(0..b.shape().len() - 1).coalesced();
    let step = starts.strides[starts.strides.len() - 1];
    let mut transposed = Buffer::new(starts.len() * rows)?;
    for_each_chunk(&mut transposed, rows, 2 * GRAIN_ELEMENTS / terms, |lines, out| {
        starts.for_each_run(lines.clone(), |position, done, count| {
            let first = lines.start + done;
            let (mut a, mut column) = (&a[first / columns * rows * terms..], first % columns);
            vectorized!(cpu, |simd| {
                for i in 0..count {
                    let line = &b.data[position.wrapping_add_signed(i as isize * step)..][..terms];
                    for (row, out) in out[(done + i) * rows..][..rows].iter_mut().enumerate() {
                        *out = dot(simd, &a[row * terms..][..terms], line);
                    }
                    column += 1;
                    if column == columns {
                        (a, column) = (&a[rows * terms..], 0);
                    }
                }
            });
        });
    });
    if rows == 1 {
        return Ok(transposed);
    }
    let layout = Layout::row_major([starts.len() / columns, columns, rows][..].into());
    copy(View { data: &transposed, layout: &layout.permuted(&[0, 2, 1]) })
}

#[inline(always)]
fn dot<S: Simd, H: Half>(simd: S, a: &[f32], b: &[H]) -> f32 {
    let lanes = Vector::<S, f32>::LEN;
    let mut sums = [Vector::<S, f32>::splat(simd, 0.0); SUMS];
    let (a_groups, b_groups) = (a.chunks_exact(SUMS * lanes), b.chunks_exact(SUMS * lanes));
    let (a_rest, b_rest) = (a_groups.remainder(), b_groups.remainder());
    for (a, b) in a_groups.zip(b_groups) {
        prefetch(b.as_ptr().wrapping_byte_add(2 * PREFETCH_BYTES), SUMS * lanes);
        for (i, sum) in sums.iter_mut().enumerate() {
            *sum = add_products(simd, &a[i * lanes..], &b[i * lanes..], *sum);
        }
    }
    let (a_rest, b_rest) = (a_rest.chunks_exact(lanes), b_rest.chunks_exact(lanes));
    let last = a_rest.remainder().iter().zip(b_rest.remainder());
    let last = last.fold(0.0, |sum, (a, b)| sum + a * b.widen());
    for (a, b) in a_rest.zip(b_rest) {
        sums[0] = add_products(simd, a, b, sums[0]);
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum() + last
}

/// Adds the products of the first vector of each.
#[inline(always)]
fn add_products<S: Simd, H: Half>(
    simd: S,
    a: &[f32],
    b: &[H],
    sum: Vector<S, f32>,
) -> Vector<S, f32> {
    let (lanes, mut wide) = (Vector::<S, f32>::LEN, [0.0; MAX_LANES]);
    for (wide, b) in wide.iter_mut().zip(&b[..lanes]) {
        *wide = b.widen();
    }
    let wide = Vector::<S, f32>::from_slice(simd, &wide[..lanes]);
    Vector::<S, f32>::from_slice(simd, &a[..lanes]).mul_add(wide, sum)
}
