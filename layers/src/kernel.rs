//! When a layer runs one of the CPU's whole-operation kernels in place of its composition.

use luxel_core::internal::{Cpu, Operator, TensorInternals, is_exporting};
use luxel_core::{Device, Result, Tensor};

/// Smaller work stays a composition, which the compiler can fuse with its neighbours and put in tiles.
const MIN_ELEMENTS: usize = 1 << 11;

/// Whether a kernel should take `x`, which is `f32` or `f64`, for work on so many elements.
pub fn suits(x: &Tensor, elements: usize) -> bool {
    elements >= MIN_ELEMENTS && x.device() == Device::Cpu && !is_exporting()
}

pub fn output_like(operator: &Operator, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let specs = operator.infer(&Vec::from_iter(inputs.iter().map(Tensor::spec)))?;
    Ok(specs.iter().map(Tensor::like).collect())
}

pub fn evaluate(operator: &Operator, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let arrays = inputs.iter().map(Tensor::array).collect::<Result<Vec<_>>>()?;
    Ok(operator.apply(Cpu::new(), &arrays)?.into_iter().map(Tensor::plain).collect())
}

/// The tangents that are given, and zeros for the others.
pub fn or_zeros(like: &[Tensor], given: &[Option<Tensor>]) -> Vec<Tensor> {
    let or_zero =
        |(like, given): (&Tensor, &Option<_>)| given.clone().unwrap_or_else(|| like.zeros_like());
    like.iter().zip(given).map(or_zero).collect()
}
