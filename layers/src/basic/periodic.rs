//! Features that make a network periodic.

use std::f64::consts::TAU;

use luxel_core::{Params, Result, State, Tensor, concat, ensure};

use crate::leaf::{Leaf, expect_floats, forward_in_f32, leaf_layers};

/// Replaces each listed feature x with sin(2π x / period) and cos(2π x / period), so that whatever
/// follows is periodic in it, with all its derivatives.
///
/// - Input `[.., features]`. The output has the features that are not listed, then the sines, then
///   the cosines, both in the order of the list. A feature may be listed with several periods.
/// - No parameters or state.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::*;
/// // Of [x, t], x has the period 4.
/// let layer = PeriodicEmbedding::new([(0, 4.0)]);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([[8.0, 0.5]]), &ps, &st)?;
/// assert_eq!(y, Tensor::from([[0.5, 0.0, 1.0]]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct PeriodicEmbedding {
    periods: Vec<(usize, f64)>,
}

impl PeriodicEmbedding {
    /// Takes the index of each periodic feature, from 0, with its period.
    pub fn new(periods: impl IntoIterator<Item = (usize, f64)>) -> Self {
        Self { periods: periods.into_iter().collect() }
    }
}

impl Leaf for PeriodicEmbedding {
    fn label(&self) -> String {
        format!("PeriodicEmbedding({:?})", self.periods)
    }

    fn check_options(&self) -> Result<()> {
        ensure!(!self.periods.is_empty(), Config, "needs at least one periodic feature");
        for &(feature, period) in &self.periods {
            ensure!(
                period > 0.0 && period.is_finite(),
                Config,
                "the period of feature {feature} must be positive and finite, got {period}"
            );
        }
        Ok(())
    }

    fn forward(&self, x: &Tensor, ps: &Params, st: &mut State) -> Result<Tensor> {
        if x.dtype().is_half() {
            return forward_in_f32(self, x, ps, st);
        }
        expect_floats(x)?;
        let features = x.shape().last().copied().unwrap_or(0);
        for &(feature, _) in &self.periods {
            ensure!(
                feature < features,
                Shape,
                "expected an input with a feature {feature} on its last axis, got {:?}",
                x.shape()
            );
        }
        let axis = x.rank() - 1;
        let column = |feature: usize| x.slice(axis, feature..=feature);
        let turns = concat(self.periods.iter().map(|&(i, period)| column(i) / period), axis);
        // Whole turns go first, so that the rounding of 2π does not grow with x.
        let angles = TAU * (&turns - turns.round());
        let others = (0..features).filter(|&i| self.periods.iter().all(|&(listed, _)| listed != i));
        Ok(concat(others.map(column).chain([angles.sin(), angles.cos()]), axis))
    }
}

leaf_layers!(PeriodicEmbedding);
