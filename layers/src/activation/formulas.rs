//! Each activation in tensor operations.
//!
//! A fused activation is differentiated in forward mode, so an overflow in a branch that `select`
//! does not take cannot reach a derivative.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, SQRT_2};

use luxel_core::Tensor;

use super::Activation::{self, *};

/// From Klambauer, Unterthiner, Mayr and Hochreiter, "Self-normalizing neural networks", 2017.
pub const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
pub const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;

pub fn composite(activation: &Activation, x: &Tensor) -> Tensor {
    let if_positive = |otherwise: Tensor| x.greater(0.0).select(x, otherwise);
    match *activation {
        Identity => x.clone(),
        Relu => x.relu(),
        Relu6 => x.clamp(0.0, 6.0),
        LeakyRelu(slope) => if_positive(slope * x),
        ThresholdRelu(threshold) => x.less_equal(threshold).select(0.0, x),
        Elu(alpha) => if_positive(alpha * x.expm1()),
        Celu(alpha) => if_positive(alpha * (x / alpha).expm1()),
        Selu => SELU_SCALE * composite(&Elu(SELU_ALPHA), x),
        Gelu => x * gelu_gate(x).0,
        GeluErf => x * (0.5 + 0.5 * (FRAC_1_SQRT_2 * x).erf()),
        Swish => x * x.sigmoid(),
        HardSwish => x * composite(&HardSigmoid, x),
        Mish => x * x.softplus().tanh(),
        Lisht => x * x.tanh(),
        Sigmoid => x.sigmoid(),
        HardSigmoid => (x.clamp(-3.0, 3.0) + 3.0) / 6.0,
        LogSigmoid => -(-x).softplus(),
        Tanh => x.tanh(),
        HardTanh => x.clamp(-1.0, 1.0),
        Softsign => x / (1.0 + x.abs()),
        Softplus => x.softplus(),
        LogCosh => log_cosh(x),
        TanhShrink => x - x.tanh(),
        SoftShrink(amount) => x.abs().less_equal(amount).select(0.0, x - amount * x.sign()),
        Custom(ref custom) => (custom.function)(x),
    }
}

const GELU_LINEAR: f64 = SQRT_2 * FRAC_2_SQRT_PI;
const GELU_CUBIC: f64 = 0.044715 * GELU_LINEAR;

/// (1 + tanh u)/2 as σ(2u), which does not cancel for negative x; and the x² in it.
fn gelu_gate(x: &Tensor) -> (Tensor, Tensor) {
    // Beyond ±30 the sigmoid is exactly 0 or 1, and an infinite x² would make the slope NaN.
    let square = x.square().minimum(900.0);
    ((x * (GELU_LINEAR + GELU_CUBIC * &square)).sigmoid(), square)
}

/// A shorter form of the slope than differentiating gives, if there is one.
pub fn slope(activation: &Activation) -> Option<fn(&Tensor) -> Tensor> {
    matches!(activation, Gelu).then_some(|x| {
        let (gate, square) = gelu_gate(x);
        let spread = (1.0 - &gate) * &gate * x;
        spread * (GELU_LINEAR + 3.0 * GELU_CUBIC * square) + gate
    })
}

fn log_cosh(x: &Tensor) -> Tensor {
    // cosh x − 1 = (eˣ − 1)²/(2eˣ) does not cancel near zero.
    let near_zero = (0.5 * x.expm1().square() / x.exp()).log1p();
    let size = x.abs();
    size.less(1.0).select(near_zero, &size + (-2.0 * &size).exp().log1p() - LN_2)
}
