//! The CPU's kernel for linear resizing. It is linear and has its transpose, so it has every derivative.

use luxel_ad::apply_operator;
use luxel_ad::extend::CustomOp;
use luxel_core::internal::{Operator, Resize};
use luxel_core::{Result, Tensor};

use crate::kernel;

/// The gradient sums twice this many terms in the image's own precision.
const MAX_FACTOR: usize = 128;

/// `x` with these spatial axes, if the kernel suits it.
pub fn resized(x: &Tensor, space: &[usize], is_aligned: bool) -> Option<Result<Tensor>> {
    let len = x.shape()[..2].iter().chain(space).copied().fold(1, usize::saturating_mul);
    let is_moderate = x.shape()[2..].iter().zip(space).all(|(&n, &m)| m.div_ceil(n) <= MAX_FACTOR);
    let resize = Resize { space: space.into(), is_aligned, is_transposed: false };
    (is_moderate && kernel::suits(x, len)).then(|| Resizing(resize).call(x))
}

#[derive(Clone)]
struct Resizing(Resize);

type Tangents = Vec<Option<Tensor>>;

impl Resizing {
    fn operator(&self) -> Operator {
        Operator::Resize(self.0.clone())
    }

    fn call(&self, x: &Tensor) -> Result<Tensor> {
        Ok(apply_operator(self.clone(), self.operator(), std::slice::from_ref(x))?.remove(0))
    }
}

impl CustomOp for Resizing {
    fn name(&self) -> &'static str {
        self.operator().name()
    }

    fn output_like(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        kernel::output_like(&self.operator(), inputs)
    }

    fn evaluate(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        kernel::evaluate(&self.operator(), inputs)
    }

    fn jvp(&self, _: &[Tensor], _: &[Tensor], dx: &[Option<Tensor>]) -> Result<Tangents> {
        Ok(vec![dx[0].as_ref().map(|dx| self.call(dx)).transpose()?])
    }

    fn transpose(&self, x: &[Tensor], _: &[bool], dy: &[Option<Tensor>]) -> Result<Tangents> {
        let (space, is_transposed) = (x[0].shape()[2..].into(), !self.0.is_transposed);
        let transpose = Self(Resize { space, is_transposed, ..self.0 });
        Ok(vec![dy[0].as_ref().map(|dy| transpose.call(dy)).transpose()?])
    }

    /// The members' samples make one larger batch.
    fn batch(&self, x: &[Tensor], _: &[bool]) -> Result<Option<Vec<Tensor>>> {
        let (front, rest) = x[0].shape().split_at(2);
        let y = self.call(&x[0].reshape([&[front[0] * front[1]], rest].concat()))?;
        Ok(Some(vec![y.reshape([front, &y.shape()[1..]].concat())]))
    }
}
