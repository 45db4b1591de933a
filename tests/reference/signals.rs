//! The group `signals`.

use luxel::functional::{GridSampleOptions, StftOptions, grid_sample, istft, stft};
use luxel::prelude::*;
use luxel::{Complex, CtcOptions, ctc_loss};

use crate::call::{Call, missing};
use crate::case::Named;

pub fn apply(call: Call, inputs: &Named) -> Result<Tensor> {
    let x = &inputs["x"];
    match call.op() {
        "grid_sample" => grid_sample(x, &inputs["grid"], &sampling(call)?),
        "ctc_loss" => {
            let [target, steps, labels] =
                ["target", "input_lengths", "target_lengths"].map(|name| &inputs[name]);
            ctc_loss(x, target, steps, labels, &alignment(call)?)
        }
        "stft" => Ok(stft(x, &framing(call, inputs)?)?.to_pairs()),
        "istft" => {
            let length = call.optional("length").map(|length| length as usize);
            istft(&Complex::from_pairs(x), length, &framing(call, inputs)?)
        }
        other => Err(missing(format_args!("the operation {other}"))),
    }
}

fn sampling(call: Call) -> Result<GridSampleOptions> {
    let options = GridSampleOptions::default();
    let options = match call.text("mode") {
        "bilinear" => options,
        "nearest" => options.nearest(),
        "bicubic" => options.cubic(),
        other => return Err(missing(format_args!("the mode {other}"))),
    };
    let options = match call.text("padding_mode") {
        "zeros" => options,
        "border" => options.border(),
        "reflection" => options.reflection(),
        other => return Err(missing(format_args!("the padding {other}"))),
    };
    Ok(if call.flag("align_corners") { options.align_corners() } else { options })
}

fn alignment(call: Call) -> Result<CtcOptions> {
    let options =
        CtcOptions::default().blank(call.size("blank")).reduction(crate::losses::reduction(call)?);
    Ok(if call.flag("zero_infinity") { options.zero_infinity() } else { options })
}

fn framing(call: Call, inputs: &Named) -> Result<StftOptions> {
    let mut options = StftOptions::new(call.size("n_fft")).hop(call.size("hop_length"));
    if let Some(window) = inputs.get("window") {
        options = options.window(window);
    }
    if !call.flag("center") {
        options = options.uncentred();
    }
    if call.flag("normalized") {
        options = options.normalised();
    }
    if !call.flag("onesided") {
        options = options.two_sided();
    }
    Ok(match call.0["pad_mode"].as_str() {
        None | Some("reflect") => options,
        Some("constant") => options.pad_mode(PadMode::Constant(0.0)),
        Some("replicate") => options.pad_mode(PadMode::Replicate),
        Some("circular") => options.pad_mode(PadMode::Circular),
        Some(other) => return Err(missing(format_args!("the padding {other}"))),
    })
}
