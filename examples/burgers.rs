//! A physics-informed network solves Burgers' equation, from the equation alone:
//!
//! u_t + u u_x = ν u_xx, with u(x, 0) = −sin(πx) and u(±1, t) = 0.
//!
//! The problem is that of Raissi, Perdikaris and Karniadakis (2017).

mod common;

use std::f64::consts::PI;

use clap::Parser;
use common::cole_hopf::{self, VISCOSITY};
use common::{Options, Panel};
use luxel::prelude::*;

/// Columns of x and t.
type Points = [Tensor; 2];

fn network() -> Chain {
    let dense = |inputs, outputs| {
        Dense::new(inputs, outputs).weight_init(Init::glorot_uniform()).bias_init(Init::zeros())
    };
    let hidden = |inputs| dense(inputs, 16).activation(Tanh);
    chain![hidden(2), hidden(16), hidden(16), hidden(16), dense(16, 1)]
}

/// This form meets the initial and boundary conditions whatever the network gives.
fn u(ps: &Params, x: &Tensor, t: &Tensor) -> Result<Tensor> {
    let (free, _) = network().apply(&concat([x, &(2.0 * t - 1.0)], 1), ps, &State::new())?;
    Ok(-(PI * x).sin() + t * (1.0 - x.square()) * free)
}

/// How far the equation is from holding at each point.
fn residual(ps: &Params, [x, t]: &Points) -> Result<Tensor> {
    let [u0, u_x, u_xx] = derivatives(|x| u(ps, x, t), x)?;
    let [_, u_t] = derivatives(|t| u(ps, x, t), t)?;
    Ok(u_t + u0 * u_x - VISCOSITY * u_xx)
}

/// Training differentiates this in the parameters, through the derivatives in x and t.
fn loss(ps: &Params, points: &Points) -> Result<Tensor> {
    Ok(residual(ps, points)?.square().mean(..))
}

fn main() -> Result<()> {
    let options = Options::parse();
    options.prepare()?;
    let mut rng = Rng::new(options.seed).with_dtype(F64);
    let (ps, _) = network().setup(&mut rng);

    // A network can fit fixed points and be wrong between them. So we keep drawing new ones, and
    // favour those with a large residual. The loss on all that are drawn is the one to trust.
    let misfit = compile(|(ps, points): &(Params, Points)| Ok(residual(ps, points)?.abs()));
    let mut draw = |ps: &Params| -> Result<(Points, f64)> {
        let [x, t] = rng.halton(30_000, 2).split(1, [1, 1]);
        let points = [2.0 * x - 1.0, t];
        let r = misfit.call(&(ps.clone(), points.clone()))?.squeeze(1);
        let kept = rng.sample_without_replacement(&(&r / r.mean(..) + 1.0), 3000)?;
        let points = points.try_map_leaves(|_, column| column.index_select(0, &kept))?;
        Ok((points, r.square().mean(..).item()?))
    };
    let (mut points, mut fresh) = draw(&ps)?;
    println!("method     steps  loss     on fresh points");

    // Adam finds the rough shape.
    let mut trainer = Trainer::from_loss(ps, Adam::new(3e-3), loss);
    for _ in 0..options.scaled(5) {
        let mut loss = 0.0;
        for _ in 0..200 {
            loss = trainer.step(&points)?.item()?;
        }
        (points, fresh) = draw(trainer.params())?;
        println!("Adam       {:5}  {loss:.2e}  {fresh:.2e}", trainer.steps());
    }

    // A quasi-Newton method finds the digits. It keeps its curvature when the points change.
    let mut minimiser = Minimiser::from_loss(trainer.params().clone(), Bfgs::ss_broyden(), loss)?;
    let mut steps = 0;
    for _ in 0..options.scaled(16) {
        let report = minimiser.run(&points, 250)?;
        steps += report.steps;
        (points, fresh) = draw(minimiser.params())?;
        println!("SSBroyden  {steps:5}  {:.2e}  {fresh:.2e}", report.loss);
    }

    // Only now do we look at the exact solution.
    let [x, t] = cole_hopf::grid();
    let learnt = u(minimiser.params(), &x, &t)?.reshape([256, 100]);
    let exact = cole_hopf::solution(&x, &t).reshape([256, 100]);
    luxel::io::npy::write(options.out.join("u.npy"), &learnt)?;

    let (x, error) = (x.reshape([256, 100]).at(1, 0), &learnt - &exact);
    let field = |title, u: &Tensor| Panel::new(title, "x", "t").field(u, -1.0..1.0, 0.0..1.0);
    let mut slices = Panel::new("Learnt (lines) and exact (dots)", "x", "u");
    for j in [0, 40, 99] {
        let [some_x, some_u] = [&x, &exact.at(1, j)].map(|all| all.slice_step(0, .., 5));
        let label = format!("t = {}", j as f64 / 100.0);
        slices = slices.line(&label, &x, &learnt.at(1, j)).points("", &some_x, &some_u);
    }
    let panels = [field("Learnt u", &learnt), slices, field("Error", &error.abs())];
    options.draw("burgers.png", &panels)?;

    println!("root mean square residual on 30000 fresh points: {:.2e}", fresh.sqrt());
    println!("relative L2 error: {:.2e}", (error.norm(..) / exact.norm(..)).item()?);
    Ok(())
}
