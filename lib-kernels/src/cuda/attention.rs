//! Attention in blocks, with an online softmax (Dao, "FlashAttention-2", 2023).
//!
//! Each result has a launch of its own, in which a block owns some of its rows and computes their
//! scores again. No two blocks add to one element, so the order of every sum is fixed.

use super::kernel::KernelBuilder;
use super::work::{BLOCK_THREADS, View, Work};
use crate::backend::BlockedAttention;
use crate::error::Result;
use crate::ir::layout::Layout;

/// The threads along each side of a block of scores. Each takes 16 bytes of that side.
const SIDE_THREADS: usize = BLOCK_THREADS.isqrt();

/// The bytes of a result's row that one block computes. More blocks share a longer row.
const MAX_SPAN_BYTES: usize = 512;

/// Up to this width two blocks fit a multiprocessor's registers, so one computes while the other loads.
const MAX_PAIRED_WIDTH: usize = 64;

/// The result of a launch, as `attention.cu` names it.
#[derive(Clone, Copy, Debug)]
enum Pass {
    Output,
    QueryGradient,
    KeyGradient,
    ValueGradient,
}

/// The number of heads, the rows of each and the length of a row.
fn sizes(x: &View) -> [usize; 3] {
    let (leading, matrix) = x.shape().split_at(x.shape().len() - 2);
    [leading.iter().product(), matrix[0], matrix[1]]
}

impl Work {
    /// Writes the output, and each query's shift and factor as the CPU does.
    pub fn attend(
        &mut self,
        attention: &BlockedAttention,
        [y, statistics]: &[View; 2],
    ) -> Result<()> {
        let operands = self.attention_operands(attention)?;
        // This pass reads neither of the last two.
        self.attention_pass(attention, Pass::Output, &operands, [statistics, y, y], y)
    }

    /// From the two results of `attend`, and the gradient of the first.
    pub fn attend_backward(
        &mut self,
        attention: &BlockedAttention,
        [y, statistics, dy]: &[View; 3],
        gradients: &[View; 3],
    ) -> Result<()> {
        let operands = self.attention_operands(attention)?;
        let [y, statistics, dy] =
            [self.row_major(y)?, self.row_major(statistics)?, self.row_major(dy)?];
        // The weighted mean of the gradients of a query's weights is dy · y.
        let [heads, queries, outputs] = sizes(&y);
        let means = self.temporary(y.dtype, &[heads * queries, 1, 1])?;
        let as_matrices = |x: &View, [rows, columns]: [usize; 2]| {
            let shape = [heads * queries, rows, columns];
            x.with_layout(Layout::row_major(shape[..].into()).with_offset(x.layout.offset))
        };
        self.builtin_product(
            [&as_matrices(&dy, [1, outputs]), &as_matrices(&y, [outputs, 1])],
            &means,
        )?;

        let passes = [Pass::QueryGradient, Pass::KeyGradient, Pass::ValueGradient];
        passes.into_iter().zip(gradients).try_for_each(|(pass, out)| {
            self.attention_pass(attention, pass, &operands, [&statistics, &dy, &means], out)
        })
    }

    fn attention_operands(&mut self, attention: &BlockedAttention) -> Result<[View; 3]> {
        let [q, k, v] = attention.operands.map(|x| self.row_major(&View::of(x)));
        Ok([q?, k?, v?])
    }

    fn attention_pass(
        &mut self,
        attention: &BlockedAttention,
        pass: Pass,
        [q, k, v]: &[View; 3],
        [statistics, dy, means]: [&View; 3],
        out: &View,
    ) -> Result<()> {
        let ([heads, queries, width], [shared_heads, keys, outputs]) = (sizes(q), sizes(v));
        let [own_heads, own_rows, columns] = sizes(out);
        let span = columns.next_power_of_two().clamp(SIDE_THREADS, MAX_SPAN_BYTES / q.dtype.size());
        let tiles = own_rows.div_ceil(SIDE_THREADS * 16 / q.dtype.size());
        let jobs = tiles * own_heads * columns.div_ceil(span);

        let mut kernel = KernelBuilder::of(q.dtype)
            .named("attention")
            .launch_bounds(
                BLOCK_THREADS,
                if width.max(outputs) <= MAX_PAIRED_WIDTH { 2 } else { 1 },
            )
            .define("enum Pass { Output, QueryGradient, KeyGradient, ValueGradient };")
            .define(format_args!("constexpr Pass PASS = {pass:?};"))
            .define(format_args!(
                "constexpr int WIDTH = {width}, OUTPUTS = {outputs}, SPAN = {span};"
            ))
            .define(format_args!("constexpr int SIDE_THREADS = {SIDE_THREADS};"))
            .words("scale_bits", &[attention.scale.to_bits()])
            .size("is_causal", attention.is_causal.into())
            .size("queries", queries)
            .size("keys", keys)
            .size("group", heads / shared_heads)
            .size("own_heads", own_heads)
            .size("tiles", tiles)
            .size("jobs", jobs);
        let views = [q, k, v, statistics, dy, means, out];
        for (name, view) in
            ["q", "k", "v", "statistics", "dy", "means", "out"].into_iter().zip(views)
        {
            kernel = kernel.view(name, view);
        }
        if let Some(mask) = attention.broadcast_mask() {
            let (shape, strides) = (&mask.layout.shape, &mask.layout.strides);
            let leading = shape.len() - 2;
            // A list cannot be empty, so the heads get a first axis of length one.
            kernel = kernel
                .define("#define HAS_MASK")
                .view("mask", &View::of(&mask))
                .sizes("head_shape", &[&[1], &shape[..leading]].concat())
                .list("head_strides", [&[0], &strides[..leading]].concat())
                .list("mask_strides", strides[leading..].iter().copied());
        }
        let body = concat!(include_str!("kernels/pieces.cu"), include_str!("kernels/attention.cu"));
        self.launch(kernel, body, [jobs, 1], BLOCK_THREADS)
    }
}
