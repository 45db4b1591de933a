//! Roots and fixed points.

mod anderson;
mod bracket;
mod linearised;
mod method;
mod newton;
mod plateau;
mod probes;
mod runaway;
mod trusted;
mod vanishing;

use std::fmt;
use std::sync::Arc;

pub use bracket::Bracket;
use luxel_ad::stop_gradient;
use luxel_compile::{Compiled, compile};
use luxel_core::{Result, Tensor, Tree};
pub use method::Method;

use crate::function::{Function, find_cause, on_unknowns, value_or_nan};
use crate::implicit::Implicit;
use crate::krylov::Operator;
use crate::solution::{Solution, Status};
use crate::unknowns::{to_unknowns, with_unknowns};

/// The equations f(x, p) = 0, or g(x, p) = x. The unknowns `X` and the parameters `P` are any trees.
///
/// ```
/// use luxel_core::Tensor;
/// use luxel_solve::{Method, Root};
///
/// let kepler = Root::fixed_point(Method::anderson(5), |e: &Tensor, mean: &Tensor| Ok(mean + 0.3 * e.sin()));
/// let e = kepler.solve(&0.0.into(), &1.0.into())?.item()?;
/// assert!((e - 0.3 * e.sin() - 1.0).abs() < 1e-9);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Root<X = Tensor, P = ()> {
    method: Method,
    solver: Compiled<(X, P), Solution<Tensor>>,
    implicit: Implicit<(X, P)>,
}

impl<X: Tree + Send + Sync + 'static, P: Tree + Send + Sync + 'static> Root<X, P> {
    /// For the x at which `f` is zero. Its result is shaped like x.
    pub fn new(method: Method, f: impl Fn(&X, &P) -> Result<X> + Send + Sync + 'static) -> Self {
        Self::of(method, on_unknowns(f), false)
    }

    /// For the x that `g` leaves as it is.
    pub fn fixed_point(
        method: Method,
        g: impl Fn(&X, &P) -> Result<X> + Send + Sync + 'static,
    ) -> Self {
        let g = on_unknowns(g);
        Self::of(method, Arc::new(move |x, context| Ok(g(x, context)? - x)), true)
    }

    fn of(method: Method, f: Function<(X, P)>, is_fixed_point: bool) -> Self {
        let implicit = match method.krylov {
            None => Implicit::dense(f.clone()),
            Some(krylov) => {
                let jacobian = Operator::of_jacobian(krylov, &f);
                let inverse = move |x: &Tensor, context: &(X, P), side: &Tensor, _| {
                    jacobian.inverse(side, &(x.clone(), context.clone()))
                };
                Implicit { equation: f.clone(), inverse: Arc::new(inverse) }
            }
        };
        let solver = compile(move |context: &(X, P)| {
            method.check()?;
            let start = to_unknowns(&context.0)?;
            let residual = value_or_nan(&f, &start, context)?;
            let first = [&start, &residual];
            let mut solution = match method.history {
                Some(history) => anderson::solve(method, history, &f, first, context),
                None => newton::solve(method, &f, first, context),
            }?;
            if is_fixed_point {
                let is_lost = runaway::hides_its_step(&f, &solution, first, context)?;
                solution.status = is_lost.select(Status::NoProgress.code(), &solution.status);
            }
            Ok(solution)
        });
        Self { method, solver, implicit }
    }

    /// The solution that the method reaches from `start`, whose frozen leaves and integers stay as they are.
    ///
    /// # Errors
    ///
    /// Those of the function, an impossible option, and one of kind `NotFinite` unless it converges. A derivative
    /// gives that too where the Jacobian is singular.
    pub fn solve(&self, start: &X, p: &P) -> Result<X> {
        let context = (start.clone(), p.clone());
        let solution = self.solver.call(&stop_gradient(&context))?;
        find_cause(&solution, &self.implicit.equation, &context)?;
        with_unknowns(start, &self.implicit.strict(&solution, &context, self.method.name())?)
    }

    /// Like [`solve`](Self::solve), but a failure is a status, which under `vmap` harms no other member.
    ///
    /// # Errors
    ///
    /// Those of the function, and an impossible option.
    pub fn solution(&self, start: &X, p: &P) -> Result<Solution<X>> {
        let context = (start.clone(), p.clone());
        let solution = self.solver.call(&stop_gradient(&context))?;
        let value = with_unknowns(start, &self.implicit.lenient(&solution, &context)?)?;
        Ok(solution.with_value(value))
    }
}

impl<X, P> fmt::Debug for Root<X, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Root").field("method", &self.method).finish_non_exhaustive()
    }
}
