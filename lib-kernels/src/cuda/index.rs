//! Reading, writing and adding at indices. A bad index is noted and skipped.

use super::kernel::{KernelBuilder, type_name};
use super::work::{View, Work};
use crate::error::Result;
use crate::ir::dtype::{DType, FloatType};
use crate::ir::ops::Binary;
use crate::ir::primitive::Primitive;
use crate::ir::program::Write;

/// This many `f32` updates to one element lose too little to need totals in `f64`.
const FEW_UPDATES: usize = 8;

impl Work {
    fn indexing(
        &mut self,
        [x, index]: [&View; 2],
        axis: usize,
        len: usize,
        is_trusted: bool,
        out: &View,
    ) -> Result<KernelBuilder> {
        let kernel = self
            .along(x, axis, out)?
            .0
            .view("index", &self.row_major(index)?)
            .size("limit", len)
            .size("indices", index.shape()[axis]);
        if is_trusted {
            return Ok(kernel.define(
                "const auto is_valid = [&](long long at) { return Word(at) < Word(limit); };",
            ));
        }
        Ok(kernel
            .view("bad", &self.index_check(axis, len)?)
            .define(include_str!("kernels/index.cu")))
    }

    pub fn gather(
        &mut self,
        x: &View,
        index: &View,
        axis: usize,
        is_trusted: bool,
        out: &View,
    ) -> Result<()> {
        let kernel = self.indexing([x, index], axis, x.shape()[axis], is_trusted, out)?;
        let body = "y[i] = is_valid(index[i]) ? x[(i / inner / indices * len + index[i]) * inner + i % inner] : T(0);\n";
        self.for_each(out.layout.len(), kernel, body)
    }

    /// Changes `out` in place. To add, one thread takes a whole line, so repeated indices add up in
    /// their order.
    pub fn scatter(
        &mut self,
        inputs @ [_, index]: [&View; 2],
        axis: usize,
        is_trusted: bool,
        write: Write,
        out: &View,
    ) -> Result<()> {
        if index.layout.is_empty() {
            return Ok(());
        }
        let kernel = self.indexing(inputs, axis, out.shape()[axis], is_trusted, out)?;
        if write == Write::Replace {
            return self.for_each(index.layout.len(), kernel, include_str!("kernels/scatter.cu"));
        }
        let kernel = kernel.define(format_args!("using Total = {};", type_name(out.dtype)));
        let lines = index.layout.len() / index.shape()[axis];
        self.for_each(lines, kernel, include_str!("kernels/scatter_add.cu"))
    }

    pub fn scatter_add(
        &mut self,
        updates: &View,
        index: &View,
        axis: usize,
        is_trusted: bool,
        out: &View,
    ) -> Result<()> {
        if index.layout.is_empty() {
            return self.zero(out);
        }
        let line_len = index.shape()[axis];
        let is_widened = FloatType::of(out.dtype).is_some_and(FloatType::needs_wide_sums)
            && line_len > FEW_UPDATES;
        let totals =
            if is_widened { self.temporary(DType::F64, out.shape())? } else { out.clone() };
        self.zero(&totals)?;
        self.scatter([updates, index], axis, is_trusted, Write::Add, &totals)?;
        if is_widened {
            self.elementwise(&Primitive::Cast(out.dtype), &[totals], out)?;
        }
        Ok(())
    }

    /// The three primitives that the kernel stands for.
    pub fn sparse_product(&mut self, inputs: &[View], out: &View) -> Result<()> {
        let shape = [inputs[1].shape()[0], out.shape()[1]];
        let [sources, targets, weights] =
            [1, 2, 3].map(|i| inputs[i].with_layout(inputs[i].layout.broadcast(&shape)));
        let rows = self.temporary(out.dtype, &shape)?;
        let terms = self.temporary(out.dtype, &shape)?;
        self.gather(&inputs[0], &sources, 0, false, &rows)?;
        self.elementwise(&Primitive::Binary(Binary::Mul), &[rows, weights], &terms)?;
        self.scatter_add(&terms, &targets, 0, false, out)
    }
}
