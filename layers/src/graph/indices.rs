//! Checking vectors of indices, and adding at them.

use luxel_core::internal::{Primitive, TensorInternals, apply};
use luxel_core::{DType, Error, ErrorKind, Result, Tensor, ensure};

/// A vector of `i64`, with one index for each of `len` things, on the device of `beside`.
pub fn expect_indices(name: &str, indices: &Tensor, len: usize, beside: &Tensor) -> Result<()> {
    let spec = indices.spec();
    ensure!(spec.dtype == DType::I64, DType, "the {name} must be i64, got {spec}");
    ensure!(spec.shape == [len], Shape, "expected {name} of shape [{len}], got {:?}", spec.shape);
    ensure!(
        spec.device == beside.device(),
        Device,
        "the {name} are on {}, but the other arguments are on {}",
        spec.device,
        beside.device()
    );
    Ok(())
}

/// The indices, if all are below `len`. `describe` words the error from a position and its index.
pub fn within(
    indices: &Tensor,
    len: usize,
    describe: impl Fn(usize, i64) -> String,
) -> Result<Tensor> {
    if indices.is_traced() || !indices.has_values() {
        // The lookup makes the check a part of the traced function.
        return Tensor::arange(len).moved(indices.device())?.gather(0, indices);
    }
    let values = indices.to_vec::<i64>()?;
    match values.iter().position(|&index| index as u64 >= len as u64) {
        Some(at) => Err(Error::new(ErrorKind::Index, describe(at, values[at]))),
        None => Ok(indices.clone()),
    }
}

/// Adds whole slices into `len` slices of zeros. The index is repeated by a view, and never stored.
pub fn add_slices(slices: &Tensor, axis: usize, index: &Tensor, len: usize) -> Result<Tensor> {
    // The compiler drops an empty result, and the kernel's check with it.
    ensure!(len > 0 || index.is_empty(), Index, "every index is out of range for a length of 0");
    let index = index.along(axis, slices.rank()).broadcast_to(slices.shape());
    apply(Primitive::ScatterAdd { axis, len, is_trusted: false }, &[slices, &index])
}

/// How often each of `len` indices occurs, as `i64`.
pub fn occurrences(index: &Tensor, len: usize) -> Result<Tensor> {
    add_slices(&index.ones_like(), 0, index, len)
}
