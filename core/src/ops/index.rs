//! Reading, writing and adding at indices. Indices are data, so a bad one is an error and not a panic.

use luxel_lib_kernels::DType;
use luxel_lib_kernels::internal::{Primitive, Shape, axis_len};

use crate::ensure;
use crate::error::{Error, Result};
use crate::internals::TensorInternals;
use crate::tensor::Tensor;
use crate::trace::apply;
use luxel_lib_kernels::internal::counted;

/// Indexing by tensors of `i64`. Indices may repeat.
impl Tensor {
    /// One element for each index: along axis 1, `y[i, j] = self[i, index[i, j]]`. The two shapes
    /// may differ only along `axis`.
    ///
    /// # Errors
    ///
    /// If an index is negative, past the end or not `i64`, or the shapes do not fit.
    pub fn gather(&self, axis: usize, index: &Self) -> Result<Self> {
        apply(Primitive::Gather { axis, is_trusted: false }, &[self, index])
    }

    /// A whole slice for each of a vector of indices: along axis 0, `y[i, j] = self[index[i], j]`.
    ///
    /// # Errors
    ///
    /// If `index` is not a vector of `i64`, an index is negative or past the end, or there is no
    /// such axis.
    pub fn index_select(&self, axis: usize, index: &Self) -> Result<Self> {
        self.gather_as("index_select", axis, &self.slice_indices(axis, index)?)
    }

    /// `len` indices along an axis, from a `start` that may be traced. That is one `i64`.
    ///
    /// ```
    /// # use luxel_core::Tensor;
    /// let (x, start) = (Tensor::from([1.0, 2.0, 3.0, 4.0]), Tensor::from(1_i64));
    /// assert_eq!(x.dynamic_slice(0, &start, 2)?, Tensor::from([2.0, 3.0]));
    /// assert_eq!(x.update_slice(0, &start, &Tensor::from([0.0, 0.0]))?, Tensor::from([1.0, 0.0, 0.0, 4.0]));
    /// # Ok::<(), luxel_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `start` is not one `i64`, there is no such axis, or the slice does not lie within it.
    pub fn dynamic_slice(&self, axis: usize, start: &Self, len: usize) -> Result<Self> {
        let name = "dynamic_slice";
        self.gather_as(name, axis, &self.run_indices(name, axis, start, len)?)
    }

    /// A gather whose error names the function that the user called.
    fn gather_as(&self, name: &str, axis: usize, index: &Self) -> Result<Self> {
        self.gather(axis, index).map_err(|error| match error.to_string().strip_prefix("gather: ") {
            Some(cause) => Error::new(error.kind(), cause).during(name),
            None => error,
        })
    }

    /// This tensor, with `update` in place of a [`dynamic_slice`](Self::dynamic_slice).
    ///
    /// In a loop's body, a carry that nothing reads afterwards is changed in place. So is an argument of
    /// `Compiled::call_owned` that nothing else reads.
    ///
    /// # Errors
    ///
    /// Like those of `dynamic_slice`, and an update of another type, or of another shape off the axis.
    #[doc(alias = "dynamic_update_slice")]
    pub fn update_slice(&self, axis: usize, start: &Self, update: &Self) -> Result<Self> {
        apply(
            Primitive::Scatter { axis },
            &[self, update, &self.update_indices(axis, start, update)?],
        )
    }

    /// The indices at which `update_slice` writes.
    pub(crate) fn update_indices(&self, axis: usize, start: &Self, update: &Self) -> Result<Self> {
        let len = update.shape().get(axis).copied().unwrap_or(0);
        let index = self.run_indices("update_slice", axis, start, len)?;
        ensure!(
            index.shape() == update.shape(),
            Shape,
            "update_slice: the tensor {:?} and the update {:?} may differ only along axis {axis}",
            self.shape(),
            update.shape()
        );
        Ok(index)
    }

    /// The indices of `len` whole slices in a row.
    fn run_indices(&self, name: &str, axis: usize, start: &Self, len: usize) -> Result<Self> {
        let (shape, spec) = (self.shape(), start.spec());
        ensure!(spec.dtype == DType::I64, DType, "{name}: the start must be i64, got {spec}");
        ensure!(start.len() == 1, Shape, "{name}: the start must have one element, got {spec}");
        axis_len(shape, axis).map_err(|error| error.during(name))?;
        ensure!(
            len <= shape[axis],
            Shape,
            "{name}: axis {axis} of {shape:?} has no room for {}",
            counted(len, "index")
        );
        let start = start.reshape([1]);
        self.slice_indices(
            axis,
            &if len == 1 { start } else { Self::arange(len).on(start.device()) + start },
        )
    }

    /// The indices at which a gather takes whole slices.
    pub(crate) fn slice_indices(&self, axis: usize, index: &Self) -> Result<Self> {
        let mut shape = Shape::from_slice(self.shape());
        axis_len(&shape, axis).map_err(|error| error.during("index_select"))?;
        ensure!(
            index.rank() == 1,
            Shape,
            "index_select: expected a vector of indices, got shape {:?}",
            index.shape()
        );
        shape[axis] = index.len();
        index.along(axis, shape.len()).try_broadcast_to(&shape)
    }

    /// For each label, `classes` values on a new last axis: one at the label, and zero elsewhere.
    ///
    /// # Errors
    ///
    /// If the labels are not `i64` or `u8`, or one is negative or not below `classes`.
    pub fn one_hot(&self, classes: usize, dtype: DType) -> Result<Self> {
        let is_label = matches!(self.dtype(), DType::I64 | DType::U8);
        ensure!(is_label, DType, "one_hot: labels must be i64 or u8, got {}", self.spec());
        // Looking the labels up is what refuses those out of range.
        let all = Self::arange(classes).on(self.device());
        let labels = all.gather_as("one_hot", 0, &self.cast(DType::I64).flatten_from(0))?;
        Ok(labels.reshape(self.shape()).unsqueeze(self.rank()).equal(all).cast(dtype))
    }

    /// Adds each update at its index: along axis 1, `y[i, index[i, j]] += updates[i, j]`.
    ///
    /// # Errors
    ///
    /// If an index is negative, past the end or not `i64`, or the updates do not fit the indices or
    /// this tensor in shape, type or device.
    pub fn scatter_add(&self, axis: usize, index: &Self, updates: &Self) -> Result<Self> {
        let len = self.shape().get(axis).copied().unwrap_or(0);
        let sums =
            apply(Primitive::ScatterAdd { axis, len, is_trusted: false }, &[updates, index])?;
        let (target, updates) = (self.spec(), updates.spec());
        ensure!(
            target.dtype == updates.dtype,
            DType,
            "scatter_add: cannot add {updates} to {target}; cast one"
        );
        ensure!(
            target.device == updates.device,
            Device,
            "scatter_add: arguments are on both {} and {}",
            target.device,
            updates.device
        );
        ensure!(
            sums.shape() == target.shape,
            Shape,
            "scatter_add: {updates} and {target} may differ only along axis {axis}"
        );
        Ok(self + sums)
    }
}
