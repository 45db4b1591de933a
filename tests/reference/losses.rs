//! Losses from their descriptions.

use luxel::prelude::*;

use crate::call::{Call, missing};

pub fn loss(call: Call, x: &Tensor, target: &Tensor) -> Result<Tensor> {
    let loss = match call.op() {
        "mse" => Loss::mse(),
        "mae" => Loss::mae(),
        "huber" => Loss::huber(call.number("delta")),
        "hinge" => Loss::hinge(),
        "cross_entropy" => Loss::cross_entropy().label_smoothing(call.number("label_smoothing")),
        "binary_cross_entropy" => Loss::binary_cross_entropy(),
        "focal" => Loss::focal(call.number("gamma")),
        "binary_focal" => Loss::binary_focal(call.number("gamma")),
        "kl_div" => Loss::kl_divergence(),
        "poisson" if call.flag("log_input") => Loss::poisson(),
        "poisson" => Loss::poisson().rates(),
        other => return Err(missing(format_args!("the loss {other}"))),
    };
    loss.reduction(reduction(call)?).call(x, target)
}

pub fn reduction(call: Call) -> Result<Reduction> {
    Ok(match call.text("reduction") {
        "mean" => Reduction::Mean,
        "sum" => Reduction::Sum,
        "none" => Reduction::None,
        other => return Err(missing(format_args!("the reduction {other}"))),
    })
}
