//! Files of weights and data: [`safetensors`] and [`npz`] for trees of tensors, [`npy`] for one
//! tensor, [`idx`] for MNIST and its relatives, and [`csv`] for tables.

#![forbid(unsafe_code)]

mod compression;
pub mod csv;
mod encoding;
mod file;
pub mod idx;
pub mod npy;
pub mod npz;
pub mod safetensors;

pub use compression::DECOMPRESSION_LIMIT;
