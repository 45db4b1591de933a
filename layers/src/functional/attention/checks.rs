//! What attention asks of its arguments.

use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Result, Tensor, ensure};

use super::AttentionOptions;
use super::composed::Scores;

pub fn scores(q: &Tensor, k: &Tensor, v: &Tensor, options: &AttentionOptions) -> Result<Scores> {
    let [query, key, value] = [q, k, v].map(Tensor::spec);
    let are_alike = query.dtype.is_float() && query.dtype == key.dtype && key.dtype == value.dtype;
    ensure!(
        are_alike,
        DType,
        "attention: needs floats of one type, got {query}, {key} and {value}"
    );
    for other in [k, v].into_iter().chain(&options.mask).chain(&options.bias).map(Tensor::device) {
        let first = query.device;
        ensure!(other == first, Device, "attention: arguments are on both {first} and {other}");
    }
    let (query, key, value) = (query.shape, key.shape, value.shape);
    let (last, heads) = (query.len().saturating_sub(1), query.len().saturating_sub(3));
    let group = match query.len() {
        3.. if key.len() == query.len() && query[heads] > key[heads] => {
            query[heads].checked_div(key[heads]).unwrap_or(1)
        }
        _ => 1,
    };
    let fits = query.len() >= 2
        && [key.len(), value.len()] == [query.len(); 2]
        && query[..heads] == key[..heads]
        && (query.len() == 2 || query[heads] == group * key[heads])
        && query[last] == key[last]
        && key[..last] == value[..last];
    ensure!(
        fits,
        Shape,
        "attention: expected shapes [.., queries, width], [.., keys, width] and [.., keys, outputs], got {query:?}, {key:?} and {value:?}; the leading axes must be equal, but the keys' heads may divide the queries'"
    );
    let scale = options.scale.unwrap_or(1.0 / (query[last].max(1) as f64).sqrt());
    ensure!(scale.is_finite(), Config, "attention: the scale must be finite, got {scale}");
    let shape = [&query[..last], &[key[last - 1]]].concat();
    let mask =
        options.mask.as_ref().map(|mask| aligned("mask", mask, DType::Bool, &shape)).transpose()?;
    let bias =
        options.bias.as_ref().map(|bias| aligned("bias", bias, q.dtype(), &shape)).transpose()?;
    let scores = Scores {
        shape,
        device: q.device(),
        group,
        scale,
        is_causal: options.is_causal,
        mask,
        bias,
    };
    options.positions.iter().try_fold(scores, causal_at)
}

/// Hides the keys after each query's position.
pub fn causal_at(scores: Scores, positions: &Tensor) -> Result<Scores> {
    let (device, other, last) = (scores.device, positions.device(), scores.shape.len() - 1);
    ensure!(other == device, Device, "attention: arguments are on both {device} and {other}");
    let positions = aligned("tensor of positions", positions, DType::I64, &scores.shape[..last])?;
    let causal = Tensor::arange(scores.keys()).on(device).less_equal(positions.unsqueeze(last));
    let mask = Some(scores.mask.iter().fold(causal, |causal, mask| causal & mask));
    Ok(Scores { mask, ..scores })
}

/// A tensor with as many axes as the shape that it must broadcast to, and no longer than it need be.
fn aligned(name: &str, x: &Tensor, dtype: DType, scores: &[usize]) -> Result<Tensor> {
    let (spec, shape) = (x.spec(), x.shape());
    ensure!(
        spec.dtype.widened() == dtype.widened(),
        DType,
        "attention: the {name} must be {dtype}, got {spec}"
    );
    let mut lens = shape.iter().rev().zip(scores.iter().rev());
    let fits = shape.len() <= scores.len() && lens.all(|(len, wanted)| len == wanted || *len == 1);
    ensure!(fits, Shape, "attention: a {name} of shape {shape:?} does not broadcast to {scores:?}");
    let x = x.without_repeats();
    Ok(x.reshape([&vec![1; scores.len() - shape.len()], x.shape()].concat()))
}
