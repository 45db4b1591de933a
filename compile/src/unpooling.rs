//! Max pooling's gradient is mostly zeros. This moves a ReLU's mask and a bias's sum in front of the scatter
//! that makes it, where they meet only the pooled values.

use luxel_core::internal::{Binary, Primitive, Reduction, Shape};

use crate::dataflow::{Arguments, Dataflow, Id, Node, Opcode};

pub fn move_before_unpooling(old: Dataflow) -> Dataflow {
    if (0..old.nodes.len()).all(|id| Unpooling::find(&old, id).is_none()) {
        return old;
    }
    let (mut graph, uses) = (Dataflow::default(), old.uses());
    let mut ids = vec![0; old.nodes.len()];
    for (id, node) in old.nodes.iter().enumerate().filter(|&(id, _)| uses[id] > 0) {
        let arguments: Arguments = node.arguments.iter().map(|&x| ids[x]).collect();
        ids[id] = match rewrite(&mut graph, node, &arguments) {
            Some(result) => graph.reshape(result, node.shape()),
            None => graph.copy(node, &arguments),
        };
    }
    graph.outputs = old.outputs.iter().map(|&id| ids[id]).collect();
    graph
}

fn rewrite(graph: &mut Dataflow, node: &Node, arguments: &[Id]) -> Option<Id> {
    match (node.primitive().filter(|_| node.repeat.is_none())?, arguments) {
        (Primitive::Binary(Binary::Mul), &[a, b]) => {
            scale_first(graph, a, b).or_else(|| scale_first(graph, b, a))
        }
        (Primitive::Select, &[mask, zero, x]) if graph[zero].op == Opcode::Fill(0) => {
            let unpooling = Unpooling::find(graph, x)?;
            let [mask, zero] = [unpooling.pooled(graph, mask)?, unpooling.pooled(graph, zero)?];
            let spec = graph[zero].spec.clone();
            let masked = graph.apply(Primitive::Select, &[mask, zero, unpooling.values], spec);
            Some(unpooling.scatter(graph, masked))
        }
        (Primitive::Reduce { op: Reduction::Sum, axes }, &[x]) => sum_first(graph, x, axes),
        _ => None,
    }
}

/// The factor must be a choice among small constants, since another could turn the zeros into NaN.
fn scale_first(graph: &mut Dataflow, x: Id, factor: Id) -> Option<Id> {
    let is_small =
        |&x: &Id| matches!(graph[x].op, Opcode::Fill(bits) if f64::from_bits(bits).abs() <= 1.0);
    let is_mask = graph[factor].primitive() == Some(&Primitive::Select)
        && graph[factor].arguments[1..].iter().all(is_small);
    let unpooling = Unpooling::find(graph, x).filter(|_| is_mask)?;
    let factor = unpooling.pooled(graph, factor)?;
    let product = graph.binary(Binary::Mul, unpooling.values, factor);
    Some(unpooling.scatter(graph, product))
}

fn sum_first(graph: &mut Dataflow, x: Id, axes: &[usize]) -> Option<Id> {
    let Unpooling { values, .. } = Unpooling::find(graph, x)?;
    let mut shape = Shape::from_slice(graph[values].shape());
    let sums_planes = graph[x].shape().starts_with(&shape[..SPACE])
        && (SPACE..graph[x].shape().len()).all(|axis| axes.contains(&axis));
    let outer = axes.iter().copied().filter(|&axis| axis < SPACE);
    let axes: Shape = sums_planes.then(|| outer.chain([SPACE]).collect())?;
    axes.iter().for_each(|&axis| shape[axis] = 1);
    let spec = graph.spec_with(values, &shape);
    Some(graph.apply(Primitive::Reduce { op: Reduction::Sum, axes }, &[values], spec))
}

/// The last axis of `[batch, channels, positions]`.
const SPACE: usize = 2;

/// A scatter into at least twice as many elements.
struct Unpooling {
    scatter: Id,
    values: Id,
    index: Id,
}

impl Unpooling {
    /// The one that a node is, or is a reshape of.
    fn find(graph: &Dataflow, id: Id) -> Option<Self> {
        let is_reshape = matches!(graph[id].primitive(), Some(Primitive::Reshape(_)));
        let scatter = if is_reshape { graph[id].arguments[0] } else { id };
        let node = &graph[scatter];
        let Primitive::ScatterAdd { axis: SPACE, is_trusted: true, .. } = node.primitive()? else {
            return None;
        };
        let [values, index] = [node.arguments[0], node.arguments[1]];
        let suits = node.shape().len() == SPACE + 1
            && node.repeat.is_none()
            && 2 * graph[values].len() <= node.len();
        suits.then_some(Self { scatter, values, index })
    }

    /// The same scatter of other values.
    fn scatter(&self, graph: &mut Dataflow, values: Id) -> Id {
        graph.copy(&graph[self.scatter].clone(), &[values, self.index])
    }

    /// A mask's elements at the index, if they follow from values that were pooled anyway.
    fn pooled(&self, graph: &mut Dataflow, id: Id) -> Option<Id> {
        let node = graph[id].clone();
        let spec = graph.spec_with(id, graph[self.values].shape());
        match node.op {
            Opcode::Fill(bits) => Some(graph.fill(f64::from_bits(bits), spec)),
            Opcode::Primitive(op @ (Primitive::Compare(_) | Primitive::Select))
                if graph[id].is_pointwise()
                    && node.arguments[1..].iter().all(|&x| graph[x].is_fill()) =>
            {
                let arguments = node.arguments.iter().map(|&x| self.pooled(graph, x));
                let arguments = arguments.collect::<Option<Arguments>>()?;
                Some(graph.apply(op, &arguments, spec))
            }
            _ => {
                let planes = graph.reshape(id, &graph[self.scatter].spec.shape.clone());
                let gather = Primitive::Gather { axis: SPACE, is_trusted: true };
                graph.find(Opcode::Primitive(gather), &[planes, self.index], spec)
            }
        }
    }
}
