//! Cross entropy and the focal loss, over the classes along axis 1.

use luxel_core::internal::{Shape, TensorInternals, counted};
use luxel_core::{DType, Result, Tensor, ensure};

use super::Loss;
use super::formulas::Terms;
use super::likelihood::{Scale, surprise};
use crate::labels::pick;

impl Loss {
    pub(super) fn class_terms(&self, x: &Tensor, target: &Tensor, gamma: f64) -> Result<Terms> {
        self.check_class_inputs(x, target)?;
        let (classes, weights) = (x.shape()[1], self.weights_along_classes(x)?);
        if !target.dtype().is_float() {
            return self.label_terms(x, &target.cast(DType::I64), weights, gamma);
        }
        let target = self.smoothed(target, classes);
        let shares = weights.map_or_else(|| target.clone(), |weights| weights * &target);
        Ok((self.cost(&shares, &self.normalised(x), gamma).sum(1), None))
    }

    fn label_terms(
        &self,
        x: &Tensor,
        labels: &Tensor,
        weights: Option<Tensor>,
        gamma: f64,
    ) -> Result<Terms> {
        let (classes, smoothing) = (x.shape()[1], self.label_smoothing);
        let labels = labels.unsqueeze(1);
        let ignored = self.ignore_index.map(|label| Tensor::from(label).on(x.device()));
        let is_ignored = ignored.map(|ignored| labels.equal(ignored));
        let (x, labels) = match &is_ignored {
            // Replacing the prediction too keeps a NaN in padding out of the derivatives.
            Some(is_ignored) => (is_ignored.select(1.0, x), is_ignored.select(0.0, labels)),
            None => (x.clone(), labels),
        };
        let scores = self.normalised(&x);
        let of_label = pick(self.name, &scores, &labels)?;
        if weights.is_none() && is_ignored.is_none() && smoothing == 0.0 {
            return Ok((surprise(&self.scale().log(&of_label), gamma).squeeze(1), None));
        }

        let mut weights = weights.map_or_else(|| x.ones_like(), |w| w.broadcast_to(x.shape()));
        if let Some(is_ignored) = is_ignored {
            weights = is_ignored.select(0.0, weights);
        }
        let counts = weights.gather(1, &labels)?;
        let mut terms = self.cost(&(&counts * (1.0 - smoothing)), &of_label, gamma).squeeze(1);
        if smoothing != 0.0 {
            terms += self.cost(&weights, &scores, gamma).sum(1) * (smoothing / classes as f64);
        }
        Ok((terms, Some(counts)))
    }

    /// Each class's probability, or its logarithm.
    fn normalised(&self, x: &Tensor) -> Tensor {
        if self.scale() == Scale::Log { x.log_softmax(1) } else { x.clone() }
    }

    fn cost(&self, shares: &Tensor, scores: &Tensor, gamma: f64) -> Tensor {
        shares * surprise(&self.scale().log_for(shares, scores), gamma)
    }

    fn weights_along_classes(&self, x: &Tensor) -> Result<Option<Tensor>> {
        let Some(weights) = &self.class_weights else { return Ok(None) };
        let (name, count, classes) = (self.name, weights.len(), x.shape()[1]);
        ensure!(
            count == classes,
            Shape,
            "{name}: got {} for {}",
            counted(count, "class weight"),
            counted(classes, "class")
        );
        let weights = Tensor::from_vec(weights.clone(), [classes])?.cast(x.dtype());
        Ok(Some(weights.moved(x.device())?.along(1, x.rank())))
    }

    fn check_class_inputs(&self, x: &Tensor, target: &Tensor) -> Result<()> {
        let (name, given, labels) = (self.name, x.spec(), target.spec());
        let noun = if self.scale() == Scale::Log { "logits" } else { "probabilities" };
        ensure!(
            x.rank() >= 2,
            Shape,
            "{name}: expected {noun} of shape [batch, classes, ..], got {:?}",
            given.shape
        );
        ensure!(given.dtype.is_float(), DType, "{name}: the {noun} must be floats, got {given}");
        let mut label_shape = Shape::from_slice(given.shape);
        label_shape.remove(1);
        let has_label_shape = *labels.shape == *label_shape;
        ensure!(
            !has_label_shape || matches!(labels.dtype, DType::I64 | DType::U8),
            DType,
            "{name}: labels must be i64 or u8, got {labels}; cast them"
        );
        if labels.dtype.is_float() {
            ensure!(
                self.ignore_index.is_none(),
                Config,
                "{name}: `ignore_index` needs labels, but the target is {labels}"
            );
            return self.check_alike(x, target);
        }
        ensure!(
            has_label_shape,
            Shape,
            "{name}: {noun} of shape {:?} need labels of shape {label_shape:?}, got {:?}",
            given.shape,
            labels.shape
        );
        self.check_devices(x, target)
    }
}
