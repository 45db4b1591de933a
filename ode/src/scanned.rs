//! Fixed steps as one scan, for an export. Its length is known, so a gradient's memory is too.

use luxel_ad::scan_steps;
use luxel_core::{DType, Result, Tensor, Tree};
use luxel_device_utils::Transfer;

use crate::equation::{Equation, Point, Stride};
use crate::unrolled::steps_across;

#[derive(Clone, Tree)]
struct Progress<Y> {
    point: Point<Y>,
    interval: Tensor,
    /// The steps that have been taken in the interval.
    taken: Tensor,
    states: Y,
}

impl<Y: Tree, P: Tree> Equation<Y, P> {
    /// The state at each time, along a new first axis, and the last state.
    pub fn scanned(&self, y: &Y, p: &P, times: &[f64]) -> Result<(Y, Y)> {
        let device = y.leaves()[0].device();
        // An interval of no length takes a step of none, which stores its state.
        let counts =
            times.windows(2).map(|pair| steps_across(&self.solver, pair[1] - pair[0]).max(1.0));
        let total = counts.clone().sum::<f64>() as usize;
        let (counts, times, zero) =
            (Tensor::from(Vec::from_iter(counts)), Tensor::from(times.to_vec()), Tensor::from(0.0))
                .to_device(&device)?;
        let first = Progress {
            point: self.point(&times.at(0, 0), y, p, None)?.0,
            interval: zero.cast(DType::I64),
            taken: zero,
            states: y.map_leaves(|leaf| leaf.broadcast_to([&[times.len()], leaf.shape()].concat())),
        };
        if total == 0 {
            return Ok((first.states, y.clone()));
        }
        let step = |Progress { point, interval, taken, states }: &Progress<Y>| {
            let span = times.dynamic_slice(0, interval, 2)?;
            let (start, end, count) =
                (span.at(0, 0), span.at(0, 1), counts.dynamic_slice(0, interval, 1)?.at(0, 0));
            let time = |step: &Tensor| {
                step.less(&count).select(&start + (&end - &start) * step / &count, &end)
            };
            let next = taken + 1.0;
            let point = self
                .attempt(point, p, &Stride::new(time(taken), time(&next) - time(taken)), false)?
                .to;
            let rows = states.leaves().into_iter().zip(point.y.leaves());
            let stored =
                rows.map(|(all, y)| all.update_slice(0, &(interval + 1.0), &y.unsqueeze(0)));
            let states = states.with_leaves(stored.collect::<Result<Vec<_>>>()?);
            let goes_on = next.less(&count);
            let (interval, taken) =
                (goes_on.select(interval, interval + 1.0), goes_on.select(&next, 0.0));
            Ok((Progress { point, interval, taken, states }, ()))
        };
        let (last, ()) = scan_steps(step, &first, total)?;
        Ok((last.states, last.point.y))
    }
}
