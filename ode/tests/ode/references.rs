//! The expected values are from SciPy 1.17's DOP853 and Radau, at a relative tolerance of 10⁻¹¹, on
//! each equation with its variational equations. The sensitivities are those of the first component,
//! in the initial state and in the logarithms of the parameters.

use luxel_ad::{Sweep, jacobian_with, value_and_grad};
use luxel_core::{Result, Tensor, Tree, stack};
use luxel_ode::*;

use crate::assert_close;

type Field = fn(&[Tensor], &[Tensor]) -> Vec<Tensor>;

fn check(
    solver: &Solver,
    f: Field,
    (start, p, end): (&[f64], &[f64], f64),
    [state, slopes]: [&[f64]; 2],
    sweeps: &[Sweep],
) -> Result<()> {
    let ode = Ode::new(solver.clone().tolerances(1e-9, 1e-13), move |_, y: &Tensor, p: &Tensor| {
        Ok(stack(f(&y.unstack(0), &p.unstack(0)), 0))
    });
    let solve = |x: &Tensor| {
        ode.solve_final(&x.slice(0, ..start.len()), &x.slice(0, start.len()..).exp(), [0.0, end])
    };
    let x = luxel_core::concat([Tensor::from(start), Tensor::from(p).log()], 0);
    assert_close(&(solve(&x)? / Tensor::from(state)), &Tensor::from(state).ones_like(), 1e-7);
    for &sweep in sweeps {
        assert_close(
            &jacobian_with(|x| Ok(solve(x)?.at(0, 0)), &x, sweep)?,
            &Tensor::from(slopes),
            1e-6,
        );
    }
    Ok(())
}

#[test]
fn lotka_volterra() -> Result<()> {
    let f: Field = |y, p| vec![&y[0] * (&p[0] - &p[1] * &y[1]), &y[1] * (&p[3] * &y[0] - &p[2])];
    let problem = (&[1.0, 1.0][..], &[1.5, 1.0, 3.0, 1.0][..], 10.0);
    let expected: [&[f64]; 2] = [
        &[1.0263447676, 0.90969107814],
        &[1.965996055, 0.1885687771, 3.240836285, 0.1885687771, 1.689548383, 0.9396512872],
    ];
    for solver in [Solver::adaptive(Tsit5), Solver::adaptive(DormandPrince).checkpoint_every(16)] {
        check(&solver, f, problem, expected, &[Sweep::forward(), Sweep::reverse()])?;
    }
    check(&Solver::adaptive(Tsit5).adjoint(), f, problem, expected, &[Sweep::reverse()])
}

/// The sensitivities are small differences of what they were within the jump, but they converge too.
#[test]
fn van_der_pol_across_a_jump() -> Result<()> {
    let [state, slopes] = [
        Tensor::from([-1.8636462548, 0.00075354308654]),
        Tensor::from([-1.130314634, -0.0003767715866, -0.753194446]),
    ];
    let mut errors = Vec::new();
    for tolerance in [1e-7, 1e-9] {
        let solver = Solver::adaptive(Rodas4).tolerances(tolerance, 1e-4 * tolerance);
        let ode = Ode::new(solver, |_, [y, v]: &[Tensor; 2], mu: &Tensor| {
            Ok([v.clone(), mu * (1.0 - y.square()) * v - y])
        });
        let solve = |(y, mu): &([Tensor; 2], Tensor)| {
            ode.solve_final(y, &mu.exp(), [0.0, 1000.0]).map(|end| (end[0].clone(), end))
        };
        let ((_, end), found) =
            value_and_grad(solve, &([2.0, 0.0].map(Tensor::from), Tensor::from(1000_f64.ln())))?;
        assert_close(&(end.to_flat()? / &state), &state.ones_like(), 100.0 * tolerance);
        errors.push((found.to_flat()? / &slopes - 1.0).abs().max(..).item()?);
    }
    assert!(errors[1] < 1e-4 && errors[1] < errors[0] / 10.0, "{errors:?}");
    Ok(())
}

#[test]
fn robertson() -> Result<()> {
    let f: Field = |y, p| {
        let (first, second) = (&p[0] * &y[0] - &p[2] * &y[1] * &y[2], &p[1] * y[1].square());
        vec![-&first, first - &second, second]
    };
    let problem = (&[1.0, 0.0, 0.0][..], &[0.04, 3e7, 1e4][..], 1e5);
    check(
        &Solver::adaptive(Rodas4).max_steps(2000),
        f,
        problem,
        [
            &[0.017865921142, 7.2747514686e-08, 0.98213400611],
            &[
                0.0337112694,
                0.03370730026,
                0.03370730067,
                -0.03172188513,
                -0.01584541009,
                0.03169075834,
            ],
        ],
        &[Sweep::forward(), Sweep::reverse()],
    )
}
