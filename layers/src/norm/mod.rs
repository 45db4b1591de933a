//! Normalisation of activations and of weights.

mod batch;
mod running;
mod sample;
mod weight;

pub use batch::BatchNorm;
use luxel_core::internal::{Composite, NormKind, TensorInternals, named};
use luxel_core::{Params, Result, Tensor};
use luxel_weight_init::Init;
pub use sample::{GroupNorm, InstanceNorm, LayerNorm, RmsNorm};
pub use weight::{SpectralNorm, WeightNorm};

use crate::Activation;
use crate::leaf::{Declared, param};

/// What follows the normalisation itself.
#[derive(Clone, Debug)]
struct Finish {
    epsilon: f64,
    has_weight: bool,
    has_bias: bool,
    activation: Activation,
}

impl Default for Finish {
    fn default() -> Self {
        Self { epsilon: 1e-5, has_weight: true, has_bias: true, activation: Activation::Identity }
    }
}

impl Finish {
    fn params(&self, shape: &[usize]) -> Vec<Declared> {
        let weight = self.has_weight.then(|| param("weight", shape, Init::ones()));
        weight
            .into_iter()
            .chain(self.has_bias.then(|| param("bias", shape, Init::zeros())))
            .collect()
    }

    /// `y` is this norm of the `inputs`, which are `x` and any statistics.
    fn apply(
        &self,
        mut y: Tensor,
        ps: &Params,
        kind: NormKind,
        inputs: &[&Tensor],
    ) -> Result<Tensor> {
        let place = |p: &Tensor| match kind {
            NormKind::Layer | NormKind::Rms => p.clone(),
            NormKind::Group(_) | NormKind::Instance | NormKind::Batch => {
                p.along(1, inputs[0].rank())
            }
        };
        if self.has_weight {
            y *= place(&ps["weight"]);
        }
        if self.has_bias {
            y += place(&ps["bias"]);
        }
        self.activation.try_call(&named(y, || {
            let weight = self.has_weight.then(|| ps["weight"].clone())?;
            let bias = if self.has_bias { ps["bias"].clone() } else { weight.zeros_like() };
            let mut inputs: Vec<_> = inputs.iter().copied().cloned().collect();
            inputs.splice(1..1, [weight, bias]);
            Some((Composite::Norm { kind, epsilon: self.epsilon }, inputs))
        }))
    }
}

/// The builder methods of a layer that has a field `finish`.
macro_rules! norm_options {
    () => {
        /// Sets ε, which is 10⁻⁵ by default.
        #[must_use]
        pub fn epsilon(mut self, epsilon: f64) -> Self {
            self.finish.epsilon = epsilon;
            self
        }

        /// Leaves out the weight and the bias.
        #[must_use]
        pub fn without_affine(mut self) -> Self {
            (self.finish.has_weight, self.finish.has_bias) = (false, false);
            self
        }

        /// Sets the activation that is applied last.
        #[must_use]
        pub fn activation(mut self, activation: impl Into<crate::Activation>) -> Self {
            self.finish.activation = activation.into();
            self
        }
    };
}
use norm_options;
