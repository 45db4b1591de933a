//! An inverse problem: find the viscosity ν in Burgers' equation, u_t + u u_x = ν u_xx, from noisy
//! measurements of u. The initial and boundary conditions are not known.
//!
//! A network for u must fit both the measurements and the equation, and ν is one more parameter.

mod common;

use clap::Parser;
use common::cole_hopf::{self, VISCOSITY};
use common::{Options, relative_error};
use luxel::pde::{Domain, Problem};
use luxel::plot::{Figure, Panel};
use luxel::prelude::*;

fn main() -> Result<()> {
    let options = Options::parse();
    options.prepare()?;
    let mut rng = Rng::new(options.seed).with_dtype(F64);

    // The experiment: 2,000 samples, with noise of 1% of their standard deviation.
    let square = rng.latin_hypercube(2000, 2);
    let (x, t) = (2.0 * square.at(1, 0) - 1.0, square.at(1, 1));
    let exact = cole_hopf::solution(&x, &t);
    let measured = &exact + 0.01 * exact.std(.., 0) * rng.normal(exact.shape());

    // The first guess is ten times too high. A low weight keeps the noise from bending the equation.
    let problem = Problem::new(Domain::interval(-1.0, 1.0).with_time(0.0, 1.0), ["u"])
        .unknown("nu", 10.0 * VISCOSITY)
        .equation("burgers", |at| {
            let [u, u_t, u_x, u_xx, nu] = at.all(["u", "u_t", "u_x", "u_xx", "nu"])?;
            Ok(u_t + u * u_x - nu * u_xx)
        })
        .data("u", &stack([&x, &t], 1), &measured)
        .weight(0.03);
    let (mut steps, mut estimates) = (Vec::new(), Vec::new());
    let solution = options.pinn(48).hidden([16; 3]).solve_until(&problem, |progress, so_far| {
        steps.push(progress.steps as f64);
        estimates.push(so_far.coefficient("nu")?);
        Ok(false)
    })?;
    println!("{solution}");

    let [places, times] = cole_hopf::grid();
    let learnt = solution.get("u", &concat([&places, &times], 1))?;
    let field = Panel::new("Samples and learnt u", "x", "t")
        .field(&learnt.reshape([256, 100]), [-1.0, 1.0], [0.0, 1.0])
        .points("", &x, &t);
    let (steps, estimates) = (Tensor::from(steps), Tensor::from(estimates));
    let progress = Panel::new("Viscosity", "Gauss-Newton step", "ν")
        .line("estimate", &steps, &estimates)
        .points("", &steps, &estimates)
        .line("truth", &steps, &estimates.full_like(VISCOSITY));
    options.draw("inverse.png", &Figure::new([field, progress]))?;

    let exact = cole_hopf::solution(&places, &times).squeeze(1);
    println!("relative L2 error of u: {:.2e}", relative_error(&learnt, &exact)?);
    let viscosity = solution.coefficient("nu")?;
    let error = 100.0 * (viscosity / VISCOSITY - 1.0).abs();
    println!("viscosity {viscosity:.6} against the true {VISCOSITY:.6}, an error of {error:.2}%");
    Ok(())
}
