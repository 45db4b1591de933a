//! The integer arithmetic that tensors lack: division, powers and operations on bits.

use luxel_core::Element;

use super::elementwise::second_operand;
use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("BitwiseAnd", 2..=2, |_| bitwise(|a, b| a & b)),
    Operator::new("BitwiseOr", 2..=2, |_| bitwise(|a, b| a | b)),
    Operator::new("BitwiseXor", 2..=2, |_| bitwise(|a, b| a ^ b)),
    Operator::new("BitwiseNot", 1..=1, |_| {
        single(|call| call.integers(0).map(|x| x.rounding(-1.0 - &x.tensor)))
    }),
    Operator::new("BitShift", 2..=2, shift),
];

/// Applies a function of two numbers with broadcasting. It reads them, so it cannot be compiled.
pub fn on_host<T: Element>(a: &Tensor, b: &Tensor, f: impl Fn(T, T) -> T) -> Result<Tensor> {
    let shape = shapes::broadcast(&[a.shape(), b.shape()])?;
    let mut results = a.broadcast_to(&shape).to_vec::<T>()?;
    for (result, b) in results.iter_mut().zip(b.broadcast_to(&shape).to_vec()?) {
        *result = f(*result, b);
    }
    Tensor::from_vec(results, shape)?.moved(a.device())
}

/// a / b towards zero, exactly. A divisor of zero is an error, or gives zero where it cannot be read.
pub fn quotient(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let is_zero = b.equal(0.0);
    if is_zero.has_values() {
        ensure!(is_zero.any(..).item()? == 0.0, NotFinite, "an integer is divided by zero");
    }
    let estimate = |a: &Tensor| (a.cast(DType::F64) / b.cast(DType::F64)).cast(DType::I64);
    // The first estimate is inexact beyond 2⁵³. The second leaves at most one step too many.
    let first = estimate(a);
    let second = estimate(&(a - &first * b)) + first;
    let overshoots = ((a - &second * b).sign() * a.sign()).less(0.0);
    Ok(is_zero.select(0.0, overshoots.select(&second - a.sign() * b.sign(), &second)))
}

/// A power that wraps around. A negative exponent rounds towards zero.
pub fn power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    (0..i64::BITS).rev().fold(1_i64, |power, bit| {
        let factor = if exponent.unsigned_abs() >> bit & 1 == 1 { base } else { 1 };
        power.wrapping_mul(power).wrapping_mul(factor)
    })
}

fn bitwise(f: fn(i64, i64) -> i64) -> Kernel {
    single(move |call| {
        let a = call.integers(0)?;
        Ok(a.rounding(on_host(&a.tensor, &second_operand(call, &a)?, f)?))
    })
}

fn shift(attributes: &mut Attributes) -> Kernel {
    fn count(bits: i64) -> u32 {
        u32::try_from(bits).unwrap_or(u32::MAX)
    }
    let direction = attributes.required("direction", Attributes::text);
    if direction == "LEFT" {
        return bitwise(|x, bits| x.unbounded_shl(count(bits)));
    } else if direction != "RIGHT" {
        attributes.refuse(format_args!("direction = {direction:?}"));
    }
    bitwise(|x, bits| x.unbounded_shr(count(bits)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotient_is_exact_for_any_integers() -> Result<()> {
        let near = |base: i64| (-1..=1).map(move |step| base.wrapping_add(step));
        let bases = (0..64).map(|power| 1 << power).chain((0..40).map(|power| 3_i64.pow(power)));
        let a: Vec<i64> = bases.flat_map(near).flat_map(|x| [x, x.wrapping_neg()]).collect();
        let b = Tensor::from(Vec::from_iter(a.iter().copied().filter(|&x| x != 0)));
        let a = Tensor::from(a).unsqueeze(1);
        assert_eq!(quotient(&a, &b)?, on_host(&a, &b, i64::wrapping_div)?);
        Ok(())
    }
}
