//! What a minimiser says about a run.

use std::fmt;

/// Where one call to a [`Minimiser`](super::Minimiser) has got to.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct MinimiserReport {
    /// Why it stopped. It is `None` in a callback, and after a `step` that another can follow.
    pub reason: Option<StopReason>,
    /// The loss at the current parameters.
    pub loss: f64,
    /// The Euclidean norm of its gradient in the parameters that are fitted.
    pub gradient_norm: f64,
    /// How many steps this call has taken.
    pub steps: usize,
    /// How often this call has computed the loss and its gradient.
    pub evaluations: usize,
}

/// Why a [`Minimiser`](super::Minimiser) stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// The gradient's norm is within the tolerance.
    Converged,
    /// The line search found no lower loss, even straight downhill. The loss is as low as rounding
    /// allows, or it has a kink or the edge of its domain here, or its gradient is wrong.
    NoProgress,
    /// The loss keeps falling steeply however long the step is. That step was not taken.
    Unbounded,
    /// The run took all the steps that it was allowed.
    MaxSteps,
    /// The callback asked to stop.
    Callback,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "the gradient is within the tolerance",
            Self::NoProgress => "the line search found no lower loss",
            Self::Unbounded => "the loss seems to have no lower bound",
            Self::MaxSteps => "the limit on steps was reached",
            Self::Callback => "the callback asked to stop",
        })
    }
}

impl fmt::Display for MinimiserReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reason, loss, gradient_norm, steps, evaluations } = self;
        write!(f, "loss {loss:.3e}, gradient norm {gradient_norm:.3e}, ")?;
        write!(f, "steps {steps}, evaluations {evaluations}")?;
        reason.map_or(Ok(()), |reason| write!(f, ": {reason}"))
    }
}
