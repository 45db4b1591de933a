//! Measures of a prediction that are reported and not differentiated.

use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Result, Tensor, ensure};

use crate::labels::pick;

/// The share of samples whose greatest score, along axis 1, is at their label. Scores that hold a
/// NaN count as wrong. It is `f32` for scores in half precision.
///
/// # Errors
///
/// Unless the labels are integers, shaped like the scores without that axis, and each is a class,
/// counted from 0.
pub fn accuracy(scores: &Tensor, labels: &Tensor) -> Result<Tensor> {
    let (shape, spec) = (scores.shape(), labels.spec());
    let fits =
        shape.len() >= 2 && shape[1] > 0 && labels.shape() == [&shape[..1], &shape[2..]].concat();
    ensure!(
        fits,
        Shape,
        "accuracy: scores [batch, classes, ..] need labels [batch, ..], got {shape:?} and {:?}",
        labels.shape()
    );
    let are_integers = matches!(spec.dtype, DType::I64 | DType::U8);
    ensure!(
        are_integers && scores.dtype().is_float(),
        DType,
        "accuracy: expected float scores and integer labels, got {} and {spec}",
        scores.spec()
    );
    ensure!(
        scores.device() == spec.device,
        Device,
        "accuracy: the scores are on {} but the labels on {}",
        scores.device(),
        spec.device
    );
    let labels = labels.cast(DType::I64);
    // Using the labels' scores is what makes a compiled function check the labels.
    let own = pick("accuracy", &scores.stop_gradient(), &labels.unsqueeze(1))?.squeeze(1);
    let is_right = scores.argmax(1).equal(labels) & own.equal(scores.max(1));
    Ok(is_right.cast(scores.dtype().widened()).mean(..))
}
