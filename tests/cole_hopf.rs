//! The exact solution by which the Burgers examples measure their errors.

#[path = "../examples/common/cole_hopf.rs"]
mod cole_hopf;

use std::f64::consts::PI;

use cole_hopf::{VISCOSITY, grid, solution};
use luxel::prelude::*;

fn largest(x: Tensor) -> f64 {
    x.abs().max(..).item().unwrap()
}

#[test]
fn it_meets_the_equation_inside_the_front_and_away_from_it() -> Result<()> {
    let [x, t] = Rng::new(0).with_dtype(F64).halton(500, 2).split(1, [1, 1]);
    // Cubing crowds the points around x = 0.
    let x = (2.0 * x - 1.0).pow(3.0);
    let [u, u_x, u_xx] = derivatives(|x| Ok(solution(x, &t)), &x)?;
    let [_, u_t] = derivatives(|t| Ok(solution(&x, t)), &t)?;
    assert!(largest(u_x.clone()) > 100.0);
    assert!(largest(u_t + u * u_x - VISCOSITY * u_xx) < 1e-9);
    Ok(())
}

#[test]
fn it_meets_the_initial_and_boundary_conditions() {
    let [x, t] = grid().map(|column| column.reshape([256, 100]));
    let u = solution(&x, &t);
    assert!(largest(u.at(1, 0) + (PI * x.at(1, 0)).sin()) < 1e-14);
    assert!(largest(u.slice_step(0, .., 255)) < 1e-13);
}
