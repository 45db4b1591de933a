//! A physics-informed network solves Burgers' equation, from the equation alone:
//!
//! u_t + u u_x = ν u_xx, with u(x, 0) = −sin(πx) and u(±1, t) = 0.
//!
//! The problem is that of Raissi, Perdikaris and Karniadakis (2017).

mod common;

use std::f64::consts::PI;

use clap::Parser;
use common::cole_hopf::{self, VISCOSITY};
use common::{Options, relative_error};
use luxel::pde::{Domain, Problem, constant};
use luxel::plot::{Figure, Panel};
use luxel::prelude::*;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Trains a larger network for longer, to about eight digits
    #[arg(long)]
    precise: bool,
    /// The number of Gauss-Newton steps
    #[arg(long)]
    steps: Option<usize>,
}

fn problem() -> Problem {
    Problem::new(Domain::interval(-1.0, 1.0).with_time(0.0, 1.0), ["u"])
        .equation("burgers", |at| {
            let [u, u_t, u_x, u_xx] = at.all(["u", "u_t", "u_x", "u_xx"])?;
            Ok(u_t + u * u_x - VISCOSITY * u_xx)
        })
        .initial("u", |at| Ok(-(PI * at.get("x")?).sin()))
        .exact()
        .dirichlet("boundary", "u", constant(0.0))
        .exact()
}

fn main() -> Result<()> {
    let Arguments { options, precise, steps } = Arguments::parse();
    options.prepare()?;
    // A steep front is cheaper to make with depth than with width.
    let (hidden, usual_steps) = if precise { (vec![12; 8], 104) } else { (vec![10; 6], 48) };
    let solution = options.pinn(steps.unwrap_or(usual_steps)).hidden(hidden).solve(&problem())?;
    println!("{solution}");

    // Only now do we look at the exact solution.
    let [x, t] = cole_hopf::grid();
    let learnt = solution.get("u", &concat([&x, &t], 1))?.reshape([256, 100]);
    let exact = cole_hopf::solution(&x, &t).reshape([256, 100]);
    luxel::io::npy::write(options.out.join("u.npy"), &learnt)?;

    let x = x.reshape([256, 100]).at(1, 0);
    let field = |title, u: &Tensor| Panel::new(title, "x", "t").field(u, [-1.0, 1.0], [0.0, 1.0]);
    let mut slices = Panel::new("Learnt (lines) and exact (dots)", "x", "u");
    for j in [0, 40, 99] {
        let [some_x, some_u] = [&x, &exact.at(1, j)].map(|all| all.slice_step(0, .., 5));
        let label = format!("t = {}", j as f64 / 100.0);
        slices = slices.line(&label, &x, &learnt.at(1, j)).points("", &some_x, &some_u);
    }
    let panels = [field("Learnt u", &learnt), slices, field("Error", &(&learnt - &exact).abs())];
    options.draw("burgers.png", &Figure::new(panels))?;
    println!("relative L2 error: {:.2e}", relative_error(&learnt, &exact)?);
    Ok(())
}
