//! Levenberg-Marquardt, with its bounds, losses and covariance.

use luxel::NumericalFault::{NotFinite, Singular, StepLimit};
use luxel::prelude::*;
use luxel::solve::{Bounds, LeastSquares, Robust, Status, damped_least_squares};

use crate::{assert_close, assert_fault, check_implicit, rng};

type Data = (Tensor, Tensor);
type Rho = fn(Tensor) -> Tensor;

fn linear() -> LeastSquares<Tensor, Data> {
    LeastSquares::new(|x: &Tensor, (a, y): &Data| Ok(a.matmul(x) - y))
}

fn noisy_plane() -> Data {
    let mut rng = rng();
    let a = rng.normal([30, 3]);
    (a.clone(), a.matmul(&[1.0, -2.0, 0.5].into()) + 0.1 * rng.normal([30]))
}

#[test]
fn the_fit_has_implicit_derivatives() -> Result<()> {
    // The residuals do not vanish, and the second parameter rests on its bound.
    let problem = LeastSquares::new(|[x, held]: &[Tensor; 2], a: &Tensor| {
        Ok(stack([x.exp() - a + held, x.exp() - a.square(), held + 9.0 * a], 0))
    })
    .bounds(Bounds::new().positive("1"));
    let start = |a: &Tensor| [a.clone(), a.clone()];
    let own = problem.clone();
    check_implicit(
        move |a| Ok(own.solve(&start(a), a)?[0].clone()),
        |a| (0.5 * (a + a.square())).log(),
    )?;
    let slope = grad(|a| Ok(problem.fit(&start(a), a)?.loss), &Tensor::from(2.0))?;
    assert_close(&slope, &(3.0 + 162.0).into(), 1e-10);
    Ok(())
}

#[test]
fn a_weighted_linear_fit_has_the_textbook_covariance() -> Result<()> {
    let ((a, y), weights) = (noisy_plane(), Tensor::linspace(0.0, 2.0, 30, F64));
    let inverse = (a.transpose() * &weights).matmul(&a).inverse()?;
    let best = inverse.matmul(&(&y * &weights).matmul(&a));
    let variance = (&weights * (a.matmul(&best) - &y).square()).sum(..) / 26.0;

    let data = (a, weights.equal(0.0).select(f64::NAN, y));
    let problem = linear().weights(move |_| Ok(weights.clone()));
    assert_close(&problem.solve(&Tensor::zeros([3], F64), &data)?, &best, 1e-11);
    let covariance = problem.covariance(&best, &data)?;
    assert_close(&(covariance.matrix / &variance), &inverse, 1e-13);
    assert_close(&covariance.standard_errors, &(variance * inverse.diagonal(0)).sqrt(), 1e-13);
    assert_close(&problem.known_noise().covariance(&best, &data)?.matrix, &inverse, 1e-13);
    Ok(())
}

#[test]
fn what_the_data_leave_open_is_named() -> Result<()> {
    let x = Tensor::linspace(0.0, 1.0, 9, F64);
    let problem =
        LeastSquares::new(
            |[a, b, c]: &[Tensor; 3], x: &Tensor| Ok(a * b * x + c - (2.0 * x).sin()),
        );
    let fitted = problem.solve(&[1.0, 3.0, 0.0].map(Tensor::from), &x)?;
    let covariance = problem.covariance(&fitted, &x)?;
    assert_eq!(
        covariance.standard_errors.to_flat()?.is_finite(),
        Tensor::from([false, false, true])
    );
    let line = linear().covariance(
        &stack([&fitted[0] * &fitted[1], fitted[2].clone()], 0),
        &(stack([&x, &x.ones_like()], 1), (2.0 * &x).sin()),
    )?;
    assert_close(&covariance.standard_errors[2], &line.standard_errors.at(0, 1), 1e-12);

    let [open] = &covariance.undetermined()?[..] else { panic!("one direction is open") };
    assert_close(
        &stack([&open[0] / &fitted[0] + &open[1] / &fitted[1], open[2].clone()], 0),
        &[0.0, 0.0].into(),
        1e-12,
    );
    assert_fault(grad(|x| Ok(problem.solve(&fitted, x)?[0].clone()), &x), Singular, "singular");
    Ok(())
}

#[test]
fn robust_losses_resist_outliers() -> Result<()> {
    let (a, y) = noisy_plane();
    let (data, start) =
        ((a.clone(), &y + 50.0 * Tensor::arange(30).less(3.0).cast(F64)), Tensor::zeros([3], F64));
    let losses: [(Robust, Rho); 3] = [
        (Robust::Huber(0.2), |z| z.less(1.0).select(&z, 2.0 * z.sqrt() - 1.0)),
        (Robust::SoftL1(0.2), |z| 2.0 * ((1.0 + z).sqrt() - 1.0)),
        (Robust::Cauchy(0.2), |z| z.log1p()),
    ];
    let clean = linear().covariance(&a.lstsq(&y)?, &(a.clone(), y))?.standard_errors;
    for (robust, rho) in losses {
        let fit = linear().robust(robust).fit(&start, &data)?;
        let loss =
            |x: &Tensor| Ok((0.02 * rho(((a.matmul(x) - &data.1) / 0.2).square()).sum(..), ()));
        let ((value, ()), slopes) = value_and_grad(loss, &fit.params)?;
        assert_close(&fit.loss, &value, 1e-13);
        assert_close(&slopes, &start, 1e-7);
        assert_close(&fit.params, &[1.0, -2.0, 0.5].into(), 0.03);
        assert_close(
            &(linear().robust(robust).covariance(&fit.params, &data)?.standard_errors / &clean),
            &start.ones_like(),
            0.3,
        );
    }
    Ok(())
}

#[test]
fn bounds_meet_the_conditions_for_a_minimum() -> Result<()> {
    let (a, y) = (rng().normal([12, 8]) + 2.0, 3.0 * rng().normal([12]));
    let x = linear()
        .bounds(Bounds::new().between("", -0.3, 0.4))
        .solve(&Tensor::full([8], 5.0, F64), &(a.clone(), y.clone()))?;
    let slopes = (a.matmul(&x) - y).matmul(&a);
    assert_close(&(&x - slopes).clamp(-0.3, 0.4), &x, 1e-8);
    assert!(x.equal(-0.3).any(..).item()? == 1.0 && x.equal(0.4).any(..).item()? == 1.0);
    for bounds in [
        Bounds::new().positive("nothing"),
        Bounds::new().between("", 1.0, 0.0),
        Bounds::new().between("", [0.0, 0.0], 1.0),
    ] {
        assert!(linear().bounds(bounds).fit(&x, &(a.clone(), Tensor::zeros([12], F64))).is_err());
    }
    Ok(())
}

#[test]
fn a_narrow_valley_is_followed_from_afar() -> Result<()> {
    // Meyer's model of a thermistor.
    let model = |b: &Tensor, x: &Tensor| b.at(0, 0) * (b.at(0, 1) / (x + b.at(0, 2))).exp();
    let (x, truth) = (Tensor::linspace(50.0, 125.0, 16, F64), Tensor::from([0.006, 6000.0, 340.0]));
    let (problem, data) = (
        LeastSquares::new(move |b, (x, y): &Data| Ok(model(b, x) - y)),
        (x.clone(), model(&truth, &x)),
    );
    assert_close(
        &(problem.solve(&[2.0, 4e5, 2.5e4].into(), &data)? / &truth),
        &truth.ones_like(),
        1e-9,
    );
    let steps = |problem: &LeastSquares<Tensor, Data>| {
        problem.fit(&[0.02, 4000.0, 250.0].into(), &data)?.steps.item()
    };
    assert!(2.0 * steps(&problem)? < steps(&problem.clone().without_acceleration())?);
    Ok(())
}

#[test]
fn a_damped_solve_keeps_its_digits_in_either_space() -> Result<()> {
    let (u, _, vt) = rng().normal([9, 4]).svd()?;
    for (least, damping) in [(0.1, 0.01), (1e-9, 1e-20)] {
        let s = Tensor::from([1.0, 0.5, 0.2, least]);
        for [u, vt] in [[u.clone(), vt.clone()], [vt.transpose(), u.transpose()]] {
            let (matrix, b) = ((&u * &s).matmul(&vt), u.matmul(&s));
            let want = (s.square() / (s.square() + damping)).matmul(&vt);
            assert_close(&damped_least_squares(&matrix, &b, &damping.into())?, &want, 1e-6);
        }
    }
    Ok(())
}

#[test]
fn a_network_interpolates_fewer_points_than_it_has_weights() -> Result<()> {
    let model = mlp([1, 12, 1], Tanh);
    let ((ps, st), x) =
        (model.setup(&mut rng()), Tensor::linspace(-1.0, 1.0, 10, F64).unsqueeze(1));
    let problem = LeastSquares::new(move |ps: &Params, x: &Tensor| {
        Ok(model.apply(x, ps, &st)?.0 - (3.0 * x).sin())
    });
    let report = problem.fit(&ps, &x)?.report()?;
    assert!(report.reason == Some(Status::Converged) && report.loss < 1e-20, "{report}");

    let mut losses = Vec::new();
    let fit = problem.fit_until(&ps, &x, |report, _| {
        losses.push(report.loss);
        Ok(report.steps == 5)
    })?;
    assert!(
        fit.statuses()? == [Status::Callback]
            && losses.len() == 5
            && losses.is_sorted_by(|a, b| a > b)
    );
    Ok(())
}

#[test]
fn a_simulation_that_blows_up_at_a_trial_only_shortens_the_step() -> Result<()> {
    let ode = Ode::new(
        Solver::adaptive(Tsit5).tolerances(1e-9, 1e-9).max_steps(300),
        |_, y: &Tensor, rate: &Tensor| Ok(rate * y.square()),
    );
    let problem = LeastSquares::new(move |rate, ()| {
        Ok(ode.solve_final(&1.0.into(), rate, [0.0, 1.0])? - 20.0)
    })
    .without_acceleration();
    assert_close(&problem.solve(&0.0.into(), &())?, &0.95.into(), 1e-7);
    let error = problem.solve(&2.0.into(), &()).unwrap_err();
    assert!(error.to_string().contains("t = "), "{error}");
    Ok(())
}

#[test]
fn a_vector_minus_a_column_is_refused() {
    let (t, y) = (Tensor::from([1.0, 2.0, 3.0]), Tensor::from([2.0, 4.0, 6.5]));
    let forms: [fn(Tensor, &Tensor) -> Tensor; 4] =
        [|p, y| p - y, |p, y| (y - p) / 0.1, |p, y| -(p - y) / y, |p, y| 2.0 * (p + -y)];
    for data in [(t.clone(), y.unsqueeze(1)), (t.unsqueeze(1), y.clone())] {
        for form in forms {
            let (t, y) = data.clone();
            let given = LeastSquares::new(move |x: &Tensor, (t, y): &Data| Ok(form(x * t, y)));
            let captured = LeastSquares::new(move |x: &Tensor, ()| Ok(form(x * &t, &y)));
            let start = Tensor::from(1.0);
            for error in [given.fit(&start, &data).err(), captured.solve(&start, &()).err()] {
                let error = error.expect("the fit is refused");
                assert_eq!(error.kind(), luxel::ErrorKind::Shape);
                assert!(error.to_string().contains("[3] and [3, 1] broadcast"), "{error}");
            }
        }
    }
}

#[test]
fn square_residuals_that_are_meant_are_fitted() -> Result<()> {
    let (y, start) = (Tensor::from([1.0, 2.0, 6.0]), Tensor::from([0.0, 1.0, 2.0]));
    let solve = |f: fn(&Tensor, &Tensor) -> Tensor, data: &Tensor| {
        LeastSquares::new(move |x, data| Ok(f(x, data))).solve(&start, data)
    };
    let outer = solve(|x, products| x.unsqueeze(1) * x - products, &(y.unsqueeze(1) * &y))?;
    assert_close(&outer, &y, 1e-8);
    let replicates = solve(|x, rows| x - rows, &stack([&y - 1.0, y.clone(), &y + 1.0], 0))?;
    assert_close(&replicates, &y, 1e-8);
    let row = solve(|x, y| x.unsqueeze(0) - y.unsqueeze(1), &y)?;
    assert_close(&row, &y.full_like(3.0), 1e-8);

    let pairs = Tensor::from([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]);
    let mask = pairs.clone();
    let masked = LeastSquares::new(move |x: &Tensor, y: &Tensor| Ok((x - y.unsqueeze(1)) * &mask));
    assert_close(&masked.solve(&start, &y)?, &y, 1e-8);
    let weighted = LeastSquares::new(|x: &Tensor, y: &Tensor| Ok(x - y.unsqueeze(1)))
        .weights(move |_| Ok(pairs.clone()));
    assert_close(&weighted.solve(&start, &y)?, &y, 1e-8);
    Ok(())
}

#[test]
fn a_failure_says_why() -> Result<()> {
    let (data, start) = (noisy_plane(), Tensor::zeros([3], F64));
    assert_fault(
        linear().max_steps(1).solve(&start, &data),
        StepLimit,
        "the least-squares fit failed at step 1,",
    );
    assert_fault(linear().solve(&start.full_like(f64::INFINITY), &data), NotFinite, "the start");
    assert_fault(
        linear().solve(&start, &(data.0.zeros_like(), data.1.clone())),
        Singular,
        "singular",
    );

    let sides = stack([&data.1, &data.1.full_like(f64::NAN)], 0);
    let each = |y: &Tensor| {
        let data = (data.0.clone(), y.clone());
        let fit = linear().fit(&start, &data)?;
        Ok((linear().covariance(&fit.params, &data)?.standard_errors, fit))
    };
    let (errors, fits) = vmap(each, &sides)?;
    assert_eq!(fits.statuses()?, [Status::Converged, Status::NotFinite]);
    assert_eq!(errors.is_finite().all(1), Tensor::from([true, false]));
    assert_close(&fits.params.at(0, 0), &data.0.lstsq(&data.1)?, 1e-11);
    Ok(())
}

#[test]
fn large_offsets_sizes_and_outliers_do_not_end_a_fit_early() -> Result<()> {
    let x = Tensor::linspace(0.0, 4.0, 41, F64);
    for (dtype, centre, outlier) in [(F64, 1.7e9, 1e36), (F32, 6563.0, 1e10)] {
        let pulse = |at: &Tensor, t: &Tensor| (-50.0 * (t - at).square()).exp();
        let (t, truth) =
            ((centre + 0.25 * (&x - 2.0)).cast(dtype), Tensor::from(centre).cast(dtype));
        let data = (t.clone(), pulse(&truth, &t) + 0.001 * rng().normal([41]).cast(dtype));
        let found = LeastSquares::new(move |at, (t, y): &Data| Ok(pulse(at, t) - y))
            .solve(&(&truth + 0.15), &data)?;
        assert_close(&(found - truth), &0.0.into(), 2e-3);

        let decay =
            LeastSquares::new(|[a, k]: &[Tensor; 2], (x, y): &Data| Ok(a * (-k * x).exp() - y));
        let (start, y) = ([1.0, 1.0].map(Tensor::from).to_float(dtype)?, (-0.7 * &x).exp());
        assert_close(
            &decay.solve(&start, &(x.clone(), 1e5 * &y).to_float(dtype)?)?[1],
            &0.7.into(),
            1e-5,
        );
        let spoilt = (x.clone(), x.equal(2.0).select(outlier, 3.0 * y)).to_float(dtype)?;
        assert_close(
            &decay.robust(Robust::Huber(0.01)).solve(&start, &spoilt)?[1],
            &0.7.into(),
            2e-3,
        );
    }
    Ok(())
}

#[test]
fn open_parameters_have_no_slopes_but_their_loss_has() -> Result<()> {
    let (x, y) = (Tensor::from([1.0, 2.0, 3.0]), Tensor::from([1.0, 3.0, 2.0]));
    let left = &y - &x * (13.0 / 14.0);
    let problem = LeastSquares::new(move |ab: &Tensor, y: &Tensor| Ok(ab.prod(..) * &x - y));
    let slopes = |start: &Tensor| {
        Ok([
            grad(|y| Ok(problem.fit(start, y)?.params.at(0, 0)), &y)?,
            grad(|y| Ok(problem.fit(start, y)?.loss), &y)?,
        ])
    };
    let [of_params, of_loss] = vmap(slopes, &(0.2 + 3.0 * rng().uniform([100, 2])))?;
    assert_eq!(of_params.is_nan().all(..).item()?, 1.0);
    assert_close(&of_loss, &left.broadcast_to([100, 3]), 1e-10);
    Ok(())
}

#[test]
fn nearly_parallel_columns_do_not_end_a_fit_early() -> Result<()> {
    let line = LeastSquares::new(|[a, b]: &[Tensor; 2], (t, y): &Data| Ok(a + b * t - y));
    let cases = [
        (F64, 1.7e9, [1.0, 6.0, 60.0, 600.0, 3600.0], 1e-5),
        (F64, 1e7, [0.01, 0.1, 1.0, 10.0, 1e3], 1e-5),
        (F32, 1e4, [1.0, 2.0, 5.0, 30.0, 1e3], 0.02),
    ];
    for ((dtype, offset, spans, tolerance), noise) in
        cases.iter().flat_map(|&case| [(case, 0.0), (case, 0.1)])
    {
        for span in spans {
            let t = (offset + Tensor::linspace(0.0, span, 61, F64)).cast(dtype);
            let since = (t.cast(F64) - offset) / span;
            let y = (20.0 + 3.0 * &since + noise * rng().normal([61])).cast(dtype);
            let rise = stack([&since, &since.ones_like()], 1).lstsq(&y.cast(F64))?.at(0, 0);
            let guesses = [[0.0, 1.0, 20.0, -5.0], [0.0, 1.0, 0.01, 30.0]];
            let guesses = guesses.map(|each| Tensor::from(each).cast(dtype));
            let [_, slopes] = vmap(|guess| line.solve(guess, &(t.clone(), y.clone())), &guesses)?;
            assert_close(&(slopes * span), &rise.broadcast_to([4]), tolerance);
        }
    }
    Ok(())
}

/// Freudenstein and Roth's local minimum, where an undamped step promises a fall that it cannot give.
#[test]
fn a_minimum_with_a_singular_jacobian_has_converged() -> Result<()> {
    let problem = LeastSquares::new(|[x, y]: &[Tensor; 2], ()| {
        Ok(stack([x - 13.0 + ((5.0 - y) * y - 2.0) * y, x - 29.0 + ((y + 1.0) * y - 14.0) * y], 0))
    });
    for (dtype, tolerance) in [(F64, 1e-7), (F32, 1e-3)] {
        let [_, y] = problem.solve(&[15.0, -2.0].map(|x| Tensor::from(x).cast(dtype)), &())?;
        assert_close(&y, &((2.0 - 22_f64.sqrt()) / 3.0).into(), tolerance);
    }
    Ok(())
}

#[test]
fn parameters_do_not_run_off_along_what_the_data_leave_open() -> Result<()> {
    let u = Tensor::linspace(0.0, 1.0, 30, F64);
    let (noise, start) = (0.05 * rng().normal([200, 30]), Tensor::ones([3], F64));
    // The last two columns differ only by rounding.
    let a = stack([u.ones_like(), u.clone(), (&u + 2020.0) - 2020.0], 1);
    let planes = vmap(|y| linear().solve(&start, &(a.clone(), y.clone())), &(2.0 + &u + &noise))?;
    let ratio = LeastSquares::new(|p: &Tensor, (t, y): &Data| {
        Ok(p.at(0, 0) * t / (p.at(0, 1) + p.at(0, 2) * t) - y)
    })
    .tolerance(1e-3);
    let curves = 2.0 * &u / (0.5 + &u) + noise;
    let ratios = vmap(|y| ratio.solve(&start, &(u.clone(), y.clone())), &curves)?;
    for found in [planes, ratios] {
        assert!(found.abs().max(..).item()? < 5.0, "{found}");
    }
    Ok(())
}
