//! What a batch would ask of its tiles, in arithmetic and in cache.

use luxel_core::internal::Primitive;
use luxel_core::internal::tuning::MAX_LANES;
use rustc_hash::FxHashSet;

use super::follow::{Batch, Class};
use crate::graph::{Graph, Id, Node};

/// A convolution arranges its weight in each call, and a pooling lists its windows. These many
/// multiply-adds, for each element of those, take a few times as long.
const WORK_FOR_WEIGHT: usize = 256;
const WORK_FOR_WINDOW: usize = 1024;

#[derive(Default)]
pub struct Load {
    /// The multiply-adds, and those if each product's columns filled whole vectors.
    pub products: usize,
    pub padded_products: usize,
    /// The elements of all values.
    pub elements: usize,
    /// The bytes of all weights, or of the largest sum.
    pub weight_bytes: usize,
    /// For one row, the bytes in use at once. A backward pass keeps about one value for each product.
    pub row_bytes: usize,
    pub widest_row_bytes: usize,
    /// How often a row uses each weight that it reads: once for each of its pixels, tokens or tangents.
    pub reuse: usize,
    pub has_convolution: bool,
    /// The multiply-adds that pay for what each tile prepares again.
    pub least_work: usize,
}

impl Load {
    pub fn of(graph: &Graph, batch: &Batch) -> Self {
        let (mut load, mut weights) =
            (Self { widest_row_bytes: 1, ..Self::default() }, FxHashSet::default());
        let (mut largest_sum, mut with_weights, mut weights_read) = (0, 0_usize, 0);
        for (id, (node, class)) in graph.nodes.iter().zip(&batch.classes).enumerate() {
            let row_bytes = bytes(node) / batch.rows;
            match class {
                Class::Rows(_) => load.widest_row_bytes = load.widest_row_bytes.max(row_bytes),
                Class::Summed(_) => largest_sum = largest_sum.max(bytes(node)),
                _ => continue,
            }
            load.elements = load.elements.saturating_add(node.len());
            load.least_work = load.least_work.saturating_add(least_work(graph, node));
            let Some([products, padded]) = multiply_adds(graph, node) else { continue };
            load.products = load.products.saturating_add(products);
            load.padded_products = load.padded_products.saturating_add(padded);
            load.has_convolution |= !matches!(node.primitive(), Some(Primitive::MatMul { .. }));
            if class.row_axis().is_some() {
                load.row_bytes += row_bytes;
                if let Some(weight) = weight(graph, batch, id) {
                    with_weights = with_weights.saturating_add(products);
                    weights_read += graph[weight].len();
                    load.weight_bytes +=
                        if weights.insert(weight) { bytes(&graph[weight]) } else { 0 };
                }
            }
        }
        load.weight_bytes = load.weight_bytes.max(largest_sum);
        load.row_bytes += 2 * load.widest_row_bytes;
        load.reuse = (with_weights / weights_read.max(1) / batch.rows).max(1);
        load
    }
}

fn bytes(node: &Node) -> usize {
    node.len() * node.spec.dtype.size()
}

fn multiply_adds(graph: &Graph, node: &Node) -> Option<[usize; 2]> {
    let argument = |index: usize| &graph[node.arguments[index]];
    let (y, weight) = match node.primitive()? {
        Primitive::MatMul { .. } => {
            let columns = *node.shape().last()?;
            return Some(
                [columns, columns.next_multiple_of(MAX_LANES)]
                    .map(|columns| argument(0).len().saturating_mul(columns)),
            );
        }
        Primitive::Conv(_) => (node, argument(1)),
        Primitive::ConvInputGradient { .. } => (argument(0), argument(1)),
        Primitive::ConvWeightGradient(_) => (argument(1), node),
        _ => return None,
    };
    Some([y.len().saturating_mul(weight.len() / weight.shape()[0].max(1)); 2])
}

fn least_work(graph: &Graph, node: &Node) -> usize {
    let argument = |index: usize| &graph[node.arguments[index]];
    let (window, pooled) = match node.primitive() {
        Some(Primitive::Conv(_) | Primitive::ConvInputGradient { .. }) => {
            return argument(1).len().saturating_mul(WORK_FOR_WEIGHT);
        }
        Some(Primitive::ConvWeightGradient(_)) => {
            return node.len().saturating_mul(WORK_FOR_WEIGHT);
        }
        Some(Primitive::MaxPoolIndex(window) | Primitive::SumPool(window)) => (window, node),
        Some(Primitive::SumUnpool { window, .. }) => (window, argument(0)),
        _ => return 0,
    };
    let lens = pooled.shape()[2..].iter().copied().chain(window.kernel());
    lens.fold(WORK_FOR_WINDOW, usize::saturating_mul)
}

/// The factor of a product that each tile reads whole.
fn weight(graph: &Graph, batch: &Batch, id: Id) -> Option<Id> {
    let sources = batch.flows(graph, id).sources(batch.classes[id].row_axis()?)?;
    Some(graph.unfenced(graph[id].arguments[sources.iter().position(Option::is_none)?]))
}
