//! Pooling.

use std::sync::Arc;

use luxel_core::internal::{Primitive, WindowAxis, apply};
use luxel_core::{Axes, PadMode, keep};
use luxel_layers::functional::{PoolDivisor, max_pool, mean_pool};

use super::integer::quotient;
use super::prelude::*;
use super::scatter::{Reduction, scatter_rows};
use super::window::{AutoPad, WindowOptions, extent, padded_len, window};

pub const OPERATORS: &[Operator] = &[
    Operator::new("MaxPool", 1..=1, maximum).outputs(2),
    Operator::new("AveragePool", 1..=1, average),
    Operator::new("LpPool", 1..=1, lp).since(2),
    Operator::new("MaxUnpool", 2..=3, unpool).settings(&[2]),
    Operator::new("GlobalAveragePool", 1..=1, |_| global(|x, axes| x.mean(axes))),
    Operator::new("GlobalMaxPool", 1..=1, |_| global(|x, axes| x.max(axes))),
    Operator::new("GlobalLpPool", 1..=1, global_lp).since(2),
];

struct Pooling {
    options: WindowOptions,
    /// Whether a last window that overhangs the padded input counts.
    rounds_up: bool,
}

impl Pooling {
    fn read(attributes: &mut Attributes) -> Self {
        let options = WindowOptions::read(attributes);
        if options.kernel.is_none() {
            attributes.refuse("no attribute \"kernel_shape\"");
        }
        let rounds_up = attributes.flag("ceil_mode", false);
        // ONNX's text says that the mode then changes nothing, and ONNX Runtime rounds up.
        if rounds_up && options.auto_pad == AutoPad::Valid {
            attributes.refuse("both ceil_mode and auto_pad = \"VALID\"");
        }
        Self { options, rounds_up }
    }

    fn kernel(&self) -> Result<Vec<usize>> {
        shapes::lengths(self.options.kernel.as_deref().unwrap_or_default())
    }

    /// The window's axes, and for each, how much of the padding at its end is there only to round up.
    fn axes(&self, x: &Value) -> Result<(Vec<WindowAxis>, Vec<usize>)> {
        let mut axes = self.options.sliding_axes(x, &self.kernel()?)?;
        let mut overhangs = vec![0; axes.len()];
        for ((axis, overhang), &len) in axes.iter_mut().zip(&mut overhangs).zip(&x.shape()[2..]) {
            let padded = padded_len(axis, len);
            let last_start = padded.saturating_sub(extent(axis)).next_multiple_of(axis.stride);
            // A window may not begin in the padding at the end.
            if self.rounds_up
                && last_start < axis.before + len
                && extent(axis) < padded + axis.stride
            {
                *overhang = last_start + extent(axis) - padded;
                axis.after += *overhang;
            }
        }
        Ok((axes, overhangs))
    }
}

fn maximum(attributes: &mut Attributes) -> Kernel {
    let pooling = Pooling::read(attributes);
    let is_column_major = attributes.flag("storage_order", false);
    several(move |call| {
        let x = call.numbers(0)?;
        ensure!(x.element != OnnxType::I64, DType, "cannot pool {x}");
        let (window, _) = window(&pooling.axes(&x)?.0, x.shape())?;
        let floats =
            if x.element.is_float() { x.tensor.clone() } else { x.tensor.cast(DType::F64) };
        let mut results = vec![x.with(max_pool(&floats, &window)?.cast(x.tensor.dtype()))];
        if call.outputs > 1 {
            let mut places = apply(Primitive::MaxPoolIndex(Arc::new(window.axes()?)), &[&floats])?;
            let (planes, space) = x.shape().split_at(2);
            if is_column_major {
                places = column_major(places, space)?;
            }
            let firsts =
                call.arange(planes.iter().product())? * space.iter().product::<usize>() as f64;
            results.push(Value::integers(
                places + firsts.reshape([planes, &vec![1; space.len()]].concat()),
            ));
        }
        Ok(results)
    })
}

fn column_major(mut row_major: Tensor, space: &[usize]) -> Result<Tensor> {
    let mut places = row_major.zeros_like();
    for len in space.iter().rev().map(|&len| len as f64) {
        let rest = quotient(&row_major, &row_major.full_like(len))?;
        places = places * len + (row_major - &rest * len);
        row_major = rest;
    }
    Ok(places)
}

fn average(attributes: &mut Attributes) -> Kernel {
    let pooling = Pooling::read(attributes);
    let counts_padding = attributes.flag("count_include_pad", false);
    // ONNX's tests count the overhang of such a window, and ONNX Runtime does not.
    if counts_padding && pooling.rounds_up && pooling.options.is_dilated() {
        attributes.refuse("all of dilations, ceil_mode and count_include_pad");
    }
    single(move |call| {
        let x = call.floats(0)?;
        let (mut axes, overhangs) = pooling.axes(&x)?;
        let (whole, _) = window(&axes, x.shape())?;
        let is_padded = axes.iter().any(|axis| axis.before + axis.after > 0);
        if is_padded && !counts_padding {
            return Ok(x.rounding(mean_pool(&x.tensor, &whole, PoolDivisor::WithoutPadding)?));
        } else if overhangs.iter().all(|&overhang| overhang == 0) {
            return Ok(x.rounding(mean_pool(&x.tensor, &whole, PoolDivisor::WholeWindow)?));
        }
        // The padding counts and the overhang does not, so the padding becomes part of the input.
        let mut widths = vec![(0, 0); 2];
        for (axis, overhang) in axes.iter_mut().zip(overhangs) {
            widths.push((axis.before, axis.after - overhang));
            (axis.before, axis.after) = (0, overhang);
        }
        let padded = x.tensor.pad(widths, PadMode::Constant(0.0));
        let (window, _) = window(&axes, padded.shape())?;
        Ok(x.rounding(mean_pool(&padded, &window, PoolDivisor::WithoutPadding)?))
    })
}

fn lp(attributes: &mut Attributes) -> Kernel {
    let pooling = Pooling::read(attributes);
    let power = attributes.positive("p").unwrap_or(2) as f64;
    single(move |call| {
        let x = call.floats(0)?;
        let (window, _) = window(&pooling.axes(&x)?.0, x.shape())?;
        let sums =
            apply(Primitive::SumPool(Arc::new(window.axes()?)), &[&x.tensor.abs().pow(power)])?;
        Ok(x.rounding(sums.pow(power.recip())))
    })
}

fn global(reduce: impl Fn(&Tensor, Axes) -> Tensor + Send + Sync + 'static) -> Kernel {
    single(move |call| {
        let x = call.floats(0)?;
        let fits = x.rank() > 2 && !x.shape()[2..].contains(&0);
        ensure!(fits, Shape, "expected [batch, channels, ..space] with some space, got {x}");
        Ok(x.rounding(reduce(&x.tensor, keep(2..x.rank()))))
    })
}

fn global_lp(attributes: &mut Attributes) -> Kernel {
    let power = attributes.positive("p").unwrap_or(2) as f64;
    global(move |x, axes| {
        // Dividing by the largest element keeps the powers in range.
        let largest = x.abs().stop_gradient().max(axes.clone());
        let scale = (largest.is_finite() & largest.greater(0.0)).select(largest, 1.0);
        (x.abs() / &scale).pow(power).sum(axes).pow(power.recip()) * scale
    })
}

fn unpool(attributes: &mut Attributes) -> Kernel {
    let pooling = Pooling::read(attributes);
    single(move |call| {
        let (x, places) = (call.floats(0)?, call.integers(1)?);
        check_shape("indices", places.shape(), x.shape())?;
        let axes = pooling.options.explicit_axes(&x, &pooling.kernel()?)?;
        let space = axes.iter().zip(&x.shape()[2..]).map(|(axis, len)| {
            (len.saturating_sub(1) * axis.stride + extent(axis))
                .saturating_sub(axis.before + axis.after)
        });
        let shape = Vec::from_iter(x.shape()[..2].iter().copied().chain(space));
        // ONNX's reference counts the indices in the inferred shape, and ONNX Runtime in the given one.
        if let Some(given) = call.optional(2, Call::read_ints)? {
            check_shape("an output", &shapes::lengths(&given)?, &shape)?;
        }
        check_size(&shape)?;
        let zeros = x.tensor.zeros_shaped([shape.iter().product(), 1]);
        let updates = x.tensor.flatten_from(0).unsqueeze(1);
        let y = scatter_rows(&zeros, &places.tensor.flatten_from(0), &updates, Reduction::Replace)?;
        Ok(x.with(y.reshape(shape)))
    })
}
