//! ONNX files, both ways.

mod proto;
