//! Chandrupatla's method (1997), which interpolates where that is safe and otherwise bisects.

use std::fmt;
use std::sync::Arc;

use luxel_ad::stop_gradient;
use luxel_compile::{Compiled, compile};
use luxel_core::extend::{check_alike, ensure};
use luxel_core::{DType, Result, Tensor, Tree, stack};

use crate::function::{Function, Shared, find_cause, iterate, value_or_nan};
use crate::implicit::Implicit;
use crate::solution::{Progress, Solution, Status};
use crate::vector::{chosen, epsilon};

/// Twice the bisections that lead from the widest interval of `f64` to the narrowest.
const MAX_STEPS: usize = 4200;

/// The equation f(x, p) = 0 for one number x, between two at which f has opposite signs.
///
/// It needs no start and no tolerance: it closes in on the change of sign until rounding stops it.
///
/// ```
/// use luxel_core::Tensor;
///
/// let lambert = luxel_solve::Bracket::new(|w: &Tensor, z: &Tensor| Ok(w * w.exp() - z));
/// let omega = lambert.solve(&[0.0.into(), 5.0.into()], &1.0.into())?;
/// assert!((omega.item()? - 0.567_143_290_409_783_8).abs() < 1e-15);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "brent", alias = "bisect")]
pub struct Bracket<P = ()> {
    solver: Compiled<([Tensor; 2], P), Solution<Tensor>>,
    implicit: Implicit<P>,
}

impl<P: Tree + Send + Sync + 'static> Bracket<P> {
    /// `f` takes a scalar and gives one.
    pub fn new(f: impl Fn(&Tensor, &P) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        let f: Function<P> = Arc::new(move |x, p| {
            let y = f(x, p)?;
            check_alike(("the unknown", x), ("the function's result", &y)).and(Ok(y))
        });
        Self {
            implicit: Implicit::dense(f.clone()),
            solver: compile(move |(ends, p)| solve(&f, ends, p)),
        }
    }

    /// A root between two scalars, in either order. Use `vmap` for many.
    ///
    /// # Errors
    ///
    /// Those of the function, ends that are not scalars of one float type, and one of kind `NotFinite` if the sign
    /// does not change, or does so at a pole.
    pub fn solve(&self, ends: &[Tensor; 2], p: &P) -> Result<Tensor> {
        let solution = self.solver.call(&stop_gradient(&(ends.clone(), p.clone())))?;
        find_cause(&solution, &self.implicit.equation, p)?;
        self.implicit.strict(&solution, p, "the bracketing method")
    }

    /// Like [`solve`](Self::solve), but a failure is a status, which under `vmap` harms no other member.
    ///
    /// # Errors
    ///
    /// Those of the function, and ends that are not scalars of one float type.
    pub fn solution(&self, ends: &[Tensor; 2], p: &P) -> Result<Solution<Tensor>> {
        let solution = self.solver.call(&stop_gradient(&(ends.clone(), p.clone())))?;
        Ok(Solution { value: self.implicit.lenient(&solution, p)?, ..solution })
    }
}

impl<P> fmt::Debug for Bracket<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bracket").finish_non_exhaustive()
    }
}

#[derive(Clone, Tree)]
struct Point {
    x: Tensor,
    y: Tensor,
}

#[derive(Clone, Tree)]
struct Iterate {
    latest: Point,
    opposite: Point,
    /// How far from the latest point towards the opposite one the next lies.
    share: Tensor,
    progress: Progress,
}

fn better(a: &Point, b: &Point) -> Result<Point> {
    chosen(&(a.y.abs().less(b.y.abs()) | a.y.is_nan()), a, b)
}

/// By inverse quadratic interpolation, if that is monotonic between `a` and `b`.
fn next_share([a, b, c]: [&Point; 3]) -> Tensor {
    let (along, up) = ((&a.x - &b.x) / (&c.x - &b.x), (&a.y - &b.y) / (&c.y - &b.y));
    let is_monotonic = up.square().less(&along) & (1.0 - up).square().less(1.0 - along);
    let weight =
        |own: &Point, other: &Point| &a.y / (&own.y - &a.y) * (&other.y / (&own.y - &other.y));
    is_monotonic.select(weight(b, c) + (&c.x - &a.x) / (&b.x - &a.x) * weight(c, b), 0.5)
}

fn solve<P: Shared>(f: &Function<P>, ends: &[Tensor; 2], p: &P) -> Result<Solution<Tensor>> {
    let (shape, dtype) = (ends[0].shape(), ends[0].dtype());
    ensure!(
        shape.is_empty() && dtype.is_float(),
        Shape,
        "a bracket's ends must be scalar floats, got {dtype} {shape:?}; use vmap for many"
    );
    ensure!(!dtype.is_half(), DType, "a bracket's ends must be f32 or f64, got {dtype}");
    check_alike(("one end", &ends[0]), ("the other", &ends[1]))?;
    let least = if dtype == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    let at = |x: Tensor| Result::<_>::Ok(Point { y: value_or_nan(f, &x, p)?, x });
    let (latest, opposite) = (at(ends[0].clone())?, at(ends[1].clone())?);
    let lowest = latest.y.abs().minimum(opposite.y.abs());

    let step = |old: &Iterate| {
        let new = at(&old.latest.x + &old.share * (&old.opposite.x - &old.latest.x))?;
        let is_on_same_side = new.y.sign().equal(old.latest.y.sign());
        let [dropped, opposite] = chosen(
            &is_on_same_side,
            &[old.latest.clone(), old.opposite.clone()],
            &[old.opposite.clone(), old.latest.clone()],
        )?;
        let best = better(&new, &opposite)?;
        let margin = (epsilon(&new.x) * best.x.abs() + least) / (&opposite.x - &new.x).abs();
        let is_closed = margin.greater_equal(0.5) | best.y.equal(0.0);
        let is_pole = best.y.abs().greater(&lowest) & new.y.abs().greater(dropped.y.abs());
        let mut progress = old.progress.clone();
        progress.steps += 1.0;
        progress.evaluations += 1.0;
        let progress = (progress.ended(&new.y.is_nan(), Status::NotFinite))
            .ended(&(&is_closed & is_pole), Status::NoProgress)
            .ended(&is_closed, Status::Converged)
            .limited(MAX_STEPS);
        let share = next_share([&new, &opposite, &dropped]).clamp(&margin, 1.0 - &margin);
        Ok(Iterate { latest: new, opposite, share, progress })
    };
    // An infinite value at an end is as good as any other of its sign.
    let sides = latest.y.sign() * opposite.y.sign();
    let mut progress =
        Progress::new(&stack(ends, 0), &sides).ended(&sides.greater(0.0), Status::NoSignChange);
    progress.evaluations += 1.0;
    let first = Iterate { share: sides.full_like(0.5), latest, opposite, progress };
    let last = iterate(|it| it.progress.is_running(), step, &first)?;
    let best = better(&last.latest, &last.opposite)?;
    Ok(last.progress.solution(best.x, best.y.abs()))
}
