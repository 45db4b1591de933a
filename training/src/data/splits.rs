//! Choosing among the samples of a tree.

use luxel_core::internal::{TensorInternals, batch_len, counted};
use luxel_core::{Result, Rng, Tensor, Tree, concat, ensure};

use crate::optimiser::Domain;

fn count(operation: &str, data: &impl Tree) -> Result<usize> {
    batch_len(data).map_err(|error| error.during(operation))
}

/// The samples at these positions, in this order. A run of consecutive ones is a view, not a copy.
///
/// # Errors
///
/// If there is no tensor, the first axes are not equally long, or a position is out of range.
pub fn select_samples<T: Tree>(data: &T, indices: &[usize]) -> Result<T> {
    let samples = count("select_samples", data)?;
    let largest = indices.iter().max();
    ensure!(
        largest.is_none_or(|&index| index < samples),
        Index,
        "select_samples: there is no sample {} among {samples}",
        largest.unwrap_or(&0)
    );
    if indices.windows(2).all(|pair| pair[1] == pair[0] + 1) {
        let first = indices.first().copied().unwrap_or_default();
        return Ok(data.map_leaves(|leaf| leaf.slice(0, first..first + indices.len())));
    }
    let indices = Tensor::from(indices.iter().map(|&index| index as i64).collect::<Vec<_>>());
    data.try_map_leaves(|_, leaf| leaf.index_select_trusted(0, &indices.moved(leaf.device())?))
}

/// The samples in a random order.
///
/// # Errors
///
/// If there is no tensor, or the first axes are not equally long.
pub fn shuffle_samples<T: Tree>(data: &T, rng: &mut Rng) -> Result<T> {
    let order = rng.permutation(count("shuffle_samples", data)?);
    data.try_map_leaves(|_, leaf| leaf.index_select_trusted(0, &order.moved(leaf.device())?))
}

/// Views of the first `fraction` of the samples, rounded to the nearest, and of the rest.
///
/// ```
/// use luxel_core::{Rng, Tensor};
/// use luxel_training::{shuffle_samples, split_samples};
///
/// let data = shuffle_samples(&Tensor::arange(10), &mut Rng::new(0))?;
/// let (train, test) = split_samples(&data, 0.8)?;
/// assert_eq!((train.len(), test.len()), (8, 2));
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// If there is no tensor, the first axes are not equally long, or the fraction is not within [0, 1].
#[doc(alias = "splitobs")]
pub fn split_samples<T: Tree>(data: &T, fraction: f64) -> Result<(T, T)> {
    Domain::Fraction.check("split_samples: the fraction", fraction)?;
    let first = (fraction * count("split_samples", data)? as f64).round() as usize;
    Ok((
        data.map_leaves(|leaf| leaf.slice(0, ..first)),
        data.map_leaves(|leaf| leaf.slice(0, first..)),
    ))
}

/// Pairs of training and validation samples, in which each of `k` consecutive folds validates once.
/// The first folds take one sample more if they cannot be equal.
///
/// # Errors
///
/// If there is no tensor, the first axes are not equally long, or `k` is below 2 or above the number
/// of samples.
pub fn k_folds<T: Tree>(
    data: &T,
    k: usize,
) -> Result<impl ExactSizeIterator<Item = (T, T)> + use<T>> {
    let (samples, data) = (count("k_folds", data)?, data.clone());
    ensure!(
        (2..=samples).contains(&k),
        Config,
        "k_folds: k must be from 2 to the {}, got {k}",
        counted(samples, "sample")
    );
    Ok((0..k).map(move |fold| {
        let [start, end] =
            [fold, fold + 1].map(|fold| fold * (samples / k) + fold.min(samples % k));
        let others = |leaf: &Tensor| concat([leaf.slice(0, ..start), leaf.slice(0, end..)], 0);
        (data.map_leaves(others), data.map_leaves(|leaf| leaf.slice(0, start..end)))
    }))
}
