//! A small residual network learns CIFAR-10, from images that are shifted and mirrored at random.

#[path = "../common/mod.rs"]
mod common;
mod data;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use data::{CLASSES, Labelled, SIDE};
use luxel::prelude::*;

/// The most pixels by which an image is shifted.
const SHIFT: usize = 4;

/// The most images that the picture shows for a class.
const SHOWN: usize = 12;

/// Trains a small residual network on CIFAR-10.
#[derive(Parser)]
struct Options {
    /// A folder with the files of cifar-10-binary.tar.gz, unpacked
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Passes over the training images
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    epochs: u32,
    #[command(flatten)]
    common: common::Options,
}

/// Three stages, each of which halves the image and doubles the channels.
fn resnet(channels: usize) -> Chain {
    let conv = |inputs, outputs, stride: usize| {
        let conv = Conv::new(inputs, outputs, [3, 3]).stride(stride).padding(1).without_bias();
        chain![conv, BatchNorm::new(outputs).activation(Relu)]
    };
    let stage = |inputs: usize| {
        let width = 2 * inputs;
        let residual = SkipConnection::new(chain![conv(width, width, 1), conv(width, width, 1)]);
        chain![conv(inputs, width, 2), residual]
    };
    chain![
        conv(3, channels, 1),
        stage(channels),
        stage(2 * channels),
        stage(4 * channels),
        GlobalPool::mean(),
        Flatten,
        Dense::new(8 * channels, CLASSES),
    ]
}

fn normalised(bytes: &Tensor) -> Tensor {
    bytes.cast(F32) / 64.0 - 2.0
}

/// Gives each image a shift of its own, with reflected borders, and mirrors half of them.
fn augmented(images: &Tensor, rng: &mut Rng) -> Result<Tensor> {
    let (count, margin) = (images.shape()[0], (SHIFT, SHIFT));
    let [rows, columns] =
        [(); 2].map(|()| rng.randint([count, 1], 0..2 * SHIFT as i64 + 1) + Tensor::arange(SIDE));
    let columns = rng.uniform([count, 1]).less(0.5).select(columns.flip([1]), &columns);
    let padded = images.pad([(0, 0), (0, 0), margin, margin], PadMode::Reflect);
    let places = rows.unsqueeze(2) * padded.shape()[3] as f64 + columns.unsqueeze(1);
    let places = places.flatten_from(1).unsqueeze(1).broadcast_to([count, 3, SIDE * SIDE]);
    Ok(padded.flatten_from(2).gather(2, &places)?.reshape(images.shape()))
}

fn train(model: Chain, data: &Labelled, epochs: usize, rng: &mut Rng) -> Result<Predictor> {
    let (ps, st) = model.setup(rng);
    let mut loader = DataLoader::new(data, 64)?
        .shuffle(rng.split())
        .augment(|(images, labels), rng| Ok((normalised(&augmented(&images, rng)?), labels)));
    let recipe = AdamW::new(5e-3).schedule(Schedule::one_cycle(epochs * loader.batch_count()));
    let mut trainer = Trainer::new(model.clone(), ps, st, recipe, supervised(cross_entropy));
    let start = Instant::now();
    trainer
        .fit(&mut loader, epochs)
        .on_epoch(|epoch| {
            println!("{epoch}, after {:.1?}", start.elapsed());
            Ok(())
        })
        .run()?;
    Ok(Predictor::new(model, trainer.params(), trainer.state())?.chunk_size(250))
}

/// A row for each class, with the images that the network is surest belong to it.
fn surest(images: &Tensor, logits: &Tensor) -> Result<Tensor> {
    let shown = SHOWN.min(images.shape()[0]);
    let (_, best) = logits.log_softmax(1).transpose().top_k(1, shown);
    let chosen = images.index_select(0, &best.flatten_from(0))?;
    Ok(chosen.reshape([CLASSES, shown, 3, SIDE, SIDE]).cast(F32) / 255.0)
}

fn run(Options { data, epochs, common }: Options) -> Result<(), Box<dyn Error>> {
    common.prepare()?;
    let [seen, (images, labels)] = data::load(&data)?
        .map(|part| part.map_leaves(|x| x.slice(0, ..common.scaled(x.shape()[0]))));
    let epochs = common.scaled(epochs as usize);
    let classifier = train(resnet(16), &seen, epochs, &mut Rng::new(common.seed))?;
    let logits = classifier.call(&normalised(&images))?;
    common.draw_images("cifar.png", &surest(&images, &logits)?)?;
    println!("test accuracy: {:.2}%", 100.0 * accuracy(&logits, &labels)?.item()?);
    Ok(())
}

fn main() -> ExitCode {
    let outcome = run(Options::parse()).inspect_err(|error| eprintln!("error: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
