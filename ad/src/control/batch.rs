//! Loops under `vmap`.
//!
//! Where the members' work is small, it stays one member's, as a [`Scan`] over the members. Derivatives
//! are then taken for one member, and the compiler puts the members along the SIMD lanes. Otherwise the
//! body is batched, and masked if the members may take different numbers of steps.

use std::sync::Arc;

use luxel_compile::internal::suits_lanes;
use luxel_core::internal::{Feed, Recording, Scan, TensorInternals, Trips, Yield, export_style};
use luxel_core::{Result, Tensor};

use super::builder::{Input, ScanBuilder, apply_scan, values};
use crate::checked::{after, as_check};
use crate::rules::batch::{self, repeated};
use crate::rules::{call, flagged, interleaved};
use crate::vmap::{map_tree, or_repeated};

/// Fewer members would leave most of each vector empty.
const MIN_LANES: usize = 8;

/// A whole mapped function along the lanes, if it has a loop and suits them. An output that does not
/// vary is `None`.
pub fn along_lanes(
    member: &Recording,
    batches: &[Tensor],
    size: usize,
) -> Result<Option<Vec<Option<Tensor>>>> {
    if !member.operations().any(|operation| operation.op.scan().is_some()) {
        return Ok(None);
    }
    // A tile cannot call the host. So it gives the checks' inputs, and they run after it.
    let mut checks = Vec::new();
    let varying = |x: &[Tensor]| {
        let mut evidence = Vec::new();
        let y = member.forward(x.iter().cloned().map(Some), |operation, x| {
            let x: Vec<_> = x
                .iter()
                .zip(operation.inputs)
                .map(|(new, old)| new.as_ref().unwrap_or(old))
                .collect();
            let Some(check) = as_check(operation.op) else {
                return Ok(operation.op.apply(&x)?.into_iter().map(Some).collect());
            };
            checks.push((check.clone(), x.len()));
            evidence.extend(x.iter().copied().cloned());
            Ok([Some(x[0].ones_like())].into())
        })?;
        Ok(evidence.into_iter().chain(y.into_iter().flatten()).collect())
    };
    let Some(results) = over_members(varying, batches, &vec![true; batches.len()], size)? else {
        return Ok(None);
    };
    let (mut results, mut passed) = (results.into_iter(), Vec::new());
    for (check, len) in checks {
        let inputs: Vec<_> = results.by_ref().take(len).collect();
        let all = call::on_batches(&check, &Vec::from_iter(&inputs), vec![true; len], size)?;
        passed.push(all[0].all(..));
    }
    let mut results = results.map(|y| passed.iter().fold(y, |y, check| after(check, &y)));
    Ok(Some(
        member.varying_outputs().map(|varies| if varies { results.next() } else { None }).collect(),
    ))
}

fn over_members(
    f: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    x: &[Tensor],
    is_batched: &[bool],
    size: usize,
) -> Result<Option<Vec<Tensor>>> {
    if size < MIN_LANES || export_style().batches_loops {
        return Ok(None);
    }
    let mut builder = ScanBuilder::new();
    let input = |(x, &is_batched): (&Tensor, &bool)| {
        builder.input(if is_batched { Feed::Stepped } else { Feed::Invariant }, x).value
    };
    let inputs: Vec<_> = x.iter().zip(is_batched).map(input).collect();
    for y in f(&inputs)? {
        builder.output(Yield::Stacked, y);
    }
    let (members, arguments) = builder.build(Trips::Fixed(size), true)?;
    suits_lanes(&members)?.then(|| apply_scan(&Arc::new(members), &arguments)).transpose()
}

/// The batching rule. The batch is the first axis of the flagged arguments and of all results.
pub fn on_batches(
    scan: &Arc<Scan>,
    x: &[Tensor],
    is_batched: &[bool],
    size: usize,
) -> Result<Vec<Tensor>> {
    match over_members(|x| apply_scan(scan, x), x, is_batched, size)? {
        Some(results) => Ok(results),
        None => with_batched_body(scan, x, is_batched, size),
    }
}

/// A scan over members, as operations on the whole batch.
pub fn members_as_batch(members: &Scan, x: &[Tensor]) -> Result<Vec<Tensor>> {
    let Trips::Fixed(size) = members.trips else { unreachable!("the members are counted") };
    let body = &members.body;
    let is_batched: Vec<_> = members.feeds.iter().map(|&feed| feed == Feed::Stepped).collect();
    let [batches, shared] =
        [true, false].map(|flag| flagged(x, &is_batched, flag).cloned().collect::<Vec<_>>());
    let like: Vec<_> = batches.iter().map(|x| x.zeros_shaped(&x.shape()[1..])).collect();
    let member = Recording::trace(&like, |x| body.run(&interleaved(&is_batched, x, &shared)))?;
    let y = member.forward(batches.into_iter().map(Some), |operation, x| {
        // The usual rule would make this same scan again.
        let Some(scan) = operation.op.scan() else {
            return Ok(batch::results(operation, x, size)?.into_iter().map(Some).collect());
        };
        let is_batched: Vec<_> = x.iter().map(Option::is_some).collect();
        let x: Vec<_> = x
            .iter()
            .zip(operation.inputs)
            .map(|(all, one)| all.as_ref().unwrap_or(one).clone())
            .collect();
        Ok(with_batched_body(scan, &x, &is_batched, size)?.into_iter().map(Some).collect())
    })?;
    let result = |(y, &kind): (Tensor, &Yield)| if kind == Yield::Summed { y.sum(0) } else { y };
    Ok(or_repeated(y, member.outputs(), size)
        .into_iter()
        .zip(&members.yields)
        .map(result)
        .collect())
}

fn with_batched_body(
    scan: &Scan,
    x: &[Tensor],
    is_given: &[bool],
    size: usize,
) -> Result<Vec<Tensor>> {
    if size == 0 {
        return Ok(scan
            .result_specs()
            .iter()
            .map(|spec| repeated(&Tensor::like(spec), 0))
            .collect());
    }
    let [is_batched, varies] = scan.dependents(is_given);
    let argument = |i: usize| match scan.feeds[i] {
        Feed::Stepped if is_given[i] => x[i].swap_axes(0, 1),
        _ if is_batched[i] && !is_given[i] => repeated(&x[i], size),
        _ => x[i].clone(),
    };
    let mut arguments: Vec<_> = (0..x.len()).map(argument).collect();
    let is_masked = scan.trips.has_condition() && is_batched[0];
    let starts = is_masked.then(|| Starts::new(&arguments[0]));
    for ((argument, &feed), _) in
        arguments.iter_mut().zip(&scan.feeds).zip(&is_batched).filter(|(_, flag)| **flag)
    {
        if let (Some(starts), Feed::Invariant) = (&starts, feed) {
            *argument = masked(&starts.mask, argument, &starts.stand_in(argument)?);
        }
    }

    let mut builder = ScanBuilder::new();
    let inputs: Vec<_> =
        scan.feeds.iter().zip(&arguments).map(|(&feed, x)| builder.input(feed, x)).collect();
    let is_running = is_masked.then(|| holds_for_member(&inputs[0].value));
    let mut points = values(&inputs);
    if let (Some(starts), Some(is_running)) = (&starts, &is_running) {
        for (input, point) in inputs.iter().zip(&mut points) {
            *point = starts.safe_point(
                &mut builder,
                scan,
                input,
                &arguments[input.position],
                is_running,
            )?;
        }
    }
    let (member, y) = map_tree(|x| scan.body.run(x), &points, &is_batched, size)?;

    let mut positions = Vec::new();
    for (((all, one), &kind), &varies) in y.into_iter().zip(member).zip(&scan.yields).zip(&varies) {
        let y = all.unwrap_or_else(|| if varies { repeated(&one, size) } else { one });
        let y = match (&is_running, kind) {
            (Some(is_running), Yield::Carry(input)) => masked(is_running, &y, &inputs[input].value),
            (Some(is_running), _) => masked(is_running, &y, &y.zeros_like()),
            (None, _) => y,
        };
        positions.push(builder.output(kind, y));
    }
    let results = builder.apply_like(scan)?;
    let result = |((&position, &kind), &varies): ((&usize, &Yield), &bool)| match kind {
        _ if !varies => repeated(&results[position], size),
        Yield::Stacked => results[position].swap_axes(0, 1),
        Yield::Carry(_) | Yield::Summed => results[position].clone(),
    };
    Ok(positions.iter().zip(&scan.yields).zip(&varies).map(result).collect())
}

fn holds_for_member(condition: &Tensor) -> Tensor {
    if condition.rank() == 1 { condition.clone() } else { condition.flatten_from(1).any(1) }
}

fn masked(members: &Tensor, if_true: &Tensor, if_false: &Tensor) -> Tensor {
    members.along(0, if_true.rank()).select(if_true, if_false)
}

/// The members that take a first step.
///
/// A batched body also runs for members that have finished. There it could fail, or have a slope of NaN,
/// which a zero cotangent does not hide. So a finished member repeats its own last step, and one that
/// never starts repeats the first step of one that does.
struct Starts {
    mask: Tensor,
    /// The index of one that starts, as `[1]`.
    donor: Tensor,
}

impl Starts {
    fn new(condition: &Tensor) -> Self {
        let mask = holds_for_member(condition);
        Self { donor: mask.argmax(0).unsqueeze(0), mask }
    }

    fn stand_in(&self, batch: &Tensor) -> Result<Tensor> {
        Ok(batch.stop_gradient().index_select_trusted(0, &self.donor)?.broadcast_to(batch.shape()))
    }

    /// What the body gets for an input. A backward carry is a cotangent, which can do no harm.
    fn safe_point(
        &self,
        builder: &mut ScanBuilder,
        scan: &Scan,
        input: &Input,
        first: &Tensor,
        is_running: &Tensor,
    ) -> Result<Tensor> {
        let Feed::Carry { is_reversed: false, tag } = scan.feeds[input.position] else {
            return Ok(input.value.clone());
        };
        let is_once = scan.trips == Trips::AtMostOnce;
        let feed = if is_once {
            Feed::Invariant
        } else {
            Feed::Carry { is_reversed: false, tag: tag.derived("last", 0) }
        };
        let last = builder.input(feed, &self.stand_in(first)?);
        let point = masked(is_running, &input.value, &last.value.stop_gradient());
        if !is_once {
            builder.next(&last, point.stop_gradient());
        }
        Ok(point)
    }
}
