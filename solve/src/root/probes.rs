//! Looks for each equation's root on both sides of an iterate, along the line of Newton's step.

use luxel_core::{Result, Tensor, Tree};

use crate::function::{Function, Shared, iterate, value_or_nan};
use crate::vector::{epsilon, least_normal, number, uneven_angles};

/// The first pair of probes goes so many of Newton's steps to each side.
const FIRST_STEPS: f64 = 32.0;

/// Each further pair goes further by this factor, in case rounding or a chance cancellation hid the change.
const GROWTH: f64 = 4.0;
const PAIRS: f64 = 11.0;

/// Beyond so many pairs, any unbounded function rises, and only a change of sign counts.
const NEAR_PAIRS: f64 = 5.0;

/// Around a multiple root, the residual keeps its sign and rises by this factor.
const STEEP_RISE: f64 = 4096.0;

/// A residual so many times its equation's terms, |J| |x|, is at the bottom of a dip. Around that it rises too.
const DIP: f64 = 100.0;

/// Where the domain ends on one side, the other must change by this share of what the slope promises.
const LEAST_SHARE: f64 = 0.125;

/// Beside a pole, even a logarithm's, the residual falls below this share on both sides.
const POLE_FALL: f64 = 0.8;

/// A smaller change than so many roundings shows nothing. At a huge iterate, that is all that a bounded
/// function can give.
const ROUNDINGS: f64 = 4.0;

#[derive(Clone, Tree)]
pub struct Probed {
    /// The equations that have not shown a root.
    pub doubts: Tensor,
    pub pairs: Tensor,
    is_pole: Tensor,
}

/// Probes until no equation is in doubt, or to no avail. `rounding` is the error of each equation, and
/// `leaves_domain` says that the function is not finite where the step points.
pub fn probe<C: Shared>(
    f: &Function<C>,
    [x, residual, step, rounding]: [&Tensor; 4],
    [doubts, leaves_domain]: [&Tensor; 2],
    context: &C,
) -> Result<Probed> {
    let angles = uneven_angles(x)?;
    let noise = ROUNDINGS * rounding / residual.abs();
    let is_dip = residual.abs().greater(DIP / epsilon(x) * rounding);
    let probe_pair = |old: &Probed| {
        let steps = FIRST_STEPS * (&old.pairs * GROWTH.ln()).exp();
        // Each unknown also moves by a few roundings, and unevenly, so that no equation stands still.
        let roundings = ROUNDINGS * (1.5 + 0.5 * (&angles + &old.pairs).cos());
        let nudge = roundings / FIRST_STEPS * epsilon(x) * x.abs();
        let shift = &steps * (step + step.less(0.0).select(-&nudge, &nudge));
        let ahead = value_or_nan(f, &(x + &shift), context)? / residual;
        let behind = value_or_nan(f, &(x - &shift), context)? / residual;

        // Both are multiples of the residual. Where it is linear, they are about `steps` in size.
        let has_one_side = ahead.is_nan() | behind.is_nan();
        let lone = ahead.is_nan().select(&behind, &ahead).abs();
        let [lesser, greater] =
            [ahead.abs().minimum(behind.abs()), ahead.abs().maximum(behind.abs())]
                .map(|size| has_one_side.select(&lone, size));
        let crosses = (&ahead * &behind).less(0.0) & lesser.greater(0.5 * steps.sqrt());
        let rises = has_one_side.select(
            !leaves_domain & lone.greater(1.0 + LEAST_SHARE * &steps),
            lesser.greater(STEEP_RISE) & !&is_dip,
        );
        let shows_root = (crosses | (rises & old.pairs.less(NEAR_PAIRS))) & lesser.greater(&noise);
        let shows_pole = greater.less(POLE_FALL) & steps.greater(&noise);
        Ok(Probed {
            doubts: &old.doubts & !shows_root,
            pairs: &old.pairs + 1.0,
            is_pole: (shows_pole & &old.doubts).any(..),
        })
    };
    let goes_on = |it: &Probed| it.doubts.any(..) & !&it.is_pole & it.pairs.less(PAIRS);
    // The step of a subnormal residual underflows, and leaves nothing to probe along.
    let doubts = doubts & residual.abs().greater(least_normal(x));
    let pairs = number(x, 0.0);
    iterate(goes_on, probe_pair, &Probed { doubts, is_pole: pairs.less(0.0), pairs })
}
