//! Newton's method, Anderson acceleration and the bracketing method.

use luxel::NumericalFault::{NotFinite, Singular, StepLimit, StepTooSmall};
use luxel::prelude::*;
use luxel::solve::{Bracket, Krylov, Method, Root, Status};

use crate::{assert_close, assert_fault, check_implicit, rng};

/// Its root is (√a, a√a).
fn pair([x, y]: &[Tensor; 2], a: &Tensor) -> Result<[Tensor; 2]> {
    Ok([0.3 * (a - x.square()), 0.5 * (a * x - y)])
}

#[test]
fn each_method_has_implicit_derivatives() -> Result<()> {
    for method in [Method::newton(), Method::newton().krylov(Krylov::gmres(5)), Method::anderson(3)]
    {
        let root = Root::new(method, pair);
        check_implicit(
            move |a| Ok(root.solve(&[a.ones_like(), a.clone()], a)?[1].clone()),
            |a| a * a.sqrt(),
        )?;
    }
    let bracket = Bracket::new(|x, a: &Tensor| Ok(x.exp() - a));
    check_implicit(
        move |a| Ok(bracket.solution(&[a.clone(), a.full_like(-9.0)], a)?.value),
        Tensor::log,
    )
}

#[test]
fn hard_roots_are_found_to_their_last_digits() -> Result<()> {
    let newton = |f: fn(&Tensor) -> Tensor, start: &[f64]| {
        Root::new(Method::newton(), move |x, ()| Ok(f(x))).solve(&start.to_vec().into(), &())
    };
    // Whole steps diverge on the first, and leave the domain of the second.
    assert_close(&newton(|x| (x - 1.0).atan(), &[50.0])?, &[1.0].into(), 1e-15);
    assert_close(&newton(|x| x.log() + 3.0, &[5.0])?.log(), &[-3.0].into(), 1e-15);
    assert_close(&newton(|x| 1e-200 * (x.square() - 4.0), &[1.0])?, &[2.0].into(), 1e-15);
    let sizes = newton(|x| x.square() - Tensor::from([1e12, 1e-18]), &[1.0, 1.0])?;
    assert_close(&(sizes / Tensor::from([1e6, 1e-9])), &[1.0, 1.0].into(), 1e-14);
    assert_close(
        &newton(|x| x.sin() + 0.1 * x.flip([0]), &[0.7, -0.4])?,
        &[0.0, 0.0].into(),
        1e-15,
    );

    let bracket = |f: fn(&Tensor) -> Tensor, ends: [f64; 2]| {
        Bracket::new(move |x, ()| Ok(f(x))).solution(&ends.map(Tensor::from), &())
    };
    let smooth = bracket(|x| x.cos() - x, [0.0, 1.0])?;
    assert!(
        (smooth.value.item()? - 0.739_085_133_215_160_7).abs() < 3e-16
            && smooth.steps.item()? < 10.0
    );
    assert_close(&bracket(|x| (x - 0.3).pow(7.0), [-1e9, 1e9])?.value, &0.3.into(), 1e-15);
    assert_close(
        &(1e200 * bracket(|x| x.log() - 1e-200_f64.ln(), [0.0, 1.0])?.value),
        &1.0.into(),
        1e-13,
    );
    assert_eq!(bracket(|x| x - 1.0, [1.0, 2.0])?.value.item()?, 1.0);
    assert_eq!(bracket(|x| x.tan(), [1.0, 2.0])?.statuses()?, [Status::NoProgress]);
    assert_eq!(bracket(|x| x.exp(), [1.0, 2.0])?.statuses()?, [Status::NoSignChange]);
    assert_eq!(bracket(|x| x.sqrt() - 1.0, [-1.0, 2.0])?.statuses()?, [Status::NotFinite]);
    Ok(())
}

#[test]
fn anderson_beats_the_plain_iteration() -> Result<()> {
    let turn = rng().normal([40, 40]).qr()?.0;
    let matrix = (&turn * Tensor::linspace(-0.5, 0.98, 40, F64)).matmul(&turn.transpose());
    let steps = |history: usize| {
        let root = Root::fixed_point(
            Method::anderson(history).max_steps(5000),
            |x: &Tensor, a: &Tensor| Ok(a.matmul(x) + 1.0),
        );
        let solution = root.solution(&Tensor::zeros([40], F64), &matrix)?;
        assert_close(
            &solution.value,
            &(Tensor::eye(40, F64) - &matrix).solve(&Tensor::ones([40], F64))?,
            1e-7,
        );
        solution.steps.item()
    };
    assert!(5.0 * steps(5)? < steps(0)?);
    Ok(())
}

#[test]
fn a_failure_says_why() {
    let solve = |method: Method, f: fn(&Tensor) -> Tensor, start: f64| {
        Root::new(method, move |x, ()| Ok(f(x))).solve(&[start, 2.0 * start].into(), &())
    };
    assert_fault(
        solve(Method::newton(), |x| x.square() + 1.0, 0.0),
        Singular,
        "Newton's method failed at step 0,",
    );
    assert_fault(solve(Method::newton(), |x| x.abs() + 1.0, 0.3), StepTooSmall, "no solution");
    assert_fault(solve(Method::newton(), |x| x.exp(), 1.0), StepLimit, "at step 100,");
    assert_fault(solve(Method::newton(), |x| x.sqrt() - 1.0, 0.0), NotFinite, "not finite");
    for method in [Method::newton(), Method::anderson(2)] {
        assert_fault(solve(method, |x| x.clone(), f64::NAN), NotFinite, "the start");
        assert!(solve(method, |x| 1.0 + (-x).exp(), 1.0).is_err());
        assert!(
            solve(method, |x| x.sum(..), 1.0)
                .unwrap_err()
                .to_string()
                .contains("the function's result")
        );
        assert_eq!(
            solve(method.tolerances(f64::NAN, 0.0), |x| x.clone(), 1.0).unwrap_err().kind(),
            ErrorKind::Config
        );
    }
}

#[test]
fn a_failed_member_spoils_only_its_own_derivative() -> Result<()> {
    let root = Root::new(Method::newton(), |x: &Tensor, (a, shared): &(Tensor, Tensor)| {
        Ok(x.square() - a * shared)
    });
    let (a, one) = (Tensor::from([4.0, -1.0, f64::NAN, 9.0]), Tensor::from(1.0));
    let all = |a: &Tensor, shared: &Tensor| {
        vmap(|a| root.solution(&0.7.into(), &(a.clone(), shared.clone())), a)
    };
    assert_eq!(all(&a, &one)?.is_ok(), Tensor::from([true, false, false, true]));
    let slopes = grad(|a| Ok(all(a, &one)?.value.sum(..)), &a)?;
    assert_eq!(slopes.is_nan(), Tensor::from([false, true, true, false]));
    let of_the_good = |shared: &Tensor| {
        all(&a, shared).map(|roots| roots.is_ok().select(roots.value, 0.0).sum(..))
    };
    assert_close(&grad(of_the_good, &one)?, &2.5.into(), 1e-14);
    assert!(
        vmap(|a| root.solve(&0.7.into(), &(a.clone(), one.clone())), &a)
            .unwrap_err()
            .to_string()
            .starts_with("member 1")
    );
    Ok(())
}

#[test]
fn frozen_leaves_stay_and_captures_are_refused() -> Result<()> {
    let mut start = Params::new().with("x", Tensor::from(1.0)).with("a", Tensor::from(9.0));
    start.freeze("a")?;
    let root = Root::new(Method::newton(), |ps: &Params, ()| {
        Ok(ps.map_leaves(|_| ps["x"].square() - &ps["a"]))
    });
    let found = root.solve(&start, &())?;
    assert_eq!([found["x"].item()?, found["a"].item()?], [3.0, 9.0]);

    let capturing = |a: &Tensor| {
        let a = a.clone();
        Root::new(Method::newton(), move |x: &Tensor, ()| Ok(x.square() - &a))
            .solve(&1.0.into(), &())
    };
    assert_eq!(grad(capturing, &Tensor::from(4.0)).unwrap_err().kind(), ErrorKind::Transform);
    Ok(())
}

#[test]
fn a_small_unknown_is_judged_on_its_own_scale() -> Result<()> {
    for (dtype, large, tolerance) in [(F64, 1e16, 1e-9), (F32, 1e5, 1e-4)] {
        let pair = |second: f64| [large, second].map(|x| Tensor::from(x).cast(dtype));
        let newton = |f: fn(&Tensor) -> Tensor| {
            Root::new(Method::newton(), move |[x, y]: &[Tensor; 2], ()| Ok([x / large - 1.0, f(y)]))
                .solve(&pair(0.9), &())
        };
        assert_close(
            &newton(|v| 1e-12 * (v / 0.025).expm1() - 1e-3)?[1],
            &(0.025 * 1e9_f64.ln_1p()).into(),
            tolerance,
        );
        assert!(newton(|y| y.square() + 1.0).is_err() && newton(|y| y.abs() + 1e-3).is_err());

        let cosine = Root::fixed_point(Method::anderson(5), move |[x, y]: &[Tensor; 2], ()| {
            Ok([0.5 * (x + large), y.cos()])
        });
        assert_close(&cosine.solve(&pair(0.0), &())?[1], &0.739_085_133_215.into(), tolerance);
        let omega = Root::fixed_point(Method::anderson(5), |x: &Tensor, ()| Ok((-x).exp()));
        assert_close(
            &omega.solve(&Tensor::from(-40.0).cast(dtype), &())?,
            &0.567_143_290_410.into(),
            tolerance,
        );
    }
    let pole = Bracket::new(|x: &Tensor, ()| Ok(x.tan() / (x - 1.0)));
    assert_eq!(pole.solution(&[1.0.into(), 2.0.into()], &())?.statuses()?, [Status::NoProgress]);
    Ok(())
}

#[test]
fn a_huge_iterate_or_a_pole_is_not_taken_for_a_root() -> Result<()> {
    use std::f64::consts::PI;
    for (dtype, tolerance) in [(F64, 0.01), (F32, 0.05)] {
        let starts = Tensor::from([PI, -PI, 1e-18, 1e-15, 1e-12, 1e-11, 1e-10, 1e-7, 1e-5, 3.0]);
        for method in [Method::newton(), Method::newton().krylov(Krylov::gmres(2))] {
            let root = Root::new(method, |x: &Tensor, level: &Tensor| Ok(x.cos() - level));
            let from_each = |level: f64| {
                vmap(|x| root.solution(x, &Tensor::from(level).cast(dtype)), &starts.cast(dtype))
            };
            assert_eq!(from_each(2.0)?.is_ok().any(..).item()?, 0.0);
            let found = from_each(0.5)?;
            assert_close(
                &found.is_ok().select(found.value.cos(), 0.5),
                &starts.full_like(0.5),
                tolerance,
            );
            assert_eq!(found.statuses()?.last(), Some(&Status::Converged));
        }
        let pole = Root::new(Method::newton(), |x: &Tensor, ()| Ok(x.tan() - x));
        assert!(pole.solve(&Tensor::from(1.5 * PI).cast(dtype), &()).is_err());

        let mixed =
            Root::new(Method::newton(), |[x, y]: &[Tensor; 2], ()| Ok([x.cos() - 2.0, y - 1.0]));
        assert!(mixed.solve(&[PI, 1e5].map(|x| Tensor::from(x).cast(dtype)), &()).is_err());
        let one_sided =
            Root::new(Method::newton(), |x: &Tensor, ()| Ok(1.0 / (x - 1.0).sqrt() - 1.0));
        let beside = Tensor::from(if dtype == F64 { 1.0 + 1e-11 } else { 1.000_000_2 }).cast(dtype);
        assert_close(&one_sided.solve(&beside, &())?, &2.0.into(), 1e-6);

        // More comes in than can ever be cleared.
        for method in [Method::anderson(5), Method::anderson(1), Method::newton()] {
            let level = Root::fixed_point(method, |x: &Tensor, ()| Ok(x + 2.0 - x / (1.0 + x)));
            let starts = Tensor::linspace(0.0, 10.0, 101, dtype);
            let found = vmap(|x| level.solution(x, &()), &starts)?;
            let has_run_off = found.is_ok() & (found.value + 2.0).abs().greater(1e-3);
            assert_eq!(has_run_off.any(..).item()?, 0.0, "{method:?} in {dtype}");
        }
    }
    Ok(())
}

#[test]
fn a_root_is_found_far_away_on_a_narrow_step_and_from_itself() -> Result<()> {
    for (dtype, centre, far) in [(F64, 1.7e9, 1e20), (F32, 6563.0, 1e10)] {
        let number = |x: f64| Tensor::from(x).cast(dtype);
        let step = Root::new(Method::newton(), move |t: &Tensor, ()| Ok((t - centre).tanh() - 0.3));
        let found = step.solve(&number(centre + 0.5), &())?;
        assert_close(&(&found - centre), &0.3_f64.atanh().into(), 2e-3);
        assert_close(&(step.solve(&found, &())? - centre), &0.3_f64.atanh().into(), 1e-3);

        let sine = Root::new(Method::newton(), |x: &Tensor, ()| Ok(x.sin()));
        let turns = Tensor::linspace(1.0, 200.0, 200, F64) * std::f64::consts::PI;
        assert_close(&vmap(|x| sine.solve(x, &()), &turns.cast(dtype))?, &turns, 1e-7);

        for method in [Method::newton(), Method::anderson(0)] {
            let chain = Root::fixed_point(method, move |[x, _]: &[Tensor; 2], ()| {
                Ok([x.ones_like(), far * x])
            });
            assert_close(&chain.solve(&[0.0; 2].map(number), &())?[1], &far.into(), 1e-7);
        }
    }
    Ok(())
}

/// With 8 members or more, the rule's solves and their checks run along the lanes.
#[test]
fn many_shots_at_a_target_have_a_gradient() -> Result<()> {
    let decay = Ode::new(
        Solver::adaptive(Tsit5).tolerances(1e-10, 1e-10),
        |_, y: &Tensor, rate: &Tensor| Ok(-rate * y),
    );
    let shot = Root::new(Method::newton(), move |first: &Tensor, rate: &Tensor| {
        Ok(decay.solve_final(first, rate, [0.0, 1.0])? - 1.0)
    });
    let total =
        move |rates: &Tensor| Ok(vmap(|rate| shot.solve(&1.0.into(), rate), rates)?.sum(..));
    let compiled = compile({
        let total = total.clone();
        move |rates: &Tensor| grad(&total, rates)
    });
    for members in [7, 8, 19] {
        let rates = Tensor::linspace(0.5, 1.5, members, F64);
        assert_close(&grad(&total, &rates)?, &rates.exp(), 1e-8);
        assert_close(&compiled.call(&rates)?, &rates.exp(), 1e-8);
    }
    Ok(())
}

/// The constant's rounding makes the function a staircase, which is flat around its root.
#[test]
fn a_root_of_terms_that_cancel_is_found_again_from_itself() -> Result<()> {
    let root = Root::new(Method::newton(), |x: &Tensor, p: &Tensor| Ok(x.exp() - 1.0 - p));
    let p = Tensor::linspace(1e-4, 3e-4, 5000, F64);
    let twice = |p: &Tensor| root.solve(&root.solve(&1.0.into(), p)?, p);
    assert_close(&vmap(twice, &p)?, &p.log1p(), 1e-15);
    Ok(())
}

#[test]
fn a_start_at_any_distance_from_a_pole_ends_on_a_root_or_fails() -> Result<()> {
    type Equation = fn(&Tensor) -> Tensor;
    let cases: [(Equation, f64); 4] = [
        (|x| 1.0 / (x - 1.0) - 1.0, 2.0),
        (|x| 1.0 / (x - 1.0).square() - 1.0, 2.0),
        (|x| 1.0 / (x - 1.0) - x.exp(), 1.278_464_542_761_074),
        (|x| 1.0 / (x - 1.0).square() + x.pow(4.0), f64::NAN),
    ];
    for (f, root) in cases {
        for (dtype, nearest) in [(F64, -36.0), (F32, -15.0)] {
            let starts = (1.0 + Tensor::linspace(nearest, -4.0, 100, F64).exp()).cast(dtype);
            for method in [Method::newton(), Method::newton().tolerances(1e-3, 0.0)] {
                // The second equation is far larger, and converges slowly.
                let pair = Root::new(method, move |[x, y]: &[Tensor; 2], ()| {
                    Ok([f(x), 1e15 * (y - 1.0).square()])
                });
                let both = vmap(|x| pair.solution(&[x.clone(), x.full_like(1.9)], &()), &starts)?;
                let is_wrong = both.is_ok() & !(&both.value[0] - root).abs().less(2e-3);
                assert_eq!(is_wrong.any(..).item()?, 0.0, "{root} in {dtype}");

                let alone = Root::new(method, move |x: &Tensor, ()| Ok(f(x)));
                let found = vmap(|x| alone.solution(x, &()), &starts)?;
                if root.is_nan() {
                    assert_eq!(found.is_ok().any(..).item()?, 0.0, "{dtype}");
                } else {
                    assert_eq!(found.is_ok().all(..).item()?, 1.0, "{root} in {dtype}");
                    assert_close(&found.value, &starts.cast(F64).full_like(root), 1e-3);
                }
            }
        }
    }
    Ok(())
}

#[test]
fn neither_a_lucky_jump_nor_another_equation_vouches_for_a_root() -> Result<()> {
    use std::f64::consts::PI;
    for (dtype, large) in [(F64, 1e7), (F32, 1e3)] {
        let positive =
            Root::new(Method::newton(), |x: &Tensor, ()| Ok((5.0 * x.cos()).exp() + 0.1));
        let starts = (PI * Tensor::linspace(1.0, 40.0, 40, F64)).cast(dtype);
        assert_eq!(vmap(|x| positive.solution(x, &()), &starts)?.is_ok().any(..).item()?, 0.0);

        let mixed = Root::new(Method::newton(), move |[x, y]: &[Tensor; 2], ()| {
            Ok([x.cos() - 2.0, y * y - 2.0 * large * large])
        });
        assert!(mixed.solve(&[PI, large].map(|x| Tensor::from(x).cast(dtype)), &()).is_err());
    }
    Ok(())
}

#[test]
fn roots_near_the_ends_of_the_domain_or_of_the_floats_are_accepted() -> Result<()> {
    let logit = Root::new(Method::newton(), |x: &Tensor, p: &Tensor| Ok((x / (1.0 - x)).log() - p));
    let p = Tensor::linspace(-12.0, 12.0, 400, F32);
    let roots = p.cast(F64).sigmoid();
    assert_close(&vmap(|(x, p)| logit.solve(x, p), &(roots.cast(F32), p))?, &roots, 1e-6);

    // Each unknown is the same share of the one before, until they underflow.
    let chain = Root::new(Method::newton(), |u: &Tensor, first: &Tensor| {
        let (before, after) = ([first.clone(), u.slice(0, ..99)], [u.slice(0, 1..), 0.0 * first]);
        Ok(3.0 * u - concat(before, 0) - concat(after, 0))
    });
    let found = chain.solve(&Tensor::zeros([100], F32), &Tensor::ones([1], F32))?;
    let share = (3.0 - 5_f64.sqrt()) / 2.0;
    let powers = Tensor::linspace(1.0, 80.0, 80, F64);
    assert_close(&(found.slice(0, ..80).cast(F64).log() / share.ln()), &powers, 1e-4);
    Ok(())
}

/// The large terms cancel exactly, and leave each equation a residual of another size, far below its rounding.
#[test]
fn a_source_that_decays_below_rounding_is_no_obstacle() -> Result<()> {
    for (dtype, tolerance) in [(F64, 1e-13), (F32, 1e-6)] {
        let k = (-Tensor::linspace(0.0, 80.0, 32, F64)).exp();
        let decay = Root::new(Method::newton(), |u: &Tensor, k: &Tensor| Ok(u - 1.0 + k * u));
        let found = decay.solve(&Tensor::ones([32], dtype), &k.cast(dtype))?;
        assert_close(&found, &(1.0 / (1.0 + k)), tolerance);

        // Heat is conserved on a ring.
        let heat = Root::new(Method::newton(), |u: &Tensor, source: &Tensor| {
            Ok(u - 300.0 - 0.5 * (u.roll(0, 1) + u.roll(0, -1) - 2.0 * u) - source)
        });
        let widths = Tensor::linspace(0.05, 0.2, 20, F64).unsqueeze(1);
        let sources = 10.0 * (-(Tensor::linspace(-1.0, 1.0, 64, F64) / widths).square()).exp();
        let found = vmap(|q| heat.solve(&q.full_like(300.0), q), &sources.cast(dtype))?;
        assert_close(&found.mean(1), &(300.0 + sources.mean(1)), tolerance);
    }
    Ok(())
}

#[test]
fn a_cusp_above_zero_is_no_root_although_the_function_rises_around_it() -> Result<()> {
    let cases: [fn(&Tensor) -> Tensor; 3] = [
        |x| (x * x - 1e4).sqrt() + 100.0,
        |x| (x - 100.0).sqrt() + (x - 100.0) + 1.0,
        |x| (x - 100.0).abs().sqrt() + 0.01 * (x - 100.0).abs() + 1.0,
    ];
    for (f, dtype) in cases.into_iter().flat_map(|f| [(f, F64), (f, F32)]) {
        for method in [Method::newton(), Method::newton().tolerances(1e-3, 0.0)] {
            let root = Root::new(method, move |x: &Tensor, ()| Ok(f(x)));
            let starts = Tensor::linspace(100.1, 300.0, 200, dtype);
            assert_eq!(vmap(|x| root.solution(x, &()), &starts)?.is_ok().any(..).item()?, 0.0);
        }
    }
    Ok(())
}
