//! Pooling layers.

mod adaptive;
mod window;

pub use adaptive::{AdaptivePool, GlobalPool};
use luxel_core::internal::TensorInternals;
use luxel_core::{Result, Tensor, ensure};
pub use window::{LpPool, MaxPool, MeanPool};

/// (Σ |x|ᵖ)^(1/p), where `sum` gives the sums. Its derivative at zero is zero.
fn lp_norm(x: &Tensor, p: f64, sum: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    ensure!(p >= 1.0 && p.is_finite(), Config, "p must be finite and at least 1, got {p}");
    crate::leaf::expect_floats(x)?;
    let wide = x.widened();
    let sums = sum(&if p % 2.0 == 0.0 { wide.pow(p) } else { wide.abs().pow(p) })?;
    let is_zero = sums.equal(0.0);
    Ok(is_zero.select(0.0, is_zero.select(1.0, sums).pow(1.0 / p)).cast(x.dtype()))
}
