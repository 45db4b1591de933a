//! What flows between nodes: tensors with their ONNX types, and sequences of them.

use std::fmt;
use std::sync::Arc;

use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Device, Error, ErrorKind, Result, Tensor};

use super::element::{OnnxType, Precision};

/// A tensor of the [working type](Precision::working_dtype) of its elements. So two values of one element type
/// can always be combined.
#[derive(Clone)]
pub struct Value {
    pub tensor: Tensor,
    pub element: OnnxType,
}

impl Value {
    pub fn integers(tensor: Tensor) -> Self {
        Self { tensor, element: OnnxType::I64 }
    }

    pub fn mask(tensor: Tensor) -> Self {
        Self { tensor, element: OnnxType::Bool }
    }

    pub fn shape(&self) -> &[usize] {
        self.tensor.shape()
    }

    pub fn rank(&self) -> usize {
        self.tensor.rank()
    }

    /// A value of this type, from elements that the type is known to hold.
    pub fn with(&self, tensor: Tensor) -> Self {
        Self { tensor, element: self.element }
    }

    /// A value of this type, from a result that may have to be rounded or wrapped around.
    pub fn rounding(&self, result: Tensor) -> Self {
        self.with(match self.element.narrow_range() {
            Some(range) => wrapped(&result, *range.start(), range.end() - range.start() + 1),
            None if is_half(self.element, result.dtype()) => rounded_to_half(&result),
            None => result,
        })
    }

    /// ONNX's `Cast`.
    pub fn cast(&self, element: OnnxType, precision: Precision) -> Self {
        let dtype = precision.working_dtype(element);
        if element == self.element {
            self.with(self.tensor.cast(dtype))
        } else if is_half(element, dtype) && self.tensor.dtype() == DType::F64 {
            // Going through `f32` would round twice.
            Self { tensor: rounded_to_half(&self.tensor).cast(dtype), element }
        } else {
            Self { element, ..self.clone() }.rounding(self.tensor.cast(dtype))
        }
    }

    pub fn moved(&self, device: Device) -> Result<Self> {
        Ok(self.with(self.tensor.moved(device)?))
    }

    /// Whether the elements can be read, and are the same whatever a transform goes on to do.
    pub fn is_constant(&self) -> bool {
        self.tensor.has_values() && !self.tensor.is_traced()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.element, self.shape())
    }
}

/// A model that is run in `f64` is meant to be precise, so it is not rounded.
fn is_half(element: OnnxType, dtype: DType) -> bool {
    element == OnnxType::F16 && dtype == DType::F32
}

/// The integers from `least` that are congruent to `x`, modulo a power of two.
fn wrapped(x: &Tensor, least: i64, modulus: i64) -> Tensor {
    let modulus = modulus as f64;
    let reduced = |x: Tensor| {
        let quotient = (x.cast(DType::F64) / modulus).floor().cast(DType::I64);
        x - quotient * modulus
    };
    // The first quotient is inexact beyond 2⁵³, but what it leaves is small.
    reduced(reduced(x - least as f64)) + least as f64
}

/// The nearest `float16`, with ties to even, and with a slope of one.
fn rounded_to_half(x: &Tensor) -> Tensor {
    const DIGITS: u32 = half::f16::MANTISSA_DIGITS;
    const OVERFLOW: f64 = 65520.0;
    let digits = if x.dtype() == DType::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
    let exact = x.stop_gradient();
    // Veltkamp's splitting keeps the leading digits.
    let spread = &exact * (1_u64 << (digits - DIGITS)) as f64 + &exact;
    let normal = &spread - (&spread - &exact);
    let step = half::f16::MIN_POSITIVE_SUBNORMAL.to_f64();
    let subnormal = (&exact / step).round() * step;
    let size = exact.abs();
    let finite = size.less(half::f16::MIN_POSITIVE.to_f64()).select(subnormal, normal);
    let finite = if x.is_traced() { x + (finite - &exact) } else { finite };
    size.greater_equal(OVERFLOW).select(exact * f64::INFINITY, finite)
}

/// Anything that a node takes or gives.
#[derive(Clone)]
pub enum Item {
    Tensor(Value),
    Sequence(Arc<[Value]>),
}

impl Item {
    pub fn value(&self) -> Result<&Value> {
        match self {
            Self::Tensor(value) => Ok(value),
            Self::Sequence(_) => {
                Err(Error::new(ErrorKind::DType, "expected a tensor, got a sequence"))
            }
        }
    }

    pub fn values(&self) -> &[Value] {
        match self {
            Self::Tensor(value) => std::slice::from_ref(value),
            Self::Sequence(values) => values,
        }
    }
}

impl From<Value> for Item {
    fn from(value: Value) -> Self {
        Self::Tensor(value)
    }
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::*;

    #[test]
    fn rounding_to_half_is_exact_at_and_beside_every_tie() -> Result<()> {
        let tie = |bits| f16::from_bits(bits).to_f32().midpoint(f16::from_bits(bits + 1).to_f32());
        let ties = (0..f16::MAX.to_bits()).map(tie).chain([65520.0, f32::MAX]);
        let x: Vec<f32> = ties.flat_map(|x| [x.next_down(), x, x.next_up(), -x]).collect();
        let expected = Tensor::from(Vec::from_iter(x.iter().map(|&x| f16::from_f32(x).to_f32())));
        for dtype in [DType::F32, DType::F64] {
            assert_eq!(rounded_to_half(&Tensor::from(&x[..]).cast(dtype)), expected.cast(dtype));
        }
        Ok(())
    }

    #[test]
    fn wrapping_is_exact_for_any_integer() {
        let near = |power: u32| (-2..=2).map(move |step| (1_i64 << power).wrapping_add(step));
        let x: Vec<i64> = (0..64).flat_map(near).flat_map(|x| [x, x.wrapping_neg()]).collect();
        let each =
            |narrow: fn(i64) -> i64| Tensor::from(Vec::from_iter(x.iter().map(|&x| narrow(x))));
        assert_eq!(wrapped(&each(|x| x), -128, 256), each(|x| (x as i8).into()));
        assert_eq!(wrapped(&each(|x| x), 0, 1 << 32), each(|x| (x as u32).into()));
    }
}
