//! Turns a sum of thin products into one product, as a weight's gradient over time steps is.

use luxel_core::internal::Primitive;

use crate::graph::{Arguments, Graph, Id, Node};

/// Fewer products than this save too little to pay for copying their factors.
const MIN_PRODUCTS: usize = 4;

pub fn stack_products(old: &Graph) -> Graph {
    let (mut graph, uses, mut ids) = (Graph::default(), old.uses(), vec![0; old.nodes.len()]);
    let live = || old.nodes.iter().enumerate().filter(|&(id, _)| uses[id] > 0);
    let mut is_addend = vec![false; old.nodes.len()];
    for (_, sum) in live().filter(|(_, node)| node.is_addition()) {
        sum.arguments.iter().for_each(|&x| is_addend[x] = uses[x] == 1);
    }
    for (id, node) in live() {
        let terms = if node.is_addition() && !is_addend[id] {
            terms(old, &is_addend, id)
        } else {
            Vec::new()
        };
        let (thin, others): (Vec<_>, Vec<_>) =
            terms.into_iter().partition(|&x| is_addend[x] && is_thin(old, &old[x]));
        ids[id] = if thin.len() < MIN_PRODUCTS {
            graph.copy(node, &node.arguments.iter().map(|&x| ids[x]).collect::<Arguments>())
        } else {
            let factors = [0, 1].map(|side| {
                stacked(&mut graph, thin.iter().map(|&x| ids[old[x].arguments[side]]).collect())
            });
            let product = graph.copy(&old[thin[0]], &factors);
            others.iter().fold(product, |sum, &x| graph.copy(node, &[sum, ids[x]]))
        };
    }
    graph.outputs = old.outputs.iter().map(|&id| ids[id]).collect();
    graph
}

/// The leaves of a tree of additions.
fn terms(graph: &Graph, is_addend: &[bool], root: Id) -> Vec<Id> {
    let (mut pending, mut terms) = (graph[root].arguments.to_vec(), Vec::new());
    while let Some(id) = pending.pop() {
        if is_addend[id] && graph[id].is_addition() {
            pending.extend(&graph[id].arguments)
        } else {
            terms.push(id)
        }
    }
    terms
}

/// Whether a node is aᵀb, and its factors are smaller than it.
fn is_thin(graph: &Graph, node: &Node) -> bool {
    matches!(node.primitive(), Some(Primitive::MatMul { transposed: [true, false] }))
        && node.shape().len() == 2
        && node.arguments.iter().map(|&x| graph[x].len()).sum::<usize>() < node.len()
}

fn stacked(graph: &mut Graph, parts: Vec<Id>) -> Id {
    let rows = parts.iter().map(|&part| graph[part].shape()[0]).sum();
    let spec = graph.spec_with(parts[0], &[rows, graph[parts[0]].shape()[1]]);
    graph.apply(Primitive::Concat { axis: 0 }, &parts, spec)
}
