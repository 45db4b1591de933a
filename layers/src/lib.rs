//! Layers, containers and activations.
//!
//! Tensors are batch first, with channels before space. Parameters have PyTorch's names and
//! layouts, and Lux's default initializers.
//!
//! ```
//! use luxel_core::{DType, Layer, Rng, Tensor};
//! use luxel_layers::Activation::Relu;
//! use luxel_layers::{Conv, Dense, Flatten, MaxPool, chain};
//!
//! let model = chain![
//!     Conv::new(1, 4, [3, 3]).activation(Relu),
//!     MaxPool::new([2, 2]),
//!     Flatten,
//!     Dense::new(36, 10),
//! ];
//! let (ps, st) = model.setup(&mut Rng::new(0));
//! let (logits, _) = model.apply(&Tensor::ones([5, 1, 8, 8], DType::F32), &ps, &st)?;
//! assert_eq!(logits.shape(), [5, 10]);
//! # Ok::<(), luxel_core::Error>(())
//! ```

#![forbid(unsafe_code)]

mod activation;
mod affine;
mod attention;
mod basic;
mod container;
mod conv;
mod dropout;
pub mod functional;
pub mod graph;
mod kernel;
mod key_value_cache;
mod leaf;
mod long;
mod names;
mod norm;
mod operator;
mod pool;
mod recurrent;
mod shape;
mod tools;
mod window;

pub use activation::{Activation, CustomActivation};
pub use attention::{
    AttentionInput, CrossAttention, MaskedTransformerBlock, MultiHeadAttention, TransformerBlock,
};
pub use basic::*;
pub use container::{
    AlternatePrecision, Branch, Chain, Children, Compact, CompactLayer, Fields, HamiltonianNN,
    Layers, Maxout, PairwiseFusion, Parallel, ParallelEach, Parameter, PositiveDefinite, Repeated,
    SkipConnection,
};
pub use conv::*;
pub use dropout::{AlphaDropout, Dropout, VariationalDropout};
pub use key_value_cache::KeyValueCache;
pub use luxel_core::Layer;
pub use luxel_core::internal::{Padding, PerAxis, Window};
pub use luxel_macros::Layer;
pub use norm::*;
pub use operator::*;
pub use pool::*;
pub use recurrent::*;
pub use shape::*;
pub use tools::{DebugMode, layer_map, output_like, replace_layers, summary};

/// What the code that `#[derive(Layer)]` writes refers to. It may change in any release.
#[doc(hidden)]
pub mod derived {
    pub use luxel_core::{Description, Layer, Params, Result, Rng, State, Tensor};

    pub use crate::container::Listing;
}
