//! Sends each operator to its kernel. Arguments are already checked.

use super::batch_norm::{batch_norm, batch_norm_gradient};
use super::resize::resize;
use super::scalar::Real;
use super::simd::Cpu;
use crate::error::Result;
use crate::ir::dtype::with_float;
use crate::ir::operator::Operator;
use crate::memory::buffer::Buffer;
use crate::memory::storage::{Operand, Storage};

impl Cpu {
    /// An operator's results, in row-major order.
    pub(crate) fn run_operator(self, op: &Operator, inputs: &[Operand]) -> Result<Vec<Storage>> {
        with_float!(inputs[0].slice.dtype(), T => {
            Ok(self.run_operator_as::<T>(op, inputs)?.into_iter().map(Storage::from).collect())
        })
    }

    fn run_operator_as<T: Real>(self, op: &Operator, inputs: &[Operand]) -> Result<Vec<Buffer<T>>> {
        let (x, input) = (inputs[0].layout, |index: usize| inputs[index].typed::<T>());
        Ok(match *op {
            Operator::Resize(_) if x.is_empty() => vec![Buffer::new(0)?],
            Operator::Resize(ref options) => vec![resize(self, options, input(0))?],
            _ if x.is_empty() => {
                vec![Buffer::new(0)?, Buffer::zeros(x.shape[1])?, Buffer::zeros(x.shape[1])?]
            }
            Operator::BatchNorm { epsilon } => {
                batch_norm(self, std::array::from_fn(input), epsilon)?.into()
            }
            Operator::BatchNormGradient { epsilon } => {
                batch_norm_gradient(self, std::array::from_fn(input), epsilon)?.into()
            }
        })
    }
}
