//! Layers that run a kernel of their own on large inputs, against their compositions, under each transform.

use luxel_ad::{checkpoint, grad, hvp, jvp, scan_steps, vjp, vmap};
use luxel_compile::compile;
use luxel_core::{DType, Layer, Params, Result, Rng, Tensor, Tree, concat};
use luxel_layers::functional::{batch_norm, batch_statistics};
use luxel_layers::{Activation, BatchNorm, Interpolation, Upsample};

type Operands = (Tensor, Params);

#[track_caller]
fn assert_close<T: Tree>(got: &T, expected: &T) -> Result<()> {
    for (got, expected) in got.leaves().iter().zip(expected.leaves()) {
        assert_eq!(got.shape(), expected.shape());
        let [error, size] = [got - &expected, expected].map(|x| x.abs().max(..).item());
        let (error, size) = (error?, size?);
        assert!(error <= 1e-11 * (1.0 + size), "an error of {error:e} in {size:e}");
    }
    Ok(())
}

/// The value and its derivatives to the second order, in both modes and batched.
fn transforms(
    f: impl Fn(&Operands) -> Result<Tensor> + Clone + Send + Sync + 'static,
    (at, direction): &(Operands, Operands),
) -> Result<Vec<Tensor>> {
    let loss = |at: &Operands| Ok(f(at)?.sin().sum(..));
    let (y, pullback) = vjp(&f, at)?;
    let members = Tree::stack_trees(&[at.clone(), direction.clone()])?;
    let squared = |at: &Operands| Ok(grad(loss, at)?.0.square().sum(..));
    let slope = |at: &Operands| Ok(jvp(&f, at, direction)?.1.square().sum(..));
    let looped = |x: &Tensor| {
        let step =
            |x: &Tensor| Result::<_>::Ok(x * f(&(x.clone(), at.1.clone()))?.sin().mean(..).cos());
        Ok(scan_steps(|x: &Tensor| Ok((step(x)?, ())), x, 2)?.0.sum(..))
    };
    let again = f.clone();
    Ok([
        vec![y.clone(), jvp(&f, at, direction)?.1, vmap(&f, &members)?],
        vec![vmap(|x: &Tensor| f(&(x.clone(), at.1.clone())), &members.0)?, grad(looped, &at.0)?],
        grad(loss, at)?.leaves(),
        grad(squared, at)?.leaves(),
        grad(slope, at)?.leaves(),
        hvp(loss, at, direction)?.leaves(),
        vmap(|at| grad(loss, at), &members)?.leaves(),
        grad(|members| Ok(vmap(loss, members)?.sum(..)), &members)?.leaves(),
        vmap(|dy| pullback.call(dy), &Tensor::stack_trees(&[y.cos(), y.sin()])?)?.leaves(),
        grad(|at| Ok(checkpoint(again.clone(), at)?.sin().sum(..)), at)?.leaves(),
    ]
    .concat())
}

fn check(
    layer: impl Layer + Clone + 'static,
    shape: &[usize],
    kernel: &str,
    composed: impl Fn(&Operands) -> Result<Tensor> + Clone + Send + Sync + 'static,
) -> Result<()> {
    let mut rng = Rng::new(0).with_dtype(DType::F64);
    let (ps, st) = layer.setup(&mut rng);
    let mut draw = || (rng.normal(shape) + 0.5, ps.map_leaves(|p| rng.normal(p.shape())));
    let (points, f) = ((draw(), draw()), move |(x, ps): &Operands| Ok(layer.apply(x, ps, &st)?.0));
    let plan = compile(f.clone()).plan(&points.0)?;
    assert!(plan.to_string().contains(kernel) && plan.fallbacks().is_empty(), "{plan}");
    let expected = transforms(composed, &points)?;
    assert_close(&transforms(f.clone(), &points)?, &expected)?;
    assert_close(&compile(move |points| transforms(f.clone(), points)).call(&points)?, &expected)
}

#[test]
fn batch_norm_in_training() -> Result<()> {
    for shape in [&[6, 5, 9, 8][..], &[300, 7]] {
        let normal = |x: &Tensor| {
            let [mean, variance] = batch_statistics(x)?;
            batch_norm(x, &mean, &variance, 1e-5)
        };
        let column = [&shape[1..2], &vec![1; shape.len() - 2]].concat();
        let layer = BatchNorm::new(shape[1]);
        check(layer.clone().without_affine(), shape, "batch_norm", move |(x, _)| normal(x))?;
        check(layer.activation(Activation::Tanh), shape, "batch_norm", move |(x, ps)| {
            Ok((normal(x)? * ps["weight"].reshape(&column) + ps["bias"].reshape(&column)).tanh())
        })?;
    }
    Ok(())
}

#[test]
fn batch_norm_moves_its_running_statistics() -> Result<()> {
    let (layer, mut rng) = (BatchNorm::new(5), Rng::new(0).with_dtype(DType::F64));
    let ((ps, st), x) = (layer.setup(&mut rng), rng.normal([8, 5, 70]) * 3.0 + 2.0);
    let (_, st) = layer.apply(&x, &ps, &st)?;
    assert_close(st.get("running_mean")?, &(0.1 * x.mean([0, 2])))?;
    assert_close(st.get("running_var")?, &(0.9 + 0.1 * x.var([0, 2], 1)))?;
    assert!(layer.epsilon(-1.0).apply(&x, &ps, &st).is_err());
    Ok(())
}

#[test]
fn linear_resizing() -> Result<()> {
    let cases = [(Interpolation::Linear, [11, 25]), (Interpolation::LinearAligned, [40, 6])];
    for (interpolation, size) in cases {
        let layer = Upsample::to(size).interpolation(interpolation);
        let (whole, (ps, st)) = (layer.clone(), layer.setup(&mut Rng::new(0)));
        // One sample is too small for the kernel.
        check(whole, &[4, 3, 5, 9], "resize", move |(x, _)| {
            let each = (0..4).map(|i| Ok(layer.apply(&x.slice(0, i..=i), &ps, &st)?.0));
            Ok(concat(each.collect::<Result<Vec<_>>>()?, 0))
        })?;
    }
    Ok(())
}
