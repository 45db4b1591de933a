//! Finds the roots at zero, which an unknown can near for ever without meeting a relative tolerance.

use luxel_ad::cond;
use luxel_core::{Result, Tensor};

use super::trusted::Trusted;
use crate::function::{Function, Shared, value_or_nan};
use crate::solution::{Solution, Status};
use crate::vector::{chosen, epsilon, largest, norm};

/// An equation is met to within so many roundings of its terms.
const ROUNDINGS: f64 = 2.0;

/// After a failure in which every unknown has settled or all but vanished, tries zero for the latter. `rounding` is
/// each equation's error, and `is_short` tells whose last step was within the tolerances.
pub fn with_exact_zeros<C: Shared>(
    f: &Function<C>,
    solution: Solution<Tensor>,
    [start, rounding, is_short]: [&Tensor; 3],
    trusted: &Trusted,
    context: &C,
) -> Result<Solution<Tensor>> {
    let first_size = start.equal(0.0).select(largest(start), start.abs());
    let vanishes = solution.value.abs().less(epsilon(start).sqrt() * first_size) & !is_short;
    let try_zeros = || {
        let x = vanishes.select(0.0, &solution.value);
        let residual = value_or_nan(f, &x, context)?;
        let is_met =
            residual.abs().less_equal(ROUNDINGS * rounding) & !trusted.doubts(&x, &residual);
        let at_zeros = Solution {
            value: x,
            status: solution.status.full_like(Status::Converged.code()),
            residual_norm: norm(&residual),
            ..solution.clone()
        };
        chosen(&(is_met | residual.equal(0.0)).all(..), &at_zeros, &solution)
    };
    let has_stopped_short = solution.status.equal(Status::MaxSteps.code())
        | solution.status.equal(Status::NoProgress.code());
    let may_help = has_stopped_short & vanishes.any(..) & (&vanishes | is_short).all(..);
    cond(&may_help, try_zeros, || Ok(solution.clone()))
}
