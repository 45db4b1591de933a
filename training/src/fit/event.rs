//! What a callback sees.

use std::fmt;

use super::history::Metrics;
use crate::Trainer;

/// The end of a step or of an epoch of a [`Fit`](crate::Fit). It prints as one line with its metrics.
#[derive(Debug)]
pub struct FitEvent<'a, B, R, P, S> {
    pub(super) trainer: &'a mut Trainer<B, R, P, S>,
    pub(super) epoch: usize,
    pub(super) metrics: &'a mut Metrics,
    pub(super) stops: bool,
}

impl<B, R, P, S> FitEvent<'_, B, R, P, S> {
    /// The trainer, which a callback may change.
    pub fn trainer(&mut self) -> &mut Trainer<B, R, P, S> {
        self.trainer
    }

    /// The epoch's number, from 1.
    pub fn epoch(&self) -> usize {
        self.epoch
    }

    /// A metric of this step or epoch.
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metrics.get(name).copied()
    }

    /// Adds a metric. That of an epoch goes into the history, and a [`Plateau`](crate::Plateau) can
    /// watch it.
    pub fn record(&mut self, name: impl Into<String>, value: f64) {
        self.metrics.insert(name.into(), value);
    }

    /// Ends the run here, in all its processes. A run that resumes its checkpoint goes on.
    pub fn stop(&mut self) {
        self.stops = true;
    }
}

impl<B, R, P, S> fmt::Display for FitEvent<'_, B, R, P, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "epoch {}: {}", self.epoch, line(self.metrics))
    }
}

/// The metrics on one line, without the counters.
pub fn line(metrics: &Metrics) -> String {
    let shown = metrics
        .iter()
        .filter(|(name, _)| !["epoch", "steps", "learning_rate"].contains(&name.as_str()));
    let pair = |(name, value): (&String, &f64)| match value.abs() {
        0.0 | 0.01..1e6 => format!("{} {value:.4}", name.escape_debug()),
        _ => format!("{} {value:.3e}", name.escape_debug()),
    };
    shown.map(pair).collect::<Vec<_>>().join(", ")
}
