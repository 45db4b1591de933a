//! Newton's method, with a line search on the residual's norm.

use luxel_ad::{jacobian, jvp};
use luxel_core::{Result, Tensor, Tree, stack};

use super::Method;
use super::probes::probe;
use super::trusted::Trusted;
use crate::function::{Function, Shared, iterate, or_nan, value_or_nan};
use crate::krylov::{self, Krylov};
use crate::solution::{Progress, Solution, Status};
use crate::vector::{chosen, epsilon, is_finite, largest, norm, number, uneven_angles};

/// A step must achieve this share of the fall that the linear model promises.
const SUFFICIENT_FALL: f64 = 1e-4;

/// The line search gives up at this share of Newton's step, if rounding has not stopped it before.
const SHORTEST_SHARE: f64 = 1e-30;

/// An iterative solve for a step aims at the first share of the residual, and must reach the second.
const FORCING: [f64; 2] = [1e-4, 0.1];

/// An equation is met to within so many roundings of its terms. The second count holds once no step helps.
const ROUNDINGS: [f64; 2] = [2.0, 32.0];

#[derive(Clone, Tree)]
struct Iterate {
    x: Tensor,
    residual: Tensor,
    trusted: Trusted,
    progress: Progress,
}

/// Two rows: Newton's step, and the size of each equation's terms, |J| |x|. The step is NaN if the Jacobian is not
/// finite, and infinite if that is singular.
fn linearised<C: Tree>(
    f: &Function<C>,
    krylov: Option<Krylov>,
    (x, residual, context): &(Tensor, Tensor, C),
) -> Result<Tensor> {
    let f = |x: &Tensor| f(x, context);
    let (step, terms, has_slopes) = if let Some(method) = krylov {
        let product = |dx: &Tensor| Ok(jvp(f, x, dx)?.1);
        let solution =
            krylov::solve(method.tolerance(FORCING[0]), &product, &|x| Ok(x.clone()), residual)?;
        let is_near = solution.residual_norm.less_equal(FORCING[1] * norm(residual));
        // The terms cannot cancel under both of these weightings, unless by chance.
        let angles = uneven_angles(x)?;
        let terms = product(&(x * angles.cos()))?.abs() + product(&(x * angles.sin()))?.abs();
        (
            is_near.select(&solution.value, f64::NAN),
            terms,
            solution.status.not_equal(Status::NotFinite.code()),
        )
    } else {
        let matrix = jacobian(f, x)?;
        let step = if x.len() == 1 {
            residual / matrix.reshape([1])
        } else {
            matrix.solve_or_nan(residual)?
        };
        (step, (&matrix * x).abs().sum(1), is_finite(&matrix))
    };
    Ok(stack(
        [has_slopes.select(is_finite(&step).select(-step, f64::INFINITY), f64::NAN), terms],
        0,
    ))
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
    // A root at zero has no size of its own, although constants in the equations leave it a rounding error.
    let least_step = 16.0 * epsilon * largest(start).minimum(1.0);
    let newton_step = |old: &Iterate| {
        let (own, at) = (f.clone(), (old.x.clone(), old.residual.clone(), context.clone()));
        let rows = or_nan(move |at| linearised(&own, method.krylov, at), &at)?;
        let (step, rounding) = (rows.at(0, 0), epsilon * rows.at(0, 1));
        let is_short = step.abs().less_equal(method.allowed(&old.x.abs())).all(..);
        // One equation's rounding must not hide the progress of another.
        let excess = |residual: &Tensor, roundings: f64| {
            norm(&(residual.abs() - roundings * &rounding).relu())
        };
        let before = excess(&old.residual, ROUNDINGS[0]);

        let trial = |search: &Search| {
            let x = &old.x + &search.share * &step;
            let residual = value_or_nan(f, &x, context)?;
            let after = excess(&residual, ROUNDINGS[0]);
            let falls =
                after.less((1.0 - SUFFICIENT_FALL * &search.share) * &before) | after.equal(0.0);
            let is_accepted = (falls | &is_short) & is_finite(&residual);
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
        let is_rounding = step.abs().less_equal(epsilon.sqrt() * old.x.abs() + &least_step).all(..)
            | excess(&residual, ROUNDINGS[1]).equal(0.0);
        let seems_done = is_short | before.equal(0.0) | (is_rounding & !&is_accepted);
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
        .ended(&!is_accepted, Status::NoProgress)
        .limited(method.max_steps);
        Ok(Iterate { x, residual, trusted, progress })
    };
    let progress = Progress::new(start, first_residual).limited(method.max_steps);
    let trusted = Trusted::new(start, first_residual);
    let last = iterate(
        |it| it.progress.is_running(),
        newton_step,
        &Iterate { x: start.clone(), residual: first_residual.clone(), trusted, progress },
    )?;
    Ok(last.progress.solution(last.x, norm(&last.residual)))
}
