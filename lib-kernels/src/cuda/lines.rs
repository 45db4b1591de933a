//! Kernels that work along one axis: reductions, running sums and sorting. Their order of
//! operations depends only on the shape.

use super::kernel::KernelBuilder;
use super::map::binary;
use super::work::{View, Work};
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::layout::{Layout, Shape, split_at_axis};
use crate::ir::ops::{Binary, Reduction};
use crate::ir::program::Write;

/// The elements that one thread combines at each level of a reduction.
const REDUCTION_FAN: usize = 32;

impl Work {
    /// A kernel that sees `x` as `[outer, len, inner]`, and those sizes.
    pub fn along(
        &mut self,
        x: &View,
        axis: usize,
        out: &View,
    ) -> Result<(KernelBuilder, [usize; 3])> {
        let sizes @ [_, len, inner] = split_at_axis(x.shape(), axis);
        Ok((
            KernelBuilder::of(x.dtype)
                .view("x", &self.row_major(x)?)
                .view("y", out)
                .size("len", len)
                .size("inner", inner),
            sizes,
        ))
    }

    /// A tree in which each thread combines a few elements, with a launch for each level.
    pub fn reduce(&mut self, op: Reduction, x: &View, axes: &[usize], out: &View) -> Result<()> {
        if x.layout.is_empty() {
            return self.zero(out);
        }
        // The reduced axes are brought together where the first of them is.
        let first = axes.iter().copied().min().unwrap_or(0);
        let mut order: Shape = (0..x.shape().len()).collect();
        order[first..].sort_by_key(|axis| !axes.contains(axis));
        let [outer, mut len] =
            [&order[..first], axes].map(|axes| axes.iter().map(|&axis| x.shape()[axis]).product());
        let inner = x.layout.len() / outer / len;
        let mut values = self.row_major(&x.with_layout(x.layout.permuted(&order)))?;
        values.layout =
            Layout::row_major([outer, len, inner][..].into()).with_offset(values.layout.offset);
        let (op, total) = match op {
            Reduction::Sum => (Binary::Add, "Wide<T>"),
            Reduction::Max => (Binary::Maximum, "T"),
            Reduction::Min => (Binary::Minimum, "T"),
        };
        loop {
            len = len.div_ceil(REDUCTION_FAN);
            let partial =
                if len == 1 { out.clone() } else { self.temporary(x.dtype, &[outer, len, inner])? };
            let combine = format!(
                "using Total = {total};\nconst auto combine = [](Total a, Total b) {{ return {}; }};",
                binary(op, "a", "b")
            );
            let kernel = self.along(&values, 1, &partial)?.0.size("groups", len).define(combine);
            self.for_each(outer * len * inner, kernel, include_str!("kernels/reduce.cu"))?;
            if len == 1 {
                return Ok(());
            }
            values = partial;
        }
    }

    pub fn argmax(&mut self, x: &View, axis: usize, out: &View) -> Result<()> {
        let (kernel, [outer, _, inner]) = self.along(x, axis, out)?;
        self.for_each(outer * inner, kernel, include_str!("kernels/argmax.cu"))
    }

    pub fn cumsum(&mut self, x: &View, axis: usize, out: &View) -> Result<()> {
        let (kernel, [outer, _, inner]) = self.along(x, axis, out)?;
        // Singles are summed as doubles, so that a long line does not drift.
        let total = if x.dtype.is_float() { "double total = 0;" } else { "long long total = 0;" };
        self.for_each(outer * inner, kernel, &[total, include_str!("kernels/cumsum.cu")].concat())
    }

    /// A merge sort, with a launch for each doubling of the sorted runs. Where `out` is shorter than
    /// `x`, only so many elements of each run are merged.
    pub fn argsort(&mut self, x: &View, axis: usize, descending: bool, out: &View) -> Result<()> {
        let (x, len) = (self.row_major(x)?, x.shape()[axis]);
        let (mut order, mut merged) =
            (self.temporary(DType::I64, x.shape())?, self.temporary(DType::I64, x.shape())?);
        let kernel = self.along(&x, axis, &order)?.0;
        self.for_each(x.layout.len(), kernel, "y[i] = i / inner % len;\n")?;
        for run in (0..len.next_power_of_two().ilog2()).map(|level| 1 << level) {
            let kernel = self
                .along(&x, axis, &merged)?
                .0
                .view("order", &order)
                .size("run", run)
                .size("kept", out.shape()[axis])
                .size("descending", descending.into());
            self.for_each(x.layout.len(), kernel, include_str!("kernels/merge.cu"))?;
            (order, merged) = (merged, order);
        }
        let layout = order.layout.with_shape(out.shape().into());
        self.copy(&View { layout, ..order }, out, Write::Replace)
    }
}
