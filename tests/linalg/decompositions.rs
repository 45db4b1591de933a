//! QR, the SVD, eigendecompositions and least squares: large, degenerate and bad matrices.

use luxel::NumericalFault;
use luxel::prelude::*;

use crate::support::Setting;
use crate::{assert_close, few_or_all, matrices, rng, run};

fn identity_like(q: &Tensor) -> Tensor {
    let n = q.shape()[q.rank() - 1];
    Tensor::eye(n, F64).broadcast_to([&q.shape()[..q.rank() - 2], &[n, n]].concat())
}

/// Checks that each decomposition's factors have their form, and give the matrix back.
#[track_caller]
fn check_factors(setting: Setting, a: &Tensor, scale: f64) -> Result<()> {
    let part = |f: fn(&Tensor) -> Result<Tensor>| run(setting, move |x| f(&x[0]), [&(a * scale)]);
    let is_orthonormal =
        |q: &Tensor| assert_close(setting, &q.transpose().matmul(q), &identity_like(q));
    let last = a.rank() - 2;

    let (q, r) = (part(|a| Ok(a.qr()?.0))?, part(|a| Ok(a.qr()?.1))? / scale);
    is_orthonormal(&q);
    assert_close(setting, &q.matmul(&r), a);
    assert!(r == r.triu(0) && r.diagonal(0).min(..).item()? >= 0.0);

    let (u, s, vt) =
        (part(|a| Ok(a.svd()?.0))?, part(|a| Ok(a.svd()?.1))? / scale, part(|a| Ok(a.svd()?.2))?);
    is_orthonormal(&u);
    is_orthonormal(&vt.transpose());
    assert_close(setting, &(u * s.unsqueeze(last)).matmul(&vt), a);
    assert!(s.flip([last]) == s.sort(last) && s.min(..).item()? >= 0.0);

    if a.shape() == a.transpose().shape() {
        let (values, v) = (part(|a| Ok(a.eigh()?.0))? / scale, part(|a| Ok(a.eigh()?.1))?);
        is_orthonormal(&v);
        assert_close(
            setting,
            &(&v * values.unsqueeze(last)).matmul(&v.transpose()),
            &(0.5 * (a + a.transpose())),
        );
        assert_eq!(values, values.sort(last));
    }
    Ok(())
}

#[test]
fn the_factors_give_the_matrix_back() -> Result<()> {
    let sizes = few_or_all::<[&[usize]]>(
        &[&[1, 1], &[2, 5, 5], &[9, 4], &[3, 7], &[2, 33, 5]],
        &[
            &[1, 1],
            &[6, 1],
            &[2, 5, 5],
            &[9, 4],
            &[3, 7],
            &[32, 32],
            &[70, 33],
            &[65, 140],
            &[200, 200],
        ],
    );
    for setting in Setting::all() {
        sizes.iter().try_for_each(|shape| check_factors(setting, &rng().normal(shape), 1.0))?;
    }
    Ok(())
}

#[test]
fn degenerate_and_extreme_matrices() -> Result<()> {
    for setting in Setting::all().filter(|setting| !setting.is_compiled) {
        for &n in few_or_all(&[6, 33][..], &[6, 150]) {
            let thin = rng().normal([n, 2]);
            let ring = Tensor::eye(n, F64).pad([(1, 0), (0, 0)], PadMode::Circular).slice(0, ..n);
            let low_rank = thin.matmul(&thin.transpose());
            for a in [
                Tensor::zeros([n, n], F64),
                Tensor::ones([n + 3, n], F64),
                Tensor::eye(n, F64),
                ring,
                low_rank,
            ] {
                check_factors(setting, &a, 1.0)?;
            }
            for exponent in if setting.dtype == F32 { [-100, 100] } else { [-900, 900] } {
                check_factors(setting, &rng().normal([n, n]), 2_f64.powi(exponent))?;
            }
        }
    }
    Ok(())
}

#[test]
fn a_tall_matrix_keeps_its_nearly_dependent_columns() -> Result<()> {
    let noise = rng().normal([*few_or_all(&300, &100_000), 3]);
    let a = 1.0 + 0.01 * noise;
    Setting::all().try_for_each(|setting| check_factors(setting, &a, 1.0))
}

#[test]
fn least_squares_meets_the_normal_equations() -> Result<()> {
    for setting in Setting::all() {
        let lstsq = |a: &Tensor, b: &Tensor| run(setting, |x| x[0].lstsq(&x[1]), [a, b]);
        let (a, b) = (rng().normal([2, 30, 4]), Rng::new(1).with_dtype(F64).normal([30]));
        let gram = a.transpose().matmul(&a);
        let want = gram.solve(&a.transpose().matmul(&b.unsqueeze(1)))?.squeeze(2);
        assert_close(setting, &lstsq(&a, &b)?, &want);

        let b = b.slice(0, ..8).reshape([4, 2]);
        assert_close(setting, &lstsq(&a.transpose(), &b)?, &a.matmul(&gram.solve(&b)?));
        assert_close(
            setting,
            &run(setting, |x| x[0].cholesky()?.cholesky_solve(&x[1]), [&gram, &b])?,
            &gram.solve(&b)?,
        );

        let dependent = concat([&a, &(0.3 * a.slice(2, ..1) - a.slice(2, 3..))], 2);
        let error = lstsq(&dependent, &Tensor::ones([30], F64)).unwrap_err();
        assert_eq!(error.numerical_fault(), Some(NumericalFault::Singular), "{error}");
    }
    Ok(())
}

#[test]
fn a_repeated_value_spoils_only_the_derivatives_of_its_vectors() -> Result<()> {
    let turn = rng().normal([3, 3]).qr()?.0;
    let a = (&turn * Tensor::from([1.0, 4.0, 4.0])).matmul(&turn.transpose());
    for setting in Setting::all() {
        let slope = |f: fn(&Tensor) -> Result<Tensor>| run(setting, move |x| grad(f, &x[0]), [&a]);
        assert_close(setting, &slope(|a| Ok(a.eigh()?.0.square().sum(..)))?, &(2.0 * &a));
        assert_close(setting, &slope(|a| Ok(a.svd()?.1.square().sum(..)))?, &(2.0 * &a));

        // The simple eigenvector's first element, squared.
        let (v, first) = (turn.slice(1, ..1), Tensor::from([[1.0], [0.0], [0.0]]));
        let one_side = (first - &v * v.at(0, 0)).matmul(&v.transpose()) * v.at(0, 0) / -3.0;
        assert_close(
            setting,
            &slope(|a| Ok(a.eigh()?.1.at(0, 0).at(0, 0).square()))?,
            &(&one_side + one_side.transpose()),
        );

        for spoilt in [
            slope(|a| Ok(a.eigh()?.1.at(1, 2).sum(..)))?,
            slope(|a| Ok(a.svd()?.0.at(1, 0).sum(..)))?,
        ] {
            assert!(spoilt.is_nan().any(..).item()? == 1.0, "{setting:?}: {spoilt}");
        }
    }
    Ok(())
}

#[test]
fn bad_matrices_are_named_or_give_nan() -> Result<()> {
    let good = matrices(&[], 3);
    let good = good.matmul(&good.transpose());
    for setting in Setting::all() {
        let batch = stack([&good, &good.full_like(f64::NAN)], 0);
        let all: [fn(&Tensor) -> Result<Tensor>; 3] =
            [|a| Ok(a.qr()?.1), |a| Ok(a.svd()?.1), |a| Ok(a.eigh()?.0)];
        for f in all {
            let error = run(setting, move |x| f(&x[0]), [&batch]).unwrap_err();
            assert!(error.to_string().contains("batch index [1] holds NaN"), "{error}");
            assert!(run(setting, move |x| f(&x[0]), [&Tensor::zeros([2, 0, 0], F64)])?.is_empty());
        }
        let batch = stack([&good, &good.ones_like(), &good.full_like(f64::NAN)], 0);
        let all: [fn(&Tensor) -> Result<Tensor>; 3] = [
            Tensor::cholesky_or_nan,
            |a| a.solve_or_nan(&a.ones_like()),
            |a| grad(|a| Ok(a.cholesky_or_nan()?.sum(..)), a),
        ];
        for f in all {
            let y = run(setting, move |x| f(&x[0]), [&batch])?;
            assert_close(setting, &y.at(0, 0), &f(&good)?);
            assert_eq!(y.slice(0, 1..).is_nan().all(..).item()?, 1.0);
        }
    }
    Ok(())
}

#[test]
fn large_symmetric_products_and_blocked_factors() -> Result<()> {
    for setting in Setting::all() {
        for &[n, depth] in
            few_or_all(&[[70, 3]][..], &[[65, 7], [129, 300], [100, 5000], [385, 400]])
        {
            let a = rng().normal([n, depth]);
            let general = a.matmul(&(&a + 0.0).transpose());
            assert_close(
                setting,
                &run(setting, |x| Ok(x[0].matmul(&x[0].transpose())), [&a])?,
                &general,
            );
            let columns = concat([a.transpose(), Tensor::zeros([1, n], F64)], 0);
            assert_close(
                setting,
                &run(setting, |x| Ok(x[0].transpose().matmul(&x[0])), [&columns])?,
                &general,
            );

            let (definite, b) =
                (general / depth as f64 + Tensor::eye(n, F64), rng().normal([n, 130]));
            let x = run(setting, |x| x[0].cholesky()?.cholesky_solve(&x[1]), [&definite, &b])?;
            assert_close(setting, &definite.matmul(&x), &b);
            let pivoted = matrices(&[], n);
            assert_close(
                setting,
                &pivoted.matmul(&run(setting, |x| x[0].solve(&x[1]), [&pivoted, &b])?),
                &b,
            );
        }
    }
    Ok(())
}
