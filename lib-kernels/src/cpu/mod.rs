//! The CPU back end.

pub mod attention;
mod backend;
mod batch_norm;
mod bounds;
mod conv;
mod copy;
mod elementwise;
mod epilogue;
mod execute;
#[cfg(feature = "fft")]
mod fourier;
mod gemm;
mod halves;
mod index;
mod interleave;
mod join;
mod lanes;
#[cfg(feature = "linalg")]
mod linalg;
mod lines;
mod long_sum;
mod map;
mod math;
mod ndarray_api;
mod operator;
mod parallel;
mod pool;
mod prefetch;
mod processor;
mod program;
mod random;
mod ranges;
mod reduce;
mod resize;
mod scalar;
mod shared;
mod simd;
mod sparse;
mod top_k;
mod transfer;
pub mod tuning;

pub use parallel::{max_threads, set_max_threads};
pub use processor::Processor;
pub use simd::{Cpu, InstructionSet};
