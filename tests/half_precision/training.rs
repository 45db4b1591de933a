//! Mixed precision, loss scaling, and parameters in half precision.

use luxel::Descent;
use luxel::io::checkpoint;
use luxel::prelude::*;

use crate::HALVES;

type Batch = (Tensor, Tensor);

fn network() -> Chain {
    Chain::new().then(Dense::new(2, 16).activation(Activation::Tanh)).then(Dense::new(16, 1))
}

fn batch() -> Batch {
    let x = Rng::new(1).normal([64, 2]);
    (x.clone(), x.sum(keep(1)).sin())
}

/// A trainer in `f16`, whose loss is `weight` times the mean squared error.
fn trainer(weight: f64) -> Trainer<Batch> {
    let model = AlternatePrecision::new(network(), DType::F16);
    let (ps, st) = model.setup(&mut Rng::new(0));
    let loss = move |y: &Tensor, target: &Tensor| Ok(weight * mse(y, target)?);
    Trainer::new(model, ps, st, Descent::new(0.1 / weight), supervised(loss))
}

fn error_after(mut trainer: Trainer<Batch>, steps: usize) -> Result<f64> {
    let first = trainer.evaluate(&batch())?.item()?;
    (0..steps).try_for_each(|_| trainer.step(&batch()).map(drop))?;
    assert_eq!((trainer.steps(), trainer.params().leaves()[0].dtype()), (steps, F32));
    Ok(trainer.evaluate(&batch())?.item()? / first)
}

#[test]
fn scaling_saves_gradients_that_vanish_or_overflow() -> Result<()> {
    assert_eq!(error_after(trainer(1e-8), 50)?, 1.0);
    assert!(error_after(trainer(1e7), 50).is_err());
    let plain = error_after(trainer(1.0), 50)?;
    assert!(plain < 0.5);
    for weight in [1e-8, 1e7] {
        let scaled = || trainer(weight).loss_scaling();
        for trainer in [scaled(), scaled().eager(), scaled().chunk_size(20)] {
            assert!((error_after(trainer, 50)? / plain - 1.0).abs() < 0.05);
        }
    }
    Ok(())
}

#[test]
fn a_checkpoint_resumes_with_its_scale() -> Result<()> {
    let (folder, mut first) = (tempfile::tempdir()?, trainer(1000.0).loss_scaling());
    let path = folder.path().join("run.safetensors");
    (0..5).try_for_each(|_| first.step(&batch()).map(drop))?;
    assert!(first.loss_scale()? < 1024.0);
    checkpoint::save(&path, &first)?;
    let mut resumed = checkpoint::load(&path, &trainer(1000.0).loss_scaling())?;
    assert_eq!(resumed.loss_scale()?, first.loss_scale()?);
    assert_eq!(resumed.step(&batch())?, first.step(&batch())?);
    assert_eq!(resumed.leaves(), first.leaves());
    Ok(())
}

#[test]
fn the_scale_grows_again_and_a_true_fault_changes_nothing() -> Result<()> {
    let loss = |w: &Tensor, x: &Tensor| Ok((w * x).sqrt().sum(..));
    let mut trainer =
        Trainer::from_loss(Tensor::from([1.0]), Descent::new(1e-6), loss).loss_scaling();
    (0..2000).try_for_each(|_| trainer.step(&Tensor::from([1.0])).map(drop))?;
    assert_eq!(trainer.loss_scale()?, 131_072.0);
    let before = trainer.leaves();
    for x in [0.0, -1.0] {
        assert_eq!(trainer.step(&Tensor::from([x])).unwrap_err().kind(), ErrorKind::NotFinite);
        assert_eq!(trainer.leaves(), before);
    }
    Ok(())
}

#[test]
fn parameters_in_half_precision_have_a_state_in_f32() -> Result<()> {
    for (dtype, is_eager) in HALVES.into_iter().flat_map(|dtype| [(dtype, false), (dtype, true)]) {
        let ((ps, st), batch) =
            (network().setup(&mut Rng::new(0).with_dtype(dtype)), batch().to_float(dtype)?);
        let trainer = Trainer::new(network(), ps, st, Adam::new(0.02), supervised(mse));
        let mut trainer = if is_eager { trainer.eager() } else { trainer };
        let first = trainer.step(&batch)?.item()?;
        (0..100).try_for_each(|_| trainer.step(&batch).map(drop))?;
        assert!(trainer.evaluate(&batch)?.item()? < 0.1 * first);
        assert!(trainer.params().leaves().iter().all(|p| p.dtype() == dtype));
        assert!(trainer.optimiser().leaves().iter().all(|x| !x.dtype().is_half()));
    }
    Ok(())
}

#[test]
fn every_chunk_counts() -> Result<()> {
    let batch = Tensor::from([1.0, 1.5]).repeat(0, 1024).cast(DType::BF16);
    let (w, loss) = (Tensor::ones([], DType::BF16), |w: &Tensor, x: &Tensor| Ok((w * x).mean(..)));
    let mean = w.full_like(1.25);
    let mut trainer = Trainer::from_loss(w, Descent::new(0.1), loss).chunk_size(8);
    assert_eq!(trainer.gradients(&batch)?, (mean.clone(), mean));
    Ok(())
}

#[test]
fn an_overflow_that_debug_mode_reports_lowers_the_scale() -> Result<()> {
    let model = AlternatePrecision::new(luxel::DebugMode::new(network()), DType::F16);
    let (ps, st) = model.setup(&mut Rng::new(0));
    let loss = |y: &Tensor, target: &Tensor| Ok(1000.0 * mse(y, target)?);
    let mut trainer = Trainer::new(model, ps, st, Adam::new(0.01), supervised(loss)).loss_scaling();
    trainer.step(&batch())?;
    assert!(trainer.loss_scale()? < 1024.0);
    Ok(())
}

#[test]
fn what_would_lose_updates_is_refused() -> Result<()> {
    let on =
        |dtype| {
            Trainer::from_loss(Tensor::ones([], dtype), Adam::new(0.01), |w: &Tensor, (): &()| {
                Ok(w * w)
            })
        };
    let error = on(DType::F16).loss_scaling().step(&()).unwrap_err().to_string();
    assert!(error.contains("keep the parameters in f32"), "{error}");
    let error = on(F32).to_float(DType::BF16)?.step(&()).unwrap_err().to_string();
    assert!(error.contains("cast only the parameters"), "{error}");
    Ok(())
}
