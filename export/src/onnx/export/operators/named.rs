//! The composites that ONNX has an operator for.

use luxel_core::DType;
use luxel_core::internal::{Composite, NormKind, Spec, WindowAxes};

use super::recurrent;
use super::windows::{conv_transpose, is_dilated, with_window};
use crate::onnx::export::sizes::{Size, product};
use crate::onnx::export::storage::element_type;
use crate::onnx::export::writer::{BASE_OPSET, Value};

/// The first opset in which an operator means what the file needs.
pub fn first_opset(operator: &str) -> i64 {
    match operator {
        "Gelu" => 20,
        "GroupNormalization" => 21,
        "Attention" | "RMSNormalization" => 23,
        _ => BASE_OPSET,
    }
}

fn norm_operator(kind: NormKind) -> &'static str {
    match kind {
        NormKind::Layer => "LayerNormalization",
        NormKind::Rms => "RMSNormalization",
        NormKind::Group(_) => "GroupNormalization",
        NormKind::Instance => "InstanceNormalization",
        NormKind::Batch => "BatchNormalization",
    }
}

/// Whether the named operator gives Luxel's values for these inputs. Most are only for `f32`: ONNX Runtime has no
/// other kernel for them, or an attribute would round their options.
pub fn has_operator(composite: &Composite, inputs: &[&Spec], max_opset: i64) -> bool {
    let is_single = inputs[0].dtype == DType::F32;
    let allows = |operator| is_single && first_opset(operator) <= max_opset;
    let is_poolable =
        |window: &WindowAxes| window.iter().all(|axis| axis.before.max(axis.after) < axis.kernel);
    let is_suited = match composite {
        Composite::Softmax { .. } => true,
        // In `f64`, ONNX Runtime's turns NaN into numbers.
        Composite::LogSoftmax { .. } => is_single,
        Composite::Gelu { .. } => allows("Gelu"),
        Composite::MaxPool(window) => is_poolable(window),
        Composite::MeanPool { window, .. } => {
            is_single && is_poolable(window) && !is_dilated(window)
        }
        Composite::ConvTranspose(_) | Composite::Recurrent { .. } => is_single,
        Composite::Norm { kind, .. } => allows(norm_operator(*kind)) && !inputs[1].shape.is_empty(),
        Composite::Attention { scale, is_causal } => {
            // Runtimes differ on where the diagonal lies if the matrix of scores is not square.
            let is_square = inputs[0].shape == inputs[1].shape;
            allows("Attention")
                && (*scale as f32).is_normal()
                && *scale > 0.0
                && (is_square || !is_causal)
        }
    };
    is_suited && inputs.iter().all(|input| !input.shape.contains(&0))
}

/// The shape is that of the first result.
pub fn write<'w>(composite: &Composite, inputs: &[Value<'w>], shape: &[Size]) -> Vec<Value<'w>> {
    let x = inputs[0];
    let node = |operator| x.writer.node(operator, &[x]);
    vec![match composite {
        Composite::Softmax { axis } => node("Softmax").int("axis", *axis).alike(),
        Composite::LogSoftmax { axis } => node("LogSoftmax").int("axis", *axis).alike(),
        Composite::Gelu { uses_tanh } => {
            node("Gelu").text("approximate", if *uses_tanh { "tanh" } else { "none" }).alike()
        }
        Composite::MaxPool(window) => max_pool(x, window, shape),
        Composite::MeanPool { window, counts_padding } => {
            let pool = with_window(node("AveragePool"), window);
            pool.int("count_include_pad", *counts_padding).shaped(shape.to_vec())
        }
        Composite::ConvTranspose(options) => conv_transpose(x, inputs[1], options, shape),
        Composite::Norm { kind, epsilon } => norm(*kind, *epsilon, inputs),
        Composite::Attention { scale, is_causal } => attention(inputs, *scale, *is_causal, shape),
        Composite::Recurrent { cell, is_reversed } => {
            return recurrent::sweep(*cell, *is_reversed, inputs);
        }
    }]
}

/// ONNX Runtime's `MaxPool` skips NaN, and in `f32` it makes −∞ finite. Further pools look for those.
fn max_pool<'w>(x: Value<'w>, window: &WindowAxes, shape: &[Size]) -> Value<'w> {
    let pool =
        |x: Value<'w>| with_window(x.writer.node("MaxPool", &[x]), window).shaped(shape.to_vec());
    let any = |mask: Value<'w>| pool(mask.cast(DType::F32)).cast(DType::Bool);
    let mut y = pool(x);
    if x.dtype() == DType::F32 && x.producer(&["Relu"]).is_none() {
        let lowest = x.writer.number(f64::NEG_INFINITY, x.dtype());
        y = any(x.greater(lowest)).select(y, lowest);
    }
    any(x.is_nan()).select(f64::NAN, y)
}

fn norm<'w>(kind: NormKind, epsilon: f64, inputs: &[Value<'w>]) -> Value<'w> {
    let (x, weight) = (inputs[0], inputs[1]);
    let inputs = if kind == NormKind::Rms { &inputs[..2] } else { inputs };
    let node = x.writer.node(norm_operator(kind), inputs).float("epsilon", epsilon as f32);
    match kind {
        NormKind::Layer | NormKind::Rms => node.int("axis", -(weight.rank() as i64)),
        // Its variance is a difference of two means, which would cancel in `f32`.
        NormKind::Group(groups) => {
            node.int("num_groups", groups).int("stash_type", element_type(DType::F64))
        }
        NormKind::Instance | NormKind::Batch => node,
    }
    .alike()
}

fn attention<'w>(inputs: &[Value<'w>], scale: f64, is_causal: bool, shape: &[Size]) -> Value<'w> {
    let rank = shape.len();
    let with_heads = |x: Value<'w>| {
        let shape = x.shape();
        let (batch, matrix) = shape.split_at(rank - 2);
        if rank == 4 { x } else { x.reshape(&[&[product(batch), Size::ONE], matrix].concat()) }
    };
    let mut arguments = Vec::from_iter(inputs[..3].iter().copied().map(with_heads));
    // The operator broadcasts a mask only over the batch and the heads.
    let mask = inputs.get(3).map(|mask| {
        let mask = mask.with_rank(rank);
        let mut full = inputs[0].shape_with(rank - 1, inputs[1].len(rank - 2));
        if rank == 4 {
            full[..2].clone_from_slice(&mask.shape()[..2]);
        }
        with_heads(mask.expand(&full))
    });
    arguments.extend(mask);
    let node = inputs[0].writer.node("Attention", &arguments).float("scale", scale as f32);
    let y =
        node.int("is_causal", is_causal).shaped(arguments[0].shape_with(3, arguments[2].len(3)));
    // Runtimes differ on a query that sees no key.
    let sees_any = mask.map(|mask| mask.reduce("ReduceMax", &[3]));
    sees_any
        .map_or(y, |sees_any| sees_any.select(y, y.writer.number(0.0, y.dtype())))
        .reshape(shape)
}
