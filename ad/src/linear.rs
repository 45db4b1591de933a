//! A derivative as a linear map: a recording of linear operations, whose constants come from the
//! primal values.

use std::fmt;

use luxel_core::internal::{Recording, check_same_leaves};
use luxel_core::{Result, Tensor, Tree};

use crate::control::constants::with_constants_apart;
use crate::cotangent::Cotangent;
use crate::forward::{or_zeros, push_forward, record};
use crate::rules;

/// `f(at)`, and the function that takes a tangent of `at` to one of that. Unlike repeated calls of
/// [`jvp`](crate::jvp), it computes `f` and its slopes only once.
///
/// ```
/// # use luxel_core::Tensor;
/// let (_, slope) = luxel_ad::linearize(|x| Ok(x.square()), &Tensor::from(3.0))?;
/// assert_eq!(slope.call(&Tensor::from(0.5))?.item()?, 3.0);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of `f`.
#[doc(alias = "linearise")]
pub fn linearize<X: Tree, Y: Tree>(
    f: impl FnOnce(&X) -> Result<Y>,
    at: &X,
) -> Result<(Y, Pushforward<X, Y>)> {
    let (y, recording) = record(f, at, Tree::leaves)?;
    let (input, output) = (at.map_leaves(Tensor::zeros_like), y.map_leaves(Tensor::zeros_like));
    Ok((y, Pushforward { map: derivative_of(&recording)?, input, output }))
}

/// The derivative that [`linearize`] returns. It can be called any number of times.
pub struct Pushforward<X, Y> {
    map: Recording,
    input: X,
    output: Y,
}

impl<X: Tree, Y: Tree> Pushforward<X, Y> {
    /// The derivative along `tangent`.
    ///
    /// # Errors
    ///
    /// If `tangent` differs from the input in a path, a shape or a type.
    pub fn call(&self, tangent: &X) -> Result<Y> {
        check_same_leaves(
            ("the input", &self.input.named_leaves()),
            ("the tangent", &tangent.named_leaves()),
        )
        .map_err(|error| error.during("linearize"))?;
        Ok(self.output.with_leaves(self.map.replay(&tangent.leaves())?))
    }
}

impl<X, Y> fmt::Debug for Pushforward<X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pushforward").finish_non_exhaustive()
    }
}

/// The linear map from the tangents of a recording's inputs to those of its outputs.
pub(crate) fn derivative_of(primal: &Recording) -> Result<Recording> {
    Recording::trace(primal.inputs(), |dx| {
        Ok(or_zeros(&primal.outputs().to_vec(), push_forward(primal, dx.iter().cloned())?))
    })
}

/// The cotangents of a linear map's inputs, where `None` is zero.
pub(crate) fn transpose(linear: &Recording, cotangents: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
    let seed = |output: usize, total: &mut Cotangent| total.add(cotangents[output].clone());
    with_constants_apart(linear)?
        .as_ref()
        .unwrap_or(linear)
        .backward(seed, rules::transpose::distribute)?
        .into_iter()
        .map(Cotangent::finish)
        .collect()
}
