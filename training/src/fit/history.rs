//! The metrics of each epoch.

use std::collections::BTreeMap;
use std::path::Path;

use luxel_core::Result;

pub type Metrics = BTreeMap<String, f64>;

/// The metrics of each epoch of a [`Fit`](crate::Fit), those before a resumption included.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// All are equally long.
    pub(super) columns: BTreeMap<String, Vec<f64>>,
}

impl History {
    /// The number of epochs.
    pub fn epochs(&self) -> usize {
        self.columns.values().next().map_or(0, Vec::len)
    }

    /// The metrics' names, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.keys().map(String::as_str)
    }

    /// A metric's value in each epoch, which is NaN where it was not recorded.
    pub fn get(&self, metric: &str) -> Option<&[f64]> {
        self.columns.get(metric).map(Vec::as_slice)
    }

    /// A metric's value in the last epoch.
    pub fn last(&self, metric: &str) -> Option<f64> {
        self.get(metric)?.last().copied()
    }

    /// Writes a column for each metric, with numbers that read back exactly. A name that a
    /// spreadsheet would run as a formula gets an apostrophe in front.
    ///
    /// # Errors
    ///
    /// If the file cannot be written. The old one is then still whole.
    pub fn write_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut columns: Vec<_> =
            self.columns.iter().map(|(name, values)| (name.as_str(), values.as_slice())).collect();
        columns.sort_by_key(|&(name, _)| name != "epoch");
        luxel_io::internal::write_columns(path.as_ref(), &columns)
    }

    pub(super) fn push(&mut self, metrics: &Metrics) {
        let earlier = self.epochs();
        for (name, &value) in metrics {
            self.columns.entry(name.clone()).or_insert_with(|| vec![f64::NAN; earlier]).push(value);
        }
        self.columns.values_mut().for_each(|column| column.resize(earlier + 1, f64::NAN));
    }
}
