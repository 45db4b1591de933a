//! Value numbering across the bodies of loops, to find the sums that several of them compute.
//!
//! A backward pass computes a step's outputs again, and a forward pass that cannot be merged with the
//! value's loop repeats all of it. As in `merge`, carries with one tag and one first value are assumed equal.

use luxel_core::internal::{Binary, Feed, Primitive, Spec, Yield};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::ScanRef;
use crate::dataflow::{Dataflow, Id, Opcode};

/// A node of a loop's body.
pub type BodyNode = (ScanRef, Id);

type Number = usize;

#[derive(PartialEq, Eq, Hash)]
enum Value {
    Computed(Opcode, Vec<Number>, Spec),
    /// What a body reads of a loop's argument.
    Fed(Feed, Number),
    Last(Number),
    Stack(Number),
    Total(Number),
    /// The steps that a loop with this condition took.
    Count(Number),
}

#[derive(Default)]
struct Numbering {
    numbers: FxHashMap<Value, Number>,
    /// What each stack holds at a step.
    stacked: FxHashMap<Number, Number>,
    sums: FxHashMap<Number, Vec<BodyNode>>,
}

/// The sums in loops that compute the same value as another.
pub fn sums_with_copies(graph: &Dataflow) -> FxHashSet<BodyNode> {
    let mut numbering = Numbering::default();
    if graph.has_scans() {
        numbering.graph(graph, None);
    }
    numbering.sums.into_values().filter(|copies| copies.len() > 1).flatten().collect()
}

impl Numbering {
    fn number(&mut self, value: Value) -> Number {
        let next = self.numbers.len();
        *self.numbers.entry(value).or_insert(next)
    }

    /// Gives the outputs' numbers. A body comes with its loop and its inputs' numbers.
    fn graph(&mut self, graph: &Dataflow, within: Option<(&ScanRef, &[Number])>) -> Vec<Number> {
        let (uses, mut numbers) = (graph.uses(), vec![0; graph.nodes.len()]);
        let mut results = FxHashMap::<Id, Vec<Number>>::default();
        for (id, node) in graph.nodes.iter().enumerate().filter(|&(id, _)| uses[id] > 0) {
            let mut arguments = Vec::from_iter(node.arguments.iter().map(|&x| numbers[x]));
            match (&node.op, within) {
                (&Opcode::Input(index), Some((_, inputs))) => numbers[id] = inputs[index],
                (Opcode::Fence(_), _) => numbers[id] = arguments[0],
                (Opcode::Scan(scan), _) => _ = results.insert(id, self.scan(scan, &arguments)),
                (&Opcode::Result(index), _) if results.contains_key(&node.arguments[0]) => {
                    numbers[id] = results[&node.arguments[0]][index];
                }
                (op, _) => {
                    if let Opcode::Primitive(Primitive::Binary(Binary::Add | Binary::Mul)) = op {
                        arguments.sort_unstable();
                    }
                    numbers[id] =
                        self.number(Value::Computed(op.clone(), arguments, node.spec.clone()));
                    if let Some((scan, _)) = within.filter(|_| node.depends_on_order()) {
                        self.sums.entry(numbers[id]).or_default().push((scan.clone(), id));
                    }
                }
            }
        }
        graph.outputs.iter().map(|&id| numbers[id]).collect()
    }

    fn scan(&mut self, scan: &ScanRef, arguments: &[Number]) -> Vec<Number> {
        let input = |(&feed, &x): (&Feed, &Number)| match (feed, self.stacked.get(&x)) {
            (Feed::Invariant, _) => x,
            (Feed::Stepped, Some(&step)) => step,
            _ => self.number(Value::Fed(feed, x)),
        };
        let inputs = Vec::from_iter(scan.feeds.iter().zip(arguments).map(input));
        let outputs = self.graph(&scan.body, Some((scan, &inputs)));
        let result = |(&kind, y): (&Yield, Number)| match kind {
            Yield::Carry(input) => self.number(Value::Last(inputs[input])),
            Yield::Summed => self.number(Value::Total(y)),
            Yield::Stacked => {
                let stack = self.number(Value::Stack(y));
                self.stacked.insert(stack, y);
                stack
            }
        };
        let mut results = Vec::from_iter(scan.yields.iter().zip(outputs).map(result));
        results.extend(inputs.first().map(|&condition| self.number(Value::Count(condition))));
        results
    }
}
