//! Tells a fixed point from an iterate so huge that rounding hides its step.

use luxel_ad::cond;
use luxel_core::{Result, Tensor};

use crate::function::{Function, Shared, value_or_nan};
use crate::solution::Solution;
use crate::vector::{epsilon, largest};

/// A residual is rounding if it is within so many roundings of its unknown.
const ROUNDINGS: f64 = 2.0;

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
