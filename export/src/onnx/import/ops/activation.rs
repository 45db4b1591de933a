//! Activations, by Luxel's own wherever it has them, since those run fused.

use luxel_layers::Activation;

use super::elementwise::{of_floats, of_numbers};
use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Relu", 1..=1, |_| of_numbers(Tensor::relu)),
    Operator::new("Sigmoid", 1..=1, |_| named(Activation::Sigmoid)),
    Operator::new("Tanh", 1..=1, |_| named(Activation::Tanh)),
    Operator::new("Softplus", 1..=1, |_| named(Activation::Softplus)),
    Operator::new("Softsign", 1..=1, |_| named(Activation::Softsign)),
    Operator::new("Mish", 1..=1, |_| named(Activation::Mish)),
    Operator::new("HardSwish", 1..=1, |_| named(Activation::HardSwish)),
    Operator::new("Elu", 1..=1, |attributes| {
        named(Activation::Elu(attributes.float_or("alpha", 1.0)))
    }),
    Operator::new("LeakyRelu", 1..=1, |attributes| {
        named(Activation::LeakyRelu(attributes.float_or("alpha", 0.01)))
    }),
    Operator::new("ThresholdedRelu", 1..=1, |attributes| {
        named(Activation::ThresholdRelu(attributes.float_or("alpha", 1.0)))
    }),
    Operator::new("Celu", 1..=1, |attributes| {
        named(Activation::Celu(attributes.float_where("alpha", 1.0, f32::is_normal)))
    }),
    Operator::new("Selu", 1..=1, |attributes| named(selu(attributes))).since(6),
    Operator::new("HardSigmoid", 1..=1, |attributes| named(hard_sigmoid(attributes))),
    Operator::new("Gelu", 1..=1, |attributes| named(gelu(attributes))),
    Operator::new("Swish", 1..=1, |attributes| named(swish(attributes))),
    Operator::new("GeGLU", 2..=2, |attributes| gated(gelu(attributes))),
    Operator::new("SwiGLU", 2..=2, |attributes| gated(swish(attributes))),
    Operator::new("Shrink", 1..=1, shrink),
    Operator::new("PRelu", 2..=2, |_| single(parametric_relu)).since(7),
    Operator::new("Dropout", 1..=3, dropout).since(7).outputs(2).settings(&[1, 2]),
];

fn named(activation: Activation) -> Kernel {
    of_floats(move |x| activation.call(x))
}

fn selu(attributes: &mut Attributes) -> Activation {
    const ALPHA: f32 = 1.673_263_2;
    const GAMMA: f32 = 1.050_701;
    let (alpha, gamma) = (attributes.float_or("alpha", ALPHA), attributes.float_or("gamma", GAMMA));
    if (alpha, gamma) == (ALPHA.into(), GAMMA.into()) {
        return Activation::Selu;
    }
    Activation::from(move |x: &Tensor| gamma * x.greater(0.0).select(x, alpha * x.expm1()))
}

fn hard_sigmoid(attributes: &mut Attributes) -> Activation {
    let (alpha, beta) = (attributes.float_or("alpha", 0.2), attributes.float_or("beta", 0.5));
    if (alpha, beta) == (f64::from(1.0_f32 / 6.0), 0.5) {
        return Activation::HardSigmoid;
    }
    Activation::from(move |x: &Tensor| (alpha * x + beta).clamp(0.0, 1.0))
}

fn gelu(attributes: &mut Attributes) -> Activation {
    let is_exact = attributes.choice("approximate", &[("none", true), ("tanh", false)]);
    if is_exact { Activation::GeluErf } else { Activation::Gelu }
}

fn swish(attributes: &mut Attributes) -> Activation {
    match attributes.float_or("alpha", 1.0) {
        1.0 => Activation::Swish,
        alpha => Activation::from(move |x: &Tensor| x * (alpha * x).sigmoid()),
    }
}

fn gated(activation: Activation) -> Kernel {
    single(move |call| {
        let gate = call.floats(0)?;
        let x = call.like(1, &gate)?;
        check_shape("a second input", x.shape(), gate.shape())?;
        Ok(gate.rounding(activation.call(&gate.tensor) * x))
    })
}

fn shrink(attributes: &mut Attributes) -> Kernel {
    let (bias, threshold) = (attributes.float_or("bias", 0.0), attributes.float_or("lambd", 0.5));
    of_floats(move |x| {
        x.less(-threshold).select(x + bias, x.greater(threshold).select(x - bias, 0.0))
    })
}

fn parametric_relu(call: &Call) -> Result<Value> {
    let value = call.numbers(0)?;
    let (x, slope) = (&value.tensor, call.like(1, &value)?);
    shapes::check_broadcasts_to(slope.shape(), x.shape())?;
    Ok(value.rounding(x.greater(0.0).select(x, x * slope)))
}

fn dropout(attributes: &mut Attributes) -> Kernel {
    attributes.limit_inputs_before(12, 1);
    // These matter only in training, which the opsets with a `ratio` cannot ask for.
    if attributes.opset < 12 {
        attributes.float("ratio");
    } else {
        attributes.int("seed");
    }
    let has_bool_mask = attributes.opset >= 10;
    several(move |call| {
        let x = call.floats(0)?;
        let is_training = call.optional(2, Call::read_float)?.is_some_and(|flag| flag != 0.0);
        ensure!(
            !is_training || call.optional(1, Call::read_float)? == Some(0.0),
            Config,
            "random dropout is not supported; export the model in evaluation mode"
        );
        let kept = x.tensor.ones_like();
        let mask = if has_bool_mask { Value::mask(kept.cast(DType::Bool)) } else { x.with(kept) };
        Ok(vec![x, mask])
    })
}
