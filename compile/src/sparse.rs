//! Fuses a gather of rows, their scaling and their scatter into one sparse product.

use luxel_core::internal::{Binary, Primitive};

use crate::dataflow::{Arguments, Dataflow, Id, Node, Opcode};
use crate::products::Place;
use crate::scans::in_bodies;

/// Narrower rows are fused only on the CPU, and only if there are many.
const MIN_WIDTH: usize = 4;

/// So few entries are scattered within a tile or a loop's one kernel, which a sparse product would interrupt.
const FEW_ENTRIES: usize = 256;

/// The operands of a sparse product. All but `x` have the shape of the gathered rows.
struct Operands {
    x: Id,
    sources: Id,
    targets: Id,
    weights: Option<Id>,
}

pub fn fuse_sparse_products(graph: Dataflow, place: Place) -> Dataflow {
    let is_wide = |node: &Node| node.shape()[1] >= MIN_WIDTH;
    match place {
        // Here the two forms round differently, so the copies of a repeated sum must not mix them.
        Place::Gpu => fuse(graph, |node, entries| {
            is_wide(node) && node.repeat.is_none() && entries > FEW_ENTRIES
        }),
        Place::Cpu | Place::Tile => {
            fuse(fuse_in_loops(graph), |node, entries| is_wide(node) || entries > FEW_ENTRIES)
        }
    }
}

fn fuse_in_loops(graph: Dataflow) -> Dataflow {
    in_bodies(graph, &mut |body, _| fuse(fuse_in_loops(body), |_, entries| entries > FEW_ENTRIES))
}

/// `pays` is given a scatter and its count of entries.
fn fuse(old: Dataflow, pays: impl Fn(&Node, usize) -> bool) -> Dataflow {
    let fused = |id| operands(&old, id).filter(|x| pays(&old[id], old[x.sources].shape()[0]));
    if (0..old.nodes.len()).all(|id| fused(id).is_none()) {
        return old;
    }
    let (mut graph, uses) = (Dataflow::default(), old.uses());
    let mut ids = vec![0; old.nodes.len()];
    for (id, node) in old.nodes.iter().enumerate().filter(|&(id, _)| uses[id] > 0) {
        ids[id] = if let Some(Operands { x, sources, targets, weights }) = fused(id) {
            let [sources, targets] = [sources, targets].map(|x| column(&mut graph, ids[x]));
            let weights = match weights {
                Some(weights) => column(&mut graph, ids[weights]),
                None => graph.fill(1.0, old.spec_with(x, graph[sources].shape())),
            };
            let arguments = [ids[x], sources, targets, weights];
            graph.push(Opcode::SparseProduct, &arguments, node.spec.clone())
        } else {
            let arguments: Arguments = node.arguments.iter().map(|&x| ids[x]).collect();
            graph.copy(node, &arguments)
        };
    }
    graph.outputs = old.outputs.iter().map(|&id| ids[id]).collect();
    graph
}

fn operands(graph: &Dataflow, id: Id) -> Option<Operands> {
    let node = &graph[id];
    let is_candidate = matches!(node.primitive(), Some(Primitive::ScatterAdd { axis: 0, .. }))
        && node.shape().len() == 2
        && node.spec.dtype.is_float();
    if !is_candidate {
        return None;
    }
    let [terms, targets] = [node.arguments[0], node.arguments[1]];
    let with = |rows: Id, weights: Option<Id>| {
        let Primitive::Gather { axis: 0, .. } = graph[rows].primitive()? else { return None };
        let [x, sources] = [graph[rows].arguments[0], graph[rows].arguments[1]];
        let mut columns = [sources, targets].into_iter().chain(weights);
        let fits = columns.all(|id| is_constant_in_rows(graph, id));
        fits.then_some(Operands { x, sources, targets, weights })
    };
    match (graph[terms].primitive()?, &graph[terms].arguments[..]) {
        (Primitive::Binary(Binary::Mul), &[a, b]) => with(a, Some(b)).or_else(|| with(b, Some(a))),
        _ => with(terms, None),
    }
}

fn is_constant_in_rows(graph: &Dataflow, id: Id) -> bool {
    let node = &graph[graph.unfenced(id)];
    node.is_fill()
        || node.shape()[1] == 1
        || node.is_broadcast() && matches!(graph[node.arguments[0]].shape(), [] | [.., 1])
}

/// The first column of a matrix that is constant in each row.
fn column(graph: &mut Dataflow, id: Id) -> Id {
    let (id, shape) = (graph.unfenced(id), [graph[id].shape()[0], 1]);
    match graph[id].op {
        _ if graph[id].shape() == shape => id,
        Opcode::Fill(bits) => graph.fill(f64::from_bits(bits), graph.spec_with(id, &shape)),
        _ => graph.broadcast(graph[id].arguments[0], &shape),
    }
}
