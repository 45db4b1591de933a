//! A denoising diffusion model learns to draw MNIST's digits.
//!
//! An image x is turned into noise ε along a quarter of a circle, cos(a) x + sin(a) ε. A U-Net learns
//! the velocity on that path, and following it back from pure noise gives a new image.

#[path = "../common/mod.rs"]
mod common;
#[path = "../mnist/data.rs"]
mod data;
#[path = "../mnist/download.rs"]
mod download;
#[cfg(test)]
mod tests;
mod unet;

use std::error::Error;
use std::f64::consts::FRAC_PI_2;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use luxel::prelude::*;
use unet::UNet;

const BATCH: usize = 32;

/// The picture has so many rows, and as many columns.
const ROWS: usize = 8;

/// Trains a denoising diffusion model on MNIST, and draws new digits.
#[derive(Parser)]
struct Options {
    /// A folder with the four IDX files, gzipped or not [default: download them into a cache]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Training steps, of 32 images each
    #[arg(long, value_name = "N", default_value_t = 3000, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    #[command(flatten)]
    common: common::Options,
}

/// Noisy images, and the angle of each.
type Noisy = (Tensor, Tensor);

/// Gives images of bytes `[batch, height, width]` a random angle each, and their velocities there.
fn noised(bytes: &Tensor, rng: &mut Rng) -> (Noisy, Tensor) {
    let images = bytes.unsqueeze(1).cast(F32) / 127.5 - 1.0;
    let (noise, count) = (rng.normal(images.shape()), images.shape()[0]);
    let angles = FRAC_PI_2 * rng.uniform([count]);
    let [cos, sin] = [angles.cos(), angles.sin()].map(|x| x.reshape([count, 1, 1, 1]));
    ((&cos * &images + &sin * &noise, angles), cos * noise - sin * images)
}

/// Draws images of this shape by DDPM's sampler. Each step splits x into an image and noise, and
/// mixes them again at a smaller angle, with part of the noise drawn anew.
fn sample(
    velocity: impl Fn(&Noisy) -> Result<Tensor>,
    shape: &[usize],
    steps: usize,
    rng: &mut Rng,
) -> Result<Tensor> {
    let mut x = rng.normal(shape);
    for step in (1..=steps).rev() {
        let [from, to] = [step, step - 1].map(|step| FRAC_PI_2 * step as f64 / steps as f64);
        let v = velocity(&(x.clone(), Tensor::full([shape[0]], from, F32)))?;
        let image = from.cos() * &x - from.sin() * &v;
        let noise = from.sin() * &x + from.cos() * &v;
        let kept = to.tan() / from.tan();
        let noise = kept * noise + (1.0 - kept * kept).sqrt() * rng.normal(shape);
        x = to.cos() * image + to.sin() * noise;
    }
    Ok(x)
}

fn train(
    model: UNet,
    images: &Tensor,
    steps: usize,
    rng: &mut Rng,
) -> Result<Predictor<Noisy, Tensor>> {
    let (ps, st) = model.setup(rng);
    let recipe = Adam::new(3e-3).clip_global_norm(1.0).schedule(Schedule::one_cycle(steps));
    let mut trainer = Trainer::new(model.clone(), ps, st, recipe, supervised(mse));
    for step in 1..=steps {
        let chosen = rng.randint([BATCH], 0..images.shape()[0] as i64);
        let loss = trainer.step(&noised(&images.index_select(0, &chosen)?, rng))?;
        if step % 250 == 0 {
            println!("step {step:4}: loss {:.4}", loss.item()?);
        }
    }
    Ok(Predictor::new(model, trainer.params(), trainer.state())?.chunk_size(ROWS * ROWS))
}

fn run(Options { data, steps, common }: Options) -> Result<(), Box<dyn Error>> {
    common.prepare()?;
    let folder = data.map_or_else(download::into_cache, Ok)?;
    let ((images, _), (unseen, _)) = (data::load(&folder, "train")?, data::load(&folder, "t10k")?);
    let mut rng = Rng::new(common.seed);
    let network = train(UNet::new(16), &images, common.scaled(steps as usize), &mut rng)?;

    let shape = [ROWS * ROWS, 1, 28, 28];
    let samples = sample(|noisy| network.call(noisy), &shape, common.scaled(100), &mut rng)?;
    common.draw_images("diffusion.png", &(0.5 + 0.5 * samples).reshape([ROWS, ROWS, 1, 28, 28]))?;

    let unseen = unseen.slice(0, ..common.scaled(unseen.shape()[0]));
    let (noisy, velocities) = noised(&unseen, &mut rng);
    let error = common::relative_error(&network.call(&noisy)?, &velocities)?;
    println!("relative error of the velocities of held-out images: {:.1}%", 100.0 * error);
    Ok(())
}

fn main() -> ExitCode {
    let outcome = run(Options::parse()).inspect_err(|error| eprintln!("error: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
