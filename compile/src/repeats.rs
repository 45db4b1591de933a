//! The rule for computing a value more than once: every copy has the same bits.
//!
//! Tiled loops and checkpoints compute values again to save memory. If two copies rounded
//! differently, a value would no longer equal its own maximum, and `sqrt(max - x)` could be NaN.
//! A caller can compare results too, so no consumer is safe and the rule has no exceptions.
//!
//! Most operations give the same bits for the same operands, whatever kernel runs them. A sum's
//! bits also depend on the order of its terms. So all copies of a sum carry one [`Repeat`], and:
//!
//! - they run on the same shape: all whole, or all in tiles of one batch (`tile`);
//! - no other work is merged into their kernels (`products`, `stack`);
//! - either all of them read panels or none does (`panels`);
//! - their operands have the same strides (`lower`).

use luxel_core::internal::{Primitive, Spec};
use rustc_hash::FxHashMap;

use crate::dataflow::{Arguments, Dataflow, Id, Node, Opcode, Tables};
use crate::scans::in_bodies;

/// Identifies a sum that is computed more than once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Repeat {
    OfValue(usize),
    /// All the sums of one form in the bodies of scans. Their values may differ.
    OfForm(usize),
}

impl Tables {
    pub fn new_repeat(&mut self) -> Repeat {
        self.repeats += 1;
        Repeat::OfValue(self.repeats)
    }
}

impl Node {
    /// Whether the result's bits can depend on the order in which a kernel combines elements.
    pub fn depends_on_order(&self) -> bool {
        use Primitive as P;
        self.spec.dtype.is_float()
            && self.primitive().is_some_and(|primitive| match primitive {
                P::Unary(_) | P::Binary(_) | P::Compare(_) | P::Select | P::Cast(_) => false,
                P::Reshape(_) | P::Broadcast(_) | P::Permute(_) | P::Flip(_) | P::Slice(_) => false,
                P::Assemble { .. } | P::Concat { .. } | P::Gather { .. } | P::Scatter { .. } => {
                    false
                }
                P::ArgMax { .. } | P::ArgSort { .. } | P::TopK { .. } | P::MaxPoolIndex(_) => false,
                P::Random { .. } => false,
                P::Reduce { .. } | P::CumSum { .. } | P::ScatterAdd { .. } => true,
                P::MatMul { .. } | P::Conv(_) | P::ConvInputGradient { .. } => true,
                P::ConvWeightGradient(_) | P::SumPool(_) | P::SumUnpool { .. } => true,
                P::Lu { .. }
                | P::Cholesky { .. }
                | P::Decompose(_)
                | P::Solve { .. }
                | P::Fft(_) => true,
            })
    }
}

/// Marks the sums that checkpoints repeat.
pub fn mark_checkpoint_repeats(mut graph: Dataflow, tables: &mut Tables) -> Dataflow {
    let is_fence = |node: &Node| matches!(node.op, Opcode::Fence(_));
    if graph.with_bodies().flat_map(|graph| &graph.nodes).any(is_fence) {
        tables.marks_bodies = true;
        graph = mark_bodies(graph, &mut FxHashMap::default());
        mark_equal_values(&mut graph, tables);
    }
    graph
}

/// A checkpoint in a body, or around it, has its copies in different loops. So all sums of one form there
/// are treated as copies of each other.
fn mark_bodies(graph: Dataflow, forms: &mut FxHashMap<(Opcode, Vec<Spec>), usize>) -> Dataflow {
    in_bodies(graph, &mut |body, _| {
        let mut body = mark_bodies(body, forms);
        for id in 0..body.nodes.len() {
            if body[id].depends_on_order() {
                let specs = body[id].arguments.iter().map(|&x| body[x].spec.clone()).collect();
                let next = forms.len();
                let form = *forms.entry((body[id].op.clone(), specs)).or_insert(next);
                body.nodes[id].repeat = Some(Repeat::OfForm(form));
            }
        }
        body
    })
}

/// Marks the sums that would be merged if there were no fences.
fn mark_equal_values(graph: &mut Dataflow, tables: &mut Tables) {
    let (mut unfenced, uses) = (Dataflow::default(), graph.uses());
    let mut values = vec![0; graph.nodes.len()];
    let mut copies = FxHashMap::<Id, Vec<Id>>::default();
    for (id, node) in graph.nodes.iter().enumerate().filter(|&(id, _)| uses[id] > 0) {
        let arguments: Arguments = node.arguments.iter().map(|&x| values[x]).collect();
        values[id] = match &node.op {
            Opcode::Fence(_) => arguments[0],
            Opcode::Primitive(primitive) => {
                unfenced.apply(primitive.clone(), &arguments, node.spec.clone())
            }
            _ => unfenced.copy(node, &arguments),
        };
        if node.depends_on_order() {
            copies.entry(values[id]).or_default().push(id);
        }
    }
    for copies in copies.values().filter(|copies| copies.len() > 1) {
        let repeat = Some(tables.new_repeat());
        copies.iter().for_each(|&id| graph.nodes[id].repeat = repeat);
    }
}

/// Whether all copies of each repeated sum have the same property.
pub fn copies_agree<T: PartialEq>(graph: &Dataflow, property: impl Fn(Id) -> T) -> bool {
    let mut firsts = FxHashMap::default();
    let mut copies = graph.nodes.iter().enumerate().filter_map(|(id, x)| Some((id, x.repeat?)));
    copies.all(|(id, repeat)| *firsts.entry(repeat).or_insert_with(|| property(id)) == property(id))
}
