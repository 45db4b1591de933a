//! The exact solution of Burgers' equation, u_t + u u_x = ν u_xx with u(x, 0) = −sin(πx).

use std::f64::consts::PI;

use luxel::prelude::*;

/// The viscosity ν of the usual benchmark, at which a front about 0.01 wide forms at x = 0.
pub const VISCOSITY: f64 = 0.01 / PI;

/// u(x, t) for t from 0 to 1, from `f64` tensors of one shape.
///
/// Cole and Hopf's transform leads to the heat equation. That makes u a mean of −sin(πy) over
/// y = x − z√(4νt), with weights exp(−z² − cos(πy) / 2πν).
pub fn solution(x: &Tensor, t: &Tensor) -> Tensor {
    // The weights are smooth, and nil beyond ±12, so an even grid is exact to rounding.
    let (z, last) = (Tensor::linspace(-12.0, 12.0, 121, F64), x.rank());
    let angle = PI * (x.unsqueeze(last) - &z * (4.0 * VISCOSITY * t.unsqueeze(last)).sqrt());
    let weights = (-z.square() - angle.cos() / (2.0 * PI * VISCOSITY)).softmax(last);
    -(weights * angle.sin()).sum(last)
}

/// The benchmark's grid as columns x and t: 256 places from −1 to 1, each at 100 times from 0 to 0.99.
pub fn grid() -> [Tensor; 2] {
    let (x, t) = (Tensor::linspace(-1.0, 1.0, 256, F64), Tensor::linspace(0.0, 0.99, 100, F64));
    meshgrid([&x, &t]).map(|values| values.reshape([256 * 100, 1]))
}
