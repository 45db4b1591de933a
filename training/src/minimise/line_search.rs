//! The strong Wolfe line search (Nocedal and Wright, Numerical Optimization, algorithms 3.5 and 3.6).

use luxel_core::Result;

use super::StopReason;

/// c₁: the share of the decrease that the first slope promises, which a step must achieve.
const DECREASE: f64 = 1e-4;

/// c₂: the share of the first slope that may remain after a step.
const FLATNESS: f64 = 0.9;

/// A step that is too short grows by this factor, up to 10¹⁸ times in all.
const GROWTH: f64 = 4.0;
const MAX_GROWTHS: usize = 30;

const MAX_ZOOMS: usize = 25;

/// How near to either end of a bracket a trial may be, as a share of its width.
const MARGIN: f64 = 0.1;

/// The loss and its derivative, at a distance along the line.
#[derive(Clone, Copy)]
pub struct Sample {
    pub length: f64,
    pub loss: f64,
    pub slope: f64,
}

/// A step's length and the point that it reaches, or the reason why there is none.
pub type Found<T> = Result<(f64, T), StopReason>;

/// Finds a step that meets the strong Wolfe conditions or, failing that, one that lowers the loss
/// enough. `probe` gives the sample at a length, and the point there if all of it is finite.
/// `round` rounds to the precision of the loss.
pub fn search<T>(
    start: Sample,
    mut length: f64,
    round: impl Fn(f64) -> f64,
    mut probe: impl FnMut(f64) -> Result<(Sample, Option<T>)>,
) -> Result<Found<T>> {
    if !(start.slope < 0.0 && start.slope.is_finite() && length.is_finite()) {
        return Ok(Err(StopReason::NoProgress));
    }
    // `low` is the best sample so far. Once there is a `high`, a good step lies between the two.
    let (mut low, mut best, mut high) = (start, None, None::<Sample>);
    let (mut growths, mut zooms) = (0, 0);
    while growths <= MAX_GROWTHS && zooms <= MAX_ZOOMS {
        let (trial, point) = probe(length)?;
        // Rounding lets the gradient lead on where the loss can no longer show a decrease.
        let enough = round(start.loss + DECREASE * length * start.slope).min(low.loss);
        match point.filter(|_| trial.loss <= enough) {
            None => high = Some(trial),
            Some(point) if trial.slope.abs() <= -FLATNESS * start.slope => {
                return Ok(Ok((length, point)));
            }
            Some(point) => {
                let towards_high = high.map_or(1.0, |high| high.length - low.length);
                if trial.slope * towards_high > 0.0 {
                    high = Some(low);
                }
                (low, best) = (trial, Some(point));
            }
        }
        match high.map(|high| between(low, high)) {
            None => (length, growths) = (GROWTH * length, growths + 1),
            Some(Some(inside)) => (length, zooms) = (inside, zooms + 1),
            Some(None) => break,
        }
    }
    Ok(match best.filter(|_| low.loss < start.loss) {
        None => Err(StopReason::NoProgress),
        Some(_) if high.is_none_or(|high| high.loss == f64::NEG_INFINITY) => {
            Err(StopReason::Unbounded)
        }
        Some(point) => Ok((low.length, point)),
    })
}

/// The next length to try within a bracket, if one is worth trying.
fn between(low: Sample, high: Sample) -> Option<f64> {
    let width = high.length - low.length;
    let share = if high.loss.is_finite() && high.slope.is_finite() {
        let share = cubic_minimum(low.slope * width, high.slope * width, high.loss - low.loss);
        if share.is_finite() { share.clamp(MARGIN, 1.0 - MARGIN) } else { 0.5 }
    } else if low.length == 0.0 {
        1.0 / GROWTH
    } else if width.abs() > low.length / GROWTH {
        0.5
    } else {
        // Going right up to the edge of the loss's domain would leave the next step no room.
        return None;
    };
    Some(low.length + share * width).filter(|&length| length != low.length && length != high.length)
}

/// The minimum of the cubic with these slopes at 0 and 1, and this rise between (equation 3.59).
fn cubic_minimum(first: f64, last: f64, rise: f64) -> f64 {
    let d1 = first + last - 3.0 * rise;
    let d2 = (d1 * d1 - first * last).sqrt();
    1.0 - (last + d2 - d1) / (last - first + 2.0 * d2)
}
