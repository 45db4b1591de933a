//! A graph whose nodes are kernels, and running it.

use luxel_core::internal::counted;
use luxel_core::{Device, Result, ensure};
use rustc_hash::FxHashMap;

use super::call::{Call, Kernel};
use super::element::Precision;
use super::shapes::{check_memory, element_count, sized_for};
use super::value::{Item, Value};

/// The number of a value, which no other in the model has, subgraphs included.
pub type ValueId = usize;

#[derive(Default)]
pub struct Graph {
    pub inputs: Vec<ValueId>,
    pub constants: Vec<(ValueId, Value)>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<ValueId>,
    /// The values of the graphs around this one that it reads, or that its subgraphs do.
    pub captures: Vec<ValueId>,
}

pub struct Node {
    /// What an error calls the node.
    pub label: String,
    pub kernel: Kernel,
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<Option<ValueId>>,
    /// The values that no later node reads.
    pub frees: Vec<ValueId>,
}

/// The live values of one run of a graph.
pub struct Frame<'a> {
    values: FxHashMap<ValueId, Item>,
    outer: Option<&'a Frame<'a>>,
    pub precision: Precision,
    /// Where the model's inputs and parameters are.
    pub device: Device,
}

impl Frame<'_> {
    /// The frame around a model's graph, which holds its parameters.
    pub fn root(values: FxHashMap<ValueId, Item>, precision: Precision, device: Device) -> Self {
        Self { values, outer: None, precision, device }
    }

    pub fn get(&self, id: ValueId) -> &Item {
        std::iter::successors(Some(self), |frame| frame.outer)
            .find_map(|frame| frame.values.get(&id))
            .expect("loading has checked that each value is defined before it is read")
    }
}

impl Graph {
    pub fn run(&self, outer: &Frame, inputs: Vec<Item>) -> Result<Vec<Item>> {
        let (expected, given) = (self.inputs.len(), inputs.len());
        ensure!(
            expected == given,
            Structure,
            "the graph takes {}, got {given}",
            counted(expected, "input")
        );
        let mut frame = Frame {
            values: self.inputs.iter().copied().zip(inputs).collect(),
            outer: Some(outer),
            precision: outer.precision,
            device: outer.device,
        };
        for (id, constant) in &self.constants {
            frame.values.insert(*id, constant.cast(constant.element, outer.precision).into());
        }
        for node in &self.nodes {
            let results = node.run(&frame).map_err(|error| error.during(&node.label))?;
            let named = node.outputs.iter().zip(results);
            frame.values.extend(named.filter_map(|(id, result)| Some(((*id)?, result))));
            for id in &node.frees {
                frame.values.remove(id);
            }
        }
        Ok(self.outputs.iter().map(|&id| frame.get(id).clone()).collect())
    }
}

impl Node {
    fn run(&self, frame: &Frame) -> Result<Vec<Item>> {
        let inputs = Vec::from_iter(self.inputs.iter().map(|id| id.map(|id| frame.get(id))));
        let is_traced =
            !inputs.iter().flatten().flat_map(|item| item.values()).all(Value::is_constant);
        sized_for(is_traced, || self.run_on(inputs, frame))
    }

    fn run_on(&self, inputs: Vec<Option<&Item>>, frame: &Frame) -> Result<Vec<Item>> {
        // A kernel checks for room only where a result may be larger than its inputs.
        let values = inputs.iter().flatten().filter_map(|item| item.value().ok());
        check_memory(values.map(|value| value.tensor.len()).max().unwrap_or(0), size_of::<f64>())?;
        let results = (self.kernel)(&Call::new(inputs, self.outputs.len(), frame))?;
        let (expected, given) = (self.outputs.len(), results.len());
        ensure!(
            expected <= given,
            Structure,
            "it has {}, but gives {given}",
            counted(expected, "output")
        );
        // Every kernel relies on its inputs being within the limits.
        for value in results.iter().flat_map(Item::values) {
            element_count(value.shape())?;
        }
        Ok(results)
    }
}
