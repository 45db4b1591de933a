//! Conjugate gradients and GMRES.

use luxel::NumericalFault::{Indefinite, NotFinite, Singular, StepLimit};
use luxel::prelude::*;
use luxel::solve::{Krylov, LinearSystem};

use crate::{assert_close, assert_fault, check_implicit, rng};

fn of_matrix(method: Krylov) -> LinearSystem<Tensor, Tensor> {
    LinearSystem::new(method, |x: &Tensor, a: &Tensor| Ok(a.matmul(x)))
}

#[test]
fn both_sides_have_derivatives() -> Result<()> {
    let symmetric =
        LinearSystem::new(Krylov::conjugate_gradient(), |[x, y]: &[Tensor; 2], a: &Tensor| {
            Ok([3.0 * x + a * y, a * x + 2.0 * y])
        });
    check_implicit(
        move |a| Ok(symmetric.solve(&[a.sin(), a.zeros_like()], a)?[1].clone()),
        |a| -a * a.sin() / (6.0 - a.square()),
    )?;
    let skew = LinearSystem::new(Krylov::gmres(4), |[x, y]: &[Tensor; 2], a: &Tensor| {
        Ok([x + a * y, y - x])
    })
    .preconditioner(|[x, y], _| Ok([x - y, y.clone()]));
    check_implicit(
        move |a| Ok(skew.solution(&[a.sin(), a.zeros_like()], a)?.value[1].clone()),
        |a| a.sin() / (1.0 + a),
    )
}

#[test]
fn large_systems_at_any_scale_match_the_direct_solve() -> Result<()> {
    let (noise, b) = (rng().normal([80, 80]) / 9.0, rng().normal([80]));
    let definite = noise.matmul(&noise.transpose()) + 0.1 * Tensor::eye(80, F64);
    for (method, a) in [
        (Krylov::conjugate_gradient(), definite),
        (Krylov::gmres(7), noise + 2.0 * Tensor::eye(80, F64)),
    ] {
        let system = of_matrix(method);
        for scale in [1.0, 1e-200, 1e200] {
            assert_close(&(system.solve(&(scale * &b), &a)? / scale), &a.solve(&b)?, 1e-8);
        }
        assert_eq!(system.solve(&b.zeros_like(), &a)?, b.zeros_like());
        assert_close(&of_matrix(method.tolerance(0.0)).solve(&b, &a)?, &a.solve(&b)?, 1e-13);
    }
    Ok(())
}

#[test]
fn a_preconditioner_saves_steps() -> Result<()> {
    let a = Tensor::linspace(0.0, 9.0, 60, F64).exp().diagonal_matrix() + 0.01;
    for method in [Krylov::conjugate_gradient(), Krylov::gmres(60)] {
        let steps = |system: LinearSystem<Tensor, Tensor>| {
            system.solution(&Tensor::ones([60], F64), &a)?.steps.item()
        };
        assert!(
            4.0 * steps(of_matrix(method).preconditioner(|x, a| Ok(x / a.diagonal(0))))?
                < steps(of_matrix(method))?
        );
    }
    Ok(())
}

#[test]
fn a_failure_says_why() {
    let (b, diagonal) =
        (Tensor::from([1.0, 1.0, 1.0]), |x: [f64; 3]| Tensor::from(x).diagonal_matrix());
    let (cg, gmres) = (Krylov::conjugate_gradient(), Krylov::gmres(5));
    assert_fault(
        of_matrix(cg).solve(&b, &diagonal([1.0, -3.0, 1.0])),
        Indefinite,
        "not positive definite",
    );
    assert_fault(of_matrix(gmres).solve(&b, &diagonal([1.0, 0.0, 2.0])), Singular, "GMRES failed");
    assert!(of_matrix(cg).solve(&b, &diagonal([1.0, 0.0, 2.0])).is_err());
    for method in [cg, gmres] {
        assert_fault(
            of_matrix(method.max_steps(1)).solve(&b, &diagonal([1.0, 2.0, 3.0])),
            StepLimit,
            "at step 1,",
        );
        assert_fault(
            of_matrix(method).solve(&b, &diagonal([1.0, f64::NAN, 3.0])),
            NotFinite,
            "not finite",
        );
        assert_fault(
            LinearSystem::new(method, |x: &Tensor, ()| Ok(x + 0.5)).solve(&b, &()),
            Singular,
            "not linear",
        );
    }
}
