//! Trains the shared library's network on a damped pendulum, and saves its weights.

mod model;

use std::path::PathBuf;

use clap::Parser;
use luxel::io::safetensors::save_model;
use luxel::prelude::*;

/// Trains the network of the shared_library example.
#[derive(Parser)]
struct Options {
    /// The safetensors file to write
    output: PathBuf,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut rng = Rng::new(0).with_dtype(F64);
    let x = 4.0 * rng.uniform([256, model::INPUTS]) - 2.0;
    let acceleration = -x.slice(1, ..1).sin() - 0.1 * x.slice(1, 1..);
    let batch = (x, acceleration);

    let (ps, st) = model::model().setup(&mut rng);
    let mut trainer = Trainer::new(model::model(), ps, st, Adam::new(0.001), supervised(mse));
    for _ in 0..30_000 {
        trainer.step(&batch)?;
    }
    println!("final MSE: {:.1e}", trainer.evaluate(&batch)?.item()?);
    save_model(&options.output, trainer.params(), trainer.state())
}
