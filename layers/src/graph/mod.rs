//! Graphs, sparse matrices, reductions over segments, and the layers that are built on them.
//!
//! All are composed of gathers and scatters, so they have every derivative, on every device.
//! [`Tensor::index_select`](luxel_core::Tensor::index_select) gathers rows.

mod conv;
mod extremes;
mod indices;
mod message;
mod scatter;
mod segment;
mod sparse;
mod structure;

pub use conv::GraphConv;
pub use message::MessagePassing;
pub use scatter::{index_add, scatter_reduce};
pub use segment::{
    Aggregation, segment_max, segment_mean, segment_min, segment_softmax, segment_sum,
};
pub use sparse::SparseMatrix;
pub use structure::Graph;
