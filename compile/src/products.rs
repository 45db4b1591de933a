//! Gives products their biases, and lays weights out for the small kernels.

use luxel_core::internal::tuning::{GRAIN_PRODUCTS, MAX_LANES, SHORT_AXIS};
use luxel_core::internal::{Binary, Primitive, Trips};

use crate::dataflow::{Arguments, Dataflow, Id, Node, Opcode};
use crate::repeats::Repeat;
use crate::scans::{ScanGraph, in_bodies};

/// Laying a weight out costs more than it saves on this many rows. They are counted for each use of
/// the weight, since a loop's products share one copy.
const FEW_ROWS: usize = 8;

/// Rows go along the vectors if padding the layers' widths would add more than this much work.
pub const MAX_PADDING: f64 = 4.0 / 3.0;

/// Where a graph runs, which decides its kernels.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Cpu,
    Tile,
    Gpu,
}

/// The rows, columns and terms of a product of two matrices.
pub fn product_size(graph: &Dataflow, node: &Node) -> Option<[usize; 3]> {
    let (Opcode::Primitive(primitive) | Opcode::Biased(primitive) | Opcode::Term(_, primitive)) =
        &node.op
    else {
        return None;
    };
    match (primitive, node.shape()) {
        (Primitive::MatMul { .. }, &[m, n]) => Some([m, n, graph[node.arguments[0]].len() / m]),
        _ => None,
    }
}

/// Whether a node is a product that gains nothing from threads and blocking.
pub fn is_small_product(graph: &Dataflow, node: &Node, place: Place) -> bool {
    product_size(graph, node).is_some_and(|[m, n, k]| {
        place == Place::Tile
            || place == Place::Cpu && (m * n).saturating_mul(k) < 2 * GRAIN_PRODUCTS
    })
}

impl Dataflow {
    /// A small product's right operand in the layout that its kernel reads, and whether that is
    /// transposed.
    pub fn packed(&mut self, b: Id, is_transposed: bool) -> (Id, bool) {
        let [depth, columns] =
            [0, 1].map(|axis| self[b].shape()[axis ^ usize::from(is_transposed)]);
        let suits_dots = columns < SHORT_AXIS && depth.is_multiple_of(MAX_LANES);
        let b = if is_transposed == suits_dots { b } else { self.permute(b, &[1, 0]) };
        (self.push(Opcode::Pack, &[b], self[b].spec.clone()), suits_dots)
    }
}

/// Like `prepare_products`, in the bodies of scans too.
pub fn prepare_all_products(graph: Dataflow, place: Place, is_reused: &[bool]) -> Dataflow {
    in_bodies(prepare_products(&graph, place, is_reused), &mut |body, scan| {
        let scan = ScanGraph {
            body: with_rows_along_vectors(body, place),
            feeds: scan.feeds.clone(),
            yields: Vec::new(),
            ..**scan
        };
        let is_reused =
            if scan.trips == Trips::AtMostOnce { Vec::new() } else { scan.invariants() };
        prepare_all_products(scan.body, place, &is_reused)
    })
}

/// Transposes a body's tall products if their few columns would leave the vectors partly empty. The
/// formulas between them follow that layout.
fn with_rows_along_vectors(old: Dataflow, place: Place) -> Dataflow {
    let is_tall = |node: &Node| {
        let is_layer =
            matches!(node.primitive(), Some(Primitive::MatMul { transposed: [false, _] }));
        is_layer
            && is_small_product(&old, node, place)
            && node.repeat.is_none()
            && node.shape()[0] >= MAX_LANES
    };
    let sizes = || {
        old.nodes.iter().filter(|node| is_tall(node)).filter_map(|node| product_size(&old, node))
    };
    // A product costs at least the storing of its result.
    let work = |[m, n, k]: [usize; 3]| (m * n.next_multiple_of(MAX_LANES) * (k + 1)) as f64;
    let transposed_work: f64 = sizes().map(|[m, n, k]| work([n, m, k])).sum();
    if sizes().map(work).sum::<f64>() <= MAX_PADDING * transposed_work {
        return old;
    }
    let (mut graph, mut ids) = (Dataflow::default(), Vec::with_capacity(old.nodes.len()));
    for node in &old.nodes {
        let arguments: Arguments = node.arguments.iter().map(|&x| ids[x]).collect();
        ids.push(match (node.primitive(), node.shape()) {
            (Some(Primitive::MatMul { transposed }), &[m, n]) if is_tall(node) => {
                let primitive = Primitive::MatMul { transposed: [!transposed[1], true] };
                let spec = graph.spec_with(arguments[0], &[n, m]);
                let product = graph.apply(primitive, &[arguments[1], arguments[0]], spec);
                graph.permute(product, &[1, 0])
            }
            _ => graph.rebuild(node, &arguments),
        });
    }
    graph.outputs = old.outputs.iter().map(|&id| ids[id]).collect();
    graph
}

/// `is_reused` flags the nodes that serve every step of a loop, if there are any.
pub fn prepare_products(old: &Dataflow, place: Place, is_reused: &[bool]) -> Dataflow {
    let (mut graph, uses, mut ids) = (Dataflow::default(), old.uses(), vec![0; old.nodes.len()]);
    for (id, node) in old.nodes.iter().enumerate().filter(|&(id, _)| uses[id] > 0) {
        let arguments: Arguments = node.arguments.iter().map(|&argument| ids[argument]).collect();
        ids[id] = match (node.primitive(), &node.arguments[..]) {
            (Some(&Primitive::MatMul { transposed }), &[_, _])
                if (place == Place::Cpu || is_reused.get(node.arguments[1]) == Some(&true))
                    && is_small_product(old, node, place) =>
            {
                // The copies of a repeated product must decide alike, whatever fences they have.
                let b = node.arguments[1];
                let b = if node.repeat.is_some() { old.unfenced(b) } else { b };
                let rows = node.shape()[0]
                    * if matches!(node.repeat, Some(Repeat::OfForm(_))) { 1 } else { uses[b] };
                if is_reused.get(b) == Some(&true) || is_worth_packing(&old[b], transposed[1], rows)
                {
                    let (b, is_transposed) = graph.packed(ids[b], transposed[1]);
                    let transposed = [transposed[0], is_transposed];
                    let op = Opcode::Primitive(Primitive::MatMul { transposed });
                    graph.copy(&Node { op, ..node.clone() }, &[arguments[0], b])
                } else {
                    graph.copy(node, &arguments)
                }
            }
            (Some(Primitive::Binary(Binary::Add)), &[y, bias] | &[bias, y])
                if takes_bias(old, &uses, y, bias, place) =>
            {
                with_bias(&mut graph, ids[y], ids[bias])
            }
            _ => graph.copy(node, &arguments),
        };
    }
    graph.outputs = old.outputs.iter().map(|&id| ids[id]).collect();
    graph
}

/// A constant is laid out once, but an argument in each call, and dots can read long rows as they lie.
fn is_worth_packing(weight: &Node, is_transposed: bool, rows: usize) -> bool {
    let depth = weight.shape()[1];
    let suits_dots = is_transposed && depth >= 4 * MAX_LANES && depth.is_multiple_of(MAX_LANES);
    match weight.op {
        Opcode::Constant(_) => true,
        Opcode::Input(_) => !suits_dots || rows > FEW_ROWS,
        _ => false,
    }
}

/// Whether `y` is a product, or a view of one, whose kernel can add `bias`.
fn takes_bias(graph: &Dataflow, uses: &[usize], y: Id, bias: Id, place: Place) -> bool {
    let view = graph[y]
        .primitive()
        .filter(|view| matches!(view, Primitive::Reshape(_) | Primitive::Permute(_)));
    let product = if view.is_some() { graph[y].arguments[0] } else { y };
    // Any other addend is computed by a formula, which can add the product as well.
    if !graph[bias].is_view()
        || uses[y] > 1
        || uses[product] > 1
        || graph[product].primitive().is_none()
        || graph[product].repeat.is_some()
    {
        return false;
    }
    // Large kernels take one bias for each channel.
    let (shape, source) = (graph[y].shape(), &graph[graph[bias].arguments[0]]);
    let runs_along = |from_end: usize| {
        let len = source.shape().iter().rev().nth(from_end);
        len == Some(&source.len())
            && len == graph[product].shape().get(1)
            && len == shape.iter().rev().nth(from_end)
    };
    is_small_product(graph, &graph[product], place)
        || graph[bias].is_broadcast()
            && match (graph[product].primitive(), view) {
                (Some(Primitive::Conv(_)), None) => runs_along(shape.len() - 2),
                (_, None | Some(Primitive::Reshape(_))) => {
                    product_size(graph, &graph[product]).is_some() && runs_along(0)
                }
                _ => false,
            }
}

fn with_bias(graph: &mut Dataflow, y: Id, bias: Id) -> Id {
    let Node { op: Opcode::Primitive(primitive), arguments, spec, .. } = graph[y].clone() else {
        unreachable!("it takes a bias")
    };
    let bias = match &primitive {
        Primitive::Reshape(_) => graph.reshape(bias, &graph[arguments[0]].spec.shape.clone()),
        // On two axes, a permutation is its own inverse.
        Primitive::Permute(axes) => graph.permute(bias, axes),
        _ => {
            return graph.push(
                Opcode::Biased(primitive),
                &[arguments[0], arguments[1], bias],
                spec,
            );
        }
    };
    let biased = with_bias(graph, arguments[0], bias);
    graph.apply(primitive, &[biased], spec)
}
