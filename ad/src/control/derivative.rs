//! A loop's forward derivative and its transpose. Each is one more loop, around that of the body.
//!
//! A carry may get a tangent, or a cotangent, only after some steps. So the body is traced again until
//! no more carries get one. The others keep `None`, since a zero would turn an infinite slope into NaN.
//!
//! A branch is traced once, since no later step reads its carries. Tracing it again would double the time
//! with each level of nesting.

use luxel_core::internal::{Feed, Recording, Scan, TensorInternals, Trips, Yield};
use luxel_core::{Result, Tensor, Tree};

use super::builder::{Input, ScanBuilder, values};
use crate::forward::{push_forward, record};
use crate::linear::transpose;
use crate::rules::{flagged, interleaved};

type Sparse = Vec<Option<Tensor>>;

fn picked(results: &[Tensor], positions: Vec<Option<usize>>) -> Sparse {
    positions.into_iter().map(|position| Some(results[position?].clone())).collect()
}

pub fn tangents(scan: &Scan, x: &[Tensor], dx: &[Option<Tensor>]) -> Result<Sparse> {
    let mut dx = dx.to_vec();
    loop {
        let mut builder = ScanBuilder::new();
        let inputs: Vec<_> =
            scan.feeds.iter().zip(x).map(|(&feed, x)| builder.input(feed, x)).collect();
        let tangent = |(&feed, dx): (&Feed, &Option<Tensor>)| {
            Some(builder.input(tangent_feed(feed), dx.as_ref()?))
        };
        let mut tangents: Vec<_> = scan.feeds.iter().zip(&dx).map(tangent).collect();

        let is_active: Vec<_> = dx.iter().map(Option::is_some).collect();
        let [active, fixed] = [true, false]
            .map(|flag| flagged(&values(&inputs), &is_active, flag).cloned().collect::<Vec<_>>());
        let body = |active: &Vec<Tensor>| scan.body.run(&interleaved(&is_active, active, &fixed));
        let (y, recording) = record(body, &active, Tree::leaves)?;
        let dy = push_forward(&recording, tangents.iter().flatten().map(|dx| dx.value.clone()))?;

        let mut is_complete = true;
        let mut positions = Vec::new();
        for ((&kind, y), dy) in scan.yields.iter().zip(y).zip(dy) {
            let Yield::Carry(input) = kind else {
                positions.push(dy.map(|dy| builder.output(kind, dy)));
                continue;
            };
            if dy.is_some() && dx[input].is_none() {
                let first = dx[input].insert(x[input].zeros_like());
                tangents[input] = Some(builder.input(tangent_feed(scan.feeds[input]), first));
                is_complete &= scan.trips == Trips::AtMostOnce;
            }
            let next_tangent = dy.unwrap_or_else(|| y.zeros_like());
            builder.next(&inputs[input], y);
            positions.push(tangents[input].as_ref().map(|carry| builder.next(carry, next_tangent)));
        }
        if positions.iter().all(Option::is_none) && is_complete {
            return Ok(picked(&[], positions));
        } else if is_complete {
            return Ok(picked(&builder.apply_like(scan)?, positions));
        }
    }
}

fn tangent_feed(feed: Feed) -> Feed {
    match feed {
        Feed::Carry { is_reversed, tag } => {
            Feed::Carry { is_reversed, tag: tag.derived("tangent", 0) }
        }
        Feed::Invariant | Feed::Stepped => feed,
    }
}

/// Invariants and sums swap roles, as do stepped inputs and stacks. A linear carry changes direction.
pub fn cotangents(
    scan: &Scan,
    x: &[Tensor],
    is_linear: &[bool],
    dy: &[Option<Tensor>],
) -> Result<Sparse> {
    let [is_linear, is_linear_result] = scan.dependents(is_linear);
    let mut dy: Sparse =
        dy.iter().zip(&is_linear_result).map(|(dy, &flag)| dy.clone().filter(|_| flag)).collect();
    loop {
        let mut builder = ScanBuilder::new();
        let primal = |((&feed, x), &is_linear): ((&Feed, &Tensor), &bool)| {
            (!is_linear).then(|| builder.input(feed, x))
        };
        let primals: Vec<_> = scan.feeds.iter().zip(x).zip(&is_linear).map(primal).collect();
        let seed = |(&kind, dy): (&Yield, &Option<Tensor>)| {
            Some(builder.input(transposed_yield(scan, kind), dy.as_ref()?))
        };
        let seeds: Vec<_> = scan.yields.iter().zip(&dy).map(seed).collect();
        let (y, dx) = transposed_body(scan, &primals, &seeds)?;

        let mut is_complete = true;
        let mut positions = vec![None; x.len()];
        for (output, (&kind, y)) in scan.yields.iter().zip(y).enumerate() {
            let Yield::Carry(input) = kind else { continue };
            match (&primals[input], &seeds[output], &dx[input]) {
                (Some(carry), ..) => _ = builder.next(carry, y),
                (None, Some(carry), dx) => {
                    let next = dx.clone().unwrap_or_else(|| y.zeros_like());
                    positions[input] = Some(builder.next(carry, next));
                }
                (None, None, Some(dx)) => {
                    let first = dy[output].insert(y.zeros_like());
                    let carry = builder.input(transposed_yield(scan, kind), first);
                    positions[input] = Some(builder.next(&carry, dx.clone()));
                    is_complete &= scan.trips == Trips::AtMostOnce;
                }
                (None, None, None) => {}
            }
        }
        for ((&feed, dx), position) in scan.feeds.iter().zip(dx).zip(&mut positions) {
            match (feed, dx) {
                (Feed::Invariant, Some(dx)) => *position = Some(builder.output(Yield::Summed, dx)),
                (Feed::Stepped, Some(dx)) => *position = Some(builder.output(Yield::Stacked, dx)),
                _ => {}
            }
        }
        if positions.iter().all(Option::is_none) && is_complete {
            return Ok(picked(&[], positions));
        } else if is_complete {
            return Ok(picked(&builder.apply_like(scan)?, positions));
        }
    }
}

/// How an output's cotangent enters the transposed body.
fn transposed_yield(scan: &Scan, kind: Yield) -> Feed {
    match kind {
        Yield::Summed => Feed::Invariant,
        Yield::Stacked => Feed::Stepped,
        Yield::Carry(input) => {
            let Feed::Carry { is_reversed, tag } = scan.feeds[input] else {
                unreachable!("it is a carry")
            };
            Feed::Carry { is_reversed: !is_reversed, tag: tag.derived("cotangent", 0) }
        }
    }
}

/// The body's outputs, of which only those that are not linear can be used, and its inputs' cotangents.
fn transposed_body(
    scan: &Scan,
    primals: &[Option<Input>],
    seeds: &[Option<Input>],
) -> Result<(Vec<Tensor>, Sparse)> {
    let body = &scan.body;
    let is_linear: Vec<_> = primals.iter().map(Option::is_none).collect();
    let is_seeded: Vec<_> = seeds.iter().map(Option::is_some).collect();
    let [primals, seeds] = [primals, seeds]
        .map(|inputs| inputs.iter().flatten().map(|x| x.value.clone()).collect::<Vec<_>>());
    let like: Vec<_> = flagged(&body.inputs, &is_linear, true)
        .map(|&id| Tensor::like(&body.graph.specs()[id]))
        .collect();
    let mut y = Vec::new();
    let linear = Recording::trace(&like, |dx| {
        y = body.run(&interleaved(&is_linear, dx, &primals))?;
        Ok(flagged(&y, &is_seeded, true).cloned().collect())
    })?;
    let mut dx = transpose(&linear, &seeds)?.into_iter();
    Ok((y, is_linear.iter().map(|&flag| if flag { dx.next().flatten() } else { None }).collect()))
}
