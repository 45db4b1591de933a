//! Nonlinear least squares.

mod covariance;
mod crossed;
mod damped;
mod envelope;
mod fit;
mod marquardt;
mod problem;
mod robust;

use std::fmt;
use std::sync::Arc;

pub use covariance::Covariance;
pub use damped::damped_least_squares;
use envelope::least_loss;
pub use fit::{Fitted, Report};
use luxel_ad::extend::{is_traced, require_values};
use luxel_ad::{cond, stop_gradient};
use luxel_compile::{Compiled, compile};
use luxel_core::{Result, Tensor, Tree};
use marquardt::{Iterate, Marquardt};
use problem::{Options, Problem};
pub use robust::Robust;

use crate::bounds::Bounds;
use crate::function::find_cause;
use crate::implicit::Implicit;
use crate::solution::{Solution, Status};
use crate::unknowns::with_unknowns;

/// A solution, and the norm of the gradient there.
type Ending = (Solution<Tensor>, Tensor);

/// It takes one step, or makes the first iterate.
type Step<C> = Compiled<(Option<Iterate>, C), (Iterate, Ending)>;

/// Fits parameters so that the squares of some residuals have their least sum, by the Levenberg-Marquardt method
/// with geodesic acceleration. The parameters `X` and the data `D` are any trees.
///
/// ```
/// use luxel_core::Tensor;
/// use luxel_solve::LeastSquares;
///
/// let decay = LeastSquares::new(|[size, rate]: &[Tensor; 2], (t, y): &(Tensor, Tensor)| Ok(size * (-rate * t).exp() - y));
/// let data = (Tensor::from([0.0, 1.0, 2.0, 3.0]), Tensor::from([8.1, 3.9, 2.0, 1.1]));
/// let fitted = decay.solve(&[1.0.into(), 1.0.into()], &data)?;
/// let [_, error] = decay.covariance(&fitted, &data)?.standard_errors;
/// assert!((fitted[1].item()? - 2_f64.ln()).abs() < error.item()?);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "curve_fit", alias = "LevenbergMarquardt")]
pub struct LeastSquares<X = Tensor, D = ()> {
    problem: Arc<Problem<X, D>>,
    whole: Compiled<(X, D), Ending>,
    step: Step<(X, D)>,
    covariance: Compiled<(X, D), Covariance<X>>,
}

impl<X: Tree + Send + Sync + 'static, D: Tree + Send + Sync + 'static> LeastSquares<X, D> {
    /// `residuals` gives a tensor of any shape, in the parameters' type. A fit refuses a difference of predictions
    /// and data in which a vector `[n]` and a column `[n, 1]` have broadcast to `[n, n]`.
    pub fn new(residuals: impl Fn(&X, &D) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        let options = Options {
            bounds: Bounds::new(),
            robust: None,
            tolerance: None,
            max_steps: 10_000,
            is_accelerated: true,
            is_noise_known: false,
        };
        Self::of(Problem { residuals: Arc::new(residuals), weights: None, options })
    }

    fn of(problem: Problem<X, D>) -> Self {
        let problem = Arc::new(problem);
        let [for_whole, for_step, for_covariance] = [(); 3].map(|()| problem.clone());
        let whole = move |context: &(X, D)| {
            let method = Marquardt::new(&for_whole, context)?;
            method.finish(&method.run()?)
        };
        let step = move |(old, context): &(Option<Iterate>, (X, D))| {
            let method = Marquardt::new(&for_step, context)?;
            let new = old.as_ref().map_or_else(|| method.first(), |old| method.step(old))?;
            Ok((new.clone(), method.finish(&new)?))
        };
        let covariance = compile(move |context| for_covariance.covariance(context));
        Self { problem, whole: compile(whole), step: compile(step), covariance }
    }

    fn with(&self, change: impl FnOnce(&mut Problem<X, D>)) -> Self {
        let mut problem = Problem::clone(&self.problem);
        change(&mut problem);
        Self::of(problem)
    }

    /// Multiplies each squared residual by a weight, which should be one over its variance. The weights come from the
    /// data, and broadcast to the residuals. None may be negative. One of zero leaves its residual out, even if
    /// that is NaN, provided that its slopes are finite.
    #[must_use]
    pub fn weights(self, weights: impl Fn(&D) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        self.with(|problem| problem.weights = Some(Arc::new(weights)))
    }

    /// Says that the weighted residuals have a variance of one, so that the [covariance](Self::covariance) does not
    /// estimate it. With a robust loss, it always does.
    #[must_use]
    #[doc(alias = "absolute_sigma")]
    pub fn known_noise(self) -> Self {
        self.with(|problem| problem.options.is_noise_known = true)
    }

    /// Keeps the parameters within bounds, which they may reach. A start outside them is moved onto them.
    #[must_use]
    pub fn bounds(self, bounds: Bounds) -> Self {
        self.with(|problem| problem.options.bounds = bounds)
    }

    /// Replaces the square of each weighted residual with a robust loss.
    #[must_use]
    pub fn robust(self, loss: Robust) -> Self {
        self.with(|problem| problem.options.robust = Some(loss))
    }

    /// Sets the relative change of the parameters or the residuals at which it has converged. The default is 10⁻¹⁰,
    /// or 10⁻⁵ in `f32`.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        self.with(|problem| problem.options.tolerance = Some(tolerance))
    }

    /// Sets the most steps. The default is 10,000.
    #[must_use]
    pub fn max_steps(self, steps: usize) -> Self {
        self.with(|problem| problem.options.max_steps = steps)
    }

    /// Takes plain Levenberg-Marquardt steps. That saves a second derivative in each, and usually needs more of them.
    #[must_use]
    pub fn without_acceleration(self) -> Self {
        self.with(|problem| problem.options.is_accelerated = false)
    }

    /// The parameters at the minimum that it reaches from `start`, whose frozen leaves and integers stay as they are.
    ///
    /// # Errors
    ///
    /// Those of the residuals, an impossible option, and one of kind `NotFinite` unless it converges. A derivative
    /// gives that too if the data determine the parameters too weakly, or not at all.
    pub fn solve(&self, start: &X, data: &D) -> Result<X> {
        let context = (start.clone(), data.clone());
        let (solution, _) = self.whole.call(&stop_gradient(&context))?;
        find_cause(&solution, &self.problem.function(), &context)?;
        let implicit = Implicit::dense(self.problem.stationarity());
        with_unknowns(start, &implicit.strict(&solution, &context, "the least-squares fit")?)
    }

    /// Like [`solve`](Self::solve), but a failure is a status, which under `vmap` harms no other member.
    ///
    /// # Errors
    ///
    /// Those of the residuals, and an impossible option.
    pub fn fit(&self, start: &X, data: &D) -> Result<Fitted<X>> {
        let context = (start.clone(), data.clone());
        self.fit_from(self.whole.call(&stop_gradient(&context))?, &context)
    }

    /// Like [`fit`](Self::fit), but after each step it shows the report and the parameters to `should_stop`, and
    /// stops if that gives `true`.
    ///
    /// # Errors
    ///
    /// Those of [`fit`](Self::fit) and of the callback. It needs values, so it cannot be compiled or mapped.
    pub fn fit_until(
        &self,
        start: &X,
        data: &D,
        mut should_stop: impl FnMut(&Report, &X) -> Result<bool>,
    ) -> Result<Fitted<X>> {
        let context = (start.clone(), data.clone());
        require_values(&context, "fit_until needs values for its callback; use fit")?;
        let (fixed, mut last) = (stop_gradient(&context), None);
        loop {
            let (iterate, mut ending) = self.step.call(&(last, fixed.clone()))?;
            let fit = self.fit_from(ending.clone(), &fixed)?;
            let report = fit.report()?;
            let stops =
                report.steps > 0 && should_stop(&Report { reason: None, ..report }, &fit.params)?;
            if stops && report.reason.is_none() {
                ending.0.status = ending.0.status.full_like(Status::Callback.code());
            }
            if stops || report.reason.is_some() {
                return self.fit_from(ending, &context);
            }
            last = Some(iterate);
        }
    }

    fn fit_from(&self, (solution, gradient_norm): Ending, context: &(X, D)) -> Result<Fitted<X>> {
        let x = Implicit::dense(self.problem.stationarity()).lenient(&solution, context)?;
        let mut least = 0.5 * solution.residual_norm.square();
        if is_traced(context) {
            // The loss of a failed fit takes the parameters' undefined derivatives.
            let total = x.sum(..);
            let known = || Ok(&least + (&total - total.stop_gradient()));
            least = cond(
                &solution.is_ok(),
                || least_loss(self.problem.function(), &x, context),
                known,
            )?;
        }
        let Solution { status, steps, evaluations, .. } = solution;
        Ok(Fitted {
            params: with_unknowns(&context.0, &x)?,
            status,
            loss: least,
            gradient_norm,
            steps,
            evaluations,
        })
    }

    /// The covariance of fitted parameters, s² (JᵀJ)⁻¹, with their standard errors and what the data leave open.
    /// The variance s² is estimated from the residuals, unless the [noise is known](Self::known_noise). It does not
    /// look at the bounds.
    ///
    /// # Errors
    ///
    /// Those of the residuals.
    pub fn covariance(&self, fitted: &X, data: &D) -> Result<Covariance<X>> {
        self.covariance.call(&(fitted.clone(), data.clone()))
    }
}

impl<X, D> fmt::Debug for LeastSquares<X, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LeastSquares")
            .field("options", &self.problem.options)
            .finish_non_exhaustive()
    }
}
