//! A solution as a function of time.

use luxel_core::{Result, Tree, ensure};

use crate::integrator::{Integrator, Shared, interpolate};
use crate::stepper::Leaves;
use crate::walk::Walk;

/// The solution that [`Ode::trajectory`](crate::Ode::trajectory) gives, at any time of its span.
#[derive(Clone, Debug)]
pub struct Trajectory<Y> {
    times: Vec<f64>,
    states: Vec<Y>,
    dense: Vec<Vec<Leaves>>,
    attempts: usize,
}

impl<Y: Tree> Trajectory<Y> {
    /// The state at a time, from the method's interpolant. It is differentiable like the solve.
    ///
    /// # Errors
    ///
    /// If the time is outside the span.
    pub fn at(&self, time: f64) -> Result<Y> {
        let (first, last) = (self.times[0], self.times[self.times.len() - 1]);
        ensure!(
            (first.min(last)..=first.max(last)).contains(&time),
            Index,
            "t = {time} is outside the solution's span, from {first} to {last}"
        );
        let step =
            self.times.partition_point(|&t| if last < first { t >= time } else { t <= time }) - 1;
        let (start, state) = (self.times[step], &self.states[step]);
        if time == start {
            return Ok(state.clone());
        }
        Ok(interpolate(state, &self.dense[step], (time - start) / (self.times[step + 1] - start)))
    }

    /// The first time, and that at the end of each step.
    pub fn times(&self) -> &[f64] {
        &self.times
    }

    /// How many steps were tried and found too long.
    pub fn rejected_steps(&self) -> usize {
        self.attempts - self.dense.len()
    }
}

pub fn trajectory<Y: Shared, P: Shared>(
    integrator: &Integrator<Y, P>,
    y: &Y,
    p: &P,
    span: [f64; 2],
) -> Result<Trajectory<Y>> {
    let (mut walk, mut point) = Walk::begin(integrator, y, p, &span)?;
    walk.is_dense = true;
    let (mut times, mut states, mut dense) = (Vec::new(), vec![y.clone()], Vec::new());
    while !walk.is_done() {
        let (stride, stepped) = walk.advance(&point, p)?;
        times.push(stride.t);
        states.push(stepped.to.y.clone());
        dense.push(stepped.dense);
        point = stepped.to;
    }
    times.push(span[1]);
    Ok(Trajectory { times, states, dense, attempts: walk.attempts })
}
