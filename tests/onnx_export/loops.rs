//! Loops, branches and solvers, with their gradients and their failures.

use luxel::prelude::*;
use luxel::{Checkpoints, LoopOptions, cond, scan, scan_with, while_loop, while_loop_with};

use crate::compare::{check, check_batches, check_failure, normal};

/// Checks a function, its gradient and a second derivative.
#[track_caller]
fn check_with_derivatives(what: &str, f: impl Fn(&Tensor) -> Result<Tensor>, x: &Tensor) {
    let total = |x: &Tensor| Ok(f(x)?.sin().sum(..));
    check(what, |x| Ok((f(x)?, grad(total, x)?, hvp(total, x, &x.cos())?)), x);
}

fn grow(x: &Tensor, options: LoopOptions) -> Result<Tensor> {
    while_loop_with(
        |y| Ok(y.square().sum(..).less(30.0)),
        |y| Ok(1.2 * y + 0.1 * x.tanh()),
        x,
        options,
    )
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn scans() {
    for dtype in [F32, F64] {
        for options in [LoopOptions::new(), LoopOptions::new().reversed()] {
            let run = |x: &Tensor| {
                let step = |c: &Tensor, u: &Tensor| Ok(((c * u + x.mean(0)).tanh(), c + u));
                let (last, all) = scan_with(step, &x.at(0, 0), x, options)?;
                Ok(last + all)
            };
            check_with_derivatives("scan", run, &normal([5, 3], dtype));
            check_batches(
                "a dynamic count",
                |x| grad(|x| Ok(run(x)?.mean(..)), x),
                |len| normal([len, 3], dtype),
            );
        }
    }
    let unused =
        |(c, x): &(Tensor, Tensor)| scan(|c: &Tensor, u: &Tensor| Ok((c + u, c * u)), c, x);
    check("no step", unused, &(normal([3], F32), normal([0, 3], F32)));
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn while_loops() {
    for dtype in [F32, F64] {
        let x = normal([3], dtype);
        check_with_derivatives("while_loop", |x| grow(x, LoopOptions::new()), &x);
        check_with_derivatives("no step", |x| grow(x, LoopOptions::new()), &(100.0 * &x));
        let options = LoopOptions::new().checkpoints(Checkpoints::SquareRoot);
        check_with_derivatives("checkpoints", |x| grow(x, options), &x);
        for options in [LoopOptions::new(), LoopOptions::new().reversed()] {
            let step = |c: &Tensor, u: &Tensor| {
                grow(&(0.1 * c + u), LoopOptions::new()).map(|y| (y.clone(), y))
            };
            // The inner loop takes another number of steps each time, and none at the largest scale.
            let x = normal([4, 3], dtype) * Tensor::from([[1.0], [20.0], [0.3], [2.0]]).cast(dtype);
            check_with_derivatives(
                "joined tapes",
                |x| Ok(scan_with(step, &x.at(0, 0), x, options)?.1),
                &x,
            );
        }
        let member = |x: &Tensor| grad(|x| Ok(grow(x, LoopOptions::new())?.sum(..)), x);
        check_batches("vmap", |x| vmap(member, x), |batch| normal([batch, 3], dtype));
    }
    let halve =
        |n: &Tensor| while_loop(|n| Ok(n.greater(1.0)), |n| Ok((n.cast(F64) / 2.0).cast(I64)), n);
    check("integers", halve, &Tensor::from(1000_i64));
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn branches() {
    let f = |x: &Tensor| cond(&x.sum(..).greater(0.0), || Ok(x.sum(..).sqrt() * x), || Ok(x.exp()));
    for sign in [1.0, -1.0] {
        check_with_derivatives("cond", f, &(sign * Tensor::from([1.0, 2.0])));
    }
    check_batches("vmap of cond", |x| vmap(f, x), |batch| normal([batch, 2], F32));
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn the_step_limit_is_exact() {
    let options = LoopOptions::new().max_steps(5);
    let count = |x: &Tensor| while_loop_with(|x| Ok(x.greater(0.0)), |x| Ok(x - 1.0), x, options);
    check_failure("still holds after 5 steps", count, &Tensor::from(5.0), &Tensor::from(6.0));
}

fn pendulum(solver: Solver) -> Ode<Tensor, Tensor> {
    Ode::new(solver, |_, y: &Tensor, damping: &Tensor| {
        Ok(stack([y.at(0, 1), -y.at(0, 0).sin() - damping * y.at(0, 1)], 0))
    })
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn differential_equations() {
    let solvers = [Solver::adaptive(Tsit5), Solver::adaptive(Rodas4), Solver::fixed(Rk4, 0.01)];
    for ode in solvers.map(pendulum) {
        let solve = |p: &Tensor| ode.solve(&p.slice(0, ..2), &p.at(0, 2).abs(), &[0.0, 0.5, 2.0]);
        let with_gradient = |p: &Tensor| grad(|p| Ok(solve(p)?.square().sum(..)), p);
        check("a solve", |p| Ok((solve(p)?, with_gradient(p)?)), &normal([3], F64));
        check_batches("an ensemble", |p| vmap(solve, p), |batch| normal([batch.min(50), 3], F64));
    }
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn solves_in_single_precision() {
    for ode in [Solver::adaptive(Tsit5), Solver::adaptive(Rodas4)].map(pendulum) {
        let solve = |p: &Tensor| ode.solve_final(&p.slice(0, ..2), &p.at(0, 2).abs(), [0.0, 1.0]);
        let member = |p: &Tensor| Ok((solve(p)?, grad(|p| Ok(solve(p)?.sum(..)), p)?));
        check_batches(
            "gradients of an ensemble",
            |p| vmap(member, p),
            |batch| normal([batch.min(20), 3], F32),
        );
    }
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn a_failed_solve_fails_the_run() {
    let blow_up = Ode::new(Solver::adaptive(Tsit5), |_, y: &Tensor, _: &()| Ok(y.square()));
    let solve = |y: &Tensor| blow_up.solve_final(y, &(), [0.0, 1.0]);
    check_failure("a check does not hold", solve, &Tensor::from(0.5), &Tensor::from(2.0));
}
