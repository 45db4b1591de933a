//! Losses: [`Loss`] and its options here, one constructor a loss in `catalogue`, and the usual
//! choices as functions in `plain`.

mod catalogue;
mod classes;
mod ctc;
mod formulas;
mod likelihood;
mod plain;

use luxel_core::internal::{TensorInternals, in_f32};
use luxel_core::{Result, Tensor, ensure};

pub use ctc::{CtcOptions, ctc_loss};
use likelihood::Scale;
pub use plain::{binary_cross_entropy, cross_entropy, huber, kl_divergence, mae, mse, relative_l2};

/// How the terms of a [`Loss`] become its result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, which is NaN if there are none.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// The terms themselves.
    None,
}

/// A loss with its options. The usual choices are also plain functions, such as [`mse`].
///
/// Each constructor gives the formula of one term, in the prediction x and the target t. Unless it
/// says otherwise, these are floats of one shape, type and device, with a term for each element.
/// They never broadcast: a column against a vector would silently give the wrong loss.
///
/// ```
/// # use luxel_core::Tensor;
/// use luxel_training::{Loss, Reduction, supervised};
///
/// let (x, t) = (Tensor::from([0.5, 3.0]), Tensor::from([0.0, 0.0]));
/// let terms = Loss::huber(1.0).reduction(Reduction::None).call(&x, &t)?;
/// assert_eq!(terms.to_vec::<f64>()?, [0.125, 2.5]);
///
/// let loss = Loss::cross_entropy().label_smoothing(0.1).ignore_index(-100);
/// let objective = supervised::<Tensor, _, _, _>(loss.into_fn());
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Loss {
    name: &'static str,
    kind: Kind,
    reduction: Reduction,
    is_of_probabilities: bool,
    is_of_rates: bool,
    is_per_sample: bool,
    label_smoothing: f64,
    class_weights: Option<Vec<f64>>,
    ignore_index: Option<i64>,
}

/// A cross entropy is a focal loss with a `gamma` of 0.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Mse,
    Mae,
    Huber { delta: f64 },
    Msle { offset: f64 },
    RelativeL2,
    Poisson,
    Classes { gamma: f64 },
    Binary { gamma: f64 },
    KlDivergence,
    Dice { smoothing: f64 },
    Hinge,
    SquaredHinge,
    Contrastive { margin: f64 },
}

impl Loss {
    fn new(name: &'static str, kind: Kind) -> Self {
        Self {
            name,
            kind,
            reduction: Reduction::Mean,
            is_of_probabilities: false,
            is_of_rates: false,
            is_per_sample: false,
            label_smoothing: 0.0,
            class_weights: None,
            ignore_index: None,
        }
    }

    /// Sets how the terms are combined. The default is their mean.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// Takes predictions that are probabilities, not logits or logarithms. For the cross entropies,
    /// the focal losses and the KL divergence.
    ///
    /// They are neither clamped nor normalised: a probability of 0 costs nothing if the target
    /// rules that outcome out too, and ∞ if not. Prefer logits, which do not round to that.
    pub fn probabilities(self) -> Self {
        Self { is_of_probabilities: true, ..self }
    }

    /// Takes predictions that are rates, not their logarithms. For the Poisson loss.
    pub fn rates(self) -> Self {
        Self { is_of_rates: true, ..self }
    }

    /// Gives one term for each index of the first axis, with the formula's sums over the other
    /// axes. For the relative L2 error, the Dice loss and the KL divergence.
    #[doc(alias = "batchmean")]
    pub fn per_sample(self) -> Self {
        Self { is_per_sample: true, ..self }
    }

    /// Replaces the target's probabilities t by (1 − amount) · t + amount / classes, with `amount`
    /// from 0 to 1. For the cross entropies and the focal losses; the binary ones have 2 classes.
    pub fn label_smoothing(self, amount: f64) -> Self {
        Self { label_smoothing: amount, ..self }
    }

    /// Multiplies each class's part of a term by its weight, which is finite and not negative. For
    /// [`Loss::cross_entropy`] and [`Loss::focal`].
    ///
    /// As in PyTorch, the mean over labels divides by the sum of their weights, while the mean over
    /// target probabilities still divides by the number of terms.
    pub fn class_weights(self, weights: impl Into<Vec<f64>>) -> Self {
        Self { class_weights: Some(weights.into()), ..self }
    }

    /// Leaves out the positions with this label, which need not be a class. For
    /// [`Loss::cross_entropy`] and [`Loss::focal`], against labels.
    ///
    /// Their terms and derivatives are 0 whatever is predicted, and the mean does not count them.
    /// As in PyTorch, the mean is NaN if nothing is left; unlike there, no label is ignored by
    /// default.
    pub fn ignore_index(self, label: i64) -> Self {
        Self { ignore_index: Some(label), ..self }
    }

    /// Computes the loss.
    ///
    /// # Errors
    ///
    /// If the shapes, types or devices do not fit, a label is not a class, or an option is out of
    /// range or is not one of this loss's.
    ///
    /// Also if a target is over 0.01 outside its range: from 0 to 1 for the binary, Dice and
    /// contrastive losses, and ±1 for the hinge losses. [`Reduction::None`] leaves these unchecked,
    /// so that padding can be masked out of the terms.
    ///
    /// Inside a compiled function, a bad label or target is reported as an index out of range.
    pub fn call(&self, prediction: &Tensor, target: &Tensor) -> Result<Tensor> {
        if prediction.dtype().is_half() {
            return in_f32(self.name, [prediction, target], |[x, y]| self.call(x, y));
        }
        self.check_options()?;
        let (terms, weights) = self.terms(prediction, target)?;
        Ok(match (self.reduction, weights) {
            (Reduction::Mean, Some(weights)) => terms.sum(..) / weights.sum(..),
            (Reduction::Mean, None) => terms.mean(..),
            (Reduction::Sum, _) => terms.sum(..),
            (Reduction::None, _) => terms,
        })
    }

    /// [`Loss::call`] as a function, such as [`supervised`](crate::supervised) takes.
    pub fn into_fn(self) -> impl Fn(&Tensor, &Tensor) -> Result<Tensor> + Clone + Send + Sync {
        move |prediction, target| self.call(prediction, target)
    }

    fn scale(&self) -> Scale {
        if self.is_of_probabilities || self.is_of_rates { Scale::Linear } else { Scale::Log }
    }

    fn check_options(&self) -> Result<()> {
        let Self { name, kind, label_smoothing, .. } = *self;
        let has_classes = matches!(kind, Kind::Classes { .. });
        let classifies = has_classes || matches!(kind, Kind::Binary { .. });
        let is_divergence = kind == Kind::KlDivergence;
        let is_ratio = matches!(kind, Kind::RelativeL2 | Kind::Dice { .. });
        for (option, is_set, applies) in [
            ("probabilities", self.is_of_probabilities, classifies || is_divergence),
            ("rates", self.is_of_rates, kind == Kind::Poisson),
            ("per_sample", self.is_per_sample, is_ratio || is_divergence),
            ("label_smoothing", label_smoothing != 0.0, classifies),
            ("class_weights", self.class_weights.is_some(), has_classes),
            ("ignore_index", self.ignore_index.is_some(), has_classes),
        ] {
            ensure!(applies || !is_set, Config, "{name}: this loss has no option `{option}`");
        }
        ensure!(
            (0.0..=1.0).contains(&label_smoothing),
            Config,
            "{name}: the label smoothing must be from 0 to 1, got {label_smoothing}"
        );
        let check_size = |what: &str, value: f64| {
            let is_size = value.is_finite() && value >= 0.0;
            ensure!(is_size, Config, "{name}: {what} must be finite and at least 0, got {value}");
            Ok(())
        };
        for &weight in self.class_weights.iter().flatten() {
            check_size("a class weight", weight)?;
        }
        match kind {
            Kind::Huber { delta } => {
                let is_positive = delta.is_finite() && delta > 0.0;
                ensure!(
                    is_positive,
                    Config,
                    "{name}: delta must be finite and above 0, got {delta}"
                );
                Ok(())
            }
            Kind::Msle { offset } => check_size("the offset", offset),
            Kind::Classes { gamma } | Kind::Binary { gamma } => check_size("gamma", gamma),
            Kind::Dice { smoothing } => check_size("the smoothing", smoothing),
            Kind::Contrastive { margin } => check_size("the margin", margin),
            _ => Ok(()),
        }
    }

    fn check_devices(&self, prediction: &Tensor, target: &Tensor) -> Result<()> {
        let (name, a, b) = (self.name, prediction.device(), target.device());
        ensure!(a == b, Device, "{name}: the prediction is on {a} but the target is on {b}");
        Ok(())
    }

    fn check_alike(&self, prediction: &Tensor, target: &Tensor) -> Result<()> {
        let (name, a, b) = (self.name, prediction.spec(), target.spec());
        ensure!(
            a.shape == b.shape,
            Shape,
            "{name}: the prediction has shape {:?} but the target has {:?}",
            a.shape,
            b.shape
        );
        self.check_devices(prediction, target)?;
        ensure!(
            a.dtype == b.dtype && a.dtype.is_float(),
            DType,
            "{name}: needs floats of one type, got {a} and {b}; cast one"
        );
        Ok(())
    }
}
