//! Matrix products, and the biases that go inside them and inside convolutions.

use luxel_core::DType;

use super::Translation;
use crate::onnx::export::sizes::{Size, product};
use crate::onnx::export::writer::Value;

impl<'w> Translation<'w, '_> {
    pub(super) fn matmul(
        &self,
        pair: &[usize],
        transposed: [bool; 2],
        shape: &[Size],
    ) -> Value<'w> {
        let [a, b] = [0, 1].map(|side| self.whole(pair[side]));
        if shape.len() == 2 {
            let flags =
                ["transA", "transB"].into_iter().zip(transposed).filter(|(_, is_set)| *is_set);
            let gemm =
                flags.fold(self.writer.node("Gemm", &[a, b]), |node, (flag, _)| node.int(flag, 1));
            return gemm.shaped(shape.to_vec());
        }
        let [a, b] = [(a, transposed[0]), (b, transposed[1])]
            .map(|(x, flag)| if flag { x.transpose() } else { x });
        batched_product(a, b)
    }

    /// The sum of two nodes, if the first is a product that only it reads, and the second varies only by channel.
    pub(super) fn with_bias(&self, id: usize, bias: usize) -> Option<Value<'w>> {
        let operators = ["Gemm", "Conv", "ConvTranspose"];
        let source = self.sole_source(id)?;
        let (result, bias) = (self.compact(id), self.typed(bias));
        let unbiased = result.before_reshape();
        let mut node = unbiased.producer(&operators).filter(|node| node.inputs.len() == 2)?;
        let is_product =
            unbiased.shape() == source.shape && result.shape() == self.graph.nodes[id].shape;

        // A reshape keeps the channels if it keeps their number and their stride.
        let channels = [unbiased.len(1)];
        let (lens, shape) = (bias.shape(), result.shape());
        let axes_after = lens.iter().rev().position(|len| *len == channels[0])?;
        let (axis, after) = shape[shape.len().checked_sub(axes_after + 1)?..].split_first()?;
        let is_by_channel = product(&lens) == channels[0]
            && *axis == channels[0]
            && product(after) == product(&unbiased.shape()[2..]);
        node.inputs.push(Some(bias).filter(|_| is_product && is_by_channel)?.reshape(&channels));
        Some(node.shaped(unbiased.shape()).reshape(&shape))
    }
}

/// Multiplies the last two axes. The others broadcast.
pub fn batched_product<'w>(a: Value<'w>, b: Value<'w>) -> Value<'w> {
    let last = a.rank() - 1;
    let batch =
        (0..last - 1).map(|axis| if a.len(axis) == Size::ONE { b.len(axis) } else { a.len(axis) });
    let shape: Vec<_> = batch.chain([a.len(last - 1), b.len(last)]).collect();
    if a.dtype() != DType::F64 {
        return a.writer.node("MatMul", &[a, b]).shaped(shape);
    }
    // ONNX Runtime's optimiser would round a factor beside a `MatMul` to `f32`.
    a.writer.node("Einsum", &[a, b]).text("equation", "...ik,...kj->...ij").shaped(shape)
}
