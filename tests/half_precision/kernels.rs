//! Norms, resizing and depthwise convolutions: each is its `f32` form and then one rounding.

use luxel::prelude::*;

use crate::HALVES;

fn cast<T: Tree>(tree: &T, dtype: DType) -> T {
    tree.map_leaves(|leaf| if leaf.dtype().is_float() { leaf.cast(dtype) } else { leaf.clone() })
}

/// The two shapes lie on each side of the size from which a layer has a kernel of its own.
fn inputs() -> [Tensor; 2] {
    [[2, 6, 3, 4], [5, 6, 9, 11]].map(|shape| 100.0 * Rng::new(1).normal(shape) + 300.0)
}

/// Checks the output, the gradients and the new state, whose floats are of the type `kept`.
fn check(
    layer: impl Layer + Clone + 'static,
    x: &Tensor,
    [half, kept]: [DType; 2],
    is_test: bool,
) -> Result<()> {
    let (ps, st) = layer.setup(&mut Rng::new(0));
    let ps = ps.map_leaves(|p| Rng::new(2).normal(p.shape()));
    let st = if is_test { layer.apply(x, &ps, &st)?.1.with_mode(Mode::Test) } else { st };
    let (operands, st) = (cast(&(x.clone(), ps), half), cast(&st, kept));
    let f = move |((x, ps), st): &((Tensor, Params), State)| {
        let (y, new) = layer.apply(x, ps, st)?;
        let dy = Rng::new(3).normal(y.shape()).cast(half).cast(y.dtype());
        let output = |(x, ps): &(Tensor, Params)| Ok(layer.apply(x, ps, st)?.0);
        Ok(((y, vjp(output, &(x.clone(), ps.clone()))?.1.call(&dy)?), new))
    };
    let (arguments, compiled) = ((operands, st), compile(f.clone()));
    let wide = cast(&arguments, F32);
    for (got, (results, st)) in
        [(f(&arguments)?, f(&wide)?), (compiled.call(&arguments)?, compiled.call(&wide)?)]
    {
        assert_eq!(got.named_leaves(), (cast(&results, half), cast(&st, kept)).named_leaves());
    }
    Ok(())
}

#[test]
fn norms_compute_in_f32_and_keep_the_type_of_their_statistics() -> Result<()> {
    for (x, half) in inputs().iter().flat_map(|x| HALVES.map(|half| (x, half))) {
        for (kept, is_test) in [(half, false), (F32, false), (half, true), (F32, true)] {
            check(BatchNorm::new(6), x, [half, kept], is_test)?;
            check(InstanceNorm::new(6).affine().tracking(0.1), x, [half, kept], is_test)?;
        }
    }
    Ok(())
}

#[test]
fn statistics_of_another_precision_are_refused() {
    let layer = BatchNorm::new(6);
    let (ps, st) = layer.setup(&mut Rng::new(0));
    for (x, kept) in inputs().iter().flat_map(|x| [F64, DType::F16].map(|kept| (x, kept))) {
        let (x, ps) = cast(&(x.clone(), ps.clone()), DType::BF16);
        let error = layer.apply(&x, &ps, &cast(&st, kept)).unwrap_err();
        assert!(error.to_string().contains("running_mean"), "{error}");
    }
}

#[test]
fn resizing_and_depthwise_convolutions_round_once() -> Result<()> {
    for (x, half) in inputs().iter().flat_map(|x| HALVES.map(|half| (x, half))) {
        check(Upsample::by(2).interpolation(Interpolation::Linear), x, [half; 2], false)?;
        for kernel in [3, 5] {
            let layer = Conv::new(6, 6, [kernel; 2]).padding(kernel / 2).groups(6);
            check(layer.without_bias(), x, [half; 2], false)?;
        }
    }
    Ok(())
}

#[test]
fn top_k_keeps_the_first_of_equal_halves() -> Result<()> {
    for half in HALVES {
        let x = Rng::new(0).normal([3, 5000]).cast(half);
        let f = |x: &Tensor| Ok(x.top_k(1, 40));
        let expected = cast(&f(&x.cast(F32))?, half);
        assert_eq!([f(&x)?, compile(f).call(&x)?], [expected.clone(), expected]);
    }
    Ok(())
}

#[test]
fn alternate_precision_never_rounds_running_statistics() -> Result<()> {
    for (x, half) in inputs().iter().flat_map(|x| HALVES.map(|half| (x.cast(half), half))) {
        let inner = chain![BatchNorm::new(6)];
        let (ps, st) = inner.setup(&mut Rng::new(0));
        let (_, st) = inner.apply(&x.cast(F32), &ps, &st)?;
        let (y, expected) = inner.apply(&x.cast(F32), &ps, &st)?;
        let model = AlternatePrecision::new(inner, half);
        for outside in [F32, half] {
            let (got, new) = model.apply(&x.cast(outside), &ps, &st)?;
            assert_eq!(got, y.cast(half).cast(outside));
            assert_eq!(new.named_leaves(), expected.named_leaves());
        }
    }
    Ok(())
}
