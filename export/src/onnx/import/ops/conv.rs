//! Convolution, its transpose, and adding windows up into an image.

use luxel_core::internal::WindowAxis;
use luxel_core::{Layer, Params, State};
use luxel_layers::functional::{bias_activation, conv, fold};
use luxel_layers::{Activation, ConvTranspose};

use super::prelude::*;
use super::slice::padded;
use super::window::{AutoPad, WindowOptions, extent, window};

pub const OPERATORS: &[Operator] = &[
    Operator::new("Conv", 2..=3, convolution),
    Operator::new("ConvTranspose", 2..=3, transposed),
    Operator::new("Col2Im", 3..=3, fold_columns).settings(&[1, 2]),
];

/// The input, the weight and the bias.
fn arguments(call: &Call) -> Result<(Value, Tensor, Option<Tensor>)> {
    let x = call.floats(0)?;
    let (weight, bias) = (call.like(1, &x)?, call.optional_like(2, &x)?);
    let fits = weight.rank() > 2 && !weight.is_empty();
    ensure!(fits, Shape, "a weight of shape {:?} has no kernel", weight.shape());
    Ok((x, weight, bias))
}

fn convolution(attributes: &mut Attributes) -> Kernel {
    let options = WindowOptions::read(attributes);
    let groups = attributes.positive("group").unwrap_or(1);
    single(move |call| {
        let (x, weight, bias) = arguments(call)?;
        let (window, shape) = window(&options.sliding_axes(&x, &weight.shape()[2..])?, x.shape())?;
        check_size(&shapes::with_len(&shape, 1, weight.shape()[0]))?;
        Ok(x.rounding(conv(
            &x.tensor,
            &weight,
            bias.as_ref(),
            &window,
            groups,
            &Activation::Identity,
        )?))
    })
}

fn transposed(attributes: &mut Attributes) -> Kernel {
    let options = WindowOptions::read(attributes);
    let groups = attributes.positive("group").unwrap_or(1);
    let (extra, space) = (attributes.ints("output_padding"), attributes.ints("output_shape"));
    // Before opset 11, ONNX's text and its implementations put an odd element of padding at different ends.
    if attributes.opset < 11 && (options.is_same() || space.is_some()) {
        attributes.refuse("automatic padding before opset 11");
    }
    single(move |call| {
        let (x, weight, bias) = arguments(call)?;
        let axes = options.explicit_axes(&x, &weight.shape()[2..])?;
        let per_axis = |given: &Vec<i64>| {
            ensure!(
                given.len() == axes.len(),
                Config,
                "{given:?} is not a number for each spatial axis"
            );
            let lens = shapes::lengths(given)?;
            shapes::element_count(&lens).and(Ok(lens))
        };
        let extra = extra.as_ref().map(per_axis).transpose()?.unwrap_or(vec![0; axes.len()]);
        let space = space.as_ref().map(per_axis).transpose()?;

        let mut y = unpadded_transpose(&x.tensor, &weight, &axes, groups)?;
        let zero = y.zeros_shaped([]);
        for (index, axis) in axes.iter().enumerate() {
            let same_len = options.is_same().then(|| x.shape()[2 + index] * axis.stride);
            let [before, after] = match space.as_ref().map(|space| space[index]).or(same_len) {
                Some(len) => {
                    let total = (y.shape()[2 + index] + extra[index]) as i64 - len as i64;
                    // ONNX's text then lengthens the axis, and ONNX Runtime does not.
                    ensure!(
                        total >= 0 || space.is_some(),
                        Config,
                        "auto_pad needs a kernel that spans the stride"
                    );
                    automatic_pads(total, options.auto_pad)
                }
                None => [axis.before as i64, axis.after as i64],
            };
            y = padded(&y, 2 + index, [-before, extra[index] as i64 - after], None, &zero)?;
        }
        Ok(x.rounding(bias_activation(y, bias.as_ref(), 1, &Activation::Identity)?))
    })
}

/// Shares out what is to be cut from an axis. An axis that is too short grows at its end.
fn automatic_pads(total: i64, auto_pad: AutoPad) -> [i64; 2] {
    let cut = total.max(0);
    let before = if auto_pad == AutoPad::SameUpper { cut / 2 } else { cut - cut / 2 };
    [before, total - before]
}

fn unpadded_transpose(
    x: &Tensor,
    weight: &Tensor,
    axes: &[WindowAxis],
    groups: usize,
) -> Result<Tensor> {
    let (inputs, outputs) = (weight.shape()[0], weight.shape()[1].saturating_mul(groups));
    let space = axes
        .iter()
        .zip(&x.shape()[2..])
        .map(|(axis, len)| len.saturating_mul(axis.stride).saturating_add(extent(axis)));
    check_size(&Vec::from_iter([x.shape()[0], outputs].into_iter().chain(space)))?;
    let layer = ConvTranspose::new(inputs, outputs, &weight.shape()[2..])
        .stride(&Vec::from_iter(axes.iter().map(|axis| axis.stride))[..])
        .dilation(&Vec::from_iter(axes.iter().map(|axis| axis.dilation))[..])
        .groups(groups)
        .without_bias();
    Ok(layer.apply(x, &Params::new().with("weight", weight.clone()), &State::new())?.0)
}

fn fold_columns(attributes: &mut Attributes) -> Kernel {
    let options = WindowOptions::read(attributes);
    single(move |call| {
        let x = call.floats(0)?;
        let [batch, rows, _] = shapes::unpack(x.shape(), "[batch, channels · taps, windows]")?;
        let (space, kernel) =
            (shapes::lengths(&call.read_ints(1)?)?, shapes::lengths(&call.read_ints(2)?)?);
        let taps = shapes::element_count(&kernel)?;
        let shape = [&[batch, rows / taps.max(1)], &space[..]].concat();
        check_size(&shape)?;
        let image = x.with(x.tensor.zeros_shaped(&shape));
        let (window, counts) = window(&options.sliding_axes(&image, &kernel)?, &shape)?;
        check_shape("columns", x.shape(), &[batch, shape[1] * taps, counts[2..].iter().product()])?;
        check_size(&[taps, x.shape()[2]])?;
        Ok(x.rounding(fold(&x.tensor, space, &window)?))
    })
}
