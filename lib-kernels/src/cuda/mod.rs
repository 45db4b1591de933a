//! The CUDA back end.
//!
//! Each GPU has one stream, which all threads share, so work runs in the order in which it was
//! given and a freed buffer can be handed out again at once. An operation is first planned as a
//! list of launches. Eager code issues that list. A compiled program fuses what it can into generated
//! kernels, and captures a list that is still long as a graph.

#![allow(unsafe_code)]

mod attention;
mod backend;
mod blas;
mod checks;
mod compiler;
mod compiler_threads;
mod contraction;
mod conv;
mod copies;
mod cublas;
mod disk_cache;
mod driver;
mod execute;
mod fourier;
mod fusion;
mod gemm;
mod gpu;
mod graph;
mod inbox;
mod index;
mod instruction;
mod iteration;
mod kernel;
mod launch;
mod library;
mod linalg;
mod lines;
mod map;
mod memory;
mod normalise;
mod nvrtc;
mod pool;
mod ports;
mod program;
mod random;
mod report;
mod scatter_add;
mod sort;
mod stages;
mod staging;
mod status;
mod strides;
mod team;
mod work;

pub use blas::set_matmul;
pub use driver::stand_in_count;
pub use gpu::{Gpu, device_count, release_cached_memory};
