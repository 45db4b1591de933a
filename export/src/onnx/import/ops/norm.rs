//! Normalisations.

use luxel_core::internal::counted;
use luxel_core::keep;
use luxel_layers::Window;
use luxel_layers::functional::{
    PoolDivisor, batch_norm, batch_statistics, group_norm, instance_norm, layer_norm, mean_pool,
    rms_norm,
};

use super::prelude::*;
use crate::onnx::proto::data_type::{DOUBLE, FLOAT};

pub const OPERATORS: &[Operator] = &[
    Operator::new("BatchNormalization", 5..=5, batch).since(7).outputs(3).statistics(&[3, 4]),
    Operator::new("InstanceNormalization", 3..=3, instance),
    Operator::new("GroupNormalization", 3..=3, group),
    Operator::new("LayerNormalization", 2..=3, layer).outputs(3),
    Operator::new("RMSNormalization", 2..=2, root_mean_square),
    Operator::new("LpNormalization", 1..=1, lp),
    Operator::new("MeanVarianceNormalization", 1..=1, mean_variance),
    Operator::new("LRN", 1..=1, local_response),
];

fn epsilon(attributes: &mut Attributes) -> f64 {
    attributes.float_where("epsilon", 1e-5, |epsilon| (0.0..f32::INFINITY).contains(&epsilon))
}

/// Whether the statistics are to be computed in `f64`. They are always computed in `f32` or better.
fn stashes_doubles(attributes: &mut Attributes) -> bool {
    attributes.int_among("stash_type", &[FLOAT.into(), DOUBLE.into()]) == i64::from(DOUBLE)
}

fn stashed(x: &Value, is_double: bool) -> Tensor {
    x.tensor.cast(if is_double { DType::F64 } else { x.tensor.dtype() })
}

fn channels(x: &Value) -> Result<usize> {
    ensure!(x.rank() >= 2, Shape, "expected [batch, channels, ..], got {x}");
    Ok(x.shape()[1])
}

/// An input with `len` floats, in the precision of `x`.
fn vector(call: &Call, index: usize, len: usize, x: &Value) -> Result<Tensor> {
    let given = call.floats(index)?;
    check_shape(&format!("input {index}"), given.shape(), &[len])?;
    Ok(given.tensor.cast(x.tensor.dtype()))
}

/// Applies inputs 1 and 2 as a scale and a bias. Each entry serves an equal share of the channels.
fn scaled_by_channel(call: &Call, x: &Value, normal: &Tensor, entries: usize) -> Result<Value> {
    let channels = channels(x)?;
    let spread = |index| {
        let column = vector(call, index, entries, x)?.unsqueeze(1);
        let repeated = column.broadcast_to([entries, channels / entries.max(1)]);
        Ok::<_, Error>(repeated.reshape([channels]).along(1, x.rank()))
    };
    Ok(x.rounding(normal * spread(1)? + spread(2)?))
}

fn batch(attributes: &mut Attributes) -> Kernel {
    let (epsilon, momentum) = (epsilon(attributes), attributes.float_or("momentum", 0.9));
    attributes.int_among("spatial", &[1]);
    let is_training = attributes.flag("training_mode", false);
    if attributes.outputs > 1 && !is_training {
        attributes.refuse("several outputs but no training_mode");
    }
    several(move |call| {
        let x = call.floats(0)?;
        let channels = channels(&x)?;
        let running = [vector(call, 3, channels, &x)?, vector(call, 4, channels, &x)?];
        let [mean, variance] =
            if is_training { batch_statistics(&x.tensor)? } else { running.clone() };
        let normal = batch_norm(&x.tensor, &mean, &variance, epsilon)?;
        let mut results = vec![scaled_by_channel(call, &x, &normal, channels)?];
        for (old, new) in running.iter().zip([mean, variance]).filter(|_| is_training) {
            let stored = call.unmoved(3)?;
            let blend = momentum * old + (1.0 - momentum) * new;
            results.push(stored.rounding(blend.cast(stored.tensor.dtype())));
        }
        Ok(results)
    })
}

fn instance(attributes: &mut Attributes) -> Kernel {
    let epsilon = epsilon(attributes);
    single(move |call| {
        let x = call.floats(0)?;
        scaled_by_channel(call, &x, &instance_norm(&x.tensor, epsilon)?, channels(&x)?)
    })
}

fn group(attributes: &mut Attributes) -> Kernel {
    let (epsilon, groups) =
        (epsilon(attributes), attributes.required("num_groups", Attributes::positive));
    let is_double = stashes_doubles(attributes);
    let scales_groups = attributes.opset < 21;
    single(move |call| {
        let x = call.floats(0)?;
        let channels = channels(&x)?;
        ensure!(groups <= channels, Shape, "{x} has fewer than {}", counted(groups, "channel"));
        let normal = group_norm(&stashed(&x, is_double), groups, epsilon)?.cast(x.tensor.dtype());
        scaled_by_channel(call, &x, &normal, if scales_groups { groups } else { channels })
    })
}

/// Applies input 1 as a scale and any input 2 as a bias, with broadcasting.
fn scaled(call: &Call, x: &Value, normal: Tensor) -> Result<Value> {
    let (scale, bias) = (call.like(1, x)?, call.optional_like(2, x)?);
    for given in bias.iter().chain([&scale]) {
        shapes::check_broadcasts_to(given.shape(), x.shape())?;
    }
    Ok(x.rounding(bias.iter().fold(normal.cast(scale.dtype()) * scale, |y, bias| y + bias)))
}

fn layer(attributes: &mut Attributes) -> Kernel {
    let (epsilon, axis) = (epsilon(attributes), attributes.int_or("axis", -1));
    let is_double = stashes_doubles(attributes);
    several(move |call| {
        let x = call.floats(0)?;
        let (first, wide) = (shapes::axis(axis, x.rank())?, stashed(&x, is_double));
        let mut results = vec![scaled(call, &x, layer_norm(&wide, x.rank() - first, epsilon)?)?];
        if call.outputs > 1 {
            let axes = keep(first..x.rank());
            let statistics = [wide.mean(axes.clone()), (wide.var(axes, 0) + epsilon).rsqrt()];
            let element = if is_double { OnnxType::F64 } else { OnnxType::F32 };
            let dtype = call.frame.precision.working_dtype(element);
            results.extend(statistics.map(|y| Value { tensor: y.cast(dtype), element }));
        }
        Ok(results)
    })
}

fn root_mean_square(attributes: &mut Attributes) -> Kernel {
    let (epsilon, axis) = (epsilon(attributes), attributes.int_or("axis", -1));
    let is_double = stashes_doubles(attributes);
    single(move |call| {
        let x = call.floats(0)?;
        let first = shapes::axis(axis, x.rank())?;
        scaled(call, &x, rms_norm(&stashed(&x, is_double), x.rank() - first, epsilon)?)
    })
}

fn lp(attributes: &mut Attributes) -> Kernel {
    let (axis, power) = (attributes.int_or("axis", -1), attributes.int_among("p", &[2, 1]));
    single(move |call| {
        let x = call.floats(0)?;
        let axis = keep(shapes::axis(axis, x.rank())?);
        let norm = if power == 1 { x.tensor.abs().sum(axis) } else { x.tensor.norm(axis) };
        let is_zero = norm.equal(0.0);
        Ok(x.rounding(is_zero.select(0.0, &x.tensor / is_zero.select(1.0, norm))))
    })
}

fn mean_variance(attributes: &mut Attributes) -> Kernel {
    let listed =
        Some(attributes.ints("axes").unwrap_or(vec![0, 2, 3])).filter(|axes| !axes.is_empty());
    let epsilon = attributes.float_or("epsilon", 1e-9);
    single(move |call| {
        let x = call.floats(0)?;
        let axes = keep(&shapes::axes_or_all(listed.as_deref(), x.rank())?[..]);
        let centred = &x.tensor - x.tensor.mean(axes.clone());
        Ok(x.rounding(centred / (x.tensor.std(axes, 0) + epsilon)))
    })
}

fn local_response(attributes: &mut Attributes) -> Kernel {
    let size = attributes.required("size", Attributes::positive);
    let alpha = attributes.float_or("alpha", 1e-4);
    let (beta, bias) = (attributes.float_or("beta", 0.75), attributes.float_or("bias", 1.0));
    single(move |call| {
        let x = call.floats(0)?;
        let (channels, batch) = (channels(&x)?, x.shape()[0]);
        let places = x.shape()[2..].iter().product();
        check_size(&[batch, channels.saturating_add(size), places])?;
        let squares = x.tensor.square().reshape([batch, 1, channels, places]);
        let window = Window::new([size, 1]).padding([((size - 1) / 2, size / 2), (0, 0)]);
        let means = mean_pool(&squares, &window, PoolDivisor::WholeWindow)?.reshape(x.shape());
        Ok(x.rounding(&x.tensor / (alpha * means + bias).pow(beta)))
    })
}
