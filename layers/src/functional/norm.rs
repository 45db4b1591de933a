//! Normalisations, without their weights and biases. Each variance is the biased one.

use luxel_core::internal::{
    Composite, NormKind, Normaliser, TensorInternals, counted, in_f32, named, normalise_on_gpu,
};
use luxel_core::{Axes, Result, Tensor, ensure, keep};

use crate::leaf::{expect_channels, expect_floats};

/// (x − mean) / √(variance + ε) over the last `axes` axes.
///
/// # Errors
///
/// If `x` is not floats or has fewer axes, or ε is negative or not finite.
pub fn layer_norm(x: &Tensor, axes: usize, epsilon: f64) -> Result<Tensor> {
    if let Some(y) = norm_on_gpu(Normaliser::Layer { epsilon }, axes, &[x])? {
        return Ok(y);
    }
    if x.dtype().is_half() {
        return in_f32("layer_norm", [x], |[x]| layer_norm(x, axes, epsilon));
    }
    let last = last_axes(x, axes).map_err(|error| error.during("layer_norm"))?;
    let y = scaled(&(x - x.mean(last.clone())), last, epsilon)?;
    Ok(named_norm(y, NormKind::Layer, epsilon, &[x], &x.shape()[x.rank() - axes..]))
}

/// x / √(mean(x²) + ε) over the last `axes` axes.
///
/// # Errors
///
/// If `x` is not floats or has fewer axes, or ε is negative or not finite.
pub fn rms_norm(x: &Tensor, axes: usize, epsilon: f64) -> Result<Tensor> {
    if let Some(y) = norm_on_gpu(Normaliser::Rms { epsilon }, axes, &[x])? {
        return Ok(y);
    }
    if x.dtype().is_half() {
        return in_f32("rms_norm", [x], |[x]| rms_norm(x, axes, epsilon));
    }
    let y = scaled(x, last_axes(x, axes).map_err(|error| error.during("rms_norm"))?, epsilon)?;
    Ok(named_norm(y, NormKind::Rms, epsilon, &[x], &x.shape()[x.rank() - axes..]))
}

/// (x − mean) / √(variance + ε) over each group of a sample's channels, for `[batch, channels, ..]`.
///
/// # Errors
///
/// If `x` is not floats of such a shape, the groups do not divide the channels, or ε is negative or
/// not finite.
pub fn group_norm(x: &Tensor, groups: usize, epsilon: f64) -> Result<Tensor> {
    let [batch, channels] = batch_and_channels("group_norm", x)?;
    ensure!(
        groups > 0 && channels.is_multiple_of(groups),
        Config,
        "group_norm: {groups} groups do not divide {channels} channels"
    );
    let each = channels / groups * x.shape()[2..].iter().product::<usize>();
    let y = layer_norm(&x.reshape([batch, groups, each]), 1, epsilon)?.reshape(x.shape());
    Ok(named_norm(y, NormKind::Group(groups), epsilon, &[x], &[channels]))
}

/// (x − mean) / √(variance + ε) over each channel of a sample, for `[batch, channels, ..space]`.
///
/// # Errors
///
/// If `x` is not floats with at least three axes, or ε is negative or not finite.
pub fn instance_norm(x: &Tensor, epsilon: f64) -> Result<Tensor> {
    ensure!(
        x.rank() > 2,
        Shape,
        "instance_norm: expected shape [batch, channels, ..space], got {:?}",
        x.shape()
    );
    let y = layer_norm(x, x.rank() - 2, epsilon)?;
    Ok(named_norm(y, NormKind::Instance, epsilon, &[x], &x.shape()[1..2]))
}

/// The mean and the variance of each channel of `[batch, channels, ..]`. An empty batch gives 0
/// and 1.
///
/// # Errors
///
/// If `x` is not floats of such a shape, or has just one value for each channel.
pub fn batch_statistics(x: &Tensor) -> Result<[Tensor; 2]> {
    let [_, channels] = batch_and_channels("batch_statistics", x)?;
    if x.is_empty() {
        return Ok([0.0, 1.0].map(|value| x.zeros_shaped([channels]).full_like(value)));
    }
    ensure!(
        x.len() > channels,
        Shape,
        "a batch's statistics need more than one value for each channel, got shape {:?}; use test mode",
        x.shape()
    );
    let axes: Vec<_> = (0..x.rank()).filter(|&axis| axis != 1).collect();
    Ok([x.mean(&axes[..]), x.var(&axes[..], 0)])
}

/// (x − mean) / √(variance + ε) for `[batch, channels, ..]`, with given statistics of each channel.
///
/// # Errors
///
/// If `x` is not floats of such a shape, the statistics are not `[channels]` of its type and
/// device, or ε is negative or not finite. For half precision they may also be `f32`.
pub fn batch_norm(x: &Tensor, mean: &Tensor, variance: &Tensor, epsilon: f64) -> Result<Tensor> {
    if x.dtype().is_half() {
        let wide = |given: &Tensor| {
            if given.dtype() == x.dtype() { given.widened() } else { given.clone() }
        };
        return in_f32("batch_norm", [x], |[x]| {
            batch_norm(x, &wide(mean), &wide(variance), epsilon)
        });
    }
    expect_channels(x, mean.len())
        .and(check_epsilon(epsilon))
        .map_err(|error| error.during("batch_norm"))?;
    let expected = x.zeros_shaped([mean.len()]);
    for given in [mean.spec(), variance.spec()] {
        ensure!(
            given == expected.spec(),
            Shape,
            "batch_norm: expected statistics of {}, got {given}",
            expected.spec()
        );
    }
    let y = (x - mean.along(1, x.rank())) * (variance + epsilon).rsqrt().along(1, x.rank());
    Ok(named_norm(y, NormKind::Batch, epsilon, &[x, mean, variance], mean.shape()))
}

/// A norm of `(x, weight?, bias?)` over the last `axes` axes, where a GPU has one kernel for it. Bad
/// arguments give `None`, so that they get the composition's errors.
pub fn norm_on_gpu(norm: Normaliser, axes: usize, inputs: &[&Tensor]) -> Result<Option<Tensor>> {
    let (Normaliser::Layer { epsilon } | Normaliser::Rms { epsilon }) = norm else {
        return Ok(None);
    };
    let x = inputs[0];
    if !x.dtype().is_float() || axes > x.rank() || check_epsilon(epsilon).is_err() {
        return Ok(None);
    }
    normalise_on_gpu(norm, x.rank() - axes..x.rank(), inputs)
}

/// Names a norm of `x` and any statistics, as one whose weight of this shape is ones.
fn named_norm(
    y: Tensor,
    kind: NormKind,
    epsilon: f64,
    inputs: &[&Tensor],
    shape: &[usize],
) -> Tensor {
    named(y, || {
        let zeros = inputs[0].zeros_shaped(shape);
        let mut inputs: Vec<_> = inputs.iter().copied().cloned().collect();
        inputs.splice(1..1, [zeros.ones_like(), zeros]);
        Some((Composite::Norm { kind, epsilon }, inputs))
    })
}

fn batch_and_channels(name: &str, x: &Tensor) -> Result<[usize; 2]> {
    expect_floats(x).map_err(|error| error.during(name))?;
    ensure!(
        x.rank() >= 2,
        Shape,
        "{name}: expected shape [batch, channels, ..], got {:?}",
        x.shape()
    );
    Ok([x.shape()[0], x.shape()[1]])
}

pub fn check_epsilon(epsilon: f64) -> Result<()> {
    ensure!(
        (0.0..f64::INFINITY).contains(&epsilon),
        Config,
        "the epsilon must be finite and not negative, got {epsilon}"
    );
    Ok(())
}

fn scaled(x: &Tensor, axes: Axes, epsilon: f64) -> Result<Tensor> {
    check_epsilon(epsilon).map(|()| x * (x.square().mean(axes) + epsilon).rsqrt())
}

fn last_axes(x: &Tensor, count: usize) -> Result<Axes> {
    expect_floats(x)?;
    ensure!(
        count <= x.rank(),
        Shape,
        "shape {:?} has fewer than {}",
        x.shape(),
        counted(count, "axis")
    );
    Ok(keep(x.rank() - count..x.rank()))
}
