//! How an iteration ends, and the errors for that.

use std::fmt;

use luxel_ad::extend::checked;
use luxel_core::{DType, Error, ErrorKind, NumericalFault, Result, Tensor, Tree};

use crate::vector::{is_finite, number};

/// How a solve has ended. In a tensor, it is its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// It has met its tolerance, or come as near as rounding allows.
    Converged = 0,
    /// It has taken all the steps that it was allowed.
    MaxSteps = 1,
    /// No step helps, although this is no solution. There may be none nearby, or the function may have a jump or
    /// noise here, or a wrong derivative.
    NoProgress = 2,
    /// The matrix or the Jacobian is singular.
    Singular = 3,
    /// The start, or the function or its derivative, is NaN or infinite.
    NotFinite = 4,
    /// The conjugate gradient method has met a matrix that is not positive definite.
    Indefinite = 5,
    /// The function has the same sign at both ends of the bracket.
    NoSignChange = 6,
    /// The callback has asked to stop.
    Callback = 7,
    /// The function of a linear system does not give zero for zero.
    NotLinear = 8,
}

impl Status {
    const ALL: [Self; 9] = [
        Self::Converged,
        Self::MaxSteps,
        Self::NoProgress,
        Self::Singular,
        Self::NotFinite,
        Self::Indefinite,
        Self::NoSignChange,
        Self::Callback,
        Self::NotLinear,
    ];

    /// Its number, to compare a tensor of statuses with.
    pub fn code(self) -> f64 {
        f64::from(self as u8)
    }

    pub(crate) fn of(code: f64) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|status| status.code() == code);
        known.ok_or_else(|| {
            Error::new(ErrorKind::Index, format!("{code} is the number of no status"))
        })
    }

    pub(crate) fn each(codes: &Tensor) -> Result<Vec<Self>> {
        codes.to_vec::<i64>()?.into_iter().map(|code| Self::of(code as f64)).collect()
    }

    fn fault(self) -> NumericalFault {
        match self {
            Self::MaxSteps | Self::Callback => NumericalFault::StepLimit,
            Self::NoProgress => NumericalFault::StepTooSmall,
            Self::Singular | Self::NoSignChange | Self::NotLinear => NumericalFault::Singular,
            Self::Indefinite => NumericalFault::Indefinite,
            Self::NotFinite | Self::Converged => NumericalFault::NotFinite,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "it has converged",
            Self::MaxSteps => "the limit on steps was reached",
            Self::NoProgress => "no step helps, although this is no solution",
            Self::Singular => "the matrix or the Jacobian is singular",
            Self::NotFinite => "the start, or the function or its derivative, is not finite",
            Self::Indefinite => "the matrix is not positive definite",
            Self::NoSignChange => "the function has the same sign at both ends",
            Self::Callback => "the callback asked to stop",
            Self::NotLinear => "the function is not linear, since it does not give zero for zero",
        })
    }
}

/// What a solver's `solution` gives. Under `vmap`, each tensor has a row for each member.
#[derive(Clone, Debug, Tree)]
#[non_exhaustive]
pub struct Solution<X> {
    /// The solution, or after a failure the last iterate, whose derivatives are NaN.
    pub value: X,
    /// The [number](Status::code) of a [`Status`], as `i64`.
    pub status: Tensor,
    /// The Euclidean norm of what is left of the equations. It has no derivative.
    pub residual_norm: Tensor,
    /// The steps that were taken, as `i64`.
    pub steps: Tensor,
    /// How often the iteration called the function, counting a Jacobian as once, as `i64`.
    pub evaluations: Tensor,
}

impl<X> Solution<X> {
    /// Whether it has converged.
    pub fn is_ok(&self) -> Tensor {
        self.status.equal(Status::Converged.code())
    }

    /// The status of each member, or the only one.
    ///
    /// # Errors
    ///
    /// If the solution has no values yet.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        Status::each(&self.status)
    }
}

impl Solution<Tensor> {
    pub(crate) fn with_value<X>(self, value: X) -> Solution<X> {
        let Self { status, residual_norm, steps, evaluations, .. } = self;
        Solution { value, status, residual_norm, steps, evaluations }
    }

    /// A vector that stands for the value, or the error of the status. `solver` begins the message.
    pub(crate) fn checked(&self, value: &Tensor, solver: &'static str) -> Result<Tensor> {
        let details = [&self.status, &self.steps, &self.residual_norm].map(Tensor::clone);
        checked(value, &self.is_ok(), &details, move |[status, steps, residual]| {
            let (status, steps, residual) =
                (Status::of(status.item()?)?, steps.item()?, residual.item()?);
            let message = format!(
                "{solver} failed at step {steps}, with a residual of {residual:.3e}: {status}"
            );
            Ok(Error::numerical(status.fault(), message))
        })
    }
}

/// The counts and the status of an iteration. They have the unknowns' type, and so stay inside formulas.
#[derive(Clone, Tree)]
pub struct Progress {
    status: Tensor,
    pub steps: Tensor,
    pub evaluations: Tensor,
}

const RUNNING: f64 = -1.0;

impl Progress {
    /// After the first evaluation, which gave this residual at `x`.
    pub fn new(x: &Tensor, residual: &Tensor) -> Self {
        let [status, steps, evaluations] = [RUNNING, 0.0, 1.0].map(|value| number(x, value));
        (Self { status, steps, evaluations }
            .ended(&!(is_finite(x) & is_finite(residual)), Status::NotFinite))
        .ended(&residual.equal(0.0).all(..), Status::Converged)
    }

    pub fn is_running(&self) -> Tensor {
        self.status.equal(RUNNING)
    }

    /// Sets the status where a condition holds, unless there is one already.
    pub fn ended(self, holds: &Tensor, status: Status) -> Self {
        Self { status: (holds & self.is_running()).select(status.code(), &self.status), ..self }
    }

    pub fn limited(self, max_steps: usize) -> Self {
        let is_spent = self.steps.greater_equal(max_steps as f64);
        self.ended(&is_spent, Status::MaxSteps)
    }

    pub fn solution(&self, value: Tensor, residual_norm: Tensor) -> Solution<Tensor> {
        let [status, steps, evaluations] =
            [&self.status, &self.steps, &self.evaluations].map(|x| x.cast(DType::I64));
        Solution { value, status, residual_norm, steps, evaluations }
    }
}
