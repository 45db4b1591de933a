//! One elementwise operation on one block of elements: the innermost loops.

use super::math;
use super::scalar::{Real, Scalar};
use super::simd::vector::*;
use super::simd::{Cpu, InstructionSet, vectorized, vectorized_for};
use crate::ir::ops::{Binary, Comparison, Unary};

/// An operand's values for a block.
#[derive(Clone, Copy)]
pub enum Lanes<'a, T> {
    Each(&'a [T]),
    All(T),
}

#[inline(always)]
pub fn map<T: Copy, O: Copy>(x: Lanes<T>, out: &mut [O], f: impl Fn(T) -> O) {
    match x {
        Lanes::Each(x) => {
            for (out, &x) in out.iter_mut().zip(x) {
                *out = f(x);
            }
        }
        Lanes::All(x) => out.fill(f(x)),
    }
}

#[inline(always)]
fn zip<A: Copy, B: Copy, O: Copy>(a: Lanes<A>, b: Lanes<B>, out: &mut [O], f: impl Fn(A, B) -> O) {
    match (a, b) {
        (Lanes::Each(a), Lanes::Each(b)) => {
            for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                *out = f(a, b);
            }
        }
        (Lanes::Each(_), Lanes::All(b)) => map(
            a,
            out,
            #[inline(always)]
            |a| f(a, b),
        ),
        (Lanes::All(a), _) => map(
            b,
            out,
            #[inline(always)]
            |b| f(a, b),
        ),
    }
}

/// The tail goes through the same vector code, so that a result does not depend on its position.
#[inline(always)]
fn map_vectors<S: Simd, T: Real>(
    simd: S,
    x: Lanes<T>,
    out: &mut [T],
    f: impl Fn(S::Wide<T>) -> S::Wide<T>,
) {
    let width = S::Wide::<T>::LEN;
    let (x, mut tail) = match x {
        Lanes::Each(x) => (x, S::Wide::<T>::splat(simd, T::ZERO)),
        Lanes::All(x) => (&[][..], S::Wide::<T>::splat(simd, x)),
    };
    let (whole, rest) = x.split_at(x.len() - x.len() % width);
    let (out, out_rest) = out.split_at_mut(whole.len());
    for (out, x) in out.chunks_exact_mut(width).zip(whole.chunks_exact(width)) {
        f(S::Wide::<T>::from_slice(simd, x)).store_slice(out);
    }
    if !out_rest.is_empty() {
        tail.as_mut_slice()[..rest.len()].copy_from_slice(rest);
        let result = f(tail);
        for out in out_rest.chunks_mut(width) {
            out.copy_from_slice(&result.as_slice()[..out.len()]);
        }
    }
}

#[inline(always)]
fn powers<S: Simd, T: Real>(simd: S, x: Lanes<T>, y: Lanes<T>, out: &mut [T]) {
    let width = S::Wide::<T>::LEN;
    for (index, out) in out.chunks_mut(width).enumerate() {
        let mut vectors = [S::Wide::<T>::splat(simd, T::ONE); 2];
        for (vector, lanes) in vectors.iter_mut().zip([x, y]) {
            match lanes {
                Lanes::All(value) => *vector = S::Wide::<T>::splat(simd, value),
                Lanes::Each(all) if out.len() == width => {
                    *vector = S::Wide::<T>::from_slice(simd, &all[index * width..][..width]);
                }
                Lanes::Each(all) => {
                    vector.as_mut_slice()[..out.len()]
                        .copy_from_slice(&all[index * width..][..out.len()]);
                }
            }
        }
        let result = math::pow(vectors[0], vectors[1]);
        if out.len() == width {
            result.store_slice(out);
        } else {
            out.copy_from_slice(&result.as_slice()[..out.len()]);
        }
    }
}

/// The operations that integers have too.
pub fn exact_unary<T: Scalar>(cpu: Cpu, op: Unary, x: Lanes<T>, out: &mut [T]) {
    let negated = |x: T| T::ZERO.minus(T::ONE).times(x);
    vectorized_for!(
        T,
        cpu,
        match op {
            Unary::Neg => map(x, out, negated),
            Unary::Abs => map(x, out, |x| if x <= T::ZERO { T::ZERO.minus(x) } else { x }),
            Unary::Square => map(x, out, |x| x.times(x)),
            Unary::Relu => map(x, out, |x| if x <= T::ZERO { T::ZERO } else { x }),
            Unary::Sign => map(x, out, |x| {
                if x > T::ZERO {
                    T::ONE
                } else if x < T::ZERO {
                    negated(T::ONE)
                } else {
                    x
                }
            }),
            _ => unreachable!("{op:?} takes only floats"),
        }
    );
}

/// For the functions that are rarely in a hot loop.
#[inline(never)]
fn each_scalar<T: Real>(x: Lanes<T>, out: &mut [T], f: fn(f64) -> f64) {
    map(x, out, |x| T::from_f64(f(x.to_f64())));
}

pub fn unary<T: Real>(cpu: Cpu, op: Unary, x: Lanes<T>, out: &mut [T]) {
    macro_rules! each_vector {
        ($f:path) => {
            vectorized!(cpu, |simd| map_vectors(
                simd,
                x,
                out,
                #[inline(always)]
                |x| $f(x)
            ))
        };
    }
    match op {
        Unary::Neg | Unary::Abs | Unary::Sign | Unary::Square | Unary::Relu => {
            exact_unary(cpu, op, x, out);
        }
        Unary::Floor => each_vector!(Floats::floor),
        Unary::Ceil => each_vector!(Floats::ceil),
        Unary::Round => each_vector!(Floats::round_ties_even),
        Unary::RoundToF16 => each_vector!(math::round_to_f16),
        Unary::RoundToBf16 => each_vector!(math::round_to_bf16),
        Unary::Sqrt => each_vector!(Floats::sqrt),
        Unary::Exp => each_vector!(math::exp),
        Unary::Expm1 => each_vector!(math::expm1),
        Unary::Log => each_vector!(math::log),
        Unary::Log1p => each_vector!(math::log1p),
        Unary::Tanh => each_vector!(math::tanh),
        Unary::Sigmoid => each_vector!(math::sigmoid),
        Unary::Erf => each_vector!(math::erf),
        Unary::Sin => each_vector!(math::sin),
        Unary::Cos => each_vector!(math::cos),
        Unary::Asin => each_scalar(x, out, libm::asin),
        Unary::Acos => each_scalar(x, out, libm::acos),
        Unary::Atan => each_scalar(x, out, libm::atan),
        Unary::Sinh => each_scalar(x, out, libm::sinh),
        Unary::Cosh => each_scalar(x, out, libm::cosh),
        Unary::Asinh => each_scalar(x, out, libm::asinh),
        // libm's gives numbers for some negative arguments.
        Unary::Acosh => each_scalar(x, out, |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
        Unary::Atanh => each_scalar(x, out, libm::atanh),
    }
}

/// The operations that integers have too.
pub fn exact_binary<T: Scalar>(cpu: Cpu, op: Binary, a: Lanes<T>, b: Lanes<T>, out: &mut [T]) {
    vectorized_for!(
        T,
        cpu,
        match op {
            Binary::Add => zip(a, b, out, T::plus),
            Binary::Sub => zip(a, b, out, T::minus),
            Binary::Mul => zip(a, b, out, T::times),
            Binary::Maximum => zip(a, b, out, T::greater),
            Binary::Minimum => zip(a, b, out, T::lesser),
            _ => unreachable!("{op:?} takes only floats"),
        }
    );
}

pub fn binary<T: Real>(cpu: Cpu, op: Binary, a: Lanes<T>, b: Lanes<T>, out: &mut [T]) {
    match op {
        Binary::Add | Binary::Sub | Binary::Mul | Binary::Maximum | Binary::Minimum => {
            exact_binary(cpu, op, a, b, out);
        }
        Binary::Div => vectorized!(cpu, |_| zip(a, b, out, |a, b| a / b)),
        Binary::Atan2 => zip(a, b, out, |a, b| T::from_f64(libm::atan2(a.to_f64(), b.to_f64()))),
        Binary::Pow if cpu.instruction_set() == InstructionSet::Portable => zip(a, b, out, T::powf),
        Binary::Pow => vectorized!(cpu, |simd| powers(simd, a, b, out)),
    }
}

pub fn compare<T: Scalar, M: Scalar>(
    cpu: Cpu,
    op: Comparison,
    a: Lanes<T>,
    b: Lanes<T>,
    out: &mut [M],
) {
    let mask = |holds: bool| if holds { M::ONE } else { M::ZERO };
    vectorized_for!(
        T,
        cpu,
        match op {
            Comparison::Equal => zip(a, b, out, |a, b| mask(a == b)),
            Comparison::NotEqual => zip(a, b, out, |a, b| mask(a != b)),
            Comparison::Less => zip(a, b, out, |a, b| mask(a < b)),
            Comparison::LessEqual => zip(a, b, out, |a, b| mask(a <= b)),
        }
    );
}

pub fn select<T: Scalar, M: Scalar>(
    cpu: Cpu,
    mask: Lanes<M>,
    a: Lanes<T>,
    b: Lanes<T>,
    out: &mut [T],
) {
    let pick = |mask: M, a: T, b: T| std::hint::select_unpredictable(mask != M::ZERO, a, b);
    vectorized_for!(
        T,
        cpu,
        match (mask, a, b) {
            (Lanes::All(mask), ..) => map(if mask != M::ZERO { a } else { b }, out, |x| x),
            (_, Lanes::All(a), _) => zip(mask, b, out, |mask, b| pick(mask, a, b)),
            (.., Lanes::All(b)) => zip(mask, a, out, |mask, a| pick(mask, a, b)),
            (Lanes::Each(mask), Lanes::Each(a), Lanes::Each(b)) => {
                for (((out, &mask), &a), &b) in out.iter_mut().zip(mask).zip(a).zip(b) {
                    *out = pick(mask, a, b);
                }
            }
        }
    );
}

pub fn cast<T: Scalar, O: Scalar>(cpu: Cpu, x: Lanes<T>, out: &mut [O]) {
    vectorized_for!(T, cpu, map(x, out, |x| O::from_f64(x.to_f64())));
}

/// Adds `terms` to `sums`.
pub fn accumulate<T: Scalar>(cpu: Cpu, sums: &mut [T], terms: &[T]) {
    vectorized_for!(T, cpu, {
        for (sum, &term) in sums.iter_mut().zip(terms) {
            *sum = sum.plus(term);
        }
    });
}
