use luxel::io::checkpoint;
use luxel::prelude::*;

/// Yogi: Adam, with a second moment that changes additively.
struct Yogi(f64);

impl UpdateRule for Yogi {
    fn learning_rate(&self) -> Option<f64> {
        Some(self.0)
    }

    fn state(&self, p: &Tensor) -> Vec<(&'static str, Tensor)> {
        vec![("m", p.zeros_like()), ("v", p.zeros_like())]
    }

    fn apply(&self, g: &Tensor, _p: &Tensor, state: &mut [Tensor], step: &UpdateStep) -> Tensor {
        let [m, v] = state else { unreachable!() };
        *m = 0.9 * &*m + 0.1 * g;
        *v = &*v - 0.001 * (&*v - g.square()).sign() * g.square();
        let rate = step.coefficient(|rate, t| rate / (1.0 - t.full_like(0.9).pow(t)));
        let correction = step.coefficient(|_, t| 1.0 - t.full_like(0.999).pow(t));
        rate * &*m / ((&*v / correction).sqrt() + 1e-8)
    }
}

/// Solves a linear regression with a rule of its own in a chain, and resumes it from a file.
pub fn run() -> Result<()> {
    // The first step is the rate times the gradient's sign.
    let mut p = Tensor::from([1.0, 1.0]);
    Yogi(0.25).setup(&p).update(&mut p, &Tensor::from([3.0, -0.1]))?;
    assert!((p - Tensor::from([0.75, 1.25])).abs().max(..).item()? < 1e-6);

    let mut rng = Rng::new(0);
    let (x, weight) = (rng.normal([64, 3]), Tensor::from([[1.0_f32, -2.0, 0.5]]));
    let batch = (x.clone(), x.matmul(&weight.transpose()) + 0.3);
    let new_trainer = || {
        let model = Dense::new(3, 1);
        let (ps, st) = model.setup(&mut Rng::new(1));
        let recipe = ClipGrad::new(1.0)
            .then(Yogi(0.1))
            .then(WeightDecay::decoupled(1e-4).only(|path| path.ends_with("weight")))
            .schedule(Schedule::cosine(190, 0.01).warm_up(10));
        Trainer::new(model, ps, st, recipe, supervised(mse))
    };

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("run.safetensors");
    let mut trainer = new_trainer();
    assert!((trainer.optimiser().learning_rate()? - 0.01).abs() < 1e-6);
    for _ in 0..20 {
        trainer.step(&batch)?;
    }
    checkpoint::save(&path, &trainer)?;
    let mut resumed = checkpoint::load(&path, &new_trainer())?;
    while trainer.steps() < 200 {
        assert_eq!(trainer.step(&batch)?, resumed.step(&batch)?);
    }
    assert!((resumed.optimiser().learning_rate()? - 0.001).abs() < 1e-6);

    let error = (&resumed.params()["weight"] - weight).abs().max(..).item()?;
    println!("largest error of a weight {error:.1e}");
    assert!(error < 0.01);
    assert!((resumed.params()["bias"].item()? - 0.3).abs() < 0.01);
    Ok(())
}
