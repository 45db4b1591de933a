//! An inverse problem: find the viscosity ν in Burgers' equation, u_t + u u_x = ν u_xx, from noisy
//! measurements of u. The initial and boundary conditions are not known.
//!
//! A network for u must fit both the measurements and the equation, and ν is one more parameter.

mod common;

use clap::Parser;
use common::cole_hopf::{self, VISCOSITY};
use common::{Options, Panel};
use luxel::prelude::*;

/// Columns of x and t.
type Points = [Tensor; 2];

/// Optimisers take any tree of tensors.
#[derive(Clone, Tree)]
struct Unknowns {
    network: Params,
    /// As a logarithm, ν stays positive and moves by factors.
    log_viscosity: Tensor,
}

#[derive(Clone, Tree)]
struct Data {
    sensors: Points,
    measured: Tensor,
    /// Where the equation is enforced.
    collocation: Points,
}

fn network() -> Chain {
    mlp([2, 16, 16, 16, 1], Tanh)
}

fn u(unknowns: &Unknowns, x: &Tensor, t: &Tensor) -> Result<Tensor> {
    network().bind(&unknowns.network, &State::new()).call(&concat([x, &(2.0 * t - 1.0)], 1))
}

/// How far the equation is from holding at each point.
fn residual(unknowns: &Unknowns, [x, t]: &Points) -> Result<Tensor> {
    let [u0, u_x, u_xx] = derivatives(|x| u(unknowns, x, t), x)?;
    let [_, u_t] = derivatives(|t| u(unknowns, x, t), t)?;
    Ok(u_t + u0 * u_x - unknowns.log_viscosity.exp() * u_xx)
}

fn loss(unknowns: &Unknowns, data: &Data) -> Result<Tensor> {
    let Data { sensors: [x, t], measured, collocation } = data;
    let misfit = mse(&u(unknowns, x, t)?, measured)?;
    Ok(misfit + residual(unknowns, collocation)?.square().mean(..))
}

/// From the unit square to x in [−1, 1) and t in [0, 1).
fn domain(square: Tensor) -> Points {
    let [x, t] = square.split(1, [1, 1]);
    [2.0 * x - 1.0, t]
}

fn main() -> Result<()> {
    let options = Options::parse();
    options.prepare()?;
    let mut rng = Rng::new(options.seed).with_dtype(F64);

    // The experiment: 2,000 samples, with noise of 1% of their standard deviation.
    let sensors = domain(rng.latin_hypercube(2000, 2));
    let exact = cole_hopf::solution(&sensors[0], &sensors[1]);
    let measured = &exact + 0.01 * exact.std(.., 0) * rng.normal(exact.shape());

    // Few samples fall in the front, where ν matters. Enforcing the equation most where it is most
    // wrong makes the network resolve the front all the same.
    let (network, _) = network().setup(&mut rng);
    let misfit = compile(|(unknowns, points): &(Unknowns, Points)| residual(unknowns, points));
    let mut draw = |unknowns: &Unknowns| -> Result<Data> {
        let points = domain(rng.halton(20_000, 2));
        let r = misfit.call(&(unknowns.clone(), points.clone()))?.abs().squeeze(1);
        let kept = rng.sample_without_replacement(&(&r / r.mean(..) + 1.0), 2000)?;
        let collocation = points.try_map_leaves(|_, column| column.index_select(0, &kept))?;
        Ok(Data { sensors: sensors.clone(), measured: measured.clone(), collocation })
    };

    // The first guess is ten times too high.
    let mut viscosity = 10.0 * VISCOSITY;
    let start = Unknowns { network, log_viscosity: Tensor::from(viscosity.ln()) };
    let mut minimiser = Minimiser::from_loss(start, Bfgs::ss_broyden(), loss)?;
    let (mut step, mut steps, mut estimates) = (0, vec![0.0], vec![viscosity]);
    for _ in 0..options.scaled(20) {
        let report = minimiser.run(&draw(minimiser.params())?, 100)?;
        step += report.steps;
        viscosity = minimiser.params().log_viscosity.exp().item()?;
        println!("step {step:4}  loss {:.3e}  viscosity {viscosity:.6}", report.loss);
        steps.push(step as f64);
        estimates.push(viscosity);
    }

    let [x, t] = cole_hopf::grid();
    let (learnt, exact) = (u(minimiser.params(), &x, &t)?, cole_hopf::solution(&x, &t));
    let field = Panel::new("Samples and learnt u", "x", "t")
        .field(&learnt.reshape([256, 100]), -1.0..1.0, 0.0..1.0)
        .points("", &sensors[0], &sensors[1]);
    let (steps, estimates) = (Tensor::from(steps), Tensor::from(estimates));
    let progress = Panel::new("Viscosity", "step", "ν")
        .line("estimate", &steps, &estimates)
        .points("", &steps, &estimates)
        .line("truth", &steps, &estimates.full_like(VISCOSITY));
    options.draw("inverse.png", &[field, progress])?;

    let error = (learnt - &exact).norm(..) / exact.norm(..);
    println!("relative L2 error of u: {:.2e}", error.item()?);
    let error = 100.0 * (viscosity / VISCOSITY - 1.0).abs();
    println!("viscosity {viscosity:.6} against the true {VISCOSITY:.6}, an error of {error:.2}%");
    Ok(())
}
