//! Reductions, running totals and selections along axes.

use luxel_core::internal::counted;
use luxel_core::{Axes, concat, keep};

use super::integer::quotient;
use super::prelude::*;
use super::softmax::log_sum_exp_of_shifted;

pub const OPERATORS: &[Operator] = &[
    Operator::new("ReduceSum", 1..=2, |attributes| reduce(attributes, 13, sum)).settings(&[1]),
    Operator::new("ReduceMean", 1..=2, |attributes| reduce(attributes, 18, mean)).settings(&[1]),
    Operator::new("ReduceMax", 1..=2, |attributes| reduce(attributes, 18, max)).settings(&[1]),
    Operator::new("ReduceMin", 1..=2, |attributes| reduce(attributes, 18, min)).settings(&[1]),
    Operator::new("ReduceProd", 1..=2, |attributes| reduce(attributes, 18, product)).settings(&[1]),
    Operator::new("ReduceL1", 1..=2, |attributes| reduce(attributes, 18, l1)).settings(&[1]),
    Operator::new("ReduceL2", 1..=2, |attributes| reduce(attributes, 18, l2)).settings(&[1]),
    Operator::new("ReduceSumSquare", 1..=2, |attributes| reduce(attributes, 18, sum_square))
        .settings(&[1]),
    Operator::new("ReduceLogSum", 1..=2, |attributes| reduce(attributes, 18, log_sum))
        .settings(&[1]),
    Operator::new("ReduceLogSumExp", 1..=2, |attributes| {
        // One that `stabilise` has made has the form of a `ReduceSum`.
        reduce(attributes, if attributes.inputs > 1 { 13 } else { 18 }, log_sum_exp)
    })
    .settings(&[1]),
    Operator::new("ArgMax", 1..=1, |attributes| arg_extreme(attributes, Tensor::clone)),
    Operator::new("ArgMin", 1..=1, |attributes| arg_extreme(attributes, in_reverse_order)),
    Operator::new("TopK", 1..=2, top_k).outputs(2).settings(&[1]),
    Operator::new("CumSum", 2..=2, |attributes| cumulative(attributes, 0.0, Tensor::cumsum))
        .settings(&[1]),
    Operator::new("CumProd", 2..=2, |attributes| cumulative(attributes, 1.0, cumprod))
        .settings(&[1]),
];

/// `axes_moved` is the opset in which the axes became an input.
fn reduce(
    attributes: &mut Attributes,
    axes_moved: i64,
    reduction: fn(&Value, Axes) -> Result<Tensor>,
) -> Kernel {
    let listed = attributes.ints_before(axes_moved, "axes");
    let keeps = attributes.flag("keepdims", true);
    let may_reduce_none = attributes.flag("noop_with_empty_axes", false);
    single(move |call| {
        let x = call.value(0)?;
        let listed = call.read_ints_or(1, &listed)?.filter(|listed| !listed.is_empty());
        let axes = shapes::axes_or_all(listed.as_deref(), x.rank())?;
        let y = if axes.is_empty() || (listed.is_none() && may_reduce_none) {
            // The steps around the reduction, such as a square, are still taken.
            reduction(&x.with(x.tensor.unsqueeze(0)), 0.into())?
        } else {
            reduction(&x, if keeps { keep(&axes[..]) } else { axes[..].into() })?
        };
        Ok(x.rounding(y))
    })
}

fn numbers(x: &Value) -> Result<&Tensor> {
    ensure!(x.element != OnnxType::Bool, DType, "expected numbers, got {x}");
    Ok(&x.tensor)
}

/// Applies a function of floats. Integers are converted, and the result is truncated.
fn in_floats(x: &Value, f: impl FnOnce(&Tensor) -> Tensor) -> Result<Tensor> {
    let x = numbers(x)?;
    Ok(if x.dtype().is_float() { f(x) } else { f(&x.cast(DType::F64)).cast(DType::I64) })
}

fn sum(x: &Value, axes: Axes) -> Result<Tensor> {
    Ok(numbers(x)?.sum(axes))
}

fn mean(x: &Value, axes: Axes) -> Result<Tensor> {
    if x.element.is_float() {
        return Ok(x.tensor.mean(axes));
    }
    let total = sum(x, axes)?;
    quotient(&total, &total.full_like((x.tensor.len() / total.len().max(1)) as f64))
}

fn product(x: &Value, axes: Axes) -> Result<Tensor> {
    Ok(numbers(x)?.prod(axes))
}

fn l1(x: &Value, axes: Axes) -> Result<Tensor> {
    Ok(numbers(x)?.abs().sum(axes))
}

fn l2(x: &Value, axes: Axes) -> Result<Tensor> {
    in_floats(x, |x| x.norm(axes))
}

fn sum_square(x: &Value, axes: Axes) -> Result<Tensor> {
    Ok(numbers(x)?.square().sum(axes))
}

fn log_sum(x: &Value, axes: Axes) -> Result<Tensor> {
    in_floats(x, |x| x.sum(axes).log())
}

fn log_sum_exp(x: &Value, axes: Axes) -> Result<Tensor> {
    in_floats(x, |x| {
        if x.is_empty() {
            return x.logsumexp(axes);
        }
        let peak = x.stop_gradient().max(keep(axes.clone()));
        let is_finite = peak.is_finite();
        let rest = log_sum_exp_of_shifted(&is_finite.select(x - &peak, 0.0), axes);
        peak.reshape(rest.shape()) + is_finite.reshape(rest.shape()).select(rest, 0.0)
    })
}

fn max(x: &Value, axes: Axes) -> Result<Tensor> {
    Ok(if x.tensor.is_empty() {
        of_nothing(x, axes, f64::NEG_INFINITY)
    } else {
        x.tensor.max(axes)
    })
}

fn min(x: &Value, axes: Axes) -> Result<Tensor> {
    Ok(if x.tensor.is_empty() { of_nothing(x, axes, f64::INFINITY) } else { x.tensor.min(axes) })
}

/// The extreme of an empty tensor: the value of its type that is nearest to an infinity.
fn of_nothing(x: &Value, axes: Axes, infinity: f64) -> Tensor {
    let nearest = match x.element.narrow_range() {
        Some(range) => infinity.clamp(*range.start() as f64, *range.end() as f64),
        None if x.element == OnnxType::Bool => infinity.max(0.0),
        None => infinity,
    };
    x.tensor.cast(DType::F64).sum(axes).full_like(nearest).cast(x.tensor.dtype())
}

/// Numbers that compare the other way round. Negating the least integer would overflow.
fn in_reverse_order(x: &Tensor) -> Tensor {
    if x.dtype().is_float() { -x } else { -1.0 - x }
}

fn arg_extreme(attributes: &mut Attributes, ranking: fn(&Tensor) -> Tensor) -> Kernel {
    let axis = attributes.int_or("axis", 0);
    let keeps = attributes.flag("keepdims", true);
    let takes_last = attributes.flag("select_last_index", false);
    single(move |call| {
        let x = call.numbers(0)?;
        let axis = shapes::axis(axis, x.rank())?;
        let len = x.shape()[axis];
        ensure!(len > 0, Shape, "axis {axis} of {x} is empty");
        let ranks = ranking(&x.tensor);
        let index = if takes_last {
            (len - 1) as f64 - ranks.flip([axis]).argmax(axis)
        } else {
            ranks.argmax(axis)
        };
        Ok(Value::integers(if keeps { index.unsqueeze(axis) } else { index }))
    })
}

fn top_k(attributes: &mut Attributes) -> Kernel {
    attributes.limit_inputs_before(10, 1);
    let count = (attributes.opset < 10).then(|| attributes.required("k", Attributes::int));
    let axis = attributes.int_or("axis", -1);
    let takes_largest = attributes.flag("largest", true);
    // Where the order is left open, the sorted one serves.
    attributes.flag("sorted", true);
    several(move |call| {
        let x = call.numbers(0)?;
        let axis = shapes::axis(axis, x.rank())?;
        let count = shapes::length(count.map_or_else(|| call.read_int(1), Ok)?)?;
        ensure!(
            count <= x.shape()[axis],
            Shape,
            "axis {axis} of {x} has fewer than {}",
            counted(count, "element")
        );
        let (values, indices) = if takes_largest {
            x.tensor.top_k(axis, count)
        } else {
            let indices = x.tensor.argsort(axis).slice(axis, ..count);
            (x.tensor.gather_trusted(axis, &indices)?, indices)
        };
        Ok(vec![x.with(values), Value::integers(indices)])
    })
}

/// Moves the elements up an axis, and fills the first places with a value.
fn shifted(x: &Tensor, axis: usize, by: usize, fill: f64) -> Tensor {
    let len = x.shape()[axis];
    let by = by.min(len);
    concat([x.slice(axis, ..by).full_like(fill), x.slice(axis, ..len - by)], axis)
}

/// Doubles the reach in each step, which needs no division and so is exact at zeros.
fn cumprod(x: &Tensor, axis: usize) -> Tensor {
    let reaches = (0..).map(|power| 1 << power).take_while(|&reach| reach < x.shape()[axis]);
    reaches.fold(x.clone(), |x, reach| shifted(&x, axis, reach, 1.0) * x)
}

fn cumulative(
    attributes: &mut Attributes,
    unit: f64,
    running: fn(&Tensor, usize) -> Tensor,
) -> Kernel {
    let is_exclusive = attributes.flag("exclusive", false);
    let is_reversed = attributes.flag("reverse", false);
    single(move |call| {
        let x = call.numbers(0)?;
        let axis = shapes::axis(call.read_int(1)?, x.rank())?;
        let oriented = |x: &Tensor| if is_reversed { x.flip([axis]) } else { x.clone() };
        let totals = running(&oriented(&x.tensor), axis);
        Ok(x.rounding(oriented(&if is_exclusive {
            shifted(&totals, axis, 1, unit)
        } else {
            totals
        })))
    })
}
