//! Measures of a prediction that are reported and not differentiated.

use luxel_core::{DType, Result, Tensor, ensure};

/// The share of samples whose greatest score, along axis 1, is at their label. Scores that hold a
/// NaN count as wrong.
///
/// # Errors
///
/// Unless the labels are integers, shaped like the scores without that axis.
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
    let is_right = scores.argmax(1).equal(labels.cast(DType::I64)) & !scores.max(1).is_nan();
    Ok(is_right.cast(scores.dtype()).mean(..))
}
