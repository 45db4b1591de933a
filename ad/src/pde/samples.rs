//! A tree of batches as one matrix, with a row for each sample.

use luxel_core::internal::{Recording, TensorInternals, batch_len, counted, describe_leaf};
use luxel_core::{Device, Result, Tensor, Tree, concat, ensure};

use crate::forward::record;

/// The float leaves, flattened behind the batch and side by side: `[batch, features]`.
pub fn to_rows(tree: &impl Tree) -> Result<Tensor> {
    batch_len(tree)?;
    let mut leaves: Vec<_> =
        tree.leaves().iter().filter(|x| x.dtype().is_float()).map(|x| x.flatten_from(1)).collect();
    ensure!(!leaves.is_empty(), DType, "needs a tensor of floats");
    let first = leaves[0].spec();
    for other in leaves.iter().map(Tensor::spec) {
        ensure!(
            other.dtype == first.dtype,
            DType,
            "cannot mix {} with {}; cast one",
            first.dtype,
            other.dtype
        );
    }
    Ok(if leaves.len() == 1 { leaves.remove(0) } else { concat(leaves, 1) })
}

/// The elements of one sample.
pub fn features(x: &Tensor) -> usize {
    x.shape().iter().skip(1).product()
}

/// Maps each leaf of `like` and, if it holds floats, its part of the last axis of `joined`.
pub fn split_features<T: Tree>(
    like: &T,
    joined: &Tensor,
    f: impl Fn(&Tensor, Option<Tensor>) -> Tensor,
) -> T {
    let (axis, mut end) = (joined.rank() - 1, 0);
    like.map_leaves(|leaf| {
        let part = leaf.dtype().is_float().then(|| {
            end += features(leaf);
            joined.slice(axis, end - features(leaf)..end)
        });
        f(leaf, part)
    })
}

/// Records `f` as a function of `to_rows(at)`, and checks that it has an output for each sample.
pub fn record_on_rows<X: Tree, Y: Tree>(
    f: impl FnOnce(&X) -> Result<Y>,
    at: &X,
    name: &str,
) -> Result<(Y, Recording)> {
    let rows = to_rows(at).map_err(|error| error.during(name))?;
    let from_rows = |rows: &Tensor| {
        split_features(at, rows, |leaf, part| {
            part.map_or_else(|| leaf.clone(), |part| part.reshape(leaf.shape()))
        })
    };
    let (y, recording) = record(|rows| f(&from_rows(rows)), &rows, Tree::leaves)?;
    check_outputs(&y, rows.shape()[0], name)?;
    Ok((y, recording))
}

pub fn check_outputs(y: &impl Tree, batch: usize, name: &str) -> Result<()> {
    for (path, y) in y.named_leaves() {
        ensure!(
            y.shape().first() == Some(&batch),
            Shape,
            "{name}: the input holds {}, so an output must have shape [{batch}, ..], but {} has {:?}",
            counted(batch, "sample"),
            describe_leaf(path),
            y.shape()
        );
    }
    Ok(())
}

/// Computes `f` for each sample in turn, given a mask `[batch]` of it, and keeps that sample's
/// index of `axis` in each result.
pub fn one_at_a_time(
    (batch, device): (usize, Device),
    axis: usize,
    f: impl Fn(&Tensor) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let own_part = |sample: usize| {
        let results = f(&Tensor::arange(batch).equal(sample as f64).on(device))?;
        // The copy lets the other samples' parts be freed.
        Ok(results.map_leaves(|y| concat([y.slice(axis, sample..=sample)], axis)))
    };
    let parts = (0..batch).map(own_part).collect::<Result<Vec<_>>>()?;
    Ok((0..parts[0].len()).map(|leaf| concat(parts.iter().map(|part| &part[leaf]), axis)).collect())
}
