//! The walk over one scope's nodes, which every transform shares.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::call::results_of;
use super::node::{Op, Results, Role};
use super::scope::{Scope, ScopeKind};
use crate::error::Result;
use crate::internals::TensorInternals;
use crate::tensor::Tensor;
use crate::tree::Tree;

/// Positions among a recording's values. `None` stands for a tensor outside the scope: a constant.
type Slots = SmallVec<[Option<usize>; 2]>;

type Rule<'a, V> = &'a mut dyn FnMut(Operation, &[Option<V>]) -> Result<Results<Option<V>>>;

/// One recorded operation, with the tensors that it took and gave.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Operation<'a> {
    pub op: &'a Op,
    pub inputs: &'a [Tensor],
    pub results: &'a [Tensor],
}

struct Step {
    owner: Tensor,
    /// Empty unless the step is a call.
    call_results: Vec<Tensor>,
    arguments: Slots,
}

impl Step {
    fn operation(&self) -> Operation<'_> {
        let node = self.owner.node().expect("only recorded tensors are steps");
        let is_call = matches!(node.role, Role::AllResults(_));
        let results = if is_call { &self.call_results } else { std::slice::from_ref(&self.owner) };
        Operation { op: &node.op, inputs: &node.inputs, results }
    }
}

/// The part of a scope's graph that some outputs need, each operation after its inputs.
///
/// Its values are numbered: first the scope's inputs, then each operation's results.
#[doc(hidden)]
pub struct Recording {
    inputs: Vec<Tensor>,
    steps: Vec<Step>,
    outputs: Vec<Tensor>,
    output_slots: Slots,
    slot_count: usize,
}

#[doc(hidden)]
impl Recording {
    /// Records a function on inputs like these, but without data.
    pub fn trace(
        like: &[Tensor],
        function: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Self> {
        let (scope, inputs) = Self::open(like);
        let outputs = function(&inputs)?;
        Self::close_checked(scope, inputs, outputs)
    }

    /// Like `trace`, for a function that returns any tree.
    pub fn trace_tree<Y: Tree>(
        like: &[Tensor],
        function: impl FnOnce(&[Tensor]) -> Result<Y>,
    ) -> Result<(Y, Self)> {
        let (scope, inputs) = Self::open(like);
        let y = function(&inputs)?;
        let recording = Self::close_checked(scope, inputs, y.leaves())?;
        Ok((y, recording))
    }

    fn open(like: &[Tensor]) -> (Scope, Vec<Tensor>) {
        let scope = Scope::open(ScopeKind::Trace);
        let inputs = like.iter().map(|x| scope.placeholder(x.spec().owned())).collect();
        (scope, inputs)
    }

    /// Like `close`, refusing outputs that have escaped another transform.
    pub fn close_checked(scope: Scope, inputs: Vec<Tensor>, outputs: Vec<Tensor>) -> Result<Self> {
        outputs.iter().try_for_each(Tensor::check_usable)?;
        Ok(Self::close(scope, inputs, outputs))
    }

    /// Closes the scope. The order is depth first, since the order of creation would let threads
    /// change the bits of a sum.
    pub fn close(scope: Scope, inputs: Vec<Tensor>, outputs: Vec<Tensor>) -> Self {
        scope.close();
        let (mut steps, mut slot_count) = (Vec::new(), inputs.len());
        let mut slots: FxHashMap<_, _> = inputs.iter().map(Tensor::id).zip(0..).collect();
        let slot_of = |slots: &FxHashMap<_, _>, x: &Tensor| {
            if scope.contains(x) { slots.get(&x.id()).copied() } else { None }
        };
        let mut stack: Vec<_> = outputs.iter().rev().map(|output| (output, false)).collect();
        while let Some((tensor, inputs_are_done)) = stack.pop() {
            let Some(node) = tensor.node().filter(|_| scope.contains(tensor)) else { continue };
            if !inputs_are_done {
                if !slots.contains_key(&tensor.id()) {
                    stack.push((tensor, true));
                    stack.extend(node.inputs.iter().rev().map(|input| (input, false)));
                }
            } else if let Role::OneOf(index) = node.role {
                slots.insert(tensor.id(), slots[&node.inputs[0].id()] + index);
            } else {
                let arguments = node.inputs.iter().map(|x| slot_of(&slots, x)).collect();
                let step =
                    Step { owner: tensor.clone(), call_results: results_of(tensor), arguments };
                slots.insert(tensor.id(), slot_count);
                slot_count += step.operation().results.len();
                steps.push(step);
            }
        }
        let output_slots = outputs.iter().map(|output| slot_of(&slots, output)).collect();
        Self { inputs, steps, outputs, output_slots, slot_count }
    }

    pub fn inputs(&self) -> &[Tensor] {
        &self.inputs
    }

    pub fn outputs(&self) -> &[Tensor] {
        &self.outputs
    }

    /// For each output, whether it depends on the inputs.
    pub fn varying_outputs(&self) -> impl Iterator<Item = bool> {
        self.output_slots.iter().map(Option::is_some)
    }

    pub fn operations(&self) -> impl Iterator<Item = Operation<'_>> {
        self.steps.iter().map(Step::operation)
    }

    /// Carries one value for each input through to the outputs. `rule` gets an operation and its
    /// inputs' values; a constant has none. A value is dropped after its last use.
    pub fn forward<V: Clone>(
        &self,
        inputs: impl IntoIterator<Item = Option<V>>,
        mut rule: impl FnMut(Operation, &[Option<V>]) -> Result<Results<Option<V>>>,
    ) -> Result<Vec<Option<V>>> {
        let mut values = Vec::with_capacity(self.slot_count);
        values.extend(inputs);
        self.carry(values, &mut rule)
    }

    /// The walk of `forward`, compiled once for all rules.
    #[inline(never)]
    fn carry<V: Clone>(&self, mut values: Vec<Option<V>>, rule: Rule<V>) -> Result<Vec<Option<V>>> {
        let mut uses = vec![0_usize; self.slot_count];
        let all_slots = self.steps.iter().map(|step| &step.arguments).chain([&self.output_slots]);
        all_slots.flatten().flatten().for_each(|&slot| uses[slot] += 1);
        let mut read = |values: &mut [Option<V>], slot: Option<usize>| {
            let slot = slot?;
            uses[slot] -= 1;
            if uses[slot] == 0 { values[slot].take() } else { values[slot].clone() }
        };

        for step in &self.steps {
            let arguments: SmallVec<[_; 3]> =
                step.arguments.iter().map(|&slot| read(&mut values, slot)).collect();
            values.extend(rule(step.operation(), &arguments)?);
        }
        assert_eq!(values.len(), self.slot_count, "each input and each result needs a value");
        Ok(self.output_slots.iter().map(|&slot| read(&mut values, slot)).collect())
    }

    /// Runs the operations again, on other inputs of the same shapes.
    pub fn replay(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let outputs = self.forward(inputs.iter().cloned().map(Some), |operation, values| {
            let inputs =
                values.iter().zip(operation.inputs).map(|(new, old)| new.as_ref().unwrap_or(old));
            Ok(operation
                .op
                .apply(&inputs.collect::<SmallVec<[_; 3]>>())?
                .into_iter()
                .map(Some)
                .collect())
        })?;
        Ok(outputs
            .into_iter()
            .zip(&self.outputs)
            .map(|(new, old)| new.unwrap_or_else(|| old.released()))
            .collect())
    }

    /// Carries totals from the outputs back to the inputs. `seed` starts an output's total. `rule`
    /// gets an operation, its results' finished totals, and its inputs' totals to add to.
    pub fn backward<V: Default>(
        &self,
        mut seed: impl FnMut(usize, &mut V) -> Result<()>,
        mut rule: impl FnMut(Operation, Results<V>, InputTotals<V>) -> Result<()>,
    ) -> Result<Vec<V>> {
        let mut totals: Vec<V> = (0..self.slot_count).map(|_| V::default()).collect();
        for (output, slot) in self.output_slots.iter().enumerate() {
            slot.map_or(Ok(()), |slot| seed(output, &mut totals[slot]))?;
        }
        for step in self.steps.iter().rev() {
            let operation = step.operation();
            let finished = totals.drain(totals.len() - operation.results.len()..).collect();
            rule(operation, finished, InputTotals { totals: &mut totals, slots: &step.arguments })?;
        }
        Ok(totals)
    }
}

/// The running totals of one operation's inputs.
#[doc(hidden)]
pub struct InputTotals<'a, V> {
    totals: &'a mut [V],
    slots: &'a [Option<usize>],
}

impl<V> InputTotals<'_, V> {
    /// Whether the input at this position depends on the scope's inputs.
    pub fn is_variable(&self, input: usize) -> bool {
        self.slots[input].is_some()
    }

    /// The total of the input at this position, unless it is a constant.
    pub fn get(&mut self, input: usize) -> Option<&mut V> {
        self.slots[input].map(|slot| &mut self.totals[slot])
    }
}
