use luxel_core::{Result, Tensor};
use luxel_training::*;

/// From PyTorch's StepLR, ExponentialLR, CosineAnnealingLR and OneCycleLR.
#[test]
fn schedules_give_pytorchs_rates_inside_one_compiled_step() -> Result<()> {
    for (schedule, expected) in [
        (Schedule::step(7, 0.5), [1.0, 1.0, 0.5, 0.25]),
        (Schedule::exponential(7, 0.5), [1.0, 0.7429971445684743, 0.5, 0.15237670677555956]),
        (
            Schedule::cosine(20, 0.1),
            [1.0, 0.9509529358847655, 0.7542957248827961, 0.10554024673218806],
        ),
        (Schedule::one_cycle(20), [0.04, 0.6683281572999747, 0.9504846320134737, 4e-6]),
        (Schedule::constant().warm_up(8), [0.125, 0.5, 1.0, 1.0]),
        (Schedule::custom(|k| 1.0 / (k + 1.0)).warm_up(4), [0.25, 1.0, 0.25, 0.0625]),
    ] {
        let recipe = Descent::new(2.0).schedule(schedule.clone());
        let mut trainer = Trainer::from_loss(Tensor::from(0.0), recipe, |p, (): &()| Ok(-0.5 * p));
        let mut moves = Vec::new();
        for _ in 0..20 {
            let (before, rate) = (trainer.params().clone(), trainer.optimiser().learning_rate()?);
            trainer.step(&())?;
            moves.push([(trainer.params() - before).item()?, rate / 2.0]);
        }
        for (k, expected) in [0, 3, 7, 19].into_iter().zip(expected) {
            let all = [moves[k][0], moves[k][1], schedule.factor(k)?];
            assert!(
                all.iter().all(|got| (got - expected).abs() < 1e-14),
                "{schedule:?} at {k}: {all:?}"
            );
        }
        assert_eq!(trainer.plan(&())?.traces(), 1);
    }
    Ok(())
}

#[test]
fn the_shortest_schedules_stay_finite_past_their_ends() -> Result<()> {
    for schedule in
        (1..6).flat_map(|updates| [Schedule::one_cycle(updates), Schedule::cosine(updates, 0.0)])
    {
        for k in [0, 1, 2, 3, 1 << 40] {
            assert!((0.0..=1.0).contains(&schedule.factor(k)?), "{schedule:?} at {k}");
        }
    }
    Ok(())
}

#[test]
fn a_negative_rate_is_refused_before_it_reaches_the_parameters() -> Result<()> {
    let recipe = Descent::new(1.0).schedule(Schedule::custom(|k| 0.5 - k));
    let whole = Trainer::from_loss(Tensor::from(0.0), recipe, |p, x: &Tensor| Ok(p * x.mean(..)));
    for mut trainer in [whole.clone(), whole.chunk_size(1)] {
        trainer.step(&Tensor::from([1.0]))?;
        let message = trainer.step(&Tensor::from([1.0])).unwrap_err().to_string();
        assert_eq!(
            message,
            "step 2: after an update at a rate of NaN, the tensor is NaN; nothing was changed"
        );
        assert_eq!(trainer.params().item()?, -0.5);
    }
    Ok(())
}
