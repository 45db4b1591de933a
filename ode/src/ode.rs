//! An equation, ready to be solved.

use std::fmt;
use std::sync::Arc;

use luxel_core::extend::{ensure, has_values, is_exporting, is_traced};
use luxel_core::{DType, Result, Tensor, Tree};
use luxel_device_utils::Transfer;

use crate::adjoint::Adjoint;
use crate::checks::{check_state, check_times, unpadded};
use crate::equation::Equation;
use crate::integrator::Integrator;
use crate::mass::Mass;
use crate::solver::Gradients;
use crate::start::{Options, Request};
use crate::stops::Stops;
use crate::{Event, OdeSolution, Solver, Trajectory};

/// The equation y' = f(t, y, p), with its [`Solver`].
///
/// The state `Y` is any tree of floats of one type, and the parameters `P` are any tree. A solve is
/// compiled when it is first run, so make an equation once and solve it often. Clones share that.
///
/// ```
/// use luxel_core::Tensor;
/// use luxel_ode::{Ode, Rk4, Solver};
///
/// let spring = |_t: &Tensor, (x, v): &(Tensor, Tensor), k: &Tensor| Ok((v.clone(), -k * x));
/// let ode = Ode::new(Solver::fixed(Rk4, 0.01), spring);
/// let (x, _) = ode.solve(&(1.0.into(), 0.0.into()), &4.0.into(), &[0.0, 0.5, 1.0])?;
/// assert_eq!(x.shape(), [3]);
/// assert!((x.at(0, 2).item()? - 2_f64.cos()).abs() < 1e-8);
/// # Ok::<(), luxel_core::Error>(())
/// ```
pub struct Ode<Y = Tensor, P = ()> {
    integrator: Arc<Integrator<Y, P>>,
    adjoint: Arc<Adjoint<Y, P>>,
}

impl<Y: Tree + Send + Sync + 'static, P: Tree + Send + Sync + 'static> Ode<Y, P> {
    /// `f` gets the time as a scalar of the state's type, the state and the parameters. Like any
    /// compiled function it reads its captures once, so whatever changes or is differentiated belongs
    /// among the parameters.
    pub fn new(
        solver: Solver,
        f: impl Fn(&Tensor, &Y, &P) -> Result<Y> + Send + Sync + 'static,
    ) -> Self {
        Self::of(Equation::new(solver, Arc::new(f)))
    }

    fn of(equation: Equation<Y, P>) -> Self {
        let integrator = Integrator::new(equation);
        Self { adjoint: Adjoint::new(&integrator), integrator }
    }

    fn with(&self, change: impl FnOnce(&mut Equation<Y, P>)) -> Self {
        let mut equation = Equation::clone(&self.integrator.equation);
        change(&mut equation);
        Self::of(equation)
    }

    /// The same equation with another solver.
    #[must_use]
    pub fn with_solver(&self, solver: Solver) -> Self {
        self.with(|equation| equation.solver = solver)
    }

    /// Ends a step at each of these times, where the vector field may change abruptly.
    ///
    /// They come from the parameters, so they can be learnt and differ by member. They are one float or a
    /// vector, in any order. Those outside the span, and NaN, are ignored.
    #[must_use]
    #[doc(alias = "tstops")]
    pub fn stops(self, times: impl Fn(&P) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        self.with(|equation| equation.stops.push(Stops { times: Arc::new(times), jump: None }))
    }

    /// Like [`stops`](Self::stops), and goes on from the state that `jump` gives. That gets the stop's index
    /// among these times, as an `i64` scalar, with the state and the parameters.
    ///
    /// A chosen time at a jump gets the state before it. So a jump at the first time is made, and one at the
    /// last is not.
    ///
    /// ```
    /// # use luxel_core::Tensor;
    /// # use luxel_ode::{Ode, Solver, Tsit5};
    /// let dosed = Ode::new(Solver::adaptive(Tsit5), |_, c: &Tensor, _: &[Tensor; 2]| Ok(-c))
    ///     .jumps(|[times, _]| Ok(times.clone()), |i, c, [_, doses]| Ok(c + doses.dynamic_slice(0, i, 1)?.sum(..)));
    /// let c = dosed.solve_final(&0.0.into(), &[[0.0, 1.0].into(), [5.0, 3.0].into()], [0.0, 2.0])?;
    /// assert!((c.item()? - 5.0 / 2_f64.exp() - 3.0 / 1_f64.exp()).abs() < 1e-5);
    /// # Ok::<(), luxel_core::Error>(())
    /// ```
    #[must_use]
    #[doc(alias = "doses")]
    pub fn jumps(
        self,
        times: impl Fn(&P) -> Result<Tensor> + Send + Sync + 'static,
        jump: impl Fn(&Tensor, &Y, &P) -> Result<Y> + Send + Sync + 'static,
    ) -> Self {
        self.with(|equation| {
            equation.stops.push(Stops { times: Arc::new(times), jump: Some(Arc::new(jump)) })
        })
    }

    /// Adds an event. Those that happen at the same time jump in the order in which they were added.
    #[must_use]
    pub fn event(self, event: Event<Y, P>) -> Self {
        self.with(|equation| equation.events.push(event))
    }

    /// Makes the equation M y' = f(t, y, p), for a constant M over the [flat](Tree::to_flat) state. It is a
    /// square matrix, or a vector for its diagonal. The method must take one, as `Rodas4` does.
    ///
    /// If M is singular, some equations are algebraic, and must have index 1. At the start and after each
    /// jump, the parts of the state that M does not see are then moved to meet them.
    #[must_use]
    #[doc(alias = "DAE")]
    pub fn mass(self, matrix: &Tensor) -> Self {
        self.with(|equation| equation.mass = Some(Mass::new(matrix).map(Arc::new)))
    }

    /// The states at these times, stacked along a new first axis. `y` is the state at the first
    /// time. The times may rise or fall.
    ///
    /// # Errors
    ///
    /// Those of `f`, an impossible option, a state that is not floats of one type, and times that are
    /// not finite and in order. A solve that blows up or reaches its limit of steps gives an error of
    /// kind `NotFinite` with the member, the time and the step size, unless it is
    /// [unrolled](Solver::unroll_limit) into a compiled function, where the result is not finite instead.
    pub fn solve(&self, y: &Y, p: &P, times: &[f64]) -> Result<Y> {
        if let Some(states) = self.fixed_steps(y, p, times, false)? {
            return Ok(states);
        }
        // Each number of times needs a plan, unless this is part of a larger one.
        let is_alone = times.len() > 2 && has_values(&(y.clone(), p.clone()));
        let mut padded = times.to_vec();
        padded.resize(
            if is_alone { times.len().next_power_of_two() } else { times.len() },
            times[times.len() - 1],
        );
        let states = self.states(&self.request(y, p, &padded.into())?, false)?;
        Ok(states.map_leaves(|leaf| leaf.slice(0, ..times.len())))
    }

    /// The state at the end of a span, from `y` at its start.
    ///
    /// # Errors
    ///
    /// Those of [`solve`](Self::solve).
    pub fn solve_final(&self, y: &Y, p: &P, span: [f64; 2]) -> Result<Y> {
        match self.fixed_steps(y, p, &span, true)? {
            Some(state) => Ok(state),
            None => self.states(&self.request(y, p, &span.into())?, true),
        }
    }

    /// Like [`solve`](Self::solve), for a vector of times that may be differentiated, and differ by member.
    ///
    /// Pad a short one with NaN, or by repeating its last time. The state there is the last one.
    ///
    /// # Errors
    ///
    /// Those of [`solve`](Self::solve).
    pub fn solve_at(&self, y: &Y, p: &P, times: &Tensor) -> Result<Y> {
        self.states(&self.request_at(y, p, times)?, false)
    }

    /// Like [`solve_at`](Self::solve_at), with how the solve ended and what it cost. A failure is a status, so
    /// under `vmap` the other members and their derivatives are not harmed.
    ///
    /// # Errors
    ///
    /// Those of `f`, an impossible option, and a state that is not floats of one type.
    pub fn solution(&self, y: &Y, p: &P, times: &Tensor) -> Result<OdeSolution<Y>> {
        let mut request = self.request_at(y, p, times)?;
        request.options.reports = true;
        self.integrator.solve(&request)
    }

    /// The solution over a span, for times that are chosen later. It keeps every step, and gradients
    /// go through them.
    ///
    /// # Errors
    ///
    /// Those of [`solve`](Self::solve), and adaptive steps under `compile` or `vmap`.
    pub fn trajectory(&self, y: &Y, p: &P, span: [f64; 2]) -> Result<Trajectory<Y>> {
        self.check(y).and(check_times(&span))?;
        self.integrator.trajectory(self.request(y, p, &span.into())?, span)
    }

    fn request(&self, y: &Y, p: &P, times: &Tensor) -> Result<Request<Y, P>> {
        let times = times.to_device(&y.leaves()[0].device())?;
        Ok(Request { y: y.clone(), p: p.clone(), times, options: Options::default() })
    }

    fn request_at(&self, y: &Y, p: &P, times: &Tensor) -> Result<Request<Y, P>> {
        let mut request = self.request(y, p, &unpadded(times, &self.check(y)?)?)?;
        request.options.are_times_rounded = times.dtype() == DType::F32;
        Ok(request)
    }

    /// The result for fixed steps in a trace, which need none of the general loop's control.
    fn fixed_steps(&self, y: &Y, p: &P, times: &[f64], is_final: bool) -> Result<Option<Y>> {
        let (dtype, equation) = (self.check(y)?.dtype(), &self.integrator.equation);
        check_times(times)?;
        let solver = &equation.solver;
        let most = if is_exporting() { usize::MAX } else { solver.unroll_limit };
        let is_worthwhile = solver.gradients == Gradients::Steps
            && !solver.is_eager
            && !has_values(&(y.clone(), p.clone()))
            && equation.can_unroll(times, dtype, most);
        if !is_worthwhile {
            return Ok(None);
        } else if is_exporting() {
            let (all, last) = equation.scanned(y, p, times)?;
            return Ok(Some(if is_final { last } else { all }));
        }
        // Stacking would move a batch off the first axis, where the compiler follows it.
        let mut states = equation.unrolled((y, p), times, None)?;
        if is_final { Ok(states.pop()) } else { Y::stack_trees(&states).map(Some) }
    }

    /// All the states, or only the last.
    fn states(&self, request: &Request<Y, P>, is_final: bool) -> Result<Y> {
        let equation = &self.integrator.equation;
        if equation.solver.gradients == Gradients::Adjoint
            && equation.is_plain()
            && is_traced(request)
        {
            let states = self.adjoint.solve(&request.y, &request.p, &request.times)?;
            return Ok(if is_final { states.map_leaves(|leaf| leaf.at(0, 1)) } else { states });
        }
        let solution = self.integrator.solve(request)?;
        solution
            .checked(if is_final { &solution.state } else { &solution.states }, &equation.solver)
    }

    /// Gives the state's first leaf.
    fn check(&self, y: &Y) -> Result<Tensor> {
        let Equation { solver, mass, .. } = &*self.integrator.equation;
        solver.check()?;
        if let Some(mass) = mass {
            let (size, len) = (mass.clone()?.size(), y.element_count());
            ensure!(
                size == len,
                Shape,
                "the mass matrix has the size {size}, but the state has the size {len}"
            );
            ensure!(
                solver.stepper.takes_mass(),
                Config,
                "the method takes no mass matrix; use Rodas4"
            );
        }
        check_state(y)
    }
}

impl<Y, P> Clone for Ode<Y, P> {
    fn clone(&self) -> Self {
        Self { integrator: self.integrator.clone(), adjoint: self.adjoint.clone() }
    }
}

impl<Y, P> fmt::Debug for Ode<Y, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ode")
            .field("solver", &self.integrator.equation.solver)
            .finish_non_exhaustive()
    }
}
