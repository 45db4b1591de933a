//! Writing a function as an ONNX file.
//!
//! `sizes` traces the function at several sizes of its dynamic axes, and `graph` merges those traces into one.
//! `operators` says how ONNX computes each of its nodes, and `writer` collects the messages.

mod file;
mod graph;
mod merge;
mod operators;
mod sizes;
mod small;
mod storage;
mod writer;

pub use file::OnnxFile;
