//! Running a composite operation on half precision in `f32`, so that only its result is rounded.

use luxel_lib_kernels::DType;

use crate::ensure;
use crate::error::Result;
use crate::internals::TensorInternals;
use crate::tensor::Tensor;
use crate::tree::Tree;

/// Calls `f` on the inputs in `f32`, and gives its `f32` results the first input's type. All floats
/// among the inputs must have that type.
#[doc(hidden)]
pub fn in_f32<const N: usize, Y: Tree>(
    operation: &str,
    inputs: [&Tensor; N],
    f: impl FnOnce([&Tensor; N]) -> Result<Y>,
) -> Result<Y> {
    let first = inputs[0].spec();
    for other in inputs.map(Tensor::spec) {
        let is_alike = other.dtype == first.dtype || !other.dtype.is_float();
        ensure!(is_alike, DType, "{operation}: cannot mix {first} with {other}; cast one");
    }
    let narrowed =
        |y: &Tensor| if y.dtype() == DType::F32 { y.cast(first.dtype) } else { y.clone() };
    Ok(f(inputs.map(Tensor::widened).each_ref())?.map_leaves(narrowed))
}
