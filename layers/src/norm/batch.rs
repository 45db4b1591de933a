//! Normalising each channel over the batch.

use luxel_core::internal::{NormKind, TensorInternals};
use luxel_core::{Mode, Params, Result, Rng, State, Tensor};

use super::batch_kernel::normalise;
use super::running::Running;
use super::{Finish, norm_options};
use crate::functional::{batch_norm, batch_statistics, check_epsilon};
use crate::kernel;
use crate::leaf::{Declared, Leaf, expect_channels, leaf_layers};

/// y = activation((x − mean) / √(variance + ε) · weight + bias), for each channel.
///
/// Training uses the batch's mean and biased variance, and testing the running ones.
///
/// - Input and output `[batch, channels, ..]`. Training needs more than one value for each channel.
/// - Parameters: `weight`, ones, and `bias`, zeros, both `[channels]`.
/// - State: `running_mean` and `running_var`, which each call in training moves by the momentum
///   towards the batch's mean and unbiased variance, and the count `num_batches_tracked`.
/// - Half precision is normalised in `f32`. The running statistics may then be `f32`, and keep their type.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = BatchNorm::new(1).epsilon(0.0);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([[1_f32], [5.0]]), &ps, &st)?;
/// assert_eq!(y.to_vec::<f32>()?, [-1.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct BatchNorm {
    channels: usize,
    momentum: f64,
    is_tracking: bool,
    finish: Finish,
}

impl BatchNorm {
    /// A layer on this many channels.
    pub fn new(channels: usize) -> Self {
        Self { channels, momentum: 0.1, is_tracking: true, finish: Finish::default() }
    }

    norm_options!();

    /// Sets the batch's share in the running statistics, which is 0.1 by default.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Keeps no state, and uses the batch's statistics in testing too.
    #[must_use]
    pub fn without_tracking(self) -> Self {
        Self { is_tracking: false, ..self }
    }

    fn running(&self) -> Option<Running> {
        self.is_tracking.then_some(Running { channels: self.channels, momentum: self.momentum })
    }

    /// Moves any running statistics towards the batch's.
    fn track(&self, x: &Tensor, [mean, variance]: [&Tensor; 2], st: &mut State) -> Result<()> {
        let count = x.len() as f64 / self.channels as f64;
        let unbiased = || [mean.clone(), count / (count - 1.0) * variance];
        self.running().map_or(Ok(()), |running| running.update(x, st, unbiased))
    }

    /// The output before the activation. `wide` is `x` in at least `f32`.
    fn normalised(&self, [x, wide]: [&Tensor; 2], ps: &Params, st: &mut State) -> Result<Tensor> {
        let Finish { epsilon, has_weight, has_bias, .. } = self.finish;
        let [mean, variance] = match self.running() {
            Some(running) if st.mode() == Mode::Test => running.read(x, st)?,
            _ if x.len() > self.channels && kernel::suits(wide, x.len()) => {
                check_epsilon(epsilon).map_err(|error| error.during("batch_norm"))?;
                let zeros = wide.zeros_shaped([self.channels]);
                let weight = if has_weight { ps["weight"].widened() } else { zeros.ones_like() };
                let bias = if has_bias { ps["bias"].widened() } else { zeros };
                let [y, mean, variance] = normalise(&[wide.clone(), weight, bias], epsilon)?;
                return self.track(x, [&mean, &variance], st).and(Ok(y));
            }
            _ => {
                let [mean, variance] = batch_statistics(wide)?;
                self.track(x, [&mean, &variance], st)?;
                [mean, variance]
            }
        };
        let y = batch_norm(wide, &mean, &variance, epsilon)?;
        Ok(self.finish.affine(y, ps, NormKind::Batch, &[wide, &mean, &variance]))
    }
}

impl Leaf for BatchNorm {
    fn label(&self) -> String {
        format!("BatchNorm({})", self.channels)
    }

    fn params(&self) -> Vec<Declared> {
        self.finish.params(&[self.channels])
    }

    fn state(&self, rng: &mut Rng) -> State {
        self.running().map(|running| running.start(rng)).unwrap_or_default()
    }

    fn forward(&self, x: &Tensor, ps: &Params, st: &mut State) -> Result<Tensor> {
        expect_channels(x, self.channels)?;
        self.finish.around(x, |wide| self.normalised([x, wide], ps, st))
    }
}

leaf_layers!(BatchNorm);
