use luxel::prelude::*;

/// Fits x² − 2x, on a GPU if there is one.
pub fn run() -> Result<()> {
    let (device, mut rng) = (gpu_device(), Rng::new(999));
    let x = Tensor::linspace(-2.0, 2.0, 128, F32).unsqueeze(1);
    let batch =
        (x.clone(), x.square() - 2.0 * &x + 0.1 * rng.normal(x.shape())).to_device(&device)?;

    let model = chain![Dense::new(1, 16).activation(Gelu), Dense::new(16, 1)];
    let (ps, st) = model.setup(&mut rng).to_device(&device)?;
    let mut trainer = Trainer::new(model, ps, st, Adam::new(0.01), supervised(mse));
    for _ in 0..300 {
        trainer.step(&batch)?;
    }
    assert!(trainer.evaluate(&batch)?.item()? < 0.1);
    Ok(())
}
