//! The operations that the reference cases do not cover.

use luxel_core::{
    DType, ErrorKind, PadMode, Params, Result, Rng, Tensor, Tree, einsum, keep, stack,
};
use proptest::prelude::*;

fn counting(shape: &[usize]) -> Tensor {
    (Tensor::arange(shape.iter().product()) + 1.0).cast(DType::F64).reshape(shape)
}

fn integers<const N: usize>(values: [i64; N]) -> Tensor {
    values.into()
}

#[test]
fn splitting_is_undone_by_joining() {
    let x = counting(&[2, 5]);
    let [left, none, right] = x.split(1, [2, 0, 3]);
    assert_eq!((left.shape(), none.shape(), &right), (&[2, 2][..], &[2, 0][..], &x.slice(1, 2..)));
    assert_eq!(x.chunks(1, 3), [x.slice(1, ..3), x.slice(1, 3..)]);
    assert_eq!(stack(x.unstack(1), 1), x);
    assert_eq!(counting(&[2, 3, 4]).move_axis(0, 2).shape(), [3, 4, 2]);
}

#[test]
fn sorting_is_stable_and_puts_nan_at_the_top() {
    let x = Tensor::from([2.0, f64::NAN, 1.0, 2.0]);
    assert_eq!((x.argsort(0), x.top_k(0, 3).1), (integers([2, 0, 3, 1]), integers([1, 0, 3])));
    let columns = Tensor::from([[3_u8, 0], [1, 7]]);
    assert_eq!(
        (columns.sort(0), columns.top_k(0, 1).0),
        (Tensor::from([[1_u8, 0], [3, 7]]), Tensor::from([[3_u8, 7]]))
    );
}

#[test]
fn masks_reduce_also_over_nothing() {
    let mask = Tensor::from([[true, false], [true, true]]);
    assert_eq!(
        (mask.all(1), mask.any(keep(..))),
        (Tensor::from([false, true]), Tensor::from([[true]]))
    );
    assert_eq!(
        (mask.slice(0, ..0).all(..), mask.slice(0, ..0).any(..)),
        (Tensor::from(true), Tensor::from(false))
    );
}

#[test]
fn one_hot_refuses_a_label_out_of_range() {
    assert_eq!(
        Tensor::from([[2_u8], [0]]).one_hot(3, DType::F64).unwrap(),
        Tensor::from([[[0.0, 0.0, 1.0]], [[1.0, 0.0, 0.0]]])
    );
    assert_eq!(integers([3]).one_hot(3, DType::F32).unwrap_err().kind(), ErrorKind::Index);
}

#[test]
fn diagonals_and_triangles() {
    let x = counting(&[2, 3]);
    let diagonals = [-2, -1, 0, 1, 2, 3].map(|offset| x.diagonal(offset).to_vec::<f64>().unwrap());
    assert_eq!(diagonals, [&[][..], &[4.0], &[1.0, 5.0], &[2.0, 6.0], &[3.0], &[]]);
    assert_eq!(counting(&[2, 2, 2]).trace(), Tensor::from([5.0, 13.0]));
    assert_eq!(
        (x.tril(0), x.triu(1)),
        (
            Tensor::from([[1.0, 0.0, 0.0], [4.0, 5.0, 0.0]]),
            Tensor::from([[0.0, 2.0, 3.0], [0.0, 0.0, 6.0]])
        )
    );
    assert_eq!(x.diagonal_matrix(), x.unsqueeze(2) * Tensor::eye(3, DType::F64));
}

#[test]
fn padding_may_be_wider_than_the_axis() {
    let padded = |mode| integers([1, 2, 3]).pad([(5, 4)], mode);
    assert_eq!(padded(PadMode::Reflect), integers([2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3]));
    assert_eq!(padded(PadMode::Circular), integers([2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1]));
    assert_eq!(integers([7]).pad([(1, 1)], PadMode::Reflect), integers([7; 3]));
}

#[test]
fn einsum_agrees_with_the_plain_operations() -> Result<()> {
    let (a, b, square, batch) =
        (counting(&[2, 3]), counting(&[3, 4]), counting(&[3, 3]), counting(&[5, 1, 2, 3]));
    let (vector, others) = (counting(&[3]), counting(&[6, 3, 4]));
    for (notation, operands, expected) in [
        ("ij,jk", vec![&a, &b], a.matmul(&b)),
        ("ji", vec![&a], a.transpose()),
        ("i j, j k -> k", vec![&a, &b], a.matmul(&b).sum(0)),
        ("ii", vec![&square], square.trace()),
        ("ii,i->i", vec![&square, &vector], square.diagonal(0) * &vector),
        ("ij,k->kij", vec![&a, &vector], vector.reshape([3, 1, 1]) * &a),
        ("...ij,...jk", vec![&batch, &others], batch.matmul(&others)),
        ("a...->...", vec![&batch], batch.sum(0)),
        (
            "ab,bc,cd,b->da",
            vec![&a, &square, &b, &vector],
            (&a * &vector).matmul(&square).matmul(&b).transpose(),
        ),
        (
            "iji->ji",
            vec![&counting(&[2, 3, 2])],
            Tensor::from([[1.0, 8.0], [3.0, 10.0], [5.0, 12.0]]),
        ),
    ] {
        assert_eq!(einsum(notation, operands)?, expected, "{notation}");
    }
    Ok(())
}

#[test]
fn einsum_says_what_is_wrong() {
    let a = counting(&[2, 3]);
    for (notation, cause) in [
        ("ij,ji", r#""j" has lengths 3 and 2 in shapes [[2, 3], [2, 3]]"#),
        ("ij", "it has 1 operand, but got 2"),
        ("ijk,ij", "does not name the axes of shape [2, 3]"),
        ("ij,ij->k", "must occur once there, and in an operand"),
        ("i.j,ij", "may hold only letters"),
    ] {
        let message = einsum(notation, [&a, &a]).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

proptest! {
    #[test]
    fn any_einsum_notation_gives_a_result_or_an_error(
        notation in r"([ijk]|\.\.\.){0,3},([ijk.]|\.\.\.){0,3}(->([ijk]|\.\.\.){0,3})?",
        shapes in [prop::collection::vec(0..3_usize, 0..4), prop::collection::vec(0..3_usize, 0..4)],
    ) {
        match einsum(&notation, shapes.map(|shape| counting(&shape))) {
            Ok(y) => prop_assert_eq!(y.dtype(), DType::F64),
            Err(error) => prop_assert!(error.to_string().contains(&notation)),
        }
    }
}

#[test]
fn trees_have_products_norms_and_stacks() -> Result<()> {
    let tree = |a: f64| {
        Params::new()
            .with("a", Tensor::from([a, 4.0]))
            .with("count", integers([9]))
            .with("b", Tensor::from(12.0))
    };
    assert_eq!(
        (tree(3.0).tree_norm()?, tree(3.0).tree_dot(&tree(1.0))?),
        (Tensor::from(13.0), Tensor::from(163.0))
    );
    let stacked = Tree::stack_trees(&[tree(1.0), tree(2.0)])?;
    assert_eq!(
        (stacked["b"].shape(), stacked.unstack_trees()?),
        (&[2][..], vec![tree(1.0), tree(2.0)])
    );
    assert_eq!(
        Tree::stack_trees(&[tree(1.0), Params::new()]).unwrap_err().kind(),
        ErrorKind::Structure
    );
    Ok(())
}

#[test]
fn masks_and_signs_have_their_probabilities() -> Result<()> {
    let mut rng = Rng::new(0).with_dtype(DType::F64);
    let shares = rng
        .bernoulli([100_000, 3], Tensor::from([0_f32, 0.2, 1.0]))
        .cast(DType::F64)
        .mean(0)
        .to_vec::<f64>()?;
    assert!(shares[0] == 0.0 && (shares[1] - 0.2).abs() < 0.007 && shares[2] == 1.0);
    let signs = rng.rademacher([100_000]);
    assert!(signs.abs() == signs.ones_like() && signs.mean(..).item()?.abs() < 0.016);
    Ok(())
}

#[test]
fn weighted_sampling_draws_each_index_from_those_left() -> Result<()> {
    let (mut rng, weights, mut counts) =
        (Rng::new(0), Tensor::from([1.0, 0.0, 3.0, 4.0]), [[0.0; 4]; 4]);
    for _ in 0..4000 {
        let pair = rng.sample_without_replacement(&weights, 2)?.to_vec::<i64>()?;
        counts[pair[0] as usize][pair[1] as usize] += 1.0;
    }
    let first = weights.unsqueeze(1);
    let expected =
        4000.0 * &first / 8.0 * &weights / (8.0 - &first) * (1.0 - Tensor::eye(4, DType::F64));
    assert_eq!(
        (Tensor::from(counts) - &expected).abs().less_equal(5.0 * expected.sqrt()).all(..),
        Tensor::from(true)
    );
    for (weights, count) in
        [(weights.clone(), 4), (weights.clone(), 5), (&weights - 0.5, 1), (&weights / 0.0, 1)]
    {
        assert_eq!(
            rng.sample_without_replacement(&weights, count).unwrap_err().kind(),
            ErrorKind::Config
        );
    }
    Ok(())
}

#[test]
fn an_iterator_of_tensors_has_a_sum() {
    let terms = [Tensor::from([1.0, 2.0]), Tensor::from(10.0)];
    assert_eq!(terms.iter().sum::<Tensor>(), Tensor::from([11.0, 12.0]));
    assert_eq!(terms.into_iter().take(1).sum::<Tensor>(), Tensor::from([1.0, 2.0]));
}

#[test]
fn a_bound_that_is_nan_gives_nan() {
    let (x, nan) = (Tensor::from([-2.0, 0.5, 2.0]), f64::NAN);
    for y in
        [x.clamp(nan, nan), x.clamp(nan, 1.0), x.clamp(0.0, nan), x.at_least(nan), x.at_most(nan)]
    {
        assert_eq!(y.is_nan(), Tensor::from([true; 3]));
    }
    let bounds = Tensor::from([0.0, nan, 0.0]);
    for (y, ends) in [(x.at_least(&bounds), [0.0, 2.0]), (x.at_most(&bounds), [-2.0, 0.0])] {
        let y = y.to_vec::<f64>().unwrap();
        assert!(y[1].is_nan() && [y[0], y[2]] == ends, "{y:?}");
    }
    assert_eq!(integers([-2, 5]).clamp(integers([0, 0]), 3.0), integers([0, 3]));
}
