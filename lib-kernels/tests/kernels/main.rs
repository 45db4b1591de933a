//! Checks each kernel against a naive reference, on every instruction set and 1, 2 and 5 threads.
//!
//! Properties explore small shapes in every layout; fixed cases cross each tile edge and threshold.

mod conv;
mod elementwise;
mod errors;
mod formula;
mod halves;
mod indexing;
mod layouts;
mod lines;
mod math;
mod matmul;
mod ndarray_api;
mod operators;
mod pool;
mod random;
mod reduce;
mod support;
mod views;
