//! One quasi-Newton step.

use luxel_core::internal::FloatType;
use luxel_core::{ErrorKind, Result, Tree};

use super::StopReason;
use super::curvature::{Curvature, Proposal};
use super::line_search::{Found, Sample, search};
use super::pair::Pair;
use super::problem::{Point, with_vector};
use super::vector::{add_scaled, difference, dot, scaled, unit};

/// Steps from a point, and learns the curvature on the way. Gives the new point, or the reason why
/// there is none.
pub fn iterate<P: Tree>(
    from: &Point<P>,
    curvature: &mut Curvature,
    mut evaluate: impl FnMut(P) -> Result<Point<P>>,
) -> Result<Result<Point<P>, StopReason>> {
    let found = match curvature.propose(&from.gradient)? {
        Some(proposal) => search_along(from, &proposal, &mut evaluate)?.ok(),
        None => None,
    };
    let (length, to) = match found {
        Some(found) => found,
        None => {
            let proposal = curvature.propose_downhill(&from.gradient)?;
            match search_along(from, &proposal, &mut evaluate)? {
                // H is given up only now that it is to blame, so a run that ends keeps it.
                Ok(found) => curvature.restart(from.x.len()).map(|()| found)?,
                Err(reason) => return Ok(Err(reason)),
            }
        }
    };
    let (s, y) = (&difference(&to.x, &from.x), &difference(&to.gradient, &from.gradient));
    // The step is −length · Hg, so H⁻¹s needs no inverse.
    let pair = Pair { s, y, met: dot(y, s), expected: -length * dot(s, &from.gradient) };
    curvature.learn(&pair, from.loss - to.loss)?;
    Ok(Ok(to))
}

fn search_along<P: Tree>(
    from: &Point<P>,
    Proposal { direction, length }: &Proposal,
    evaluate: &mut impl FnMut(P) -> Result<Point<P>>,
) -> Result<Found<Point<P>>> {
    // The slope along a direction as large as the gradient could overflow or vanish.
    let unit = unit(direction);
    let direction = &scaled(unit.recip(), direction);
    let sample = |length, point: &Point<P>| Sample {
        length,
        loss: point.loss,
        slope: dot(&point.gradient, direction),
    };
    let round = |loss| FloatType::of(from.loss_type).map_or(loss, |float| float.rounded(loss));
    let found = search(sample(0.0, from), length * unit, round, |length| {
        let mut x = from.x.clone();
        add_scaled(&mut x, length, direction);
        match evaluate(with_vector(&from.ps, &x)?) {
            Ok(point) => Ok((sample(length, &point), point.is_finite().then_some(point))),
            Err(error) if error.kind() == ErrorKind::NotFinite => {
                Ok((Sample { length, loss: f64::NAN, slope: f64::NAN }, None))
            }
            Err(error) => Err(error),
        }
    })?;
    Ok(found.map(|(length, point)| (length / unit, point)))
}
