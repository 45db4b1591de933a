//! The CPU's kernels for batch normalisation in training and its first gradient. Every other derivative
//! comes from the composition.

use luxel_ad::apply_operator;
use luxel_ad::extend::{CustomOp, apply};
use luxel_ad::{jvp, vjp};
use luxel_core::internal::{Operator, TensorInternals};
use luxel_core::{Result, Tensor};

use crate::functional::{batch_norm, batch_statistics};
use crate::kernel::{self, or_zeros};

/// The last two take `x`, the weight, and the statistics, which only spare them work and so have no derivative.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    /// From `(x, weight, bias)` to the output and the statistics.
    Forward,
    /// From those three operands' tangents to the output's.
    Tangent,
    /// The transpose of that.
    Backward,
}

/// The position of the first input in which a derivative's pass is linear.
const FIRST_LINEAR: usize = 4;

#[derive(Clone, Copy)]
struct Normalise {
    pass: Pass,
    epsilon: f64,
}

type Tangents = Vec<Option<Tensor>>;

/// The output, the mean and the biased variance. The last two carry no derivative.
pub fn normalise(operands: &[Tensor; 3], epsilon: f64) -> Result<[Tensor; 3]> {
    let results = Normalise { pass: Pass::Forward, epsilon }.call(operands)?;
    Ok(results.try_into().expect("the kernel has three results"))
}

/// `x`, the weight and the linear inputs, or something for each of those.
fn differentiable<T: Clone>(inputs: &[T]) -> Vec<T> {
    [&inputs[..2], &inputs[FIRST_LINEAR..]].concat()
}

impl Normalise {
    fn operator(self) -> Option<Operator> {
        match (self.pass, self.epsilon) {
            (Pass::Forward, epsilon) => Some(Operator::BatchNorm { epsilon }),
            (Pass::Tangent, _) => None,
            (Pass::Backward, epsilon) => Some(Operator::BatchNormGradient { epsilon }),
        }
    }

    fn call(self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        match self.operator() {
            Some(operator) => apply_operator(self, operator, inputs),
            None => apply(self, inputs),
        }
    }

    /// What a derivative's pass computes, from its differentiable inputs.
    fn derivative(self, all: &[Tensor]) -> Result<Vec<Tensor>> {
        let composed = |operands: &Vec<Tensor>| {
            let (x, [mean, variance]) = (&operands[0], batch_statistics(&operands[0])?);
            let [weight, bias] = [1, 2].map(|index| operands[index].along(1, x.rank()));
            Ok(batch_norm(x, &mean, &variance, self.epsilon)? * weight + bias)
        };
        let at = vec![all[0].clone(), all[1].clone(), all[1].zeros_like()];
        if self.pass == Pass::Tangent {
            Ok(vec![jvp(composed, &at, &all[2..].to_vec())?.1])
        } else {
            vjp(composed, &at)?.1.call(&all[2])
        }
    }
}

impl CustomOp for Normalise {
    fn name(&self) -> &'static str {
        self.operator().map_or("batch_norm_tangent", |operator| operator.name())
    }

    fn output_like(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        match self.operator() {
            Some(operator) => kernel::output_like(&operator, inputs),
            None => Ok(inputs[..1].to_vec()),
        }
    }

    fn reads_values(&self) -> bool {
        self.pass != Pass::Tangent
    }

    fn evaluate(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        match self.operator() {
            Some(operator) => kernel::evaluate(&operator, inputs),
            None => self.derivative(&differentiable(inputs)),
        }
    }

    fn jvp(&self, x: &[Tensor], y: &[Tensor], dx: &[Option<Tensor>]) -> Result<Tangents> {
        if self.pass == Pass::Forward {
            let statistics = y[1..].iter().map(Tensor::stop_gradient);
            let all = x[..2].iter().cloned().chain(statistics).chain(or_zeros(x, dx));
            let dy = Self { pass: Pass::Tangent, ..*self }.call(&Vec::from_iter(all))?.pop();
            return Ok(vec![dy, None, None]);
        }
        let at = differentiable(x);
        let tangents = or_zeros(&at, &differentiable(dx));
        let (_, pushed) = jvp(|all: &Vec<Tensor>| self.derivative(all), &at, &tangents)?;
        Ok(pushed.into_iter().map(Some).collect())
    }

    /// Only `Tangent` is ever applied to tangents.
    fn transpose(&self, x: &[Tensor], _: &[bool], dy: &[Option<Tensor>]) -> Result<Tangents> {
        let Some(dy) = dy[0].clone() else { return Ok(vec![None; x.len()]) };
        let backward = Self { pass: Pass::Backward, ..*self };
        let gradients = backward.call(&[&x[..FIRST_LINEAR], &[dy]].concat())?;
        Ok([const { None }; FIRST_LINEAR]
            .into_iter()
            .chain(gradients.into_iter().map(Some))
            .collect())
    }

    /// The members are further channels.
    fn batch(&self, inputs: &[Tensor], is_batched: &[bool]) -> Result<Option<Vec<Tensor>>> {
        let size = inputs.iter().zip(is_batched).find_map(|(x, &flag)| flag.then(|| x.shape()[0]));
        let (Some(size), channels) = (size, inputs[0].shape()[1 + usize::from(is_batched[0])])
        else {
            return Ok(None);
        };
        let channel_axis = |rank: usize| usize::from(rank > 1);
        let merged = |(x, &flag): (&Tensor, &bool)| {
            let mut shape = x.shape()[usize::from(flag)..].to_vec();
            let (axis, all) =
                (channel_axis(shape.len()), x.broadcast_to([&[size], &shape[..]].concat()));
            shape[axis] *= size;
            all.move_axis(0, axis).reshape(shape)
        };
        let split = |y: Tensor| {
            let (axis, mut shape) = (channel_axis(y.rank()), y.shape().to_vec());
            shape.splice(axis..=axis, [size, channels]);
            y.reshape(shape).move_axis(axis, 0)
        };
        let results = self.call(&Vec::from_iter(inputs.iter().zip(is_batched).map(merged)))?;
        Ok(Some(results.into_iter().map(split).collect()))
    }
}
