//! Gaussian random fields, and what the two operators make of them. All of it is computed in
//! `f64`, and given as `[count, points]` in `f32`.

use luxel::prelude::*;

const VISCOSITY: f64 = 0.1;
/// The points on [0, 2π) at which Burgers' equation is solved.
pub const FINE: usize = 256;
/// The points on [0, 1] at which the DeepONet sees a function.
pub const SENSORS: usize = 101;

/// Multiplies complex numbers by i.
fn times_i(z: &Tensor) -> Tensor {
    stack([-z.at(2, 1), z.at(2, 0)], 2)
}

/// Solutions of u_t + u u_x = ν u_xx, at t = 0 and at t = 1. They start with mean zero and a
/// covariance proportional to (4 − Δ)⁻², and their root mean square is about 0.8.
pub fn burgers(rng: &mut Rng, count: usize) -> (Tensor, Tensor) {
    let k = Tensor::arange(FINE / 2 + 1).cast(F64).unsqueeze(1);
    let amplitude = k.greater(0.0).select(1.6 * FINE as f64 / (k.square() + 4.0), 0.0);
    let start = amplitude * rng.split().with_dtype(F64).normal([count, FINE / 2 + 1, 2]);

    // The Cole-Hopf transform, u = −2ν φ_x / φ, leaves the heat equation, φ_t = ν φ_xx.
    let integral = (-times_i(&start) / k.at_least(1.0)).irfft([FINE]);
    let phi = (-integral / (2.0 * VISCOSITY)).exp().rfft(1) * (-VISCOSITY * k.square()).exp();
    let end = -2.0 * VISCOSITY * (times_i(&phi) * k).irfft([FINE]) / phi.irfft([FINE]);
    (start.irfft([FINE]).cast(F32), end.cast(F32))
}

/// Functions with covariance exp(−(x − y)² / 2l²), for l = 0.2, and their integrals from zero.
pub fn antiderivatives(rng: &mut Rng, count: usize) -> Result<(Tensor, Tensor)> {
    let x = Tensor::linspace(0.0, 1.0, SENSORS, F64);
    let covariance = (-0.5 * ((x.unsqueeze(1) - x) / 0.2).square()).exp();
    // So smooth a covariance is singular to rounding, unless its diagonal is raised.
    let factor = (covariance + 1e-10 * Tensor::eye(SENSORS, F64)).cholesky()?;
    let u = rng.split().with_dtype(F64).normal([count, SENSORS]).matmul(&factor.transpose());
    let trapezoids = u.cumsum(1) - 0.5 * (&u + u.slice(1, ..1));
    Ok((u.cast(F32), (trapezoids / (SENSORS - 1) as f64).cast(F32)))
}
