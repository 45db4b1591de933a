//! Trains LeNet-5 on MNIST.

mod data;
mod download;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use luxel::prelude::*;

/// Trains LeNet-5 on MNIST.
#[derive(Parser)]
struct Options {
    /// A folder with the four IDX files, gzipped or not [default: download them into a cache]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Passes over the training images, counting those of the checkpoint
    #[arg(long, value_name = "N", default_value_t = 3)]
    epochs: usize,
    /// Decides the initial weights and the order of the images
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Saves to this file every 100 steps and at the end, and resumes from it if it exists
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// cpu, cuda or cuda:N [default: a GPU if one can be used]
    #[arg(long)]
    device: Option<Device>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome =
        World::run(|world| run(options, world)).inspect_err(|error| eprintln!("error: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn lenet() -> Chain {
    chain![
        Conv::new(1, 6, [5, 5]).activation(Relu),
        MaxPool::new([2, 2]),
        Conv::new(6, 16, [5, 5]).activation(Relu),
        MaxPool::new([2, 2]),
        Flatten,
        Dense::new(256, 120).activation(Relu),
        Dense::new(120, 84).activation(Relu),
        Dense::new(84, 10),
    ]
}

fn run(options: Options, world: &World) -> Result<(), Box<dyn Error>> {
    let folder = options.data.map_or_else(download::into_cache, Ok)?;
    let (train, test) = (data::load(&folder, "train")?, data::load(&folder, "t10k")?);

    let (model, mut rng) = (lenet(), Rng::new(options.seed));
    let device = options.device.unwrap_or_else(gpu_device);
    let (ps, st) = model.setup(&mut rng).to_device(&device)?;
    let mut trainer =
        Trainer::new(model.clone(), ps, st, Adam::new(1e-3), supervised(cross_entropy))
            .distribute(world)?;
    let mut loader = DataLoader::new(&train, 128)?
        .shuffle(rng.split())
        .on_device(&device)
        .map(|(images, labels)| Ok((normalised(&images), labels)));

    let start = Instant::now();
    let mut fit = trainer.fit(&mut loader, options.epochs);
    if let Some(path) = options.checkpoint {
        fit = fit.checkpoint(path, 100);
    }
    if !world.is_root() {
        return Ok(fit.run().map(drop)?);
    }
    fit.on_start(|start| {
        let steps = start.trainer().steps();
        if steps > 0 {
            println!("resumed after step {steps}");
        }
        Ok(())
    })
    .on_epoch(|epoch| {
        println!("{epoch}, after {:.1?}", start.elapsed());
        Ok(())
    })
    .run()?;

    let classifier = Predictor::new(model, trainer.params(), trainer.state())?.chunk_size(500);
    let (images, labels) = test.to_device(&device)?;
    let share = accuracy(&classifier.call(&normalised(&images))?, &labels)?;
    println!("test accuracy: {:.2}%", 100.0 * share.item()?);
    Ok(())
}

/// From bytes `[batch, 28, 28]` to one channel with MNIST's mean and deviation taken out.
fn normalised(images: &Tensor) -> Tensor {
    (images.unsqueeze(1).cast(F32) / 255.0 - 0.1307) / 0.3081
}
