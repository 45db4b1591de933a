//! A file of format version 1, written in the middle of an epoch. Neither it nor the run below may
//! ever change: every later Luxel must resume it.

use std::path::Path;

use luxel::prelude::*;

/// Runs to the end of the fourth epoch, or stops after so many steps.
fn run(file: &Path, last_step: usize) -> Result<(History, Params)> {
    let model = chain![
        Dense::new(2, 2).activation(Tanh),
        BatchNorm::new(2),
        Dropout::new(0.25),
        Dense::new(2, 2)
    ];
    let mut rng = Rng::new(1).with_dtype(F64);
    let ((mut ps, st), x) = (model.setup(&mut rng), rng.normal([11, 2]));
    ps.tie("0.weight", "3.weight")?;
    ps.freeze("3.bias")?;
    let recipe =
        Adam::new(0.05).accumulate(2).average(0.9).schedule(Schedule::cosine(6, 0.1).warm_up(2));
    let mut trainer = Trainer::new(model, ps, st, recipe, supervised(mse));
    let mut loader = DataLoader::new(&(x.clone(), x.sin()), 4)?.shuffle(rng);
    let fit = trainer.fit(&mut loader, 4).checkpoint(file, 100).stop_early(Plateau::new("loss", 9));
    let stopping = fit.on_step(|step| {
        if step.trainer().steps() == last_step {
            step.stop();
        }
        Ok(())
    });
    Ok((stopping.run()?, trainer.params().clone()))
}

#[test]
fn it_resumes_to_the_end_of_the_unbroken_run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [old, new] = ["old", "new"].map(|name| folder.path().join(name));
    std::fs::write(&old, include_bytes!("version_1.safetensors"))?;
    // Step 7 is behind it, so only a run that did not resume would stop there.
    let ((history, ps), (whole_history, whole_ps)) = (run(&old, 7)?, run(&new, 0)?);
    assert_eq!(history.get("steps"), Some(&[3.0, 6.0, 9.0, 12.0][..]));
    let [losses, whole_losses] =
        [&history, &whole_history].map(|x| Tensor::from(x.get("loss").unwrap()));
    let differences = (losses, ps).zip_leaves(&(whole_losses, whole_ps), |a, b| a - b)?;
    assert!(differences.tree_norm()?.item()? < 1e-12);
    Ok(())
}
