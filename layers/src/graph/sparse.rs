//! A sparse matrix in coordinate form.

use luxel_core::internal::TensorInternals;
use luxel_core::{Result, Tensor, Tree, ensure};

use super::indices::{add_slices, expect_indices, within};
use crate::leaf::expect_floats;

/// A matrix that is given by the row, the column and the value of each entry.
///
/// Entries may come in any order, and those at one place add up. It is a tree with the leaves
/// `rows`, `columns` and `values`, so it can be an argument of a compiled function, and its values
/// can be differentiated.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::graph::*;
/// let (rows, columns) = (Tensor::from([0_i64, 1]), Tensor::from([2_i64, 0]));
/// let matrix = SparseMatrix::new(&rows, &columns, &Tensor::from([2.0, 3.0]), [2, 3])?;
/// assert_eq!(matrix.matmul(&Tensor::from([1.0, 10.0, 100.0]))?, Tensor::from([200.0, 3.0]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct SparseMatrix {
    pub(super) rows: Tensor,
    pub(super) columns: Tensor,
    pub(super) values: Tensor,
    #[tree(skip)]
    pub(super) shape: [usize; 2],
}

impl SparseMatrix {
    /// A matrix of this shape, from three vectors of one length.
    ///
    /// # Errors
    ///
    /// If the values are not a vector of floats, the rows and the columns are not one `i64` for
    /// each value, or an entry lies outside the shape.
    pub fn new(
        rows: &Tensor,
        columns: &Tensor,
        values: &Tensor,
        shape: [usize; 2],
    ) -> Result<Self> {
        let checked = |name: &str, indices: &Tensor, len: usize| {
            expect_indices(&format!("{name}s"), indices, values.len(), values)?;
            within(indices, len, |entry, index| {
                format!("entry {entry} is in {name} {index}, outside a matrix of shape {shape:?}")
            })
        };
        let build = || -> Result<Self> {
            ensure!(
                values.rank() == 1,
                Shape,
                "expected a vector of values, got {}",
                values.spec()
            );
            expect_floats(values)?;
            let rows = checked("row", rows, shape[0])?;
            let columns = checked("column", columns, shape[1])?;
            Ok(Self { rows, columns, values: values.clone(), shape })
        };
        build().map_err(|error| error.during("SparseMatrix::new"))
    }

    /// Each entry's row.
    pub fn rows(&self) -> &Tensor {
        &self.rows
    }

    /// Each entry's column.
    pub fn columns(&self) -> &Tensor {
        &self.columns
    }

    /// Each entry's value.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The transpose, which copies nothing.
    #[must_use]
    pub fn transpose(&self) -> Self {
        let Self { rows, columns, values, shape } = self.clone();
        Self { rows: columns, columns: rows, values, shape: [shape[1], shape[0]] }
    }

    /// The product with a dense tensor: from `[columns, ..]` to `[rows, ..]`.
    ///
    /// Only the entries are multiplied, so a NaN in `x` reaches no row that has no entry for it.
    ///
    /// # Errors
    ///
    /// If `x` does not have a row for each column, or differs from the values in type or device.
    pub fn matmul(&self, x: &Tensor) -> Result<Tensor> {
        self.product(x).map_err(|error| error.during("SparseMatrix::matmul"))
    }

    pub(super) fn product(&self, x: &Tensor) -> Result<Tensor> {
        let (values, given) = (self.values.spec(), x.spec());
        ensure!(
            given.shape.first() == Some(&self.shape[1]),
            Shape,
            "cannot multiply a sparse matrix of shape {:?} by {given}",
            self.shape
        );
        ensure!(
            values.dtype == given.dtype,
            DType,
            "cannot multiply a sparse matrix of {} by {given}; cast one",
            values.dtype
        );
        // A tree's leaves can be replaced after they were checked.
        expect_indices("rows", &self.rows, self.values.len(), x)?;
        expect_indices("columns", &self.columns, self.values.len(), &self.values)?;
        // The compiler fuses these three steps for a matrix, so further axes are flattened.
        let matrix = x.reshape([self.shape[1], given.shape[1..].iter().product()]);
        let terms = matrix.index_select(0, &self.columns)? * self.values.along(0, 2);
        let sums = add_slices(&terms, 0, &self.rows, self.shape[0])?;
        Ok(sums.reshape([&self.shape[..1], &given.shape[1..]].concat()))
    }
}
