//! Resizing along one axis, where an output row is a weighted sum of whole rows.

#![allow(unsafe_code)]

use crate::cpu::prefetch::prefetch;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, vectorized};
use crate::cpu::tuning::PREFETCH_BYTES;
use crate::ir::operator::Resize;

/// The map along one axis, as a sparse matrix in compressed rows.
pub struct Weights<T> {
    pub from: usize,
    pub to: usize,
    starts: Vec<usize>,
    terms: Vec<(usize, T)>,
    /// The number of terms in each row, if they all have the same.
    pub each: Option<usize>,
}

impl<T: Real> Weights<T> {
    pub fn new(resize: &Resize, from: usize, to: usize) -> Self {
        let [n, m] = if resize.is_transposed { [to, from] } else { [from, to] };
        let pair = |output: usize| {
            let position = resize.position(output, n, m);
            let (before, share) = (position as usize, position - position as usize as f64);
            let (after, share) = (before + usize::from(share > 0.0), T::from_f64(share));
            [(output, before, T::ONE - share), (output, after, share)]
        };
        let mut entries = Vec::from_iter((0..m).flat_map(pair));
        if resize.is_transposed {
            entries.iter_mut().for_each(|(row, column, _)| std::mem::swap(row, column));
            entries.sort_by_key(|&(row, ..)| row);
        }
        let mut starts = vec![0; to + 1];
        entries.iter().for_each(|&(row, ..)| starts[row + 1] += 1);
        (0..to).for_each(|row| starts[row + 1] += starts[row]);
        let terms = Vec::from_iter(entries.into_iter().map(|(_, column, weight)| (column, weight)));
        assert!(terms.iter().all(|&(column, _)| column < from));
        let each = Some(starts[1]).filter(|each| (0..=to).all(|row| starts[row] == row * each));
        Self { from, to, starts, terms, each }
    }

    /// An output's inputs, each with its weight.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[(usize, T)] {
        &self.terms[self.starts[row]..self.starts[row + 1]]
    }

    /// Computes as many rows of `[outer · to, inner]` as `out` holds, from `first` on.
    pub fn apply(&self, cpu: Cpu, x: &[T], inner: usize, first: usize, out: &mut [T]) {
        let (x, first) = (&x[first / self.to * self.from * inner..], first % self.to);
        let is_whole = inner >= cpu.vector_len::<T>();
        vectorized!(cpu, |simd| match self.each {
            Some(2) if is_whole => self.apply_evenly::<_, 2>(simd, x, inner, first, out),
            Some(4) if is_whole => self.apply_evenly::<_, 4>(simd, x, inner, first, out),
            _ => {
                let (mut x, mut row) = (x, first);
                for out in out.chunks_exact_mut(inner) {
                    if row == self.to {
                        (x, row) = (&x[self.from * inner..], 0);
                    }
                    combine(simd, self.row(row), x, out);
                    row += 1;
                }
            }
        });
    }

    /// For rows of `N` terms and at least a vector, which are most. A short row has no time for more loops.
    #[inline(always)]
    fn apply_evenly<S: Simd, const N: usize>(
        &self,
        simd: S,
        x: &[T],
        inner: usize,
        mut first: usize,
        mut out: &mut [T],
    ) {
        let (lanes, (terms, _)) = (Vector::<S, T>::LEN, self.terms.as_chunks::<N>());
        assert!(inner >= lanes && out.len().is_multiple_of(inner));
        for x in x.chunks_exact(self.from * inner) {
            let own;
            (own, out) = out.split_at_mut(out.len().min((self.to - first) * inner));
            // SAFETY: each term is of one of the `from` rows of `x`, and each vector lies within a row.
            unsafe {
                if inner == lanes {
                    for (terms, out) in terms[first..].iter().zip(own.chunks_exact_mut(lanes)) {
                        weighted_sum(simd, terms, x, lanes, 0).store_slice(out);
                    }
                } else {
                    for (terms, out) in terms[first..].iter().zip(own.chunks_mut(inner)) {
                        // The last vector may overlap the one before it.
                        let (terms, last, mut column) = (*terms, out.len() - lanes, 0);
                        while column < last {
                            prefetch(
                                out.as_ptr().wrapping_add(column).wrapping_byte_add(PREFETCH_BYTES),
                                lanes,
                            );
                            weighted_sum(simd, &terms, x, inner, column)
                                .store_slice(out.get_unchecked_mut(column..column + lanes));
                            column += lanes;
                        }
                        prefetch(
                            out.as_ptr().wrapping_add(last).wrapping_byte_add(PREFETCH_BYTES),
                            lanes,
                        );
                        weighted_sum(simd, &terms, x, inner, last).store_slice(&mut out[last..]);
                    }
                }
            }
            if out.is_empty() {
                return;
            }
            first = 0;
        }
    }
}

/// # Safety
///
/// Each term's row of `x` must have a vector from `column` on.
#[inline(always)]
unsafe fn weighted_sum<S: Simd, T: Real, const N: usize>(
    simd: S,
    terms: &[(usize, T); N],
    x: &[T],
    inner: usize,
    column: usize,
) -> Vector<S, T> {
    let mut sum = Vector::<S, T>::splat(simd, T::ZERO);
    for &(row, weight) in terms {
        let start = row * inner + column;
        // SAFETY: the caller checked it.
        let values = unsafe { x.get_unchecked(start..start + Vector::<S, T>::LEN) };
        sum = Vector::<S, T>::splat(simd, weight)
            .mul_add(Vector::<S, T>::from_slice(simd, values), sum);
    }
    sum
}

/// Sets `out` to a weighted sum of the rows of `x`.
#[inline(always)]
fn combine<S: Simd, T: Real>(simd: S, terms: &[(usize, T)], x: &[T], out: &mut [T]) {
    #[inline(always)]
    fn strip<S: Simd, T: Real, const VECTORS: usize>(
        simd: S,
        terms: &[(usize, T)],
        (x, inner): (&[T], usize),
        out: &mut [T],
    ) {
        let each = out.len() / VECTORS;
        let mut sums = [Vector::<S, T>::splat(simd, T::ZERO); VECTORS];
        for &(row, weight) in terms {
            let (x, weight) = (&x[row * inner..][..out.len()], Vector::<S, T>::splat(simd, weight));
            for (index, sum) in sums.iter_mut().enumerate() {
                let values = Vector::<S, T>::from_prefix(simd, &x[index * each..][..each]);
                *sum = weight.mul_add(values, *sum);
            }
        }
        for (index, sum) in sums.into_iter().enumerate() {
            sum.store_prefix(&mut out[index * each..][..each]);
        }
    }
    let (lanes, inner, mut done) = (Vector::<S, T>::LEN, out.len(), 0);
    if inner == lanes {
        return strip::<S, T, 1>(simd, terms, (x, lanes), out);
    } else if let [out] = out {
        *out = terms.iter().fold(T::ZERO, |sum, &(row, weight)| sum + weight * x[row]);
        return;
    }
    while done + 4 * lanes <= inner {
        strip::<S, T, 4>(simd, terms, (&x[done..], inner), &mut out[done..][..4 * lanes]);
        done += 4 * lanes;
    }
    if done + 2 * lanes <= inner {
        strip::<S, T, 2>(simd, terms, (&x[done..], inner), &mut out[done..][..2 * lanes]);
        done += 2 * lanes;
    }
    if done + lanes <= inner {
        strip::<S, T, 1>(simd, terms, (&x[done..], inner), &mut out[done..][..lanes]);
        done += lanes;
    }
    if done < inner {
        strip::<S, T, 1>(simd, terms, (&x[done..], inner), &mut out[done..]);
    }
}
