//! Moving and casting trees.

use luxel_core::internal::{TensorInternals, describe_leaf};
use luxel_core::{DType, Device, Result, Tree, ensure};

/// Moving and casting, for every [`Tree`].
pub trait Transfer: Tree {
    /// The tree with every leaf on `device`. Element types never change on the way, and
    /// derivatives pass through.
    ///
    /// # Errors
    ///
    /// If a leaf cannot be moved there.
    fn to_device(&self, device: &Device) -> Result<Self> {
        self.try_map_leaves(|path, leaf| {
            leaf.moved(*device)
                .map_err(|error| error.during(format_args!("moving {}", describe_leaf(path))))
        })
    }

    /// The device that holds every leaf, or `None` if there is no leaf.
    ///
    /// # Errors
    ///
    /// If two leaves are on different devices. The message names both.
    fn common_device(&self) -> Result<Option<Device>> {
        let leaves = self.named_leaves();
        let Some((first_path, first)) = leaves.first() else { return Ok(None) };
        for (path, leaf) in &leaves {
            let [a, b] = [first.device(), leaf.device()];
            ensure!(
                a == b,
                Device,
                "{} is on {a} but {} is on {b}",
                describe_leaf(first_path),
                describe_leaf(path)
            );
        }
        Ok(Some(first.device()))
    }

    /// The tree with its floats in another precision. Labels, masks and keys stay as they are.
    ///
    /// # Errors
    ///
    /// If `dtype` is not a float type.
    fn to_float(&self, dtype: DType) -> Result<Self> {
        ensure!(dtype.is_float(), DType, "to_float: expected a float type, got {dtype}");
        Ok(self.map_leaves(
            |leaf| if leaf.dtype().is_float() { leaf.cast(dtype) } else { leaf.clone() },
        ))
    }
}

impl<T: Tree> Transfer for T {}

/// Moving batches, for every iterator over trees.
pub trait TransferBatches: Iterator<Item: Tree> + Sized {
    /// Moves each batch when it is asked for, and keeps none.
    fn on_device(self, device: &Device) -> impl Iterator<Item = Result<Self::Item>> {
        self.map(move |batch| batch.to_device(device))
    }
}

impl<I: Iterator<Item: Tree>> TransferBatches for I {}
