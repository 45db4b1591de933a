//! Newton's step at an iterate, and the sizes that judge it.

use luxel_ad::{jacobian, jvp};
use luxel_core::{Result, Tensor, stack};

use crate::function::{Function, Shared, or_nan};
use crate::krylov::{self, Krylov};
use crate::solution::Status;
use crate::vector::{epsilon, is_finite, least_normal, norm, uneven_angles};

/// An iterative solve for a step aims at the first share of the residual, and must reach the second.
const FORCING: [f64; 2] = [1e-4, 0.1];

pub struct Linearised {
    /// It is NaN if the Jacobian is not finite, and infinite if that is singular.
    pub step: Tensor,
    /// One rounding of each equation's terms, ε |J| |x|.
    pub rounding: Tensor,
    /// What a negligible change of the unknowns can do to each equation.
    pub negligible: Tensor,
    /// The largest share of an equation's terms by which the step moves them. Unlike the step's share of each
    /// unknown, it has a meaning where some of those are zero.
    pub relative_step: Tensor,
}

/// A change of an unknown by `least_step` is negligible.
pub fn linearise<C: Shared>(
    f: &Function<C>,
    krylov: Option<Krylov>,
    [x, residual, least_step]: [&Tensor; 3],
    context: &C,
) -> Result<Linearised> {
    let (f, at) = (f.clone(), ([x, residual, least_step].map(Tensor::clone), context.clone()));
    let rows = or_nan(move |(at, context)| rows(&|x| f(x, context), krylov, at), &at)?;
    let [step, terms, negligible, moved] = [0, 1, 2, 3].map(|row| rows.at(0, row));
    Ok(Linearised {
        step,
        rounding: epsilon(x) * &terms,
        negligible,
        relative_step: (moved / terms.at_least(least_normal(x))).max(..),
    })
}

/// The step, and then the products of |J| with the sizes of x, of a negligible change and of the rest of the step.
fn rows(
    f: &dyn Fn(&Tensor) -> Result<Tensor>,
    krylov: Option<Krylov>,
    [x, residual, least_step]: &[Tensor; 3],
) -> Result<Tensor> {
    let sizes =
        |step: &Tensor| [x.abs(), least_step * x.ones_like(), (step.abs() - least_step).relu()];
    let (step, [terms, negligible, moved], has_slopes) = if let Some(method) = krylov {
        let product = |dx: &Tensor| Ok(jvp(f, x, dx)?.1);
        let solution =
            krylov::solve(method.tolerance(FORCING[0]), &product, &|x| Ok(x.clone()), residual)?;
        let is_near = solution.residual_norm.less_equal(FORCING[1] * norm(residual));
        // The terms cannot cancel under both of these weightings, unless by chance.
        let angles = uneven_angles(x)?;
        let [terms, negligible, moved] = sizes(&solution.value).map(|size| -> Result<Tensor> {
            Ok(product(&(&size * angles.cos()))?.abs() + product(&(&size * angles.sin()))?.abs())
        });
        (
            is_near.select(&solution.value, f64::NAN),
            [terms?, negligible?, moved?],
            solution.status.not_equal(Status::NotFinite.code()),
        )
    } else {
        let matrix = jacobian(f, x)?;
        let step = if x.len() == 1 {
            residual / matrix.reshape([1])
        } else {
            matrix.solve_or_nan(residual)?
        };
        let products = sizes(&step).map(|size| (matrix.abs() * size).sum(1));
        (step, products, is_finite(&matrix))
    };
    let step = has_slopes.select(is_finite(&step).select(-step, f64::INFINITY), f64::NAN);
    Ok(stack([step, terms, negligible, moved], 0))
}
