//! Anderson acceleration, as in Walker and Ni, "Anderson acceleration for fixed-point iterations" (2011).

use luxel_core::{Result, Tensor, Tree, concat};

use super::Method;
use crate::function::{Function, Shared, iterate, value_or_nan};
use crate::solution::{Progress, Solution, Status};
use crate::vector::{chosen, epsilon, identity, is_finite, largest, norm, or_one, zeros};

/// After so many steps without a new best, a residual counts as rounding if it is within so many roundings of the
/// largest unknown.
const MAX_IDLE_STEPS: f64 = 10.0;
const ROUNDINGS: f64 = 8.0;

#[derive(Clone, Tree)]
struct Iterate {
    x: Tensor,
    residual: Tensor,
    /// The latest changes of the residual, each of about unit length, and those of x + residual on that scale.
    changes: [Tensor; 2],
    /// The least by which a residual has exceeded its tolerance, and the steps since then.
    best: Tensor,
    idle_steps: Tensor,
    progress: Progress,
}

/// The combination of the past images whose residuals cancel best.
fn extrapolated(
    Iterate { x, residual, changes: [of_residual, of_image], .. }: &Iterate,
) -> Result<Tensor> {
    if of_residual.is_empty() {
        return Ok(x + residual);
    }
    let ridge = epsilon(x).powf(0.75) * identity(of_residual.shape()[0], x)?;
    let weights = (of_residual.matmul(&of_residual.transpose()) + ridge)
        .solve_or_nan(&of_residual.matmul(residual))?;
    Ok(x + residual - weights.matmul(of_image))
}

pub fn solve<C: Shared>(
    method: Method,
    history: usize,
    f: &Function<C>,
    [start, first_residual]: [&Tensor; 2],
    context: &C,
) -> Result<Solution<Tensor>> {
    let (epsilon, history) = (epsilon(start), history.min(start.len()));
    // An iteration that runs off would meet any relative tolerance in the end.
    let most = largest(start).maximum(largest(first_residual) / epsilon.powf(0.25));
    let excess = |x: &Tensor, residual: &Tensor| {
        (residual.abs() - method.allowed(&x.abs().minimum(&most))).max(..)
    };
    let step = |old: &Iterate| {
        let x = extrapolated(old)?;
        let residual = value_or_nan(f, &x, context)?;
        let change = &residual - &old.residual;
        // A change that is lost in the residual's rounding must get no weight.
        let unit = or_one(&(norm(&change) + epsilon.powf(0.25) * norm(&residual)));
        let remember = |past: &Tensor, new: Tensor| {
            concat([(new / &unit).unsqueeze(0), past.clone()], 0).slice(0, ..history)
        };
        let changes = [
            remember(&old.changes[0], change.clone()),
            remember(&old.changes[1], &x - &old.x + change),
        ];

        // After a step out of the function's domain, it goes on with a plain one.
        let (is_inside, mut progress) =
            (is_finite(&x) & is_finite(&residual), old.progress.clone());
        progress.steps += 1.0;
        progress.evaluations += 1.0;
        let excess = excess(&x, &residual);
        let (idle_steps, best) =
            (excess.less(&old.best).select(0.0, &old.idle_steps + 1.0), excess.minimum(&old.best));
        let rounding = idle_steps
            .greater_equal(MAX_IDLE_STEPS)
            .select(ROUNDINGS * epsilon * largest(&x).minimum(&most), 0.0);
        let progress = progress
            .ended(&(&is_inside & excess.less_equal(rounding)), Status::Converged)
            .ended(&(!&is_inside & old.changes[0].equal(0.0).all(..)), Status::NotFinite)
            .limited(method.max_steps);
        let forgetful = Iterate {
            changes: old.changes.map_leaves(Tensor::zeros_like),
            progress: progress.clone(),
            ..old.clone()
        };
        chosen(
            &is_inside,
            &Iterate { x, residual, changes, best, idle_steps, progress },
            &forgetful,
        )
    };
    let best = excess(start, first_residual);
    let progress =
        Progress::new(start, first_residual).ended(&best.less_equal(0.0), Status::Converged);
    let changes = [(); 2].map(|()| zeros([history, start.len()], start));
    let first = Iterate {
        x: start.clone(),
        residual: first_residual.clone(),
        changes,
        idle_steps: best.zeros_like(),
        best,
        progress: progress.limited(method.max_steps),
    };
    let last = iterate(|it| it.progress.is_running(), step, &first)?;
    Ok(last.progress.solution(last.x, norm(&last.residual)))
}
