//! What `scan`, `while_loop` and `cond` promise beyond their values.

use luxel_ad::{
    Checkpoints, LoopOptions, cond, custom_jvp, grad, scan, scan_steps, scan_with, vmap,
    while_loop, while_loop_with,
};
use luxel_compile::compile;
use luxel_core::{
    DType, Error, ErrorKind, NumericalFault, Params, Result, Rng, Tensor, Tree, stack,
};

use crate::crossing::cross_all_pairs;
use crate::loops::{Loops, TRACED, Transform};
use crate::{Leaves, assert_close, doubles};

type Program = fn(Loops, &Leaves) -> Result<Leaves>;

fn recurrence(loops: Loops, x: &Leaves, is_reversed: bool) -> Result<Leaves> {
    let step = |(h, count): &(Tensor, Tensor), input: &Tensor| {
        let next = (h * &x[1] + input).tanh();
        Ok(((next.clone(), count + 1.0), next.sum(..) * count.cast(h.dtype())))
    };
    let (first, inputs) = ((x[0].clone(), Tensor::from(0_i64)), stack([&x[1], &x[0], &x[1]], 0));
    loops.scan(step, (&first, &inputs), is_reversed).map(|((h, _), y)| vec![h, y])
}

/// A member that has finished would take the root of a negative number.
fn countdown(loops: Loops, x: &Leaves) -> Result<Leaves> {
    let step = |[left, total]: &[Tensor; 2]| Ok([left - 0.7, total * &x[1] + left.sqrt()]);
    let first = [x[0].sum(..), x[1].sin()];
    Ok(loops.while_loop(|[left, _]| Ok(left.greater(0.0)), step, &first)?.to_vec())
}

/// Each branch is NaN where the other is taken.
fn branches(loops: Loops, x: &Leaves) -> Result<Leaves> {
    let sum = x[0].sum(..);
    Ok(vec![loops.cond(
        &sum.greater(0.0),
        || Ok(sum.sqrt() * &x[1]),
        || Ok((-&sum).log() + &x[0]),
    )?])
}

fn nest(loops: Loops, x: &Leaves) -> Result<Leaves> {
    let step = |carry: &Tensor, input: &Tensor| {
        let inner =
            vec![branches(loops, &vec![carry.clone(), input.clone()])?.remove(0), x[1].tanh()];
        Ok((countdown(loops, &inner)?[1].sin(), ()))
    };
    Ok(vec![loops.scan(step, (&x[0], &stack(x, 0)), false)?.0])
}

const PROGRAMS: [(&str, Program); 5] = [
    ("scan", |loops, x| recurrence(loops, x, false)),
    ("reversed scan", |loops, x| recurrence(loops, x, true)),
    ("while_loop", countdown),
    ("cond", branches),
    ("nest", nest),
];

#[test]
fn each_construct_under_every_pair_of_transforms() {
    for (name, program) in &PROGRAMS[..4] {
        cross_all_pairs(name, &|x| program(TRACED, x), &|rng| {
            vec![rng.normal([2]), rng.normal([2])]
        });
    }
}

#[test]
fn each_construct_compiles_to_its_host_equal_under_every_pair_of_transforms() -> Result<()> {
    let map = |members| Transform::Vmap { members, mapped: 0 };
    let all = [Transform::Jvp, Transform::Vjp, map(3), map(9)];
    let x = vec![Tensor::from([0.9, -0.3]), Tensor::from([0.4, -0.8])];
    for (name, program) in PROGRAMS {
        for pair in all.into_iter().flat_map(|inner| all.map(|outer| [outer, inner])) {
            println!("{name}, {pair:?}");
            let task =
                move |loops: Loops, x: &Leaves| loops.transformed(&pair, &|x| program(loops, x), x);
            assert_close(
                &compile(move |x| task(TRACED, x)).call(&x)?,
                &task(Loops::Host, &x)?,
                1e-11,
            );
        }
    }
    Ok(())
}

/// Work that doubled with each level would not end. The constant branch gives its carry no tangent.
#[test]
fn deeply_nested_branches_have_the_hosts_derivatives() -> Result<()> {
    const DEPTH: usize = 32;
    fn nested(loops: Loops, x: &Leaves, level: usize) -> Result<Tensor> {
        if level == DEPTH {
            return Ok(x[0].cos());
        }
        let goes_on = x[1].greater(level as f64);
        let deeper = || nested(loops, &vec![x[0].sin(), x[1].clone()], level + 1);
        if level.is_multiple_of(2) {
            loops.cond(&goes_on, deeper, || Ok(&x[0] * &x[1]))
        } else {
            loops.cond(&!&goes_on, || Ok(x[0].ones_like()), deeper)
        }
    }
    for stack in [[Transform::Vjp, Transform::Jvp], [Transform::Vjp, Transform::Vjp]] {
        let task = move |loops: Loops, x: &Leaves| {
            loops.transformed(&stack, &|x| Ok(vec![nested(loops, x, 0)?]), x)
        };
        let compiled = compile(move |x| task(TRACED, x));
        for levels in [-0.5, 0.5, 17.5, 30.5, 40.0] {
            let x = vec![doubles(0).normal([3]), Tensor::from(levels)];
            assert_close(&compiled.call(&x)?, &task(Loops::Host, &x)?, 1e-12);
        }
    }
    Ok(())
}

/// The rule's one loop gives both x³ and the tangent that it multiplies.
#[test]
fn a_rule_may_take_a_slope_and_a_tangent_from_one_loop() -> Result<()> {
    let both = |[x, dx]: &[Tensor; 2]| {
        let step = |[power, sum]: &[Tensor; 2]| Ok(([power * x, sum + dx], ()));
        Ok(scan_steps(step, &[x.clone(), dx + dx], 2)?.0)
    };
    for members in [3, 8] {
        let fourth_power = custom_jvp(
            |x: &Tensor| Ok(x.pow(4.0)),
            move |x, _, dx| vmap(both, &[x.clone(), dx.clone()]).map(|[cube, sum]| cube * sum),
        );
        let twice = |x: &Tensor| scan_steps(|x| Ok((fourth_power.call(x)?, ())), x, 2);
        let x = 0.5 + doubles(0).uniform([members]);
        let slopes = [
            grad(|x| Ok(fourth_power.call(x)?.sum(..)), &x)?,
            grad(|x| Ok(twice(x)?.0.sum(..)), &x)?,
        ];
        assert_close(&slopes.to_vec(), &vec![4.0 * x.pow(3.0), 16.0 * x.pow(15.0)], 1e-12);
    }
    Ok(())
}

#[test]
fn a_scan_of_no_steps_gives_its_first_carry_and_empty_outputs() -> Result<()> {
    let x = Tensor::from([1.0, 2.0]);
    let f = |x: &Tensor| scan_steps(|x| Ok((x.square(), x.sin())), x, 0);
    assert_eq!(f(&x)?, (x.clone(), Tensor::zeros([0, 2], DType::F64)));
    assert_eq!(grad(|x| f(x).map(|(x, y)| x.sum(..) + y.sum(..)), &x)?, x.ones_like());
    Ok(())
}

#[test]
fn a_generator_in_the_carry_draws_what_a_host_loop_draws() -> Result<()> {
    let noise = |loops: Loops, rng: &Rng| {
        let step = |rng: &Rng, _: &Tensor| {
            let mut rng = rng.clone();
            let draws = rng.normal([3]) + rng.uniform([]);
            Ok((rng, draws))
        };
        loops
            .scan(step, (rng, &Tensor::arange(4)), false)
            .map(|(mut rng, draws)| draws + rng.normal([]))
    };
    let rng = doubles(3);
    assert_close(&noise(TRACED, &rng)?, &noise(Loops::Host, &rng)?, 1e-15);
    for members in [3, 40] {
        let rngs = Tree::stack_trees(&Vec::from_iter((0..members).map(doubles)))?;
        let all = |loops: Loops| loops.vmap(|rng| noise(loops, rng), &rngs);
        assert_close(&all(TRACED)?, &all(Loops::Host)?, 1e-15);
    }
    Ok(())
}

#[test]
fn what_is_not_run_cannot_fail() -> Result<()> {
    let table = Tensor::from([1.0, 2.0, 4.0]);
    let read = |i: &Tensor| Ok(table.dynamic_slice(0, i, 1)?.sum(..));
    let guarded = |i: &Tensor| cond(&i.less(3.0), || read(i), || Ok(Tensor::from(0.0)));
    let rest = |i: &Tensor| {
        let step = |(i, total): &(Tensor, Tensor)| Ok((i + 1.0, total + read(i)?));
        Ok(while_loop(|(i, _)| Ok(i.less(3.0)), step, &(i.clone(), Tensor::from(0.0)))?.1)
    };
    for members in [5, 20] {
        let padded =
            |values: [f64; 3]| Tensor::from([&values[..], &vec![0.0; members - 3]].concat());
        assert_eq!(vmap(guarded, &Tensor::arange(members))?, padded([1.0, 2.0, 4.0]));
        assert_eq!(vmap(rest, &Tensor::arange(members))?, padded([7.0, 6.0, 4.0]));
        assert_eq!(vmap(rest, &(Tensor::arange(members) + 3.0))?, padded([0.0; 3]));
        assert!(vmap(rest, &(Tensor::arange(members) - 1.0)).is_err());
    }
    Ok(())
}

#[test]
fn a_buffer_fills_row_by_row_and_leaves_its_first_value_alone() -> Result<()> {
    let first = Tensor::ones([5, 40], DType::F64);
    let fill = |loops: Loops, x: &Leaves| {
        let step = |(i, rows): &(Tensor, Tensor)| {
            let row = (rows.dynamic_slice(0, &(i - 1.0), 1)? * &x[0]).sin();
            Ok((i + 1.0, rows.update_slice(0, i, &row)?))
        };
        let end = 3.0 + 2.0 * x[0].sin();
        let goes_on = |(i, _): &(Tensor, Tensor)| Ok(i.cast(DType::F64).less(&end));
        Ok(vec![loops.while_loop(goes_on, step, &(Tensor::from(1_i64), x[1].clone()))?.1])
    };
    let x = vec![Tensor::from(0.7), first.clone()];
    for members in [2, 9] {
        let stack = [Transform::Vjp, Transform::Vmap { members, mapped: 0 }];
        let task =
            move |loops: Loops, x: &Leaves| loops.transformed(&stack, &|x| fill(loops, x), x);
        assert_close(&compile(move |x| task(TRACED, x)).call(&x)?, &task(Loops::Host, &x)?, 1e-12);
    }
    assert_close(&fill(TRACED, &x)?, &fill(Loops::Host, &x)?, 1e-14);
    assert_eq!(first, Tensor::ones([5, 40], DType::F64));
    Ok(())
}

#[track_caller]
fn refusal<T>(result: Result<T>, words: &[&str]) -> Error {
    let error = result.err().expect("it is refused");
    words.iter().for_each(|word| assert!(error.to_string().contains(word), "{error} lacks {word}"));
    error
}

#[test]
fn a_carry_that_changes_is_refused_with_its_path_and_both_forms() {
    let first = Params::new().with("h", Tensor::zeros([2], DType::F32));
    let giving = |next: Params| scan_steps(|_| Ok((next.clone(), ())), &first, 3);
    let h = |h: Tensor| Params::new().with("h", h);
    refusal(giving(h(Tensor::zeros([2, 3], DType::F32))), &["scan", "h", "[2]", "[2, 3]"]);
    refusal(giving(h(Tensor::zeros([2], DType::F64))), &["h", "f32", "f64"]);
    refusal(giving(first.clone().with("extra", Tensor::from(1.0))), &["extra"]);

    let x = Tensor::from([1.0, 2.0]);
    let positive = |x: &Tensor| Ok(x.sum(..).greater(0.0));
    refusal(while_loop(positive, |x| Ok(x.sum(..)), &x), &["while_loop", "[2]", "[]"]);
    let uneven = compile(move |x| cond(&positive(x)?, || Ok(x.clone()), || Ok(x.sum(..))));
    refusal(uneven.call(&x), &["cond", "[2]", "[]"]);
}

#[test]
fn bad_conditions_and_inputs_are_refused() {
    let x = Tensor::from([1.0, 2.0]);
    let same = |x: &Tensor| Ok(x.clone());
    refusal(while_loop(|x| Ok(x.greater(0.0)), same, &x), &["one element", "vmap"]);
    refusal(while_loop(|x| Ok(x.sum(..)), same, &x), &["must be bool"]);
    refusal(scan(|(), ()| Ok(((), ())), &(), &()), &["number of steps"]);
    refusal(scan(|(), _| Ok(((), ())), &(), &(x.clone(), Tensor::arange(3))), &["2", "3"]);
    refusal(scan_with(|(), _| Ok(((), ())), &(), &x, LoopOptions::new().steps(3)), &["2", "3"]);
    refusal(scan_steps(|x| Ok((x * x.sum(..).item()?, ())), &x, 2), &["scan traces"]);
}

#[test]
fn a_loop_that_does_not_end_stops_at_its_limit() {
    let endless = |options: LoopOptions| {
        move |x: &Tensor| {
            Ok(while_loop_with(|x| Ok(x.sum(..).less(9e9)), |x| Ok(x.sin()), x, options)?.sum(..))
        }
    };
    let (x, short) = (Tensor::from(0.5), LoopOptions::new().max_steps(50));
    let error = refusal(endless(LoopOptions::new())(&x), &["1000000 steps", "max_steps"]);
    assert_eq!(error.numerical_fault(), Some(NumericalFault::StepLimit));
    for checkpoints in [Checkpoints::Off, Checkpoints::SquareRoot, Checkpoints::Logarithmic] {
        let f = endless(short.checkpoints(checkpoints));
        refusal(compile(move |x| grad(f, x)).call(&x), &["50 steps"]);
        for members in [2, 40] {
            refusal(vmap(f, &x.broadcast_to([members])), &["50 steps"]);
        }
    }
    let f = endless(LoopOptions::new().max_tape_bytes(1 << 20));
    let error =
        refusal(compile(move |x| grad(f, x)).call(&x.broadcast_to([1000])), &["max_tape_bytes"]);
    assert_eq!(error.kind(), ErrorKind::Memory);
}

#[test]
fn a_loop_may_take_exactly_its_limit() -> Result<()> {
    for checkpoints in [Checkpoints::Off, Checkpoints::SquareRoot, Checkpoints::Logarithmic] {
        let options = LoopOptions::new().max_steps(20).checkpoints(checkpoints);
        let count = |end: f64| {
            while_loop_with(|i| Ok(i.less(end)), |i| Ok(i + 1.0), &Tensor::from(0.0), options)
        };
        assert_eq!(count(20.0)?.item()?, 20.0);
        assert!(count(21.0).is_err());
    }
    Ok(())
}
