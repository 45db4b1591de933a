//! Reading at indices, which count from the end if they are negative.

use luxel_core::internal::{counted, try_vec};

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Gather", 2..=2, gather),
    Operator::new("GatherElements", 2..=2, gather_elements),
    Operator::new("GatherND", 2..=2, gather_nd),
    Operator::new("Compress", 2..=2, compress).settings(&[1]),
    Operator::new("NonZero", 1..=1, |_| single(non_zero)),
    Operator::new("ReverseSequence", 2..=2, reverse_sequence),
];

/// Indices from the start of an axis. One that is out of range stays so, for a gather to refuse.
pub fn from_start(indices: &Tensor, len: usize) -> Tensor {
    let counts_back = indices.less(0.0) & indices.greater_equal(-(len as f64));
    counts_back.select(indices + len as f64, indices)
}

/// The row-major positions within `lens` of the tuples along the last axis of `indices`.
pub fn flat_positions(call: &Call, indices: &Tensor, lens: &[usize]) -> Result<Tensor> {
    let last = indices.rank() - 1;
    let mut positions = indices.zeros_shaped([indices.shape()[..last].iter().product()]);
    for (axis, &len) in lens.iter().enumerate() {
        // Looking each coordinate up refuses one that would spill into the next axis.
        let coordinates = from_start(&indices.at(last, axis).flatten_from(0), len);
        positions = positions * len as f64 + call.arange(len)?.gather(0, &coordinates)?;
    }
    Ok(positions)
}

fn gather(attributes: &mut Attributes) -> Kernel {
    let axis = attributes.int_or("axis", 0);
    single(move |call| {
        let (x, indices) = (call.value(0)?, call.integers(1)?);
        let axis = shapes::axis(axis, x.rank())?;
        let len = x.shape()[axis];
        let shape = [&x.shape()[..axis], indices.shape(), &x.shape()[axis + 1..]].concat();
        check_size(&shape)?;
        let is_one_constant = indices.is_constant() && indices.tensor.len() == 1;
        let only = is_one_constant.then(|| call.read_int(1)).transpose()?;
        let taken = match only.and_then(|index| shapes::position(index, len)) {
            Some(index) => x.tensor.slice(axis, index..=index),
            None => {
                x.tensor.index_select(axis, &from_start(&indices.tensor.flatten_from(0), len))?
            }
        };
        Ok(x.with(taken.reshape(shape)))
    })
}

/// Checks indices that pick single elements along an axis. They may cover only the start of each other axis.
pub fn check_element_indices(x: &Value, indices: &Value, axis: usize) -> Result<()> {
    let covers = |other: usize| other == axis || indices.shape()[other] <= x.shape()[other];
    let fits = indices.rank() == x.rank() && (0..x.rank()).all(covers);
    ensure!(fits, Shape, "indices of shape {:?} do not fit {x}", indices.shape());
    Ok(())
}

fn gather_elements(attributes: &mut Attributes) -> Kernel {
    let axis = attributes.int_or("axis", 0);
    single(move |call| {
        let (x, indices) = (call.value(0)?, call.integers(1)?);
        let axis = shapes::axis(axis, x.rank())?;
        check_element_indices(&x, &indices, axis)?;
        let shorter = (0..x.rank())
            .filter(|&other| other != axis && indices.shape()[other] < x.shape()[other]);
        let covered =
            shorter.fold(x.tensor.clone(), |x, other| x.slice(other, ..indices.shape()[other]));
        Ok(x.with(covered.gather(axis, &from_start(&indices.tensor, x.shape()[axis]))?))
    })
}

fn gather_nd(attributes: &mut Attributes) -> Kernel {
    let batch_axes = attributes.int_or("batch_dims", 0);
    single(move |call| {
        let (x, indices, batch_axes) =
            (call.value(0)?, call.integers(1)?, shapes::length(batch_axes)?);
        let misfit = || {
            let shape = indices.shape();
            let message = format!(
                "indices of shape {shape:?} do not fit {x} with {}",
                counted(batch_axes, "batch axis")
            );
            Error::new(ErrorKind::Shape, message)
        };
        let (&depth, tuples) = indices.shape().split_last().ok_or_else(misfit)?;
        let (batch, rest) = x.shape().split_at_checked(batch_axes).ok_or_else(misfit)?;
        let (indexed, slice) = rest.split_at_checked(depth).ok_or_else(misfit)?;
        let each = tuples.strip_prefix(batch).ok_or_else(misfit)?;
        let shape = [tuples, slice].concat();
        check_size(&shape)?;
        let [batch, each, places, width] =
            [batch, each, indexed, slice].map(|lens| lens.iter().product());
        let positions = flat_positions(call, &indices.tensor, indexed)?.reshape([batch, each, 1]);
        let slices = x.tensor.reshape([batch, places, width]);
        Ok(x.with(slices.gather(1, &positions.broadcast_to([batch, each, width]))?.reshape(shape)))
    })
}

/// The row-major positions at which a mask holds. Their number is a shape, so the mask cannot be traced.
fn true_positions(mask: &Tensor) -> Result<Vec<i64>> {
    let mask = mask.to_vec::<bool>()?;
    let mut positions = try_vec(mask.iter().filter(|&&holds| holds).count())?;
    positions.extend((0..).zip(mask).filter_map(|(index, holds)| holds.then_some(index)));
    Ok(positions)
}

fn compress(attributes: &mut Attributes) -> Kernel {
    let axis = attributes.int("axis");
    single(move |call| {
        let (x, mask) = (call.value(0)?, call.mask(1)?);
        shapes::unpack::<1>(mask.shape(), "a vector as the condition")?;
        let kept = Tensor::from(true_positions(&mask.tensor)?).moved(call.device)?;
        let (lines, axis) = match axis {
            Some(axis) => (x.tensor.clone(), shapes::axis(axis, x.rank())?),
            None => (x.tensor.flatten_from(0), 0),
        };
        check_size(&shapes::with_len(lines.shape(), axis, kept.len()))?;
        Ok(x.with(lines.index_select(axis, &kept)?))
    })
}

fn non_zero(call: &Call) -> Result<Value> {
    let x = call.value(0)?;
    let positions = true_positions(&x.tensor.cast(DType::Bool))?;
    let shape = [x.rank(), positions.len()];
    check_size(&shape)?;
    let along = |axis: usize| {
        let stride = x.shape()[axis + 1..].iter().product::<usize>() as i64;
        let len = x.shape()[axis] as i64;
        positions.iter().map(move |position| position / stride % len)
    };
    Ok(Value::integers(Tensor::from_vec((0..x.rank()).flat_map(along).collect(), shape)?))
}

fn reverse_sequence(attributes: &mut Attributes) -> Kernel {
    let time_axis = attributes.int_among("time_axis", &[0, 1]);
    let batch_axis = attributes.int_among("batch_axis", &[1, 0]);
    single(move |call| {
        let (x, lens) = (call.value(0)?, call.integers(1)?);
        let axes = shapes::axes(&[time_axis, batch_axis], x.rank())?;
        let (time_axis, batch_axis) = (axes[0], axes[1]);
        check_shape("lengths", lens.shape(), &[x.shape()[batch_axis]])?;
        let lens = lens.tensor.along(batch_axis, x.rank());
        let times = call.arange(x.shape()[time_axis])?.along(time_axis, x.rank());
        let sources = times.less(&lens).select(lens - 1.0 - &times, &times);
        Ok(x.with(x.tensor.gather(time_axis, &sources.broadcast_to(x.shape()))?))
    })
}
