//! A few fixed steps, written out in a trace. The compiler can then fold the times, and work across steps.

use luxel_core::{DType, Result, Tensor, Tree};
use luxel_device_utils::Transfer;

use crate::Solver;
use crate::equation::{Equation, Segment, Stride};

/// The fixed steps across an interval. One that is a whole number of steps but for rounding gets that number.
pub fn steps_across(solver: &Solver, length: f64) -> f64 {
    (length.abs() / solver.max_step_size * (1.0 - 1e-9)).ceil().max(f64::from(length != 0.0))
}

impl<Y: Tree, P: Tree> Equation<Y, P> {
    /// Whether there are at most so many steps, and nothing for a loop to decide or to refuse.
    pub fn can_unroll(&self, times: &[f64], dtype: DType, most: usize) -> bool {
        let solver = &self.solver;
        let steps: f64 = times.windows(2).map(|pair| steps_across(solver, pair[1] - pair[0])).sum();
        let tick = crate::solver::epsilon(dtype) * times[0].abs().max(times[times.len() - 1].abs());
        let is_fine =
            tick <= 1e-2 * solver.max_step_size.min((times[times.len() - 1] - times[0]).abs());
        self.is_plain()
            && !solver.is_adaptive
            && is_fine
            && steps <= most.min(solver.max_steps) as f64
    }

    /// The state at each time. `each` sees every step, with its polynomial if that is wanted.
    pub fn unrolled(
        &self,
        (y, p): (&Y, &P),
        times: &[f64],
        mut each: Option<&mut dyn FnMut(f64, Segment<Y>)>,
    ) -> Result<Vec<Y>> {
        let scalar = |value: f64| Tensor::from(value).to_device(&y.leaves()[0].device());
        let (mut point, mut states) =
            (self.point(&scalar(times[0])?, y, p, None)?.0, vec![y.clone()]);
        for pair in times.windows(2) {
            let steps = steps_across(&self.solver, pair[1] - pair[0]);
            let time = |step: f64| {
                if step < steps { pair[0] + (pair[1] - pair[0]) * step / steps } else { pair[1] }
            };
            for step in (0..steps as usize).map(|step| step as f64) {
                let stride =
                    Stride::new(scalar(time(step))?, scalar(time(step + 1.0) - time(step))?);
                let attempt = self.attempt(&point, p, &stride, each.is_some())?;
                point = attempt.to;
                if let Some(each) = &mut each {
                    each(time(step), attempt.segment);
                }
            }
            states.push(point.y.clone());
        }
        Ok(states)
    }
}
