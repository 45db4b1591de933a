//! Trains a small surrogate, and writes it as C with hosts in C and Fortran that check it.

use std::path::PathBuf;

use clap::Parser;
use luxel::export::{CLibrary, Function, OnnxFile};
use luxel::prelude::*;

/// Trains a 2-32-32-1 network, and writes it as C with its Jacobian.
#[derive(Parser)]
struct Options {
    /// The folder for the files, which is created if need be
    #[arg(long, value_name = "DIR", default_value = "out")]
    out: PathBuf,
    /// Decides the initial weights and the points
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

const CHECKED_POINTS: usize = 16;

/// A bowl with a ripple. Its least value is zero, at (0.3, −0.2).
fn landscape(points: &Tensor) -> Tensor {
    let (x, y) = (points.at(1, 0) - 0.3, points.at(1, 1) + 0.2);
    (x.square() + 0.5 * y.square() + 0.25 * (2.0 * x - y).sin().square()).unsqueeze(1)
}

fn main() -> Result<()> {
    let Options { out, seed } = Options::parse();
    std::fs::create_dir_all(&out)
        .map_err(|error| Error::from(error).during(format_args!("{out:?}")))?;
    let mut rng = Rng::new(seed);
    let model = mlp([2, 32, 32, 1], Tanh);
    let (ps, st) = model.setup(&mut rng);
    let points = 2.0 * rng.uniform([512, 2]) - 1.0;
    let batch = (points.clone(), landscape(&points));
    let mut trainer = Trainer::new(model.clone(), ps, st, Adam::new(3e-3), supervised(mse));
    for _ in 0..3000 {
        trainer.step(&batch)?;
    }
    println!("mean squared error: {:.1e}", trainer.evaluate(&batch)?.item()?);

    // A derivative is exported by applying its transform first.
    let (ps, st) = (trainer.params(), trainer.state());
    let value = |x: &Tensor| Ok(model.apply(x, ps, st)?.0);
    let with_jacobian = |x: &Tensor| Ok((value(x)?, jacobian(value, x)?));
    let point = Tensor::zeros([2], F32);
    CLibrary::new("surrogate")
        .function("value", Function::new(value, &point))
        .function("jacobian", Function::new(with_jacobian, &point).output_names(["y", "jacobian"]))
        .casadi("external", Function::new(value, &point))
        .fortran()
        .save(&out)?;
    // The same two for ONNX Runtime, to compare their times.
    OnnxFile::new(Function::new(value, &point)).save(out.join("value.onnx"))?;
    OnnxFile::new(Function::new(with_jacobian, &point)).save(out.join("jacobian.onnx"))?;

    // Each row is a point, with Luxel's value and Jacobian there.
    let points = points.slice(0, ..CHECKED_POINTS);
    let (values, jacobians) = vmap(with_jacobian, &points)?;
    let table = concat([points, values, jacobians.flatten_from(1)], 1).to_vec::<f32>()?;
    let numbers: Vec<_> = table.iter().map(|number| format!("{number:?}")).collect();
    let rows: Vec<_> = numbers.chunks(5).map(|row| row.join(", ")).collect();
    let c_host = include_str!("host.c").replace("/* ROWS */", &rows.join(",\n    "));
    let fortran_host = include_str!("host.f90").replace("! ROWS", &(rows.join(", &\n    ") + " &"));
    std::fs::write(out.join("host.c"), c_host)?;
    std::fs::write(out.join("fortran_host.f90"), fortran_host)?;
    println!("wrote {0}; build it with: cc -std=c99 {0}/*.c -lm", out.display());
    Ok(())
}
