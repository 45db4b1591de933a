//! Writes one kernel for many of a program's instructions, with their shapes built in.
//!
//! A [`Team`](writer::Team) of threads runs the instructions in order. One block takes a run of small
//! ones, or a tile of a batch, and waits at a barrier wherever a thread needs another's values. One
//! thread takes a member of an ensemble. The whole grid takes large ones that need no barrier.

mod ahead;
mod cost;
mod elementwise;
mod hazards;
mod lines;
mod members;
mod operations;
mod places;
mod product;
mod reduce;
mod rows;
mod runs;
mod staging;
mod statement;
mod steps;
mod tapes;
mod tiles;
mod writer;

pub use members::TapedLoop;
pub use runs::{Fused, Run};
