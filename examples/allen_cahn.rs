//! The Allen-Cahn equation, u_t = 10⁻⁴ u_xx + 5u − 5u³, periodic on [−1, 1], from u = x² cos(πx).
//!
//! The problem is that of Raissi, Perdikaris and Karniadakis (2019).

mod common;

use std::f64::consts::PI;

use clap::Parser;
use common::{Options, grid, relative_error, spectral};
use luxel::Complex;
use luxel::pde::{Domain, Problem};
use luxel::plot::{Figure, Panel};
use luxel::prelude::*;

const DIFFUSIVITY: f64 = 1e-4;

fn start(x: &Tensor) -> Tensor {
    x.square() * (PI * x).cos()
}

fn reaction(u: &Tensor) -> Tensor {
    5.0 * u * (1.0 - u.square())
}

/// Adds an input to cos πx, sin πx and 2t − 1: the distance from x = ±1, as diffusion rounds off its kink.
///
/// The start has such a kink where its ends meet. A smooth network would spend its digits on imitating it.
fn with_kink(inputs: &Tensor) -> Result<Tensor> {
    let [cosine, _, time] = inputs.split(1, [1, 1, 1]);
    let squared_distance = (cosine + 1.0) * (2.0 / (PI * PI)) + 1e-20;
    let squared_width = 2.0 * DIFFUSIVITY * (time + 1.0) + 1e-14;
    let z = (&squared_distance / &squared_width).sqrt();
    let kink =
        squared_distance.sqrt() * z.erf() + (squared_width / PI).sqrt() * (-z.square()).exp();
    Ok(concat([inputs, &kink], 1))
}

fn places(count: usize) -> Tensor {
    Tensor::arange(count).cast(F64) * (2.0 / count as f64) - 1.0
}

/// u at 512 places and 201 times. The kink needs a finer grid than that.
fn reference() -> Result<Tensor> {
    let rates = -DIFFUSIVITY * spectral::wave_numbers(8192, 2.0).square();
    let rest = |u: &Tensor| Complex::from_pairs(&reaction(u).rfft(1));
    Ok(spectral::solve(&start(&places(8192)), &rates, rest, 1e-3, [200, 5])?.slice_step(0, .., 16))
}

fn main() -> Result<()> {
    let options = Options::parse();
    options.prepare()?;
    // The initial condition is a penalty, since building it in would keep its kink sharp for all time.
    let problem = Problem::new(Domain::interval(-1.0, 1.0).with_time(0.0, 1.0), ["u"])
        .equation("allen-cahn", |at| {
            let [u, u_t, u_xx] = at.all(["u", "u_t", "u_xx"])?;
            Ok(u_t - DIFFUSIVITY * u_xx - reaction(&u))
        })
        .initial("u", |at| Ok(start(&at.get("x")?)))
        .periodic("x")
        .exact();
    let network = |inputs, outputs| {
        chain![WrappedFunction::new(with_kink), mlp([inputs + 1, 16, 16, 16, 16, outputs], Tanh)]
    };
    let solution = options.pinn(64).network(network).solve(&problem)?;
    println!("{solution}");

    let points = grid(&places(512), &Tensor::linspace(0.0, 1.0, 201, F64));
    let (learnt, reference) = (solution.get("u", &points)?.reshape([512, 201]), reference()?);
    luxel::io::npy::write(options.out.join("u.npy"), &learnt)?;
    let field = |title, u: &Tensor| Panel::new(title, "x", "t").field(u, [-1.0, 1.0], [0.0, 1.0]);
    options.draw(
        "allen_cahn.png",
        &Figure::new([field("Learnt u", &learnt), field("Error", &(&learnt - &reference).abs())]),
    )?;
    println!("relative L2 error: {:.2e}", relative_error(&learnt, &reference)?);
    Ok(())
}
