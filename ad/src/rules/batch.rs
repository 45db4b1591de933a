//! Each primitive on a batch of inputs. The batch is always the first axis.

use std::sync::Arc;

use luxel_core::internal::{
    ConvOptions, Op, Operation, Primitive, Region, Results, Shape, Span, TensorInternals, apply,
};
use luxel_core::{Result, Tensor};

use super::call;

/// An operation's input: with the batch in front, or the same for the whole batch.
#[derive(Clone, Copy)]
struct Input<'a> {
    tensor: &'a Tensor,
    is_batched: bool,
}

impl Input<'_> {
    fn batched(self, size: usize) -> Tensor {
        if self.is_batched { self.tensor.clone() } else { repeated(self.tensor, size) }
    }
}

/// The same tensor for each member of a batch, as a view.
pub fn repeated(x: &Tensor, size: usize) -> Tensor {
    x.broadcast_to(in_batch(size, x.shape()))
}

fn in_batch(size: usize, shape: &[usize]) -> Shape {
    [size].iter().chain(shape).copied().collect()
}

/// Joins an axis with the next.
fn merge(x: &Tensor, axis: usize) -> Tensor {
    let mut shape = Shape::from_slice(x.shape());
    let outer = shape.remove(axis);
    shape[axis] *= outer;
    x.reshape(shape)
}

/// The batched results of an operation. `batched` replaces those of its inputs that vary.
pub fn results(operation: Operation, batched: &[Option<Tensor>], size: usize) -> Result<Results> {
    let input = |i: usize| Input {
        tensor: batched[i].as_ref().unwrap_or(&operation.inputs[i]),
        is_batched: batched[i].is_some(),
    };
    let x: Vec<_> = (0..batched.len()).map(input).collect();
    let tensors: Vec<_> = x.iter().map(|x| x.tensor).collect();
    match operation.op {
        Op::Placeholder | Op::Identity => Ok([tensors[0].clone()].into()),
        Op::StopGradient | Op::Pointwise(_) => operation.op.apply(&tensors),
        Op::Primitive(primitive) => {
            Ok([of_primitive(primitive, &x, size, operation.results[0].shape())?].into())
        }
        Op::Call(function) => {
            let is_batched: Vec<_> = x.iter().map(|x| x.is_batched).collect();
            Ok(call::on_batches(function, &tensors, is_batched, size)?.into())
        }
    }
}

/// `y` is the shape of one result.
fn of_primitive(primitive: &Primitive, x: &[Input], size: usize, y: &[usize]) -> Result<Tensor> {
    use Primitive as P;
    let shifted = |axes: &[usize]| axes.iter().map(|axis| axis + 1).collect::<Shape>();
    let whole_batch =
        |region: &Region| [Span::whole(size)].iter().chain(region).copied().collect::<Region>();
    let all = in_batch(size, y);
    let widened = match *primitive {
        P::Unary(_) | P::Binary(_) | P::Compare(_) | P::Select | P::Cast(_) | P::Random { .. } => {
            primitive.clone()
        }
        P::Reduce { op, ref axes } => P::Reduce { op, axes: shifted(axes) },
        P::ArgMax { axis } => P::ArgMax { axis: axis + 1 },
        P::ArgSort { axis, descending } => P::ArgSort { axis: axis + 1, descending },
        P::TopK { axis, count } => P::TopK { axis: axis + 1, count },
        P::CumSum { axis } => P::CumSum { axis: axis + 1 },
        P::Reshape(_) => P::Reshape(all),
        P::Broadcast(_) => {
            let mut aligned = Shape::from_slice(x[0].tensor.shape());
            aligned.insert_many(1, vec![1; all.len() - aligned.len()]);
            return Ok(x[0].tensor.reshape(aligned).broadcast_to(all));
        }
        P::Permute(ref axes) => P::Permute(in_batch(0, &shifted(axes))),
        P::Flip(ref axes) => P::Flip(shifted(axes)),
        P::Slice(ref region) => P::Slice(whole_batch(region)),
        P::Assemble { ref regions, .. } => {
            P::Assemble { shape: all, regions: regions.iter().map(whole_batch).collect() }
        }
        P::Concat { axis } => P::Concat { axis: axis + 1 },
        // One table serves all the indices, and need not be copied for each.
        P::Gather { axis, is_trusted } if !x[0].is_batched => {
            let gathered = apply(
                P::Gather { axis, is_trusted },
                &[x[0].tensor, &merge(&x[1].tensor.move_axis(0, axis), axis)],
            )?;
            return Ok(batch_from(&gathered, axis, size, y));
        }
        P::Gather { axis, is_trusted } => P::Gather { axis: axis + 1, is_trusted },
        P::ScatterAdd { axis, len, is_trusted } => {
            P::ScatterAdd { axis: axis + 1, len, is_trusted }
        }
        P::Scatter { axis } => P::Scatter { axis: axis + 1 },
        P::MatMul { transposed } if y.len() == 2 && x[0].is_batched != x[1].is_batched => {
            return shared_matrix_product([x[0], x[1]], transposed, size, y);
        }
        // The members' right sides are further columns for one matrix.
        P::Solve { .. } if x.iter().enumerate().all(|(i, x)| x.is_batched == (i == 1)) => {
            let axis = y.len() - 1;
            let columns = merge(&x[1].tensor.move_axis(0, axis), axis);
            let mut inputs: Vec<_> = x.iter().map(|x| x.tensor).collect();
            inputs[1] = &columns;
            return Ok(batch_from(&apply(primitive.clone(), &inputs)?, axis, size, y));
        }
        P::Lu { .. } | P::Cholesky { .. } | P::Decompose(_) | P::Solve { .. } | P::Fft(_) => {
            primitive.clone()
        }
        P::MatMul { .. } => primitive.clone(),
        P::Conv(_) | P::ConvInputGradient { .. } if !x[1].is_batched => {
            return Ok(
                apply(primitive.clone(), &[&merge(x[0].tensor, 0), x[1].tensor])?.reshape(all)
            );
        }
        P::Conv(ref options) => return as_groups(P::Conv, options, x, size, y),
        P::ConvInputGradient { ref options, ref space } => {
            return as_groups(
                |options| P::ConvInputGradient { options, space: space.clone() },
                options,
                x,
                size,
                y,
            );
        }
        P::ConvWeightGradient(ref options) => {
            return as_groups(P::ConvWeightGradient, options, x, size, y);
        }
        P::MaxPoolIndex(_) | P::SumPool(_) | P::SumUnpool { .. } => {
            return Ok(apply(primitive.clone(), &[&merge(x[0].tensor, 0)])?.reshape(all));
        }
    };
    let inputs: Vec<_> = x.iter().map(|x| x.batched(size)).collect();
    apply(widened, &inputs.iter().collect::<Vec<_>>())
}

/// Takes the batch out of the front of an axis that it was merged into. `y` is one member's shape.
fn batch_from(merged: &Tensor, axis: usize, size: usize, y: &[usize]) -> Tensor {
    let mut shape = Shape::from_slice(y);
    shape.insert(axis, size);
    merged.reshape(shape).move_axis(axis, 0)
}

/// A batch of matrices and one shared matrix make a single large product.
fn shared_matrix_product(
    [a, b]: [Input; 2],
    transposed: [bool; 2],
    size: usize,
    y: &[usize],
) -> Result<Tensor> {
    let rows_of = |x: &Tensor, is_transposed: bool| {
        merge(&if is_transposed { x.transpose() } else { x.clone() }, 0)
    };
    let product = |rows: Tensor, shared: &Tensor, flag: bool| {
        apply(Primitive::MatMul { transposed: [false, flag] }, &[&rows, shared])
    };
    Ok(if a.is_batched {
        // A Jacobian's seeds are the same for every sample, and so are their first products.
        let row_axis = 1 + usize::from(transposed[0]);
        let rows = a.tensor.without_repeats().shape()[row_axis];
        let distinct =
            if rows < y[0] { a.tensor.slice(row_axis, ..rows) } else { a.tensor.clone() };
        product(rows_of(&distinct, transposed[0]), b.tensor, transposed[1])?
            .reshape([size, rows, y[1]])
            .broadcast_to([size, y[0], y[1]])
    } else {
        product(rows_of(b.tensor, !transposed[1]), a.tensor, !transposed[0])?
            .reshape([size, y[1], y[0]])
            .transpose()
    })
}

/// Members with weights of their own are further groups of one convolution.
fn as_groups(
    primitive: impl FnOnce(Arc<ConvOptions>) -> Primitive,
    options: &ConvOptions,
    x: &[Input],
    size: usize,
    y: &[usize],
) -> Result<Tensor> {
    if size == 0 {
        return Ok(x[0].tensor.zeros_shaped(in_batch(0, y)));
    }
    let primitive =
        primitive(Arc::new(ConvOptions { groups: options.groups * size, ..options.clone() }));
    // Groups run along axis 1 of an image, and axis 0 of a weight.
    let [second_axis, result_axis] =
        if matches!(primitive, Primitive::ConvWeightGradient(_)) { [1, 0] } else { [0, 1] };
    let grouped = |x: Input, axis: usize| merge(&x.batched(size).move_axis(0, axis), axis);
    let result = apply(primitive, &[&grouped(x[0], 1), &grouped(x[1], second_axis)])?;
    Ok(batch_from(&result, result_axis, size, y))
}
