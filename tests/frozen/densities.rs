use std::f64::consts::{E, PI, TAU};

use luxel::prelude::*;
use luxel::uncertainty::density::*;

use crate::assert_near;

/// Each expected density is its textbook formula, so the order and the meaning of the arguments are held too.
#[test]
fn log_densities_keep_their_parameters() -> Result<()> {
    let [quarter, two, three, five] = [0.25, 2.0, 3.0, 5.0].map(Tensor::from);
    let logit = three.log();
    let factor = Tensor::from([[2.0, 0.0], [1.0, 3.0]]);
    let cases = [
        (normal(&five, 1.0, &two), E.powi(-2) / (2.0 * TAU.sqrt())),
        (half_normal(&two, 4.0), (-0.125_f64).exp() / (2.0 * TAU.sqrt())),
        (log_normal(&five.exp(), 1.0, 2.0), E.powi(-7) / (2.0 * TAU.sqrt())),
        (student_t(&five, 2.0, 1.0, 4.0), 3_f64.powf(-1.5) / 4.0),
        (cauchy(&five, 1.0, 2.0), 0.1 / PI),
        (half_cauchy(&two, 4.0), 0.4 / PI),
        (laplace(&five, 1.0, 2.0), E.powi(-2) / 4.0),
        (uniform(&two, 1.0, 5.0), 0.25),
        (exponential(&two, 3.0), 3.0 * E.powi(-6)),
        (gamma(&two, 3.0, 4.0), 128.0 * E.powi(-8)),
        (inverse_gamma(&two, 3.0, 4.0), 2.0 * E.powi(-2)),
        (beta(&quarter, 2.0, 3.0), 27.0 / 16.0),
        (dirichlet(&[0.25, 0.75].into(), Tensor::from([2.0, 3.0])), 27.0 / 16.0),
        (multivariate_normal(&[3.0, 5.0].into(), 1.0, &factor)?, 1.0 / (6.0 * TAU * E)),
        (poisson(&three, &two), 4.0 / 3.0 * E.powi(-2)),
        (negative_binomial(&two, &three, 1.0), 9.0 / 64.0),
        (binomial_logit(&two, &three, &logit), 27.0 / 64.0),
        (bernoulli_logit(&1.0.into(), &logit), 0.75),
        (categorical_logit(&1_i64.into(), &Tensor::from([1.0, 2.0, 5.0]).log())?, 0.25),
    ];
    for (found, density) in cases {
        assert_near(&found, density.ln(), 1e-10);
    }
    assert_eq!(exponential(&-two, 3.0).item()?, f64::NEG_INFINITY);
    Ok(())
}
