#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

pub use luxel_ad::*;
pub use luxel_compile::*;
#[cfg(feature = "linalg")]
pub use luxel_core::Triangle;
pub use luxel_core::internal::Tree;
pub use luxel_core::{
    Axes, Bound, CudaMatmul, DType, Description, Device, Element, Entry, Error, ErrorKind, Layer,
    Literal, Mode, Operand, PadMode, Params, Result, Rng, State, Tensor, TreePath, concat, einsum,
    keep, meshgrid, ndarray, release_cached_memory, set_cuda_matmul, set_max_threads, stack,
};
pub use luxel_device_utils::*;
pub use luxel_io as io;
pub use luxel_layers::*;
pub use luxel_macros::{FacadeLayer as Layer, FacadeTree as Tree};
pub use luxel_ode::*;
pub use luxel_training::*;
pub use luxel_weight_init::*;

/// Everything that most programs need, with the activations and element types by their bare names.
pub mod prelude {
    pub use luxel_ad::*;
    pub use luxel_compile::*;
    pub use luxel_device_utils::*;
    pub use luxel_layers::Activation::*;
    pub use luxel_layers::*;
    pub use luxel_ode::*;
    pub use luxel_training::*;
    pub use luxel_weight_init::*;

    pub use crate::DType::{F32, F64, I64, U8};
    #[cfg(feature = "linalg")]
    pub use crate::Triangle;
    pub use crate::{
        Bound, DType, Description, Device, Error, ErrorKind, Layer, Mode, PadMode, Params, Result,
        Rng, State, Tensor, Tree, concat, einsum, keep, meshgrid, stack,
    };
}

/// Runs the code in the manual's pages as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../docs/compilation.md")]
    mod compilation {}
    #[doc = include_str!("../docs/devices.md")]
    mod devices {}
    #[doc = include_str!("../docs/differential-equations.md")]
    mod differential_equations {}
    #[doc = include_str!("../docs/differentiation.md")]
    mod differentiation {}
    #[doc = include_str!("../docs/distributed.md")]
    mod distributed {}
    #[doc = include_str!("../docs/files.md")]
    mod files {}
    #[doc = include_str!("../docs/layers.md")]
    mod layers {}
    #[doc = include_str!("../docs/linear-algebra.md")]
    mod linear_algebra {}
    #[doc = include_str!("../docs/second-order.md")]
    mod second_order {}
    #[doc = include_str!("../docs/training.md")]
    mod training {}
    #[doc = include_str!("../docs/tutorial.md")]
    mod tutorial {}
    #[doc = include_str!("../docs/weights.md")]
    mod weights {}
}
