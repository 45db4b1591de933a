//! Branches, and what they share with loops.

use luxel_core::internal::counted;
use std::cell::RefCell;

use luxel_ad::cond;

use super::prelude::*;
use crate::onnx::import::graph::Graph;

pub const OPERATORS: &[Operator] = &[Operator::new("If", 1..=1, branch).outputs(MANY)];

/// Keeps the element types of values while their tensors pass through one of Luxel's loops or branches.
#[derive(Default)]
pub struct Elements(RefCell<Option<Vec<OnnxType>>>);

impl Elements {
    /// The tensors of some items, on the model's device. They must have the same types each time.
    pub fn strip(&self, call: &Call, items: &[Item]) -> Result<Vec<Tensor>> {
        let values = items.iter().map(|item| item.value()?.moved(call.frame.device));
        let values = values.collect::<Result<Vec<_>>>()?;
        let given = Vec::from_iter(values.iter().map(|value| value.element));
        let mut known = self.0.borrow_mut();
        let expected = known.get_or_insert_with(|| given.clone());
        ensure!(
            *expected == given,
            DType,
            "expected results of the types {expected:?}, got {given:?}"
        );
        Ok(values.into_iter().map(|value| value.tensor).collect())
    }

    pub fn restore(&self, tensors: &[Tensor]) -> Vec<Item> {
        let known = self.0.borrow();
        let typed = tensors.iter().cloned().zip(known.iter().flatten().copied());
        typed.map(|(tensor, element)| Value { tensor, element }.into()).collect()
    }
}

/// A condition, without axes.
pub fn condition(item: &Item) -> Result<Value> {
    let value = item.value()?;
    let fits = value.element == OnnxType::Bool && value.tensor.len() == 1;
    ensure!(fits, DType, "a condition must be one bool, got {value}");
    Ok(value.with(value.tensor.reshape([])))
}

/// A subgraph, which must have these numbers of inputs and outputs.
pub fn subgraph(attributes: &mut Attributes, name: &str, inputs: usize, outputs: usize) -> Graph {
    let graph = attributes.required(name, Attributes::graph);
    let given = (graph.inputs.len(), graph.outputs.len());
    if given != (inputs, outputs) {
        attributes.refuse(format_args!(
            "a {name} of {} and {}, where the node needs {inputs} and {outputs}",
            counted(given.0, "input"),
            counted(given.1, "output")
        ));
    }
    graph
}

fn branch(attributes: &mut Attributes) -> Kernel {
    let outputs = attributes.outputs;
    let [if_true, if_false] =
        ["then_branch", "else_branch"].map(|name| subgraph(attributes, name, 0, outputs));
    Box::new(move |call| {
        let holds = condition(call.item(0)?)?;
        if holds.is_constant() {
            let taken = if holds.tensor.item()? != 0.0 { &if_true } else { &if_false };
            return taken.run(call.frame, Vec::new());
        }
        let elements = Elements::default();
        let run = |graph: &Graph| elements.strip(call, &graph.run(call.frame, Vec::new())?);
        Ok(elements.restore(&cond(&holds.tensor, || run(&if_true), || run(&if_false))?))
    })
}
