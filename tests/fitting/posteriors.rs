//! The sampler, its diagnostics and Laplace's approximation, on distributions that are known exactly.

use std::f64::consts::TAU;

use luxel::NumericalFault::{Indefinite, NotFinite};
use luxel::prelude::*;
use luxel::solve::{Bounds, LeastSquares};
use luxel::uncertainty::density::{beta, gamma, normal};
use luxel::uncertainty::{Laplace, Nuts, Posterior, effective_size, r_hat, tail_effective_size};

use crate::support::Setting;
use crate::{assert_close, assert_fault, rng};

fn device() -> Device {
    Setting::all().next().expect("there are settings").device
}

#[test]
fn draws_have_the_right_moments_within_each_kind_of_bound() -> Result<()> {
    let posterior = Posterior::new(|[rate, debt, share, line]: &[Tensor; 4], ()| {
        let tied =
            normal(&line.at(0, 0), 1e3, 10.0) + normal(&line.at(0, 1), 1e-3 * line.at(0, 0), 1e-3);
        Ok(gamma(rate, 4.0, 2.0)
            + gamma(&(1.0 - debt), 9.0, 3.0)
            + beta(&(0.5 * (share - 1.0)), 2.0, 6.0)
            + tied)
    })
    .bounds(
        Bounds::new().positive("0").between("1", f64::NEG_INFINITY, 1.0).between("2", 1.0, 3.0),
    );
    let start = [1.0.into(), 0.0.into(), 2.0.into(), [990.0, 1.0].into()];
    let draws = posterior.sample(&start, &(), Nuts::new().warm_up(400), &mut rng())?;
    let (summary, all) = (draws.summary()?, draws.to_unknowns());
    assert!(summary.warnings().is_empty() && summary.marginals[4].name == "3[1]", "{summary}");

    let deviations = Tensor::from([1.0, 1.0, 1.0 / 12_f64.sqrt(), 10.0, 1.01e-4_f64.sqrt()]);
    let offsets = (all.mean([0, 1]) - Tensor::from([2.0, -2.0, 1.5, 1e3, 1.0])) / &deviations;
    assert_close(&offsets, &offsets.zeros_like(), 0.06);
    assert_close(&(all.std([0, 1], 1) / &deviations).log(), &offsets.zeros_like(), 0.06);
    Ok(())
}

#[test]
fn a_warning_counts_one_unknown_in_the_singular() -> Result<()> {
    let posterior = Posterior::new(|x: &Tensor, ()| Ok(normal(x, 0.0, 1.0).sum(..)));
    for (unknowns, start) in [(1, "1 unknown has fewer than"), (2, "2 unknowns have fewer than")] {
        let sampler = Nuts::new().chains(2).warm_up(10).draws(10);
        let draws = posterior.sample(&Tensor::zeros([unknowns], F64), &(), sampler, &mut rng())?;
        let warnings = draws.summary()?.warnings();
        assert!(warnings.iter().any(|warning| warning.starts_with(start)), "{warnings:?}");
    }
    Ok(())
}

#[test]
fn the_draws_depend_on_the_seed_and_not_on_the_threads() -> Result<()> {
    let posterior = Posterior::new(|x: &Tensor, ()| Ok(normal(x, 0.0, 1.0).sum(..)));
    let start = Tensor::zeros([2], F32).to_device(&device())?;
    let run = |threads: usize, seed: u64| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            posterior.sample(
                &start,
                &(),
                Nuts::new().chains(2).warm_up(10).draws(5).diagonal(),
                &mut Rng::new(seed),
            )
        })
    };
    let draws = run(1, 0)?;
    assert!(
        draws.values == run(3, 0)?.values
            && draws.values != run(1, 1)?.values
            && draws.values.at(0, 0) != draws.values.at(0, 1)
    );
    let (values, log_density) = (draws.values, draws.log_density).to_device(&Device::Cpu)?;
    assert_close(&log_density, &normal(&values, 0.0, 1.0).sum(2).cast(F64), 1e-6);
    Ok(())
}

#[test]
fn a_failed_solve_is_a_rejected_step() -> Result<()> {
    // The factorisation fails below zero, which leaves half a normal distribution.
    let posterior =
        Posterior::new(|x: &Tensor, ()| Ok(-0.5 * x.reshape([1, 1]).cholesky()?.pow(4.0).sum(..)));
    let draws = posterior.sample(&0.1.into(), &(), Nuts::new().warm_up(200), &mut rng())?;
    assert_close(&draws.values.mean(..), &(4.0 / TAU).sqrt().into(), 0.04);
    let summary = draws.summary()?;
    assert!(
        summary.failures > 0
            && summary.divergences > 0
            && summary.to_string().contains("the density failed")
    );

    assert_fault(
        posterior.sample(&(-1.0).into(), &(), Nuts::new(), &mut rng()),
        Indefinite,
        "at the start",
    );
    let bounded = posterior.bounds(Bounds::new().positive(""));
    assert_fault(
        bounded.sample(&0.0.into(), &(), Nuts::new(), &mut rng()),
        NotFinite,
        "strictly within",
    );
    let lookup = Posterior::new(|x: &Tensor, ()| {
        Ok(x.index_select(0, &x.abs().cast(DType::I64))?.sum(..) - x.square().sum(..))
    });
    assert_eq!(
        lookup.sample(&[0.1].into(), &(), Nuts::new(), &mut rng()).unwrap_err().kind(),
        ErrorKind::Index
    );
    Ok(())
}

#[test]
fn the_diagnostics_match_arviz() -> Result<()> {
    let k = Tensor::arange(303).cast(F64).reshape([3, 101]);
    let (noise, drift) = ((0.37 * k.square()).sin(), (0.11 * &k).sin());
    let draws = stack([&noise, &(&noise + &drift), &(&noise * (1.0 + k / 50.0)).round()], 2);
    assert_close(
        &r_hat(&draws)?,
        &Tensor::from([1.0149015552610716, 1.000487322287703, 1.4031171777329632]),
        1e-10,
    );
    assert_close(
        &effective_size(&draws)?,
        &Tensor::from([299.0167957986455, 36.72592060811558, 267.9139028040584]),
        1e-10,
    );
    assert_close(
        &tail_effective_size(&draws)?,
        &Tensor::from([284.0452467220967, 121.13454905606282, 22.68952149808052]),
        1e-10,
    );
    assert!(
        r_hat(&draws.ones_like())?.is_nan().all(..).item()? == 1.0
            && r_hat(&draws.slice(1, ..3)).is_err()
    );
    Ok(())
}

#[test]
fn laplace_is_exact_for_a_linear_model() -> Result<()> {
    let (a, y) = (rng().normal([6, 2]), Tensor::linspace(-1.0, 2.0, 6, F64));
    let posterior = Posterior::new(|w: &Tensor, (a, y, prior): &(Tensor, Tensor, Tensor)| {
        Ok(normal(w, 0.0, prior).sum(..) + normal(y, a.matmul(w), 1.0).sum(..))
    });
    let fit = |prior: &Tensor| {
        let (start, data) =
            (Tensor::zeros([2], F64), (a.clone(), y.clone(), prior.clone())).to_device(&device())?;
        posterior.laplace(&start, &data)
    };
    let (laplace, covariance) =
        (fit(&2.0.into())?, (a.transpose().matmul(&a) + 0.25 * Tensor::eye(2, F64)).inverse()?);
    let mode = covariance.matmul(&y.matmul(&a));
    assert_close(laplace.mode(), &mode, 1e-12);
    assert_close(&laplace.covariance()?, &covariance, 1e-12);
    let there = a.to_device(&device())?;
    assert_close(
        &laplace.predict(|w| Ok(there.matmul(w)))?.deviation,
        &a.matmul(&covariance).matmul(&a.transpose()).diagonal(0).sqrt(),
        1e-12,
    );
    let offsets = Laplace::new(&mode, &covariance)?.sample(20_000, &mut rng())? - mode;
    assert_close(
        &(offsets.transpose().matmul(&offsets) / 20_000.0).matmul(&covariance.inverse()?),
        &Tensor::eye(2, F64),
        0.02,
    );

    let exact = |prior: &Tensor| {
        let factor =
            (prior.square() * a.matmul(&a.transpose()) + Tensor::eye(6, F64)).cholesky()?;
        luxel::uncertainty::density::multivariate_normal(&y, 0.0, &factor)
    };
    let evidence = |prior: &Tensor| Ok(fit(prior)?.log_evidence().expect("it has one").clone());
    assert_close(&evidence(&2.0.into())?, &exact(&2.0.into())?, 1e-12);
    if device() == Device::Cpu {
        let priors = Tensor::from([0.5, 2.0]);
        assert_close(
            &vmap(|prior| grad(evidence, prior), &priors)?,
            &vmap(|prior| grad(exact, prior), &priors)?,
            1e-10,
        );
    }
    Ok(())
}

#[test]
fn laplace_keeps_to_bounds_and_refuses_what_has_no_peak() -> Result<()> {
    let laplace = Posterior::new(|x: &Tensor, ()| Ok(gamma(x, 9.0, 3.0)))
        .bounds(Bounds::new().positive(""))
        .laplace(&40.0.into(), &())?;
    assert_close(
        &stack([laplace.mode(), &laplace.standard_errors()?], 0),
        &[3.0, 1.0].into(),
        1e-12,
    );
    assert!(laplace.sample(5000, &mut rng())?.min(..).item()? > 0.0);
    let ridge = Posterior::new(|x: &Tensor, ()| Ok(-x.sum(..).square()));
    assert_fault(ridge.laplace(&[1.0, 2.0].into(), &()), Indefinite, "flat");
    Ok(())
}

#[test]
fn a_fits_bands_keep_their_digits_when_its_parameters_are_correlated() -> Result<()> {
    let (x, y) = (Tensor::linspace(-10.0, 10.0, 41, F64), rng().normal([41]));
    let band = |offset: f64| {
        let curve = move |c: &Tensor, x: &Tensor| {
            c.at(0, 0) + (x + offset) * (c.at(0, 1) + (x + offset) * c.at(0, 2))
        };
        let (problem, data) = (
            LeastSquares::new(move |c, (x, y): &(Tensor, Tensor)| Ok(curve(c, x) - y))
                .known_noise(),
            (x.clone(), y.clone()),
        );
        let at = Tensor::zeros([3], F64);
        Result::<_>::Ok(
            Laplace::from_fit(&at, &problem.covariance(&at, &data)?)?
                .predict(|c| Ok(curve(c, &x)))?
                .deviation,
        )
    };
    assert_close(&band(6e4)?, &band(0.0)?, 1e-6);
    let kink = Posterior::new(|x: &Tensor, ()| Ok(normal(x, 0.0, 10.0) - 100.0 * x.abs()));
    assert!(kink.laplace(&0.0.into(), &()).unwrap_err().to_string().contains("kink"));
    Ok(())
}
