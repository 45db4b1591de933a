//! A Bayesian neural network on two moons, after Lux's tutorial. It draws the classes, and how sure it is of them.

mod common;

use std::f64::consts::PI;

use clap::Parser;
use common::Options;
use luxel::plot::{Figure, Panel};
use luxel::prelude::*;
use luxel::uncertainty::density::{bernoulli_logit, normal};
use luxel::uncertainty::{Nuts, Posterior, r_hat};

const POINTS: usize = 80;
const SIDE: usize = 40;

/// Points, and the moon of each.
fn moons(rng: &mut Rng) -> (Tensor, Tensor) {
    let labels = Tensor::arange(POINTS).cast(F64).less(POINTS as f64 / 2.0).cast(F64);
    let (angle, side) = (PI * rng.uniform([POINTS]), 2.0 * &labels - 1.0);
    let points = stack([&side * (angle.cos() - 0.5), side * (angle.sin() - 0.25)], 1);
    (points + 0.15 * rng.normal([POINTS, 2]), labels)
}

fn main() -> Result<()> {
    let options = Options::parse();
    options.prepare()?;
    let mut rng = Rng::new(options.seed).with_dtype(F64);
    let (data, model) = (moons(&mut rng), mlp([2, 3, 2, 1], Tanh));
    let (start, st) = model.setup(&mut rng);
    let logits =
        move |ps: &Params, x: &Tensor| Result::<_>::Ok(model.apply(x, ps, &st)?.0.squeeze(1));

    let network = logits.clone();
    let posterior = Posterior::new(move |ps: &Params, (x, labels): &(Tensor, Tensor)| {
        Ok(normal(&ps.to_flat()?, 0.0, 3.0).sum(..)
            + bernoulli_logit(labels, &network(ps, x)?).sum(..))
    });
    let sampler = Nuts::new()
        .warm_up(options.scaled(1000))
        .draws(options.scaled(500))
        .target_acceptance(0.95);
    let draws = posterior.sample(&start, &data, sampler, &mut rng)?;

    // Hidden units can swap places, so the chains are compared by their predictions and not by their weights.
    let chances =
        |x: &Tensor| vmap(|chain| vmap(|ps| Ok(logits(ps, x)?.sigmoid()), chain), &draws.values);
    let axis = Tensor::linspace(-3.0, 3.0, SIDE, F64);
    let field = chances(&stack(meshgrid([&axis, &axis]), 2).reshape([SIDE * SIDE, 2]))?;
    let panel = |title: &str, values: Tensor| {
        let panel = Panel::new(title, "x", "y").field(
            &values.reshape([SIDE, SIDE]),
            [-3.0, 3.0],
            [-3.0, 3.0],
        );
        data.0
            .chunks(0, POINTS / 2)
            .iter()
            .fold(panel, |panel, moon| panel.points("", &moon.at(1, 0), &moon.at(1, 1)))
    };
    options.draw(
        "bayesian_network.png",
        &Figure::new([
            panel("Mean chance", field.mean([0, 1])),
            panel("Its deviation", field.std([0, 1], 1)),
        ]),
    )?;

    let (x, labels) = moons(&mut rng);
    let unseen = chances(&x)?;
    let accuracy = unseen.mean([0, 1]).round().equal(labels).cast(F64).mean(..).item()?;
    println!("divergences: {}", draws.is_divergent.cast(F64).sum(..).item()?);
    println!(
        "accuracy on new points {accuracy:.3}, with an R-hat of at most {:.3}",
        r_hat(&unseen)?.max(..).item()?
    );
    Ok(())
}
