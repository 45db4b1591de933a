//! Compiles a function of tensors into a plan, in milliseconds and without a C compiler.
//!
//! A function is traced once for each set of shapes. Equal operations are merged and unused ones
//! dropped, elementwise ones are joined into single passes, whatever keeps the rows of a batch
//! apart runs tile by tile on every core, and buffers are assigned ahead.
//!
//! ```
//! use luxel_compile::compile;
//! use luxel_core::Tensor;
//!
//! let distance = compile(|(a, b): &(Tensor, Tensor)| Ok((a - b).square().sum(..).sqrt()));
//! let points = (Tensor::from([4.0, 6.0]), Tensor::from([1.0, 2.0]));
//! assert_eq!(distance.call(&points)?.item()?, 5.0);
//! assert_eq!(distance.plan(&points)?.traces(), 1);
//! # Ok::<(), luxel_core::Error>(())
//! ```

#![forbid(unsafe_code)]

mod compiled;
mod dataflow;
mod elements;
mod fallbacks;
mod footprint;
mod function;
mod halves;
mod import;
mod lanes;
mod listing;
mod lower;
mod members;
mod options;
mod panels;
mod passes;
mod plan;
mod portable;
mod products;
mod repeats;
mod retracing;
mod scans;
mod schedule;
mod simplify;
mod sparse;
mod stack;
mod tile;
mod unpooling;

pub use compiled::{Compiled, compile};
pub use options::CompileOptions;
pub use plan::Plan;

/// What Luxel's other crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::dataflow::{Dataflow, Id, Node, Opcode, Tables};
    pub use crate::import::{Decompose, suits_lanes};
    pub use crate::portable::Portable;
    pub use crate::scans::ScanGraph;
}
