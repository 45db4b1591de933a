//! Packs a large weight into panels once, where many steps each multiply a few rows by it.
//!
//! Packing it for one such product would take as long as the arithmetic, and reading it where it lies
//! is slower than reading panels.

use std::ops::RangeInclusive;

use luxel_core::internal::tuning::{LONG_DEPTH, WIDE_SIDE};
use luxel_core::internal::{Primitive, Processor, Trips};
use rustc_hash::FxHashMap;

use crate::dataflow::{Arguments, Dataflow, Id, Node, Opcode};
use crate::products::{Place, is_small_product, product_size};
use crate::scans::{ScanGraph, in_bodies, movable};

/// Fewer products would not repay the packing.
const MIN_PRODUCTS: usize = 16;

/// One row only streams the weight, and many rows can afford to pack it for themselves.
const ROWS: RangeInclusive<usize> = 2..=128;

/// A function, or a loop's body, has no panels if they would take more memory than this.
const MAX_BYTES: usize = 64 << 20;

/// A product's right operand, and whether that is transposed.
type Weight = (Id, bool);

/// A loop's weights are packed in its body, and `hoist` then moves that out.
pub fn pack_reused_weights(graph: Dataflow) -> Dataflow {
    in_bodies(with_panels(graph, &[]), &mut pack_in_body)
}

fn pack_in_body(body: Dataflow, scan: &ScanGraph) -> Dataflow {
    let is_long = match scan.trips {
        Trips::Fixed(steps) => steps >= MIN_PRODUCTS,
        Trips::While(_) | Trips::Counted => true,
        Trips::AtMostOnce => false,
    };
    let serves_many_steps = if is_long { movable(scan) } else { Vec::new() };
    in_bodies(with_panels(body, &serves_many_steps), &mut pack_in_body)
}

/// Which factors are transposed, if the node is a product that could read panels.
fn as_candidate(graph: &Dataflow, node: &Node) -> Option<[bool; 2]> {
    let (Opcode::Primitive(Primitive::MatMul { transposed })
    | Opcode::Biased(Primitive::MatMul { transposed })) = node.op
    else {
        return None;
    };
    let [m, n, k] = product_size(graph, node)?;
    // The copies of a repeated sum must all run on one kernel.
    let is_free = node.repeat.is_none() && !is_small_product(graph, node, Place::Cpu);
    let fits = ROWS.contains(&m) && n >= WIDE_SIDE && k <= LONG_DEPTH;
    (node.spec.dtype.is_float() && is_free && fits).then_some(transposed)
}

fn with_panels(old: Dataflow, serves_many_steps: &[bool]) -> Dataflow {
    let uses = old.uses();
    let live = || old.nodes.iter().enumerate().filter(|&(id, _)| uses[id] > 0);
    let mut products = FxHashMap::<Weight, usize>::default();
    for (_, node) in live() {
        if let Some([_, is_transposed]) = as_candidate(&old, node) {
            *products.entry((node.arguments[1], is_transposed)).or_default() += 1;
        }
    }
    products.retain(|&(weight, _), &mut count| {
        count >= MIN_PRODUCTS || serves_many_steps.get(weight) == Some(&true)
    });
    let bytes =
        |&(weight, _): &Weight| old[weight].len().saturating_mul(old[weight].spec.dtype.size());
    let total = products.keys().map(bytes).fold(0, usize::saturating_add);
    let Some(panel_bytes) =
        Processor::detect().panel_bytes.filter(|_| (1..=MAX_BYTES).contains(&total))
    else {
        return old;
    };

    let (mut graph, mut ids) = (Dataflow::default(), vec![0; old.nodes.len()]);
    for (id, node) in live() {
        let mut arguments: Arguments = node.arguments.iter().map(|&x| ids[x]).collect();
        ids[id] = match as_candidate(&old, node) {
            Some(transposed) if products.contains_key(&(node.arguments[1], transposed[1])) => {
                for side in [0, 1].into_iter().filter(|&side| transposed[side]) {
                    arguments[side] = graph.permute(arguments[side], &[1, 0]);
                }
                arguments[1] = graph.panels(arguments[1], panel_bytes / node.spec.dtype.size());
                graph.push(Opcode::PanelProduct, &arguments, node.spec.clone())
            }
            _ => graph.copy(node, &arguments),
        };
    }
    graph.outputs = old.outputs.iter().map(|&id| ids[id]).collect();
    graph
}

impl Dataflow {
    fn panels(&mut self, matrix: Id, width: usize) -> Id {
        let [depth, columns] = [0, 1].map(|axis| self[matrix].shape()[axis]);
        let spec = self.spec_with(matrix, &[columns.div_ceil(width), depth, width]);
        self.push(Opcode::Panels, &[matrix], spec)
    }
}
