//! Whole operations that only the CPU has a kernel for. Each stands for a composition of primitives,
//! which other devices and exports use instead.

use crate::error::{Result, ensure};
use crate::ir::device::Device;
use crate::ir::infer::{common_device, floats};
use crate::ir::layout::Shape;
use crate::ir::spec::{Spec, SpecRef, checked_len};

/// Each takes floats of one type on the CPU, the first of which is `[batch, channels, ..]`.
#[derive(Clone, Debug, PartialEq)]
#[doc(hidden)]
pub enum Operator {
    /// From `(x, weight, bias)` to the result, and the batch's means and biased variances.
    BatchNorm { epsilon: f64 },
    /// From `(x, weight, mean, variance, dy)` to the gradients in `x`, the weight and the bias.
    BatchNormGradient { epsilon: f64 },
    /// From `x` to the resized image.
    Resize(Resize),
}

/// Linear interpolation along every spatial axis.
#[derive(Clone, Debug, PartialEq)]
#[doc(hidden)]
pub struct Resize {
    /// The result's spatial axes.
    pub space: Shape,
    /// Whether the first and last elements of each axis keep their places.
    pub is_aligned: bool,
    /// Whether this is the transpose of resizing from `space`.
    pub is_transposed: bool,
}

impl Resize {
    /// Where an output reads, when an axis of length `n` is resized to `m`.
    pub(crate) fn position(&self, output: usize, n: usize, m: usize) -> f64 {
        let [output, n, m] = [output, n, m].map(|count| count as f64);
        let position = match self.is_aligned {
            true => output * (n - 1.0) / (m - 1.0).max(1.0),
            false => (output + 0.5) * n / m - 0.5,
        };
        position.clamp(0.0, n - 1.0)
    }
}

#[doc(hidden)]
impl Operator {
    pub fn name(&self) -> &'static str {
        match self {
            Self::BatchNorm { .. } => "batch_norm",
            Self::BatchNormGradient { .. } => "batch_norm_gradient",
            Self::Resize(Resize { is_transposed: false, .. }) => "resize",
            Self::Resize(Resize { is_transposed: true, .. }) => "resize_gradient",
        }
    }

    /// The results' shapes, types and devices.
    pub fn infer(&self, inputs: &[SpecRef]) -> Result<Vec<Spec>> {
        let x = inputs.first().map_or(&[][..], |x| x.shape);
        ensure!(x.len() >= 2, Shape, "expected shape [batch, channels, ..], got {x:?}");
        let (dtype, device, channels) = (floats(inputs)?, common_device(inputs)?, &x[1..2]);
        ensure!(device == Device::Cpu, Device, "only the CPU has this kernel, not {device}");
        let (expected, results): (&[_], Vec<Shape>) = match self {
            Self::BatchNorm { .. } => {
                (&[x, channels, channels], [x, channels, channels].map(Shape::from).into())
            }
            Self::BatchNormGradient { .. } => (
                &[x, channels, channels, channels, x],
                [x, channels, channels].map(Shape::from).into(),
            ),
            Self::Resize(Resize { space, .. }) => {
                let fits = x.len() == space.len() + 2 && !space.is_empty();
                let has_space = !x[2..].contains(&0) && !space.contains(&0);
                ensure!(fits && has_space, Shape, "cannot resize shape {x:?} to {space:?}");
                (&[x], vec![x[..2].iter().chain(space).copied().collect()])
            }
        };
        let given = Vec::from_iter(inputs.iter().map(|input| input.shape));
        ensure!(given == expected, Shape, "expected the shapes {expected:?}, got {given:?}");
        checked_len(&results[0])?;
        Ok(results.into_iter().map(|shape| Spec { shape, dtype, device }).collect())
    }
}
