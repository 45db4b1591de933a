//! The running statistics of a norm.

use luxel_core::internal::TensorInternals;
use luxel_core::{Result, Rng, State, Tensor, TreePath, ensure};

const STATISTICS: [&str; 2] = ["running_mean", "running_var"];
const COUNT: &str = "num_batches_tracked";

/// Whether a leaf of a state is a running mean or variance.
pub fn is_running_statistic(path: &TreePath) -> bool {
    path.to_string().rsplit('.').next().is_some_and(|name| STATISTICS.contains(&name))
}

#[derive(Clone, Copy, Debug)]
pub struct Running {
    pub channels: usize,
    pub momentum: f64,
}

impl Running {
    pub fn start(self, rng: &Rng) -> State {
        let zeros = Tensor::zeros([self.channels], rng.dtype());
        State::new()
            .with(STATISTICS[0], zeros.clone())
            .with(STATISTICS[1], zeros.ones_like())
            .with(COUNT, Tensor::from(0_i64))
    }

    /// The mean and the variance, in at least `f32`. They may be that for an input of half precision.
    pub fn read(self, x: &Tensor, st: &State) -> Result<[Tensor; 2]> {
        ensure!(
            (0.0..=1.0).contains(&self.momentum),
            Config,
            "the momentum must be within [0, 1], got {}",
            self.momentum
        );
        let [mean, variance] = STATISTICS.map(|name| {
            let (kept, input) = (st.get(name)?, x.spec());
            let fits = kept.shape() == [self.channels]
                && [input.dtype, input.dtype.widened()].contains(&kept.dtype())
                && kept.device() == input.device;
            ensure!(fits, Shape, "the input is {input} but the {name} is {}", kept.spec());
            Ok(kept.widened())
        });
        Ok([mean?, variance?])
    }

    /// Moves towards the statistics that `measure` gives, whose variance is the unbiased one. An
    /// empty batch has none. The running ones keep their type.
    pub fn update(
        self,
        x: &Tensor,
        st: &mut State,
        measure: impl FnOnce() -> [Tensor; 2],
    ) -> Result<()> {
        let kept = self.read(x, st)?;
        if x.is_empty() {
            return Ok(());
        }
        for ((name, old), new) in STATISTICS.into_iter().zip(kept).zip(measure()) {
            let moved = (1.0 - self.momentum) * old + self.momentum * new.stop_gradient();
            st.insert(name, moved.cast(st.get(name)?.dtype()));
        }
        if let Ok(batches) = st.get(COUNT) {
            st.insert(COUNT, batches + 1.0);
        }
        Ok(())
    }
}
