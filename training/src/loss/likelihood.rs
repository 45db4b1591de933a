//! Weighted logarithms of probabilities, in which 0 · log 0 is 0 and has finite derivatives.

use luxel_core::Tensor;
use luxel_core::internal::FloatType;

/// How probabilities or rates are given.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scale {
    Log,
    Linear,
}

impl Scale {
    pub(super) fn log(self, x: &Tensor) -> Tensor {
        if self == Self::Log { x.clone() } else { x.log() }
    }

    /// The logarithm, ready to be multiplied by `weight`.
    pub(super) fn log_for(self, weight: &Tensor, x: &Tensor) -> Tensor {
        let (never, always) = if self == Self::Log { (f64::NEG_INFINITY, 0.0) } else { (0.0, 1.0) };
        self.log(&avoiding(x, weight, never, always))
    }
}

/// `x`, with `harmless` in place of each `pole` that has no weight. Masking the result instead
/// would leave 0 · ∞ in the derivatives.
fn avoiding(x: &Tensor, weight: &Tensor, pole: f64, harmless: f64) -> Tensor {
    (weight.equal(0.0) & x.equal(pole)).select(harmless, x)
}

/// −(1 − p)^gamma · log p.
pub(super) fn surprise(log_p: &Tensor, gamma: f64) -> Tensor {
    if gamma == 0.0 {
        return -log_p;
    }
    let doubt = -log_p.expm1();
    if gamma.fract() == 0.0 {
        return -(doubt.pow(gamma) * log_p);
    }
    // The second derivative goes through doubt^(gamma − 2), which overflows below this.
    let is_sure = doubt.less(match FloatType::expect(doubt.dtype()) {
        FloatType::BF16 | FloatType::F16 | FloatType::F32 => 1e-18,
        FloatType::F64 => 1e-150,
    });
    is_sure.select(0.0, -(is_sure.select(1.0, doubt).pow(gamma) * log_p))
}

/// The surprise at an event of probability `yes`, of which `x` is the logit or the probability.
pub(super) fn binary_surprise(x: &Tensor, yes: &Tensor, scale: Scale, gamma: f64) -> Tensor {
    let no = 1.0 - yes;
    let (log_yes, log_no) = match scale {
        Scale::Log => (
            -(-avoiding(x, yes, f64::NEG_INFINITY, 0.0)).softplus(),
            -avoiding(x, &no, f64::INFINITY, 0.0).softplus(),
        ),
        Scale::Linear => (scale.log_for(yes, x), (-avoiding(x, &no, 1.0, 0.0)).log1p()),
    };
    yes * surprise(&log_yes, gamma) + no * surprise(&log_no, gamma)
}
