//! The Levenberg-Marquardt iteration.
//!
//! It has Moré's scaling (1978), Nielsen's rule for the damping (1999), and Transtrum and Sethna's geodesic
//! acceleration (2012). A parameter that a bound holds is left out of a step, and the others' step is clipped.

use std::sync::Arc;

use luxel_ad::{cond, jacobian, jvp};
use luxel_core::extend::{ensure, trace};
use luxel_core::{Result, Tensor, Tree};

use super::damped::{DampedSystem, Solve};
use super::problem::{Options, Problem, gradient};
use crate::function::{Function, Shared, iterate, or_nan, value_or_nan};
use crate::solution::{Progress, Solution, Status};
use crate::unknowns::to_unknowns;
use crate::vector::{chosen, default_tolerance, dot, epsilon, is_finite, norm, number, or_one};

/// The damping is relative to scaled columns, whose norms start at one.
const FIRST_DAMPING: f64 = 1e-2;
const LEAST_DAMPING: f64 = 1e-36;
const MOST_DAMPING: f64 = 1e36;

/// What a step leaves of a column's scale if its norm has fallen. A scale that fell at once would let a parameter run
/// off to where it no longer matters, and one that never fell could hold it still.
const SCALE_MEMORY: f64 = 0.75;

/// A step must achieve this share of the fall that the linear model promises.
const SUFFICIENT_FALL: f64 = 1e-4;

/// A step is too long for its own expansion if its acceleration is more than this share of its velocity.
const MAX_ACCELERATION: f64 = 0.75;

/// Where no step helps, the fit has converged if the residuals' angle to each column has no larger cosine. It is then
/// far nearer to the minimum than its standard errors, as in Bates and Watts' relative offset (1981).
const MAX_COSINE: f64 = 1e-3;

/// It stops after so many steps in a row whose effect on the loss is lost in rounding.
const MAX_BLIND_STEPS: f64 = 50.0;

#[derive(Clone, Tree)]
pub struct Iterate {
    pub x: Tensor,
    residuals: Tensor,
    damping: Tensor,
    /// The largest norm that each column of the Jacobian has had lately.
    scales: Tensor,
    last_promise: Tensor,
    blind_steps: Tensor,
    first_norm: Tensor,
    /// The residuals' norm where the damping was last lifted.
    lifted_at: Tensor,
    pub progress: Progress,
}

/// The linear model at one point.
struct Model {
    jacobian: Tensor,
    system: DampedSystem,
    scales: Tensor,
    /// The scales, but infinite for a parameter that a bound holds.
    divisors: Tensor,
    residual_norm: Tensor,
    /// The rounding error of the loss. Like the falls below, it is a share of the squared norm.
    noise: Tensor,
    is_finite: Tensor,
    is_flat: Tensor,
    is_stationary: Tensor,
}

/// The square of the least singular value that the covariance calls determined.
fn lifted_damping(like: &Tensor) -> f64 {
    epsilon(like).powf(1.5)
}

impl Model {
    /// The least share of the squared norm that is worth more steps. Rounding in a singular Jacobian promises less.
    fn least_gain(&self, tolerance: f64) -> Tensor {
        MAX_COSINE.powi(2) + tolerance + 4.0 * epsilon(&self.noise).sqrt() + 4.0 * &self.noise
    }

    /// Whether a step that is all but undamped promises this gain, along directions that the data determine.
    fn has_hidden_gain(&self, residuals: &Tensor, gain: &Tensor) -> Result<Tensor> {
        let (unit, damping) =
            (residuals / &self.residual_norm, number(residuals, lifted_damping(residuals)));
        let step = self.system.with_solve(&damping, |solve| solve(&unit))?;
        let change = self.jacobian.matmul(&(&step / &self.divisors));
        let is_determined = dot(&change, &change).greater(damping * dot(&step, &step));
        Ok(is_determined & dot(&change, &(2.0 * unit - &change)).greater(gain))
    }
}

/// The search for a damping at which the loss falls.
#[derive(Clone, Tree)]
struct Search {
    x: Tensor,
    residuals: Tensor,
    damping: Tensor,
    promise: Tensor,
    trials: Tensor,
    is_accepted: Tensor,
    is_within_tolerance: Tensor,
    is_stalled: Tensor,
}

pub struct Marquardt<'a, X, D> {
    f: Function<(X, D)>,
    context: &'a (X, D),
    options: &'a Options,
    bounds: [Tensor; 2],
}

fn second_derivative<C>(
    f: &Function<C>,
    (x, along, context): &(Tensor, Tensor, C),
) -> Result<Tensor> {
    Ok(jvp(|x| Ok(jvp(|x| f(x, context), x, along)?.1), x, along)?.1)
}

impl<'a, X: Shared, D: Shared> Marquardt<'a, X, D> {
    pub fn new(problem: &'a Arc<Problem<X, D>>, context: &'a (X, D)) -> Result<Self> {
        let options = &problem.options;
        let tolerance = options.tolerance.unwrap_or(0.0);
        ensure!(
            (0.0..1.0).contains(&tolerance),
            Config,
            "the tolerance must be from 0 to below 1, got {tolerance}"
        );
        Ok(Self { f: problem.function(), context, options, bounds: options.bounds.of(&context.0)? })
    }

    fn tolerance(&self, like: &Tensor) -> f64 {
        self.options.tolerance.unwrap_or(default_tolerance(like))
    }

    fn clipped(&self, x: &Tensor) -> Tensor {
        if self.options.bounds.is_empty() {
            x.clone()
        } else {
            x.clamp(&self.bounds[0], &self.bounds[1])
        }
    }

    /// The parameters that a bound keeps from going downhill.
    fn are_held(&self, x: &Tensor, gradient: &Tensor) -> Tensor {
        (x.equal(&self.bounds[0]) & gradient.greater(0.0))
            | (x.equal(&self.bounds[1]) & gradient.less(0.0))
    }

    pub fn first(&self) -> Result<Iterate> {
        let start = to_unknowns(&self.context.0)?;
        let x = self.clipped(&start);
        let residuals = value_or_nan(&self.f, &x, self.context)?;
        let progress = Progress::new(&start, &residuals).limited(self.options.max_steps);
        let [damping, last_promise] = [FIRST_DAMPING, f64::INFINITY].map(|value| number(&x, value));
        let (scales, blind_steps, first_norm) =
            (x.zeros_like(), damping.zeros_like(), norm(&residuals));
        Ok(Iterate {
            x,
            residuals,
            damping,
            scales,
            lifted_at: last_promise.clone(),
            last_promise,
            blind_steps,
            first_norm,
            progress,
        })
    }

    pub fn run(&self) -> Result<Iterate> {
        iterate(|it| it.progress.is_running(), |it| self.step(it), &self.first()?)
    }

    /// Also gives the norm of the gradient.
    pub fn finish(&self, last: &Iterate) -> Result<(Solution<Tensor>, Tensor)> {
        let f = self.f.clone();
        let slopes = or_nan(
            move |(x, context)| gradient(&f, x, context),
            &(last.x.clone(), self.context.clone()),
        )?;
        let gradient_norm = norm(&self.are_held(&last.x, &slopes).select(0.0, slopes));
        Ok((last.progress.solution(last.x.clone(), norm(&last.residuals)), gradient_norm))
    }

    fn model(&self, Iterate { x, residuals, scales, first_norm, .. }: &Iterate) -> Result<Model> {
        let f = self.f.clone();
        let jacobian = or_nan(
            move |(x, context)| jacobian(|x| f(x, context), x),
            &(x.clone(), self.context.clone()),
        )?;
        let (columns, residual_norm, epsilon) = (norm(&jacobian), norm(residuals), epsilon(x));
        // Beside one far outlier, any gradient would look small.
        let reach = self.options.robust.map_or(f64::INFINITY, |robust| 10.0 * robust.scale());
        let inlier_norm = norm(&residuals.clamp(-reach, reach));
        let slopes = (residuals / &inlier_norm).matmul(&jacobian);
        let is_held = self.are_held(x, &slopes);
        let cosine = is_held.select(0.0, slopes.abs() / or_one(&columns)).max(..);
        // How large the terms are that cancel in the residuals.
        let terms = norm(&(&columns * x));
        // Where the residuals have all but vanished, constants that these terms leave out may be what remains.
        let has_vanished = residual_norm.less(epsilon.sqrt() * first_norm);
        let rounding = has_vanished.select(epsilon.sqrt() * &terms, 2.0 * epsilon * &terms);

        // With too few residuals, scaling would move most the parameters that matter least.
        let is_wide = residuals.len() < x.len();
        let scales = (SCALE_MEMORY * scales).maximum(if is_wide {
            columns.max(..)
        } else {
            columns.clone()
        });
        let divisors = is_held.select(f64::INFINITY, or_one(&scales));
        Ok(Model {
            system: DampedSystem::new(&(&jacobian / &divisors)),
            jacobian,
            scales,
            divisors,
            noise: epsilon * (8.0 + 2.0 * terms / &residual_norm),
            residual_norm,
            is_finite: is_finite(&columns),
            is_flat: columns.equal(0.0).all(..),
            is_stationary: cosine.less_equal(MAX_COSINE + rounding / inlier_norm),
        })
    }

    /// The step's velocity and its acceleration.
    fn motion(&self, old: &Iterate, model: &Model, solve: Solve) -> Result<[Tensor; 2]> {
        let velocity = self.clipped(&(&old.x - solve(&old.residuals)? / &model.divisors)) - &old.x;
        let (f, at) = (self.f.clone(), (old.x.clone(), velocity.clone(), self.context.clone()));
        // A function with only a reverse rule has no such derivative.
        let has_curvature = || trace(|at| second_derivative(&f, at), &at).is_ok();
        if !(self.options.is_accelerated && has_curvature()) {
            return Ok([velocity.clone(), velocity.zeros_like()]);
        }
        let acceleration =
            -solve(&or_nan(move |at| second_derivative(&f, at), &at)?)? / &model.divisors;
        Ok([velocity, is_finite(&acceleration).select(acceleration, 0.0)])
    }

    fn trial(
        &self,
        old: &Iterate,
        model: &Model,
        Search { damping, trials, .. }: &Search,
    ) -> Result<Search> {
        let [velocity, acceleration] =
            model.system.with_solve(damping, |solve| self.motion(old, model, solve))?;
        let x = self.clipped(&(&old.x + &velocity + 0.5 * &acceleration));
        let residuals = value_or_nan(&self.f, &x, self.context)?;

        let [before, after, change] =
            [&old.residuals, &residuals, &model.jacobian.matmul(&velocity)]
                .map(|r| r / &model.residual_norm);
        let promise = -dot(&change, &(&before + 0.5 * &change));
        let fall = 0.5 * dot(&(&before - &after), &(&before + after));
        let [speed, bend] =
            [&velocity, &acceleration].map(|x| norm(&(x * &model.scales)) / &model.residual_norm);
        let is_straight = bend.less_equal(MAX_ACCELERATION * &speed);
        let is_damped = (damping * speed.square()).greater(dot(&change, &change));

        // The loss cannot judge the last steps, but the model still can, while its promises shrink.
        let is_blind = promise.abs().less_equal(&model.noise);
        let falls = promise.greater(0.0) & fall.greater(SUFFICIENT_FALL * &promise);
        let is_accepted = is_blind.select(fall.greater_equal(-&model.noise), falls) & is_straight;
        let is_held_back =
            &is_blind & &is_damped & trials.equal(0.0) & damping.greater(2.0 * LEAST_DAMPING);
        let has_peaked =
            !&is_accepted | promise.greater_equal(&old.last_promise) | trials.greater(0.0);
        let is_stuck = x.equal(&old.x).all(..) | (&is_blind & &model.is_stationary & has_peaked);
        let is_stalled = (is_stuck & !&is_held_back) | damping.greater(0.5 * MOST_DAMPING);
        let tolerance = self.tolerance(&x);
        let is_short = velocity.abs().less_equal(tolerance * old.x.abs()).all(..)
            | promise.abs().less_equal(tolerance * tolerance);

        let eased = (1.0 - (2.0 * fall / &promise - 1.0).pow(3.0)).at_least(1.0 / 3.0);
        let eased = is_held_back.select(0.1, is_blind.select(1.0, eased));
        let factor = is_accepted.select(eased, trials.full_like(2.0).pow(trials + 1.0));
        Ok(Search {
            x,
            residuals,
            damping: (damping * factor).clamp(LEAST_DAMPING, MOST_DAMPING),
            promise,
            trials: trials + 1.0,
            is_within_tolerance: is_short & !is_damped & &model.is_stationary,
            is_accepted,
            is_stalled,
        })
    }

    pub fn step(&self, old: &Iterate) -> Result<Iterate> {
        let model = self.model(old)?;
        let mut progress = old
            .progress
            .clone()
            .ended(&!&model.is_finite, Status::NotFinite)
            .ended(&model.is_flat, Status::Singular);
        let trials = number(&old.x, 0.0);
        let [is_accepted, is_within_tolerance, is_stalled] =
            [(); 3].map(|()| trials.not_equal(0.0));
        let Iterate { x, residuals, damping, last_promise: promise, .. } = old.clone();
        let first = Search {
            x,
            residuals,
            damping,
            promise,
            trials,
            is_accepted,
            is_within_tolerance,
            is_stalled,
        };
        let goes_on = |search: &Search| {
            progress.is_running()
                & !(&search.is_accepted | &search.is_within_tolerance | &search.is_stalled)
        };
        let search = iterate(goes_on, |search| self.trial(old, &model, search), &first)?;

        let [x, residuals] = chosen(
            &search.is_accepted,
            &[search.x, search.residuals],
            &[old.x.clone(), old.residuals.clone()],
        )?;
        progress.steps += search.is_accepted.cast(x.dtype());
        progress.evaluations += search.trials + 1.0;
        let blind_steps =
            search.promise.less_equal(&model.noise).select(&old.blind_steps + 1.0, 0.0);
        let is_stalled = search.is_stalled | blind_steps.greater(MAX_BLIND_STEPS);
        let seems_done = search.is_within_tolerance | (&is_stalled & &model.is_stationary);
        // Nearly parallel columns leave a direction that the damping hides, and that no column's cosine shows.
        let least_gain = model.least_gain(self.tolerance(&x));
        let gain = 1.0 - (&model.residual_norm / &old.lifted_at).square();
        let was_in_vain = old.lifted_at.is_finite() & gain.less_equal(&least_gain);
        let is_lifted = cond(
            &(&seems_done & !&was_in_vain & progress.is_running()),
            || model.has_hidden_gain(&old.residuals, &least_gain),
            || Ok(seems_done.zeros_like()),
        )?;
        let has_converged = (seems_done | (&is_stalled & was_in_vain)) & !&is_lifted;
        let progress = (progress
            .ended(&(has_converged | residuals.equal(0.0).all(..)), Status::Converged)
            .ended(&(is_stalled & !&is_lifted), Status::NoProgress))
        .limited(self.options.max_steps);
        Ok(Iterate {
            damping: is_lifted.select(lifted_damping(&x), search.damping),
            x,
            residuals,
            scales: model.scales,
            last_promise: is_lifted.select(f64::INFINITY, search.promise),
            blind_steps: is_lifted.select(0.0, blind_steps),
            lifted_at: is_lifted.select(model.residual_norm, &old.lifted_at),
            first_norm: old.first_norm.clone(),
            progress,
        })
    }
}
