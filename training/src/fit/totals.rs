//! From what an objective returns to an epoch's metrics.

use luxel_core::{DType, Result, ensure};

use super::history::Metrics;
use crate::Outcome;

/// The names that the loop records itself.
const RESERVED: [&str; 4] = ["loss", "epoch", "steps", "learning_rate"];

/// Sums over the batches so far.
#[derive(Default)]
pub struct Totals {
    /// Of floats, each times its batch's samples.
    pub weighted: Metrics,
    /// Of integers.
    pub counts: Metrics,
    pub samples: usize,
}

impl Totals {
    /// Adds a batch's loss and those of its statistics that are single numbers, and gives them.
    pub fn add(&mut self, outcome: &impl Outcome, samples: usize) -> Result<Metrics> {
        let mut metrics = Metrics::new();
        for (index, (path, x)) in
            outcome.named_leaves().into_iter().enumerate().filter(|(_, (_, x))| x.rank() == 0)
        {
            let name = if index == 0 {
                "loss"
            } else {
                path.split_once('.').map_or("metric", |(_, name)| name)
            };
            ensure!(
                index == 0 || !RESERVED.contains(&name),
                Structure,
                "fit: a statistic cannot be called {name:?}"
            );
            let (sums, weight) = if x.dtype() == DType::I64 {
                (&mut self.counts, 1)
            } else {
                (&mut self.weighted, samples)
            };
            let value = x.cast(DType::F64).item()?;
            *sums.entry(name.to_owned()).or_default() += value * weight as f64;
            metrics.insert(name.to_owned(), value);
        }
        self.samples += samples;
        Ok(metrics)
    }

    /// The means of the floats, and the counts.
    pub fn metrics(self) -> impl Iterator<Item = (String, f64)> {
        self.weighted
            .into_iter()
            .map(move |(name, sum)| (name, sum / self.samples as f64))
            .chain(self.counts)
    }
}
