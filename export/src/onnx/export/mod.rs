//! Writing a function as an ONNX file.
//!
//! `sizes` traces the function at several sizes of its dynamic axes, and `merge` makes one `graph` of those traces.
//! `operators` says how ONNX computes each of its nodes, and `writer` collects the messages. `conversion` drives them.

mod any_size;
mod conversion;
mod decompose;
mod encode;
mod file;
mod graph;
mod merge;
mod operators;
mod sizes;
mod storage;
mod trial;
mod writer;

pub use file::OnnxFile;
