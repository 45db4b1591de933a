//! Elementwise operators and reductions on values. They broadcast, and mean what ONNX's do.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use luxel_core::DType;

use super::Value;
use crate::onnx::export::sizes::Size;
use crate::onnx::export::storage::element_type;

/// A value, or a number that takes another operand's type.
pub trait Operand<'w> {
    fn beside(self, other: Value<'w>) -> Value<'w>;
}

impl<'w> Operand<'w> for Value<'w> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'w> Operand<'w> for f64 {
    fn beside(self, other: Value<'w>) -> Value<'w> {
        other.writer.number(self, other.dtype())
    }
}

fn broadcast_shape(values: &[Value]) -> Vec<Size> {
    let mut result = vec![Size::ONE; values.iter().map(|x| x.rank()).max().unwrap_or(0)];
    for shape in values.iter().map(|x| x.shape()) {
        let pairs = result.iter_mut().rev().zip(shape.into_iter().rev());
        pairs.filter(|(_, len)| *len != Size::ONE).for_each(|(slot, len)| *slot = len);
    }
    result
}

impl<'w> Value<'w> {
    pub fn unary(self, operator: &str) -> Self {
        self.writer.node(operator, &[self]).alike()
    }

    pub fn binary(self, operator: &str, other: impl Operand<'w>) -> Self {
        let pair = [self, other.beside(self)];
        self.writer.node(operator, &pair).shaped(broadcast_shape(&pair))
    }

    pub fn compare(self, operator: &str, other: impl Operand<'w>) -> Self {
        let pair = [self, other.beside(self)];
        self.writer.node(operator, &pair).gives(DType::Bool, broadcast_shape(&pair))
    }

    pub fn equal(self, other: impl Operand<'w>) -> Self {
        self.compare("Equal", other)
    }

    pub fn less(self, other: impl Operand<'w>) -> Self {
        self.compare("Less", other)
    }

    pub fn greater(self, other: impl Operand<'w>) -> Self {
        self.compare("Greater", other)
    }

    pub fn is_nan(self) -> Self {
        self.writer.node("IsNaN", &[self]).gives(DType::Bool, self.shape())
    }

    pub fn abs(self) -> Self {
        self.unary("Abs")
    }

    pub fn sqrt(self) -> Self {
        self.unary("Sqrt")
    }

    pub fn exp(self) -> Self {
        self.unary("Exp")
    }

    pub fn log(self) -> Self {
        self.unary("Log")
    }

    pub fn clamp(self, low: f64, high: f64) -> Self {
        self.binary("Max", low).binary("Min", high)
    }

    /// Takes `if_true` where this mask is true.
    pub fn select(self, if_true: impl Operand<'w>, if_false: Self) -> Self {
        let all = [self, if_true.beside(if_false), if_false];
        if if_false.dtype() == DType::Bool {
            // ONNX Runtime's `Where` takes no `bool`.
            return self & all[1] | !self & if_false;
        }
        self.writer.node("Where", &all).gives(if_false.dtype(), broadcast_shape(&all))
    }

    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype {
            return self;
        }
        self.writer.node("Cast", &[self]).int("to", element_type(dtype)).gives(dtype, self.shape())
    }

    /// Leaves the axes with length one.
    pub fn reduce(self, operator: &str, axes: &[usize]) -> Self {
        let mut shape = self.shape();
        axes.iter().for_each(|&axis| shape[axis] = Size::ONE);
        match self.dtype() {
            _ if shape == self.shape() => self,
            DType::Bool => self.cast(DType::U8).reduce(operator, axes).cast(DType::Bool),
            _ => self.writer.node(operator, &[self, self.writer.axes(axes)]).shaped(shape),
        }
    }

    pub fn sum(self, axis: usize) -> Self {
        self.reduce("ReduceSum", &[axis])
    }

    /// Whether any element is not zero, without axes.
    pub fn any(self) -> Self {
        if self.is_empty() {
            return self.writer.number(0.0, DType::Bool);
        }
        let axes = Vec::from_iter(0..self.rank());
        self.cast(DType::Bool).reduce("ReduceMax", &axes).reshape(&[])
    }

    /// Whether it is a number other than `neutral` that rounds to that in `f32`. ONNX Runtime's optimiser would
    /// drop an addition or a multiplication by it.
    fn is_nearly(self, neutral: f64) -> bool {
        let number = self.before_reshape().as_constant().and_then(|x| x.item().ok());
        number.is_some_and(|x| x != neutral && f64::from(x as f32) == neutral)
    }

    fn plus(self, other: Self) -> Self {
        self.binary(if self.is_nearly(0.0) || other.is_nearly(0.0) { "Sum" } else { "Add" }, other)
    }

    fn minus(self, other: Self) -> Self {
        if other.is_nearly(0.0) { self.binary("Sum", -other) } else { self.binary("Sub", other) }
    }

    fn times(self, other: Self) -> Self {
        if self.is_nearly(1.0) || other.is_nearly(1.0) {
            return (-self).binary("Mul", -other);
        }
        self.binary("Mul", other)
    }

    fn over(self, other: Self) -> Self {
        if other.is_nearly(1.0) { (-self).binary("Div", -other) } else { self.binary("Div", other) }
    }

    fn and(self, other: Self) -> Self {
        self.binary("And", other)
    }

    fn or(self, other: Self) -> Self {
        self.binary("Or", other)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $by:ident),*) => {$(
        impl<'w, T: Operand<'w>> $name<T> for Value<'w> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.$by(other.beside(self))
            }
        }

        impl<'w> $name<Value<'w>> for f64 {
            type Output = Value<'w>;

            fn $method(self, other: Value<'w>) -> Value<'w> {
                self.beside(other).$by(other)
            }
        }
    )*};
}

operators!(Add add plus, Sub sub minus, Mul mul times, Div div over, BitAnd bitand and, BitOr bitor or);

impl Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        // ONNX negates no unsigned numbers.
        if self.dtype() == DType::U8 { 0.0 - self } else { self.unary("Neg") }
    }
}

impl Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.producer(&["Not"]).map_or_else(|| self.unary("Not"), |not| not.inputs[0])
    }
}
