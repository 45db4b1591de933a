//! Solves and factorisations, against the products that they undo.

use luxel::prelude::*;

use crate::{Setting, assert_close, matrices, rng, run};

/// On both sides of the size at which the CPU turns to faer.
const SIZES: [usize; 5] = [1, 2, 16, 17, 40];

#[test]
fn a_solve_and_its_transpose_undo_a_product() -> Result<()> {
    for (setting, n) in Setting::all().flat_map(|setting| SIZES.map(|n| (setting, n))) {
        let (a, x) = (matrices(&[2], n), rng().normal([2, n, 3]));
        assert_close(setting, &run(setting, |x| x[0].solve(&x[1]), [&a, &a.matmul(&x)])?, &x);
        let pulled = |x: &[Tensor]| vjp(|b| x[0].solve(b), &x[1])?.1.call(&x[1]);
        assert_close(setting, &run(setting, pulled, [&a, &a.transpose().matmul(&x)])?, &x);
    }
    Ok(())
}

#[test]
fn a_triangular_solve_reads_only_its_triangle() -> Result<()> {
    for (setting, n) in Setting::all().flat_map(|setting| [3, 20, 131].map(|n| (setting, n))) {
        let (a, x) = (rng().uniform([n, n]) / n as f64, rng().normal([n, 2]));
        let eye = Tensor::eye(n, F64);
        for (triangle, read, ones) in [
            (Triangle::Lower, (&a + &eye).tril(0), 0.0),
            (Triangle::Upper, (&a + &eye).triu(0), 0.0),
            (Triangle::UnitLower, a.tril(-1), 1.0),
            (Triangle::UnitUpper, a.triu(1), 1.0),
        ] {
            let (given, b) =
                (read.equal(0.0).select(f64::NAN, &read), (read + ones * &eye).matmul(&x));
            let solved =
                run(setting, move |x| x[0].solve_triangular(&x[1], triangle), [&given, &b])?;
            assert_close(setting, &solved, &x);
        }
    }
    Ok(())
}

#[test]
fn factors_and_determinants_are_those_that_made_the_matrix() -> Result<()> {
    for (setting, n) in Setting::all().flat_map(|setting| SIZES.map(|n| (setting, n))) {
        let l = (rng().uniform([2, n, n]) / n as f64 + 2.0 * Tensor::eye(n, F64)).tril(0);
        let a = l.matmul(&l.transpose());
        assert_close(setting, &run(setting, |x| x[0].cholesky(), [&a])?, &l);
        let expected = 2.0 * l.diagonal(0).log().sum(1);
        assert_close(setting, &run(setting, |x| x[0].log_abs_det(), [&a.flip([1])])?, &expected);
    }
    Ok(())
}

#[test]
fn batches_broadcast_and_a_vector_is_a_column() -> Result<()> {
    let cases: [[&[usize]; 3]; 8] = [
        [&[], &[3], &[3]],
        [&[2], &[3], &[2, 3]],
        [&[], &[4, 2, 3, 5], &[4, 2, 3, 5]],
        [&[4, 1], &[2, 3, 5], &[4, 2, 3, 5]],
        [&[0], &[3, 2], &[0, 3, 2]],
        [&[], &[0, 3, 2], &[0, 3, 2]],
        [&[2], &[2, 3, 0], &[2, 3, 0]],
        [&[2], &[3, 3], &[2, 3, 3]],
    ];
    for (setting, [batch, side, shape]) in Setting::all().flat_map(|s| cases.map(|case| (s, case)))
    {
        let (a, b) = (matrices(batch, 3), rng().normal(side));
        let x = run(setting, |x| x[0].solve(&x[1]), [&a, &b])?;
        assert_eq!(x.shape(), shape);
        assert_close(setting, &x, &a.inverse()?.matmul(&b));
    }
    Ok(())
}

#[test]
fn a_matrix_without_rows_has_determinant_one() -> Result<()> {
    let a = Tensor::zeros([2, 0, 0], F64);
    for setting in Setting::all() {
        assert_eq!(run(setting, |x| x[0].log_abs_det(), [&a])?, Tensor::zeros([2], F64));
        assert_eq!(run(setting, |x| x[0].inverse()?.cholesky(), [&a])?, a);
    }
    Ok(())
}

#[test]
fn derivatives_hold_to_third_order() -> Result<()> {
    let f = |(a, b): &(Tensor, Tensor)| {
        let l = a.matmul(&a.transpose()).cholesky()?;
        Ok((a.solve(b)?, l.solve_triangular(b, Triangle::Lower)?, a.log_abs_det()?))
    };
    check_derivatives(f, &(matrices(&[], 3), rng().normal([2, 3, 1])), 3)
}

#[test]
fn solves_and_their_gradient_share_one_factorisation() -> Result<()> {
    let loss = |(a, b): &(Tensor, Tensor)| Ok(a.solve(&a.solve(b)?)?.square().sum(..));
    let at = (matrices(&[], 3), rng().normal([3]));
    let plan = compile(move |at| grad(loss, at)).plan(&at)?.to_string();
    assert_eq!(plan.matches("LU factorisation").count(), 1, "{plan}");
    Ok(())
}

#[test]
fn a_row_may_span_more_than_the_range() -> Result<()> {
    for (setting, n) in Setting::all().flat_map(|setting| [3, 17, 33].map(|n| (setting, n))) {
        let (exponent, least_normal) = if setting.dtype == F32 {
            (80, f32::MIN_POSITIVE.into())
        } else {
            (600, f64::MIN_POSITIVE)
        };
        let [huge, tiny, subnormal] =
            [2_f64.powi(exponent), 2_f64.powi(-exponent), least_normal / 64.0];
        // The second row's entries, the first two unknowns, and the second right side.
        for ([left, pivot], [x, y], b) in [
            ([tiny, huge], [huge, 2.0 * tiny], 3.0),
            ([huge, tiny], [0.0, 1.0], tiny),
            ([1.0, tiny], [huge, 0.0], huge),
            ([0.0, subnormal], [1.0, 4.0], 4.0 * subnormal),
        ] {
            let mut lower = Tensor::eye(n, F64).to_vec::<f64>()?;
            (lower[n], lower[n + 1], lower[2 * n + 1]) = (left, pivot, 1.0);
            let lower = Tensor::from(lower).reshape([n, n]);
            let padded = |start| Tensor::from(start).pad([(0, n - 3)], PadMode::Constant(0.0));
            let [b, expected] = [[x, b, 0.0], [x, y, -y]].map(padded);

            let forwards = |x: &[Tensor]| x[0].solve_triangular(&x[1], Triangle::Lower);
            assert_eq!(run(setting, forwards, [&lower, &b])?, expected, "{setting:?}, {n} rows");
            let backwards = |x: &[Tensor]| x[0].solve_triangular(&x[1], Triangle::Upper);
            let (upper, b, expected) = (lower.flip([0, 1]), b.flip([0]), expected.flip([0]));
            assert_eq!(run(setting, backwards, [&upper, &b])?, expected, "{setting:?}, {n} rows");
        }
    }
    Ok(())
}
