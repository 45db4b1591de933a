//! Kernels on views of the shape `[matrices, rows, columns]`, with any strides.

use std::ops::Range;

use crate::cuda::kernel::KernelBuilder;
use crate::cuda::work::{View, Work};
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::layout::Span;

pub fn part(x: &View, rows: Range<usize>, columns: Range<usize>) -> View {
    let spans = [0..x.shape()[0], rows, columns];
    x.with_layout(x.layout.sliced(&spans.map(|x| Span { start: x.start, len: x.len(), step: 1 })))
}

pub fn transposed(x: &View) -> View {
    x.with_layout(x.layout.permuted(&[0, 2, 1]))
}

/// A kernel that sees each operand as `name(matrix, row, column)`. It also sees the first one's shape,
/// and its type as `T`.
pub fn kernel_on(name: &'static str, operands: &[(&str, &View)]) -> KernelBuilder {
    let (_, first) = operands[0];
    let kernel = KernelBuilder::of(first.dtype)
        .named(name)
        .include(include_str!("../kernels/batch.cu"))
        .size("matrices", first.shape()[0])
        .size("rows", first.shape()[1])
        .size("columns", first.shape()[2]);
    operands.iter().fold(kernel, |kernel, (name, x)| {
        kernel
            .view(&format!("{name}_start"), x)
            .list(&format!("{name}_strides"), x.layout.strides.iter().copied())
            .define(format_args!("const auto {name} = batch({name}_start, {name}_strides);"))
    })
}

impl Work {
    /// Room to work in. Its columns are dense, since a warp's threads take neighbouring rows.
    pub(super) fn by_columns(&mut self, [matrices, rows, columns]: [usize; 3]) -> Result<View> {
        Ok(transposed(&self.temporary(DType::F64, &[matrices, columns, rows])?))
    }

    /// Runs `body` for each `matrix`, `row` and `column` of a kernel's first operand, which is `x`.
    pub(super) fn for_each_entry(
        &mut self,
        x: &View,
        kernel: KernelBuilder,
        body: &str,
    ) -> Result<()> {
        let entry = "const Index column = i % columns, row = i / columns % rows, matrix = i / columns / rows;\n";
        self.for_each(x.layout.len(), kernel, &[entry, body].concat())
    }

    /// Gives `body` to a block for each `job`.
    pub(super) fn for_each_job(
        &mut self,
        jobs: usize,
        threads: usize,
        kernel: KernelBuilder,
        body: &str,
    ) -> Result<()> {
        let body = format!(
            "for (Index job = blockIdx.x; job < jobs; job += gridDim.x) {{\n{body}__syncthreads();\n}}\n"
        );
        self.launch(kernel.size("jobs", jobs), &body, [jobs, 1], threads)
    }
}
