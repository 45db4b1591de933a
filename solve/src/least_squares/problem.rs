//! A fit's residuals and options.

use std::sync::Arc;

use luxel_ad::grad;
use luxel_core::extend::{ensure, trace};
use luxel_core::{Result, Tensor};

use super::Robust;
use super::crossed::is_crossed;
use crate::bounds::Bounds;
use crate::function::{Function, Shared};
use crate::unknowns::with_unknowns;

type Residuals<X, D> = Arc<dyn Fn(&X, &D) -> Result<Tensor> + Send + Sync>;
type Weights<D> = Arc<dyn Fn(&D) -> Result<Tensor> + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Options {
    pub bounds: Bounds,
    pub robust: Option<Robust>,
    pub tolerance: Option<f64>,
    pub max_steps: usize,
    pub is_accelerated: bool,
    pub is_noise_known: bool,
}

#[derive(Clone)]
pub struct Problem<X, D> {
    pub residuals: Residuals<X, D>,
    pub weights: Option<Weights<D>>,
    pub options: Options,
}

impl<X: Shared, D: Shared> Problem<X, D> {
    fn unweighted(&self, x: &Tensor, (like, data): &(X, D)) -> Result<Tensor> {
        (self.residuals)(&with_unknowns(like, x)?, data)
    }

    fn refuse_crossed(&self, shape: &[usize], x: &Tensor, context: &(X, D)) -> Result<()> {
        if let [n, columns] = *shape
            && n == columns
            && n > 1
        {
            let argument = (x.clone(), context.clone());
            ensure!(
                !is_crossed(&trace(|(x, context)| self.unweighted(x, context), &argument)?),
                Shape,
                "the residuals compare every prediction with every measurement, since shapes [{n}] and [{n}, 1] broadcast to {shape:?}; call squeeze(1) on the column"
            );
        }
        Ok(())
    }

    /// The weighted residuals, and whether each has a weight at all.
    pub fn weighted(&self, x: &Tensor, context: &(X, D)) -> Result<(Tensor, Tensor)> {
        let r = self.unweighted(x, context)?;
        let (shape, dtype) = (r.shape(), x.dtype());
        ensure!(
            r.dtype() == dtype,
            DType,
            "the residuals are {} but the parameters are {dtype}",
            r.dtype()
        );
        ensure!(!r.is_empty(), Shape, "there are no residuals: their shape is {shape:?}");
        let weights = self.weights.as_ref().map(|weights| weights(&context.1)).transpose()?;
        // A weight for each pair makes sense of every prediction minus every measurement.
        if weights.as_ref().is_none_or(|weights| weights.shape() != shape) {
            self.refuse_crossed(shape, x, context)?;
        }
        let Some(weights) = weights else {
            return Ok((r.flatten_from(0), r.ones_like().flatten_from(0).equal(1.0)));
        };
        let own = weights.shape();
        let fits = own.len() <= shape.len()
            && own.iter().rev().zip(shape.iter().rev()).all(|(a, b)| a == b || *a == 1);
        ensure!(fits, Shape, "weights of shape {own:?} do not fit residuals of shape {shape:?}");
        let weights = weights.cast(dtype).broadcast_to(shape);
        let counts = weights.not_equal(0.0);
        let kept = counts.select(&r, 0.0) * counts.select(weights, 1.0).sqrt();
        Ok((kept.flatten_from(0), counts.flatten_from(0)))
    }

    /// The residuals whose squares add up to twice the loss.
    pub fn function(self: &Arc<Self>) -> Function<(X, D)> {
        let problem = self.clone();
        Arc::new(move |x, context| {
            let r = problem.weighted(x, context)?.0;
            problem.options.robust.map_or(Ok(r.clone()), |robust| robust.softened(&r))
        })
    }

    /// What is zero at the minimum, or constant: the loss's slopes, and the parameters that are at a bound.
    pub fn stationarity(self: &Arc<Self>) -> Function<(X, D)> {
        let (f, bounds) = (self.function(), self.options.bounds.clone());
        Arc::new(move |x, context| {
            let [lower, upper] = bounds.of(&context.0)?;
            Ok((x.equal(lower) | x.equal(upper)).select(x, gradient(&f, x, context)?))
        })
    }
}

pub fn loss<C>(f: &Function<C>, x: &Tensor, context: &C) -> Result<Tensor> {
    Ok(0.5 * f(x, context)?.square().sum(..))
}

pub fn gradient<C>(f: &Function<C>, x: &Tensor, context: &C) -> Result<Tensor> {
    grad(|x| loss(f, x, context), x)
}
