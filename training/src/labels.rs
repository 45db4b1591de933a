//! Refusing labels that are out of range.
//!
//! A compiled function cannot branch on its data, but it does refuse an index out of range. So labels
//! are checked by a look-up whose result is used, and the bad one is named where values can be read.

use luxel_core::internal::{TensorInternals, counted};
use luxel_core::{DType, Error, ErrorKind, Result, Tensor, keep};

/// How far rounding, mixing or a finite difference may carry a target beyond its range.
const SLACK: f64 = 0.01;

/// What a loss's float targets may be.
#[derive(Clone, Copy)]
pub enum Targets {
    ZeroToOne,
    Signs,
}

impl Targets {
    /// How far each target is outside the range.
    fn excess(self, t: &Tensor) -> Tensor {
        match self {
            Self::ZeroToOne => (t - 0.5).abs() - 0.5,
            Self::Signs => (t.abs() - 1.0).abs(),
        }
    }

    /// The same targets, unless one is out of range. NaN passes, and shows in the loss.
    pub fn checked(self, name: &str, targets: &Tensor) -> Result<Tensor> {
        if targets.is_empty() {
            return Ok(targets.clone());
        }
        let t = targets.stop_gradient();
        // One look-up for each sample costs far less than one for each target.
        let (last, within) = (t.rank(), keep(t.rank().min(1)..t.rank()));
        let (index, wanted) = match self {
            // A label such as 2 or 255 is the index that a compiled function's error shows.
            Self::ZeroToOne => {
                let (low, high) = (t.min(within.clone()), t.max(within));
                let above = self.excess(&high).greater(SLACK).select(high.ceil(), 0.0);
                (low.less(-SLACK).select(low.floor(), above), "from 0 to 1")
            }
            Self::Signs => {
                let is_bad = self.excess(&t).max(within).greater(SLACK);
                (-is_bad.cast(t.dtype()), "-1 or 1")
            }
        };
        let table = t.zeros_shaped([index.shape(), &[2]].concat()).ones_like();
        let ones =
            table.gather(last, &index.cast(DType::I64).unsqueeze(last)).map_err(|error| {
                named(error, &t, &self.excess(&t).greater(SLACK), |target, position| {
                    format!("{name}: target {target} at position {position} is not {wanted}")
                })
            })?;
        Ok(targets * ones.squeeze(last))
    }
}

/// The score of each label, along axis 1. The labels are `i64`, with a length of 1 along that axis.
pub fn pick(name: &str, scores: &Tensor, labels: &Tensor) -> Result<Tensor> {
    let classes = scores.shape()[1];
    scores.gather(1, labels).map_err(|error| {
        let is_bad = labels.less(0.0) | labels.greater_equal(classes as f64);
        named(error, labels, &is_bad, |label, position| {
            format!(
                "{name}: label {label} at position {position} is out of range for {}",
                counted(classes, "class")
            )
        })
    })
}

/// The same `i64` values, unless one is negative, is not below `count`, or is marked as refused.
pub fn below(
    values: &Tensor,
    count: usize,
    is_refused: Option<&Tensor>,
    describe: impl FnOnce(f64, usize) -> String,
) -> Result<Tensor> {
    let index = is_refused.map_or_else(|| values.clone(), |mask| mask.select(-1.0, values));
    let found = Tensor::arange(count).on(values.device()).gather(0, &index.flatten_from(0));
    let is_bad = || index.less(0.0) | index.greater_equal(count as f64);
    Ok(found.map_err(|error| named(error, values, &is_bad(), describe))?.reshape(values.shape()))
}

/// An error about the first bad label, or the look-up's own if none can be read.
fn named(
    error: Error,
    labels: &Tensor,
    is_bad: &Tensor,
    describe: impl FnOnce(f64, usize) -> String,
) -> Error {
    let first = || {
        let position = is_bad.to_vec::<bool>().ok()?.iter().position(|&is_bad| is_bad)?;
        Some((labels.flatten_from(0).at(0, position).item().ok()?, position))
    };
    first()
        .map_or(error, |(label, position)| Error::new(ErrorKind::Index, describe(label, position)))
}
