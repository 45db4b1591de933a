//! Reading and writing at indices. A bad index is noted and skipped.

use super::kernel::KernelBuilder;
use super::strides::{pinned, with_len};
use super::work::{View, Work};
use crate::error::Result;
use crate::ir::program::Write;

/// The operands of a gather or a scatter. They have one shape, except along the axis.
#[derive(Clone, Copy)]
pub struct Indexing<'a> {
    pub x: &'a View,
    pub index: &'a View,
    pub y: &'a View,
    pub axis: usize,
    pub is_trusted: bool,
}

impl Work {
    /// Gives a kernel `is_valid`, for indices into an axis of length `limit`.
    pub fn with_index_test(
        &mut self,
        kernel: KernelBuilder,
        Indexing { axis, is_trusted, .. }: Indexing,
        limit: usize,
    ) -> Result<KernelBuilder> {
        let kernel = kernel.size("limit", limit);
        if is_trusted {
            return Ok(kernel.define(
                "const auto is_valid = [&](long long at) { return Word(at) < Word(limit); };",
            ));
        }
        Ok(kernel
            .view("bad", &self.index_check(axis, limit)?)
            .define(include_str!("kernels/index.cu")))
    }

    /// A kernel that also sees the operands, and their strides along the axis.
    pub fn indexing(&mut self, operands: Indexing, limit: usize) -> Result<KernelBuilder> {
        let Indexing { x, index, y, axis, .. } = operands;
        let kernel = KernelBuilder::of(x.dtype)
            .view("x", x)
            .view("index", index)
            .view("y", y)
            .size("len", index.shape()[axis])
            .list("steps", [x, index, y].map(|view| view.layout.strides[axis]))
            .define("const Index x_step = steps[0], index_step = steps[1], y_step = steps[2];");
        self.with_index_test(kernel, operands, limit)
    }

    /// A kernel that also sees where each operand's lines start.
    pub fn indexing_by_line(&mut self, operands: Indexing) -> Result<KernelBuilder> {
        let Indexing { x, index, y, axis, .. } = operands;
        let shape = with_len(x.shape(), axis, 1);
        let starts = [("x_strides", x), ("index_strides", index), ("y_strides", y)]
            .map(|(name, view)| (name, pinned(&view.layout, axis, &shape)));
        Ok(self.indexing(operands, y.shape()[axis])?.strided("shape", 2, starts))
    }

    pub fn gather(
        &mut self,
        x: &View,
        index: &View,
        axis: usize,
        is_trusted: bool,
        out: &View,
    ) -> Result<()> {
        let operands = Indexing { x, index, y: out, axis, is_trusted };
        let layouts = [
            ("x_strides", pinned(&x.layout, axis, out.shape())),
            ("index_strides", index.layout.clone()),
        ];
        let kernel = self.indexing(operands, x.shape()[axis])?.strided("shape", 3, layouts);
        self.for_each(out.layout.len(), kernel, include_str!("kernels/gather.cu"))
    }

    /// Changes `out` in place. To add, one thread takes a whole line, so this is for short ones.
    pub fn scatter(
        &mut self,
        [x, index]: [&View; 2],
        axis: usize,
        is_trusted: bool,
        write: Write,
        out: &View,
    ) -> Result<()> {
        if index.layout.is_empty() {
            return Ok(());
        }
        let operands = Indexing { x, index, y: out, axis, is_trusted };
        if write == Write::Add {
            let kernel = self.indexing_by_line(operands)?;
            let lines = index.layout.len() / index.shape()[axis];
            return self.for_each(lines, kernel, include_str!("kernels/scatter_add.cu"));
        }
        let layouts = [
            ("x_strides", x.layout.clone()),
            ("index_strides", index.layout.clone()),
            ("y_strides", pinned(&out.layout, axis, x.shape())),
        ];
        let kernel = self.indexing(operands, out.shape()[axis])?.strided("shape", 3, layouts);
        self.for_each(index.layout.len(), kernel, include_str!("kernels/scatter.cu"))
    }
}
