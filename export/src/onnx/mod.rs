//! ONNX files, both ways.

mod export;
mod proto;

pub use export::OnnxFile;
