//! The loop over epochs.

mod controls;
mod event;
mod history;
mod plateau;
mod record;
mod reports;
mod run;
mod totals;

use std::fmt;
use std::path::PathBuf;

pub use event::FitEvent;
pub use history::History;
use luxel_core::{Params, Result, State, Tensor};
pub use plateau::Plateau;
use reports::Destinations;

use crate::{DataLoader, Trainer};

type Callback<'a, B, R, P, S> = Box<dyn FnMut(&mut FitEvent<B, R, P, S>) -> Result<()> + 'a>;

/// A training run, which [`Trainer::fit`] begins to describe and [`run`](Self::run) carries out.
///
/// Each epoch records `epoch`, `steps`, `learning_rate`, the mean `loss` over its samples, and the
/// objective's statistics that are single numbers, by their paths. Floats are averaged, and `i64`
/// are added up. Validation records the same with `val_` in front.
///
/// ```
/// use luxel_core::{Layer, Rng};
/// use luxel_layers::Dense;
/// use luxel_training::*;
///
/// let mut rng = Rng::new(0);
/// let x = rng.normal([200, 3]);
/// let (train, validation) = split_samples(&(x.clone(), x.sum(1).unsqueeze(1)), 0.8)?;
/// let model = Dense::new(3, 1);
/// let (ps, st) = model.setup(&mut rng);
/// let mut trainer = Trainer::new(model, ps, st, Adam::new(0.1), supervised(mse));
/// let history = trainer
///     .fit(&mut DataLoader::new(&train, 32)?.shuffle(rng), 500)
///     .validate(DataLoader::new(&validation, 64)?)
///     .stop_early(Plateau::new("val_loss", 10).min_change(1e-6))
///     .run()?;
/// assert!(history.epochs() < 500 && history.last("val_loss").unwrap() < 1e-4);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[must_use = "nothing is trained until `run` is called"]
pub struct Fit<'a, B, R = Tensor, P = Params, S = State> {
    trainer: &'a mut Trainer<B, R, P, S>,
    loader: &'a mut DataLoader<B>,
    epochs: usize,
    validation: Option<DataLoader<B>>,
    stopping: Option<Plateau>,
    slowing: Option<(Plateau, f64)>,
    checkpoint: Option<(PathBuf, usize)>,
    destinations: Destinations,
    on_start: Vec<Callback<'a, B, R, P, S>>,
    on_step: Vec<Callback<'a, B, R, P, S>>,
    on_epoch: Vec<Callback<'a, B, R, P, S>>,
}

impl<B, R, P, S> Trainer<B, R, P, S> {
    /// A run that takes a step on each of the loader's batches, for so many epochs. Those of a
    /// checkpoint that it resumes count towards them.
    pub fn fit<'a>(
        &'a mut self,
        loader: &'a mut DataLoader<B>,
        epochs: usize,
    ) -> Fit<'a, B, R, P, S> {
        Fit {
            trainer: self,
            loader,
            epochs,
            validation: None,
            stopping: None,
            slowing: None,
            checkpoint: None,
            destinations: Destinations::default(),
            on_start: Vec::new(),
            on_step: Vec::new(),
            on_epoch: Vec::new(),
        }
    }
}

impl<'a, B, R, P, S> Fit<'a, B, R, P, S> {
    /// [Evaluates](Trainer::evaluate) the objective on these batches after each epoch.
    pub fn validate(self, loader: DataLoader<B>) -> Self {
        Self { validation: Some(loader), ..self }
    }

    /// Stops on a plateau. However the run ends, the trainer is left with the parameters and the
    /// state of the best epoch, while a checkpoint keeps both those and the last.
    pub fn stop_early(self, plateau: Plateau) -> Self {
        Self { stopping: Some(plateau), ..self }
    }

    /// Multiplies the learning rate by `factor` on each plateau.
    #[doc(alias = "ReduceLROnPlateau")]
    pub fn reduce_rate(self, plateau: Plateau, factor: f64) -> Self {
        Self { slowing: Some((plateau, factor)), ..self }
    }

    /// Resumes from this file if it exists, and saves to it every so many steps and at the end.
    ///
    /// The rates, the schedule and the freezes go on as the saved run left them, except those that the
    /// trainer now has otherwise than that run's had at its start.
    pub fn checkpoint(self, path: impl Into<PathBuf>, steps: usize) -> Self {
        Self { checkpoint: Some((path.into(), steps)), ..self }
    }

    /// Keeps the history in this file, as [`History::write_csv`] writes it.
    pub fn csv(mut self, path: impl Into<PathBuf>) -> Self {
        self.destinations.csv = Some(path.into());
        self
    }

    /// Writes each epoch's metrics to a new event file in this folder, against the number of steps.
    pub fn tensorboard(mut self, folder: impl Into<PathBuf>) -> Self {
        self.destinations.tensorboard = Some(folder.into());
        self
    }

    /// Draws no progress bar, even on a terminal.
    pub fn quiet(mut self) -> Self {
        self.destinations.is_quiet = true;
        self
    }

    /// Adds a function that is called before the first step, once a checkpoint has been loaded.
    pub fn on_start(
        mut self,
        callback: impl FnMut(&mut FitEvent<B, R, P, S>) -> Result<()> + 'a,
    ) -> Self {
        self.on_start.push(Box::new(callback));
        self
    }

    /// Adds a function that is called after each step, with that batch's metrics.
    pub fn on_step(
        mut self,
        callback: impl FnMut(&mut FitEvent<B, R, P, S>) -> Result<()> + 'a,
    ) -> Self {
        self.on_step.push(Box::new(callback));
        self
    }

    /// Adds a function that is called after each epoch and its validation. It may print.
    pub fn on_epoch(
        mut self,
        callback: impl FnMut(&mut FitEvent<B, R, P, S>) -> Result<()> + 'a,
    ) -> Self {
        self.on_epoch.push(Box::new(callback));
        self
    }
}

impl<B, R, P, S> fmt::Debug for Fit<'_, B, R, P, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fit")
            .field("epochs", &self.epochs)
            .field("checkpoint", &self.checkpoint)
            .finish_non_exhaustive()
    }
}
