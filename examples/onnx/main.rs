//! Runs an ONNX model on the arrays of an NPZ file, exports it again, or turns it into C.

mod arrays;
mod convert;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use luxel::export::OnnxModel;
use luxel::io::npz;
use luxel::prelude::{Layer, Rng, compile};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Works with ONNX models. The exit status is 1 if a model or an input is refused.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Lists a model's inputs, outputs and parameters
    Show {
        /// The ONNX file
        model: PathBuf,
    },
    /// Runs a model, on arrays that have the graph's names
    Run {
        /// The ONNX file
        model: PathBuf,
        /// The .npz file of the inputs
        inputs: PathBuf,
        /// The .npz file to write the outputs to
        outputs: PathBuf,
        /// Compile the model first
        #[arg(long)]
        compile: bool,
    },
    /// Imports a model and exports it again. Its dynamic axes stay so, unless --size fixes them
    Copy {
        /// The ONNX file
        model: PathBuf,
        /// The ONNX file to write
        copy: PathBuf,
        #[command(flatten)]
        sizes: convert::Sizes,
    },
    /// Writes a model as model.c and model.h. A dynamic axis has the length 1, unless --size gives another
    C {
        /// The ONNX file
        model: PathBuf,
        /// The folder for the files, which is created if need be
        folder: PathBuf,
        #[command(flatten)]
        sizes: convert::Sizes,
    },
}

fn main() -> ExitCode {
    let outcome = match Options::parse().command {
        Command::Show { model } => show(&model),
        Command::Run { model, inputs, outputs, compile } => run(&model, &inputs, &outputs, compile),
        Command::Copy { model, copy, sizes } => convert::copy(&model, &copy, &sizes),
        Command::C { model, folder, sizes } => convert::to_c(&model, &folder, &sizes),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn show(model: &Path) -> Result<()> {
    let model = OnnxModel::load(model)?;
    model.inputs().iter().for_each(|port| println!("input {port}"));
    model.outputs().iter().for_each(|port| println!("output {port}"));
    println!("{}", model.setup(&mut Rng::new(0).with_dtype(model.dtype())).0);
    Ok(())
}

fn run(model: &Path, inputs: &Path, outputs: &Path, compiles: bool) -> Result<()> {
    let model = OnnxModel::load(model)?;
    let layer = model.clone().by_name();
    let (ps, st) = layer.setup(&mut Rng::new(0).with_dtype(model.dtype()));
    let apply = move |x: &_| Ok(layer.apply(x, &ps, &st)?.0);
    let x = npz::read(inputs)?;
    let y = if compiles { compile(apply).call(&x) } else { apply(&x) }?;
    arrays::save(outputs, model.outputs(), &y)
}
