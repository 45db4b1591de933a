//! Helmholtz's equation, Δu + u = f on a square, with u = 0 on its sides.
//!
//! The source f is that of u = sin(πx) sin(4πy), as in Wang, Teng and Perdikaris (2021).

mod common;

use std::f64::consts::PI;

use clap::Parser;
use common::{Options, grid, relative_error};
use luxel::pde::{Domain, Problem, constant};
use luxel::plot::{Figure, Panel};
use luxel::prelude::*;

fn wave(points: &Tensor) -> Tensor {
    (PI * points.at(1, 0)).sin() * (4.0 * PI * points.at(1, 1)).sin()
}

fn main() -> Result<()> {
    let options = Options::parse();
    options.prepare()?;
    let source = |points: &Tensor| (1.0 - 17.0 * PI * PI) * wave(points);
    let problem = Problem::new(Domain::cuboid([[-1.0, 1.0]; 2]), ["u"])
        .equation(
            "helmholtz",
            move |at| Ok(at.laplacian("u")? + at.get("u")? - source(at.points())),
        )
        .dirichlet("boundary", "u", constant(0.0))
        .exact();
    let solution = options.pinn(72).hidden([20; 3]).solve(&problem)?;
    println!("{solution}");

    let side = Tensor::linspace(-1.0, 1.0, 201, F64);
    let points = grid(&side, &side);
    let [learnt, exact] =
        [solution.get("u", &points)?, wave(&points)].map(|u| u.reshape([201, 201]));
    luxel::io::npy::write(options.out.join("u.npy"), &learnt)?;
    let field = |title, u: &Tensor| Panel::new(title, "x", "y").field(u, [-1.0, 1.0], [-1.0, 1.0]);
    options.draw(
        "helmholtz.png",
        &Figure::new([field("Learnt u", &learnt), field("Error", &(&learnt - &exact).abs())]),
    )?;
    println!("relative L2 error: {:.2e}", relative_error(&learnt, &exact)?);
    Ok(())
}
