//! Automatic differentiation, over any [`Tree`](luxel_core::Tree), nested to any depth.
//!
//! Each primitive has one rule, its forward derivative, written in ordinary tensor operations.
//! Reverse mode runs those rules on tangents without data and transposes the result. So the two
//! modes cannot disagree, and a derivative is differentiated like any other code.
//!
//! ```
//! use luxel_ad::{grad, jvp};
//! use luxel_core::Tensor;
//!
//! // d/da of d/dx sin(ax), at a = 2 and x = 0.
//! let x = Tensor::from(0.0);
//! let slope = |a: &Tensor| Ok(jvp(|x| Ok((a * x).sin()), &x, &x.ones_like())?.1);
//! assert_eq!(grad(slope, &Tensor::from(2.0))?.item()?, 1.0);
//! # Ok::<(), luxel_core::Error>(())
//! ```
//!
//! Values are real inside every transform but [`vmap`], so a function may loop and branch on them.
//! That holds only in eager code: a compiled function, a `Trainer` or a `Minimiser` traces without values.
//! Tensors that a function captures are constants to it. Only floats have derivatives: other
//! leaves get zeros.

#![forbid(unsafe_code)]

mod by_sample;
mod check;
mod checked;
mod checkpoint;
mod control;
mod cotangent;
mod custom;
mod custom_op;
pub mod extend;
mod forward;
mod jacobian;
mod linear;
mod pde;
mod retraced;
mod reverse;
mod rules;
mod solve;
mod sparsity;
mod undefined;
mod vmap;

pub use check::{DerivativeCheck, check_derivatives};
pub use checkpoint::checkpoint;
pub use control::{
    Checkpoints, LoopOptions, cond, scan, scan_steps, scan_with, while_loop, while_loop_with,
};
pub use custom::{CustomFn, custom_jvp, custom_linear, custom_vjp};
#[doc(hidden)]
pub use custom_op::apply_operator;
pub use forward::{jvp, stop_gradient};
pub use jacobian::{Sweep, hessian, hvp, jacobian, jacobian_with, tree_hessian, tree_jacobian};
pub use linear::{Pushforward, linearize};
pub use pde::{
    batched_jacobian, batched_jacobian_with, derivatives, derivatives_along, derivatives_up_to,
    divergence, gradient, laplacian,
};
pub use reverse::{Pullback, grad, value_and_grad, vjp};
pub use solve::{CustomSolve, custom_solve};
pub use vmap::{MappedAxes, vmap, vmap_over};
