//! The numbers of a tree that a solver may change, as one vector.

use luxel_core::extend::ensure;
use luxel_core::{Result, Tensor, Tree, TreePath};

fn is_unknown(path: &TreePath<'_>, leaf: &Tensor) -> bool {
    leaf.dtype().is_float() && !path.is_frozen()
}

pub(crate) fn unknown_leaves(tree: &impl Tree) -> Vec<(String, Tensor)> {
    let mut leaves = Vec::new();
    tree.visit(&TreePath::ROOT, &mut |path, leaf| {
        leaves.extend(is_unknown(path, leaf).then(|| (path.to_string(), leaf.clone())));
    });
    leaves
}

/// The elements of the floats that are not frozen, in the tree's order. A covariance matrix has this order.
///
/// # Errors
///
/// If there are none, or they mix types or devices.
pub fn to_unknowns(tree: &impl Tree) -> Result<Tensor> {
    let leaves = unknown_leaves(tree);
    let Some((path, first)) = leaves.iter().find(|(_, leaf)| !leaf.is_empty()) else {
        let message = "there is nothing to solve for: the start holds no float that is not frozen";
        return Err(luxel_core::Error::new(luxel_core::ErrorKind::Config, message));
    };
    ensure!(
        !first.dtype().is_half(),
        DType,
        "a solver needs f32 or f64, but {path:?} is {}; cast it first",
        first.dtype()
    );
    for (other_path, other) in &leaves {
        let (dtype, other_dtype) = (first.dtype(), other.dtype());
        ensure!(
            dtype == other_dtype,
            DType,
            "the unknowns mix types: {path:?} is {dtype} but {other_path:?} is {other_dtype}"
        );
        ensure!(
            first.device() == other.device(),
            Device,
            "the unknowns {path:?} and {other_path:?} are on different devices"
        );
    }
    Vec::from_iter(leaves.into_iter().map(|(_, leaf)| leaf)).to_flat()
}

/// The inverse of [`to_unknowns`], along the last axis. Any axes before that go in front of every leaf's.
///
/// # Errors
///
/// If the last axis is not as long as the tree has unknowns.
pub fn with_unknowns<X: Tree>(tree: &X, unknowns: &Tensor) -> Result<X> {
    replaced(tree, unknowns, Tensor::clone)
}

/// Like `with_unknowns`, for a quantity that is zero for what is fixed.
pub(crate) fn for_each_unknown<X: Tree>(tree: &X, values: &Tensor) -> Result<X> {
    replaced(tree, values, Tensor::zeros_like)
}

fn replaced<X: Tree>(tree: &X, unknowns: &Tensor, fixed: fn(&Tensor) -> Tensor) -> Result<X> {
    let (shape, count) =
        (unknowns.shape(), unknown_leaves(tree).iter().map(|(_, leaf)| leaf.len()).sum());
    ensure!(
        shape.last() == Some(&count),
        Shape,
        "expected shape [.., {count}], with an element for each of the tree's unknowns, got {shape:?}"
    );
    let (batch, mut end) = (&shape[..shape.len() - 1], 0);
    tree.try_map_leaves(|path, leaf| {
        let shape = [batch, leaf.shape()].concat();
        if !is_unknown(path, leaf) {
            return Ok(fixed(leaf).broadcast_to(shape));
        }
        end += leaf.len();
        Ok(unknowns.slice(batch.len(), end - leaf.len()..end).reshape(shape))
    })
}

/// A name for each element of [`to_unknowns`], such as `rates[2]`.
pub fn unknown_names(tree: &impl Tree) -> Vec<String> {
    let name = |path: &str, shape: &[usize], mut position: usize| {
        let mut index = shape.to_vec();
        for len in index.iter_mut().rev() {
            (*len, position) = (position % *len, position / *len);
        }
        if index.is_empty() && !path.is_empty() {
            path.to_owned()
        } else {
            format!("{path}{index:?}")
        }
    };
    let leaves = unknown_leaves(tree);
    leaves
        .iter()
        .flat_map(|(path, leaf)| (0..leaf.len()).map(move |at| name(path, leaf.shape(), at)))
        .collect()
}
