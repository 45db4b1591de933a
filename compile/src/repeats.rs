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
//! - a scatter becomes a sparse product only where that has its bits (`sparse`);
//! - their operands have the same strides (`lower`).

use luxel_core::internal::{Primitive, Spec, Trips};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dataflow::{Arguments, Dataflow, Id, Node, Opcode, Tables};
use crate::scans::{BodyNode, ScanGraph, in_bodies, sums_with_copies};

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

/// A sum's operation and the specs of its operands.
pub type Form = (Opcode, Vec<Spec>);

pub fn form(graph: &Dataflow, id: Id) -> Option<Form> {
    let specs = || graph[id].arguments.iter().map(|&x| graph[x].spec.clone()).collect();
    graph[id].depends_on_order().then(|| (graph[id].op.clone(), specs()))
}

/// Marks the sums that a checkpoint repeats, or the derivative of a loop or a branch.
pub fn mark_repeats(graph: Dataflow, tables: &mut Tables) -> Dataflow {
    let is_fence = |node: &Node| matches!(node.op, Opcode::Fence(_));
    let has_checkpoint = graph.with_bodies().flat_map(|graph| &graph.nodes).any(is_fence);
    let mut forms = Forms { has_checkpoint, copies: sums_with_copies(&graph), ..Forms::default() };
    forms.survey(&graph, 0);
    let mut graph = if forms.repeated.is_empty() { graph } else { forms.mark(graph, 0) };
    if has_checkpoint {
        mark_equal_values(&mut graph, tables);
    }
    graph
}

/// Checkpoints reshape the loops that they run again, so those copies cannot all be told by their values. In
/// bodies that may run again, all sums of one form are therefore treated as copies of each other.
#[derive(Default)]
struct Forms {
    /// A checkpoint in a body, or around it, may have its copies in any loops.
    has_checkpoint: bool,
    /// The sums that can be told to have a copy.
    copies: FxHashSet<BodyNode>,
    /// The forms in the bodies so far, each with the count of scans around its own.
    seen: FxHashSet<(Form, usize)>,
    repeated: FxHashMap<Form, usize>,
}

impl Forms {
    fn may_run_again(&self, scan: &ScanGraph, depth: usize) -> bool {
        self.has_checkpoint || depth > 0 || scan.trips == Trips::AtMostOnce
    }

    fn add(&mut self, form: Form) {
        let number = self.repeated.len();
        self.repeated.entry(form).or_insert(number);
    }

    fn survey(&mut self, graph: &Dataflow, depth: usize) {
        for scan in graph.nodes.iter().filter_map(Node::scan) {
            let forms =
                || (0..scan.body.nodes.len()).filter_map(|id| Some((id, form(&scan.body, id)?)));
            for (id, form) in forms() {
                if self.copies.contains(&(scan.clone(), id)) {
                    self.add(form);
                }
            }
            if self.may_run_again(scan, depth) {
                for form in FxHashSet::from_iter(forms().map(|(_, form)| form)) {
                    let is_first = self.seen.insert((form.clone(), depth));
                    if !is_first || self.has_checkpoint {
                        self.add(form);
                    }
                }
            }
            self.survey(&scan.body, depth + 1);
        }
    }

    fn mark(&self, graph: Dataflow, depth: usize) -> Dataflow {
        in_bodies(graph, &mut |mut body, scan| {
            for id in 0..body.nodes.len() {
                if (self.may_run_again(scan, depth) || self.copies.contains(&(scan.clone(), id)))
                    && let Some(&number) = form(&body, id).and_then(|form| self.repeated.get(&form))
                {
                    body.nodes[id].repeat = Some(Repeat::OfForm(number));
                }
            }
            self.mark(body, depth + 1)
        })
    }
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

/// Whether all copies of each repeated sum have the same property. A scan stands for the sums in it.
pub fn copies_agree<T: PartialEq>(graph: &Dataflow, property: impl Fn(Id) -> T) -> bool {
    let mut firsts = FxHashMap::default();
    graph.nodes.iter().enumerate().all(|(id, node)| {
        let bodies = node.scan().into_iter().flat_map(|scan| scan.body.with_bodies());
        let nodes = bodies.flat_map(|body| &body.nodes).chain([node]);
        (nodes.filter_map(|node| node.repeat))
            .all(|repeat| *firsts.entry(repeat).or_insert_with(|| property(id)) == property(id))
    })
}
