//! Forward mode.

use luxel_core::internal::{Recording, Scope, ScopeKind, TensorInternals, check_same_leaves};
use luxel_core::{Result, Tensor, Tree};

use crate::rules;

/// `f(at)` and its derivative along `tangent`: the Jacobian-vector product, in forward mode.
///
/// ```
/// # use luxel_core::Tensor;
/// let (x, v) = (Tensor::from([1.0, 3.0]), Tensor::from([1.0, 0.5]));
/// let (y, dy) = luxel_ad::jvp(|x| Ok(x.square()), &x, &v)?;
/// assert_eq!((y, dy), (Tensor::from([1.0, 9.0]), Tensor::from([2.0, 3.0])));
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of `f`, and a `tangent` that differs from `at` in a path, a shape or a type.
pub fn jvp<X: Tree, Y: Tree>(
    f: impl FnOnce(&X) -> Result<Y>,
    at: &X,
    tangent: &X,
) -> Result<(Y, Y)> {
    jvp_for("jvp", f, at, tangent)
}

/// [`jvp`], with errors that name the transform that the user called.
pub(crate) fn jvp_for<X: Tree, Y: Tree>(
    transform: &str,
    f: impl FnOnce(&X) -> Result<Y>,
    at: &X,
    tangent: &X,
) -> Result<(Y, Y)> {
    let tangents = tangent.named_leaves();
    check_same_leaves(("the input", &at.named_leaves()), ("the tangent", &tangents))
        .map_err(|error| error.during(transform))?;
    let (y, recording) = record(f, at, Tree::leaves)?;
    let dy = push_forward(&recording, tangents.into_iter().map(|(_, tangent)| tangent))?;
    let dy = or_zeros(&y, dy);
    Ok((y, dy))
}

/// The same tree, as a constant to every derivative transform.
pub fn stop_gradient<T: Tree>(tree: &T) -> T {
    tree.map_leaves(Tensor::stop_gradient)
}

/// Runs `f` in a scope of its own, and keeps what the `differentiated` outputs need.
pub(crate) fn record<X: Tree, Y: Tree>(
    f: impl FnOnce(&X) -> Result<Y>,
    at: &X,
    differentiated: impl FnOnce(&Y) -> Vec<Tensor>,
) -> Result<(Y, Recording)> {
    let scope = Scope::open(ScopeKind::Derivative);
    let x = at
        .map_leaves(|leaf| if leaf.dtype().is_float() { scope.track(leaf) } else { leaf.clone() });
    let y = f(&x)?;
    let recording = Recording::close(scope, x.leaves(), differentiated(&y));
    Ok((y.map_leaves(Tensor::released), recording))
}

/// The outputs' tangents, where `None` is zero.
pub(crate) fn push_forward(
    recording: &Recording,
    tangents: impl IntoIterator<Item = Tensor>,
) -> Result<Vec<Option<Tensor>>> {
    recording.forward(tangents.into_iter().map(Some), rules::jvp::tangents)
}

/// The structure of `like` around these derivatives.
pub(crate) fn or_zeros<T: Tree>(like: &T, derivatives: Vec<Option<Tensor>>) -> T {
    let mut derivatives = derivatives.into_iter();
    like.map_leaves(|leaf| {
        derivatives.next().flatten().map_or_else(|| leaf.zeros_like(), |d| d.released())
    })
}
