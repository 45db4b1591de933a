//! Matrices and shapes that are refused.

use luxel::NumericalFault;
use luxel::prelude::*;

use crate::{Setting, run};

type Operation = fn(&[Tensor]) -> Result<Tensor>;

const OPERATIONS: [(Operation, &str); 5] = [
    (|x| x[0].solve(&x[0]), "is singular"),
    (|x| x[0].inverse(), "is singular"),
    (|x| x[0].log_abs_det(), "is singular"),
    (|x| x[0].solve_triangular(&x[0], Triangle::Upper), "is singular"),
    (|x| x[0].cholesky(), "is not positive definite"),
];

#[track_caller]
fn assert_refused(outcome: Result<Tensor>, words: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFinite);
    assert!(error.to_string().contains(words), "{error}");
    let fault = match words {
        _ if words.contains("singular") => NumericalFault::Singular,
        _ if words.contains("definite") => NumericalFault::Indefinite,
        _ => NumericalFault::NotFinite,
    };
    assert_eq!(error.numerical_fault(), Some(fault), "{error}");
}

#[test]
fn the_first_bad_matrix_is_named() {
    for (setting, n) in Setting::all().flat_map(|setting| [2, 18, 35].map(|n| (setting, n))) {
        for (bad, (operation, defect)) in
            [0.0, f64::NAN, f64::INFINITY].into_iter().flat_map(|bad| OPERATIONS.map(|o| (bad, o)))
        {
            let corners = Tensor::from([[1.0, 2.0, 3.0], [4.0, bad, bad]]).unsqueeze(2);
            let a = concat([Tensor::ones([2, 3, n - 1], F64), corners], 2).diagonal_matrix();
            let defect = if bad == 0.0 { defect } else { "holds NaN or infinity" };
            assert_refused(
                run(setting, operation, [&a]),
                &format!("at batch index [1, 1] {defect}"),
            );
        }
    }
}

#[test]
fn an_index_is_of_the_whole_batch_behind_a_layer() {
    let scales = Tensor::arange(600).not_equal(Tensor::from(517_i64)).cast(F64).unsqueeze(1);
    let f = |x: &[Tensor]| Ok(x[0].matmul(&x[1]).reshape([600, 2, 2]).inverse()?.sum(..));
    for setting in Setting::all() {
        let weight = Tensor::from([[1.0, 2.0, 3.0, 4.0]]);
        assert_refused(run(setting, f, [&scales, &weight]), "at batch index [517] is singular");
    }
}

#[test]
fn a_pivot_of_rounding_error_is_refused_but_a_bad_scale_is_not() -> Result<()> {
    let singular = Tensor::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]);
    let (indefinite, scaled) =
        (Tensor::from([[1.0, 2.0], [2.0, 1.0]]), Tensor::from([1e-18, 1e18]));
    for setting in Setting::all() {
        assert_refused(run(setting, |x| x[0].inverse(), [&singular]), "the matrix is singular");
        assert_refused(run(setting, |x| x[0].cholesky(), [&indefinite]), "not positive definite");
        let x = run(setting, |x| x[0].diagonal_matrix().solve(&x[0]), [&scaled])?;
        assert_eq!(x, scaled.ones_like());
    }
    Ok(())
}

#[test]
fn nan_in_a_right_side_stays_in_its_column() -> Result<()> {
    let (a, b) =
        (Tensor::from([[2.0, 0.0], [1.0, 1.0]]), Tensor::from([[f64::NAN, 2.0], [0.0, 4.0]]));
    for setting in Setting::all() {
        let x = run(setting, |x| x[0].solve(&x[1]), [&a, &b])?;
        assert!(x.at(1, 0).to_vec::<f64>()?.iter().all(|x| x.is_nan()));
        assert_eq!(x.at(1, 1), Tensor::from([1.0, 3.0]));
    }
    Ok(())
}

#[test]
fn shapes_and_types_that_do_not_fit_are_errors() {
    let kind = |outcome: Result<Tensor>| outcome.unwrap_err().kind();
    for (operation, _) in OPERATIONS {
        for shape in [&[][..], &[2], &[2, 3]] {
            assert_eq!(kind(operation(&[Tensor::ones(shape, F64)])), ErrorKind::Shape);
        }
        assert_eq!(kind(operation(&[Tensor::eye(2, I64)])), ErrorKind::DType);
    }
    let a = Tensor::eye(2, F64).broadcast_to([3, 2, 2]);
    for shape in [&[][..], &[3], &[3, 2], &[4, 2, 1]] {
        assert_eq!(kind(a.solve(&Tensor::ones(shape, F64))), ErrorKind::Shape);
    }
    assert_eq!(kind(a.solve(&Tensor::ones([2], F32))), ErrorKind::DType);
}
