use luxel_ad::grad;
use luxel_compile::compile;
use luxel_core::{DType, Params, Result, Rng, Tensor, Tree};
use luxel_training::*;

use crate::assert_near;

fn descend(start: &Tensor, steps: usize) -> Result<Tensor> {
    let (mut w, mut adam) = (start.clone(), Adam::new(0.1).setup(start));
    for _ in 0..steps {
        let gradient = grad(|w| Ok(w.square()), &w)?;
        adam.update(&mut w, &gradient)?;
    }
    Ok(w)
}

#[test]
fn adam_takes_pytorchs_steps() {
    assert_near(descend(&Tensor::from(1.0), 6), 0.414236456, 1e-9);
    assert_near(descend(&Tensor::from(1_f32), 6), 0.414236456, 1e-6);
}

#[test]
fn adam_can_be_differentiated_through() {
    let at = |start: f64| descend(&Tensor::from(start), 4).unwrap().item().unwrap();
    assert_near(
        grad(|start| descend(start, 4), &Tensor::from(1.0)),
        (at(1.0 + 1e-6) - at(1.0 - 1e-6)) / 2e-6,
        1e-8,
    );
}

#[test]
fn an_update_is_in_place_unless_the_old_values_are_still_held() {
    let address = |ps: &Params| ps["w"].as_ndarray::<f64>().unwrap().as_ptr();
    let mut ps =
        Params::new().with("w", Tensor::from([1.0, 2.0])).with("count", Tensor::from(7_i64));
    let (mut adam, gradients, kept) =
        (Adam::new(0.5).epsilon(0.0).setup(&ps), ps.map_leaves(Tensor::ones_like), ps.clone());
    adam.update(&mut ps, &gradients).unwrap();
    let after_one_step = address(&ps);
    adam.set_learning_rate(0.25).unwrap();
    adam.update(&mut ps, &gradients).unwrap();
    assert_eq!(
        (address(&ps), &kept["w"], &ps["count"]),
        (after_one_step, &Tensor::from([1.0, 2.0]), &kept["count"])
    );
    assert_near(Ok(ps["w"].at(0, 0)), 0.25, 1e-15);
}

#[test]
fn a_refused_update_changes_nothing() {
    let start = Params::new().with("a", Tensor::from(1.0)).with("b", Tensor::from([1.0]));
    let misshapen = start.clone().with("b", Tensor::from(1.0));
    for (rule, ps, gradients, cause) in [
        (
            Adam::new(0.1),
            &start,
            &misshapen,
            r#""b" is f64 [1] in the parameters but f64 [] in the gradients"#,
        ),
        (Adam::new(0.1), &misshapen, &misshapen, "in the optimiser"),
        (Adam::new(f64::NAN), &start, &start, "the learning rate must be finite"),
        (Adam::new(0.1).beta2(1.0), &start, &start, "Adam: beta2 must be within [0, 1), got 1"),
    ] {
        let (mut adam, mut updated) = (rule.setup(&start), ps.clone());
        let message = adam.update(&mut updated, gradients).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
        // As text, since a NaN rate does not equal itself.
        let text = |adam: &luxel_training::Optimiser| format!("{:?}", adam.leaves());
        assert_eq!((&updated, text(&adam)), (ps, text(&rule.setup(&start))));
    }
}

pub fn after(rule: impl IntoRecipe, gradients: &[f64]) -> Result<Tensor> {
    let mut p = Tensor::from(1.0);
    let mut optimiser = rule.setup(&p);
    gradients.iter().try_for_each(|&g| optimiser.update(&mut p, &g.into()))?;
    Ok(p)
}

/// From PyTorch's Rprop, Optax's AdaBelief, and the optimistic formula in plain Python.
#[test]
fn rules_without_a_reference_case_take_the_right_steps() {
    let gradients = [0.5, 0.4, -0.3, -0.2, 2.0, 1.0];
    assert_near(after(Rprop::new(0.1), &gradients), 0.81, 1e-14);
    assert_near(after(AdaBelief::new(0.1), &gradients), 0.5701067818913502, 1e-14);
    assert_near(after(OAdam::new(0.1), &gradients), 0.5403036829808986, 1e-14);
    assert_near(after(SignDecay::new(0.5).then(Descent::new(0.1)), &[2.0]), 0.75, 1e-15);
    assert_near(after(ClipGrad::new(1.0).then(Descent::new(0.1)), &[-7.0, 0.5]), 1.05, 1e-15);
}

/// Scales each tensor's step to the tensor's own norm, which is not elementwise.
struct Relative;

impl UpdateRule for Relative {
    fn apply(&self, g: &Tensor, p: &Tensor, _: &mut [Tensor], step: &UpdateStep) -> Tensor {
        step.rate() * g * p.norm(..) / g.norm(..)
    }
}

#[test]
fn every_rule_agrees_in_place_compiled_and_inside_a_trainer() -> Result<()> {
    let rules = [
        Descent::new(0.1).into_recipe(),
        Momentum::new(0.1).into_recipe(),
        Nesterov::new(0.1).into_recipe(),
        RmsProp::new(0.1).centred().momentum(0.5).into_recipe(),
        Rprop::new(0.1).into_recipe(),
        AdamW::new(0.1).into_recipe(),
        RAdam::new(0.1).into_recipe(),
        NAdam::new(0.1).into_recipe(),
        AdaMax::new(0.1).into_recipe(),
        AmsGrad::new(0.1).into_recipe(),
        AdaGrad::new(0.1).into_recipe(),
        AdaDelta::new(1.0).into_recipe(),
        OAdam::new(0.1).into_recipe(),
        AdaBelief::new(0.1).into_recipe(),
        Lion::new(0.1).into_recipe(),
        ClipNorm::new(0.5).then(Adam::new(0.1)),
        Adam::new(0.1).then(Relative),
    ];
    let with_all = |rule: &Recipe| {
        rule.clone()
            .accumulate(2)
            .clip_global_norm(1.0)
            .average(0.5)
            .schedule(Schedule::one_cycle(7))
    };
    let mut rng = Rng::new(0).with_dtype(DType::F64);
    let start = (rng.normal([3, 5]), rng.normal([]).cast(DType::F32), Tensor::from(7_i64));
    type Mixed = (Tensor, Tensor, Tensor);
    let loss =
        |(a, b, _): &Mixed, (): &()| Ok((a - 0.5 * b.cast(DType::F64)).tanh().square().sum(..));
    for rule in rules.iter().cloned().chain(rules.iter().map(with_all)) {
        let mut trainer = Trainer::from_loss(start.clone(), rule.clone(), loss);
        let (mut ps, mut optimiser) = (start.clone(), rule.clone().setup(&start));
        let mut traced = (ps.clone(), optimiser.clone());
        let step = compile(move |(ps, optimiser): &(Mixed, Optimiser)| {
            let (mut next, mut optimiser) = (ps.clone(), optimiser.clone());
            optimiser.update(&mut next, &grad(|ps| loss(ps, &()), ps)?)?;
            Ok((next, optimiser))
        });
        for _ in 0..14 {
            let gradients = grad(|ps| loss(ps, &()), &ps)?;
            optimiser.update(&mut ps, &gradients)?;
            traced = step.call(&traced)?;
            trainer.step(&())?;
        }
        assert!(loss(&ps, &())?.item()? < loss(&start, &())?.item()?, "{rule:?}");
        for other in [traced, (trainer.params().clone(), trainer.optimiser().clone())] {
            for ((path, a), b) in
                (ps.clone(), optimiser.clone()).named_leaves().into_iter().zip(other.leaves())
            {
                let [a, b] = [a, b].map(|x| x.cast(DType::F64));
                assert!(
                    (a - &b).norm(..).item()? <= 1e-5 * (1.0 + b.norm(..).item()?),
                    "{path} of {rule:?}"
                );
            }
        }
        assert_eq!(trainer.plan(&())?.traces(), 1);
    }
    Ok(())
}

#[test]
fn a_rule_that_changes_a_shape_is_named() {
    struct Summing;
    impl UpdateRule for Summing {
        fn apply(&self, g: &Tensor, _: &Tensor, _: &mut [Tensor], _: &UpdateStep) -> Tensor {
            g.sum(..)
        }
    }
    let mut ps = Params::new().with("w", Tensor::from([1.0, 2.0]));
    let mut optimiser = Summing.then(Descent::new(0.1)).setup(&ps);
    let error = optimiser.update(&mut ps.clone(), &std::mem::take(&mut ps)).unwrap_err();
    assert_eq!(error.to_string(), r#"Summing gave f64 [] in place of f64 [2] for "w""#);
}
