//! Packs a large weight into panels once, where many steps each multiply a few rows by it.
//!
//! Packing it for one such product would take as long as the arithmetic, and reading it where it lies
//! is slower than reading panels.
//!
//! A value may be computed again in another loop's body, and [must have the same bits](crate::repeats)
//! there. So the choice is made for all products of one size together: once for the function's tiles, and
//! once for the rest. No value has copies in both.

use luxel_core::DType;
use luxel_core::internal::tuning::{LONG_DEPTH, WIDE_SIDE};
use luxel_core::internal::{Binary, Primitive, Processor, Trips};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dataflow::{Arguments, Dataflow, Id, Node, Opcode};
use crate::products::{Place, is_small_product, product_size};
use crate::scans::{ScanGraph, hoist_invariants, in_bodies, movable};
use crate::tile::TiledLoop;

/// Fewer products would not repay the packing.
const MIN_PRODUCTS: usize = 16;

/// More rows can afford to pack the weight for themselves.
const MAX_ROWS: usize = 128;

/// The kernel of a small product, or of a tile's, is as fast on more rows or on a smaller weight.
const MAX_SMALL_ROWS: usize = 16;
const MIN_SMALL_BYTES: usize = 256 << 10;

/// A function has no panels if those of its reused weights would take more memory than this.
const MAX_BYTES: usize = 128 << 20;

/// A product's rows, columns and terms, and its type.
type Size = ([usize; 3], DType);

/// A loop's weights are packed in its body, and `hoist` then moves that out. Each tile packs its own.
pub fn pack_reused_weights(graph: Dataflow, loops: &mut [TiledLoop]) -> Dataflow {
    if !Processor::detect().reads_panels {
        return graph;
    }
    let in_tiles = Reuse::of(loops.iter().flat_map(|x| &x.bodies), Place::Tile);
    let whole = Reuse::of([&graph], Place::Cpu);
    if in_tiles.bytes.saturating_add(whole.bytes) > MAX_BYTES {
        return graph;
    }
    if !in_tiles.sizes.is_empty() {
        for body in loops.iter_mut().flat_map(|x| &mut x.bodies) {
            *body = hoist_invariants(with_panels(body, &in_tiles.sizes, Place::Tile));
        }
    }
    if whole.sizes.is_empty() { graph } else { with_panels(&graph, &whole.sizes, Place::Cpu) }
}

/// A product's size and which of its factors are transposed, if it could read panels.
fn as_candidate(graph: &Dataflow, node: &Node, place: Place) -> Option<(Size, [bool; 2])> {
    let (Opcode::Primitive(Primitive::MatMul { transposed })
    | Opcode::Biased(Primitive::MatMul { transposed })) = node.op
    else {
        return None;
    };
    let (size @ [m, n, k], dtype) = (product_size(graph, node)?, node.spec.dtype);
    let gains = match is_small_product(graph, node, place) {
        true => m <= MAX_SMALL_ROWS && n.saturating_mul(k) >= MIN_SMALL_BYTES / dtype.size(),
        false => m <= MAX_ROWS,
    };
    (gains && n >= WIDE_SIDE && k <= LONG_DEPTH && dtype.is_float())
        .then_some(((size, dtype), transposed))
}

fn live_nodes(graph: &Dataflow) -> impl Iterator<Item = (Id, &Node)> {
    let uses = graph.uses();
    graph.nodes.iter().enumerate().filter(move |&(id, _)| uses[id] > 0)
}

/// The sizes of the products that share a weight with enough others, and the bytes of those weights.
#[derive(Default)]
struct Reuse {
    sizes: FxHashSet<Size>,
    bytes: usize,
}

impl Reuse {
    fn of<'a>(graphs: impl IntoIterator<Item = &'a Dataflow>, place: Place) -> Self {
        let mut reuse = Self::default();
        for graph in graphs {
            reuse.survey(graph, &vec![1; graph.nodes.len()], place);
        }
        reuse
    }

    /// `runs` tells, for each node, how many runs of this graph can share one copy of it.
    fn survey(&mut self, graph: &Dataflow, runs: &[usize], place: Place) {
        let mut products = FxHashMap::<(Id, bool), Vec<Size>>::default();
        for (_, node) in live_nodes(graph) {
            if let Some(scan) = node.scan() {
                let arguments = Vec::from_iter(node.arguments.iter().map(|&x| runs[x]));
                self.survey(&scan.body, &runs_in_body(scan, &arguments), place);
            } else if let Some((size, [_, is_transposed])) = as_candidate(graph, node, place) {
                let weight = graph.unfenced(node.arguments[1]);
                products.entry((weight, is_transposed)).or_default().push(size);
            }
        }
        for ((weight, _), sizes) in products {
            // Outside a loop, all tiles read one copy of a weight, which is better than panels for each.
            let may_pack = place != Place::Tile || runs[weight] > 1;
            if may_pack && sizes.len().saturating_mul(runs[weight]) >= MIN_PRODUCTS {
                let width = |&([rows, ..], _): &Size| Processor::detect().panel_bytes(rows);
                let copies = FxHashSet::from_iter(sizes.iter().map(width)).len();
                let bytes = graph[weight].len().saturating_mul(graph[weight].spec.dtype.size());
                self.bytes = self.bytes.saturating_add(bytes.saturating_mul(copies));
                self.sizes.extend(sizes);
            }
        }
    }
}

/// The `runs` of a body's nodes, from those of its loop's arguments.
fn runs_in_body(scan: &ScanGraph, arguments: &[usize]) -> Vec<usize> {
    let steps = match scan.trips {
        Trips::Fixed(steps) => steps,
        Trips::While(_) | Trips::Counted => MIN_PRODUCTS,
        Trips::AtMostOnce => return vec![1; scan.body.nodes.len()],
    };
    let mut runs = Vec::with_capacity(scan.body.nodes.len());
    for (node, is_movable) in scan.body.nodes.iter().zip(movable(scan)) {
        runs.push(match node.op {
            _ if !is_movable => 1,
            Opcode::Input(index) => steps.saturating_mul(arguments[index]),
            _ => node.arguments.iter().map(|&x| runs[x]).min().unwrap_or(steps),
        });
    }
    runs
}

fn with_panels(old: &Dataflow, sizes: &FxHashSet<Size>, place: Place) -> Dataflow {
    let (mut graph, mut ids) = (Dataflow::default(), vec![0; old.nodes.len()]);
    for (id, node) in live_nodes(old) {
        let mut arguments: Arguments = node.arguments.iter().map(|&x| ids[x]).collect();
        ids[id] = match as_candidate(old, node, place).filter(|(size, _)| sizes.contains(size)) {
            Some((([rows, columns, depth], dtype), transposed)) => {
                arguments[1] = graph.unfenced(arguments[1]);
                for side in [0, 1].into_iter().filter(|&side| transposed[side]) {
                    arguments[side] = graph.permute(arguments[side], &[1, 0]);
                }
                let width = Processor::detect().panel_bytes(rows) / dtype.size();
                let spec = graph.spec_with(arguments[1], &[columns.div_ceil(width), depth, width]);
                arguments[1] = graph.push(Opcode::Panels, &[arguments[1]], spec);
                // A small product may have any addend, but this kernel takes one for each column.
                let addend = (is_small_product(old, node, place) && arguments.len() > 2)
                    .then(|| arguments.remove(2));
                let product = graph.push(Opcode::PanelProduct, &arguments, node.spec.clone());
                let add = Primitive::Binary(Binary::Add);
                addend.map_or(product, |x| graph.apply(add, &[product, x], node.spec.clone()))
            }
            None => graph.copy(node, &arguments),
        };
    }
    graph.outputs = old.outputs.iter().map(|&id| ids[id]).collect();
    in_bodies(graph, &mut |body, _| with_panels(&body, sizes, place))
}
