//! Dynamic axes.
//!
//! A trace knows only numbers. So the function is traced at several sizes, the probes, and each number in its
//! graph becomes a list with an entry for each probe. Where the file must compute such a number, a formula is
//! fitted to some of the probes and checked on the others.

mod fit;
mod probes;
mod range;
mod size;

pub use fit::{Formula, Polynomial, PowerLaw};
pub use probes::{DynamicAxis, Prober, Probes};
pub use range::Range;
pub use size::{Size, product};
