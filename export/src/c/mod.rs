//! C source from a function's program, with bindings for Fortran and CasADi.
//!
//! Each instruction becomes a call of a static kernel that has its shapes built in, and each loop a loop.

mod casadi;
mod constants;
mod entry;
mod fortran;
mod helpers;
mod iteration;
mod kernels;
mod library;
mod names;
mod program;
mod routine;
mod status;
mod syntax;
mod unit;
mod view;

pub use library::CLibrary;
