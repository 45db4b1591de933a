//! The one form of all loops and branches: a body, and how its inputs and outputs span the steps.
//!
//! Each carry has a direction of its own. So a loop's gradient is again one loop, in which the values
//! run forwards and their cotangents backwards. No carry may depend, in any number of steps, on one of
//! the other direction that depends on it. The compiler puts such a loop into passes of one direction.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use luxel_lib_kernels::internal::{Primitive, Spec, Trips};
use rustc_hash::FxBuildHasher;

use super::call::Rule;
use super::graph::{Graph, ValueId};
use super::node::Op;
use super::recording::Recording;
use crate::{Result, Tensor};

/// Names a carry across transforms, so that the compiler can find the loops that both compute it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct CarryTag(u64);

impl CarryTag {
    pub fn fresh() -> Self {
        static TAGS: AtomicU64 = AtomicU64::new(0);
        Self(TAGS.fetch_add(1, Ordering::Relaxed)).derived("", 0)
    }

    /// The tag of what a transform adds for this carry.
    #[must_use]
    pub fn derived(self, role: &str, index: usize) -> Self {
        Self(FxBuildHasher.hash_one((self.0, role, index)))
    }
}

/// What an input of the body is at each step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Feed {
    /// The argument itself.
    Invariant,
    /// The argument's slice along its first axis.
    Stepped,
    /// The argument at first, and then an output of the step before, or of the step after.
    Carry { is_reversed: bool, tag: CarryTag },
}

/// What becomes of an output of the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Yield {
    /// It is the next value of the input at this position. The result is the last one.
    Carry(usize),
    Stacked,
    Summed,
}

/// A function as a graph that captures no traced tensor.
#[doc(hidden)]
pub struct Subgraph {
    pub graph: Graph,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
}

#[doc(hidden)]
impl Subgraph {
    /// Also gives the traced tensors that the recording captured, which become further inputs.
    pub fn lift(recording: &Recording) -> Result<(Self, Vec<Tensor>)> {
        let (mut graph, outputs) = Graph::new(recording, false)?;
        let (lifted, captures): (Vec<_>, Vec<_>) = graph.take_traced().into_iter().unzip();
        let own = recording.inputs().len();
        let subgraph = Self { graph, inputs: (0..own).chain(lifted).collect(), outputs };
        if captures.iter().all(|x| unbroadcast(x).is_none()) {
            return Ok((subgraph, captures));
        }
        // A broadcast bias would otherwise have its gradient added up at the full size.
        let sources: Vec<_> =
            captures.iter().map(|x| unbroadcast(x).unwrap_or(x).clone()).collect();
        let again = Recording::trace(&[recording.inputs(), &sources].concat(), |x| {
            let broadcast =
                x[own..].iter().zip(&captures).map(|(x, old)| x.broadcast_to(old.shape()));
            subgraph.run(&Vec::from_iter(x[..own].iter().cloned().chain(broadcast)))
        })?;
        Ok((Self::lift(&again)?.0, sources))
    }

    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.graph.run(self.inputs.iter().copied().zip(inputs.iter().cloned()), &self.outputs)
    }
}

fn unbroadcast(x: &Tensor) -> Option<&Tensor> {
    let node = x.node().filter(|node| matches!(node.op, Op::Primitive(Primitive::Broadcast(_))))?;
    Some(&node.inputs[0])
}

#[doc(hidden)]
impl Op {
    pub fn scan(&self) -> Option<&Arc<Scan>> {
        let Self::Call(call) = self else { return None };
        if let Rule::Scan(scan) = &call.rule { Some(scan) } else { None }
    }
}

/// With a condition, that is the first carry, and no input is stepped and no output stacked.
#[derive(Clone)]
#[doc(hidden)]
pub struct Scan {
    pub trips: Trips,
    /// Whether the steps are the members of a `vmap`. It then has no carry.
    pub is_over_members: bool,
    pub feeds: Vec<Feed>,
    pub yields: Vec<Yield>,
    pub body: Arc<Subgraph>,
}

#[doc(hidden)]
impl Scan {
    /// The function that users called for it.
    pub fn name(&self) -> &'static str {
        match self.trips {
            _ if self.is_over_members => "vmap",
            Trips::Fixed(_) => "scan",
            Trips::While(_) | Trips::Counted => "while_loop",
            Trips::AtMostOnce => "cond",
        }
    }

    pub fn result_specs(&self) -> Vec<Spec> {
        let result = |(kind, &id): (&Yield, &ValueId)| {
            let mut spec = self.body.graph.specs()[id].clone();
            if let (Yield::Stacked, Trips::Fixed(steps)) = (kind, self.trips) {
                spec.shape.insert(0, steps);
            }
            spec
        };
        self.yields.iter().zip(&self.body.outputs).map(result).collect()
    }

    /// Which of the body's inputs, and which results, depend on a flagged argument at any step.
    pub fn dependents(&self, arguments: &[bool]) -> [Vec<bool>; 2] {
        self.spread(arguments.iter().map(|&flag| flag.into()).collect())
            .map(|marks| marks.into_iter().map(|mark| mark != 0).collect())
    }

    /// Spreads sets of marks, as bits, from the arguments to all that depends on them at any step. Gives
    /// those of the body's inputs and of the results.
    pub fn spread(&self, inputs: Vec<u64>) -> [Vec<u64>; 2] {
        self.spread_marks(inputs, false)
    }

    /// The results that depend on a flagged argument. Unlike `dependents`, it tells an inner loop's results apart.
    pub fn dependent_results(&self, arguments: &[bool]) -> Vec<bool> {
        let [_, marks] =
            self.spread_marks(arguments.iter().map(|&flag| flag.into()).collect(), true);
        marks.into_iter().map(|mark| mark != 0).collect()
    }

    fn spread_marks(&self, mut inputs: Vec<u64>, is_exact: bool) -> [Vec<u64>; 2] {
        let Subgraph { graph, inputs: input_ids, outputs: output_ids } = &*self.body;
        let mut marks = vec![0; graph.specs().len()];
        loop {
            input_ids.iter().zip(&inputs).for_each(|(&id, &mark)| marks[id] = mark);
            for step in graph.steps() {
                let arguments = step.arguments.iter().map(|&id| marks[id]);
                if let Some(inner) = step.op.scan().filter(|_| is_exact) {
                    let [_, results] = inner.spread_marks(arguments.collect(), true);
                    marks[step.results.clone()].copy_from_slice(&results);
                } else {
                    let mark = arguments.fold(0, |all, mark| all | mark);
                    marks[step.results.clone()].fill(mark);
                }
            }
            let of_count = if self.trips.has_condition() { inputs[0] } else { 0 };
            let mut outputs: Vec<_> = output_ids.iter().map(|&id| marks[id] | of_count).collect();
            let mut has_grown = false;
            for (kind, output) in self.yields.iter().zip(&mut outputs) {
                if let Yield::Carry(input) = *kind {
                    *output |= inputs[input];
                    has_grown |= std::mem::replace(&mut inputs[input], *output) != *output;
                }
            }
            if !has_grown || is_exact && self.trips == Trips::AtMostOnce {
                return [inputs, outputs];
            }
        }
    }
}
