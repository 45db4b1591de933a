//! Matrices of several panels, which a GPU factors and solves 32 columns at a time.

use luxel::prelude::*;

use crate::{Setting, assert_close, few_or_all, matrices, rng, run};

/// Around a panel, a product's tile, a band of rows, and the threads that search for a pivot.
fn cases() -> impl Iterator<Item = (Setting, usize)> {
    let sizes =
        few_or_all::<[usize]>(&[32, 33, 131], &[32, 33, 64, 65, 96, 97, 128, 129, 131, 300, 1061]);
    Setting::all().flat_map(|setting| sizes.iter().map(move |&n| (setting, n)))
}

/// Positive definite, with a known factor.
fn factors(n: usize) -> Tensor {
    (rng().normal([2, n, n]) / n as f64 + 2.0 * Tensor::eye(n, F64)).tril(0)
}

#[test]
fn a_solve_and_its_transpose_take_few_sides_or_many() -> Result<()> {
    for ((setting, n), sides) in cases().flat_map(|case| [1, 9, 65].map(|sides| (case, sides))) {
        let (a, x) = (matrices(&[2], n), rng().normal([2, n, sides]));
        assert_close(setting, &run(setting, |x| x[0].solve(&x[1]), [&a, &a.matmul(&x)])?, &x);
        let pulled = |x: &[Tensor]| vjp(|b| x[0].solve(b), &x[1])?.1.call(&x[1]);
        assert_close(setting, &run(setting, pulled, [&a, &a.transpose().matmul(&x)])?, &x);
    }
    Ok(())
}

/// With no dominant entries, pivots come from every row, and one row may be exchanged several times in a panel.
#[test]
fn pivoting_keeps_the_residual_of_an_orthogonal_matrix_small() -> Result<()> {
    for (setting, n) in cases().filter(|&(_, n)| n < 200) {
        let (a, x) = (rng().normal([n, n]).qr()?.0, rng().normal([n]));
        let solved = run(setting, |x| x[0].transpose().solve(&x[1]), [&a, &x])?;
        assert_close(setting, &solved, &a.matmul(&x.unsqueeze(1)).squeeze(1));
    }
    Ok(())
}

#[test]
fn factors_and_determinants_are_those_that_made_the_matrix() -> Result<()> {
    for (setting, n) in cases() {
        let l = factors(n);
        let (a, skew) = (l.matmul(&l.transpose()), 0.1 * (&l - l.transpose()));
        let found = run(setting, |x| x[0].cholesky(), [&(&a + skew)])?;
        assert_close(setting, &found, &l);
        assert_eq!(found, found.tril(0));
        let expected = 2.0 * l.diagonal(0).log().sum(1);
        assert_close(setting, &run(setting, |x| x[0].log_abs_det(), [&a.flip([1])])?, &expected);
    }
    Ok(())
}

#[test]
fn a_bad_matrix_is_nan_and_leaves_its_neighbour_alone() -> Result<()> {
    let n = 70;
    for (setting, place) in
        Setting::all().flat_map(|setting| [0, 31, 32, 69].map(|at| (setting, at)))
    {
        let (l, b) = (factors(n), rng().normal([n]));
        let kept = Tensor::arange(2 * n)
            .not_equal(Tensor::from(place as i64))
            .reshape([2, n, 1])
            .cast(F64);
        let a = (&l * &kept).matmul(&(&l * &kept).transpose());
        let factor = run(setting, |x| x[0].cholesky_or_nan(), [&a])?;
        let solved = run(setting, |x| x[0].solve_or_nan(&x[1]), [&a, &b])?;
        assert_close(setting, &factor.at(0, 1), &l.at(0, 1));
        assert_close(setting, &solved.at(0, 1), &a.at(0, 1).solve(&b)?);
        for bad in [factor.at(0, 0).diagonal(0), solved.at(0, 0)] {
            assert!(bad.to_vec::<f64>()?.iter().all(|x| x.is_nan()), "{setting:?}, row {place}");
        }
        let error = run(setting, |x| x[0].solve(&x[1]), [&a, &b]).unwrap_err().to_string();
        assert!(error.ends_with("at batch index [0] is singular"), "{error}");
    }
    Ok(())
}
