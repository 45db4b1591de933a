//! Loops, solves and their derivatives, which stay loops.

use luxel::prelude::*;
use luxel::solve::{LeastSquares, Method, Root};
use luxel::{
    Checkpoints, Event, LoopOptions, Sde, SdeMethod, cond, scan_steps, while_loop, while_loop_with,
};

use crate::{assert_agrees, doubles, with_slope};

pub fn predator_prey(solver: Solver) -> Ode<Tensor, Tensor> {
    Ode::new(solver, |_, y: &Tensor, p: &Tensor| {
        let (prey, predators) = (y.at(0, 0), y.at(0, 1));
        Ok(stack([&prey * (p.at(0, 0) - &predators), &predators * (&prey - p.at(0, 1))], 0))
    })
}

#[test]
#[ignore = "needs gcc and clang"]
fn an_adaptive_solve_with_its_gradient_and_hessian() -> Result<()> {
    let ode = predator_prey(Solver::adaptive(Tsit5).tolerances(1e-9, 1e-9));
    let states = |p: &Tensor| ode.solve(&[1.0, 0.5].into(), p, &[0.0, 0.7, 0.7, 2.0, 5.0]);
    let loss = |p: &Tensor| Ok(states(p)?.square().sum(..));
    let p = Tensor::from([1.5, 3.0]);
    assert_agrees(|p| Ok((states(p)?, grad(loss, p)?)), &p, 1e-8)?;
    assert_agrees(|p| hessian(loss, p), &p, 1e-7)
}

#[test]
#[ignore = "needs gcc and clang"]
fn ensembles_of_few_and_of_many_members() -> Result<()> {
    let ode = predator_prey(Solver::adaptive(Tsit5).tolerances(1e-9, 1e-9));
    let end = |p: &Tensor| Ok(ode.solve_final(&[1.0, 0.5].into(), p, [0.0, 3.0])?.sum(..));
    for members in [3, 20] {
        let rates = 1.0 + doubles().uniform([members, 2]);
        assert_agrees(
            |all| with_slope(|all| Ok(vmap(end, all)?.square().sum(..)), all),
            &rates,
            1e-8,
        )?;
    }
    Ok(())
}

#[test]
#[ignore = "needs gcc and clang"]
fn stiff_solves_events_and_noise() -> Result<()> {
    for size in [2, 12] {
        let field = |_: &Tensor, y: &Tensor, k: &Tensor| {
            Ok(k * (concat([y.slice(0, 1..), y.slice(0, ..1)], 0) - y) - y.square())
        };
        let stiff = Ode::new(Solver::adaptive(Rodas4).tolerances(1e-8, 1e-8), field);
        let end = |k: &Tensor| {
            Ok(stiff.solve_final(&Tensor::linspace(0.0, 1.0, size, F64), k, [0.0, 1.0])?.at(0, 0))
        };
        assert_agrees(|k| with_slope(end, k), &Tensor::from(300.0), 1e-5)?;
    }

    let bounce = Event::new(|_, (height, _): &(Tensor, Tensor), _: &Tensor| Ok(height.clone()))
        .falling()
        .jump(|_, (height, speed), kept| Ok((height.clone(), -speed * kept)));
    let ball = Ode::new(Solver::adaptive(Tsit5), |_, (_, speed): &(Tensor, Tensor), _: &Tensor| {
        Ok((speed.clone(), speed.full_like(-9.81)))
    })
    .event(bounce);
    let height =
        |kept: &Tensor| Ok(ball.solve_final(&(1.0.into(), 0.0.into()), kept, [0.0, 1.5])?.0);
    assert_agrees(|kept| with_slope(height, kept), &Tensor::from(0.8), 1e-9)?;

    let price = Sde::new(
        SdeMethod::Milstein,
        0.02,
        |_, s: &Tensor, _| Ok(0.1 * s),
        |_, s, sigma: &Tensor| Ok(sigma * s),
    );
    let paths = |(sigma, rng): &(Tensor, Rng)| {
        let mean = |sigma: &Tensor| {
            Ok(price
                .solve_final(&Tensor::ones([5], F64), sigma, [0.0, 1.0], &mut rng.clone())?
                .mean(..))
        };
        with_slope(mean, sigma)
    };
    assert_agrees(paths, &(Tensor::from(0.2), doubles()), 1e-12)
}

#[test]
#[ignore = "needs gcc and clang"]
fn roots_and_fits() -> Result<()> {
    let kepler = Root::new(Method::newton(), |x: &Tensor, e: &Tensor| Ok(x - e * x.sin() - 1.0));
    let anomaly = |e: &Tensor| kepler.solve(&1.0.into(), e);
    assert_agrees(|e| with_slope(anomaly, e), &Tensor::from(0.6), 1e-12)?;

    let t = Tensor::linspace(0.0, 5.0, 10, F64);
    let seen = 3.0 * (-0.7 * &t).exp() + 0.05 * doubles().normal([10]);
    let decay = LeastSquares::new(move |p: &Tensor, seen: &Tensor| {
        Ok(p.at(0, 0) * (-p.at(0, 1) * &t).exp() - seen)
    });
    assert_agrees(|seen| Ok(decay.fit(&[1.0, 1.0].into(), seen)?.params), &seen, 1e-7)
}

#[test]
#[ignore = "needs gcc and clang"]
fn checkpoints_branches_and_nested_loops() -> Result<()> {
    for checkpoints in [Checkpoints::Off, Checkpoints::SquareRoot, Checkpoints::Logarithmic] {
        let shrink = |x: &Tensor| {
            let step =
                |x: &Tensor| cond(&x.sum(..).greater(1.0), || Ok(0.97 * x), || Ok(0.9 * x.sin()));
            while_loop_with(
                |x| Ok(x.sum(..).greater(0.1)),
                step,
                x,
                LoopOptions::new().checkpoints(checkpoints),
            )
        };
        assert_agrees(
            |x| with_slope(|x| Ok(shrink(x)?.square().sum(..)), x),
            &Tensor::from([2.0, 1.0]),
            1e-12,
        )?;
    }
    let rounds = |x: &Tensor| {
        let halve =
            |x: &Tensor| while_loop(|x| Ok(x.greater(1.0)), |x| Ok(0.6 * x + 0.1 * x.sin()), x);
        Ok(scan_steps(|x| halve(&(x * x * 9.0)).map(|x| (x.clone(), x)), x, 7)?.1.sum(..))
    };
    assert_agrees(
        |x| Ok((grad(rounds, x)?, grad(|x| grad(rounds, x), x)?)),
        &Tensor::from(1.3),
        1e-10,
    )
}

#[test]
#[ignore = "needs gcc and clang"]
fn a_recurrent_network_with_passed_weights() -> Result<()> {
    let model = Recurrent::new(Cell::lstm(3, 5)).layers(2).bidirectional();
    let (ps, st) = model.setup(&mut doubles());
    let loss = |(x, ps): &(Tensor, Params)| Ok(model.apply(x, ps, &st)?.0.square().sum(..));
    assert_agrees(|at| with_slope(loss, at), &(doubles().normal([2, 40, 3]), ps), 1e-12)
}

#[test]
#[ignore = "needs gcc and clang"]
fn a_jacobian_in_chunks() -> Result<()> {
    let f = |x: &Tensor| Ok(x.cumsum(0).sin() * x);
    let sweeps = [Sweep::forward().chunk_size(3), Sweep::reverse().chunk_size(5)];
    let both = |x: &Tensor| {
        Ok::<_, Error>([jacobian_with(f, x, sweeps[0])?, jacobian_with(f, x, sweeps[1])?])
    };
    let all = |x: &Tensor| Ok((both(x)?, grad(|x| Ok(both(x)?[0].square().sum(..)), x)?));
    assert_agrees(all, &doubles().normal([10]), 1e-13)
}

#[test]
#[ignore = "needs gcc and clang"]
fn fixed_steps_need_no_tape_of_their_own() -> Result<()> {
    let field = |t: &Tensor, y: &Tensor, k: &Tensor| Ok(t.cos() - k * y.square());
    for (size, times) in
        [(1e-4, &[0.0, 1.0][..]), (0.1, &[2.0, 1.95, 1.95, 1.0, 0.7]), (0.1, &[3.0])]
    {
        let ode = Ode::new(Solver::fixed(Rk4, size), field);
        let states = |k: &Tensor| ode.solve(&[0.5, 0.2].into(), k, times);
        let all = |k: &Tensor| Ok((states(k)?, grad(|k| Ok(states(k)?.sin().sum(..)), k)?));
        assert_agrees(all, &Tensor::from(0.3), 1e-11)?;
    }
    Ok(())
}
