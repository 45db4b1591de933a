//! Multiplying by a random or a computed factor.

use luxel_core::internal::{TensorInternals, axis_len};
use luxel_core::{Result, Rng, Tensor, ensure};

use crate::leaf::expect_floats;

pub(crate) fn check_rate(rate: f64) -> Result<()> {
    ensure!(
        (0.0..=1.0).contains(&rate),
        Config,
        "the dropout rate must be within [0, 1], got {rate}"
    );
    Ok(())
}

/// Zero with this rate, and otherwise 1 / (1 − rate).
pub(crate) fn dropout_factors(rng: &mut Rng, shape: &[usize], rate: f64) -> Result<Tensor> {
    check_rate(rate)?;
    // The few values of a uniform draw in half precision would change the rate.
    let (dtype, mut wide) = (rng.dtype(), rng.clone().with_dtype(rng.dtype().widened()));
    let kept = wide.uniform(shape).greater_equal(rate).cast(dtype);
    *rng = wide.with_dtype(dtype);
    Ok(if rate < 1.0 { kept * (1.0 - rate).recip() } else { kept })
}

/// Zeroes each element with this rate, and divides the others by 1 − rate.
///
/// # Errors
///
/// If `x` is not floats, or the rate is outside [0, 1].
pub fn dropout(x: &Tensor, rate: f64, rng: &mut Rng) -> Result<Tensor> {
    expect_floats(x).map_err(|error| error.during("dropout"))?;
    let mut own = Rng::from_key(&rng.split().key().moved(x.device())?)?.with_dtype(x.dtype());
    Ok(x * dropout_factors(&mut own, x.shape(), rate)?)
}

/// a · σ(b), where a and b are the halves of an axis: the gated linear unit.
///
/// # Errors
///
/// If `x` is not floats, or the axis is missing or of odd length.
pub fn glu(x: &Tensor, axis: usize) -> Result<Tensor> {
    expect_floats(x).map_err(|error| error.during("glu"))?;
    let len = axis_len(x.shape(), axis).map_err(|error| error.during("glu"))?;
    ensure!(len % 2 == 0, Shape, "glu: shape {:?} needs an axis {axis} of even length", x.shape());
    let [a, b] = x.split(axis, [len / 2; 2]);
    Ok(a * b.sigmoid())
}
