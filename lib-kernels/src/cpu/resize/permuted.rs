//! Resizing along an axis within vectors, where each term of a vector of outputs is a permutation of
//! neighbouring inputs. Only AVX-512 has such permutations.

use super::weights::Weights;
use crate::cpu::prefetch::prefetch;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, InstructionSet, Needs, vectorized};
use crate::cpu::tuning::{BLOCK, MAX_LANES};

/// The most outputs in a period. Their terms stay in the L1 cache.
const MAX_PERIOD: usize = 2 * BLOCK;

/// The periods that use a vector's terms while those are in registers.
const TOGETHER: usize = 8;

/// One term of each output in a vector.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Term<T> {
    indices: Permutation,
    weights: [T; MAX_LANES],
    /// Where the inputs that `indices` counts begin.
    start: usize,
}

pub struct Permuted<T> {
    /// The inputs and the outputs after which the terms repeat. The outputs fill whole vectors.
    pub period: [usize; 2],
    /// The terms of each output, which are 2 that read one vector each, or 4 that read two.
    each: usize,
    terms: Vec<Term<T>>,
}

impl<T: Real> Permuted<T> {
    /// For an axis after which `inner` elements follow, if the inputs are near enough.
    pub fn new(cpu: Cpu, weights: &Weights<T>, inner: usize) -> Option<Self> {
        let (lanes, len) = (cpu.vector_len::<T>(), weights.to * inner);
        let items = lanes >> len.trailing_zeros().min(lanes.ilog2());
        let suits = cpu.instruction_set() == InstructionSet::Avx512 && items * len <= MAX_PERIOD;
        let each = weights.each.filter(|&each| suits && matches!(each, 2 | 4))?;
        let mut terms = Vec::new();
        let (mut item, mut row, mut column) = (0, 0, 0);
        for _ in 0..items * len / lanes {
            let mut all = [([0; MAX_LANES], [T::ZERO; MAX_LANES]); 4];
            for lane in 0..lanes {
                for (&(source, weight), (sources, factors)) in weights.row(row).iter().zip(&mut all)
                {
                    sources[lane] = (item * weights.from + source) * inner + column;
                    factors[lane] = weight;
                }
                (item, row, column) = match (row + 1 == weights.to, column + 1 == inner) {
                    (_, false) => (item, row, column + 1),
                    (false, true) => (item, row + 1, 0),
                    (true, true) => (item + 1, 0, 0),
                };
            }
            for (sources, weights) in &all[..each] {
                let start = *sources[..lanes].iter().min()?;
                if sources[..lanes].iter().any(|source| source - start >= each / 2 * lanes) {
                    return None;
                }
                let indices = Permutation::new::<T>(lanes, |lane| sources[lane] - start);
                terms.push(Term { indices, weights: *weights, start });
            }
        }
        Some(Self { period: [items * weights.from * inner, items * len], each, terms })
    }

    /// Both begin with a period.
    pub fn apply(&self, cpu: Cpu, x: &[T], out: &mut [T]) {
        vectorized!(cpu, Needs::Avx512, |simd| match self.each {
            2 => self.apply_terms::<_, 2>(simd, x, out),
            _ => self.apply_terms::<_, 4>(simd, x, out),
        });
    }

    #[inline(always)]
    fn apply_terms<S: Simd, const N: usize>(&self, simd: S, x: &[T], out: &mut [T]) {
        let (lanes, [from, to]) = (Vector::<S, T>::LEN, self.period);
        for (block, out) in out.chunks_mut(TOGETHER * to).enumerate() {
            let x = &x[block * TOGETHER * from..];
            for (vector, terms) in self.terms.as_chunks::<N>().0.iter().enumerate() {
                let mut own = [(terms[0].indices, Vector::<S, T>::splat(simd, T::ZERO), 0); N];
                for (own, term) in own.iter_mut().zip(terms) {
                    *own = (
                        term.indices,
                        Vector::<S, T>::from_slice(simd, &term.weights[..lanes]),
                        term.start,
                    );
                }
                let (mut source, mut target) = (0, vector * lanes);
                while target < out.len() {
                    let next = x.as_ptr().wrapping_add(source + own[0].2 + TOGETHER * from);
                    prefetch(next, N / 2 * lanes);
                    let mut sum = Vector::<S, T>::splat(simd, T::ZERO);
                    for (indices, weights, start) in &own {
                        let low = load(simd, x, source + start);
                        let high = if N > 2 { load(simd, x, source + start + lanes) } else { low };
                        sum = weights.mul_add(low.permuted(high, indices), sum);
                    }
                    match out[target..].get_mut(..lanes) {
                        Some(out) => sum.store_slice(out),
                        None => sum.store_prefix(&mut out[target..]),
                    }
                    (source, target) = (source + from, target + to);
                }
            }
        }
    }
}

/// A vector from `start` on, with zeros beyond the end.
#[inline(always)]
fn load<S: Simd, T: Real>(simd: S, x: &[T], start: usize) -> Vector<S, T> {
    match x.get(start..start + Vector::<S, T>::LEN) {
        Some(values) => Vector::<S, T>::from_slice(simd, values),
        None => Vector::<S, T>::from_prefix(simd, &x[start.min(x.len())..]),
    }
}
