//! Writing at indices. Where they repeat, the updates are reduced, or the last one stays.

use luxel_core::concat;

use super::gather::{check_element_indices, flat_positions, from_start};
use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Scatter", 3..=3, scatter_elements),
    Operator::new("ScatterElements", 3..=3, scatter_elements),
    Operator::new("ScatterND", 3..=3, scatter_nd),
];

#[derive(Clone, Copy)]
pub enum Reduction {
    Replace,
    Add,
    Other(fn(&Tensor, &Tensor) -> Tensor),
}

fn reduction(attributes: &mut Attributes) -> Reduction {
    let choices = [
        ("none", Reduction::Replace),
        ("add", Reduction::Add),
        ("mul", Reduction::Other(|a, b| a * b)),
        ("max", Reduction::Other(|a, b| a.maximum(b))),
        ("min", Reduction::Other(|a, b| a.minimum(b))),
    ];
    attributes.choice("reduction", &choices)
}

fn target(call: &Call, reduction: Reduction) -> Result<Value> {
    if matches!(reduction, Reduction::Replace) { call.value(0) } else { call.numbers(0) }
}

fn scatter_elements(attributes: &mut Attributes) -> Kernel {
    let (axis, reduction) = (attributes.int_or("axis", 0), reduction(attributes));
    single(move |call| {
        let (x, indices) = (target(call, reduction)?, call.integers(1)?);
        let updates = call.like(2, &x)?;
        let axis = shapes::axis(axis, x.rank())?;
        check_element_indices(&x, &indices, axis)?;
        check_shape("updates", updates.shape(), indices.shape())?;
        let mut positions = indices.tensor.zeros_like();
        for (other, &len) in x.shape().iter().enumerate() {
            let coordinates = if other == axis {
                let given = from_start(&indices.tensor.flatten_from(0), len);
                call.arange(len)?.gather(0, &given)?.reshape(indices.shape())
            } else {
                call.arange(indices.shape()[other])?.along(other, x.rank())
            };
            positions = positions * len as f64 + coordinates;
        }
        let column = |x: &Tensor| x.reshape([x.len(), 1]);
        let y = scatter_rows(
            &column(&x.tensor),
            &positions.flatten_from(0),
            &column(&updates),
            reduction,
        )?;
        Ok(x.rounding(y.reshape(x.shape())))
    })
}

fn scatter_nd(attributes: &mut Attributes) -> Kernel {
    let reduction = reduction(attributes);
    single(move |call| {
        let (x, indices) = (target(call, reduction)?, call.integers(1)?);
        let updates = call.like(2, &x)?;
        let misfit = || {
            let message = format!("indices of shape {:?} do not fit {x}", indices.shape());
            Error::new(ErrorKind::Shape, message)
        };
        let (&depth, tuples) = indices.shape().split_last().ok_or_else(misfit)?;
        let (indexed, slice) = x.shape().split_at_checked(depth).ok_or_else(misfit)?;
        check_shape("updates", updates.shape(), &[tuples, slice].concat())?;
        let positions = flat_positions(call, &indices.tensor, indexed)?;
        let [places, count, width] = [indexed, tuples, slice].map(|lens| lens.iter().product());
        let (rows, updates) = (x.tensor.reshape([places, width]), updates.reshape([count, width]));
        Ok(x.rounding(scatter_rows(&rows, &positions, &updates, reduction)?.reshape(x.shape())))
    })
}

/// Puts each row of `updates` into the row of `x` at its position.
pub fn scatter_rows(
    x: &Tensor,
    positions: &Tensor,
    updates: &Tensor,
    reduction: Reduction,
) -> Result<Tensor> {
    if updates.is_empty() {
        return Ok(x.clone());
    } else if let Reduction::Add = reduction {
        return x.scatter_add(0, &positions.unsqueeze(1).broadcast_to(updates.shape()), updates);
    }
    check_size(x.shape())?;
    // A stable sort makes a run of each position's updates, and only the last of a run is written.
    let (count, order) = (positions.len(), positions.argsort(0));
    let sorted = positions.gather_trusted(0, &order)?;
    let next = concat([sorted.slice(0, 1..), sorted.slice(0, ..1).full_like(-1.0)], 0);
    let numbers =
        sorted.not_equal(next).select(Tensor::arange(count).moved(x.device())? + 1.0, 0.0);
    let last = sorted.zeros_shaped([x.shape()[0]]).scatter_add(0, &sorted, &numbers)? - 1.0;
    let (is_written, last) = (last.greater_equal(0.0).unsqueeze(1), last.maximum(0.0));

    let mut runs = updates.index_select_trusted(0, &order)?;
    let Reduction::Other(combine) = reduction else {
        return Ok(is_written.select(runs.index_select_trusted(0, &last)?, x));
    };
    // Each step doubles how far back in its run a row has been reduced.
    for reach in (0..).map(|power| 1 << power).take_while(|&reach| reach < count) {
        let is_one_run = sorted.slice(0, reach..).equal(sorted.slice(0, ..count - reach));
        let (earlier, later) = (runs.slice(0, ..count - reach), runs.slice(0, reach..));
        let reduced = is_one_run.unsqueeze(1).select(combine(&earlier, &later), &later);
        runs = concat([runs.slice(0, ..reach), reduced], 0);
    }
    Ok(is_written.select(combine(x, &runs.index_select_trusted(0, &last)?), x))
}
