//! Tells a root from a point that only meets the relative tolerance, since it is huge or beside a pole.

use luxel_ad::cond;
use luxel_core::{Result, Tensor};

use crate::function::{Function, Shared, iterate, value_or_nan};
use crate::solution::Solution;
use crate::vector::{epsilon, largest, norm};

/// The slope is first tried over so many of Newton's steps, or so many roundings if that is further.
const PROBE_STEPS: f64 = 256.0;
const PROBE_ROUNDINGS: f64 = 32.0;

/// Each further probe goes to the other side, in case the domain ends, and further, in case a constant's rounding
/// hid the change.
const NEXT_PROBE: f64 = -64.0;
const PROBES: i32 = 4;

/// The function follows its slope if it changes by this share of what that promises.
const LEAST_SHARE: f64 = 0.125;

/// A residual is rounding if it is within so many roundings of its unknown.
const ROUNDINGS: f64 = 2.0;

/// Whether the residual follows its slope along the line of Newton's step. If not, a short step does not show that
/// a root is near. `rounding` is the error of each equation.
pub fn follows_slope<C: Shared>(
    f: &Function<C>,
    [x, residual, step, rounding]: [&Tensor; 4],
    context: &C,
) -> Result<Tensor> {
    let size = norm(residual);
    let roundings = norm(&(residual / &size * rounding)) / &size;
    let steps = (PROBE_ROUNDINGS * roundings).at_least(PROBE_STEPS);
    let probe = |[reach, _]: &[Tensor; 2]| {
        let change = value_or_nan(f, &(x - reach * &steps * step), context)? - residual;
        let follows = norm(&change).greater_equal(LEAST_SHARE * reach.abs() * &steps * &size);
        Ok([NEXT_PROBE * reach, follows])
    };
    let goes_on =
        |[reach, follows]: &[Tensor; 2]| !follows & reach.abs().less(NEXT_PROBE.abs().powi(PROBES));
    let [_, follows] = iterate(goes_on, probe, &[size.ones_like(), size.less(0.0)])?;
    Ok(follows)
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
