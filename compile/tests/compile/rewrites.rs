//! What is merged, dropped or fused, and what must be left as it is.

use luxel_ad::*;
use luxel_compile::{CompileOptions, compile};
use luxel_core::internal::tuning::TRANSPOSED_DEPTH;
use luxel_core::internal::{Primitive, apply};
use luxel_core::{DType, Result, Rng, Tensor};

use crate::{Weights, assert_close, checked_plan, count, doubles, network, weights};

#[test]
fn equal_work_is_merged_and_unused_work_dropped() {
    let f = |x: &Tensor| {
        let _ = x.cumsum(0);
        Ok(x.matmul(x).exp() * x.matmul(x).exp().sin() + 1.0)
    };
    let plan = checked_plan(f, &doubles().normal([3, 3]));
    assert_eq!(
        ["matmul", "elementwise", "cumsum"].map(|word| count(&plan, word)),
        [1, 1, 0],
        "{plan}"
    );
}

#[test]
fn a_large_product_takes_its_bias_and_activation_as_an_epilogue() {
    let at =
        [doubles().normal([300, 400]), 0.1 * doubles().normal([400, 200]), doubles().normal([200])];
    let layer = |[x, weight, bias]: &[Tensor; 3]| Ok((x.matmul(weight) + bias).softplus());
    let whole = compile(layer).compile_options(CompileOptions::new().tiling(false));
    assert_close(&whole.call(&at).unwrap(), &layer(&at).unwrap());
    let plan = whole.plan(&at).unwrap();
    assert_eq!([count(&plan, "fused_dense"), count(&plan, "elementwise")], [1, 0], "{plan}");
    assert_eq!(plan.peak_bytes(), 300 * 200 * 8);
}

#[test]
fn a_weight_is_not_laid_out_again_for_one_sample() {
    let dense = |[x, weight]: &[Tensor; 2]| {
        apply(Primitive::MatMul { transposed: [false, true] }, &[x, weight])
    };
    for (rows, copies) in [(1, 0), (12, 1)] {
        let at = [doubles().normal([rows, 128]), doubles().normal([30, 128])];
        let plan = checked_plan(dense, &at);
        assert_eq!(count(&plan, "copy"), copies, "{plan}");
    }
}

#[test]
fn a_small_product_of_many_transposed_terms_keeps_its_bias() {
    let product = |[a, b, bias]: &[Tensor; 3]| {
        Ok(apply(Primitive::MatMul { transposed: [true, false] }, &[a, b])? + bias)
    };
    for depth in [2 * TRANSPOSED_DEPTH - 1, 2 * TRANSPOSED_DEPTH, 3 * TRANSPOSED_DEPTH + 1] {
        let mut rng = doubles();
        let at = [rng.normal([depth, 7]), rng.normal([depth, 19]), rng.normal([19])];
        checked_plan(product, &at);
    }
}

#[test]
fn a_checkpoint_still_saves_memory() {
    fn advance(w: &Weights, x: &Tensor) -> Result<Tensor> {
        Ok((0..10).fold(x.clone(), |x, _| &x + 0.01 * network(w, &x)))
    }
    let at = (weights(32), doubles().normal([16, 2]));
    let plain = checked_plan(
        |(w, x)| grad(|w| Ok((0..10).try_fold(x.clone(), |x, _| advance(w, &x))?.sum(..)), w),
        &at,
    );
    let saving = checked_plan(
        |(w, x)| {
            grad(
                |w| {
                    Ok((0..10)
                        .try_fold(x.clone(), |x, _| checkpoint(|x| advance(w, x), &x))?
                        .sum(..))
                },
                w,
            )
        },
        &at,
    );
    assert!(3 * saving.peak_bytes() < plain.peak_bytes(), "{saving:?} {plain:?}");
}

#[test]
fn a_value_equals_its_own_maximum_when_its_product_is_used_again() -> Result<()> {
    let count = compile(|[x, w, b]: &[Tensor; 3]| {
        let product = x.matmul(w);
        let h = &product + b;
        let is_max = h.equal(h.flatten_from(0).max(0)).cast(DType::F32);
        Ok((is_max.sum(..), (&is_max * product).sum(..) / is_max.sum(..)))
    });
    for mut rng in (0..10).map(Rng::new) {
        let at = [rng.normal([4097, 64]), rng.normal([64, 64]), rng.normal([64])];
        assert_eq!(count.call(&at)?.0.item()?, 1.0);
        assert!(count.plan(&at)?.is_tiled());
    }
    Ok(())
}
