//! What the solver says about its work.

use std::fmt;
use std::time::Duration;

use luxel_training::StopReason;

/// On fresh points, a residual this many times that on the training points is a warning.
const MAX_GAP: f64 = 10.0;

/// A residual above this share of its term's sensitivity to the weights is a warning.
const MAX_RELATIVE_RESIDUAL: f64 = 1e-3;

/// Where a solve has got to.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The time window, from 0.
    pub window: usize,
    /// How many Gauss-Newton steps it has taken in that window.
    pub steps: usize,
    /// The balanced loss on the training points.
    pub loss: f64,
    /// The same on evenly spread points that it has not trained on.
    pub fresh_loss: f64,
    /// The time since the call began.
    pub elapsed: Duration,
}

/// How well one term holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TermReport {
    /// The term's name.
    pub name: String,
    /// The root mean square of its residual on the last training points.
    pub training: f64,
    /// The same on fresh points, which played no part in training or in stopping.
    pub fresh: f64,
    /// The largest residual on those.
    pub largest: f64,
}

/// How well the solution holds in one time window.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The window's first and last time, if the problem has time.
    pub times: Option<[f64; 2]>,
    /// Why its training ended. `Converged` means that every term's residual on fresh points was within the
    /// tolerance, and `NoProgress` that the loss on fresh points had stopped falling.
    pub reason: StopReason,
    /// How many Gauss-Newton steps it took.
    pub steps: usize,
    /// One for each term.
    pub terms: Vec<TermReport>,
    /// The signs that the solution is wrong, as sentences. Their absence is no proof that it is right.
    pub warnings: Vec<String>,
}

impl TermReport {
    /// `size` is that of the fields.
    pub(super) fn warning_if_exact(&self, size: f64) -> Option<String> {
        let Self { name, largest, .. } = self;
        (largest.is_nan() || *largest > 1e-8 * size).then(|| {
            format!("{name:?} should be exact, but is off by up to {largest:.1e}: another exact condition disagrees with it, or is not periodic")
        })
    }

    /// `sensitivity` is how far the residual moves for a unit change of the weights.
    pub(super) fn warning_if_penalty(&self, sensitivity: f64) -> Option<String> {
        let Self { name, training, fresh, .. } = self;
        if !fresh.is_finite() {
            Some(format!("{name:?} is not finite on fresh points"))
        } else if sensitivity == 0.0 {
            Some(format!("{name:?} does not depend on the network, so it decides nothing"))
        } else if *fresh > MAX_GAP * training && *fresh > 1e-13 * sensitivity {
            Some(format!(
                "{name:?} is {:.0} times as large on fresh points as in training: use more points",
                fresh / training
            ))
        } else {
            (*fresh > MAX_RELATIVE_RESIDUAL * sensitivity).then(|| {
                format!("{name:?} is far from holding, with a residual of {fresh:.1e}: the terms may conflict, or need more steps, a wider network or time windows")
            })
        }
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { window, steps, loss, fresh_loss, elapsed } = self;
        write!(
            f,
            "{:6.1} s, window {window}, step {steps:4}: loss {loss:.2e}, on fresh points {fresh_loss:.2e}",
            elapsed.as_secs_f64()
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some([start, end]) = self.times {
            write!(f, "from t = {start} to {end}, ")?;
        }
        let reason = match self.reason {
            StopReason::Converged => "every term is within the tolerance".to_owned(),
            StopReason::NoProgress => "the loss on fresh points stopped falling".to_owned(),
            other => other.to_string(),
        };
        write!(f, "at step {}, {reason}\n  training     fresh   largest  residual of", self.steps)?;
        for TermReport { name, training, fresh, largest } in &self.terms {
            write!(f, "\n{training:10.2e}{fresh:10.2e}{largest:10.2e}  {}", name.escape_debug())?;
        }
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}
