//! Operations on pairs, masks and casts. The compiler keeps masks as floats, and these make them `bool` again.

use luxel_core::DType;
use luxel_core::internal::{Binary, Comparison};

use super::{Translation, functions};
use crate::onnx::export::sizes::Size;
use crate::onnx::export::writer::Value;

impl<'w> Translation<'w, '_> {
    /// The nodes as `bool`, if one is a mask and each other is a mask, 0 or 1.
    fn masks(&self, pair: &[usize]) -> Option<[Value<'w>; 2]> {
        let pair = [0, 1].map(|side| self.compact(pair[side]));
        let mask = |x: Value<'w>| match x.as_number() {
            Some(number) if number == 1.0 || number.to_bits() == 0 => {
                Some(self.writer.number(number, DType::Bool))
            }
            _ => (x.dtype() == DType::Bool).then_some(x),
        };
        pair.iter().find(|x| x.dtype() == DType::Bool)?;
        Some([mask(pair[0])?, mask(pair[1])?])
    }

    pub(super) fn binary(&self, op: Binary, pair: &[usize]) -> Value<'w> {
        let (a, b) = (self.typed(pair[0]), self.typed(pair[1]));
        match (op, self.masks(pair)) {
            (Binary::Maximum, Some([a, b])) => a | b,
            (Binary::Minimum | Binary::Mul, Some([a, b])) => a & b,
            (Binary::Maximum, None) => a.binary("Max", b),
            (Binary::Minimum, None) => a.binary("Min", b),
            (Binary::Mul, None) => a * b,
            (Binary::Add, _) => a + b,
            (Binary::Sub, _) => a - b,
            (Binary::Div, _) => a / b,
            (Binary::Pow, _) => a.binary("Pow", b),
            (Binary::Atan2, _) => functions::atan2(a, b),
        }
    }

    pub(super) fn compare(&self, op: Comparison, pair: &[usize]) -> Value<'w> {
        let (a, b) = (self.typed(pair[0]), self.typed(pair[1]));
        let same = |a: Value<'w>, b: Value<'w>| match b.as_number() {
            Some(0.0) => !a,
            Some(_) => a,
            None => a.equal(b),
        };
        match (op, self.masks(pair)) {
            (Comparison::Equal, Some([a, b])) => same(a, b),
            (Comparison::NotEqual, Some([a, b])) => !same(a, b),
            (Comparison::Less, Some([a, b])) => !a & b,
            (Comparison::LessEqual, Some([a, b])) => !a | b,
            (Comparison::Equal, None) => a.equal(b),
            (Comparison::NotEqual, None) => !a.equal(b),
            (Comparison::Less, None) => a.less(b),
            (Comparison::LessEqual, None) => a.compare("LessOrEqual", b),
        }
    }

    pub(super) fn select(&self, arguments: &[usize]) -> Value<'w> {
        let branches = &arguments[1..];
        let [if_true, if_false] =
            self.masks(branches).unwrap_or_else(|| [0, 1].map(|side| self.typed(branches[side])));
        self.compact(arguments[0]).cast(DType::Bool).select(if_true, if_false)
    }
}

/// Numbers go to integers by saturating, and NaN goes to 0. ONNX leaves both undefined.
pub fn cast(x: Value, to: DType) -> Value {
    match (x.dtype(), to) {
        (DType::Bool, _) if to.is_float() => x,
        (from, DType::U8) if from.is_float() => {
            x.is_nan().select(0.0, x.clamp(0.0, 255.0)).cast(to)
        }
        (from, DType::I64) if from.is_float() => {
            let limit = -(i64::MIN as f64);
            let is_below = x.less(limit);
            let within = is_below.select(x.binary("Max", -limit), x.writer.number(0.0, from));
            x.compare("GreaterOrEqual", limit).select(x.writer.integer(i64::MAX), within.cast(to))
        }
        (DType::I64, DType::U8) => x.clamp(0.0, 255.0).cast(to),
        _ => x.cast(to),
    }
}

/// Undoes a reshape that broadcasting makes needless, such as that of a bias.
pub fn without_leading_ones(x: Value) -> Value {
    let (source, shape) = (x.before_reshape(), x.shape());
    let front = shape.strip_suffix(&source.shape()[..]);
    if front.is_some_and(|front| front.iter().all(|len| *len == Size::ONE)) { source } else { x }
}
