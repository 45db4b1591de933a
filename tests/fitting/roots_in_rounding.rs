//! Newton's method where rounding hides the residual, or where an unknown's root is zero.

use luxel::prelude::*;
use luxel::solve::{Method, Root, Status};

use crate::assert_close;

/// Bratu's problem, u″ + λ eᵘ = 0 with both ends at zero. It has no solution beyond λ = 3.5138.
fn bratu(u: &Tensor, lambda: &Tensor) -> Tensor {
    let n = u.len();
    let inner = u.slice(0, 1..n - 1);
    let curvature =
        (u.slice(0, 2..) - 2.0 * &inner + u.slice(0, ..n - 2)) * (n as f64 - 1.0).powi(2);
    curvature + lambda * inner.exp()
}

/// The closed form of u(½) is 2 ln cosh(θ / 4), where θ = √(2λ) cosh(θ / 4).
fn bratu_at_middle(lambda: f64) -> Tensor {
    let theta = (0..10_000).fold(0.0, |theta: f64, _| (2.0 * lambda).sqrt() * (theta / 4.0).cosh());
    (2.0 * (theta / 4.0).cosh().ln()).into()
}

#[test]
fn a_residual_within_rounding_does_not_end_an_ill_conditioned_solve() -> Result<()> {
    let root = Root::new(Method::newton(), |inner: &Tensor, lambda: &Tensor| {
        let end = inner.slice(0, ..1).zeros_like();
        Ok(bratu(&concat([&end, inner, &end], 0), lambda))
    });
    let solve = |lambda: f32| root.solution(&Tensor::zeros([499], F32), &lambda.into());
    let near_the_fold = solve(3.5)?;
    assert_eq!(near_the_fold.statuses()?, [Status::Converged]);
    assert_close(&near_the_fold.value.at(0, 249), &bratu_at_middle(3.5), 5e-4);
    for lambda in [3.55, 4.0] {
        assert_eq!(solve(lambda)?.is_ok().item()?, 0.0, "{lambda}");
    }
    Ok(())
}

#[test]
fn a_system_whose_steps_are_noise_is_refused() -> Result<()> {
    let index = Tensor::arange(8).cast(F64);
    let hilbert = 1.0 / (index.unsqueeze(0) + index.unsqueeze(1) + 1.0);
    let (want, side) = (1.0 + &index, hilbert.matmul(&(1.0 + &index)));
    let root = Root::new(Method::newton(), |x: &Tensor, [a, b]: &[Tensor; 2]| Ok(a.matmul(x) - b));
    let solve =
        |dtype| root.solve(&Tensor::zeros([8], dtype), &[hilbert.cast(dtype), side.cast(dtype)]);
    assert_close(&solve(F64)?, &want, 1e-4);
    assert!(solve(F32).is_err());
    Ok(())
}

#[test]
fn ends_that_equations_hold_at_zero_are_found_from_zero() -> Result<()> {
    let root = Root::new(Method::newton(), |u: &Tensor, lambda: &Tensor| {
        Ok(concat([u.slice(0, ..1), bratu(u, lambda), u.slice(0, 100..)], 0))
    });
    for (dtype, lambda) in [(F64, 1.0), (F64, 3.0), (F32, 1.0), (F32, 3.0)] {
        let u = root.solve(&Tensor::zeros([101], dtype), &Tensor::from(lambda).cast(dtype))?;
        assert_close(&u.at(0, 50), &bratu_at_middle(lambda), 1e-4);
    }
    Ok(())
}

#[test]
fn a_tail_that_underflows_or_saturates_is_no_root() -> Result<()> {
    for dtype in [F64, F32] {
        let slope_of_a_bell = Root::new(Method::newton().max_steps(1000), |x: &Tensor, ()| {
            Ok(x * (-0.5 * x * x).exp())
        });
        let starts = Tensor::linspace(-3.0, 3.0, 602, dtype);
        let found = vmap(|x| slope_of_a_bell.solution(x, &()), &starts)?;
        assert_eq!((found.is_ok() & found.value.abs().greater(1e-6)).any(..).item()?, 0.0);
        assert_eq!((found.is_ok() | starts.abs().greater(0.5)).all(..).item()?, 1.0);

        let saturating =
            Root::new(Method::newton(), |[x, y]: &[Tensor; 2], ()| Ok([x.tanh() - 1.0, y - 2.0]));
        let start = [0.0, 0.0].map(|x| Tensor::from(x).cast(dtype));
        assert!(saturating.solve(&start, &()).is_err());
    }
    Ok(())
}

#[test]
fn a_root_with_a_flat_side_is_accepted() -> Result<()> {
    let hinge = Root::new(Method::newton(), |x: &Tensor, ()| Ok((x - 1.0).relu()));
    assert_eq!(hinge.solve(&3.0.into(), &())?.item()?, 1.0);

    // The second equation is zero all along y = 0 once x is positive.
    let branches = Root::new(Method::newton(), |[x, y]: &[Tensor; 2], ()| {
        Ok([x - 1.0, x.less(0.0).select(y + 1e-3 * (x + 1.0) - 1e-3 * y.cos(), y)])
    });
    let [x, y] = branches.solve(&[(-2.0).into(), 0.0.into()], &())?;
    assert_eq!([x.item()?, y.item()?], [1.0, 0.0]);
    Ok(())
}

/// Near zero, eˣ − 1 rounds to nothing although it keeps its slope, so each step only halves x.
#[test]
fn a_root_at_zero_is_found_when_the_steps_only_near_it() -> Result<()> {
    let root = Root::new(Method::newton(), |x: &Tensor, p: &Tensor| Ok(x.exp() - 1.0 + x - p));
    let want = Tensor::from([-1.0, 0.0, 0.3]);
    for (dtype, tolerance) in [(F64, 1e-14), (F32, 1e-6)] {
        let p = (want.expm1() + &want).cast(dtype);
        let solve = |p: &Tensor| root.solve(&p.ones_like(), p);
        assert_close(&solve(&p)?, &want, tolerance);
        assert_close(&vmap(solve, &p)?, &want, tolerance);
        assert_close(&vmap(|p| grad(solve, p), &p)?, &(1.0 / (want.exp() + 1.0)), tolerance);
    }
    let square = Root::new(Method::newton(), |x: &Tensor, c: &Tensor| Ok(x * x + c));
    assert_eq!(square.solve(&1.0.into(), &0.0.into())?.item()?, 0.0);
    for c in [-1e-70, 1e-70] {
        assert!(square.solve(&1.0.into(), &c.into()).is_err(), "{c}");
    }
    Ok(())
}

#[test]
fn the_dip_of_a_tiny_unknown_is_no_double_root() -> Result<()> {
    let root = Root::new(Method::newton(), |[x, y]: &[Tensor; 2], level: &Tensor| {
        Ok([x.exp() - 2.0, (1e15 * y - 0.01).square() + level])
    });
    let starts = Tensor::linspace(1e-16, 6e-15, 200, F32);
    let from_each = |level: f32| {
        vmap(|y| Ok(root.solution(&[y.ones_like(), y.clone()], &level.into())?.is_ok()), &starts)
    };
    assert_eq!(from_each(1.0)?.any(..).item()?, 0.0);
    assert_eq!(from_each(0.0)?.all(..).item()?, 1.0);
    Ok(())
}
