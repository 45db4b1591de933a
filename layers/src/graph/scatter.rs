//! Combining updates with a tensor's own elements.

use luxel_core::internal::{TensorInternals, axis_len};
use luxel_core::{Result, Tensor, concat, ensure};

use super::indices::{add_slices, expect_indices};
use super::segment::Aggregation;

/// Adds whole slices at a vector of indices: along axis 0, `y[index[i], j] += updates[i, j]`.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::graph::*;
/// let (x, updates) = (Tensor::from([[1.0], [2.0]]), Tensor::from([[10.0], [20.0]]));
/// let y = index_add(&x, 0, &Tensor::from([1_i64, 1]), &updates)?;
/// assert_eq!(y, Tensor::from([[1.0], [32.0]]));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// If `index` is not one `i64` for each slice of the updates, an index is negative or past the end,
/// or the updates differ from `x` in type, in device, or in shape off the axis.
pub fn index_add(x: &Tensor, axis: usize, index: &Tensor, updates: &Tensor) -> Result<Tensor> {
    let add = || -> Result<Tensor> {
        expect_updates(x, axis, updates)?;
        expect_indices("indices", index, updates.shape()[axis], x)?;
        Ok(x + add_slices(updates, axis, index, x.shape()[axis])?)
    };
    add().map_err(|error| error.during("index_add"))
}

/// [`Tensor::scatter_add`] with any aggregation: along axis 1, `y[i, k]` combines `x[i, k]` with
/// each `updates[i, j]` whose `index[i, j]` is `k`.
///
/// The element of `x` counts as one of the values, as it does by default in PyTorch. To leave it
/// out, or to scatter whole rows, use [`segment_mean`](super::segment_mean) and its siblings.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::graph::*;
/// let (x, updates) = (Tensor::from([1.0, 2.0]), Tensor::from([3.0, 7.0]));
/// let y = scatter_reduce(&x, 0, &Tensor::from([1_i64, 1]), &updates, Aggregation::Mean)?;
/// assert_eq!(y, Tensor::from([1.0, 4.0]));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// Those of [`Tensor::scatter_add`], elements that are neither floats nor `i64`, and a mean of `i64`.
pub fn scatter_reduce(
    x: &Tensor,
    axis: usize,
    index: &Tensor,
    updates: &Tensor,
    aggregation: Aggregation,
) -> Result<Tensor> {
    let reduce = || -> Result<Tensor> {
        expect_updates(x, axis, updates)?;
        ensure!(
            index.shape() == updates.shape(),
            Shape,
            "expected an index for each of the updates {:?}, got {:?}",
            updates.shape(),
            index.shape()
        );
        // Each element of `x` is a segment, and the lookup checks each index against its own axis.
        let places = Tensor::arange(x.len()).moved(x.device())?;
        let targets = places.reshape(x.shape()).gather(axis, index)?;
        let segments = concat([places, targets.reshape([index.len()])], 0);
        let values = concat([x, updates].map(|part| part.reshape([part.len()])), 0);
        Ok(aggregation.reduce(&values, &segments, x.len())?.reshape(x.shape()))
    };
    reduce().map_err(|error| error.during("scatter_reduce"))
}

fn expect_updates(x: &Tensor, axis: usize, updates: &Tensor) -> Result<()> {
    let (x, updates) = (x.spec(), updates.spec());
    let rank = x.shape.len();
    axis_len(x.shape, axis)?;
    ensure!(
        updates.shape.len() == rank
            && (0..rank).all(|i| i == axis || x.shape[i] == updates.shape[i]),
        Shape,
        "the tensor {x} and the updates {updates} may differ only along axis {axis}"
    );
    ensure!(x.dtype == updates.dtype, DType, "cannot combine {updates} with {x}; cast one");
    ensure!(
        x.device == updates.device,
        Device,
        "arguments are on both {} and {}",
        x.device,
        updates.device
    );
    Ok(())
}
