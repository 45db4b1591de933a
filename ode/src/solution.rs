//! What a solve gives, and the errors for how it may end.

use luxel_ad::extend::checked;
use luxel_core::{DType, Error, ErrorKind, NumericalFault, Result, Tensor, Tree};

use crate::Solver;
use crate::equation::chosen;
use crate::walk::{Course, Walk};

/// How a solve has ended. In a tensor, it is its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OdeStatus {
    /// It has reached its last time.
    Finished = 0,
    /// An event has ended it.
    Event = 1,
    /// It needs more than [`max_steps`](Solver::max_steps).
    MaxSteps = 2,
    /// The step no longer moves the time, as near a blow-up.
    StepTooSmall = 3,
    /// The state or the field is not finite after a fixed step or a jump.
    BlownUp = 4,
    /// The first state is not finite.
    StateNotFinite = 5,
    /// The vector field is not finite at the start.
    FieldNotFinite = 6,
    /// An event has happened again with no time between, as when a ball has come to rest.
    EventsAccumulate = 7,
    /// No state nearby meets the algebraic equations.
    Inconsistent = 8,
    /// The times are not finite and in order.
    TimesOutOfOrder = 9,
    /// The field depends on a time that is too large for `f32`.
    TimeTooCoarse = 10,
}

impl OdeStatus {
    const ALL: [Self; 11] = [
        Self::Finished,
        Self::Event,
        Self::MaxSteps,
        Self::StepTooSmall,
        Self::BlownUp,
        Self::StateNotFinite,
        Self::FieldNotFinite,
        Self::EventsAccumulate,
        Self::Inconsistent,
        Self::TimesOutOfOrder,
        Self::TimeTooCoarse,
    ];

    /// Its number, to compare a tensor of statuses with.
    pub fn code(self) -> f64 {
        f64::from(self as u8)
    }

    pub(crate) fn of(code: f64) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|status| status.code() == code);
        known
            .ok_or_else(|| Error::new(ErrorKind::Index, format!("{code} is not a solver's status")))
    }

    pub(crate) fn is_ok(codes: &Tensor) -> Tensor {
        codes.less_equal(Self::Event.code())
    }

    /// `cause` is the error of the last step that was tried, if it had one.
    pub(crate) fn error(self, [t, h]: [f64; 2], solver: &Solver, cause: Option<Error>) -> Error {
        use NumericalFault::{NotFinite, Singular, StepLimit, StepTooSmall};
        let failure = |fault, what: &str, h: f64, advice: &str| {
            Error::numerical(
                fault,
                format!("the solver {what} at t = {t:?}, with a step size of {h:.3e}; {advice}"),
            )
        };
        let at_start = |part: &str| {
            Error::numerical(
                NotFinite,
                format!("the {part} is not finite at the start, t = {t}, before any step"),
            )
        };
        let largest = solver.max_step_size;
        match (self, cause) {
            (Self::MaxSteps, _) => {
                let advice =
                    "raise max_steps, loosen the steps, or use Rodas4 if the problem is stiff";
                failure(
                    StepLimit,
                    &format!("reached its step limit of {}", solver.max_steps),
                    h,
                    advice,
                )
            }
            (Self::StepTooSmall, _) if !solver.is_adaptive || t + largest == t => {
                let advice =
                    "the step is lost in the rounding of t, so count time from nearer zero";
                failure(StepTooSmall, "cannot go on", largest, advice)
            }
            (Self::StepTooSmall, Some(cause)) => {
                failure(StepTooSmall, "cannot go on", h, &cause.to_string()).with_source(cause)
            }
            (Self::StepTooSmall, None) => {
                failure(StepTooSmall, "cannot go on", h, "the solution may blow up there")
            }
            (Self::BlownUp, Some(cause)) => {
                let fault = cause.numerical_fault().unwrap_or(NotFinite);
                failure(fault, "blew up", h, &cause.to_string()).with_source(cause)
            }
            (Self::StateNotFinite, _) => at_start("state"),
            (Self::FieldNotFinite, _) => at_start("vector field"),
            (Self::EventsAccumulate, _) => {
                let advice = "Ode::solution gives the state at which they come to rest";
                failure(StepTooSmall, "met events that accumulate", h, advice)
            }
            (Self::Inconsistent, _) => {
                let advice = "start nearer to one, and check that the equations have index 1";
                failure(Singular, "found no state that meets the algebraic equations", h, advice)
            }
            (Self::TimesOutOfOrder, _) => Error::new(
                ErrorKind::Config,
                "the times must be finite and all rise or all fall, with NaN only as padding at the end",
            ),
            (Self::TimeTooCoarse, _) => {
                let advice =
                    "the vector field gets it in f32, so count time from nearer zero, or use f64";
                failure(StepTooSmall, "cannot resolve the time", h, advice)
            }
            (Self::BlownUp | Self::Finished | Self::Event, _) => {
                failure(NotFinite, "blew up", h, "the state is no longer finite")
            }
        }
    }
}

/// What [`Ode::solution`](crate::Ode::solution) gives. Under `vmap`, each tensor has a row for each member.
#[derive(Clone, Debug, Tree)]
#[non_exhaustive]
pub struct OdeSolution<Y> {
    /// The state at each time, along a new first axis. After a terminal event it stays as it is, and after
    /// a failure it is NaN.
    pub states: Y,
    /// The time at which the solve ended, in `f64`.
    pub time: Tensor,
    /// The state at that time, also after a failure.
    pub state: Y,
    /// The [number](OdeStatus::code) of an [`OdeStatus`], as `i64` like all below.
    pub status: Tensor,
    /// The index of the event that happened last, or −1.
    pub event: Tensor,
    /// The steps that were accepted.
    pub steps: Tensor,
    /// The steps that were tried and found too long.
    pub rejected_steps: Tensor,
    /// How often the method called the vector field, counting a Jacobian as once.
    pub evaluations: Tensor,
    step_size: Tensor,
}

impl<Y: Tree> OdeSolution<Y> {
    /// `at_end` is the state at the last time.
    pub(crate) fn new<P>(states: Y, at_end: &Y, walk: &Walk<Y>, course: &Course<P>) -> Self {
        let (has_finished, sign) = (walk.progress.status.equal(0.0), &course.sign);
        let (progress, whole) = (&walk.progress, |x: &Tensor| x.cast(DType::I64));
        let event =
            walk.watch.as_ref().map_or_else(|| sign.full_like(-1.0), |watch| watch.latest.clone());
        Self {
            states,
            time: has_finished.select(&course.end, &walk.t),
            state: chosen(&has_finished, at_end, &walk.point.y),
            status: whole(&progress.status),
            event: whole(&event),
            steps: whole(&progress.steps),
            rejected_steps: whole(&progress.rejections),
            evaluations: whole(&progress.evaluations),
            step_size: (sign * &progress.controller.size).stop_gradient(),
        }
    }

    /// Zeros in the form that a solve from this state to these times gives.
    pub(crate) fn zeros(y: &Y, times: &Tensor) -> Self {
        let (time, state) = (times.at(0, 0).zeros_like(), y.map_leaves(Tensor::zeros_like));
        let states =
            state.map_leaves(|leaf| leaf.broadcast_to([times.shape(), leaf.shape()].concat()));
        let [status, event, steps, rejected_steps, evaluations] =
            [(); 5].map(|()| time.cast(DType::I64));
        Self {
            states,
            step_size: time.clone(),
            time,
            state,
            status,
            event,
            steps,
            rejected_steps,
            evaluations,
        }
    }

    /// Whether the solve has finished, or been ended by an event.
    pub fn is_ok(&self) -> Tensor {
        OdeStatus::is_ok(&self.status)
    }

    /// The status of each member, or the only one.
    ///
    /// # Errors
    ///
    /// If the solution has no values yet.
    pub fn statuses(&self) -> Result<Vec<OdeStatus>> {
        self.status.to_vec::<i64>()?.into_iter().map(|code| OdeStatus::of(code as f64)).collect()
    }

    /// A part of it, or the error of its status.
    pub(crate) fn checked(&self, part: &Y, solver: &Solver) -> Result<Y> {
        let (solver, details) =
            (solver.clone(), [&self.status, &self.time, &self.step_size].map(Tensor::clone));
        checked(part, &self.is_ok(), &details, move |[status, t, h]| {
            Ok(OdeStatus::of(status.item()?)?.error([t.item()?, h.item()?], &solver, None))
        })
    }
}
