//! The exact remainder.
//!
//! `x − y * floor(x / y)` loses a digit for each digit of the quotient. So this is a long division,
//! in steps so short that none of them rounds.

use std::iter::successors;

use luxel_lib_kernels::DType;

use super::operand::{Argument, Operand, broadcast_pair, widened_pair};
use crate::internals::TensorInternals;
use crate::tensor::Tensor;

/// The bits of the quotient that one step finds. Their product with half of an `f64` is exact.
const STEP_BITS: u32 = 25;

impl Tensor {
    /// What is left after dividing and rounding down. It has the divisor's sign, as in NumPy and
    /// Python, where Rust's `%` has the dividend's.
    ///
    /// It is exact for numbers of any size. As in NumPy, a divisor of zero gives NaN for floats and
    /// 0 for integers. Traced code must allow for any quotient, which in `f64` takes up to a thousand
    /// operations for each element.
    ///
    /// ```
    /// # use luxel_core::Tensor;
    /// assert_eq!(Tensor::from([7, -7]).remainder(3.0), Tensor::from([1, 2]));
    /// assert_eq!(Tensor::from([-0.5, 1e22]).remainder(3.0), Tensor::from([2.5, 1.0]));
    /// ```
    ///
    /// # Panics
    ///
    /// Like other arithmetic, and if integers are divided by the plain number 0.
    #[doc(alias("mod", "modulo", "rem_euclid"))]
    #[track_caller]
    pub fn remainder(&self, divisor: impl Operand) -> Self {
        let dtype = self.dtype();
        assert!(dtype != DType::Bool, "remainder: needs numbers, got {}", self.spec());
        if dtype.is_half() {
            let [x, y] = widened_pair("remainder", self, &divisor);
            return x.remainder(y).cast(dtype);
        }
        let is_by_zero = matches!(Argument::of(&divisor), Argument::Number(0.0));
        assert!(dtype.is_float() || !is_by_zero, "remainder: cannot divide integers by 0");
        let [x, y] = broadcast_pair("remainder", self, &divisor);
        let [here, there] = [x.device(), y.device()];
        assert!(here == there, "remainder: arguments are on both {here} and {there}");
        // The divisor's multiples are computed on as few elements as it really has.
        let y = y.without_repeats();
        if dtype.is_float() {
            of_floats(&x, &y)
        } else {
            of_integers(&x.cast(DType::I64), &y.cast(DType::I64)).cast(dtype)
        }
    }
}

fn of_integers(x: &Tensor, y: &Tensor) -> Tensor {
    let y = y.equal(0.0).select(1.0, y);
    // The quotients are a little too small, so that no product overflows. Two leave less than 2|y|.
    let reciprocal = (1.0 - 2_f64.powi(-40)) / y.cast(DType::F64);
    let mut rest = x.clone();
    for _ in 0..2 {
        rest -= (rest.cast(DType::F64) * &reciprocal).cast(DType::I64) * &y;
    }
    let is_too_large =
        (y.greater(0.0) & rest.greater_equal(&y)) | (y.less(0.0) & rest.less_equal(&y));
    rest -= is_too_large.select(&y, 0.0);
    for _ in 0..2 {
        rest += have_opposite_signs(&rest, &y).select(&y, 0.0);
    }
    rest
}

fn have_opposite_signs(a: &Tensor, b: &Tensor) -> Tensor {
    (a.less(0.0) & b.greater(0.0)) | (a.greater(0.0) & b.less(0.0))
}

fn of_floats(x: &Tensor, y: &Tensor) -> Tensor {
    let dtype = x.dtype();
    let [x, y] = [x, y].map(|number| number.cast(DType::F64));
    let [fixed_x, fixed_y] = [&x, &y].map(Tensor::stop_gradient);
    let modulus = fixed_y.abs();
    let steps = quotient_bits(&fixed_x, &modulus, dtype).div_ceil(STEP_BITS).max(1);
    let rest = reduced(&fixed_x, &modulus, steps as usize);
    let rest = have_opposite_signs(&rest, &fixed_y).select(&rest + &fixed_y, &rest);
    // Every result has the divisor's sign, zero included.
    let mut rest = rest.abs() * fixed_y.sign();

    // These terms are zero, and carry the slopes: 1 in x, and minus the quotient in y.
    if y.is_traced() {
        let quotient = (&fixed_x / &fixed_y - &rest / &fixed_y).round();
        let quotient = quotient.is_nan().select(0.0, quotient.clamp(f64::MIN, f64::MAX));
        rest -= quotient * fixed_y.is_finite().select(&y - &fixed_y, 0.0) + 0.0;
    }
    if x.is_traced() {
        rest -= fixed_x - x;
    }
    rest.cast(dtype)
}

/// A bound on the length of the quotients, from the values that are known and otherwise from the type.
fn quotient_bits(x: &Tensor, modulus: &Tensor, dtype: DType) -> u32 {
    let (least, greatest) = match dtype {
        DType::F64 => (f64::from_bits(1), f64::MAX),
        _ => (f32::from_bits(1).into(), f32::MAX.into()),
    };
    let is_known = |x: &Tensor| x.has_values() && !x.is_empty();
    let largest = is_known(x).then(|| x.is_finite().select(x.abs(), 0.0).max(..).item().ok());
    let smallest = is_known(modulus)
        .then(|| modulus.greater(0.0).select(modulus, greatest).min(..).item().ok());
    let bits =
        largest.flatten().unwrap_or(greatest).log2() - smallest.flatten().unwrap_or(least).log2();
    (bits + 2.0) as u32
}

/// A number that differs from `x` by a multiple of the modulus, and is smaller than that in size.
fn reduced(x: &Tensor, modulus: &Tensor, steps: usize) -> Tensor {
    // Near the greatest float a product could overflow. A large modulus is scaled down with x.
    let scale = modulus.greater(1.0).select(2_f64.powi(-64), modulus.ones_like());
    let (scaled, unit) = (x * &scale, Divisor::new(modulus * &scale));
    // With a small one, a quarter of a huge x is reduced, and then four times what is left.
    let parts = scaled.abs().greater(2_f64.powi(1000)).select(4.0, scaled.ones_like());
    let divisors: Vec<_> =
        successors(Some(unit), |last| Some(last.shifted())).take(steps).collect();
    let rest = divisors.iter().rev().fold(scaled / &parts, |rest, divisor| divisor.reduce(&rest));
    // Scaling may have rounded a tiny x, which needs no reduction.
    x.abs().less(modulus).select(x, divisors[0].reduce(&(rest * parts)) / scale)
}

/// A positive `f64`, and two parts of 26 bits that add up to it.
struct Divisor {
    whole: Tensor,
    high: Tensor,
    low: Tensor,
}

impl Divisor {
    /// Veltkamp's splitting.
    fn new(whole: Tensor) -> Self {
        let spread = &whole * 2_f64.powi(27) + &whole;
        let high = &spread - (&spread - &whole);
        Self { low: &whole - &high, high, whole }
    }

    /// The divisor of the step before. If it overflows, that step changes nothing.
    fn shifted(&self) -> Self {
        let factor = f64::from(1 << STEP_BITS);
        Self { whole: &self.whole * factor, high: &self.high * factor, low: &self.low * factor }
    }

    /// Subtracts a multiple exactly, if the quotient has at most `STEP_BITS` bits.
    fn reduce(&self, x: &Tensor) -> Tensor {
        let quotient = (x / &self.whole).round();
        x.abs().less(&self.whole).select(x, x - &quotient * &self.high - &quotient * &self.low)
    }
}
