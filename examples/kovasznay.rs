//! The steady Navier-Stokes equations, for Kovasznay's flow behind a grid (1948).
//!
//! The network is told the velocity on the boundary, and nothing about the pressure.

mod common;

use std::f64::consts::TAU;

use clap::Parser;
use common::{Options, grid, relative_error};
use luxel::pde::{At, Domain, Problem};
use luxel::plot::{Figure, Panel};
use luxel::prelude::*;

const REYNOLDS: f64 = 40.0;

/// The exact u and v, as columns.
fn velocity(points: &Tensor) -> Tensor {
    let rate = REYNOLDS / 2.0 - (REYNOLDS / 2.0).hypot(TAU);
    let (decay, angle) = ((rate * points.at(1, 0)).exp(), TAU * points.at(1, 1));
    stack([1.0 - &decay * angle.cos(), rate / TAU * decay * angle.sin()], 1)
}

/// The balance of momentum along one axis, in which `w` is the velocity.
fn momentum(at: &At, w: &str, axis: &str) -> Result<Tensor> {
    let [u, v, w_x, w_y, slope] =
        at.all(["u", "v", &format!("{w}_x"), &format!("{w}_y"), &format!("p_{axis}")])?;
    Ok(u * w_x + v * w_y + slope - at.laplacian(w)? / REYNOLDS)
}

fn main() -> Result<()> {
    let options = Options::parse();
    options.prepare()?;
    let problem = Problem::new(Domain::cuboid([[-0.5, 1.0], [-0.5, 1.5]]), ["u", "v", "p"])
        .equation("x momentum", |at| momentum(at, "u", "x"))
        .equation("y momentum", |at| momentum(at, "v", "y"))
        .equation("continuity", |at| Ok(at.get("u_x")? + at.get("v_y")?))
        .dirichlet("boundary", "u", |at| Ok(velocity(at.points()).at(1, 0)))
        .dirichlet("boundary", "v", |at| Ok(velocity(at.points()).at(1, 1)));
    let solution = options.pinn(48).hidden([20; 3]).solve(&problem)?;
    println!("{solution}");

    let points =
        grid(&Tensor::linspace(-0.5, 1.0, 151, F64), &Tensor::linspace(-0.5, 1.5, 201, F64));
    let (learnt, exact) =
        (stack([solution.get("u", &points)?, solution.get("v", &points)?], 1), velocity(&points));
    luxel::io::npy::write(options.out.join("velocity.npy"), &learnt.reshape([151, 201, 2]))?;
    let field = |title, values: Tensor| {
        Panel::new(title, "x", "y").field(&values.reshape([151, 201]), [-0.5, 1.0], [-0.5, 1.5])
    };
    let panels = [
        field("Learnt u", learnt.at(1, 0)),
        field("Learnt v", learnt.at(1, 1)),
        field("Error", (&learnt - &exact).norm(1)),
    ];
    options.draw("kovasznay.png", &Figure::new(panels))?;
    println!("relative L2 error of the velocity: {:.2e}", relative_error(&learnt, &exact)?);
    Ok(())
}
