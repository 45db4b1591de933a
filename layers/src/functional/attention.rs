//! Scaled dot-product attention.

use luxel_core::internal::{Composite, TensorInternals, named};
use luxel_core::{DType, Result, Rng, Tensor, ensure, keep};

/// The options of [`attention`]. By default every query sees every key, scaled by 1/√width.
#[derive(Clone, Debug, Default)]
pub struct AttentionOptions {
    mask: Option<Tensor>,
    is_causal: bool,
    scale: Option<f64>,
    dropout: Option<(f64, Rng)>,
}

impl AttentionOptions {
    /// Sets a mask that broadcasts to `[.., queries, keys]`. True means attend.
    #[must_use]
    pub fn mask(self, mask: &Tensor) -> Self {
        Self { mask: Some(mask.clone()), ..self }
    }

    /// Lets a query see only keys whose index is at most its own.
    #[must_use]
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }

    /// Drops the attention's weights with this rate.
    #[must_use]
    pub fn dropout(self, rate: f64, rng: &mut Rng) -> Self {
        Self { dropout: Some((rate, rng.split())), ..self }
    }

    /// Sets the factor on the scores.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }
}

/// softmax(scale · q · kᵀ) · v, for `q` `[.., queries, width]`, `k` `[.., keys, width]` and `v`
/// `[.., keys, outputs]`, with equal leading axes. A query that sees no key gives zeros.
///
/// # Errors
///
/// If the shapes are not these, the tensors are not floats of one type, the mask is not `bool` or
/// does not broadcast, two devices are mixed, or the dropout rate is outside [0, 1].
pub fn attention(q: &Tensor, k: &Tensor, v: &Tensor, options: &AttentionOptions) -> Result<Tensor> {
    let [query, key, value] = [q, k, v].map(Tensor::spec);
    let are_alike = query.dtype.is_float() && query.dtype == key.dtype && key.dtype == value.dtype;
    ensure!(
        are_alike,
        DType,
        "attention: needs floats of one type, got {query}, {key} and {value}"
    );
    for other in [k, v].into_iter().chain(&options.mask).map(Tensor::device) {
        let first = query.device;
        ensure!(other == first, Device, "attention: arguments are on both {first} and {other}");
    }
    let (query, key, value) = (query.shape, key.shape, value.shape);
    let last = query.len().saturating_sub(1);
    let fits = query.len() >= 2
        && [key.len(), value.len()] == [query.len(); 2]
        && query[..last - 1] == key[..last - 1]
        && query[last] == key[last]
        && key[..last] == value[..last];
    ensure!(
        fits,
        Shape,
        "attention: expected shapes [.., queries, width], [.., keys, width] and [.., keys, outputs], got {query:?}, {key:?} and {value:?}"
    );

    let scale = options.scale.unwrap_or(1.0 / (query[last].max(1) as f64).sqrt());
    ensure!(scale.is_finite(), Config, "attention: the scale must be finite, got {scale}");
    let scores = (scale * q).matmul(&k.transpose());
    let causal = options.is_causal.then(|| {
        Tensor::ones(&scores.shape()[last - 1..], DType::Bool).on(scores.device()).tril(0)
    });
    if let Some(mask) = options.mask.as_ref().map(Tensor::spec) {
        ensure!(mask.dtype == DType::Bool, DType, "attention: the mask must be bool, got {mask}");
        let mut lens = mask.shape.iter().rev().zip(scores.shape().iter().rev());
        let fits = mask.shape.len() <= scores.rank()
            && lens.all(|(len, wanted)| len == wanted || *len == 1);
        ensure!(
            fits,
            Shape,
            "attention: a mask of shape {:?} does not broadcast to {:?}",
            mask.shape,
            scores.shape()
        );
    }
    let attend = |scores: Tensor| {
        let weights =
            options.dropout.iter().try_fold(scores.softmax(last), |weights, (rate, rng)| {
                super::dropout(&weights, *rate, &mut rng.clone())
            });
        weights.map(|weights| weights.matmul(v))
    };
    let name = |y: Tensor, mask: Option<&Tensor>| {
        named(y, || {
            let is_causal = options.is_causal && mask.is_none();
            let inputs = [q, k, v].into_iter().chain(mask).cloned().collect();
            options.dropout.is_none().then_some((Composite::Attention { scale, is_causal }, inputs))
        })
    };
    let Some(mask) = options.mask.iter().cloned().chain(causal).reduce(|a, b| a & b) else {
        return Ok(name(attend(scores)?, None));
    };
    // A row of nothing but −∞ would give NaN, in the derivatives too.
    let sees_any = mask.broadcast_to(scores.shape()).any(keep(last));
    let hidden = sees_any.select(q.zeros_shaped([]).full_like(f64::NEG_INFINITY), 0.0);
    let y = sees_any.select(attend(mask.select(scores, hidden))?, 0.0);
    Ok(name(y, options.mask.is_some().then_some(&mask)))
}
