//! Looking into a model.

mod debug;
mod replace;
mod summary;
mod walk;

pub use debug::DebugMode;
pub(crate) use debug::apply_watched;
pub use replace::replace_layers;
pub use summary::summary;
pub use walk::{layer_map, output_like};
