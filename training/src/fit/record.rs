//! What a run has gathered so far, and its place in a checkpoint.

use std::collections::BTreeMap;
use std::path::Path;

use luxel_core::{DType, Result, Tensor, Tree, ensure};
use luxel_io::checkpoint;

use super::controls::Controls;
use super::history::{History, Metrics};
use super::totals::Totals;

type Named = BTreeMap<String, Tensor>;

pub struct Record<M> {
    pub history: History,
    /// Of the epoch under way.
    pub totals: Totals,
    /// The parameters and the state of the best epoch, if they are to be restored.
    pub best: Option<M>,
    /// The epochs that had ended before the best one was first looked for.
    pub unwatched_epochs: usize,
    pub start: Controls,
}

/// The names of its fields are part of the format.
#[derive(Clone, Tree)]
struct Saved<T, L, M> {
    trainer: T,
    loader: L,
    history: Named,
    epoch_sums: Named,
    epoch_counts: Named,
    epoch_samples: Tensor,
    unwatched_epochs: Tensor,
    start: Controls,
    best: Option<M>,
}

impl<M: Tree> Record<M> {
    pub fn new(start: Controls) -> Self {
        Self {
            history: History::default(),
            totals: Totals::default(),
            best: None,
            unwatched_epochs: 0,
            start,
        }
    }

    pub fn save(&self, path: &Path, trainer: &impl Tree, loader: &impl Tree) -> Result<()> {
        let named = |metrics: &Metrics| {
            metrics.iter().map(|(name, &x)| (name.clone(), Tensor::from(x))).collect()
        };
        let saved = Saved {
            trainer: trainer.clone(),
            loader: loader.clone(),
            history: self
                .history
                .columns
                .iter()
                .map(|(name, x)| (name.clone(), Tensor::from(&x[..])))
                .collect(),
            epoch_sums: named(&self.totals.weighted),
            epoch_counts: named(&self.totals.counts),
            epoch_samples: Tensor::from(self.totals.samples as i64),
            best: self.best.clone(),
            unwatched_epochs: Tensor::from(self.unwatched_epochs as i64),
            start: self.start.clone(),
        };
        checkpoint::save(path, &saved)
    }

    /// Also replaces the trainer and the loader, unless it fails. `model` and `start` are templates.
    pub fn load<T: Tree, L: Tree>(
        path: &Path,
        trainer: &mut T,
        loader: &mut L,
        (model, start): (M, Controls),
    ) -> Result<Self> {
        let shapes = luxel_io::internal::checkpoint_shapes(path)?;
        let below = |prefix: &str| -> Named {
            let zeros = |shape| Tensor::zeros(shape, DType::F64);
            shapes
                .iter()
                .filter_map(|(name, shape)| {
                    Some((name.strip_prefix(prefix)?.to_owned(), zeros(shape)))
                })
                .collect()
        };
        let template = Saved {
            trainer: trainer.clone(),
            loader: loader.clone(),
            history: below("history."),
            epoch_sums: below("epoch_sums."),
            epoch_counts: below("epoch_counts."),
            epoch_samples: Tensor::from(0_i64),
            unwatched_epochs: Tensor::from(0_i64),
            start,
            best: (!below("best.").is_empty()).then_some(model),
        };
        let saved = checkpoint::load(path, &template)?;
        let numbers = |named: Named| {
            named.into_iter().map(|(name, x)| Ok((name, x.item()?))).collect::<Result<_>>()
        };
        let columns = saved.history.into_iter().map(|(name, x)| Ok((name, x.to_vec()?)));
        let history = History { columns: columns.collect::<Result<_>>()? };
        ensure!(
            history.columns.values().all(|x| x.len() == history.epochs()),
            Format,
            "{path:?}: the history's columns differ in length"
        );
        let totals = Totals {
            weighted: numbers(saved.epoch_sums)?,
            counts: numbers(saved.epoch_counts)?,
            samples: saved.epoch_samples.item()? as usize,
        };
        let unwatched_epochs = saved.unwatched_epochs.item()? as usize;
        (*trainer, *loader) = (saved.trainer, saved.loader);
        Ok(Self { history, totals, best: saved.best, unwatched_epochs, start: saved.start })
    }
}
