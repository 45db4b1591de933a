//! ONNX export. The ignored tests need `LUXEL_PYTHON`, a Python with onnx and onnxruntime.

mod compare;
mod contents;
mod derivatives;
mod dynamic;
mod layers;
mod loops;
mod operations;
mod random_programs;
mod runtime;
mod sequences;
mod structure;
