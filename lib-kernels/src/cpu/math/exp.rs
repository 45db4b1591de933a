//! The exponential, and the functions made from it.

use std::f64::consts::{LN_2, LOG2_E};

use super::Math;
use crate::cpu::simd::vector::*;

/// `(n, p)` such that eˣ = 2ⁿ(1 + p), with n the integer nearest to x / log 2.
#[inline(always)]
fn reduce<S, V: Floats<S>>(x: V) -> (V, V) {
    let [high, low] = V::CONSTANTS.ln_2;
    let n = x.rounded_product(LOG2_E);
    let r = n.mul_add(x.filled(-low), n.mul_add(x.filled(-high), x));
    (n, (r * r).mul_add(r.polynomial(V::CONSTANTS.exp), r))
}

#[inline(always)]
pub fn exp<S, V: Floats<S>>(x: V) -> V {
    let underflow = -(V::BIAS + f64::from(V::MANTISSA_BITS) + 2.0) * LN_2;
    // Computing a zero by underflow is slow on some processors, and −∞ is common in masks.
    let is_zero = x.simd_lt(x.constant(underflow));
    let zero = x.constant(0.0);
    let (n, p) = reduce(is_zero.select(zero, x).at_most((V::BIAS + 2.0) * LN_2));
    // Two factors reach the subnormals and infinity, where 2ⁿ itself has no encoding.
    let half = n.rounded_product(0.5);
    let scale = half.power_of_two();
    is_zero.select(zero, p.mul_add(scale, scale) * (n - half).power_of_two())
}

/// `exp` without the care for overflow.
#[inline(always)]
fn exp_of_negative<S, V: Floats<S>>(x: V) -> V {
    const LIFT: f64 = 64.0;
    let is_zero = x.simd_lt(x.constant(-(V::BIAS + f64::from(V::MANTISSA_BITS) + 2.0) * LN_2));
    let zero = x.constant(0.0);
    let (n, p) = reduce(is_zero.select(zero, x));
    // 2ⁿ is lifted out of the subnormals, where it has no encoding.
    let scale = (n + x.constant(V::ROUNDER + V::BIAS + LIFT)).bits_shl(V::MANTISSA_BITS);
    is_zero.select(zero, p.mul_add(scale, scale) * x.constant(1.0 / (1_u128 << LIFT as u32) as f64))
}

/// Below this, eˣ − 1 rounds to −1.
const EXPM1_FLOOR: f64 = -40.0;

#[inline(always)]
pub fn expm1<S, V: Floats<S>>(x: V) -> V {
    let (n, p) = reduce(x.at_least(EXPM1_FLOOR).at_most((V::BIAS + 1.25) * LN_2));
    // Half of 2ⁿ has an encoding even where the result only just fits.
    let half_scale = (n - x.constant(1.0)).power_of_two();
    let half_result = half_scale.mul_add(p, half_scale - x.constant(0.5));
    n.simd_eq(x.constant(0.0)).select(p, half_result + half_result).copysign(x)
}

/// −t/(2 + t) with t = e^(−2|x|) − 1, which neither overflows nor cancels.
#[inline(always)]
pub fn tanh<S, V: Floats<S>>(x: V) -> V {
    let (n, p) = reduce((x.abs() * x.constant(-2.0)).at_least(EXPM1_FLOOR));
    let scale = n.power_of_two();
    let t = scale.mul_add(p, scale - x.constant(1.0));
    (t / (t + x.constant(2.0))).copysign(x)
}

#[inline(always)]
pub fn sigmoid<S, V: Floats<S>>(x: V) -> V {
    let (decay, one) = (exp_of_negative(-x.abs()), x.constant(1.0));
    x.simd_lt(x.constant(0.0)).select(decay, one) / (one + decay)
}
