//! Losses on class labels.

use super::prelude::*;
use super::softmax::log_softmax;

pub const OPERATORS: &[Operator] = &[
    Operator::new("NegativeLogLikelihoodLoss", 2..=3, |attributes| {
        loss(attributes, |x, _| x.tensor.clone())
    }),
    Operator::new("SoftmaxCrossEntropyLoss", 2..=3, |attributes| loss(attributes, log_softmax))
        .outputs(2),
];

#[derive(Clone, Copy)]
enum Reduction {
    Mean,
    Sum,
    None,
}

fn loss(attributes: &mut Attributes, log_probabilities: fn(&Value, usize) -> Tensor) -> Kernel {
    let choices = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
    let reduction = attributes.choice("reduction", &choices);
    let ignored = attributes.int("ignore_index");
    several(move |call| {
        let (x, labels) = (call.floats(0)?, call.integers(1)?.tensor);
        ensure!(x.rank() >= 2, Shape, "expected [batch, classes, ..], got {x}");
        check_shape("labels", labels.shape(), &[&x.shape()[..1], &x.shape()[2..]].concat())?;
        let counts = match ignored {
            Some(ignored) => labels.not_equal(Tensor::from(ignored).moved(call.device)?),
            None => labels.equal(&labels),
        };
        let labels = counts.select(&labels, 0.0);
        let mut weights = counts.cast(x.tensor.dtype());
        if let Some(by_class) = call.optional_like(2, &x)? {
            check_shape("weights", by_class.shape(), &x.shape()[1..2])?;
            weights = counts
                .select(by_class.gather(0, &labels.flatten_from(0))?.reshape(labels.shape()), 0.0);
        }
        let logs = log_probabilities(&x, 1);
        let losses =
            counts.select(-logs.gather(1, &labels.unsqueeze(1))?.squeeze(1), 0.0) * &weights;
        let loss = match reduction {
            Reduction::Mean => losses.sum(..) / weights.sum(..),
            Reduction::Sum => losses.sum(..),
            Reduction::None => losses,
        };
        Ok(vec![x.rounding(loss), x.rounding(logs)])
    })
}
