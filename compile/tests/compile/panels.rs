//! Large weights that many steps read, which a plan packs once.

use luxel_ad::*;
use luxel_compile::{CompileOptions, Plan, compile};
use luxel_core::internal::Processor;
use luxel_core::internal::tuning::GRAIN_PRODUCTS;
use luxel_core::{Result, Tensor, Tree};

use crate::{assert_close, count, doubles};

/// A state, a weight and a bias.
type Layer = [Tensor; 3];

fn layer(rows: usize, width: usize) -> Layer {
    let mut rng = doubles();
    [
        rng.normal([rows, width]),
        rng.normal([width, width]) / (width as f64).sqrt(),
        rng.normal([width]),
    ]
}

fn advance(x: &Tensor, [_, weight, bias]: &Layer) -> Tensor {
    (x.matmul(&weight.transpose()) + bias).tanh()
}

fn unrolled(at: &Layer, steps: usize) -> Tensor {
    (0..steps).fold(at[0].clone(), |x, _| advance(&x, at))
}

fn rolled(at: &Layer, options: LoopOptions) -> Result<Tensor> {
    Ok(scan_with(|x, ()| Ok((advance(x, at), ())), &at[0], &(), options)?.0)
}

/// A body's lines are indented further.
fn is_packing_in_a_body(line: &str) -> bool {
    line.starts_with("    ") && line.contains("= panels")
}

/// Checks the values, their bits on other numbers of threads, and how many matrices are packed.
#[track_caller]
fn check<Y: Tree + Send + Sync + 'static>(
    f: impl Fn(&Layer) -> Result<Y> + Send + Sync + 'static,
    at: &Layer,
    packed: usize,
) -> Result<Plan> {
    let expected = f(at)?;
    let compiled = compile(f).compile_options(CompileOptions::new().tiling(false));
    let [one, five] = [1, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| compiled.call(at).map(|y| y.leaves()))
    });
    assert_eq!(one?, five?);
    assert_close(&compiled.call(at)?, &expected);
    let plan = compiled.plan(at)?;
    let packed = if Processor::detect().reads_panels { packed } else { 0 };
    assert_eq!(count(&plan, "= panels"), packed, "{plan}");
    assert!(!plan.to_string().lines().any(is_packing_in_a_body), "{plan}");
    Ok(plan)
}

#[test]
fn enough_steps_of_a_few_rows_share_one_copy() -> Result<()> {
    for (rows, width, steps, packed) in [
        (7, 301, 15, 0),
        (7, 301, 16, 1),
        (1, 730, 16, 1),
        (1, 181, 16, 0),
        (1, 182, 16, 1),
        (4, 182, 16, 1),
        (2, 531, 16, 1),
        (128, 129, 16, 1),
        (129, 129, 16, 0),
        (128, 127, 16, 0),
    ] {
        let at = layer(rows, width);
        let plan = check(move |at| Ok(unrolled(at, steps)), &at, packed)?;
        let has_epilogue = rows > 1 && rows * width * width >= 2 * GRAIN_PRODUCTS && packed > 0;
        assert!(!has_epilogue || count(&plan, "elementwise") == 0, "no epilogue: {plan}");
        check(move |at| rolled(at, LoopOptions::new().steps(steps)), &at, packed)?;
    }
    Ok(())
}

#[test]
fn a_gradient_packs_the_weight_and_its_transpose() -> Result<()> {
    let at = layer(13, 203);
    check(|at| grad(|at| Ok(unrolled(at, 20).square().sum(..)), at), &at, 2)?;
    let loss = |at: &Layer| Ok(rolled(at, LoopOptions::new().steps(20))?.square().sum(..));
    check(move |at| grad(loss, at), &at, 2).map(drop)
}

#[test]
fn a_loop_with_a_condition_may_take_any_number_of_steps() -> Result<()> {
    for steps in [0.0, 3.0] {
        let f = move |at: &Layer| {
            let step = |(x, done): &(Tensor, Tensor)| Ok((advance(x, at), done + 1.0));
            while_loop(
                |(_, done)| Ok(done.less(steps)),
                step,
                &(at[0].clone(), 0.0 * at[2].sum(..)),
            )
        };
        check(f, &layer(13, 203), 1)?;
    }
    Ok(())
}

#[test]
fn the_factors_may_be_any_views() -> Result<()> {
    let f = |[x, weight, bias]: &Layer| {
        let views = [weight.slice(1, 3..).flip([0]), bias.broadcast_to(weight.shape())];
        let step = |x: &Tensor| {
            let products = views.each_ref().map(|weight| x.transpose().matmul(weight));
            Ok((x.sin(), products))
        };
        scan_steps(step, &x.transpose(), 16)
    };
    check(f, &layer(14, 203), 2).map(drop)
}

#[test]
fn a_small_product_may_have_an_addend_for_each_row() -> Result<()> {
    let f = |at: &Layer| {
        let shift = at[0].slice(1, ..1);
        scan_steps(|x: &Tensor| Ok(((x.matmul(&at[1]) + &shift).tanh(), ())), &at[0], 16)
    };
    check(f, &layer(3, 203), 1).map(drop)
}

/// The weight's gradient over a tile's steps is also large enough to be copied in parts.
#[test]
fn each_tile_packs_the_weight_of_its_loop() -> Result<()> {
    let loss = |at: &Layer| Ok((rolled(at, LoopOptions::new().steps(200))?.square().sum(..), ()));
    let compiled = compile(move |at: &Layer| value_and_grad(loss, at));
    // Which batches are tiled depends on the processor.
    let mut packs_in_a_tile = false;
    for rows in [2, 7, 24] {
        let at = layer(rows, 190);
        let plan = compiled.plan(&at)?;
        packs_in_a_tile |= plan.to_string().lines().any(is_packing_in_a_body);
        assert_close(&compiled.call(&at)?, &value_and_grad(loss, &at)?);
    }
    assert_eq!(packs_in_a_tile, Processor::detect().reads_panels);
    Ok(())
}

#[test]
fn a_weight_that_changes_at_each_step_is_not_packed() -> Result<()> {
    let step = |at: &Layer| Ok(([advance(&at[0], at), at[1].sin(), at[2].clone()], ()));
    check(move |at| scan_steps(step, at, 16), &layer(13, 203), 0).map(drop)
}

#[test]
fn the_steps_of_nested_loops_count_together() -> Result<()> {
    for (outer, packed) in [(3, 0), (4, 1)] {
        let f = move |at: &Layer| {
            let twice = |x: &Tensor| Ok((advance(&advance(x, at), at), ()));
            scan_steps(|x| scan_steps(twice, x, 2), &at[0], outer)
        };
        check(f, &layer(13, 203), packed)?;
    }
    Ok(())
}

#[test]
fn both_runs_of_a_checkpoint_read_panels() -> Result<()> {
    let loss = |at: &Layer| {
        let first = checkpoint(|at: &Layer| Ok(unrolled(at, 16)), at)?;
        Ok((first.square().sum(..), ()))
    };
    // Each run transposes the weight for itself, and the backward products are the third.
    check(move |at| value_and_grad(loss, at), &layer(13, 203), 3).map(drop)
}

/// The backward pass computes the branch again without its last product, so it may have one too few.
#[test]
fn a_value_that_is_computed_again_has_the_same_bits() -> Result<()> {
    for steps in [14, 15, 16] {
        let both_copies = compile(move |(at, z): &(Layer, Tensor)| {
            let loss = |z: &Tensor| {
                let taken = || {
                    let h = unrolled(at, steps);
                    Ok((&h * z + h.matmul(&at[1].transpose()), h))
                };
                let (y, h) = cond(&at[2].sum(..).less(1e9), taken, || Ok((z.clone(), z.clone())))?;
                Ok((y.sum(..), h))
            };
            value_and_grad(loss, z)
        });
        let at = layer(3, 531);
        let results = both_copies.call(&(at.clone(), at[0].ones_like()))?.leaves();
        assert_eq!(results[1], results[2], "{steps} steps");
    }
    Ok(())
}

/// The backward pass runs the inner loop again, in a body that may be tiled otherwise than the first.
#[test]
fn the_steps_of_an_inner_loop_have_the_same_bits_when_they_run_again() -> Result<()> {
    for is_nested in [true, false] {
        let both_copies = compile(move |(at, z): &(Layer, Tensor)| {
            let loss = |(at, z): &(Layer, Tensor)| {
                let step = |x: &Tensor, z: &Tensor| {
                    let h = advance(x, at);
                    Ok((h.clone(), (&h * z, h)))
                };
                let (_, (y, h)) = if is_nested {
                    let z = z.reshape([&[4, 10], at[0].shape()].concat());
                    scan(|x, z| scan(step, x, z), &at[0], &z)?
                } else {
                    let options = LoopOptions::new().checkpoints(Checkpoints::SquareRoot);
                    scan_with(step, &at[0], z, options)?
                };
                Ok((y.sum(..), h.reshape(z.shape())))
            };
            let ((_, h), (at, z)) = value_and_grad(loss, &(at.clone(), z.clone()))?;
            Ok((h, z, at))
        });
        for (rows, width) in [(2, 190), (5, 260), (2, 600), (40, 530), (150, 70)] {
            let at = layer(rows, width);
            let ones = at[0].ones_like().broadcast_to([40, rows, width]);
            let (first, second, _) = both_copies.call(&(at, ones))?;
            assert!(first == second, "{rows} rows of {width}");
        }
    }
    Ok(())
}

#[test]
fn each_width_of_panel_counts_towards_the_limit() -> Result<()> {
    let f = |[x, y, weight]: &Layer| {
        let step = |[x, y]: &[Tensor; 2]| Ok(([x, y].map(|x| x.matmul(weight).tanh()), ()));
        scan_steps(step, &[x.clone(), y.clone()], 16)
    };
    let [x, y, weight] = [2, 8, 3000].map(|rows| doubles().normal([]).broadcast_to([rows, 3000]));
    let compiled = compile(f).compile_options(CompileOptions::new().tiling(false));
    let copies = count(&compiled.plan(&[x, y, weight])?, "= panels");
    assert!(copies * 3000 * 3000 * size_of::<f64>() <= 128 << 20, "{copies} copies");
    Ok(())
}
