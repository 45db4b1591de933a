//! A continuous normalising flow (Chen et al., 2018) on two moons.
//!
//! A velocity field v(t, x) carries the data at t = 0 to a standard normal at t = 1. Along the way the
//! logarithm of a point's volume grows at the rate div v, which gives the model's density exactly.

mod common;

use std::f64::consts::{PI, TAU};

use clap::Parser;
use common::Options;
use luxel::plot::{Figure, Panel};
use luxel::prelude::*;

/// The deviation of the noise around the two arcs.
const NOISE: f64 = 0.1;

/// The picture and the integral cover the square from −REACH to REACH, in CELLS² cells.
const REACH: f64 = 3.0;
const CELLS: usize = 150;

/// Positions `[points, 2]`, and the logarithm of how much each one's volume has grown.
type Cloud = (Tensor, Tensor);

/// The points that lie these shares of the way along the upper moon and then the lower.
fn on_moons(shares: &Tensor) -> Tensor {
    let moon = (2.0 * shares).floor();
    let (angle, side) = (PI * (2.0 * shares - &moon), 1.0 - 2.0 * moon);
    stack([&side * (angle.cos() - 0.5), side * (angle.sin() - 0.25)], 1)
}

fn draw_moons(rng: &mut Rng, count: usize) -> Tensor {
    on_moons(&rng.uniform([count])) + NOISE * rng.normal([count, 2])
}

fn normal_log_density(x: &Tensor, deviation: f64) -> Tensor {
    -0.5 * (x / deviation).square().sum(x.rank() - 1) - (TAU * deviation * deviation).ln()
}

/// The noise's density, averaged along the moons by the midpoint rule.
fn true_log_density(x: &Tensor) -> Result<Tensor> {
    let centres = on_moons(&((Tensor::arange(400).cast(F32) + 0.5) / 400.0));
    map_chunks(x, 1000, |x| {
        Ok(normal_log_density(&(x.unsqueeze(1) - &centres), NOISE).logsumexp(1) - 400_f64.ln())
    })
}

fn log_density(flow: &Ode<Cloud, Params>, ps: &Params, x: &Tensor) -> Result<Tensor> {
    let (z, growth) = flow.solve_final(&(x.clone(), x.at(1, 0).zeros_like()), ps, [0.0, 1.0])?;
    Ok(normal_log_density(&z, 1.0) + growth)
}

fn main() -> Result<()> {
    let options = Options::parse();
    options.prepare()?;
    let mut rng = Rng::new(options.seed);
    let (train, test) = (draw_moons(&mut rng, 20_000), draw_moons(&mut rng, options.scaled(5000)));

    let hidden = |inputs| Dense::new(inputs, 32).activation(Tanh);
    let net = chain![hidden(3), hidden(32), Dense::new(32, 2)];
    let (ps, st) = net.setup(&mut rng);
    let flow = Ode::new(Solver::fixed(Rk4, 0.1), move |t, (x, _): &Cloud, ps: &Params| {
        let clock = (2.0 * t - 1.0).broadcast_to([x.shape()[0], 1]);
        let velocity = |x: &Tensor| Ok(net.apply(&concat([x, &clock], 1), ps, &st)?.0);
        Ok((velocity(x)?, divergence(velocity, x)?))
    });
    // It is scored with another solver, so that it gains nothing from the training solver's error.
    let precise = flow.with_solver(Solver::adaptive(Tsit5).tolerances(1e-5, 1e-5));

    // Ten steps of four stages, the divergence in each, and the gradient through it all compile into one plan.
    let mut loader =
        DataLoader::new(&train.slice(0, ..options.scaled(20_000)), 250)?.shuffle(rng.split());
    let epochs = options.scaled(20);
    // At twice this rate, the field can grow too sharp for ten steps, and training then exploits their error.
    let recipe = Adam::new(0.01)
        .clip_global_norm(1.0)
        .schedule(Schedule::one_cycle(epochs * loader.batch_count()));
    let mut trainer =
        Trainer::from_loss(ps, recipe, move |ps, x| Ok(-log_density(&flow, ps, x)?.mean(..)));
    trainer
        .fit(&mut loader, epochs)
        .on_epoch(|epoch| {
            println!("{epoch}");
            Ok(())
        })
        .run()?;
    let ps = trainer.params();

    let width = 2.0 * REACH / CELLS as f64;
    let axis = (Tensor::arange(CELLS).cast(F32) + 0.5) * width - REACH;
    let grid = stack(meshgrid([&axis, &axis]), 2).reshape([CELLS * CELLS, 2]);
    let [learnt, truth] = [log_density(&precise, ps, &grid)?, true_log_density(&grid)?]
        .map(|x| x.exp().reshape([CELLS, CELLS]));
    // Backwards in time, the flow turns noise into samples.
    let noise = rng.normal([2000, 2]);
    let (samples, _) = precise.solve_final(&(noise.clone(), noise.at(1, 0)), ps, [1.0, 0.0])?;
    let density =
        |title, values| Panel::new(title, "x", "y").field(values, [-REACH, REACH], [-REACH, REACH]);
    let [x, y] = samples.split(1, [1, 1]);
    let cloud = Panel::new("Samples from the flow", "x", "y").points("", &x, &y);
    let panels = [density("True density", &truth), density("Learnt density", &learnt), cloud];
    options.draw("flow.png", &Figure::new(panels))?;

    let score = log_density(&precise, ps, &test)?.mean(..).item()?;
    let best = true_log_density(&test)?.mean(..).item()?;
    let gap = best - score;
    println!("held-out log-likelihood: {score:.3} for the true {best:.3}, a gap of {gap:.3} nats");
    println!("the density integrates to {:.4}", learnt.sum(..).item()? * width * width);
    Ok(())
}
