//! Tells a root from a point that only meets the relative tolerance, since it is huge or beside a pole.

use luxel_ad::cond;
use luxel_core::{Result, Tensor};

use crate::function::{Function, Shared, value_or_nan};
use crate::solution::Solution;
use crate::vector::{epsilon, largest, norm};

/// The slope is tried over so many of Newton's steps, or roundings, and must give this share of the change.
const PROBE_STEPS: f64 = 256.0;
const LEAST_SHARE: f64 = 0.125;

/// A residual is rounding if it is within so many roundings of its unknown.
const ROUNDINGS: f64 = 8.0;

/// Whether the residual fails to grow as its slope says, on going back along Newton's step. A short step then
/// does not show that a root is near. `rounding` is the error of each equation.
pub fn slope_misleads<C: Shared>(
    f: &Function<C>,
    [x, residual, step, rounding]: [&Tensor; 4],
    context: &C,
) -> Result<Tensor> {
    let size = norm(residual);
    let steps = PROBE_STEPS * (norm(&(residual / &size * rounding)) / &size).at_least(1.0);
    let change = value_or_nan(f, &(x - &steps * step), context)? - residual;
    Ok(norm(&change).less(LEAST_SHARE * steps * size))
}

/// Whether a fixed-point iteration has run off until g(x) − x was lost in the rounding of x. It is then lost
/// halfway there too.
pub fn hides_its_step<C: Shared>(
    f: &Function<C>,
    solution: &Solution<Tensor>,
    [start, first_residual]: [&Tensor; 2],
    context: &C,
) -> Result<Tensor> {
    let (x, epsilon) = (&solution.value, epsilon(start));
    let first_size = largest(start).maximum(largest(first_residual));
    let is_far = (epsilon.powf(0.75) * x.abs()).greater(first_size);
    let is_lost_halfway = || {
        let residual = value_or_nan(f, &is_far.select(0.5 * x, x), context)?;
        Ok((!&is_far | residual.abs().less_equal(ROUNDINGS * epsilon * x.abs())).all(..))
    };
    let has_run_off = solution.is_ok() & is_far.any(..);
    cond(&has_run_off, is_lost_halfway, || Ok(has_run_off.zeros_like()))
}
