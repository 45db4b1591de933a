//! The transpose of each linear primitive.
//!
//! An input is linear if it depends on the tangents. The other input of a product is a constant,
//! and the other input of a sum, a selection or a concatenation is zero.

use luxel_core::internal::{
    Binary, InputTotals, Op, Operation, Primitive, Reduction, Results, Shape, TensorInternals,
    Unary, apply,
};
use luxel_core::{Error, ErrorKind, Result, Tensor, ensure, keep};

use super::{call, linalg};
use crate::cotangent::Cotangent;

/// Adds the cotangents of an operation's results to those of its linear inputs.
pub fn distribute(
    operation: Operation,
    dy: Results<Cotangent>,
    mut totals: InputTotals<Cotangent>,
) -> Result<()> {
    let Operation { op, inputs: x, .. } = operation;
    let dy = dy.into_iter().map(Cotangent::finish).collect::<Result<Results<_>>>()?;
    let Some(first) = dy.iter().flatten().next() else { return Ok(()) };
    let primitive = match op {
        Op::Primitive(primitive) => primitive,
        Op::Identity | Op::StopGradient => {
            return totals.get(0).map_or(Ok(()), |total| total.add(first.clone()));
        }
        Op::Placeholder | Op::Pointwise(_) => return Err(not_linear("an activation")),
        Op::Call(function) => {
            let is_linear: Vec<_> = (0..x.len()).map(|input| totals.is_variable(input)).collect();
            let mut dx = call::cotangents(function, x, &is_linear, &dy)?.into_iter().enumerate();
            return dx.try_for_each(|(input, dx)| {
                totals.get(input).zip(dx).map_or(Ok(()), |(total, dx)| total.add(dx))
            });
        }
    };
    // These rules would otherwise read a tangent, which has no values.
    let is_mask_variable = matches!(primitive, Primitive::Select) && totals.is_variable(0);
    let is_index_variable = matches!(
        primitive,
        Primitive::Gather { .. } | Primitive::ScatterAdd { .. } | Primitive::Scatter { .. }
    ) && totals.is_variable(x.len() - 1);
    if is_mask_variable
        || is_index_variable
        || (is_product(primitive) && totals.is_variable(0) && totals.is_variable(1))
    {
        return Err(not_linear(primitive));
    }
    let (dy, mut end) = (first, 0);
    for input in 0..x.len() {
        let shape = x[input].shape();
        match (primitive, totals.get(input)) {
            (&Primitive::Concat { axis }, total) => {
                end += shape[axis];
                total.map_or(Ok(()), |total| total.add(dy.slice(axis, end - shape[axis]..end)))?;
            }
            (Primitive::Binary(Binary::Add | Binary::Sub), None) => check_zero(&x[input])?,
            (_, None) => {}
            (Primitive::Slice(region), Some(total)) => {
                total.add_to_slice(shape, region, dy.clone())
            }
            (&Primitive::MatMul { transposed: [false, is_transposed] }, Some(total))
                if input == 1 && shape.len() == 2 =>
            {
                if is_transposed {
                    total.add_product(dy, &x[0])?
                } else {
                    total.add_product(&x[0], dy)?
                }
            }
            (_, Some(total)) => total.add(of_primitive(primitive, x, input, dy)?)?,
        }
    }
    Ok(())
}

/// Whether the primitive is linear in each of two inputs, but not in both at once.
fn is_product(primitive: &Primitive) -> bool {
    use Primitive as P;
    matches!(
        primitive,
        P::Binary(Binary::Mul | Binary::Div)
            | P::MatMul { .. }
            | P::Conv(_)
            | P::ConvInputGradient { .. }
            | P::ConvWeightGradient(_)
    )
}

/// The cotangent of the linear input `x[input]`. Only the shape and type of that input are known.
fn of_primitive(primitive: &Primitive, x: &[Tensor], input: usize, dy: &Tensor) -> Result<Tensor> {
    use Primitive as P;
    let shape = x[input].shape();
    let space = || Shape::from_slice(&shape[2..]);
    Ok(match (primitive, input) {
        (P::Binary(Binary::Add), _) | (P::Binary(Binary::Sub), 0) => dy.clone(),
        (P::Unary(Unary::Neg) | P::Binary(Binary::Sub), _) => -dy,
        (P::Binary(Binary::Mul), _) => dy * &x[1 - input],
        (P::Binary(Binary::Div), 0) => dy / &x[1],
        (P::Select, 1) => x[0].select(dy, 0.0),
        (P::Select, _) => x[0].select(0.0, dy),
        (P::Cast(_), _) => dy.cast(x[0].dtype()),

        (P::Reduce { op: Reduction::Sum, .. }, _) => dy.broadcast_to(shape),
        (&P::CumSum { axis }, _) => dy.flip([axis]).cumsum(axis).flip([axis]),
        (P::Broadcast(to), _) => {
            let new_axes = to.len() - shape.len();
            let is_stretched =
                |&axis: &usize| axis < new_axes || shape[axis - new_axes] != to[axis];
            dy.sum(keep(&(0..to.len()).filter(is_stretched).collect::<Shape>()[..])).reshape(shape)
        }
        (P::Reshape(_), _) => dy.reshape(shape),
        (P::Permute(axes), _) => {
            let mut inverse = axes.clone();
            axes.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
            dy.permute(inverse)
        }
        (P::Flip(axes), _) => dy.flip(axes),
        (P::Assemble { regions, .. }, _) => apply(P::Slice(regions[input].clone()), &[dy])?,
        (P::Slice(_) | P::Concat { .. }, _) => unreachable!("`distribute` places these itself"),

        // A user's indices are checked again, since a plan may drop the forward operation.
        (&P::Gather { axis, is_trusted }, _) => {
            apply(P::ScatterAdd { axis, len: shape[axis], is_trusted }, &[dy, &x[1]])?
        }
        (&P::ScatterAdd { axis, is_trusted, .. }, _) => {
            apply(P::Gather { axis, is_trusted }, &[dy, &x[1]])?
        }
        (P::Scatter { .. }, 0) => apply(primitive.clone(), &[dy, &x[1].zeros_like(), &x[2]])?,
        (&P::Scatter { axis }, _) => dy.gather(axis, &x[2])?,

        // Each gives the cotangent in its input's own orientation, and so in row-major order.
        (&P::MatMul { transposed: [false, b] }, 0) => product([dy, &x[1]], [false, !b])?,
        (&P::MatMul { transposed: [true, b] }, 0) => product([&x[1], dy], [b, true])?,
        (&P::MatMul { transposed: [a, false] }, _) => product([&x[0], dy], [!a, false])?,
        (&P::MatMul { transposed: [a, true] }, _) => product([dy, &x[0]], [true, a])?,

        // The three kernels are the partial derivatives of one form, ⟨dy, conv(x, weight)⟩.
        (P::Conv(options), 0) => {
            apply(P::ConvInputGradient { options: options.clone(), space: space() }, &[dy, &x[1]])?
        }
        (P::Conv(options), _) => apply(P::ConvWeightGradient(options.clone()), &[&x[0], dy])?,
        (P::ConvInputGradient { options, .. }, 0) => apply(P::Conv(options.clone()), &[dy, &x[1]])?,
        (P::ConvInputGradient { options, .. }, _) => {
            apply(P::ConvWeightGradient(options.clone()), &[dy, &x[0]])?
        }
        (P::ConvWeightGradient(options), 0) => {
            apply(P::ConvInputGradient { options: options.clone(), space: space() }, &[&x[1], dy])?
        }
        (P::ConvWeightGradient(options), _) => apply(P::Conv(options.clone()), &[&x[0], dy])?,

        (P::SumPool(window), _) => {
            apply(P::SumUnpool { window: window.clone(), space: space() }, &[dy])?
        }
        (P::SumUnpool { window, .. }, _) => apply(P::SumPool(window.clone()), &[dy])?,

        (&P::Solve { system, transposed }, 1) => linalg::solve_again(x, dy, system, !transposed)?,
        (P::Fft(transform), _) => apply(P::Fft(transform.adjoint(shape)), &[dy])?,

        (P::Unary(_) | P::Binary(_) | P::Compare(_) | P::Reduce { .. }, _)
        | (P::Lu { .. } | P::Cholesky { .. } | P::Decompose(_) | P::Solve { .. }, _)
        | (
            P::ArgMax { .. }
            | P::ArgSort { .. }
            | P::TopK { .. }
            | P::MaxPoolIndex(_)
            | P::Random { .. },
            _,
        ) => {
            return Err(not_linear(primitive));
        }
    })
}

fn product(factors: [&Tensor; 2], transposed: [bool; 2]) -> Result<Tensor> {
    apply(Primitive::MatMul { transposed }, &factors)
}

/// Refuses a term that does not depend on the tangents and is seen not to be zero. It may be NaN,
/// where a zero tangent met an infinite slope.
pub fn check_zero(term: &Tensor) -> Result<()> {
    let is_visible = term.has_values() && term.dtype().is_float() && !term.is_empty();
    ensure!(
        !is_visible || term.untraced().without_repeats().abs().greater(0.0).max(..).item()? == 0.0,
        Transform,
        "a derivative rule has a term without a tangent, which is not linear; multiply each slope by dx"
    );
    Ok(())
}

pub fn not_linear(operation: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Transform,
        format!("a derivative rule applies {operation} to a tangent, which is not linear"),
    )
}
