//! Runs of consecutive samples of a time series.

use luxel_core::internal::{TensorInternals, batch_len, counted};
use luxel_core::{Result, Rng, Tree, ensure};

use super::{Dataset, select_samples};

/// A [`Dataset`] of every `stride`-th run of `len` consecutive samples: `[time, ..]` becomes
/// `[windows, len, ..]`. Only the windows of a batch are copied.
///
/// ```
/// use luxel_core::Tensor;
/// use luxel_training::{DataLoader, SlidingWindows};
///
/// let windows = SlidingWindows::new(&Tensor::arange(8), 3, 2)?;
/// let batch = DataLoader::from_dataset(windows, 2)?.next_batch()?;
/// assert_eq!(batch, Some(Tensor::from([[0_i64, 1, 2], [2, 3, 4]])));
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SlidingWindows<T> {
    data: T,
    len: usize,
    stride: usize,
    count: usize,
}

impl<T: Tree> SlidingWindows<T> {
    /// The windows of a tree.
    ///
    /// # Errors
    ///
    /// If there is no tensor, the first axes are not equally long, the stride is zero, or `len` is
    /// zero or above the number of samples.
    pub fn new(data: &T, len: usize, stride: usize) -> Result<Self> {
        let samples = batch_len(data).map_err(|error| error.during("SlidingWindows"))?;
        ensure!(
            (1..=samples).contains(&len),
            Config,
            "SlidingWindows: the length must be from 1 to the {}, got {len}",
            counted(samples, "sample")
        );
        ensure!(stride > 0, Config, "SlidingWindows: the stride must be at least 1");
        let data = data.try_map_leaves(|_, leaf| leaf.contiguous())?;
        Ok(Self { data, len, stride, count: (samples - len) / stride + 1 })
    }
}

impl<T: Tree + Send + Sync + 'static> Dataset for SlidingWindows<T> {
    type Batch = T;

    fn sample_count(&self) -> usize {
        self.count
    }

    fn batch(&self, indices: &[usize], _: &mut Rng) -> Result<T> {
        ensure!(
            indices.iter().all(|&index| index < self.count),
            Index,
            "SlidingWindows: there are only {} windows",
            self.count
        );
        let rows: Vec<_> = indices
            .iter()
            .flat_map(|index| index * self.stride..index * self.stride + self.len)
            .collect();
        let rows = select_samples(&self.data, &rows)?;
        Ok(rows.map_leaves(|leaf| {
            leaf.reshape([&[indices.len(), self.len], &leaf.shape()[1..]].concat())
        }))
    }
}
