//! Loops in the compiler, as layers, solvers and plans use them.

#[allow(dead_code)]
mod support;

use luxel::prelude::*;
use luxel::{
    Checkpoints, CompileOptions, LoopOptions, cond, scan, scan_steps, scan_with, while_loop,
    while_loop_with,
};
use support::Setting;

fn doubles(seed: u64) -> Rng {
    Rng::new(seed).with_dtype(F64)
}

#[track_caller]
fn assert_close<T: Tree>(got: &T, want: &T) {
    let got = got.to_device(&Device::Cpu).unwrap();
    assert!(got.same_structure(want));
    for ((path, got), want) in got.named_leaves().into_iter().zip(want.leaves()) {
        assert_eq!(got.shape(), want.shape(), "{path}");
        let (got, want) = (got.cast(F64), want.cast(F64));
        let error = (&got - &want).abs().max(..) / (1.0 + want.abs().max(..));
        assert!(error.item().unwrap() < 1e-11, "{path}: {got:?} is not {want:?}");
    }
}

/// The function, eager and compiled on the tests' device, against a result from the CPU.
#[track_caller]
fn check<X: Tree + 'static, Y: Tree + 'static>(
    f: impl Fn(&X) -> Result<Y> + Clone + Send + Sync + 'static,
    x: &X,
    want: &Y,
) -> Result<()> {
    for setting in Setting::all().filter(|setting| setting.dtype == F64) {
        assert_close(&setting.function(f.clone())(&x.to_device(&setting.device)?)?, want);
    }
    Ok(())
}

fn with_gradient<X: Tree>(f: impl Fn(&X) -> Result<Tensor>, x: &X) -> Result<(Tensor, X)> {
    value_and_grad(|x| Ok((f(x)?, ())), x).map(|((value, ()), gradient)| (value, gradient))
}

fn has_scan<X: Tree, Y: Tree>(f: &Compiled<X, Y>, x: &X) -> Result<bool> {
    Ok(f.plan(x)?.to_string().contains("scan("))
}

#[test]
fn a_long_recurrent_layer_equals_its_short_pieces() -> Result<()> {
    for cell in [Cell::lstm(2, 3), Cell::gru(2, 3), Cell::rnn(2, 3, Tanh)] {
        let layer = Recurrent::new(cell).with_carry();
        let (ps, st) = layer.setup(&mut doubles(0));
        let at = (ps, doubles(1).normal([2, 120, 2]), doubles(2).bernoulli([2, 120], 0.8));
        let in_pieces = move |pieces: usize, (ps, x, mask): &(Params, Tensor, Tensor)| {
            let loss = |(ps, x): &(Params, Tensor)| {
                let (mut carry, mut total) = (None, x.zeros_like().sum(..));
                for part in
                    (0..pieces).map(|piece| piece * 120 / pieces..(piece + 1) * 120 / pieces)
                {
                    let piece = Sequence::new(&x.slice(1, part.clone())).mask(&mask.slice(1, part));
                    let ((y, last), _) =
                        layer.apply(&carry.into_iter().fold(piece, Sequence::carry), ps, &st)?;
                    (carry, total) = (Some(last), total + y.sin().sum(..));
                }
                Ok(total)
            };
            with_gradient(loss, &(ps.clone(), x.clone()))
        };
        let want = in_pieces(2, &at)?;
        let whole = move |at: &_| in_pieces(1, at);
        assert!(has_scan(&compile(whole.clone()), &at)?);
        check(whole, &at, &want)?;
    }
    Ok(())
}

#[test]
fn a_long_backward_direction_is_the_forward_one_on_the_flipped_sequence() -> Result<()> {
    let (one, both) =
        (Recurrent::new(Cell::gru(2, 3)), Recurrent::new(Cell::gru(2, 3)).bidirectional());
    let ((ps, st), x) = (one.setup(&mut doubles(0)), doubles(1).normal([2, 130, 2]));
    let twice =
        |all: Params, (path, leaf): (String, Tensor)| all.with(&format!("{path}_reverse"), leaf);
    let y = both.apply(&x, &ps.named_leaves().into_iter().fold(ps.clone(), twice), &st)?.0;
    assert_close(&y.slice(2, 3..), &one.apply(&x.flip([1]), &ps, &st)?.0.flip([1]));
    Ok(())
}

#[test]
fn long_wrappers_compile_to_what_they_give_eagerly() -> Result<()> {
    let block = || chain![Dense::new(3, 3).activation(Tanh), Dropout::new(0.3), BatchNorm::new(3)];
    let models = [
        (
            chain![
                Repeated::new(SkipConnection::new(block()), 110).inject_input(|y, x| 0.1 * y + x)
            ],
            vec![4, 3],
        ),
        (chain![Recurrence::new(Cell::lstm(3, 2))], vec![2, 110, 3]),
    ];
    for (model, shape) in models {
        let at = (model.setup(&mut doubles(0)), doubles(1).normal(shape));
        let f = move |((ps, st), x): &((Params, State), Tensor)| {
            let loss = |ps: &Params| Ok(model.apply(x, ps, st)?.0.sin().sum(..));
            Ok((model.apply(x, ps, st)?, grad(loss, ps)?))
        };
        assert!(has_scan(&compile(f.clone()), &at)?);
        check(f.clone(), &at, &f(&at)?)?;
    }
    Ok(())
}

#[test]
fn a_repeated_layer_that_changes_its_shape_is_unrolled() -> Result<()> {
    let shrinking = Repeated::new(Conv::new(1, 1, [2]), 105);
    let ((ps, st), x) = (shrinking.setup(&mut doubles(0)), doubles(1).normal([1, 1, 110]));
    let f = move |x: &Tensor| Ok(shrinking.apply(x, &ps, &st)?.0);
    assert_close(&compile(f.clone()).call(&x)?, &f(&x)?);
    Ok(())
}

#[test]
fn dropout_draws_a_new_mask_at_each_step() -> Result<()> {
    let (ps, st) = Dropout::new(0.5).setup(&mut doubles(0));
    let masks = move |is_scan: bool, (st, x): &(State, Tensor)| {
        let layer = Dropout::new(0.5);
        let net = layer.bind(&ps, st);
        let step = |(): &(), x: &Tensor| {
            Ok(((), cond(&x.sum(..).greater(0.0), || net.call(x), || Ok(-x))?))
        };
        let rows = || x.unstack(0).iter().map(|x| Ok(step(&(), x)?.1)).collect::<Result<Vec<_>>>();
        let y = if is_scan { scan(step, &(), x)?.1 } else { stack(rows()?, 0) };
        Ok((y, net.state()))
    };
    let at = (st, Tensor::from([[1.0], [1.0], [-1.0], [1.0]]).broadcast_to([4, 64]));
    let want = masks(false, &at)?;
    assert_ne!(want.0.at(0, 0), want.0.at(0, 1));
    check(move |at| masks(true, at), &at, &want)
}

#[test]
fn a_long_fixed_solve_is_one_loop_with_the_hosts_results() -> Result<()> {
    let field = |t: &Tensor, y: &Tensor, k: &Tensor| Ok(t.cos() - k * y.sin());
    let ode = Ode::new(Solver::fixed(Rk4, 0.01).unroll_limit(20), field);
    let f = move |at: &(Tensor, Tensor)| {
        let solve = |(y, k): &(Tensor, Tensor)| ode.solve(y, k, &[0.0, 0.0, 0.105, 0.2, 0.2, 0.4]);
        Ok((solve(at)?, grad(|at| Ok(solve(at)?.square().sum(..)), at)?))
    };
    let at = (doubles(0).normal([9, 2]), doubles(1).uniform([9]));
    let each = at.unstack_trees()?.iter().map(&f).collect::<Result<Vec<_>>>()?;
    let mapped = move |at: &_| vmap(&f, at);
    assert!(compile(mapped.clone()).plan(&at)?.to_string().contains("while("));
    check(mapped, &at, &Tree::stack_trees(&each)?)
}

/// A recurrence whose rows stay apart, or in the later kinds do not.
fn rollout_gradient(kind: usize, (ps, x): &(Params, Tensor)) -> Result<(Tensor, (Params, Tensor))> {
    let loss = |(ps, x): &(Params, Tensor)| {
        let step = |h: &Tensor, x: &Tensor| {
            let inner = (stack([h, x, &h.flip([1])], 2).matmul(&ps["first"]) + &ps["bias"]).tanh();
            let next = h + 0.1 * inner.matmul(&ps["second"]).squeeze(2);
            Ok(match kind {
                0 | 1 => (next.clone(), next),
                2 => (next.sin(), ps["bias"].sum(..).broadcast_to(h.shape())),
                3 => (&next - next.mean(keep(0)), next),
                _ => (next.flip([0]), next),
            })
        };
        let (last, all) = scan(step, &x.at(0, 0).zeros_like(), x)?;
        let total = last.square().mean(..) + all.sin().mean(..);
        Ok(if kind == 1 { total.exp() } else { total })
    };
    with_gradient(loss, &(ps.clone(), x.clone()))
}

#[test]
fn a_scan_inside_tiles_has_the_whole_result_and_the_same_bits_on_any_threads() -> Result<()> {
    let mut rng = doubles(0);
    let shapes = [("first", &[3, 16][..]), ("bias", &[16]), ("second", &[16, 1])];
    let ps =
        shapes.iter().fold(Params::new(), |ps, (name, shape)| ps.with(name, rng.normal(shape)));
    for (kind, rows) in (0..5).flat_map(|kind| [1, 4, 7, 16].map(|rows| (kind, rows))) {
        let (at, f) = (
            (ps.clone(), rng.normal([60, rows, 32])),
            compile(move |at| rollout_gradient(kind, at)),
        );
        let whole = f.clone().compile_options(CompileOptions::new().tiling(false));
        let [one, three] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| f.call(&at))
        });
        assert_eq!(one.clone()?, three?);
        assert_close(&one?, &whole.call(&at)?);
        let plan = f.plan(&at)?.to_string();
        let is_inside = plan.find("loop(").is_some_and(|tiles| Some(tiles) < plan.find("scan("));
        assert!(is_inside || kind > 0 || rows == 1, "{plan}");
    }
    Ok(())
}

#[test]
fn members_along_the_lanes_have_the_same_bits_on_any_threads() -> Result<()> {
    let total = |(c, a): &(Tensor, Tensor)| {
        let root = |a: &Tensor| {
            let step = |x: &Tensor| Ok(x - (x + c * x.sin() - a) / (1.0 + c * x.cos()));
            while_loop(|x| Ok((x + c * x.sin() - a).abs().greater(1e-9)), step, a)
        };
        Ok(vmap(root, a)?.abs().pow(1.5).sum(..))
    };
    let (f, at) = (
        compile(move |at| with_gradient(total, at)),
        (Tensor::from(0.4), doubles(0).normal([5003])),
    );
    assert!(f.plan(&at)?.is_tiled());
    let [one, three] = [1, 3].map(|threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| f.call(&at))
    });
    assert_eq!(one?, three?);
    Ok(())
}

#[test]
fn a_plan_does_not_grow_with_the_steps_and_checkpoints_bound_its_memory() -> Result<()> {
    let x = doubles(0).normal([1000]);
    let plan = |steps: usize, checkpoints: Checkpoints| {
        let options = LoopOptions::new().steps(steps).checkpoints(checkpoints);
        let last =
            move |x: &Tensor| Ok(scan_with(|x, ()| Ok((x.sin(), ())), x, &(), options)?.0.sum(..));
        compile(move |x| grad(last, x)).plan(&x)
    };
    let states = |steps, checkpoints| plan(steps, checkpoints).map(|plan| plan.peak_bytes() / 8000);
    assert_eq!(
        plan(1000, Checkpoints::Off)?.code_bytes(),
        plan(10_000, Checkpoints::Off)?.code_bytes()
    );
    assert!((10_000..10_020).contains(&states(10_000, Checkpoints::Off)?));
    assert!(states(10_000, Checkpoints::SquareRoot)? < 220);
    assert!(states(65_536, Checkpoints::Logarithmic)? < 100);
    Ok(())
}

#[test]
fn a_buffer_is_updated_without_a_copy_in_each_step() -> Result<()> {
    let fill = compile(|rows: &Tensor| {
        let step = |(i, rows): &(Tensor, Tensor)| {
            let row = rows.dynamic_slice(0, i, 1)?.sin();
            Ok(((i + 1.0, rows.update_slice(0, &(i + 1.0), &row)?), ()))
        };
        Ok(scan_steps(step, &(Tensor::from(0_i64), rows.clone()), 999)?.0.1)
    });
    let plan = fill.plan(&Tensor::ones([1000, 100], F64))?;
    assert!(plan.peak_bytes() < 900_000, "{plan}");
    Ok(())
}

#[test]
fn limits_hold_on_every_device() -> Result<()> {
    for setting in Setting::all() {
        let options = LoopOptions::new().max_steps(30);
        let endless = move |x: &Tensor| {
            luxel::while_loop_with(|x| Ok(x.less(2.0)), |x| Ok(x.sin()), x, options)
        };
        let x = Tensor::ones([3], setting.dtype).to_device(&setting.device)?;
        let error = setting.function(move |x| vmap(endless, x))(&x).unwrap_err();
        assert!(error.to_string().contains("30 steps"), "{error}");
    }
    Ok(())
}

#[test]
fn noise_is_standard_normal_and_uncorrelated() -> Result<()> {
    for dtype in [F32, F64] {
        let x = Rng::new(0).with_dtype(dtype).noise([3, 66_667]).cast(F64).flatten_from(0);
        for (power, moment) in [(1.0, 0.0), (2.0, 1.0), (3.0, 0.0), (4.0, 3.0)] {
            assert!((x.pow(power).mean(..).item()? - moment).abs() < 0.01 * power * power);
        }
        let (first, second) = (x.slice(0, ..100_000), x.slice(0, 100_001..));
        assert!((&first * &second).mean(..).item()?.abs() < 0.015);
        assert!(((first * second).square().mean(..).item()? - 1.0).abs() < 0.04);
    }
    assert_eq!([&[][..], &[0], &[1]].map(|shape| Rng::new(0).noise(shape).len()), [1, 0, 1]);
    Ok(())
}

/// Each step of the scan halves its input a number of times that may be zero.
fn nested_sum((x, rate): &(Tensor, Tensor), options: LoopOptions) -> Result<Tensor> {
    let step = |carry: &Tensor, x: &Tensor| {
        let halve = |y: &Tensor| Ok(rate * y + 0.01 * (y * carry).sin());
        let y = while_loop_with(|y| Ok(y.max(..).greater(1.0)), halve, x, options)?;
        Ok(((carry + &y).cos(), y))
    };
    let (last, all) = scan(step, &x.at(0, 0).zeros_like(), x)?;
    Ok(last.sum(..) + all.square().sum(..))
}

#[test]
fn a_scan_keeps_the_tapes_of_a_loop_inside_it() -> Result<()> {
    let unrolled = |(x, rate): &(Tensor, Tensor)| {
        let (mut carry, mut total) = (x.at(0, 0).zeros_like(), rate.zeros_like());
        for mut y in (0..x.shape()[0]).map(|step| x.at(0, step)) {
            while y.max(..).item()? > 1.0 {
                y = rate * &y + 0.01 * (&y * &carry).sin();
            }
            (carry, total) = ((carry + &y).cos(), total + y.square().sum(..));
        }
        Ok(carry.sum(..) + total)
    };
    let looped = |at: &(Tensor, Tensor)| nested_sum(at, LoopOptions::new());
    for width in [2, 40] {
        let scales = Tensor::from([[0.1], [90.0], [0.2], [3.0], [900.0], [0.3]]);
        let at = (scales * doubles(0).uniform([6, width]), Tensor::from(0.6));
        check(move |at| with_gradient(looped, at), &at, &with_gradient(unrolled, &at)?)?;
        let curvature = |f: &dyn Fn(&_) -> Result<Tensor>, at: &(Tensor, Tensor)| {
            with_gradient(|at| Ok(grad(f, at)?.1.square()), at)
        };
        check(move |at| curvature(&looped, at), &at, &curvature(&unrolled, &at)?)?;

        let members = [at.clone(), (at.0.flip([0]), Tensor::from(0.3))];
        let want = [with_gradient(unrolled, &members[0])?, with_gradient(unrolled, &members[1])?];
        let mapped = move |all: &_| vmap(|at| with_gradient(looped, at), all);
        check(mapped, &Tree::stack_trees(&members)?, &Tree::stack_trees(&want)?)?;

        let plan = compile(move |at| with_gradient(looped, at)).plan(&at)?.to_string();
        assert_eq!(plan.matches("while(").count(), 1, "{plan}");
    }
    Ok(())
}

#[test]
fn the_limit_on_tapes_counts_all_steps_of_a_scan() {
    let with_limit = |steps: usize| {
        let at = (Tensor::full([steps, 40], 900.0, F64), Tensor::from(0.6));
        grad(|at| nested_sum(at, LoopOptions::new().max_tape_bytes(100_000)), &at)
    };
    assert!(with_limit(2).is_ok());
    assert_eq!(with_limit(50).unwrap_err().kind(), ErrorKind::Memory);
}

#[test]
fn loops_on_a_few_doubles_have_the_same_bits_without_machine_code() -> Result<()> {
    // The sine of a huge number takes a path that only the interpreter has.
    let ode = Ode::new(Solver::adaptive(Tsit5), |_, y: &Tensor, p: &Tensor| {
        Ok(y.flip([0]) * p + (1e20 * p.stop_gradient()).sin() - y)
    });
    let sums = |(x, rate): &(Tensor, Tensor)| {
        let row = |carry: &Tensor, row: &Tensor| {
            scan(|sum: &Tensor, x| Ok((sum * rate + (1e20 * x).sin(), sum.clone())), carry, row)
        };
        Ok(scan(row, rate, x)?.1.square().sum(..))
    };
    let all = move |at @ (x, rate): &(Tensor, Tensor)| {
        let solved = with_gradient(
            |p| Ok(ode.solve(&x.at(0, 0), p, &[0.0, 0.01, 0.02, 3.0])?.sum(..)),
            &(rate * x.at(0, 1)),
        )?;
        Ok((
            solved,
            with_gradient(sums, at)?,
            with_gradient(|at| nested_sum(at, LoopOptions::new()), &(9.0 * x, rate.clone()))?,
        ))
    };
    let at = (doubles(0).normal([40, 2]), Tensor::from(0.6));
    let interpreted = compile(all.clone()).compile_options(CompileOptions::new().jit(false));
    assert_eq!(compile(all).call(&at)?, interpreted.call(&at)?);
    Ok(())
}

#[test]
fn a_scan_may_stack_a_constant() -> Result<()> {
    for (steps, checkpoints) in
        [(0, Checkpoints::Off), (3, Checkpoints::Off), (20, Checkpoints::SquareRoot)]
    {
        let f = move |x: &Tensor| {
            let step = |sum: &Tensor, x: &Tensor| Ok((sum + x, Tensor::from([1.0, 2.0])));
            scan_with(step, &Tensor::from(0.0), x, LoopOptions::new().checkpoints(checkpoints))
        };
        let x = Tensor::ones([steps], F64);
        let expected =
            (Tensor::from(steps as f64), Tensor::from([1.0, 2.0]).broadcast_to([steps, 2]));
        assert_eq!(f(&x)?, expected);
        assert_eq!(compile(f).call(&x)?, expected);
    }
    Ok(())
}
