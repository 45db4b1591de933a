//! Operations whose result's shape depends on values, and which therefore cannot be traced.

use luxel_lib_kernels::DType;
use luxel_lib_kernels::internal::try_vec;

use crate::ensure;
use crate::error::Result;
use crate::internals::TensorInternals;
use crate::tensor::Tensor;
use crate::trace::needs_values;

/// Selection by a mask. These read the mask, so they work under `grad`, but not where `compile` or
/// `vmap` traces it.
impl Tensor {
    /// The indices of the elements that are not zero, in row-major order, as `i64` of shape
    /// `[count, rank]`. NaN is not zero.
    ///
    /// ```
    /// # use luxel_core::Tensor;
    /// let x = Tensor::from([[0.0, 7.0], [8.0, 0.0]]);
    /// assert_eq!(x.nonzero()?, Tensor::from([[0, 1], [1, 0]]));
    /// # Ok::<(), luxel_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the tensor is traced without values, or memory runs out.
    #[doc(alias("argwhere", "findall"))]
    pub fn nonzero(&self) -> Result<Self> {
        let positions = self.nonzero_positions("nonzero")?;
        let mut indices = try_vec(positions.len().saturating_mul(self.rank()))
            .map_err(|error| error.during("nonzero"))?;
        for &position in &positions {
            let mut stride = self.len() as i64;
            indices.extend(self.shape().iter().map(|&len| {
                stride /= len as i64;
                position / stride % len as i64
            }));
        }
        Self::from_vec(indices, [positions.len(), self.rank()])?.moved(self.device())
    }

    /// NumPy's `x[mask]`. The mask has the shape of this tensor's leading axes, which become one
    /// axis with an entry for each place where it holds.
    ///
    /// ```
    /// # use luxel_core::Tensor;
    /// let x = Tensor::from([[1.0, -2.0], [3.0, 4.0]]);
    /// assert_eq!(x.filter(&x.greater(0.0))?, Tensor::from([1.0, 3.0, 4.0]));
    /// assert_eq!(x.filter(&Tensor::from([false, true]))?, Tensor::from([[3.0, 4.0]]));
    /// # Ok::<(), luxel_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the mask is not `bool`, has another shape, or is traced without values.
    #[doc(alias("masked_select", "compress", "boolean_mask"))]
    pub fn filter(&self, mask: &Self) -> Result<Self> {
        let spec = mask.spec();
        ensure!(spec.dtype == DType::Bool, DType, "filter: the mask must be bool, got {spec}");
        ensure!(
            self.shape().starts_with(spec.shape),
            Shape,
            "filter: a mask of shape {:?} does not match the leading axes of shape {:?}",
            spec.shape,
            self.shape()
        );
        let positions = Self::from(mask.nonzero_positions("filter")?).moved(self.device())?;
        self.reshape([&[mask.len()], &self.shape()[mask.rank()..]].concat())
            .index_select_trusted(0, &positions)
            .map_err(|error| error.during("filter"))
    }

    /// The row-major positions of the elements that are not zero.
    fn nonzero_positions(&self, operation: &str) -> Result<Vec<i64>> {
        if !self.has_values() {
            return Err(needs_values(format!(
                "{operation}: the result's shape depends on the values of {}, which has none while compile or vmap traces it; keep the shape with mask.select(x, 0.0), or call {operation} outside",
                self.spec()
            )));
        }
        let read = || {
            let mask = self.stop_gradient().cast(DType::Bool).to_vec::<bool>()?;
            let mut positions = try_vec(mask.iter().filter(|&&holds| holds).count())?;
            positions.extend((0..).zip(mask).filter_map(|(at, holds)| holds.then_some(at)));
            Ok(positions)
        };
        read().map_err(|error: crate::Error| error.during(operation))
    }
}
