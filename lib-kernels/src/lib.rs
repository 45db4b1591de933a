//! Luxel's kernels: matrix products, convolution, pooling, reductions and fused activations.
//!
//! The crate knows nothing of derivatives or layers, and is useful alone: the methods of [`Cpu`]
//! take ndarray views. They choose their SIMD instructions at run time, use the current rayon
//! pool when the work is large enough, and give the same bits at any thread count.
//!
//! ```
//! use luxel_lib_kernels::{Cpu, Formula};
//! use ndarray::array;
//!
//! let x = array![[1.0_f32, 2.0]];
//! let weight = array![[1.0, 1.0], [1.0, -1.0]];
//! let bias = array![0.5, 0.5];
//! let relu = Formula::new(|x| x.relu());
//! let y = Cpu::new().dense(x.view(), weight.view(), Some(bias.view()), &relu)?;
//! assert_eq!(y, array![[3.5, 0.0]]);
//! # Ok::<(), luxel_lib_kernels::Error>(())
//! ```

// Each module imports only those above it, and `cpu` and `cuda` do not import each other.
// `tests/layers.rs` checks that.
mod error;
mod sync;
mod wording;

mod ir;

mod memory;

mod backend;

mod cpu;
#[cfg(feature = "cuda")]
mod cuda;

mod runtime;

pub use backend::CudaMatmul;
pub use cpu::{Cpu, InstructionSet, set_max_threads};
pub use error::{Error, ErrorKind, NumericalFault, Result};
pub use half;
pub use ir::device::Device;
pub use ir::dtype::DType;
pub use ir::formula::Formula;
pub use ir::linalg::Triangle;
pub use ir::term::Term;
pub use ir::window::{Padding, PerAxis, Window};
pub use memory::cache::{cached_bytes, set_cache_budget};
pub use memory::element::{Element, Float};
pub use ndarray;
pub use runtime::{release_cached_memory, set_cuda_matmul};

/// What Luxel's other crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::backend::BlockedAttention;
    pub use crate::cpu::{Processor, max_threads, tuning};
    #[cfg(feature = "cuda")]
    pub use crate::cuda::stand_in_count;
    pub use crate::ir::dtype::FloatType;
    pub use crate::ir::formula::{FormulaBuilder, Step, StepId};
    pub use crate::ir::fourier::Fourier;
    pub use crate::ir::fused::{Fused, Normaliser};
    pub use crate::ir::infer::axis_len;
    pub use crate::ir::layout::{Layout, Region, Shape, Span, are_a_partition};
    pub use crate::ir::linalg::{Decomposition, System, Triangle};
    pub use crate::ir::operator::{Operator, Resize};
    pub use crate::ir::ops::{Binary, Comparison, Reduction, Unary};
    pub use crate::ir::primitive::{ConvOptions, Distribution, Primitive};
    pub use crate::ir::program::{
        Access, Body, Instruction, Iteration, Joined, Kernel, Loop, Program, Source, Switches,
        Write, arrange_copy,
    };
    pub use crate::ir::spec::{Spec, SpecRef, checked_len};
    pub use crate::ir::trips::{Limits, Trips};
    pub use crate::ir::window::{WindowAxes, WindowAxis};
    pub use crate::memory::array::Array;
    pub use crate::memory::cache::{Charge, Meter, Recent, check_room, enforce_budget, try_vec};
    pub use crate::memory::handle::Handle;
    pub use crate::memory::intern::ViewId;
    pub use crate::runtime::Executable;
    pub use crate::sync::lock;
    pub use crate::wording::counted;
}
