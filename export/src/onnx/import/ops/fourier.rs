//! The discrete Fourier transform, as a product with its matrix.
//!
//! That takes quadratic time, but it needs no feature, and every device and every export has products.

use std::f64::consts::TAU;

use luxel_core::stack;

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[Operator::new("DFT", 1..=3, transform).settings(&[1, 2])];

fn transform(attributes: &mut Attributes) -> Kernel {
    attributes.limit_inputs_before(20, 2);
    let default_axis = if attributes.opset < 20 { attributes.int_or("axis", 1) } else { -2 };
    let is_one_sided = attributes.flag("onesided", false);
    let gives_reals = attributes.flag("inverse", false);
    // ONNX's tests of this form expect the rounding errors of one particular algorithm.
    if gives_reals && !is_one_sided {
        attributes.refuse("inverse but not onesided");
    }
    single(move |call| {
        let x = call.floats(0)?;
        let axis =
            shapes::axis(call.optional(2, Call::read_int)?.unwrap_or(default_axis), x.rank())?;
        let (given, last) = (x.shape()[axis], x.rank() - 1);
        let fits = axis < last && given > 0 && matches!(x.shape()[last], 1 | 2);
        ensure!(
            fits,
            Shape,
            "expected signals on axis {axis} and their 1 or 2 parts last, got {x}"
        );
        let len = call.optional(1, Call::read_int)?.map(shapes::length).transpose()?;
        let len = len.unwrap_or(if gives_reals { 2 * (given - 1) } else { given });
        ensure!(len > 0, Shape, "a transform cannot have a length of zero");

        let half = len / 2 + 1;
        let inputs = given.min(if gives_reals { half } else { len });
        let outputs = if is_one_sided && !gives_reals { half } else { len };
        check_size(&[inputs, outputs])?;
        check_size(&[&shapes::with_len(&x.shape()[..last], axis, outputs)[..], &[2]].concat())?;
        let [mut cos, mut sin] = roots_of_unity(call, inputs, outputs, len)?;
        if gives_reals {
            let frequencies = call.arange(inputs)?.cast(DType::F64).unsqueeze(1);
            // Each frequency between zero and Nyquist's also stands for its mirror image.
            let is_paired = frequencies.greater(0.0) & frequencies.less(len as f64 / 2.0);
            let factors = is_paired.cast(DType::F64) + 1.0;
            (cos, sin) = (cos * &factors / len as f64, -sin * factors / len as f64);
        }

        let signals = x.tensor.slice(axis, ..inputs).move_axis(axis, last).cast(DType::F64);
        let part = |index| signals.at(last - 1, index);
        let (mut re, mut im) = (part(0).matmul(&cos), part(0).matmul(&sin));
        if x.shape()[last] == 2 {
            (re, im) = (re - part(1).matmul(&sin), im + part(1).matmul(&cos));
        }
        let y = if gives_reals { re.unsqueeze(last) } else { stack([re, im], last) };
        Ok(x.rounding(y.move_axis(last - 1, axis).cast(x.tensor.dtype())))
    })
}

/// The two parts of exp(−2πi · row · column / len).
fn roots_of_unity(call: &Call, rows: usize, columns: usize, len: usize) -> Result<[Tensor; 2]> {
    let steps = (call.arange(rows)?.unsqueeze(1) * call.arange(columns)?).cast(DType::F64);
    // Whole turns are removed exactly, before the angle is rounded.
    let len = len as f64;
    let angles = (&steps - (&steps / len).round() * len) * (-TAU / len);
    Ok([angles.cos(), angles.sin()])
}
