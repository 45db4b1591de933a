use luxel_core::{DType, Layer, Result, Rng, Tensor};
use luxel_layers::{Dense, Dropout, chain};
use luxel_ode::*;
use luxel_training::{Adam, Trainer, mse, supervised};

use crate::assert_close;

#[test]
fn a_compiled_trainer_finds_a_rotation_with_each_kind_of_gradient() -> Result<()> {
    let (mut rng, adaptive) = (Rng::new(0).with_dtype(DType::F64), Solver::adaptive(Tsit5));
    let (x, (sin, cos)) = (rng.normal([8, 2]), 0.5_f64.sin_cos());
    let batch = (x.clone(), x.matmul(&Tensor::from([[cos, sin], [-sin, cos]])));
    for solver in [
        Solver::fixed(Rk4, 0.1),
        adaptive.clone(),
        adaptive.clone().checkpoint_every(2),
        adaptive.adjoint(),
    ] {
        let model = NeuralOde::new(Dense::new(2, 2), solver).span(1.0, 1.5);
        let (ps, st) = model.setup(&mut rng.clone());
        let mut trainer = Trainer::new(model, ps, st, Adam::new(0.1).beta1(0.7), supervised(mse));
        (0..80).try_for_each(|_| trainer.step(&batch).map(drop))?;
        assert_close(&trainer.params()["weight"], &Tensor::from([[0.0, -1.0], [1.0, 0.0]]), 1e-2);
    }
    Ok(())
}

#[test]
fn dropout_keeps_one_mask_for_a_solve_and_then_moves_on() -> Result<()> {
    let model =
        NeuralOde::new(chain![Dropout::new(0.5)], Solver::adaptive(Tsit5)).times([0.0, 0.25, 0.5]);
    let ((ps, st), x) = (model.setup(&mut Rng::new(0)), Tensor::ones([20, 3], DType::F64));
    let (y, st) = model.apply(&x, &ps, &st)?;
    assert_eq!(y.shape(), [20, 3, 3]);
    let last = y.at(1, 2);
    assert_close(&last, &last.greater(2.0).cast(DType::F64).exp(), 1e-5);
    assert_ne!(model.apply(&x, &ps, &st)?.0, y);
    Ok(())
}
