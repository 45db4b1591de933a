//! The posterior of Lotka and Volterra's model, given counts of hares and lynxes, as in Stan's case study.

mod common;

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Parser;
use luxel::plot::{Figure, Panel};
use luxel::prelude::*;
use luxel::solve::{Bounds, LeastSquares};
use luxel::uncertainty::density::{log_normal, normal};
use luxel::uncertainty::{Nuts, Posterior};
use luxel::{Dop853, io};

/// Samples the rates, the first populations and the noise of a predator and its prey.
#[derive(Parser)]
struct Options {
    /// A CSV file with the columns year, hare and lynx [default: simulate one]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    #[command(flatten)]
    common: common::Options,
}

#[derive(Clone, Tree)]
struct Model {
    /// α, β, γ and δ.
    rates: Tensor,
    /// Of the hares and of the lynxes, like the noise.
    start: Tensor,
    noise: Tensor,
}

/// The years, and a row of counts for each.
type Data = (Tensor, Tensor);

fn log_prior(Model { rates, start, noise }: &Model) -> Tensor {
    let [mean, deviation] = [[1.0, 0.05, 1.0, 0.05], [0.5, 0.05, 0.5, 0.05]].map(Tensor::from);
    normal(rates, mean, deviation).sum(..)
        + (log_normal(start, 10_f64.ln(), 1.0) + log_normal(noise, -1.0, 1.0)).sum(..)
}

/// The logarithms of the populations in these years.
fn solve(ode: &Ode<Tensor, Tensor>, model: &Model, years: &Tensor) -> Result<Tensor> {
    Ok(ode.solve_at(&model.start, &model.rates, years)?.log())
}

fn growth(populations: &Tensor, rates: &Tensor) -> Tensor {
    let ([hares, lynxes], r) = ([0, 1].map(|i| populations.at(0, i)), rates.unstack(0));
    stack([&r[0] - &r[1] * lynxes, &r[3] * hares - &r[2]], 0)
}

fn read(path: &Path) -> Result<Data> {
    let table = io::csv::read(path)?;
    let (years, counts) =
        (table.tensor(&["year"])?.squeeze(1).cast(F64), table.tensor(&["hare", "lynx"])?.cast(F64));
    if years.len() < 4 || counts.greater(0.0).all(..).item()? == 0.0 {
        return Err(Error::new(
            ErrorKind::Format,
            format!("{path:?}: needs four years or more, and counts above zero"),
        ));
    }
    let order = years.argsort(0);
    Ok((years.index_select(0, &order)?, counts.index_select(0, &order)?))
}

/// A cycle of the wrong length is a mode that chains never leave. So they start from the rates that best give each
/// year's growth from its counts, which has one minimum.
fn first_guess((years, counts): &Data) -> Result<Model> {
    let misfit = LeastSquares::new(|rates: &Tensor, (years, counts): &Data| {
        let [early, late] =
            [0, 1].map(|skipped| counts.slice(0, skipped..years.len() - 1 + skipped));
        let gaps = (years.slice(0, 1..) - years.slice(0, ..years.len() - 1)).unsqueeze(1);
        Ok(gaps * vmap(|middle| Ok(growth(middle, rates)), &(&early * &late).sqrt())?
            - (late / early).log())
    });
    let rates = misfit
        .bounds(Bounds::new().between("", 1e-6, f64::INFINITY))
        .solve(&Tensor::ones([4], F64), &(years.clone(), counts.clone()))?;
    Ok(Model { rates, start: counts.at(0, 0), noise: Tensor::from([0.5, 0.5]) })
}

fn main() -> Result<()> {
    let Options { data, common: options } = Options::parse();
    options.prepare()?;
    let solver =
        Solver::adaptive(Dop853).tolerances(1e-6, 1e-6).max_steps(1000).steps_for_state_only();
    let ode = Ode::new(solver, |_, populations: &Tensor, rates: &Tensor| {
        Ok(populations * growth(populations, rates))
    });
    let mut rng = Rng::new(options.seed).with_dtype(F64);
    let data = match data {
        Some(path) => read(&path)?,
        None => {
            let truth = Model {
                rates: [0.6, 0.03, 0.8, 0.025].into(),
                start: [30.0, 5.0].into(),
                noise: [0.2, 0.3].into(),
            };
            let years = Tensor::linspace(0.0, 20.0, 21, F64);
            (
                years.clone(),
                (solve(&ode, &truth, &years)? + truth.noise * rng.normal([21, 2])).exp(),
            )
        }
    };

    let (clock, own) = (Instant::now(), ode.clone());
    let posterior = Posterior::new(move |model: &Model, (years, counts): &Data| {
        Ok(log_prior(model) + log_normal(counts, solve(&own, model, years)?, &model.noise).sum(..))
    })
    .bounds(Bounds::new().positive(""));
    let sampler = Nuts::new().warm_up(options.scaled(500)).draws(options.scaled(2000)).spread(0.05);
    let draws = posterior.sample(&first_guess(&data)?, &data, sampler, &mut rng)?;
    let (seconds, summary) = (clock.elapsed().as_secs_f64(), draws.summary()?);
    io::npy::write(options.out.join("draws.npy"), &draws.to_unknowns())?;

    let ((years, counts), models) = (data, draws.values.map_leaves(|leaf| leaf.at(0, 0)));
    let grid = years.min(0) + (years.max(0) - years.min(0)) * Tensor::linspace(0.0, 1.0, 200, F64);
    let curves = vmap(|model| Ok(solve(&ode, model, &grid)?.exp()), &models)?.sort(0);
    let mut panel = Panel::new("Median and 90% band", "year", "count");
    for (index, name) in ["hares", "lynxes"].into_iter().enumerate() {
        let [low, median, high] =
            [1, 10, 19].map(|part| curves.at(0, curves.shape()[0] * part / 20).at(1, index));
        panel = panel.band("", &grid, &low, &high).line(name, &grid, &median).points(
            "",
            &years,
            &counts.at(1, index),
        );
    }
    let rate = |index| draws.values.rates.at(2, index).flatten_from(0);
    options.draw(
        "posterior.png",
        &Figure::new([panel, Panel::new("Draws", "α", "γ").points("", &rate(0), &rate(2))]),
    )?;

    options.draw("rates.png", &Figure::pairs(["α", "β", "γ", "δ"], &draws.values.rates)?)?;

    let least =
        summary.marginals.iter().map(|row| row.effective_size).fold(f64::INFINITY, f64::min);
    println!(
        "{summary}\n{least:.0} effective draws in {seconds:.2} s with warm-up, or {:.0} a second",
        least / seconds
    );
    Ok(())
}
