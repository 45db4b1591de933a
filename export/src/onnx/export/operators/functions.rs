//! Functions of one number. ONNX lacks `expm1`, `log1p` and `atan2`, and ONNX Runtime has several others only in
//! `f32`. Those are composed here, to a few units in the last place.

use std::f64::consts::{FRAC_2_PI, LN_2, PI};

use luxel_core::internal::Unary;
use luxel_core::{DType, Tensor};

use crate::onnx::export::writer::Value;

/// Beyond this, 1 is lost beside x² in `f64`.
const HUGE: f64 = 1e9;

pub fn unary<'w>(op: Unary, x: Value<'w>) -> Value<'w> {
    let in_f64 = |operator: &str, composed: fn(Value<'w>) -> Value<'w>| {
        if x.dtype() == DType::F64 { composed(x) } else { x.unary(operator) }
    };
    match op {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Sign => x.unary("Sign"),
        Unary::Square => x * x,
        Unary::Relu if x.dtype().is_float() => x.unary("Relu"),
        Unary::Relu => x.binary("Max", 0.0),
        Unary::Floor => x.unary("Floor"),
        Unary::Ceil => x.unary("Ceil"),
        Unary::Round => x.unary("Round"),
        Unary::RoundToF16 | Unary::RoundToBf16 => unreachable!("half precision was refused"),
        Unary::Sqrt => x.sqrt(),
        Unary::Exp => x.exp(),
        Unary::Expm1 => expm1(x),
        Unary::Log => x.log(),
        Unary::Log1p => log1p(x),
        Unary::Tanh => x.unary("Tanh"),
        // ONNX Runtime's has an absolute error, which is all of a small result.
        Unary::Sigmoid => in_f64("Sigmoid", |x| 1.0 / (1.0 + (-x).exp())),
        Unary::Erf => in_f64("Erf", erf),
        Unary::Sin => x.unary("Sin"),
        Unary::Cos => x.unary("Cos"),
        Unary::Asin => in_f64("Asin", |x| atan(x / ((1.0 - x) * (1.0 + x)).sqrt())),
        Unary::Acos => in_f64("Acos", |x| 2.0 * atan(((1.0 - x) / (1.0 + x)).sqrt())),
        Unary::Atan => in_f64("Atan", atan),
        Unary::Sinh => in_f64("Sinh", |x| x.unary("Tanh") * cosh(x)),
        Unary::Cosh => in_f64("Cosh", cosh),
        Unary::Asinh => in_f64("Asinh", asinh),
        Unary::Acosh => in_f64("Acosh", acosh),
        Unary::Atanh => in_f64("Atanh", atanh),
    }
}

/// Near zero it is 2t / (1 − t), with t = tanh(x / 2).
fn expm1(x: Value) -> Value {
    let t = (0.5 * x).unary("Tanh");
    x.abs().less(0.5).select(2.0 * t / (1.0 - t), x.exp() - 1.0)
}

/// The factor x / (u − 1) undoes the rounding of u = 1 + x.
fn log1p(x: Value) -> Value {
    let u = 1.0 + x;
    u.equal(1.0).select(x, u.log() * x.equal(u - 1.0).select(1.0, x / (u - 1.0)))
}

/// The exponential is taken in halves, since it overflows before cosh does.
fn cosh(x: Value) -> Value {
    let root = (0.5 * x.abs()).exp();
    0.5 * root * root + 0.5 / (root * root)
}

fn asinh(x: Value) -> Value {
    let size = x.abs();
    let moderate = log1p(size + x * x / (1.0 + (1.0 + x * x).sqrt()));
    x.unary("Sign") * size.greater(HUGE).select(size.log() + LN_2, moderate)
}

fn acosh(x: Value) -> Value {
    let moderate = log1p(x - 1.0 + (x - 1.0).sqrt() * (x + 1.0).sqrt());
    x.greater(HUGE).select(x.log() + LN_2, moderate)
}

fn atanh(x: Value) -> Value {
    0.5 * x.unary("Sign") * log1p(2.0 * x.abs() / (1.0 - x.abs()))
}

/// Corrects the angle from `f32` by the tangent of its error, which is too small to differ from that error.
fn atan(x: Value) -> Value {
    let x = x.clamp(-HUGE * HUGE, HUGE * HUGE);
    let rough = x.cast(DType::F32).unary("Atan").cast(DType::F64);
    let (sin, cos) = (rough.unary("Sin"), rough.unary("Cos"));
    rough + (x * cos - sin) / (cos + x * sin)
}

pub fn atan2<'w>(y: Value<'w>, x: Value<'w>) -> Value<'w> {
    // The reciprocal shows the sign of a zero.
    let is_negative = |x: Value<'w>| x.less(0.0) | (1.0 / x).less(0.0);
    let (rise, run) = (y.abs(), x.abs());
    // Two zeros have a slope of 0, and two infinities one of 1.
    let acute = unary(Unary::Atan, rise.equal(run).select(rise.unary("Sign"), rise / run));
    let sign = is_negative(y).select(-1.0, y.writer.number(1.0, y.dtype()));
    sign * is_negative(x).select(PI - acute, acute)
}

/// The trapezoid rule on erf x = (2/π) ∫ exp(−t²) sin(2xt) / t dt, from 0 to infinity.
///
/// With a step of h its error is about erfc(π/h − |x|). Beyond ±6, erf rounds to ±1.
fn erf(x: Value) -> Value {
    const STEP: f64 = 0.25;
    const TERMS: u8 = 25;
    let table = |entry: fn(f64) -> f64| {
        let entries = (1..=TERMS).map(|n| entry(f64::from(n) * STEP));
        x.writer.constant(&Tensor::from(Vec::from_iter(entries)))
    };
    let waves = (x.unsqueeze(x.rank()) * table(|t| 2.0 * t)).unary("Sin");
    let terms = waves * table(|t| (-t * t).exp() / t);
    let near = FRAC_2_PI * STEP * (x + terms.sum(x.rank()).reshape(&x.shape()));
    x.abs().greater(6.0).select(x.unary("Sign"), near.clamp(-1.0, 1.0))
}
