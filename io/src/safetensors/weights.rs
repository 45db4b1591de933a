//! What the readers need of stored tensors, wherever they are kept.

use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Result, Tensor, ensure};

use super::header::{Header, Notes};

/// Named tensors whose headers have been checked, and whose values are read on demand.
pub trait Weights {
    fn header(&self) -> &Header;

    fn notes(&self) -> Result<Notes>;

    /// The tensor of one of the header's names, on the CPU and in the narrowest type for it.
    /// Half precision becomes `f32`, unless it is of the `wanted` type.
    fn tensor(&self, name: &str, wanted: Option<DType>) -> Result<Tensor>;
}

/// Checks that two tensors are the same bit for bit, so that a NaN equals its copy. They are on the CPU.
pub fn check_tied((a_name, a): (&str, &Tensor), (b_name, b): (&str, &Tensor)) -> Result<()> {
    ensure!(
        a.contiguous()?.array()?.has_same_bits(b.contiguous()?.array()?),
        Structure,
        "{a_name:?} and {b_name:?} are tied, but the file gives them different values"
    );
    Ok(())
}
