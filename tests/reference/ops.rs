//! The group `ops`.

use luxel::Axes;
use luxel::functional::{bias_activation, conv, dense};
use luxel::prelude::*;

use crate::attention;
use crate::call::Call;
use crate::case::Named;

type Function = fn(&Tensor) -> Tensor;

const UNARY: [(&str, Function); 26] = [
    ("neg", |x| -x),
    ("abs", Tensor::abs),
    ("sign", Tensor::sign),
    ("floor", Tensor::floor),
    ("ceil", Tensor::ceil),
    ("round", Tensor::round),
    ("square", Tensor::square),
    ("sqrt", Tensor::sqrt),
    ("rsqrt", Tensor::rsqrt),
    ("reciprocal", Tensor::reciprocal),
    ("exp", Tensor::exp),
    ("expm1", Tensor::expm1),
    ("log", Tensor::log),
    ("log1p", Tensor::log1p),
    ("erf", Tensor::erf),
    ("sin", Tensor::sin),
    ("cos", Tensor::cos),
    ("tan", Tensor::tan),
    ("asin", Tensor::asin),
    ("acos", Tensor::acos),
    ("atan", Tensor::atan),
    ("sinh", Tensor::sinh),
    ("cosh", Tensor::cosh),
    ("asinh", Tensor::asinh),
    ("acosh", Tensor::acosh),
    ("atanh", Tensor::atanh),
];

pub fn apply(call: Call, inputs: &Named) -> Result<Tensor> {
    let [x, a, b] = ["x", "a", "b"].map(|name| move || &inputs[name]);
    if let Some((_, function)) = UNARY.iter().find(|(name, _)| *name == call.op()) {
        return Ok(function(x()));
    }
    let axis = || call.size("axis");
    let axes = || {
        let axes = Axes::from(&call.sizes("axes")[..]);
        if call.flag("keepdims") { keep(axes) } else { axes }
    };
    let numbered = || (0..inputs.len()).map(|index| &inputs[&format!("x{index}")]);
    let activation = || call.call("activation").activation();
    Ok(match call.op() {
        "pow_scalar" => x().pow(call.number("exponent")),
        "clamp" => {
            let raised = call.optional("min").map_or_else(|| x().clone(), |low| x().at_least(low));
            call.optional("max").map_or_else(|| raised.clone(), |high| raised.at_most(high))
        }

        "add" => a() + b(),
        "sub" => a() - b(),
        "mul" => a() * b(),
        "div" => a() / b(),
        "pow" => a().pow(b()),
        "maximum" => a().maximum(b()),
        "minimum" => a().minimum(b()),
        "atan2" => a().atan2(b()),
        "logaddexp" => a().logaddexp(b()),
        "where" => inputs["cond"].select(a(), b()),
        "matmul" => a().matmul(b()),

        "roll" => x().roll(axis(), call.number("shift") as isize),
        "repeat" => x().repeat(axis(), call.size("count")),
        "tile" => x().tile(call.sizes("counts")),
        "argmin" => x().argmin(axis()).cast(x().dtype()),
        "count" => x().greater(0.0).sum(&call.sizes("axes")[..]).cast(x().dtype()),
        "searchsorted" => {
            let search =
                if call.flag("right") { Tensor::searchsorted_right } else { Tensor::searchsorted };
            search(&inputs["sorted"], x()).cast(x().dtype())
        }
        "interp" => x().interp(&inputs["points"], &inputs["values"])?,
        "integer_remainder" => x() * a().remainder(b()).cast(x().dtype()),
        "remainder" => a().remainder(b()),

        "sum" => x().sum(axes()),
        "mean" => x().mean(axes()),
        "prod" => x().prod(axes()),
        "max" => x().max(axes()),
        "min" => x().min(axes()),
        "logsumexp" => x().logsumexp(axes()),
        "norm" => x().norm(axes()),
        "var" => x().var(axes(), call.size("correction")),
        "std" => x().std(axes(), call.size("correction")),
        "softmax" => x().softmax(axis()),
        "log_softmax" => x().log_softmax(axis()),
        "cumsum" => x().cumsum(axis()),

        "reshape" => x().reshape(call.sizes("shape")),
        "broadcast_to" => x().broadcast_to(call.sizes("shape")),
        "permute" => x().permute(call.sizes("axes")),
        "flip" => x().flip(call.sizes("axes")),
        "concat" => concat(numbered(), axis()),
        "stack" => stack(numbered(), axis()),
        "slice" => {
            let [start, stop, step] = ["start", "stop", "step"].map(|name| call.sizes(name));
            (0..x().rank()).fold(x().clone(), |x, axis| {
                x.slice_step(axis, start[axis]..stop[axis], step[axis])
            })
        }
        "pad" => x().pad(call.padding(), pad_mode(call)),
        "index_select" => x().index_select(axis(), &inputs["index"])?,
        "gather" => x().gather(axis(), &inputs["index"])?,
        "scatter_add" => x().scatter_add(axis(), &inputs["index"], &inputs["src"])?,

        "dense" => dense(x(), &inputs["weight"], inputs.get("bias"), &activation()?)?,
        "conv" => {
            let window =
                Window::new(&inputs["weight"].shape()[2..]).stride(&call.sizes("stride")[..]);
            let window = window.dilation(&call.sizes("dilation")[..]).padding(&call.padding()[..]);
            conv(
                x(),
                &inputs["weight"],
                inputs.get("bias"),
                &window,
                call.size("groups"),
                &activation()?,
            )?
        }
        "bias_activation" => {
            bias_activation(x().clone(), inputs.get("bias"), axis(), &activation()?)?
        }
        "attention" => attention::plain(call, inputs)?,
        "cached_attention" => attention::cached(call, inputs)?,
        "rotary" => attention::rotary(call, inputs)?,
        _ => call.activation()?.call(x()),
    })
}

fn pad_mode(call: Call) -> PadMode {
    match call.text("mode") {
        "constant" => PadMode::Constant(call.number("value")),
        "reflect" => PadMode::Reflect,
        "replicate" => PadMode::Replicate,
        "circular" => PadMode::Circular,
        "symmetric" => PadMode::Symmetric,
        other => panic!("{other} is not a mode of padding"),
    }
}
