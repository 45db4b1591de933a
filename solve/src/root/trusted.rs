//! Decides when a short Newton step is enough to show a root. It is not beside a pole, or after a runaway.

use luxel_core::{Tensor, Tree};

use crate::vector::epsilon;

/// A step away from a pole of any order leaves more than 1/e of the residual.
const SLOW_FALL: f64 = 1.0 / 3.0;

/// An unknown that has grown by this factor may have landed anywhere, so its residual fell by chance.
const RUNAWAY_GROWTH: f64 = 100.0;

/// The limits within which an iterate needs no probes.
#[derive(Clone, Tree)]
pub struct Trusted {
    /// For each equation.
    residual: Tensor,
    /// For each unknown.
    size: Tensor,
}

impl Trusted {
    pub fn new(start: &Tensor, residual: &Tensor) -> Self {
        Self {
            residual: epsilon(start).powf(0.25) * residual.abs(),
            size: RUNAWAY_GROWTH * start.abs().at_least(1.0),
        }
    }

    /// A slow fall lowers the bar as much as the residual, and so counts for nothing.
    pub fn after_step(&self, before: &Tensor, after: &Tensor) -> Self {
        let share = (after / before).abs();
        let is_slow = share.greater(SLOW_FALL) & share.less(1.0);
        Self { residual: is_slow.select(share, 1.0) * &self.residual, size: self.size.clone() }
    }

    /// Which equations need probes.
    pub fn doubts(&self, x: &Tensor, residual: &Tensor) -> Tensor {
        residual.abs().greater(&self.residual) | x.abs().greater(&self.size).any(..)
    }
}
