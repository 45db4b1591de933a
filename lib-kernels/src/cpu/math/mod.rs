//! Vectorised elementary functions, within 4 ULP with or without fused multiply-adds.
//!
//! Each reduces its argument to a short interval and evaluates a polynomial there.

pub mod coefficients;
mod erf;
mod exp;
mod log;
mod narrow;
mod pow;
mod trig;

pub use erf::erf;
pub use exp::{exp, expm1, sigmoid, tanh};
pub use log::{log, log1p};
pub use narrow::{round_to_bf16, round_to_f16};
pub use pow::{pow, pow_estimate};
pub use trig::{cos, cos_estimate, sin, sin_estimate};

use super::scalar::{Real, Scalar};
use super::simd::vector::{Floats, Packed, Select};

/// The result of a function's usual path, which is right wherever `doubt` is zero. Elsewhere it is one.
#[derive(Clone, Copy)]
pub struct Estimate<V> {
    pub value: V,
    pub doubt: V,
}

impl<V> Estimate<V> {
    /// The value, with each lane in doubt computed by `exact`.
    #[inline(always)]
    fn mended<S, const N: usize>(
        self,
        arguments: [V; N],
        exact: fn([V::Element; N]) -> V::Element,
    ) -> V
    where
        V: Packed<S>,
    {
        let Self { mut value, doubt } = self;
        if V::holds_everywhere(doubt.simd_eq(doubt.constant(0.0))) {
            return value;
        }
        for lane in (0..V::LEN).filter(|&lane| doubt.as_slice()[lane] != V::Element::ZERO) {
            value.as_mut_slice()[lane] = exact(arguments.map(|x| x.as_slice()[lane]));
        }
        value
    }
}

/// What the functions need to know of a precision. Polynomials list their highest power first.
pub struct Constants<T: 'static> {
    mantissa_bits: u32,
    exponent_bias: i32,
    /// Parts of log 2. The first stays exact when multiplied by an exponent.
    ln_2: [T; 2],
    /// Parts of π/2. The first two stay exact times an integer of `trig_multiple_bits`.
    half_pi: [T; 3],
    trig_multiple_bits: i32,
    /// From here on erf rounds to 1.
    erf_saturation: f64,
    /// (eʳ − 1 − r)/r² for |r| ≤ (log 2)/2.
    exp: &'static [T],
    /// (2 atanh s − 2s)/s³ in s², for |s| ≤ 3 − 2√2.
    log: &'static [T],
    /// (sin r − r)/r³ in r², for |r| ≤ π/4.
    sin: &'static [T],
    /// (cos r − 1)/r² in r², for |r| ≤ π/4.
    cos: &'static [T],
    /// erf(x)/x − 1 in x², for |x| ≤ 1.
    erf: &'static [T],
    /// exp(x²) erfc(x) in (x − 2)/(x + 2), from x = 1 to saturation.
    erfc: &'static [T],
}

/// The pieces that the functions share.
pub trait Math<S>: Floats<S> {
    const CONSTANTS: Constants<Self::Element> = <Self::Element as Real>::CONSTANTS;
    const MANTISSA_BITS: u32 = Self::CONSTANTS.mantissa_bits;
    const BIAS: f64 = Self::CONSTANTS.exponent_bias as f64;
    /// Adding this rounds a number to an integer, which then stands in the lowest bits.
    const ROUNDER: f64 = 1.5 * (1_u64 << Self::MANTISSA_BITS) as f64;

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        self.filled(Self::Element::from_f64(value))
    }

    /// Horner's rule.
    #[inline(always)]
    fn polynomial(self, coefficients: &[Self::Element]) -> Self {
        let mut sum = self.filled(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            sum = sum.mul_add(self, self.filled(coefficient));
        }
        sum
    }

    /// 2 to the power of this integer, which must give a normal number.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        (self + self.constant(Self::ROUNDER + Self::BIAS)).bits_shl(Self::MANTISSA_BITS)
    }

    /// The nearest integer to `self * factor`.
    #[inline(always)]
    fn rounded_product(self, factor: f64) -> Self {
        let rounder = self.constant(Self::ROUNDER);
        self.mul_add(self.constant(factor), rounder) - rounder
    }

    /// Raises values to `low`, keeping NaN.
    #[inline(always)]
    fn at_least(self, low: f64) -> Self {
        let low = self.constant(low);
        self.simd_lt(low).select(low, self)
    }

    /// Lowers values to `high`, keeping NaN.
    #[inline(always)]
    fn at_most(self, high: f64) -> Self {
        let high = self.constant(high);
        high.simd_lt(self).select(high, self)
    }
}

impl<S, V: Floats<S>> Math<S> for V {}
