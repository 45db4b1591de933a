//! Functions of one number, casts, comparisons and logic.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Abs", 1..=1, |_| of_numbers(Tensor::abs)),
    Operator::new("Neg", 1..=1, |_| of_numbers(|x| -x)),
    Operator::new("Sign", 1..=1, |_| of_numbers(Tensor::sign)),
    Operator::new("Acos", 1..=1, |_| of_floats(Tensor::acos)),
    Operator::new("Acosh", 1..=1, |_| of_floats(Tensor::acosh)),
    Operator::new("Asin", 1..=1, |_| of_floats(Tensor::asin)),
    Operator::new("Asinh", 1..=1, |_| of_floats(Tensor::asinh)),
    Operator::new("Atan", 1..=1, |_| of_floats(Tensor::atan)),
    Operator::new("Atanh", 1..=1, |_| of_floats(Tensor::atanh)),
    Operator::new("Ceil", 1..=1, |_| of_floats(Tensor::ceil)),
    Operator::new("Cos", 1..=1, |_| of_floats(Tensor::cos)),
    Operator::new("Cosh", 1..=1, |_| of_floats(Tensor::cosh)),
    Operator::new("Erf", 1..=1, |_| of_floats(Tensor::erf)),
    Operator::new("Exp", 1..=1, |_| of_floats(Tensor::exp)),
    Operator::new("Expm1", 1..=1, |_| of_floats(Tensor::expm1)),
    Operator::new("Floor", 1..=1, |_| of_floats(Tensor::floor)),
    Operator::new("Log", 1..=1, |_| of_floats(Tensor::log)),
    Operator::new("Log1p", 1..=1, |_| of_floats(Tensor::log1p)),
    Operator::new("Reciprocal", 1..=1, |_| of_floats(Tensor::reciprocal)),
    Operator::new("Round", 1..=1, |_| of_floats(Tensor::round)),
    Operator::new("Sin", 1..=1, |_| of_floats(Tensor::sin)),
    Operator::new("Sinh", 1..=1, |_| of_floats(Tensor::sinh)),
    Operator::new("Sqrt", 1..=1, |_| of_floats(Tensor::sqrt)),
    Operator::new("Tan", 1..=1, |_| of_floats(Tensor::tan)),
    Operator::new("IsNaN", 1..=1, |_| {
        single(|call| Ok(Value::mask(call.floats(0)?.tensor.is_nan())))
    }),
    Operator::new("IsInf", 1..=1, is_inf),
    Operator::new("Equal", 2..=2, |_| comparison(|a, b| a.equal(b))),
    Operator::new("Greater", 2..=2, |_| comparison(|a, b| a.greater(b))),
    Operator::new("GreaterOrEqual", 2..=2, |_| comparison(|a, b| a.greater_equal(b))),
    Operator::new("Less", 2..=2, |_| comparison(|a, b| a.less(b))),
    Operator::new("LessOrEqual", 2..=2, |_| comparison(|a, b| a.less_equal(b))),
    Operator::new("And", 2..=2, |_| logic(|a, b| a & b)),
    Operator::new("Or", 2..=2, |_| logic(|a, b| a | b)),
    Operator::new("Xor", 2..=2, |_| logic(|a, b| a ^ b)),
    Operator::new("Not", 1..=1, |_| single(|call| Ok(Value::mask(!call.mask(0)?.tensor)))),
    Operator::new("Where", 3..=3, |_| single(select)),
    Operator::new("Identity", 1..=1, |_| single(|call| call.item(0).cloned())),
    Operator::new("Cast", 1..=1, cast),
    Operator::new("CastLike", 2..=2, cast_like).template(1),
];

pub fn of_floats(f: impl Fn(&Tensor) -> Tensor + Send + Sync + 'static) -> Kernel {
    single(move |call| call.floats(0).map(|x| x.rounding(f(&x.tensor))))
}

pub fn of_numbers(f: fn(&Tensor) -> Tensor) -> Kernel {
    single(move |call| call.numbers(0).map(|x| x.rounding(f(&x.tensor))))
}

/// The second input, which must have the first one's type and broadcast with it.
pub fn second_operand(call: &Call, first: &Value) -> Result<Tensor> {
    let second = call.like(1, first)?;
    shapes::broadcast(&[first.shape(), second.shape()])?;
    Ok(second)
}

fn is_inf(attributes: &mut Attributes) -> Kernel {
    let detects_positive = attributes.flag("detect_positive", true);
    let detects_negative = attributes.flag("detect_negative", true);
    single(move |call| {
        let x = call.floats(0)?.tensor;
        // Nothing equals NaN.
        let equals = |detects, value| x.equal(if detects { value } else { f64::NAN });
        let positive = equals(detects_positive, f64::INFINITY);
        Ok(Value::mask(positive | equals(detects_negative, f64::NEG_INFINITY)))
    })
}

fn comparison(compare: fn(&Tensor, &Tensor) -> Tensor) -> Kernel {
    single(move |call| {
        let a = call.value(0)?;
        Ok(Value::mask(compare(&a.tensor, &second_operand(call, &a)?)))
    })
}

fn logic(combine: fn(&Tensor, &Tensor) -> Tensor) -> Kernel {
    single(move |call| {
        let a = call.mask(0)?;
        Ok(Value::mask(combine(&a.tensor, &second_operand(call, &a)?)))
    })
}

fn select(call: &Call) -> Result<Value> {
    let (mask, if_true) = (call.mask(0)?, call.value(1)?);
    let if_false = call.like(2, &if_true)?;
    shapes::broadcast(&[mask.shape(), if_true.shape(), if_false.shape()])?;
    Ok(if_true.with(mask.tensor.select(&if_true.tensor, if_false)))
}

/// These two attributes concern only the 8-bit floats, which are refused.
fn skip_float8_options(attributes: &mut Attributes) {
    attributes.flag("saturate", true);
    attributes.choice("round_mode", &[("up", ()), ("down", ()), ("nearest", ())]);
}

fn cast(attributes: &mut Attributes) -> Kernel {
    skip_float8_options(attributes);
    let element = attributes.required("to", |attributes, name| Some(attributes.element(name)));
    let element = element.unwrap_or(OnnxType::F32);
    single(move |call| Ok(call.value(0)?.cast(element, call.frame.precision)))
}

fn cast_like(attributes: &mut Attributes) -> Kernel {
    skip_float8_options(attributes);
    single(|call| Ok(call.unmoved(0)?.cast(call.unmoved(1)?.element, call.frame.precision)))
}
