//! The methods for a root, and their options.

use luxel_core::extend::ensure;
use luxel_core::{Result, Tensor};

use crate::krylov::Krylov;
use crate::vector::default_tolerance;

/// How a [`Root`](super::Root) is found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Method {
    /// Only Anderson acceleration has one.
    pub(super) history: Option<usize>,
    pub(super) krylov: Option<Krylov>,
    pub(super) max_steps: usize,
    tolerances: Option<[f64; 2]>,
}

impl Method {
    /// Newton's method with a backtracking line search, in at most 100 steps. It has converged when the step is
    /// within the tolerances.
    pub fn newton() -> Self {
        Self { history: None, krylov: None, max_steps: 100, tolerances: None }
    }

    /// Anderson's acceleration of the iteration x ← g(x), or x ← x + f(x), in at most 1,000 steps. It remembers so
    /// many of them; 5 is usual, and 0 is the plain iteration. It has converged when that iteration's step is
    /// within the tolerances. The derivatives use GMRES.
    pub fn anderson(history: usize) -> Self {
        Self {
            history: Some(history),
            krylov: Some(Krylov::gmres(30)),
            max_steps: 1000,
            tolerances: None,
        }
    }

    /// Solves the linear systems of Newton's steps and of the derivatives by this method, with no Jacobian matrix.
    pub fn krylov(self, method: Krylov) -> Self {
        Self { krylov: Some(method), ..self }
    }

    /// The defaults are a relative tolerance of 10⁻¹⁰, or 10⁻⁵ in `f32`, and an absolute one of zero.
    pub fn tolerances(self, relative: f64, absolute: f64) -> Self {
        Self { tolerances: Some([relative, absolute]), ..self }
    }

    /// Sets the most steps.
    pub fn max_steps(self, steps: usize) -> Self {
        Self { max_steps: steps, ..self }
    }

    pub(super) fn name(self) -> &'static str {
        if self.history.is_some() { "Anderson acceleration" } else { "Newton's method" }
    }

    /// The error that is allowed in numbers of this size.
    pub(super) fn allowed(self, size: &Tensor) -> Tensor {
        self.tolerances.map_or(0.0, |[_, absolute]| absolute) + self.relative_tolerance(size) * size
    }

    pub(super) fn relative_tolerance(self, like: &Tensor) -> f64 {
        self.tolerances.map_or(default_tolerance(like), |[relative, _]| relative)
    }

    pub(super) fn check(self) -> Result<()> {
        for tolerance in self.tolerances.into_iter().flatten() {
            ensure!(
                (0.0..f64::INFINITY).contains(&tolerance),
                Config,
                "a tolerance must be 0 or more, got {tolerance}"
            );
        }
        self.krylov.map_or(Ok(()), Krylov::check)
    }
}
