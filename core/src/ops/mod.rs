//! Operations on tensors. Each is a primitive, or is composed of others and so needs no rules.

mod arithmetic;
mod compare;
mod convert;
mod create;
#[cfg(feature = "linalg")]
mod decompose;
mod einsum;
mod filter;
#[cfg(feature = "fft")]
mod fourier;
mod gamma;
mod index;
#[cfg(feature = "linalg")]
mod linalg;
mod math;
mod matmul;
mod matrix;
mod operand;
mod pad;
mod reduce;
mod remainder;
mod repeat;
mod search;
mod shape;
mod sort;
mod statistics;

pub use convert::Literal;
pub use create::meshgrid;
pub use einsum::einsum;
pub use operand::Operand;
pub(crate) use operand::{Argument, broadcast_pair};
pub use pad::PadMode;
pub use reduce::{Axes, keep};
pub use shape::{concat, stack};
