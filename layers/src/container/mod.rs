//! Layers made of other layers.

mod branching;
mod chain;
mod compact;
mod fields;
mod hamiltonian;
mod list;
mod parameter;
mod positive;
mod threaded;
mod wrapping;

pub use branching::{Branch, Maxout, PairwiseFusion, Parallel, ParallelEach};
pub use chain::Chain;
pub use compact::{Children, Compact, CompactLayer};
pub use fields::{Fields, Listing};
pub use hamiltonian::HamiltonianNN;
pub use list::Layers;
pub(crate) use list::listed_layer;
pub use parameter::Parameter;
pub use positive::PositiveDefinite;
pub(crate) use threaded::Threaded;
pub use wrapping::{AlternatePrecision, Repeated, SkipConnection};
