//! Tells a root from a tail on which the function has underflowed or saturated to zero.

use luxel_ad::{cond, jvp};
use luxel_core::{Result, Tensor};

use crate::function::{Function, Shared, or_nan, value_or_nan};
use crate::solution::Solution;
use crate::vector::{epsilon, largest, uneven_angles};

/// The probes go about this share of the way from the start, to each side of the solution.
const PROBE_SHARE: f64 = 0.06;

/// Whether an equation is still zero beyond the solution, and has all but lost its slope before it.
pub fn is_on_plateau<C: Shared>(
    f: &Function<C>,
    solution: &Solution<Tensor>,
    [start, first_residual]: [&Tensor; 2],
    context: &C,
) -> Result<Tensor> {
    let x = &solution.value;
    let is_zero = solution.is_ok() & solution.residual_norm.equal(0.0);
    let no = || Ok(is_zero.zeros_like());
    // Every unknown moves, and unevenly, so that no equation stands still.
    let way = x - start;
    let way = way.equal(0.0).select(epsilon(x).sqrt() * largest(&way), &way)
        * (1.0 + 0.3 * uneven_angles(x)?.cos());
    let has_no_slope = || -> Result<Tensor> {
        let (f, at) = (f.clone(), (x - PROBE_SHARE * &way, way.clone(), context.clone()));
        let change = or_nan(move |(x, way, context)| Ok(jvp(|x| f(x, context), x, way)?.1), &at)?;
        Ok((change / first_residual).abs().less(epsilon(x).sqrt()))
    };
    let is_flat = || {
        let beyond = value_or_nan(f, &(x + PROBE_SHARE * &way), context)?;
        let stays_zero = beyond.equal(0.0) & first_residual.not_equal(0.0);
        cond(&stays_zero.any(..), || Ok((&stays_zero & has_no_slope()?).any(..)), no)
    };
    cond(&is_zero, is_flat, no)
}
