//! The operators that normalise exponentials along an axis.

use luxel_core::{Axes, keep};

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Softmax", 1..=1, |attributes| along_axis(attributes, softmax)),
    Operator::new("LogSoftmax", 1..=1, |attributes| along_axis(attributes, log_softmax)),
    Operator::new("Hardmax", 1..=1, |attributes| along_axis(attributes, hardmax)),
];

/// Before opset 13, these work on all the axes from the given one on, as if they were one.
fn along_axis(attributes: &mut Attributes, f: fn(&Value, usize) -> Tensor) -> Kernel {
    let merges = attributes.opset < 13;
    let axis = attributes.int_or("axis", if merges { 1 } else { -1 });
    single(move |call| {
        let x = call.floats(0)?;
        let axis = shapes::axis(axis, x.rank())?;
        if x.tensor.is_empty() {
            return Ok(x);
        }
        let lines = if merges { x.with(x.tensor.flatten_from(axis)) } else { x.clone() };
        Ok(x.rounding(f(&lines, axis).reshape(x.shape())))
    })
}

fn softmax(x: &Value, axis: usize) -> Tensor {
    if x.element != OnnxType::F16 {
        return x.tensor.softmax(axis);
    }
    // ONNX defines it by other operators, each of which rounds, and `float16` is coarse enough to show that.
    let rounded = |y| x.rounding(y).tensor;
    let weights = rounded(rounded(&x.tensor - x.tensor.stop_gradient().max(keep(axis))).exp());
    &weights / rounded(weights.sum(keep(axis)))
}

pub fn log_softmax(x: &Value, axis: usize) -> Tensor {
    if x.tensor.is_empty() {
        return x.tensor.clone();
    }
    let shifted = &x.tensor - x.tensor.stop_gradient().max(keep(axis));
    &shifted - log_sum_exp_of_shifted(&shifted, keep(axis))
}

/// log Σ eˣ, where the greatest x is zero. The sum is taken without its 1, which would absorb the small terms.
pub fn log_sum_exp_of_shifted(x: &Tensor, axes: Axes) -> Tensor {
    let is_peak = x.equal(0.0);
    let further_peaks = is_peak.cast(x.dtype()).sum(axes.clone()) - 1.0;
    ((x.exp() - is_peak.cast(x.dtype())).sum(axes) + further_peaks).log1p()
}

fn hardmax(Value { tensor: x, .. }: &Value, axis: usize) -> Tensor {
    let places = Tensor::arange(x.shape()[axis]).on(x.device()).along(axis, x.rank());
    x.argmax(axis).unsqueeze(axis).equal(places).cast(x.dtype())
}
