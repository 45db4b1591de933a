//! An ONNX file as a layer.
//!
//! Loading checks the bytes (`wire`), decodes them, and turns each node into a kernel (`build`, `ops`). Applying
//! the layer calls the kernels in order (`graph`), and they call ordinary tensor operations, so every transform
//! sees through it. What depends only on shapes and constants is never traced, and so can be read under `compile`.
//!
//! Tensor arithmetic panics on a bad shape, axis or type, and a file is not to be trusted. So a kernel checks all
//! of its arguments first, and the shape of any result that may be larger than they are.

mod attributes;
mod build;
mod call;
mod constant;
mod dataflow;
mod element;
mod external;
mod graph;
mod limits;
mod model;
mod ops;
mod paths;
mod port;
mod pytorch;
mod shapes;
mod stabilise;
mod unsupported;
mod value;
mod weights;
mod wire;

pub use element::OnnxType;
pub use model::{OnnxModel, OnnxModelByName};
pub use port::{OnnxDim, OnnxPort};
