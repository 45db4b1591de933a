//! Times a dense layer and a training step in `f32` and in half precision.

use std::time::Instant;

use luxel::prelude::*;

const TYPES: [DType; 3] = [F32, DType::BF16, DType::F16];

type Run = Box<dyn FnMut() -> Result<()>>;

fn main() -> Result<()> {
    for (rows, width) in [(1, 4096), (16, 2048), (1024, 1024), (1000, 999)] {
        report(&format!("dense, {rows} rows of {width}"), |dtype| {
            let (model, mut rng) = (Dense::new(width, width), Rng::new(0).with_dtype(dtype));
            let ((ps, st), x) = (model.setup(&mut rng), rng.normal([rows, width]));
            let layer = compile(move |(x, ps): &(Tensor, Params)| Ok(model.apply(x, ps, &st)?.0));
            let arguments = (x, ps);
            Box::new(move || layer.call(&arguments).map(drop))
        })?;
    }
    for (rows, width) in [(512, 32), (512, 128), (512, 1024)] {
        report(&format!("mixed-precision step, {rows} rows of {width}"), |dtype| {
            let hidden = || Dense::new(width, width).activation(Gelu);
            let model = chain![hidden(), hidden(), hidden(), Dense::new(width, 1)];
            let (model, mut rng) = (AlternatePrecision::new(model, dtype), Rng::new(0));
            let (ps, st) = model.setup(&mut rng);
            let batch = (rng.normal([rows, width]), rng.normal([rows, 1]));
            let mut trainer = Trainer::new(model, ps, st, Adam::new(1e-5), supervised(mse));
            Box::new(move || trainer.step(&batch).map(drop))
        })?;
    }
    Ok(())
}

/// Prints each type's median time. The types take turns, so that noise meets them all.
fn report(name: &str, prepare: impl Fn(DType) -> Run) -> Result<()> {
    let mut runs = TYPES.map(|dtype| (dtype, prepare(dtype), Vec::new()));
    for _ in 0..9 {
        for (_, run, times) in &mut runs {
            for _ in 0..5 {
                let start = Instant::now();
                run()?;
                times.push(start.elapsed());
            }
        }
    }
    let medians = runs.map(|(dtype, _, mut times)| {
        times.sort();
        format!("{dtype} {:.2?}", times[times.len() / 2])
    });
    println!("{name}: {}", medians.join(", "));
    Ok(())
}
