//! How many steps a loop takes.

use crate::error::{Error, ErrorKind, NumericalFault, Result};
use crate::wording::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Trips {
    Fixed(usize),
    /// It goes on while any element of its first carry is not zero.
    While(Limits),
    /// One step if any element of its first carry is not zero, and otherwise none.
    AtMostOnce,
    /// As many as an earlier `While` took. That count is its last input.
    Counted,
}

/// What stops a loop that does not end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct Limits {
    pub steps: usize,
    /// The steps that other loops have taken already, where checkpoints make several of one.
    pub taken: usize,
    /// The most that it may stack for a backward pass.
    pub tape_bytes: usize,
}

impl Trips {
    /// Whether the first carry decides if there is another step.
    pub fn has_condition(self) -> bool {
        matches!(self, Self::While(_) | Self::AtMostOnce)
    }
}

impl Limits {
    /// Refuses a step after `done` others, if each stacks so many bytes.
    #[inline]
    pub(crate) fn admit(self, done: usize, step_bytes: usize) -> Result<()> {
        if self.taken + done < self.steps && step_bytes.saturating_mul(done + 1) <= self.tape_bytes
        {
            return Ok(());
        }
        Err(self.refusal(self.taken + done))
    }

    /// The steps that `admit` allows.
    #[cfg(feature = "cuda")]
    pub(crate) fn admitted(self, step_bytes: usize) -> usize {
        let fitting = self.tape_bytes.checked_div(step_bytes).unwrap_or(usize::MAX);
        self.steps.saturating_sub(self.taken).min(fitting)
    }

    #[cold]
    fn refusal(self, done: usize) -> Error {
        if done >= self.steps {
            let message = format!(
                "while_loop: the condition still holds after {}; if the loop does end, raise LoopOptions::max_steps",
                counted(done, "step")
            );
            return Error::numerical(NumericalFault::StepLimit, message);
        }
        tape_too_long("while_loop", done)
    }
}

/// Refuses joined tapes of so many bytes, after `done` steps of the loop that joins them.
pub(crate) fn admit_joined(done: usize, bytes: usize, limit: usize) -> Result<()> {
    if bytes <= limit { Ok(()) } else { Err(tape_too_long("scan", done)) }
}

#[cold]
fn tape_too_long(name: &str, done: usize) -> Error {
    let message = format!(
        "{name}: after {}, the values kept for the gradient exceed their limit; use LoopOptions::checkpoints, or raise the while_loop's max_tape_bytes",
        counted(done, "step")
    );
    Error::new(ErrorKind::Memory, message)
}
