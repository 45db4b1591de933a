//! Gives a solution the derivatives that its equation implies.
//!
//! If f(x, c) = 0, then dx = −(∂f/∂x)⁻¹ (∂f/∂c) dc. The x in that rule is the operation's own result, so the rule
//! is differentiated in turn, to any order.

use std::sync::Arc;

use luxel_ad::extend::{CustomOp, apply, checked, ensure, undefined_slope};
use luxel_ad::{cond, jacobian};
use luxel_core::{Error, NumericalFault, Result, Tensor, Triangle, keep};

use crate::function::{Function, Shared, along_context};
use crate::solution::Solution;
use crate::vector::{epsilon, identity, is_finite, or_one};

/// From x, the context and a right side, to (∂f/∂x)⁻¹ times that side. The flag asks for an error, and not NaN, if
/// that does not exist.
pub type Inverse<C> = Arc<dyn Fn(&Tensor, &C, &Tensor, bool) -> Result<Tensor> + Send + Sync>;

/// A tangent like `like` that is NaN throughout, unless these are all zero.
fn undefined<'a>(tangents: impl IntoIterator<Item = &'a Tensor>, like: &Tensor) -> Result<Tensor> {
    let mut sum = like.zeros_like();
    for tangent in tangents {
        sum += undefined_slope(tangent)?.sum(..).cast(like.dtype());
    }
    undefined_slope(&sum)
}

/// By QR, which notices a singular matrix more surely than LU does, once the equations have one scale.
fn dense_solve(matrix: &Tensor, side: &Tensor, is_strict: bool) -> Result<Tensor> {
    let (unit, eye) =
        (or_one(&matrix.stop_gradient().abs().max(keep(1))), identity(side.len(), side)?);
    let scaled = is_finite(matrix).select(matrix / &unit, 0.0);
    let (q, r) = if side.len() == 1 { (eye.clone(), scaled) } else { scaled.qr()? };
    let is_regular = r.diagonal(0).abs().greater(epsilon(side).powf(0.75) * r.abs().max(0)).all(..);
    let mut r = is_regular.select(r, eye);
    if is_strict {
        let message = "the solution has no derivative, since its Jacobian is singular or not finite; for a fit, the data determine the parameters too weakly or not at all";
        r = checked(&r, &is_regular, &(), move |()| {
            Ok(Error::numerical(NumericalFault::Singular, message))
        })?;
    }
    let turned = (side / is_regular.select(unit.squeeze(1), 1.0)).matmul(&q);
    let x = if side.len() == 1 {
        turned / r.reshape([1])
    } else {
        r.solve_triangular(&turned, Triangle::Upper)?
    };
    Ok(if is_strict { x } else { is_regular.select(x, undefined([side], side)?) })
}

#[derive(Clone)]
pub struct Implicit<C> {
    pub equation: Function<C>,
    pub inverse: Inverse<C>,
}

impl<C: Shared> Implicit<C> {
    /// With the whole Jacobian.
    pub fn dense(equation: Function<C>) -> Self {
        let f = equation.clone();
        let inverse = move |x: &Tensor, context: &C, side: &Tensor, is_strict| {
            let matrix = jacobian(|x| f(x, context), x)?.reshape([x.len(), x.len()]);
            Ok(dense_solve(&matrix, &side.reshape([x.len()]), is_strict)?.reshape(x.shape()))
        };
        Self { equation, inverse: Arc::new(inverse) }
    }

    /// The value with its derivatives, which are NaN if the solve has failed.
    pub fn lenient(&self, solution: &Solution<Tensor>, context: &C) -> Result<Tensor> {
        self.attach(&solution.value, Some(solution.is_ok()), context)
    }

    /// The value with its derivatives, or the error of the solve.
    pub fn strict(
        &self,
        solution: &Solution<Tensor>,
        context: &C,
        solver: &'static str,
    ) -> Result<Tensor> {
        solution.checked(&self.attach(&solution.value, None, context)?, solver)
    }

    fn attach(&self, x: &Tensor, is_ok: Option<Tensor>, context: &C) -> Result<Tensor> {
        let inputs: Vec<_> = [x.clone()].into_iter().chain(context.leaves()).chain(is_ok).collect();
        let operation =
            Attach { implicit: self.clone(), like: context.map_leaves(Tensor::zeros_like) };
        Ok(apply(operation, &inputs)?.remove(0))
    }
}

/// It takes the solution, the context's leaves and perhaps whether the solve has converged. It gives the first.
struct Attach<C> {
    implicit: Implicit<C>,
    like: C,
}

impl<C: Shared> CustomOp for Attach<C> {
    fn name(&self) -> &'static str {
        "an implicit derivative"
    }

    fn output_like(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.evaluate(inputs)
    }

    fn evaluate(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![inputs[0].clone()])
    }

    fn reads_values(&self) -> bool {
        false
    }

    fn jvp(
        &self,
        inputs: &[Tensor],
        outputs: &[Tensor],
        tangents: &[Option<Tensor>],
    ) -> Result<Vec<Option<Tensor>>> {
        ensure!(
            tangents[0].is_none(),
            Transform,
            "the solver's function captures a tensor that is differentiated; pass it among the parameters"
        );
        let (x, end) = (&outputs[0], 1 + self.like.leaves().len());
        let (context, tangents) =
            (self.like.with_leaves(inputs[1..end].iter().cloned()), &tangents[1..end]);
        let Implicit { equation, inverse } = &self.implicit;
        let slope = || match along_context(equation, x, &context, tangents)? {
            Some(moved) => inverse(x, &context, &-moved, inputs.len() == end),
            None => Ok(x.zeros_like()),
        };
        let no_slope = || undefined(tangents.iter().flatten(), x);
        Ok(vec![Some(inputs.get(end).map_or_else(slope, |is_ok| cond(is_ok, slope, no_slope))?)])
    }
}
