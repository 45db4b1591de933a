//! ONNX files, both ways.

pub mod import;
mod proto;
