//! Files of weights and data: [`safetensors`] and [`npz`] for trees of tensors, [`npy`] for one
//! tensor, [`idx`] for MNIST and its relatives, and [`csv`] for tables. The feature `mat` adds
//! a module for MATLAB's arrays.

#![forbid(unsafe_code)]

pub mod checkpoint;
mod columns;
mod compression;
pub mod csv;
mod encoding;
mod file;
mod foreign;
pub mod idx;
#[cfg(feature = "mat")]
pub mod mat;
mod memory;
pub mod npy;
pub mod npz;
pub mod safetensors;
pub mod tensorboard;

/// What Luxel's other crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::columns::write_columns;
    pub use crate::file::{naming, replace};
    pub use crate::safetensors::checkpoint::shapes as checkpoint_shapes;
}

pub use compression::DECOMPRESSION_LIMIT;
