//! ONNX files, both ways.

mod export;
pub mod import;
mod proto;

pub use export::OnnxFile;
