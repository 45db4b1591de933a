//! Matrix products: through cuBLAS, or by the kernels that convolutions use too.

use std::ffi::c_int;

use super::contraction::{Access, Contraction, Epilogue, Nest, Role};
use super::cublas::{Matrices, Product};
use super::launch::Launch;
use super::work::{Data, View, Work};
use crate::backend::CudaMatmul;
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::formula::Formula;
use crate::ir::layout::Layout;

/// With up to this many rows or columns, a product takes only as long as reading its other factor.
const MAX_THIN: usize = 4;

/// Ampere's, the first whose tensor cores take `bf16`.
const MIN_BF16_ARCHITECTURE: i32 = 80;

impl Work {
    /// `[batch, rows, columns]`, copied only if the batch's axes cannot be merged.
    pub fn as_matrices(&mut self, x: &View, is_transposed: bool) -> Result<View> {
        let (batch, matrix) = x.shape().split_at(x.shape().len() - 2);
        let shape = [batch.iter().product(), matrix[0], matrix[1]];
        let merged = match x.layout.reshaped(&shape) {
            Some(layout) => x.with_layout(layout),
            None => self.row_major(x)?.with_layout(Layout::row_major(shape[..].into())),
        };
        Ok(if is_transposed {
            merged.with_layout(merged.layout.permuted(&[0, 2, 1]))
        } else {
            merged
        })
    }

    /// If `b` has half precision, `a` and `out` may each have that or `f32`.
    pub fn matmul(&mut self, a: &View, b: &View, transposed: [bool; 2], out: &View) -> Result<()> {
        if a.layout.is_empty() {
            return self.zero(out);
        }
        let [a, b, c] = [
            self.as_matrices(a, transposed[0])?,
            self.as_matrices(b, transposed[1])?,
            self.as_matrices(out, false)?,
        ];
        let size = [c.shape()[0], c.shape()[1], c.shape()[2], a.shape()[2]];
        let choice = self.gpu.matmul_kernel()?;
        let suits_cublas = a.dtype == b.dtype
            && (a.dtype != DType::BF16 || self.gpu.compiler.architecture >= MIN_BF16_ARCHITECTURE)
            && size.iter().all(|&len| c_int::try_from(len).is_ok());
        if choice == CudaMatmul::Builtin || !suits_cublas {
            return self.builtin_product([&a, &b], &c);
        }
        let mut readable = |x: &View| match Matrices::new(x) {
            Some(matrices) => Ok(matrices),
            None => self.row_major(x).map(|copy| Matrices::new(&copy).expect("it is row-major")),
        };
        let matrices = [readable(&a)?, readable(&b)?, readable(&c)?];
        let (size, is_tf32) = (size.map(|len| len as c_int), choice == CudaMatmul::Tf32);
        let product = Product { matrices, size, dtype: a.dtype, result_dtype: c.dtype, is_tf32 };
        self.launches.push(Launch::Product(product));
        Ok(())
    }

    /// A product, and then one pass that adds the bias and applies the activation in place.
    pub fn dense(&mut self, inputs: &[View], activation: &Formula, out: &View) -> Result<()> {
        self.matmul(&inputs[0], &inputs[1], [false, true], out)?;
        let result = std::slice::from_ref(out);
        match inputs.get(2) {
            Some(bias) => self.formula(
                activation.of_sum(),
                &[out.clone(), bias.with_layout(bias.layout.broadcast(out.shape()))],
                result,
            ),
            None if activation.is_identity() => Ok(()),
            None => self.formula(activation, result, result),
        }
    }

    /// Each view is `[batch, rows, columns]`.
    pub fn builtin_product(&mut self, factors: [&View; 2], c: &View) -> Result<()> {
        let mut in_memory = |x: &View| match x.data {
            Data::Value(_) => self.row_major(x),
            _ => Ok(x.clone()),
        };
        let [a, b] = [in_memory(factors[0])?, in_memory(factors[1])?];
        // A thin factor goes on the left, so that threads lie along the other.
        let is_swapped = c.shape()[2] <= MAX_THIN && c.shape()[2] < c.shape()[1];
        let roles = if is_swapped { [Role::Column, Role::Row] } else { [Role::Row, Role::Column] };
        let mut nest = Nest::default();
        let batch = nest.counter(Role::Batch, c.shape()[0], false);
        let row = nest.counter(roles[0], c.shape()[1], true);
        let column = nest.counter(roles[1], c.shape()[2], true);
        let term = nest.counter(Role::Term, a.shape()[2], true);
        let mut factors = [(&a, [batch, row, term]), (&b, [batch, term, column])];
        factors.swap(0, usize::from(is_swapped));
        let [left, right] = factors.map(|(x, indices)| Access::new(&x.layout, &indices));
        let out = Access::new(&c.layout, &[batch, row, column]);
        let product = Contraction { nest, left, right, out, channel: row, max_thin: MAX_THIN };
        self.contract(&product, factors.map(|(x, _)| x), &Epilogue::default(), c)
    }
}
