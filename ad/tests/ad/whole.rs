//! `vmap`'s axes, and Jacobians and Hessians over trees.

use luxel_ad::{
    Sweep, grad, hessian, hvp, jacobian, jacobian_with, linearize, tree_hessian, tree_jacobian,
    vmap, vmap_over,
};
use luxel_core::{DType, ErrorKind, Params, Result, Rng, Tensor, Tree};

use crate::{assert_close, doubles, looped};

#[test]
fn vmap_takes_and_puts_the_batch_on_any_axis() -> Result<()> {
    let mut rng = doubles(0);
    let (a, b, shared) = (rng.normal([2, 5, 3]), rng.normal([3, 5]), Tensor::from(2.0));
    let f = |([a, b], shared): &([Tensor; 2], Tensor)| {
        Ok((a.matmul(b), shared.square(), shared.clone()))
    };
    let (products, repeated, alone) =
        vmap_over(f, &([a.clone(), b.clone()], shared.clone()), [("0", 1)], [("0", 1), ("1", 0)])?;
    assert_close(&products, &(a * b.transpose()).sum(2), 1e-14);
    assert_eq!((repeated, alone), (Tensor::from([4.0; 5]), shared));
    Ok(())
}

#[test]
fn vmap_runs_an_ensemble_of_parameters_and_generators() -> Result<()> {
    let member = |seed| (Params::new().with("w", doubles(seed).normal([3])), doubles(seed));
    let ensemble = Tree::stack_trees(&[member(1), member(2)])?;
    let step = |(ps, rng): &(Params, Rng)| {
        let mut rng = rng.clone();
        let (noise, order) = (rng.normal([3]), rng.permutation(3));
        let chosen = rng.sample_without_replacement(&ps["w"].square(), 2)?;
        Ok((
            grad(
                |ps| Ok((&ps["w"] * &noise).index_select(0, &order)?.tanh().cumsum(0).sum(..)),
                ps,
            )?,
            chosen,
            rng,
        ))
    };
    assert_close(&vmap(step, &ensemble)?, &looped(step, &ensemble)?, 0.0);
    Ok(())
}

#[test]
fn vmap_takes_an_empty_batch() -> Result<()> {
    let weight = Tensor::ones([3, 2], DType::F32);
    let each = |weight: &Tensor| {
        vmap(|x| Ok(x.matmul(weight).softmax(0)), &Tensor::ones([0, 3], DType::F32))
    };
    assert_eq!(each(&weight)?.shape(), [0, 2]);
    assert_eq!(grad(|weight| Ok(each(weight)?.sum(..)), &weight)?, weight.zeros_like());
    Ok(())
}

#[test]
fn vmap_says_what_is_wrong_and_then_works() {
    let (x, mut escaped) = ((Tensor::arange(2), Tensor::arange(3)), None);
    let same = |x: &(Tensor, Tensor)| Ok(x.clone());
    for (result, cause) in [
        (vmap(same, &x), r#"the batch is 2 long in "0" but 3 in "1""#),
        (vmap_over(same, &x, [("0", 1)], 0), "has no axis 1"),
        (vmap_over(same, &x, [("2", 0)], 0), r#"no tensor has the path "2""#),
        (vmap_over(same, &x, [("0", 0)], [("1", 0)]), r#""0" varies over the batch"#),
        (vmap_over(same, &x, [("0", 0)], 1), "cannot insert axis 1"),
        (
            vmap_over(|x| escaped.insert(x.0.clone()).item().and(same(x)), &x, [("0", 0)], 0),
            "has no values",
        ),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    let escaped = escaped.unwrap();
    assert_eq!(vmap(|_| Ok(escaped.clone()), &x.0).unwrap_err().kind(), ErrorKind::Transform);
    assert_eq!(vmap(|x| Ok(x * 2.0), &x.0).unwrap(), Tensor::from([0_i64, 2]));
}

#[test]
fn a_jacobian_has_a_block_for_each_pair_of_leaves_in_any_sweep() -> Result<()> {
    let at = (Tensor::from([[1.0, 2.0]]), Tensor::from(3.0), Tensor::from(7_i64));
    let f = |(x, k, _): &(Tensor, Tensor, Tensor)| Ok((k * x.square(), x.argmax(1), x.sum(..)));
    for sweep in [Sweep::default(), Sweep::forward().chunk_size(2), Sweep::reverse().chunk_size(1)]
    {
        let blocks = tree_jacobian(f, &at, sweep)?;
        let first = (
            Tensor::from([[[[6.0, 0.0]], [[0.0, 12.0]]]]),
            Tensor::from([[1.0, 4.0]]),
            Tensor::from([[0_i64; 2]]),
        );
        assert_eq!(blocks["0"], first);
        assert_eq!(blocks["1"].0, Tensor::from([[[0.0; 2]]]));
        assert_eq!(blocks["2"], (at.0.ones_like(), at.1.zeros_like(), at.2.zeros_like()));
    }
    assert_eq!(
        jacobian_with(|x| Ok(x.clone()), &at.0, Sweep::forward().chunk_size(0)).unwrap_err().kind(),
        ErrorKind::Config
    );
    assert_eq!(jacobian(|_| Ok(at.0.clone()), &Tensor::zeros([0], DType::F64))?.shape(), [1, 2, 0]);
    assert_eq!(jacobian(|_| Ok(at.0.clone()), &at.1)?, at.0.zeros_like());
    Ok(())
}

#[test]
fn hessians_and_their_products() -> Result<()> {
    let f = |(x, y): &(Tensor, Tensor)| Ok(x.pow(3.0) * y.square());
    let at = (Tensor::from(2.0), Tensor::from(5.0));
    let blocks = tree_hessian(f, &at)?;
    assert_eq!(blocks.to_flat()?, Tensor::from([300.0, 120.0, 120.0, 16.0]));
    assert_eq!(
        hessian(|x| f(&at.with_flat(x)?), &at.to_flat()?)?,
        blocks.to_flat()?.reshape([2, 2])
    );
    assert_eq!(
        hvp(f, &at, &(Tensor::from(1.0), Tensor::from(-1.0)))?.to_flat()?,
        Tensor::from([180.0, 104.0])
    );
    Ok(())
}

#[test]
fn a_linearization_is_reusable_and_nests() -> Result<()> {
    let slopes = |x: &Tensor| {
        let (_, slope) = linearize(|x| Ok(x.pow(3.0)), x)?;
        assert_eq!(slope.call(&Tensor::from([1.0])).unwrap_err().kind(), ErrorKind::Shape);
        Ok(vmap(|v| slope.call(v), &Tensor::from([1.0, 2.0]))?.sum(..) + slope.call(x)?)
    };
    assert_eq!(
        [slopes(&Tensor::from(2.0))?, grad(slopes, &Tensor::from(2.0))?],
        [60.0, 72.0].map(Tensor::from)
    );
    Ok(())
}
