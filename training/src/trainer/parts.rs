//! A step in its parts, between which results are averaged over chunks and processes.

use luxel_core::internal::{batch_len, with_mode};
use luxel_core::{DType, Error, ErrorKind, Mode, Result, Tensor, Tree};

use super::Trainer;
use crate::finite::{fault, first_not_finite};
use crate::{Outcome, mean_over_chunks};

impl<B: Tree + 'static, R: Outcome, P: Tree + Send + Sync + 'static, S: Tree + 'static>
    Trainer<B, R, P, S>
{
    /// The first half of a step: what the objective returns, and the gradient. It advances the
    /// state.
    ///
    /// # Errors
    ///
    /// Those of [`step`](Self::step). Nothing has changed then.
    pub fn gradients(&mut self, batch: &B) -> Result<(R, P)> {
        let (outcome, st, gradients) = self.checked_gradients(batch)?;
        self.st = st;
        Ok((outcome, gradients))
    }

    /// The second half of a step, with gradients that you may have changed.
    ///
    /// # Errors
    ///
    /// If they are not finite, or not shaped like the parameters. Nothing has changed then.
    pub fn update(&mut self, gradients: &P) -> Result<()> {
        self.check_finite(None, gradients)?;
        self.optimiser.update(&mut self.ps, gradients)
    }

    /// What the objective returns with the state in test mode. It changes nothing.
    ///
    /// # Errors
    ///
    /// Those of the objective.
    pub fn evaluate(&self, batch: &B) -> Result<R> {
        let st = with_mode(&self.st, Mode::Test);
        let on = |batch: &B| {
            self.evaluation.call(&(self.ps.clone(), st.clone(), batch.clone()), self.is_eager)
        };
        Ok(self.across_processes(batch, |batch| Ok((self.across_chunks(batch, on)?, ())))?.0)
    }

    pub(super) fn checked_gradients(&self, batch: &B) -> Result<(R, S, P)> {
        let (outcome, (st, gradients)) = self.across_processes(batch, |batch| {
            let mut st = self.st.clone();
            let (outcome, gradients) = self.across_chunks(batch, |chunk| {
                let (outcome, next, gradients) = self
                    .gradients
                    .call(&(self.ps.clone(), st.clone(), chunk.clone()), self.is_eager)?;
                st = next;
                Ok((outcome, gradients))
            })?;
            Ok((outcome, (st, gradients)))
        })?;
        self.check_finite(Some(outcome.loss()), &gradients)?;
        Ok((outcome, st, gradients))
    }

    fn across_chunks<Y: Tree>(&self, batch: &B, mut f: impl FnMut(&B) -> Result<Y>) -> Result<Y> {
        match self.chunk_size {
            Some(size) => mean_over_chunks(batch, size, f),
            None => f(batch),
        }
    }

    /// Averages the floats of `f`'s results by the processes' samples, and adds the outcome's counts.
    fn across_processes<Y: Tree>(
        &self,
        batch: &B,
        f: impl FnOnce(&B) -> Result<(R, Y)>,
    ) -> Result<(R, Y)> {
        if self.world.size() == 1 {
            return f(batch);
        }
        let has_rows = batch.leaves().iter().any(|leaf| leaf.rank() > 0);
        let samples = if has_rows {
            batch_len(batch).map_err(|error| error.during("weighing this process's batch"))?
        } else {
            1
        };
        // A process without samples runs on zeros, which count for nothing, so that its random keys
        // keep up. Batch statistics need two rows.
        let two_rows = |leaf: &Tensor| leaf.zeros_shaped([&[2], &leaf.shape()[1..]].concat());
        let results = if samples == 0 { f(&batch.map_leaves(two_rows))? } else { f(batch)? };
        let (outcome, rest) = self.world.mean(&results, samples as f64)?;
        let is_count = |leaf: &Tensor| leaf.dtype() == DType::I64;
        let counts: Vec<_> = outcome
            .leaves()
            .into_iter()
            .filter(is_count)
            .map(|count| count * samples.min(1) as f64)
            .collect();
        let mut totals =
            if counts.is_empty() { counts } else { self.world.sum(&counts)? }.into_iter();
        Ok((
            outcome.map_leaves(|leaf| {
                is_count(leaf).then(|| totals.next()).flatten().unwrap_or_else(|| leaf.clone())
            }),
            rest,
        ))
    }

    fn check_finite(&self, loss: Option<&Tensor>, gradients: &P) -> Result<()> {
        let mut is_used = self.optimiser.trained(&self.ps).into_iter();
        let used = gradients
            .map_leaves(|g| if is_used.next() == Some(false) { g.zeros_like() } else { g.clone() });
        let in_loss =
            loss.map(fault).transpose()?.flatten().map(|fault| format!("the loss is {fault}"));
        let in_gradient = first_not_finite(&used)?.map(|fault| format!("the gradient of {fault}"));
        let faults: Vec<_> = in_loss.into_iter().chain(in_gradient).collect();
        if faults.is_empty() {
            return Ok(());
        }
        let message =
            format!("step {}: {}; nothing was changed", self.steps() + 1, faults.join(", and "));
        Err(Error::new(ErrorKind::NotFinite, message))
    }
}
