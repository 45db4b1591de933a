//! Layers from their descriptions.

use std::sync::Arc;

use luxel::functional::PoolDivisor;
use luxel::prelude::*;

use crate::call::{Call, missing};
use crate::case::{Named, prefixed, under};
use crate::models;

/// Takes an option away unless the call's flag keeps it.
macro_rules! unless {
    ($call:expr, $flag:literal, $layer:expr, $without:ident) => {{
        let layer = $layer;
        if $call.flag($flag) { layer } else { layer.$without() }
    }};
}

/// The outputs and the new state, under their names in a case.
pub fn apply(call: Call, mode: Mode, given: &Named) -> Result<(Named, Named)> {
    let (inputs, ps) = (under(given, "in."), models::params(given));
    let (x, stateless) = (&inputs["x"], State::new().with_mode(mode));
    let carry = inputs.get("h").map(|h| {
        inputs.get("c").into_iter().cloned().fold(Carry::new(h.clone()), Carry::with_memory)
    });
    let (mut outputs, mut new_state) = (Named::new(), Named::new());
    let mut output =
        |name: &str, y: Option<Tensor>| outputs.extend(y.map(|y| (format!("out.{name}"), y)));
    match call.op() {
        "bilinear" => {
            let [first, second, out] =
                ["in1_features", "in2_features", "out_features"].map(|name| call.size(name));
            let layer = unless!(call, "bias", Bilinear::new(first, second, out), without_bias);
            output("y", Some(layer.apply(&(x.clone(), inputs["x2"].clone()), &ps, &stateless)?.0));
        }
        "rnn_cell" | "gru_cell" | "lstm_cell" => {
            let ((_, carry), _) = cell(call)?.apply(&(x.clone(), carry), &ps, &stateless)?;
            output("h", Some(carry.hidden));
            output("c", carry.memory);
        }
        "rnn" | "gru" | "lstm" => {
            let sequence = carry.into_iter().fold(Sequence::new(x), Sequence::carry);
            let ((y, carry), _) =
                recurrent(call)?.with_carry().apply(&sequence, &ps, &stateless)?;
            output("y", Some(y));
            output("h", Some(carry.hidden));
            output("c", carry.memory);
        }
        "multi_head_attention" | "memory_attention" => {
            let [key, value] = ["key", "value"].map(|name| inputs.get(name).unwrap_or(x));
            let input = AttentionInput::new(x);
            let input = if inputs.contains_key("key") || inputs.contains_key("value") {
                input.memory(key, value)
            } else {
                input
            };
            let input = inputs.get("mask").into_iter().fold(input, AttentionInput::mask);
            output("y", Some(attention(call).with_inputs().apply(&input, &ps, &stateless)?.0));
        }
        _ => {
            let layer = layer(call)?;
            // A case does not count batches, so the counters come from `setup`.
            let mut st = layer.setup(&mut Rng::new(0)).1.with_mode(mode).to_device(&x.device())?;
            under(given, "state.").into_iter().for_each(|(path, value)| st.insert(&path, value));
            let (y, st) = layer.apply(x, &ps, &st)?;
            output("y", Some(y));
            new_state = prefixed("new_state.", &st);
        }
    }
    Ok((outputs, new_state))
}

/// A layer from one tensor to another.
pub fn layer(call: Call) -> Result<Arc<dyn Layer>> {
    let activation = || call.call("activation").activation();
    let [kernel, stride, dilation, size, shape] =
        ["kernel", "stride", "dilation", "size", "shape"].map(|name| move || call.sizes(name));
    macro_rules! windowed {
        ($layer:expr) => {
            $layer.stride(&stride()[..]).padding(&call.padding()[..])
        };
    }
    macro_rules! conv {
        ($kind:ident) => {{
            let layer = windowed!($kind::new(
                call.size("in_channels"),
                call.size("out_channels"),
                kernel()
            ));
            let layer = layer.dilation(&dilation()[..]).groups(call.size("groups"));
            unless!(call, "bias", layer.activation(activation()?), without_bias)
        }};
    }
    macro_rules! norm {
        ($layer:expr) => {
            unless!(call, "affine", $layer.epsilon(call.number("eps")), without_affine)
        };
    }
    Ok(match call.op() {
        "dense" => {
            let layer = Dense::new(call.size("in_features"), call.size("out_features"));
            Arc::new(unless!(call, "bias", layer.activation(activation()?), without_bias))
        }
        "embedding" => {
            Arc::new(Embedding::new(call.size("num_embeddings"), call.size("embedding_dim")))
        }
        "conv" => Arc::new(conv!(Conv)),
        "conv_transpose" => {
            Arc::new(conv!(ConvTranspose).output_padding(&call.sizes("output_padding")[..]))
        }
        "max_pool" => Arc::new(windowed!(MaxPool::new(kernel())).dilation(&dilation()[..])),
        "mean_pool" => {
            let divisor = if call.flag("count_include_pad") {
                PoolDivisor::WholeWindow
            } else {
                PoolDivisor::WithoutPadding
            };
            Arc::new(windowed!(MeanPool::new(kernel())).divisor(divisor))
        }
        "adaptive_max_pool" => Arc::new(AdaptivePool::max(&size()[..])),
        "adaptive_mean_pool" => Arc::new(AdaptivePool::mean(&size()[..])),
        "global_max_pool" => Arc::new(GlobalPool::max()),
        "global_mean_pool" => Arc::new(GlobalPool::mean()),
        "upsample" => Arc::new(Upsample::to(&size()[..]).interpolation(match call.text("mode") {
            "nearest" => Interpolation::Nearest,
            _ if call.flag("align_corners") => Interpolation::LinearAligned,
            _ => Interpolation::Linear,
        })),
        "pixel_shuffle" => Arc::new(PixelShuffle::new(call.size("factor"))),
        "batch_norm" => {
            let layer =
                norm!(BatchNorm::new(call.size("num_features"))).momentum(call.number("momentum"));
            Arc::new(unless!(call, "track_running_stats", layer, without_tracking))
        }
        "group_norm" => {
            Arc::new(norm!(GroupNorm::new(call.size("num_groups"), call.size("num_channels"))))
        }
        "instance_norm" => Arc::new(norm!(InstanceNorm::new(call.size("num_features")).affine())),
        "layer_norm" => Arc::new(norm!(LayerNorm::new(shape()))),
        "rms_norm" => Arc::new(norm!(RmsNorm::new(shape()))),
        "rnn" | "gru" | "lstm" => Arc::new(recurrent(call)?),
        "multi_head_attention" | "projected_attention" => Arc::new(attention(call)),
        "activation" => Arc::new(activation()?),
        "flatten" => Arc::new(Flatten),
        "chain" => Arc::new(
            call.calls("layers")
                .try_fold(Chain::new(), |chain, call| layer(call).map(|layer| chain.then(layer)))?,
        ),
        other => return Err(missing(format_args!("the layer {other}"))),
    })
}

fn cell(call: Call) -> Result<Cell> {
    let (inputs, hidden) = (call.size("input_size"), call.size("hidden_size"));
    let cell = match call.op().trim_end_matches("_cell") {
        "lstm" => Cell::lstm(inputs, hidden),
        "gru" => Cell::gru(inputs, hidden),
        _ => Cell::rnn(inputs, hidden, call.call("activation").activation()?),
    };
    Ok(unless!(call, "bias", cell, without_bias))
}

fn recurrent(call: Call) -> Result<Recurrent> {
    let layer = Recurrent::new(cell(call)?);
    Ok(if call.flag("bidirectional") { layer.bidirectional() } else { layer })
}

fn attention(call: Call) -> MultiHeadAttention {
    let layer = MultiHeadAttention::new(call.size("embed_dim"), call.size("num_heads"));
    let layer = match call.op() {
        "memory_attention" => layer.memory_widths(call.size("kdim"), call.size("vdim")),
        "projected_attention" => layer.projected_widths(call.size("qk_dim"), call.size("v_dim")),
        _ => layer,
    };
    unless!(call, "bias", if call.flag("causal") { layer.causal() } else { layer }, without_bias)
}
