//! Functions of several numbers, with broadcasting.

use super::elementwise::{of_floats, second_operand};
use super::integer::{self, on_host};
use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Add", 2..=2, |_| folded(|a, b| a + b)),
    Operator::new("Sub", 2..=2, |_| folded(|a, b| a - b)),
    Operator::new("Mul", 2..=2, |_| folded(|a, b| a * b)),
    Operator::new("Div", 2..=2, |_| single(divide)),
    Operator::new("Mod", 2..=2, modulo),
    Operator::new("Pow", 2..=2, |_| single(power)),
    Operator::new("Max", 1..=MANY, |_| folded(|a, b| a.maximum(b))),
    Operator::new("Min", 1..=MANY, |_| folded(|a, b| a.minimum(b))),
    Operator::new("Sum", 1..=MANY, |_| folded(|a, b| a + b)),
    Operator::new("Mean", 1..=MANY, |_| single(mean)),
    Operator::new("Clip", 1..=3, clip),
];

fn fold(call: &Call, first: &Value, combine: fn(&Tensor, &Tensor) -> Tensor) -> Result<Tensor> {
    (1..call.inputs.len()).try_fold(first.tensor.clone(), |total, index| {
        let next = call.like(index, first)?;
        shapes::broadcast(&[total.shape(), next.shape()])?;
        Ok(combine(&total, &next))
    })
}

fn folded(combine: fn(&Tensor, &Tensor) -> Tensor) -> Kernel {
    single(move |call| {
        let first = call.numbers(0)?;
        Ok(first.rounding(fold(call, &first, combine)?))
    })
}

fn mean(call: &Call) -> Result<Value> {
    let first = call.floats(0)?;
    Ok(first.rounding(fold(call, &first, |a, b| a + b)? / call.inputs.len() as f64))
}

fn divide(call: &Call) -> Result<Value> {
    let a = call.numbers(0)?;
    let b = second_operand(call, &a)?;
    Ok(a.rounding(if a.element.is_float() {
        &a.tensor / b
    } else {
        integer::quotient(&a.tensor, &b)?
    }))
}

fn modulo(attributes: &mut Attributes) -> Kernel {
    let truncates = attributes.flag("fmod", false);
    single(move |call| {
        let a = call.numbers(0)?;
        let b = second_operand(call, &a)?;
        let rest = if a.element.is_float() {
            float_remainder(&a.tensor, &b)?
        } else {
            &a.tensor - integer::quotient(&a.tensor, &b)? * &b
        };
        Ok(a.rounding(if truncates { rest } else { with_sign_of_divisor(&rest, &b) }))
    })
}

/// C's `fmod`. While it is traced, it is exact only as long as `f64` holds the product of quotient and divisor.
fn float_remainder(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let dtype = a.dtype();
    let (a, b) = (a.cast(DType::F64), b.cast(DType::F64));
    if !a.is_traced() && !b.is_traced() {
        return Ok(on_host(&a, &b, |a: f64, b| a % b)?.cast(dtype));
    }
    let ratio = (&a / &b).stop_gradient();
    let whole = ratio.sign() * ratio.abs().floor();
    Ok(whole.equal(0.0).select(&a, &a - &whole * b).cast(dtype))
}

/// Turns the remainder of a division towards zero into that of one towards −∞.
fn with_sign_of_divisor(rest: &Tensor, divisor: &Tensor) -> Tensor {
    let is_negative = divisor.less(0.0);
    let moved = (rest.less(0.0) ^ &is_negative).select(rest + divisor, rest);
    let zero = is_negative.select(-divisor.zeros_like(), 0.0);
    // Adding keeps the slope at a multiple of the divisor, and the sign of a zero where there is none.
    let at_zero = if rest.is_traced() { rest + zero } else { zero };
    rest.equal(0.0).select(at_zero, moved)
}

fn power(call: &Call) -> Result<Value> {
    let (base, exponent) = (call.numbers(0)?, call.numbers(1)?);
    let shape = shapes::broadcast(&[base.shape(), exponent.shape()])?;
    let given = call.unmoved(1)?;
    // A constant exponent multiplies, so that the derivatives are finite at a base that is not positive.
    let constant = (given.is_constant() && given.tensor.len() == 1).then(|| given.tensor.item());
    let (x, y) = (&base.tensor, &exponent.tensor);
    Ok(base.rounding(match constant.transpose()? {
        Some(y) if base.element.is_float() => x.pow(y).broadcast_to(shape),
        None if base.element.is_float() => x.pow(y.cast(x.dtype())),
        _ if exponent.element.is_float() => {
            x.cast(DType::F64).pow(y.cast(DType::F64)).cast(DType::I64)
        }
        Some(y) if (0.0..=f64::from(u32::MAX)).contains(&y) => x.pow(y).broadcast_to(shape),
        _ => on_host(x, y, integer::power)?,
    }))
}

fn clip(attributes: &mut Attributes) -> Kernel {
    attributes.limit_inputs_before(11, 1);
    if attributes.opset < 11 {
        let low = attributes.float_where("min", f32::MIN, |bound| !bound.is_nan());
        let high = attributes.float_where("max", f32::MAX, |bound| !bound.is_nan());
        return of_floats(move |x| x.clamp(low, high));
    }
    single(|call| {
        let x = call.numbers(0)?;
        let bound = |index| call.optional(index, |call, index| call.scalar_like(index, &x));
        let raised = bound(1)?.iter().fold(x.tensor.clone(), |x, low| x.at_least(low));
        Ok(x.with(bound(2)?.iter().fold(raised, |x, high| x.at_most(high))))
    })
}
