//! Per-sample derivatives: their values, their errors and their cost.

use luxel_ad::*;
use luxel_core::internal::Recording;
use luxel_core::{DType, Result, Tensor, Tree, concat, keep, stack};

use crate::crossing::cross_all_pairs;
use crate::{Leaves, assert_close, doubles};

/// The number of operations that `f` records, and of elements that they produce.
fn cost(f: impl FnOnce(&Tensor) -> Result<Tensor>, like: &Tensor) -> [usize; 2] {
    let recording = Recording::trace(std::slice::from_ref(like), |x| Ok(vec![f(&x[0])?])).unwrap();
    let results: Vec<_> = recording.operations().flat_map(|operation| operation.results).collect();
    [results.len(), results.iter().map(|y| y.len()).sum()]
}

/// Keeps samples apart, while moving the batch axis about.
fn network(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let [batch, features] = [x.shape()[0], x.shape()[1]];
    let hidden = weight.matmul(&x.transpose()).tanh().transpose();
    let doubled = concat([&hidden, x], 0).softmax(1).reshape([2, batch, features]).sum(0);
    let merged = doubled.reshape([batch * features, 1]).matmul(&Tensor::from([[0.5, 2.0]])).sin();
    checkpoint(|y| Ok(y.reshape([batch, features, 2]).logsumexp(2).matmul(weight)), &merged)
}

#[test]
fn the_cost_is_linear_in_the_batch_also_when_differentiated() {
    type Operator = fn(&dyn Fn(&Tensor) -> Result<Tensor>, &Tensor) -> Result<Tensor>;
    let operators: [Operator; 6] = [
        |f, x| batched_jacobian_with(f, x, Sweep::forward()),
        |f, x| batched_jacobian_with(f, x, Sweep::reverse().chunk_size(3)),
        |f, x| laplacian(f, x),
        |f, x| divergence(|x| gradient(|x| Ok(f(x)?.sum(1)), x), x),
        |f, x| batched_jacobian(|x| laplacian(f, x), x),
        |f, x| derivatives_along(f, x, &x.at(0, 0).ones_like()).map(|[_, _, second]| second),
    ];
    for (index, operator) in operators.into_iter().enumerate() {
        // The first batch equals the width, which must not confuse anything.
        let [small, large] = [4, 40].map(|batch| {
            let x = doubles(0).normal([batch, 4]);
            let loss =
                |weight: &Tensor| Ok(operator(&|x| network(x, weight), &x)?.square().sum(..));
            cost(|weight| grad(loss, weight), &Tensor::eye(4, DType::F64))
        });
        assert!(
            large[0] <= small[0] + small[0] / 10 && large[1] <= 10 * small[1],
            "{index}: {small:?}, {large:?}"
        );
    }
}

#[test]
fn the_work_of_high_orders_grows_as_a_power() {
    let f = |x: &Tensor| Ok((x.tanh() * x).tanh());
    let [fifth, tenth] = [5, 10].map(|order| {
        cost(
            |x| Ok(derivatives_up_to(order, f, x, &Tensor::from(1.0))?.remove(order)),
            &Tensor::from([0.5, 1.0]),
        )[0]
    });
    assert!(tenth < 8 * fifth, "{fifth} and {tenth} operations");
}

#[test]
fn the_laplacian_multiplies_d_plus_two_vectors_by_each_weight() {
    let (batch, dimensions, width) = (5, 7, 3);
    let like = [
        Tensor::zeros([batch, dimensions], DType::F64),
        Tensor::zeros([dimensions, width], DType::F64),
    ];
    let recording = Recording::trace(&like, |inputs| {
        Ok(vec![laplacian(|x| Ok(x.sin().matmul(&inputs[1]).tanh()), &inputs[0])?])
    })
    .unwrap();
    let products = recording
        .operations()
        .filter(|operation| operation.inputs.last().is_some_and(|x| x.shape() == like[1].shape()));
    let rows = products
        .filter(|operation| operation.inputs.len() == 2)
        .map(|operation| operation.results[0].shape()[0]);
    assert_eq!(rows.sum::<usize>(), (dimensions + 2) * batch);
}

#[test]
fn the_function_runs_once_whatever_the_chunk_width() -> Result<()> {
    let mut calls = 0;
    let counted = |x: &Tensor| Ok(x.exp()).inspect(|_| calls += 1);
    assert_eq!(
        batched_jacobian_with(counted, &Tensor::from([[0.0; 3]]), Sweep::forward().chunk_size(1))?
            .at(0, 0),
        Tensor::eye(3, DType::F64)
    );
    assert_eq!(calls, 1);
    Ok(())
}

#[test]
fn samples_that_interact_still_get_their_own_derivatives() -> Result<()> {
    let (x, centred_square) =
        (Tensor::from([[1.0], [5.0]]), |x: &Tensor| Ok((x - x.mean(keep(0))).square()));
    let [_, first, second] = derivatives(centred_square, &x)?;
    assert_eq!((&first, &second), (&Tensor::from([[-2.0], [2.0]]), &Tensor::from([[0.5], [0.5]])));
    assert_eq!((gradient(centred_square, &x)?, laplacian(centred_square, &x)?), (first, second));
    let [_, together] = derivatives_along(centred_square, &x, &x.ones_like())?;
    assert_eq!(together, x.zeros_like());
    Ok(())
}

#[test]
fn operators_take_trees() -> Result<()> {
    let mut rng = doubles(0);
    let at = (rng.normal([3, 2]), rng.normal([3]), Tensor::arange(3));
    let (x, t) = (&at.0, &at.1);
    let u = |(x, t, _): &(Tensor, Tensor, Tensor)| Ok(x.square().sum(1) * t.sin());
    let expected = (2.0 * x * t.sin().unsqueeze(1), x.square().sum(1) * t.cos(), at.2.zeros_like());
    let curvature = (4.0 - x.square().sum(1)) * t.sin();
    assert_close(&gradient(u, &at)?, &expected, 1e-15);
    assert_close(
        &batched_jacobian(u, &at)?,
        &expected.map_leaves(|x| x.flatten_from(1).unsqueeze(1)),
        1e-15,
    );
    assert_close(
        &laplacian(|at| Ok([u(at)?, at.1.clone()]), &at)?,
        &[curvature.clone(), t.zeros_like()],
        1e-15,
    );
    assert_close(&divergence(|at| gradient(u, at), &at)?, &curvature, 1e-15);
    let along_t = (Tensor::from([0.0, 0.0]), Tensor::from(1.0), Tensor::from(0_i64));
    let [u0, u_t, u_tt] = derivatives_along(u, &at, &along_t)?;
    assert_close(&[u_t, u_tt], &[expected.1, -u0], 1e-15);
    Ok(())
}

#[test]
fn each_operator_works_inside_every_pair_of_transforms() {
    let operators = |inputs: &Leaves| {
        let (x, f) = (&inputs[0], |x: &Tensor| Ok(x.matmul(&inputs[1]).tanh()));
        let [_, _, _, third] = derivatives_along(f, x, &Tensor::from([1.0, 0.5]))?;
        let whole = hessian(|x| Ok(f(x)?.prod(..)), x)?;
        Ok(vec![batched_jacobian(f, x)?, laplacian(f, x)?, divergence(f, x)?, third, whole])
    };
    cross_all_pairs("operators", &operators, &|rng| {
        vec![rng.normal([3, 2]), 0.5 * rng.normal([2, 2])]
    });
}

#[test]
fn an_empty_batch_and_a_constant_function() -> Result<()> {
    let (empty, x) = (Tensor::zeros([0, 3], DType::F32), Tensor::from([1.0, 2.0]));
    assert_eq!(batched_jacobian(|x| Ok(x.softmax(1)), &empty)?.shape(), [0, 3, 3]);
    assert_eq!(laplacian(|x| Ok(x.tanh()), &empty)?.shape(), [0, 3]);
    assert_eq!(
        stack(derivatives::<3, _>(|_| Ok(x.clone()), &x)?, 0),
        Tensor::from([[1.0, 2.0], [0.0; 2], [0.0; 2]])
    );
    assert_eq!(
        (gradient(|_| Ok(x.clone()), &x)?, laplacian(|_| Ok(x.clone()), &x)?),
        (x.zeros_like(), x.zeros_like())
    );
    Ok(())
}

#[test]
fn partial_derivatives_are_never_summed_silently() {
    let x = Tensor::ones([4, 2], DType::F64);
    let (same, total) = (|x: &Tensor| Ok(x.clone()), |x: &Tensor| Ok(x.sum(..)));
    let first = |result: Result<[Tensor; 2]>| result.map(|[_, first]| first);
    for (result, cause) in [
        (first(derivatives(same, &x)), "a sample of shape [2] has several partial derivatives"),
        (first(derivatives(total, &x.at(1, 0))), "must have shape [4, ..], but the tensor has []"),
        (
            first(derivatives_along(same, &x, &Tensor::from(1.0))),
            "must have that shape or one sample's, got f64 []",
        ),
        (gradient(same, &x), "expected one output for each sample, got shape [4, 2]"),
        (laplacian(total, &x), "the input holds 4 samples"),
        (divergence(|x| Ok(x.at(1, 0)), &x), "f64 [4, 2] in the input but f64 [4] in the output"),
        (batched_jacobian(same, &Tensor::from(1.0)), "has shape [], and so no samples"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
