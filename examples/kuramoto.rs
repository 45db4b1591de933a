//! The Kuramoto-Sivashinsky equation, u_t + u u_x + u_xx + u_xxxx = 0, solved in time windows.
//!
//! On a period of 22 it is chaotic (Cvitanović, Davidchack and Siminos, 2010), so each window's error grows
//! through all the later ones.

mod common;

use std::f64::consts::TAU;

use clap::Parser;
use common::{Options, grid, relative_error, spectral};
use luxel::Complex;
use luxel::pde::{Domain, Problem};
use luxel::plot::{Figure, Panel};
use luxel::prelude::*;

const PERIOD: f64 = 22.0;
const WINDOW: usize = 10;
const SAMPLES: usize = 128;

fn start(x: &Tensor) -> Tensor {
    let angle = x * (TAU / PERIOD);
    angle.cos() * (1.0 + angle.sin()) + 0.3 * (3.0 * angle + 1.0).cos()
}

/// u twice in each unit of time.
fn reference(start: &Tensor, end: usize) -> Result<Tensor> {
    let k = spectral::wave_numbers(SAMPLES, PERIOD);
    let rates = k.square() - k.pow(4.0);
    let advection =
        move |u: &Tensor| Complex::new(0.0, -0.5 * &k) * Complex::from_pairs(&u.square().rfft(1));
    spectral::solve(start, &rates, advection, 0.002, [2 * end, 250])
}

fn main() -> Result<()> {
    let options = Options::parse();
    options.prepare()?;
    let windows = if options.short { 2 } else { 8 };
    let end = windows * WINDOW;
    let problem = Problem::new(Domain::interval(0.0, PERIOD).with_time(0.0, end as f64), ["u"])
        .equation("kuramoto-sivashinsky", |at| {
            let [u, u_t, u_x, u_xx, u_xxxx] = at.all(["u", "u_t", "u_x", "u_xx", "u_xxxx"])?;
            Ok(u_t + u * u_x + u_xx + u_xxxx)
        })
        .initial("u", |at| Ok(start(&at.get("x")?)))
        .periodic("x")
        .exact();
    let solution = options.pinn(64).hidden([18; 4]).windows(windows).solve(&problem)?;
    println!("{solution}");

    let x = Tensor::arange(SAMPLES).cast(F64) * (PERIOD / SAMPLES as f64);
    let t = Tensor::linspace(0.0, end as f64, 2 * end + 1, F64);
    let (learnt, exact) = (
        solution.get("u", &grid(&x, &t))?.reshape([SAMPLES, t.len()]),
        reference(&start(&x), end)?,
    );
    luxel::io::npy::write(options.out.join("u.npy"), &learnt)?;

    // The chaos shows in how a slightly different start drifts away.
    let nudged = reference(&(start(&x) + 1e-8 * (x * (2.0 * TAU / PERIOD)).cos()), end)?;
    let distance = |u: &Tensor| (u - &exact).norm(0) / exact.norm(0);
    let drift = distance(&nudged);
    let panels = [
        Panel::new("Learnt u", "t", "x").field(
            &learnt.transpose(),
            [0.0, end as f64],
            [0.0, PERIOD],
        ),
        Panel::new("Distance from the reference", "t", "relative L2 norm")
            .line("network", &t, &distance(&learnt))
            .line("a nudged start", &t, &drift)
            .log_y(),
    ];
    options.draw("kuramoto.png", &Figure::new(panels))?;
    println!(
        "a nudge to the start grows {:.0} times",
        (drift.at(0, 2 * end) / drift.at(0, 0)).item()?
    );
    println!("relative L2 error: {:.2e}", relative_error(&learnt, &exact)?);
    Ok(())
}
