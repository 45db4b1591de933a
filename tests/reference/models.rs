//! Parameters and optimisers from their descriptions.

use luxel::prelude::*;

use crate::call::{Call, missing};
use crate::case::{Named, under};

pub fn params(given: &Named) -> Params {
    under(given, "param.").into_iter().fold(Params::new(), |ps, (name, x)| ps.with(&name, x))
}

pub fn optimiser(call: Call) -> Result<Recipe> {
    let n = |name| call.number(name);
    macro_rules! with_moments {
        ($rule:ident) => {
            $rule::new(n("lr")).beta1(n("beta1")).beta2(n("beta2")).epsilon(n("eps"))
        };
    }
    let decay = || WeightDecay::new(n("weight_decay"));
    Ok(match call.op() {
        "clip_global_norm" => optimiser(call.call("optimizer"))?.clip_global_norm(n("max_norm")),
        "sgd" if call.flag("nesterov") => {
            decay().then(Nesterov::new(n("lr")).momentum(n("momentum")))
        }
        "sgd" if n("momentum") == 0.0 => decay().then(Descent::new(n("lr"))),
        "sgd" => decay().then(Momentum::new(n("lr")).momentum(n("momentum"))),
        "adam" if call.flag("amsgrad") => decay().then(with_moments!(AmsGrad)),
        "adam" => decay().then(with_moments!(Adam)),
        "adamw" if call.flag("amsgrad") => {
            with_moments!(AmsGrad).then(WeightDecay::decoupled(n("weight_decay")))
        }
        "adamw" => with_moments!(AdamW).weight_decay(n("weight_decay")).into_recipe(),
        "adamax" => with_moments!(AdaMax).into_recipe(),
        "nadam" => with_moments!(NAdam).momentum_decay(n("momentum_decay")).into_recipe(),
        "radam" => with_moments!(RAdam).into_recipe(),
        "rmsprop" => {
            let rule =
                RmsProp::new(n("lr")).decay(n("alpha")).epsilon(n("eps")).momentum(n("momentum"));
            if call.flag("centered") { rule.centred() } else { rule }.into_recipe()
        }
        "adagrad" => AdaGrad::new(n("lr"))
            .epsilon(n("eps"))
            .initial_sum(n("initial_accumulator_value"))
            .into_recipe(),
        "adadelta" => AdaDelta::new(n("lr")).decay(n("rho")).epsilon(n("eps")).into_recipe(),
        "lion" => Lion::new(n("lr"))
            .beta1(n("beta1"))
            .beta2(n("beta2"))
            .weight_decay(n("weight_decay"))
            .into_recipe(),
        other => return Err(missing(format_args!("the optimiser {other}"))),
    })
}
