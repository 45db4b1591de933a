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
        assert!(text.contains("limit of 300 steps at t = ") && text.contains("Rodas4"), "{text}");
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
