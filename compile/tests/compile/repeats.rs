//! What the gradient of a loop computes again. The slope of `sum(h * z)` in `z` is the backward pass's copy of `h`.

use luxel_ad::*;
use luxel_compile::compile;
use luxel_core::{Result, Tensor};

use crate::{assert_close, doubles};

const STEPS: usize = 20;

/// A square weight, two thin ones and a bias.
type Weights = [Tensor; 4];

/// Gives the next state, and the step's output.
type Step = fn(&Tensor, &Weights) -> Result<[Tensor; 2]>;

/// The first state, the weights, and `z`.
type Point = (Tensor, Weights, Tensor);

fn point(rows: usize, width: usize) -> Point {
    let (mut rng, scale) = (doubles(), (width as f64).sqrt());
    let weights = [vec![width, width], vec![width, 20], vec![20, width], vec![width]]
        .map(|shape| rng.normal(shape) / scale);
    let x = rng.normal([rows, width]);
    (x.clone(), weights, x.ones_like().broadcast_to([STEPS, rows, width]))
}

fn dense(x: &Tensor, [weight, _, _, bias]: &Weights) -> Tensor {
    (x.matmul(&weight.transpose()) + bias).tanh()
}

fn thin(x: &Tensor, [_, down, up, bias]: &Weights) -> Tensor {
    x.matmul(down).tanh().matmul(up) + bias
}

fn with_skip(y: &Tensor, x: &Tensor, weights: &Weights) -> Result<[Tensor; 2]> {
    let h = thin(y, weights) + dense(x, weights);
    Ok([h.clone(), h])
}

const STEPS_OF_EACH_KIND: [(&str, Step); 7] = [
    ("a branch", |x, weights| {
        let y = cond(&x.sum(..).less(0.0), || Ok(x.tanh()), || Ok(dense(x, weights)))?;
        with_skip(&y, x, weights)
    }),
    ("an inner scan", |x, weights| {
        let (y, ()) = scan_steps(|y| Ok((dense(y, weights), ())), x, 3)?;
        with_skip(&y, x, weights)
    }),
    ("an inner while loop", |x, weights| {
        let step = |(i, y): &(Tensor, Tensor)| Ok((i + 1.0, dense(y, weights)));
        let (_, y) = while_loop(|(i, _)| Ok(i.less(3.0)), step, &(Tensor::from(0.0), x.clone()))?;
        with_skip(&y, x, weights)
    }),
    ("an inner scan with an invariant", |x, weights| {
        let step = |y: &Tensor| Ok(((y + thin(x, weights)).sin(), dense(x, weights) + y));
        let (y, outputs) = scan_steps(step, x, 3)?;
        Ok([y, outputs.at(0, 2)])
    }),
    ("an output that the state does not need", |x, weights| {
        Ok([thin(x, weights).sin(), dense(x, weights)])
    }),
    ("an output that couples the rows", |x, weights| {
        let h = dense(x, weights);
        Ok([x.sin(), &h - h.mean(0)])
    }),
    ("a state that never changes", |x, weights| Ok([x.clone(), dense(x, weights)])),
];

/// The outputs, their copies, and the other slopes.
fn both_copies(step: Step, at: &Point) -> Result<(Tensor, Tensor, (Tensor, Weights))> {
    let loss = |(x, weights, z): &Point| {
        let step = |x: &Tensor, z: &Tensor| {
            let [next, h] = step(x, weights)?;
            Ok((next, (&h * z, h)))
        };
        let (_, (y, h)) = scan(step, x, z)?;
        Ok((y.sum(..), h))
    };
    let ((_, h), (x, weights, z)) = value_and_grad(loss, at)?;
    Ok((h, z, (x, weights)))
}

#[test]
fn a_step_has_the_same_bits_in_the_value_and_in_the_gradient() -> Result<()> {
    let mut unequal = Vec::new();
    for (name, step) in STEPS_OF_EACH_KIND {
        let compiled = compile(move |at: &Point| both_copies(step, at));
        for (rows, width) in [(1, 256), (5, 260), (40, 530), (150, 70), (1000, 17)] {
            let (first, second, _) = compiled.call(&point(rows, width))?;
            if first != second {
                unequal.push((name, rows, width));
            }
        }
    }
    assert_eq!(unequal, []);
    Ok(())
}

#[test]
fn the_value_and_the_gradient_share_one_forward_pass() -> Result<()> {
    for (name, step) in STEPS_OF_EACH_KIND.into_iter().take(5) {
        let (compiled, at) = (compile(move |at: &Point| both_copies(step, at)), point(3, 8));
        assert_close(&compiled.call(&at)?, &both_copies(step, &at)?);
        let plan = compiled.plan(&at)?.to_string();
        assert_eq!(plan.matches(&format!("scan({STEPS} steps)")).count(), 1, "{name}: {plan}");
    }
    Ok(())
}

/// The two calls have one condition at each level, but other values.
#[test]
fn two_calls_of_deeply_nested_branches_stay_apart() -> Result<()> {
    fn nested(level: &Tensor, x: &Tensor, depth: usize) -> Result<Tensor> {
        if depth == 0 {
            return Ok(x.clone());
        }
        cond(&level.less(depth as f64), || nested(level, &x.sin(), depth - 1), || Ok(x.cos()))
    }
    let once = compile(|(level, x): &(Tensor, Tensor)| nested(level, x, 30));
    let twice = compile(move |[level, x, y]: &[Tensor; 3]| {
        Ok([once.call(&(level.clone(), x.clone()))?, once.call(&(level.clone(), y.clone()))?])
    });
    let [level, x, y] = [Tensor::from(3.5), doubles().normal([4]), doubles().normal([4]) + 1.0];
    let expected = [nested(&level, &x, 30)?, nested(&level, &y, 30)?];
    assert_close(&twice.call(&[level, x, y])?, &expected);
    Ok(())
}
