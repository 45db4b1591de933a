//! Transforms around a compiled function, and unusual functions inside one.

use luxel_ad::*;
use luxel_compile::compile;
use luxel_core::{DType, Result, Rng, Tensor, Tree};

use crate::{Weights, assert_close, checked_plan, count, doubles, network, weights};

#[test]
fn every_transform_goes_through_a_compiled_function() -> Result<()> {
    let plain = |(w, x): &(Weights, Tensor)| Ok(network(w, x));
    let (f, at) = (compile(plain), (weights(3), doubles().normal([40, 2])));
    check_derivatives(|at| f.call(at), &at, 3)?;
    let all = |f: &dyn Fn(&(Weights, Tensor)) -> Result<Tensor>| {
        let of_x = |x: &Tensor| f(&(at.0.clone(), x.clone()));
        let [_, _, second] = derivatives_along(of_x, &at.1, &Tensor::from([1.0, 0.5]))?;
        let members = vmap(of_x, &doubles().normal([3, 40, 2]))?;
        Result::<_>::Ok([second, members, laplacian(of_x, &at.1)?, batched_jacobian(of_x, &at.1)?])
    };
    assert_close(&all(&|at| f.call(at))?, &all(&plain)?);
    let inner = f.clone();
    let nested = compile(move |at| grad(|at| Ok(inner.call(at)?.square().sum(..)), at));
    assert_close(&nested.call(&at)?, &grad(|at| Ok(plain(at)?.square().sum(..)), &at)?);
    assert_eq!(f.plan(&at)?.traces(), 1);
    Ok(())
}

#[test]
fn a_captured_traced_tensor_keeps_its_derivative() -> Result<()> {
    let f = |k: &Tensor| {
        let k = k.clone();
        let scale = compile(move |x: &Tensor| Ok(x * k.square()));
        scale.call(&scale.call(&Tensor::from(3.0))?)
    };
    assert_eq!(grad(f, &Tensor::from(2.0))?.item()?, 96.0);
    Ok(())
}

#[test]
fn plain_rust_runs_between_the_compiled_parts() {
    fn cube_root(x: &Tensor) -> Result<Tensor> {
        let plain = |x: &Tensor| Ok(Tensor::from(x.as_ndarray::<f64>()?.mapv(f64::cbrt)));
        custom_jvp(plain, |_, y, dx| Ok(dx / (3.0 * y.square())))
            .output_like(|x| Ok(x.clone()))
            .call(x)
    }
    let loss =
        |(w, x): &(Weights, Tensor)| grad(|w| Ok(cube_root(&network(w, x).exp())?.sum(..)), w);
    let plan = checked_plan(loss, &(weights(20), doubles().normal([100, 2])));
    assert_eq!(count(&plan, "custom_function"), 1);
}

#[test]
fn odd_arguments_and_results() {
    let x = doubles().normal([4, 3]);
    let f = |(x, empty): &(Tensor, Tensor)| {
        let (y, mask) = (x.exp(), x.greater(0.0));
        let big = Tensor::from([i64::MAX, i64::MAX]) - x.argmax(0).slice(0, ..2);
        let views = [
            x.clone(),
            x.transpose().flip([0]),
            y.clone(),
            y.clone(),
            y.slice(0, 1..),
            x.ones_like(),
        ];
        Ok((
            views,
            !&mask & x.less(-1.0),
            mask.select(x.argsort(0), 7.0),
            big,
            empty.matmul(&empty.transpose()) + empty.sum(..),
        ))
    };
    for x in [x.clone(), x.flip([1]), x.slice(0, 2..), x.at(0, 1).broadcast_to([5, 3])] {
        let at = (x, Tensor::zeros([2, 0], DType::F64));
        assert_eq!(compile(f).call(&at).unwrap(), f(&at).unwrap());
    }
}

#[test]
fn a_long_chain_compiles_on_a_small_stack() {
    let chain = || {
        compile(|x: &Tensor| grad(|x| Ok((0..50_000).fold(x.clone(), |x, _| x * 1.00002)), x))
            .call(&Tensor::from(1.0))
    };
    let slope =
        std::thread::Builder::new().stack_size(1 << 20).spawn(chain).unwrap().join().unwrap();
    assert!((slope.unwrap().item().unwrap() - 1.00002_f64.powi(50_000)).abs() < 1e-9);
}

#[test]
fn an_unused_or_constant_result_adds_no_nan() -> Result<()> {
    let (x, expected) = (Tensor::from([0.0, 1.0]), Tensor::from([0.0, 2.0]));
    let both = |x: &Tensor| Ok((x.square().sum(..), x.sqrt()));
    assert_eq!(grad(|x| Ok(compile(both).call(x)?.0), &x)?, expected);
    assert_eq!(grad(|x| Ok(checkpoint(both, x)?.0), &x)?, expected);
    let step = compile(|(y, t): &(Tensor, Tensor)| Ok((2.0 * y, t + 0.0)));
    let f = |y: &Tensor| step.call(&(y.clone(), Tensor::from(0.0))).map(|(y, t)| y + t.sqrt());
    assert_eq!(jvp(f, &x, &x)?.1, expected);
    Ok(())
}

#[test]
fn evenly_spread_points_follow_a_traced_key() -> Result<()> {
    let draw = |rng: &Rng| {
        let mut rng = rng.clone();
        Ok(([rng.latin_hypercube(500, 3), rng.halton(500, 3)], rng))
    };
    let compiled = compile(draw);
    let (first, rng) = compiled.call(&doubles())?;
    let (second, _) = compiled.call(&rng)?;
    assert_close(&first, &draw(&doubles())?.0);
    assert_close(&second, &draw(&rng)?.0);
    assert_ne!(first, second);
    assert_eq!(compiled.plan(&rng)?.traces(), 1);
    let both = vmap(draw, &Tree::stack_trees(&[doubles(), rng])?)?.0;
    assert_close(&both, &Tree::stack_trees(&[first, second])?);
    Ok(())
}
