//! Neural networks with explicit parameters, for losses with derivatives in them.
//!
//! ```
//! use luxel::prelude::*;
//!
//! let model = chain![Dense::new(1, 16).activation(Tanh), Dense::new(16, 1)];
//! let (ps, st) = model.setup(&mut Rng::new(0));
//! let mut trainer = Trainer::new(model, ps, st, Adam::new(0.01), supervised(mse));
//!
//! let x = Tensor::linspace(-1.0, 1.0, 32, F32).unsqueeze(1);
//! let batch = (x.clone(), x.square());
//! for _ in 0..300 {
//!     trainer.step(&batch)?;
//! }
//! assert!(trainer.evaluate(&batch)?.item()? < 0.01);
//! # Ok::<(), Error>(())
//! ```
//!
//! | to | start from |
//! | --- | --- |
//! | compute | [`Tensor`] |
//! | build a model | [`trait@Layer`], [`Dense`], [`Chain`] |
//! | learn on graphs, or multiply by a sparse matrix | [`graph`] |
//! | differentiate | [`grad`], [`derivatives`], [`vmap`] |
//! | loop and branch in compiled code | [`scan`], [`while_loop`], [`cond`] |
//! | train | [`Trainer`], [`Minimiser`] |
//! | fit data, find roots, and give error bars | `solve` and `uncertainty`, with those features |
//! | solve a partial differential equation | `pde`, with that feature |
//! | draw curves, fields and posteriors | `plot`, with that feature |
//! | add an operation, or read a graph | [`extend`] |
//! | save and predict | [`io`], [`Predictor`] |
//! | take a model to C, Fortran or ONNX, or import one | `export`, with that feature |
//!
//! The manual is in the package's `docs` folder, and starts at `docs/README.md`.

#![forbid(unsafe_code)]

pub mod prelude;

pub use luxel_ad::*;
pub use luxel_compile::{CompileOptions, Compiled, Plan, compile};
#[cfg(feature = "linalg")]
pub use luxel_core::Triangle;
pub use luxel_core::internal::Tree;
pub use luxel_core::{
    Axes, Bound, Complex, CudaMatmul, DType, Description, Device, Element, Entry, Error, ErrorKind,
    Layer, Literal, Mode, NumericalFault, Operand, PadMode, Params, Result, Rng, State, Tensor,
    TreePath, cached_bytes, concat, einsum, half, keep, meshgrid, ndarray, release_cached_memory,
    set_cache_budget, set_cuda_matmul, set_max_threads, stack, template,
};
pub use luxel_device_utils::*;
#[cfg(feature = "export")]
pub use luxel_export as export;
pub use luxel_io as io;
pub use luxel_layers::*;
pub use luxel_macros::{FacadeLayer as Layer, FacadeTree as Tree};
pub use luxel_ode::*;
#[cfg(feature = "pde")]
pub use luxel_pde as pde;
#[cfg(feature = "plot")]
pub use luxel_plot as plot;
#[cfg(feature = "solve")]
pub use luxel_solve as solve;
pub use luxel_training::*;
#[cfg(feature = "uncertainty")]
pub use luxel_uncertainty as uncertainty;
pub use luxel_weight_init::*;

/// Runs the code in the manual's pages as tests. `tests/book.rs` checks that none is left out.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/README.md")]
    mod introduction {}
    #[doc = include_str!("../docs/architecture.md")]
    mod architecture {}
    #[doc = include_str!("../docs/comparison.md")]
    mod comparison {}
    #[doc = include_str!("../docs/compilation.md")]
    mod compilation {}
    #[doc = include_str!("../docs/contributing.md")]
    mod contributing {}
    #[doc = include_str!("../docs/devices.md")]
    mod devices {}
    #[doc = include_str!("../docs/differential-equations.md")]
    mod differential_equations {}
    #[doc = include_str!("../docs/differentiation.md")]
    mod differentiation {}
    #[doc = include_str!("../docs/distributed.md")]
    mod distributed {}
    #[doc = include_str!("../docs/errors.md")]
    mod errors {}
    #[doc = include_str!("../docs/examples.md")]
    mod examples {}
    #[doc = include_str!("../docs/export-c.md")]
    mod export_c {}
    #[doc = include_str!("../docs/extending.md")]
    mod extending {}
    #[doc = include_str!("../docs/files.md")]
    mod files {}
    #[doc = include_str!("../docs/fit-an-ode.md")]
    mod fit_an_ode {}
    #[doc = include_str!("../docs/fitting.md")]
    mod fitting {}
    #[doc = include_str!("../docs/from-lux-or-pytorch.md")]
    mod from_lux_or_pytorch {}
    #[doc = include_str!("../docs/gallery.md")]
    mod gallery {}
    #[doc = include_str!("../docs/glossary.md")]
    mod glossary {}
    #[doc = include_str!("../docs/gpu-performance.md")]
    mod gpu_performance {}
    #[doc = include_str!("../docs/graphs.md")]
    mod graphs {}
    #[doc = include_str!("../docs/half-precision.md")]
    mod half_precision {}
    #[doc = include_str!("../docs/language-models.md")]
    mod language_models {}
    #[doc = include_str!("../docs/layers.md")]
    mod layers {}
    #[doc = include_str!("../docs/linear-algebra.md")]
    mod linear_algebra {}
    #[doc = include_str!("../docs/loops.md")]
    mod loops {}
    #[doc = include_str!("../docs/onnx-export.md")]
    mod onnx_export {}
    #[doc = include_str!("../docs/onnx-import.md")]
    mod onnx_import {}
    #[doc = include_str!("../docs/pinns.md")]
    mod pinns {}
    #[doc = include_str!("../docs/performance.md")]
    mod performance {}
    #[doc = include_str!("../docs/plots.md")]
    mod plots {}
    #[doc = include_str!("../docs/second-order.md")]
    mod second_order {}
    #[doc = include_str!("../docs/shared-library.md")]
    mod shared_library {}
    #[doc = include_str!("../docs/ship-a-model.md")]
    mod ship_a_model {}
    #[doc = include_str!("../docs/simulate-an-ensemble.md")]
    mod simulate_an_ensemble {}
    #[doc = include_str!("../docs/slow.md")]
    mod slow {}
    #[doc = include_str!("../docs/solve-a-pde.md")]
    mod solve_a_pde {}
    #[doc = include_str!("../docs/train-a-network.md")]
    mod train_a_network {}
    #[doc = include_str!("../docs/training.md")]
    mod training {}
    #[doc = include_str!("../docs/tutorial.md")]
    mod tutorial {}
    #[doc = include_str!("../docs/uncertainty.md")]
    mod uncertainty {}
    #[doc = include_str!("../docs/weights.md")]
    mod weights {}
}
