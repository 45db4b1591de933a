//! Random Fourier features.

use std::f64::consts::TAU;

use luxel_core::{Params, Result, State, Tensor, concat, ensure};
use luxel_weight_init::Init;

use crate::leaf::{Declared, Leaf, expect_features, forward_in_f32, frozen, leaf_layers};

/// y = [sin(2π x Bᵀ), cos(2π x Bᵀ)], which lets a network fit fine detail (Tancik et al., 2020).
///
/// - Input `[.., in]`; output `[.., 2 · count]`.
/// - Parameters: B, as `frequencies` `[count, in]`, normal with the given deviation. It is frozen;
///   unfreeze it to train it. No state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = FourierFeatures::new(2, 1, 10.0);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::zeros([1, 2], F32), &ps, &st)?;
/// assert_eq!(y.to_vec::<f32>()?, [0.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct FourierFeatures {
    inputs: usize,
    count: usize,
    deviation: f64,
}

impl FourierFeatures {
    /// `count` frequencies, of about `deviation` cycles for each unit of the input.
    pub fn new(inputs: usize, count: usize, deviation: f64) -> Self {
        Self { inputs, count, deviation }
    }
}

impl Leaf for FourierFeatures {
    fn label(&self) -> String {
        format!("FourierFeatures({} → {})", self.inputs, 2 * self.count)
    }

    fn params(&self) -> Vec<Declared> {
        let deviation = self.deviation;
        vec![frozen(
            "frequencies",
            [self.count, self.inputs],
            Init::from_fn(move |rng, shape| deviation * rng.normal(shape)),
        )]
    }

    fn forward(&self, x: &Tensor, ps: &Params, st: &mut State) -> Result<Tensor> {
        if x.dtype().is_half() {
            return forward_in_f32(self, x, ps, st);
        }
        ensure!(
            self.deviation > 0.0 && self.deviation.is_finite(),
            Config,
            "the deviation must be positive, got {}",
            self.deviation
        );
        expect_features(x, &[self.inputs])?;
        let angles = x.matmul(&(TAU * &ps["frequencies"]).transpose());
        Ok(concat([angles.sin(), angles.cos()], x.rank() - 1))
    }
}

leaf_layers!(FourierFeatures);
