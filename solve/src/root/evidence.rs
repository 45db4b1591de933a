//! Tells a root from a point whose Newton step is short only because it is huge or beside a pole.
//!
//! Each equation needs evidence of its own: a quick fall of its residual, or probes that show its root.

use luxel_core::{Result, Tensor, Tree};

use crate::function::{Function, Shared, iterate, value_or_nan};
use crate::vector::{epsilon, least_normal, number};

/// A step away from a pole of any order leaves more than 1/e of the residual.
const SLOW_FALL: f64 = 1.0 / 3.0;

/// An unknown that has grown by this factor may have landed anywhere, so its residual fell by chance.
const RUNAWAY_GROWTH: f64 = 100.0;

/// The first probes go so many of Newton's steps to each side, or so many roundings if that is further.
const PROBE_STEPS: f64 = 32.0;
const PROBE_ROUNDINGS: f64 = 8.0;

/// Each further pair goes further by this factor, in case a constant's rounding hid the change.
const PROBE_GROWTH: f64 = 16.0;
const PROBE_PAIRS: f64 = 6.0;

/// A residual follows its slope if it changes by this share of what that promises.
const LEAST_SHARE: f64 = 0.125;

/// A multiple root has no slope to follow, but the residual rises on both sides by this factor.
const STEEP_RISE: f64 = 4096.0;

/// Beside a pole, even a logarithm's, the residual falls below this share on both sides.
const POLE_FALL: f64 = 0.8;

/// The limits within which an iterate needs no probes.
#[derive(Clone, Tree)]
pub struct Trusted {
    /// For each equation.
    residual: Tensor,
    /// For each unknown.
    size: Tensor,
}

impl Trusted {
    pub fn new(start: &Tensor, residual: &Tensor) -> Self {
        Self {
            residual: epsilon(start).powf(0.25) * residual.abs(),
            size: RUNAWAY_GROWTH * start.abs().at_least(1.0),
        }
    }

    /// A slow fall lowers the bar as much as the residual, and so counts for nothing.
    pub fn after_step(&self, before: &Tensor, after: &Tensor) -> Self {
        let share = (after / before).abs();
        let is_slow = share.greater(SLOW_FALL) & share.less(1.0);
        Self { residual: is_slow.select(share, 1.0) * &self.residual, size: self.size.clone() }
    }

    /// Which equations need probes.
    pub fn doubts(&self, x: &Tensor, residual: &Tensor) -> Tensor {
        residual.abs().greater(&self.residual) | x.abs().greater(&self.size).any(..)
    }
}

#[derive(Clone, Tree)]
struct Probing {
    /// The least distance of the next pair, in Newton's steps.
    steps: Tensor,
    pairs: Tensor,
    doubts: Tensor,
    is_pole: Tensor,
}

/// Whether probes along the line of Newton's step show a root of each equation in doubt. `rounding` is the error
/// of each equation.
pub fn probes_show_root<C: Shared>(
    f: &Function<C>,
    [x, residual, step, rounding]: [&Tensor; 4],
    doubts: &Tensor,
    context: &C,
) -> Result<Tensor> {
    let least_steps = PROBE_ROUNDINGS * rounding / residual.abs();
    let probe_pair = |old: &Probing| {
        let steps = old.doubts.select(&least_steps, f64::INFINITY).min(..).maximum(&old.steps);
        // Each is a multiple of the residual, and would be 1 − steps and 1 + steps if the function were linear.
        let ahead = value_or_nan(f, &(x + &steps * step), context)? / residual;
        let behind = value_or_nan(f, &(x - &steps * step), context)? / residual;
        // The domain may end on one side.
        let on_both_sides = |holds_ahead: Tensor, holds_behind: Tensor| {
            (holds_ahead | ahead.is_nan())
                & (holds_behind | behind.is_nan())
                & !(ahead.is_nan() & behind.is_nan())
        };
        let least = LEAST_SHARE * &steps;
        let follows = on_both_sides(ahead.less(1.0 - &least), behind.greater(1.0 + &least));
        let rises =
            on_both_sides(ahead.abs().greater(STEEP_RISE), behind.abs().greater(STEEP_RISE));
        let falls = on_both_sides(ahead.abs().less(POLE_FALL), behind.abs().less(POLE_FALL));
        Ok(Probing {
            is_pole: (falls & &old.doubts & steps.greater_equal(&least_steps)).any(..),
            doubts: &old.doubts & !(follows | rises),
            steps: PROBE_GROWTH * steps,
            pairs: &old.pairs + 1.0,
        })
    };
    let goes_on = |it: &Probing| it.doubts.any(..) & !&it.is_pole & it.pairs.less(PROBE_PAIRS);
    let [steps, pairs] = [PROBE_STEPS, 0.0].map(|value| number(x, value));
    // The step of a subnormal residual underflows, and leaves nothing to probe along.
    let doubts = doubts & residual.abs().greater(least_normal(x));
    let first = Probing { is_pole: pairs.less(0.0), steps, pairs, doubts };
    Ok(!iterate(goes_on, probe_pair, &first)?.doubts.any(..))
}
