//! Arrays, the host buffers behind them, and the cache that keeps buffers for reuse.

pub mod array;
pub mod buffer;
pub mod cache;
pub mod element;
pub mod half;
pub mod handle;
pub mod intern;
mod ndarray;
pub mod scalar;
pub mod storage;

pub use self::ndarray::{borrow_as_ndarray, move_to_ndarray};
