//! Which batches are cut into tiles, and that tiles change no result.

use luxel_ad::*;
use luxel_compile::compile;
use luxel_core::{DType, ErrorKind, Result, Tensor, Tree, concat, keep};

use crate::{Weights, checked_plan, count, doubles, network, weights};

#[test]
fn losses_tile_and_their_memory_does_not_grow_with_the_batch() {
    type Loss = fn(&(Weights, Tensor, Tensor)) -> Result<Weights>;
    let losses: [(Loss, usize); 5] = [
        (|(w, x, _)| grad(|w| Ok(network(w, x).square().mean(..)), w), 1),
        (|(w, x, _)| grad(|w| Ok(network(w, x).square().mean(..).sqrt()), w), 2),
        (
            |(w, x, y)| {
                grad(
                    |w| {
                        Ok(network(w, x).abs().mean(..)
                            + network(w, y).square().mean(..)
                            + w[2].norm(..))
                    },
                    w,
                )
            },
            2,
        ),
        (|(w, x, _)| grad(|w| Ok(laplacian(|x| Ok(network(w, x)), x)?.square().mean(..)), w), 1),
        (|(w, x, _)| grad(|w| Ok(gradient(|x| Ok(network(w, x)), x)?.square().mean(..)), w), 1),
    ];
    for (width, (loss, loops)) in
        [20, 32].into_iter().flat_map(|width| losses.map(|loss| (width, loss)))
    {
        let at = |rows: usize| {
            (weights(width), doubles().normal([rows, 2]), doubles().normal([rows / 2 + 1, 2]))
        };
        let [small, large] =
            [400_000, 4_000_000].map(|rows| compile(loss).plan(&at(rows)).unwrap());
        assert!(large.is_tiled() && count(&large, "loop") == loops, "{large}");
        assert!(large.peak_bytes() < 2 * small.peak_bytes(), "{small:?} {large:?}");
        [width, 333].into_iter().for_each(|rows| _ = checked_plan(loss, &at(rows)));
    }
}

#[test]
fn a_batch_of_columns_is_tiled_but_the_outputs_for_one_sample_are_not() {
    let loss = |[a, b]: &[Tensor; 2]| {
        grad(|[a, b]| Ok(a.matmul(b).tanh().sum(..)), &[a.clone(), b.clone()])
    };
    let plan = |a, b| checked_plan(loss, &[a, b].map(|shape: [usize; 2]| doubles().normal(shape)));
    assert!(plan([20, 2], [2, 4000]).is_tiled());
    assert!(!plan([1, 100], [100, 256]).is_tiled());
}

#[test]
fn rows_that_interact_are_not_taken_apart() {
    type Function = fn(&(Weights, Tensor)) -> Result<Tensor>;
    let functions: [Function; 6] = [
        |(w, x)| Ok(network(w, x).softmax(0)),
        |(w, x)| Ok(network(w, x) - network(w, x).transpose()),
        |(w, x)| Ok(network(w, &concat([network(w, x).cumsum(0), network(w, &x.flip([0]))], 1))),
        |(w, x)| Ok(network(w, x).slice(0, 1..) - network(w, x).slice(0, ..x.shape()[0] - 1)),
        |(w, x)| {
            Ok((0..6).fold(x.matmul(&w[0]), |h, _| (&h - h.mean(keep(0))).matmul(&w[2]).tanh()))
        },
        |(w, x)| Ok(x.matmul(&w[0]).argmax(1)),
    ];
    for (f, rows) in functions.into_iter().flat_map(|f| [(f, 20), (f, 150)]) {
        checked_plan(f, &(weights(20), doubles().normal([rows, 2])));
    }
}

#[test]
fn a_bad_index_in_a_tile_is_an_error_and_the_next_call_works() -> Result<()> {
    let f = compile(|(w, x, index): &(Weights, Tensor, Tensor)| {
        Ok(x.matmul(&w[0]).gather(1, index)?.sum(..))
    });
    let at = |index: f64| {
        (weights(20), doubles().normal([500, 2]), Tensor::full([500, 1], index, DType::I64))
    };
    let before = f.call(&at(19.0))?;
    assert!(f.plan(&at(0.0))?.is_tiled());
    assert_eq!(f.call(&at(20.0)).unwrap_err().kind(), ErrorKind::Index);
    assert_eq!(f.call(&at(19.0))?, before);
    Ok(())
}

#[test]
fn tiles_give_the_same_bits_on_any_thread_count() {
    let f = compile(|(w, x): &(Weights, Tensor)| {
        grad(|w| Ok(network(w, x).square().mean(..).sqrt()), w)
    });
    let at = (weights(20), doubles().normal([5001, 2]));
    let [one, two, five] = [1, 2, 5].map(|threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| f.call(&at).unwrap())
    });
    assert!(one == two && one == five);
}

#[test]
fn a_maximum_over_the_batch_finds_its_element_again() {
    type Loss = fn(&(Weights, Tensor)) -> Result<Weights>;
    fn hidden(w: &Weights, x: &Tensor) -> Tensor {
        x.matmul(&w[0]).tanh().matmul(&w[2])
    }
    let losses: [Loss; 4] = [
        |(w, x)| grad(|w| Ok(checkpoint(|w| Ok(network(w, x)), w)?.abs().max(..)), w),
        |(w, x)| grad(|w| Ok((network(w, x) + w[1].at(0, 0)).min(..) - network(w, x).mean(..)), w),
        |(w, x)| {
            grad(|w| Ok((hidden(w, x) + &w[1]).max(0).sum(..) + hidden(w, x).square().mean(..)), w)
        },
        |(w, x)| {
            grad(|w| Ok((hidden(w, x) + &w[1]).max(1).max(0) + hidden(w, x).square().mean(..)), w)
        },
    ];
    for (loss, width) in losses.into_iter().flat_map(|loss| [(loss, 20), (loss, 32)]) {
        assert!(checked_plan(loss, &(weights(width), doubles().normal([3000, 2]))).is_tiled());
    }
}

#[test]
fn less_usual_losses_stay_small_too() {
    type Loss = fn(&(Weights, Tensor)) -> Result<Weights>;
    fn residual(w: &Weights, x: &Tensor) -> Result<Tensor> {
        laplacian(|x| Ok(network(w, x)), x)
    }
    let losses: [Loss; 5] = [
        |(w, x)| grad(|w| Ok(residual(w, x)?.std(.., 0)), w),
        |(w, x)| {
            grad(
                |w| {
                    x.chunks(0, x.shape()[0] / 6).iter().try_fold(Tensor::from(0.0), |sum, x| {
                        Ok(sum + residual(w, x)?.square().mean(..))
                    })
                },
                w,
            )
        },
        |(w, x)| {
            grad(|w| Ok(network(w, &x.reshape([2, x.shape()[0] / 2, 2])).square().mean(..)), w)
        },
        |(w, x)| {
            grad(
                |w| {
                    Ok(vmap(|w| Ok(network(w, x)), &Tree::stack_trees(&[w.clone(), w.clone()])?)?
                        .square()
                        .mean(..))
                },
                w,
            )
        },
        |(w, x)| {
            grad(
                |w| {
                    Ok(w[2]
                        .matmul(&w[0].transpose().matmul(&x.transpose()).tanh())
                        .square()
                        .mean(..))
                },
                w,
            )
        },
    ];
    for loss in losses {
        checked_plan(loss, &(weights(20), doubles().normal([600, 2])));
        let plan = compile(loss).plan(&(weights(20), doubles().normal([240_000, 2]))).unwrap();
        assert!(
            plan.peak_bytes() < 240_000 * 20 * 8 / 2,
            "one layer's values would take twice this: {plan}"
        );
    }
}
