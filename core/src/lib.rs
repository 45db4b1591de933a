//! Luxel's foundation: [`Tensor`], the [`Tree`]s that hold tensors, and the [`Layer`] interface.
//!
//! A package that defines or accepts layers needs only this crate.

#![forbid(unsafe_code)]

extern crate self as luxel_core;

mod bound;
mod complex;
mod deferred;
mod description;
mod display;
mod error;
pub mod extend;
mod halves;
mod internals;
mod layer;
mod ops;
mod rng;
mod serialize;
mod tensor;
mod trace;
mod tree;

pub use bound::Bound;
pub use complex::Complex;
pub use deferred::template;
pub use description::Description;
pub use error::{Error, ErrorKind, NumericalFault, Result};
pub use layer::Layer;
#[cfg(feature = "linalg")]
pub use luxel_lib_kernels::Triangle;
#[doc(hidden)]
pub use luxel_lib_kernels::ensure;
pub use luxel_lib_kernels::half;
pub use luxel_lib_kernels::{
    CudaMatmul, DType, Device, Element, cached_bytes, release_cached_memory, set_cache_budget,
    set_cuda_matmul, set_max_threads,
};
pub use luxel_macros::Tree;
pub use ndarray;
pub use ops::{Axes, Literal, Operand, PadMode, concat, einsum, keep, meshgrid, stack};
pub use rng::Rng;
pub use tensor::Tensor;
pub use tree::{Entry, Mode, Params, State, Tree, TreePath};

/// What Luxel's other crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use luxel_lib_kernels::internal::*;
    pub use luxel_lib_kernels::{Cpu, Formula, Padding, PerAxis, Window};

    pub use crate::deferred::{defer, is_deferring};
    pub use crate::error::OrPanic;
    pub use crate::halves::in_f32;
    pub use crate::internals::TensorInternals;
    pub use crate::layer::ChildMap;
    pub use crate::trace::{
        Attempt, AxisFlow, Call, CarryTag, CustomRules, Derivation, Derivatives, Feed, Flat, Graph,
        InputTotals, Meaning, Op, Operation, Pointwise, Recording, Results, Rule, Scan, Scope,
        ScopeKind, Subgraph, Threading, ValueId, Yield, apply, apply_fused, attempt, exporting,
        follow_axis, hide_derivatives, inside_layer, is_exporting, is_need_of_values,
        normalise_on_gpu, outside_export, seal, trace_formula, tracing_scopes,
    };
    pub use crate::trace::{CellKind, Composite, ExportStyle, NormKind, export_style, named};
    /// The trait without the derive macro of the same name.
    pub use crate::tree::Tree;
    pub use crate::tree::{
        Marks, Provenance, batch_len, check_methods, check_same_leaves, describe_leaf,
        first_not_finite, marks, methods, with_frozen, with_mode, with_restored,
    };
}
