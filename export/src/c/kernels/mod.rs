//! The C for each primitive, with its shapes and strides built in.

mod conv;
mod elementwise;
mod fourier;
mod index;
mod linalg;
mod lines;
mod matmul;
mod pool;
mod random;
mod scalars;
