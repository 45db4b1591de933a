//! Stops, jumps, events and measured forcing, against closed forms.

use luxel_ad::{check_derivatives, grad, hessian, jacobian, vmap};
use luxel_core::{DType, Result, Tensor, stack};
use luxel_ode::*;

use crate::{assert_close, each_way};

fn solvers() -> [Solver; 5] {
    let tight = |solver: Solver| solver.tolerances(1e-9, 1e-9);
    let usual = tight(Solver::adaptive(Tsit5));
    [
        usual.clone(),
        usual.eager(),
        tight(Solver::adaptive(Dop853)),
        tight(Solver::adaptive(Rodas4)),
        Solver::fixed(Rk4, 0.02),
    ]
}

#[test]
fn a_short_infusion_between_stops_is_never_stepped_over() -> Result<()> {
    for dtype in [DType::F32, DType::F64] {
        let infusion = Ode::new(Solver::adaptive(Tsit5), |t, c: &Tensor, start: &Tensor| {
            Ok(200.0 * (t.greater(start) & t.less_equal(start + 0.5)).cast(c.dtype()) - 0.1 * c)
        })
        .stops(|start| Ok(stack([start + 0.5, start.clone()], 0)));
        let starts = Tensor::linspace(0.0, 59.5, 100, dtype);
        let ends =
            vmap(|start| infusion.solve_final(&start.zeros_like(), start, [0.0, 60.0]), &starts)?;
        let exact = 2000.0 * (1.0 - (-0.05_f64).exp()) * (-0.1 * (59.5 - starts)).exp();
        assert_close(
            &(ends / &exact),
            &exact.ones_like(),
            if dtype == DType::F32 { 1e-3 } else { 1e-5 },
        );
    }
    Ok(())
}

#[test]
fn the_time_of_a_switch_has_its_derivative_in_both_directions() -> Result<()> {
    for solver in solvers() {
        let ode = Ode::new(solver, |t, y: &Tensor, s: &Tensor| {
            Ok(t.less(s).select(y.full_like(2.0), -1.0))
        })
        .stops(|s| Ok(s.clone()));
        for (span, slope) in [([0.0, 2.0], 3.0), ([2.0, 0.0], -3.0)] {
            let ode = ode.clone();
            let end = move |s: &Tensor| ode.solve_final(&0.0.into(), s, span);
            each_way(
                move |s| Ok([end(s)?, grad(&end, s)?]),
                &0.7.into(),
                &[(0.1 * slope / 3.0).into(), slope.into()],
                1e-12,
            )?;
        }
    }
    Ok(())
}

#[test]
fn doses_have_derivatives_in_their_times_and_sizes() -> Result<()> {
    const SEEN: [f64; 4] = [0.0, 0.7, 1.0, 2.0];
    // They are unsorted, at the start, equal, at a chosen time, beyond the end, and padding.
    let at = [
        Tensor::from([1.5, 0.0, 0.4, 0.4, 1.0, 9.0, f64::NAN]),
        Tensor::from([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]),
    ];
    let exact = |[times, sizes]: &[Tensor; 2]| {
        let since = Tensor::from(SEEN).unsqueeze(1) - times;
        let has_come = since.greater(0.0);
        Ok(has_come
            .select(sizes * (-has_come.select(&since, 0.0)).exp(), 0.0)
            .sum(1)
            .square()
            .sum(..))
    };
    for solver in solvers() {
        let dose = |i: &Tensor, c: &Tensor, [_, sizes]: &[Tensor; 2]| {
            Ok(c + sizes.dynamic_slice(0, i, 1)?.sum(..))
        };
        let ode = Ode::new(solver, |_, c: &Tensor, _: &[Tensor; 2]| Ok(-c))
            .jumps(|[times, _]| Ok(times.clone()), dose);
        let loss = move |p: &[Tensor; 2]| Ok(ode.solve(&0.0.into(), p, &SEEN)?.square().sum(..));
        each_way(
            move |p| Ok((loss(p)?, grad(&loss, p)?)),
            &at,
            &(exact(&at)?, grad(exact, &at)?),
            1e-6,
        )?;
    }
    Ok(())
}

const GRAVITY: f64 = 9.81;

fn ball(solver: Solver) -> Ode<Tensor, Tensor> {
    let bounce = Event::new(|_, y: &Tensor, _| Ok(y.at(0, 0)))
        .falling()
        .jump(|_, y, e: &Tensor| Ok(stack([y.at(0, 0), -e * y.at(0, 1)], 0)));
    Ode::new(solver, |_, y: &Tensor, _| Ok(stack([y.at(0, 1), y.at(0, 1).full_like(-GRAVITY)], 0)))
        .event(bounce)
}

/// The height at a time, for x = [first height, restitution].
fn exact_height(x: &Tensor, time: f64) -> Result<Tensor> {
    let fall = (2.0 / GRAVITY * x.at(0, 0)).sqrt();
    let (mut landed, mut half) = (-&fall, fall);
    while (&landed + 2.0 * &half).item()? < time {
        (landed, half) = (landed + 2.0 * &half, half * x.at(0, 1));
    }
    Ok(0.5 * GRAVITY * (time - &landed) * (2.0 * half + landed - time))
}

#[test]
fn a_bouncing_ball_has_the_derivatives_of_its_closed_form() -> Result<()> {
    for solver in solvers() {
        let (ode, x) = (ball(solver), Tensor::from([2.0, 0.8]));
        let height = move |x: &Tensor| {
            Ok(ode
                .solve(&stack([x.at(0, 0), 0.0.into()], 0), &x.at(0, 1), &[0.0, 0.3, 1.1, 4.0])?
                .at(1, 0)
                .sum(..))
        };
        let exact = |x: &Tensor| {
            Ok(x.at(0, 0) + exact_height(x, 0.3)? + exact_height(x, 1.1)? + exact_height(x, 4.0)?)
        };
        assert_close(&hessian(&height, &x)?, &hessian(exact, &x)?, 1e-9);
        each_way(
            move |x| Ok((height(x)?, grad(&height, x)?)),
            &x,
            &(exact(&x)?, grad(exact, &x)?),
            1e-10,
        )?;
    }
    Ok(())
}

#[test]
fn events_that_accumulate_end_in_an_error_or_a_rest() -> Result<()> {
    // In f32, the rounding in Tsit5's interpolant adds up to 1.7e-4 over the hundreds of bounces.
    for (dtype, share, solver) in [
        (DType::F64, 1e-9, Solver::adaptive(Tsit5)),
        (DType::F32, 1e-4, Solver::adaptive(DormandPrince)),
    ] {
        let (ode, e) = (
            ball(solver),
            Tensor::from([0.0, 0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]).cast(dtype),
        );
        let y = Tensor::from([2.0, 0.0]).cast(dtype);
        let all = vmap(|e| ode.solution(&y, e, &[0.0, 100.0].into()), &e)?;
        assert_eq!(all.statuses()?, [OdeStatus::EventsAccumulate; 9]);
        assert_close(
            &all.time.cast(dtype),
            &((4.0 / GRAVITY).sqrt() * (1.0 + &e) / (1.0 - &e)),
            share,
        );
        assert!(all.state.abs().max(..).item()? < 100.0 * share);
        assert!(
            ode.solve_final(&y, &e.at(0, 3), [0.0, 100.0])
                .unwrap_err()
                .to_string()
                .contains("accumulate")
        );
    }
    Ok(())
}

#[test]
fn several_events_keep_their_directions_and_one_ends_the_solve() -> Result<()> {
    type State = [Tensor; 3];
    for solver in solvers() {
        let counted = |step: f64| {
            move |_: &Tensor, [q, p, n]: &State, _: &Tensor| Ok([q.clone(), p.clone(), n + step])
        };
        let zero = || Event::new(|_, [q, ..]: &State, _: &Tensor| Ok(q.clone()));
        let ode = Ode::new(solver, |_, [q, p, n]: &State, _| Ok([p.clone(), -q, n.zeros_like()]))
            .event(zero().rising().jump(counted(1.0)))
            .event(zero().falling().jump(counted(10.0)))
            .event(zero().jump(counted(100.0)))
            .event(Event::new(|t, _, end: &Tensor| Ok(t.square() - end)));
        let solve = move |end: &Tensor| {
            ode.solution(&[1.0, 0.0, 0.0].map(Tensor::from), end, &[0.0, 2.0, 20.0].into())
        };
        let all = solve(&81.0.into())?;
        assert_eq!((all.statuses()?, all.event.item()?), (vec![OdeStatus::Event], 3.0));
        assert_eq!(all.states[2], Tensor::from([0.0, 110.0, 321.0]));
        let ends =
            move |end: &Tensor| solve(end).map(|all| stack([all.time, all.states[0].at(0, 2)], 0));
        each_way(
            move |end| jacobian(&ends, end),
            &81.0.into(),
            &(Tensor::from([1.0, -9_f64.sin()]) / 18.0),
            1e-6,
        )?;
    }
    Ok(())
}

#[test]
fn a_trajectory_follows_its_jumps() -> Result<()> {
    let path =
        ball(Solver::adaptive(Tsit5)).trajectory(&[2.0, 0.0].into(), &0.8.into(), [0.0, 3.0])?;
    for time in [0.0, 0.6, 0.7, 2.2, 3.0] {
        assert_close(&path.at(time)?.at(0, 0), &exact_height(&[2.0, 0.8].into(), time)?, 1e-11);
    }
    Ok(())
}

#[test]
fn mistakes_in_stops_and_events_are_named() {
    let ode = || Ode::new(Solver::adaptive(Tsit5), |_, y: &Tensor, (): &()| Ok(-y));
    for (ode, cause) in [
        (ode().stops(|()| Ok([[0.5]].into())), "one float or a vector"),
        (ode().jumps(|()| Ok(0.5.into()), |_, y, ()| Ok(y.sum(..))), "the jump's result"),
        (ode().event(Event::new(|_, y: &Tensor, ()| Ok(y.clone()))), "one float that crosses zero"),
        (ode().event(Event::new(|t, _, ()| Ok(t.less(0.5)))), "got bool"),
        (ode().mass(&[1.0, 1.0].into()), "use Rodas4"),
        (ode().mass(&[1.0].into()), "has the size 1,"),
    ] {
        let text = ode.solve_final(&[1.0, 2.0].into(), &(), [0.0, 1.0]).unwrap_err().to_string();
        assert!(text.contains(cause), "{text}");
    }
}

#[test]
fn interpolants_are_exact_for_their_degree_and_hold_their_ends() -> Result<()> {
    for count in [2, 3, 4, 9, 34, 70] {
        let times = Tensor::linspace(1.0, 2.0, count, DType::F64).square();
        let curve = |t: &Tensor| stack([(t - 2.0).pow(count.min(4) as f64 - 1.0), 3.0 * t], 1);
        let t = Tensor::linspace(0.5, 4.5, 41, DType::F64);
        assert_close(
            &Interpolant::cubic(&times, &curve(&times))?.at(&t)?,
            &curve(&t.clamp(1.0, 4.0)),
            1e-12,
        );
        let middles = 0.5 * (times.slice(0, 1..) + times.slice(0, ..count - 1));
        let means = 0.5 * (curve(&times).slice(0, 1..) + curve(&times).slice(0, ..count - 1));
        assert_close(&Interpolant::linear(&times, &curve(&times))?.at(&middles)?, &means, 1e-13);
    }
    let at = [
        Tensor::from([0.0, 1.0, 2.5, 3.0, 4.0]),
        Tensor::from([1.0, -1.0, 2.0, 0.5, 0.0]),
        Tensor::from(1.7),
    ];
    check_derivatives(
        |[times, values, t]: &[Tensor; 3]| Interpolant::cubic(times, values)?.at(t),
        &at,
        2,
    )?;
    assert!(
        Interpolant::linear(&[0.0, 1.0, 1.0].into(), &[0.0; 3].into())
            .unwrap_err()
            .to_string()
            .contains("rise strictly")
    );

    let forced = Ode::new(Solver::adaptive(Tsit5), |t, _: &Tensor, u: &Interpolant| u.at(t))
        .stops(|u| Ok(u.times().clone()));
    let area = move |values: &Tensor| {
        forced.solve_final(
            &0.0.into(),
            &Interpolant::linear(&[0.0, 1.0, 3.0].into(), values)?,
            [0.0, 4.0],
        )
    };
    each_way(
        move |values| grad(&area, values),
        &[1.0, 5.0, 2.0].into(),
        &Tensor::from([0.5, 1.5, 2.0]),
        1e-12,
    )
}

#[test]
fn no_method_lets_a_ball_fall_through_the_floor() -> Result<()> {
    let adaptive = [Solver::adaptive(Tsit5), Solver::adaptive(Dop853), Solver::adaptive(Rodas4)];
    for solver in adaptive.into_iter().chain([Solver::fixed(Rk4, 0.1), Solver::fixed(Rodas4, 0.1)])
    {
        for dtype in [DType::F32, DType::F64] {
            let (ode, y) = (ball(solver.clone()), Tensor::from([2.0, 0.0]).cast(dtype));
            let e = Tensor::linspace(0.0, 0.95, 96, dtype).square();
            let all = vmap(|e| ode.solution(&y, e, &[0.0, 100.0].into()), &e)?;
            assert_eq!(all.statuses()?, [OdeStatus::EventsAccumulate; 96], "{solver:?} in {dtype}");
            assert!(all.state.abs().max(..).item()? < 1e-2);
        }
    }
    Ok(())
}
