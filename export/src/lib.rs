//! Takes functions and models out of Rust, as C or as ONNX, and brings ONNX models in.

#![forbid(unsafe_code)]

mod c;
mod diagonals;
mod function;
mod onnx;

pub use c::CLibrary;
pub use function::Function;
pub use onnx::OnnxFile;
pub use onnx::import::{OnnxDim, OnnxModel, OnnxModelByName, OnnxPort, OnnxType};
