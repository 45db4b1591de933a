use luxel_compile::compile;
use luxel_core::{DType, ErrorKind, Result, Tensor};
use luxel_ode::*;

use crate::assert_close;

fn message(
    solver: Solver,
    f: fn(&Tensor) -> Tensor,
    y: Tensor,
    times: &'static [f64],
) -> (ErrorKind, String) {
    let ode = Ode::new(solver.unroll_limit(0), move |_, y: &Tensor, (): &()| Ok(f(y)));
    let error = ode.solve(&y, &(), times).unwrap_err();
    let compiled = compile(move |y| ode.solve(y, &(), times)).call(&y).unwrap_err();
    assert_eq!(compiled, error);
    (error.kind(), error.to_string())
}

#[test]
fn a_blow_up_names_its_time_and_step_size() {
    for solver in [Solver::adaptive(Tsit5), Solver::adaptive(Rodas4), Solver::fixed(Rk4, 0.001)] {
        for dtype in [DType::F32, DType::F64] {
            let (kind, text) =
                message(solver.clone(), |y| y.pow(3.0), Tensor::ones([], dtype), &[0.0, 2.0]);
            let time: f64 =
                text.split("t = ").nth(1).unwrap().split(',').next().unwrap().parse().unwrap();
            assert!(
                kind == ErrorKind::NotFinite
                    && (time - 0.5).abs() < 0.01
                    && text.contains("step size of"),
                "{text}"
            );
        }
    }
}

#[test]
fn a_stiff_problem_meets_the_limit_of_steps() {
    for solver in [Solver::adaptive(Tsit5), Solver::fixed(Euler, 1e-12)] {
        let (_, text) = message(solver.max_steps(300), |y| -1e9 * y, 1.0.into(), &[0.0, 1.0]);
        assert!(text.contains("step limit of 300 at t = ") && text.contains("Rodas4"), "{text}");
    }
}

#[test]
fn a_step_into_nan_is_only_too_long() -> Result<()> {
    let draining = Ode::new(Solver::adaptive(Tsit5), |_, y: &Tensor, (): &()| Ok(-y.sqrt()));
    assert_close(&draining.solve_final(&1.0.into(), &(), [0.0, 1.9])?, &0.0025.into(), 1e-3);
    let resting = Ode::new(Solver::adaptive(Tsit5), |_, y: &Tensor, (): &()| Ok(y.zeros_like()));
    assert!(resting.trajectory(&0.0.into(), &(), [1e9, 2e9])?.times().len() < 30);
    Ok(())
}

#[test]
fn a_bad_matrix_shortens_a_step_and_is_named_if_that_fails() -> Result<()> {
    let root = |x: Tensor| Ok(x.reshape([1, 1]).cholesky()?.reshape([]));
    // The trial for the first step's size goes below 100.
    let draining = Ode::new(Solver::adaptive(Tsit5), move |_, y: &Tensor, (): &()| {
        root(y - 100.0).map(|x| -x)
    });
    let end = draining.solve_final(&100.25.into(), &(), [0.0, 0.9])?;
    assert_close(&end, &100.0025.into(), 1e-6);

    let ending = Ode::new(Solver::adaptive(Tsit5), move |t, _: &Tensor, (): &()| root(1.0 - t));
    let text = ending.solve_final(&0.0.into(), &(), [0.0, 2.0]).unwrap_err().to_string();
    assert!(text.contains("at t = 0.9999") && text.contains("positive definite"), "{text}");
    Ok(())
}

#[test]
fn a_large_time_fails_only_if_it_swallows_the_steps() -> Result<()> {
    let filling = Ode::new(Solver::adaptive(Tsit5), |_, y: &Tensor, (): &()| Ok(1.0 - y));
    for length in [1.0, -1.0] {
        let end = filling.solve_final(&0.0.into(), &(), [1.7e13, 1.7e13 + length])?;
        assert_close(&end, &(1.0 - f64::exp(-length)).into(), 1e-5);
    }
    for solver in [Solver::fixed(Euler, 1e-6), Solver::adaptive(Tsit5).max_step_size(1e-6)] {
        let (_, text) = message(solver, Tensor::clone, 1.0.into(), &[1e12, 1e12 + 0.01]);
        assert!(text.contains("1.000e-6") && text.contains("rounding of t"), "{text}");
    }
    Ok(())
}

#[test]
fn an_absolute_tolerance_may_be_below_the_range_of_f32() -> Result<()> {
    let solver = Solver::adaptive(Tsit5).tolerances(1e-5, 1e-50);
    let decay = Ode::new(solver, |_, y: &Tensor, (): &()| Ok(-y));
    let end = decay.solve_final(&Tensor::from([1_f32, 0.0]), &(), [0.0, 1.0])?;
    assert_close(&end, &Tensor::from([(-1_f32).exp(), 0.0]), 1e-5);
    Ok(())
}

#[test]
fn a_field_that_reads_values_is_told_the_way_out() {
    let reading = Ode::new(Solver::adaptive(Tsit5), |t, y: &Tensor, (): &()| Ok(t.item()? * y));
    let text = reading.solve(&1.0.into(), &(), &[0.0, 1.0]).unwrap_err().to_string();
    assert!(text.contains("Solver::eager"), "{text}");
}

#[test]
fn mistakes_are_named() {
    let (good, same, one): (_, fn(&Tensor) -> Tensor, _) =
        (Solver::adaptive(Tsit5), Tensor::clone, Tensor::from(1.0));
    let with_solver = |solver| message(solver, same, one.clone(), &[0.0, 1.0]).1;
    let with_times = |times| message(good.clone(), same, one.clone(), times).1;
    for (text, cause) in [
        (with_solver(Solver::adaptive(Rk4)), "Solver::fixed"),
        (with_solver(Solver::fixed(Rk4, -0.1)), "must be positive"),
        (with_solver(Solver::fixed(Rk4, f64::NAN)), "must be positive"),
        (with_solver(Solver::fixed(Rk4, 0.1).tolerances(1e-3, 1e-3)), "no tolerances"),
        (with_solver(good.clone().tolerances(1e-3, 0.0)), "tolerance"),
        (with_solver(good.clone().checkpoint_every(0)), "at least 1"),
        (with_solver(Solver::fixed(Verlet, 0.1)), "(positions, momenta)"),
        (with_solver(Solver::fixed(Verlet, 0.1).adjoint()), "partitioned"),
        (with_times(&[]), "at least one time"),
        (with_times(&[0.0, f64::INFINITY]), "finite"),
        (with_times(&[0.0, f64::NAN, 1.0]), "NaN at position 1"),
        (with_times(&[0.0, 2.0, 1.0]), "1 at position 2 follows 2"),
        (message(good.clone(), same, 1_i64.into(), &[0.0, 1.0]).1, "all f32 or all f64"),
        (
            message(good.clone(), same, f64::NAN.into(), &[0.0, 1.0]).1,
            "the state is not finite at the start",
        ),
        (
            message(good.clone(), |y| y.unsqueeze(0), one.clone(), &[0.0, 1.0]).1,
            "f64 [1] in the vector field's result",
        ),
    ] {
        assert!(text.contains(cause), "{text}");
    }
}
