//! Newton's method, with a line search on the residual's norm.

use luxel_core::{Result, Tensor, Tree};

use super::Method;
use super::linearised::{Linearised, linearise};
use super::plateau::is_on_plateau;
use super::probes::probe;
use super::trusted::Trusted;
use super::vanishing::with_exact_zeros;
use crate::function::{Function, Shared, iterate, value_or_nan};
use crate::solution::{Progress, Solution, Status};
use crate::vector::{chosen, epsilon, is_finite, largest, norm, number};

/// A step must achieve this share of the fall that the linear model promises.
const SUFFICIENT_FALL: f64 = 1e-4;

/// The line search gives up at this share of Newton's step, if rounding has not stopped it before.
const SHORTEST_SHARE: f64 = 1e-30;

/// An equation is met to within so many roundings of its terms. The second count holds once no step helps.
const ROUNDINGS: [f64; 2] = [2.0, 32.0];

/// Rounding can hide the residual of an ill-conditioned system far from any root, but not its step. So the steps
/// must also have shrunk to this relative size.
const LARGEST_LAST_STEP: f64 = 1e-3;

#[derive(Clone, Tree)]
struct Iterate {
    x: Tensor,
    residual: Tensor,
    /// These three are from the step that led here.
    relative_step: Tensor,
    rounding: Tensor,
    is_short: Tensor,
    trusted: Trusted,
    progress: Progress,
}

#[derive(Clone, Tree)]
struct Search {
    /// The share of the step to try next.
    share: Tensor,
    x: Tensor,
    residual: Tensor,
    is_accepted: Tensor,
    has_left_domain: Tensor,
    trials: Tensor,
}

pub fn solve<C: Shared>(
    method: Method,
    f: &Function<C>,
    [start, first_residual]: [&Tensor; 2],
    context: &C,
) -> Result<Solution<Tensor>> {
    let epsilon = epsilon(start);
    let newton_step = |old: &Iterate| {
        // An unknown at zero has no size of its own, although constants and other unknowns leave it a rounding error.
        let least_step = 16.0 * epsilon * largest(start).maximum(largest(&old.x)).minimum(1.0);
        let Linearised { step, rounding, negligible, relative_step } =
            linearise(f, method.krylov, [&old.x, &old.residual, &least_step], context)?;
        let each_is_short = step.abs().less_equal(method.allowed(&old.x.abs()));
        let is_short = each_is_short.all(..);
        // One equation's rounding must not hide the progress of another.
        let excess = |residual: &Tensor| norm(&(residual.abs() - ROUNDINGS[0] * &rounding).relu());
        let is_noise = |residual: &Tensor| {
            residual.abs().less_equal(ROUNDINGS[1] * &rounding + &negligible).all(..)
        };
        let before = excess(&old.residual);
        // Where the residual is noise, only the steps can show progress.
        let shrinks = relative_step.less(&old.relative_step);
        let refines = &shrinks & is_noise(&old.residual);

        let trial = |search: &Search| {
            let x = &old.x + &search.share * &step;
            let residual = value_or_nan(f, &x, context)?;
            let after = excess(&residual);
            let falls =
                after.less((1.0 - SUFFICIENT_FALL * &search.share) * &before) | after.equal(0.0);
            let is_accepted =
                (falls | &is_short | (&refines & is_noise(&residual))) & is_finite(&residual);
            Ok(Search {
                share: 0.5 * &search.share,
                has_left_domain: &search.has_left_domain | !is_finite(&residual),
                x,
                residual,
                is_accepted,
                trials: &search.trials + 1.0,
            })
        };
        let goes_on = |search: &Search| {
            let moves = (&old.x + &search.share * &step).not_equal(&old.x).any(..);
            !&search.is_accepted & is_finite(&step) & moves & search.share.greater(SHORTEST_SHARE)
        };
        let [share, trials] = [1.0, 0.0].map(|value| number(start, value));
        let first = Search {
            is_accepted: share.equal(0.0),
            has_left_domain: share.equal(0.0),
            share,
            x: old.x.clone(),
            residual: old.residual.clone(),
            trials,
        };
        let Search { x, residual, is_accepted, has_left_domain, trials, .. } =
            iterate(goes_on, trial, &first)?;
        let [x, residual] =
            chosen(&is_accepted, &[x, residual], &[old.x.clone(), old.residual.clone()])?;

        let mut progress = old.progress.clone();
        progress.steps += is_accepted.cast(start.dtype());
        progress.evaluations += trials + 1.0;
        let is_small = relative_step.less_equal(LARGEST_LAST_STEP);
        let is_rounding = step.abs().less_equal(epsilon.sqrt() * old.x.abs() + &least_step).all(..)
            | (is_noise(&residual) & &is_small);
        // Large steps that only follow noise would end in a small one by chance.
        let is_large = largest(&step).greater(LARGEST_LAST_STEP * largest(&old.x));
        let wanders = before.equal(0.0) & !&shrinks & is_large;
        let has_settled = !shrinks | relative_step.less_equal(method.relative_tolerance(start));
        let seems_done =
            is_short | (before.equal(0.0) & is_small & has_settled) | (is_rounding & !&is_accepted);
        let trusted = old.trusted.after_step(&old.residual, &residual);
        let doubts = trusted.doubts(&x, &residual) & &seems_done & is_finite(&step);
        let at = [&old.x, &old.residual, &step, &rounding];
        let probed = probe(f, at, [&doubts, &has_left_domain], context)?;
        progress.evaluations += 2.0 * probed.pairs;
        let is_done = seems_done & !probed.doubts.any(..);
        let has_converged = is_done | residual.equal(0.0).all(..);
        let progress = (progress
            .ended(&step.is_nan().any(..), Status::NotFinite)
            .ended(&!is_finite(&step), Status::Singular))
        .ended(&has_converged, Status::Converged)
        .ended(&(!is_accepted | wanders), Status::NoProgress)
        .limited(method.max_steps);
        Ok(Iterate {
            x,
            residual,
            relative_step,
            rounding,
            is_short: each_is_short,
            trusted,
            progress,
        })
    };
    let first = Iterate {
        x: start.clone(),
        residual: first_residual.clone(),
        relative_step: number(start, f64::INFINITY),
        rounding: start.zeros_like(),
        is_short: start.zeros_like().not_equal(0.0),
        trusted: Trusted::new(start, first_residual),
        progress: Progress::new(start, first_residual).limited(method.max_steps),
    };
    let last = iterate(|it| it.progress.is_running(), newton_step, &first)?;
    let mut solution = last.progress.solution(last.x.clone(), norm(&last.residual));
    let is_flat = is_on_plateau(f, &solution, [start, first_residual], context)?;
    solution.status = is_flat.select(Status::Singular.code(), &solution.status);
    with_exact_zeros(f, solution, [start, &last.rounding, &last.is_short], &last.trusted, context)
}
