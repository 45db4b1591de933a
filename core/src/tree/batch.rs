//! Trees whose leaves share a first axis.

use super::{Tree, check_same_leaves, describe_leaf};
use crate::{Error, ErrorKind, Result, Tensor, ensure, stack};

/// The length of the leaves' first axis, which must be the same for all.
#[doc(hidden)]
pub fn batch_len(tree: &impl Tree) -> Result<usize> {
    common_first_len(&tree.named_leaves())
}

fn common_first_len(leaves: &[(String, Tensor)]) -> Result<usize> {
    let (first_path, first) = leaves.first().ok_or_else(|| {
        Error::new(ErrorKind::Structure, "there is no tensor to count samples by")
    })?;
    for (path, leaf) in leaves {
        ensure!(leaf.rank() > 0, Shape, "{} has shape [], and so no samples", describe_leaf(path));
        ensure!(
            leaf.shape()[0] == first.shape()[0],
            Shape,
            "the first axes differ: {} has shape {:?} and {} has {:?}",
            describe_leaf(first_path),
            first.shape(),
            describe_leaf(path),
            leaf.shape()
        );
    }
    Ok(first.shape()[0])
}

pub fn stack_trees<T: Tree>(trees: &[T]) -> Result<T> {
    ensure!(!trees.is_empty(), Structure, "stack_trees: needs at least one tree");
    let leaves: Vec<_> = trees.iter().map(Tree::named_leaves).collect();
    for (index, other) in leaves.iter().enumerate() {
        check_same_leaves(("tree 0", &leaves[0]), (&format!("tree {index}"), other))
            .map_err(|error| error.during("stack_trees"))?;
    }
    Ok(trees[0].with_leaves(
        (0..leaves[0].len()).map(|leaf| stack(leaves.iter().map(|tree| &tree[leaf].1), 0)),
    ))
}
