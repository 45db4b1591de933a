//! Small helpers for the vectors that the iterations work on.

use luxel_core::{DType, Result, Tensor, Tree, keep};
use luxel_device_utils::Transfer;

pub fn epsilon(x: &Tensor) -> f64 {
    if x.dtype() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

pub fn least_normal(x: &Tensor) -> f64 {
    if x.dtype() == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
}

/// A relative tolerance that rounding leaves room for.
pub fn default_tolerance(x: &Tensor) -> f64 {
    if x.dtype() == DType::F32 { 1e-5 } else { 1e-10 }
}

/// A scalar with the type and the device of `like`.
pub fn number(like: &Tensor, value: f64) -> Tensor {
    like.zeros_like().sum(..).full_like(value)
}

pub fn identity(size: usize, like: &Tensor) -> Result<Tensor> {
    Tensor::eye(size, like.dtype()).to_device(&like.device())
}

pub fn zeros(shape: impl AsRef<[usize]>, like: &Tensor) -> Tensor {
    number(like, 0.0).broadcast_to(shape)
}

/// An angle for each element of `x`. Their sines and cosines are weights with no pattern.
pub fn uneven_angles(x: &Tensor) -> Result<Tensor> {
    Ok(Tensor::arange(x.len()).cast(x.dtype()).to_device(&x.device())?.square())
}

/// A divisor that turns 0 / 0 into 0.
pub fn or_one(x: &Tensor) -> Tensor {
    x.equal(0.0).select(1.0, x)
}

pub fn dot(a: &Tensor, b: &Tensor) -> Tensor {
    (a * b).sum(..)
}

pub fn largest(x: &Tensor) -> Tensor {
    x.abs().max(..)
}

/// The Euclidean norm of a vector, or of each column of a matrix. No square in it overflows or vanishes.
pub fn norm(x: &Tensor) -> Tensor {
    let unit = or_one(&x.stop_gradient().abs().max(keep(0)));
    (x / &unit).norm(0) * unit.squeeze(0)
}

pub fn is_finite(x: &Tensor) -> Tensor {
    x.is_finite().all(..)
}

pub fn chosen<T: Tree>(holds: &Tensor, if_true: &T, if_false: &T) -> Result<T> {
    if_true.zip_leaves(if_false, |a, b| holds.select(a, b))
}
