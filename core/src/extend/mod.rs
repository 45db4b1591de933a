//! What the author of a solver, a transform or an exporter needs to know about tracing.

mod trace;

pub use luxel_lib_kernels::ensure;
pub use trace::{Equation, Trace, Value, trace};

use crate::internals::TensorInternals;
use crate::trace::needs_values;
pub use crate::trace::{is_differentiating, is_exporting};
use crate::tree::check_same_leaves;
use crate::{Result, Tensor, Tree};

/// Whether every tensor of a tree has values.
///
/// A tensor is abstract, with only a shape, a type and a device, while `compile`, `vmap` or
/// [`trace`] traces a function that depends on it. Inside `grad` or `jvp` alone it has values.
/// Even so, a custom rule may not read a tensor that an outer derivative follows.
///
/// ```
/// use luxel_core::Tensor;
/// use luxel_core::extend::{has_values, trace};
///
/// let x = Tensor::from([1.0, 2.0]);
/// assert!(has_values(&x));
/// trace(|x| Ok(assert!(!has_values(x))), &x)?;
/// # Ok::<(), luxel_core::Error>(())
/// ```
pub fn has_values(tree: &impl Tree) -> bool {
    tree.leaves().iter().all(Tensor::has_values)
}

/// Whether a transform is recording the operations on any tensor of a tree.
///
/// Numbers that are read out of such a tensor are constants to that transform.
pub fn is_traced(tree: &impl Tree) -> bool {
    tree.leaves().iter().any(Tensor::is_traced)
}

/// Fails as reading an abstract tensor does, with your own message.
///
/// In the body of a custom function, the compiler and `vmap` then run that later, on values. A rule
/// cannot wait: it must leave its reading to another custom function.
///
/// # Errors
///
/// Of kind [`Transform`](crate::ErrorKind::Transform), unless the tree [`has_values`].
pub fn require_values(tree: &impl Tree, message: &str) -> Result<()> {
    if has_values(tree) { Ok(()) } else { Err(needs_values(message.to_owned())) }
}

/// Checks that two trees agree in their paths, shapes, types and devices. Each comes with what the message
/// should call it.
///
/// # Errors
///
/// The first difference, with its path.
pub fn check_alike(
    (name, tree): (&str, &impl Tree),
    (other_name, other): (&str, &impl Tree),
) -> Result<()> {
    check_same_leaves((name, &tree.named_leaves()), (other_name, &other.named_leaves()))
}
