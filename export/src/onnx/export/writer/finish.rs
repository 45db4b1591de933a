//! From the written nodes to a graph with only what its outputs need.

use luxel_core::{Result, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{BASE_OPSET, Source, Value, Writer};
use crate::onnx::export::operators::first_opset;
use crate::onnx::export::sizes::{Polynomial, Size};
use crate::onnx::export::storage::element_type;
use crate::onnx::proto;

/// A graph, apart from the initializers that it reads.
pub struct Written {
    pub graph: proto::Graph,
    pub constants: Vec<(String, Tensor)>,
    pub opset: i64,
    pub tabled: Vec<usize>,
}

impl Writer {
    /// Gives the outputs these names, which were reserved.
    pub fn finish<'w>(&'w self, outputs: &[(&str, Value<'w>)]) -> Result<Written> {
        let (names, values): (Vec<_>, Vec<_>) = outputs.iter().copied().unzip();
        let values = self.own_outputs(&values);
        let renamed = values.iter().map(|value| value.name()).zip(names).collect();
        let spelled =
            |len: &Size| Some(Polynomial::fit(len, &self.probes)?.spelled(&self.probes.names));

        let entries = self.entries.borrow();
        let inputs =
            (0..entries.len()).filter(|&index| matches!(entries[index].source, Source::Input));
        let mut graph = proto::Graph {
            name: "main".to_owned(),
            node: self.scopes.take().remove(0).nodes,
            input: inputs.map(|index| self.value(index).info(spelled)).collect(),
            output: values.iter().map(|value| value.info(spelled)).collect(),
            ..Default::default()
        };
        let mut pruner = Pruner { renamed, needed: FxHashSet::default(), opset: BASE_OPSET };
        pruner.prune(&mut graph);

        let mut constants = Vec::new();
        for entry in entries.iter().filter(|entry| pruner.needed.contains(&entry.name)) {
            match &entry.source {
                Source::Constant(x) => constants.push((entry.name.clone(), x.clone())),
                Source::Unknown(why) => return Err(self.probes.refusal(why)),
                Source::Input | Source::BodyInput | Source::Node { .. } => {}
            }
        }
        Ok(Written { graph, constants, opset: pruner.opset, tabled: self.tabled.take() })
    }
}

struct Pruner<'a> {
    renamed: FxHashMap<String, &'a str>,
    /// The values that are read, by their old names.
    needed: FxHashSet<String>,
    opset: i64,
}

impl Pruner<'_> {
    fn prune(&mut self, graph: &mut proto::Graph) {
        graph.output.iter_mut().for_each(|output| self.need(&mut output.name));
        graph.node.reverse();
        graph.node.retain_mut(|node| {
            if !node.output.iter().any(|name| self.needed.contains(name)) {
                return false;
            }
            self.opset = self.opset.max(first_opset(&node.op_type));
            node.input.iter_mut().chain(&mut node.output).for_each(|name| self.need(name));
            let bodies = node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut());
            bodies.for_each(|body| self.prune(body));
            true
        });
        graph.node.reverse();
    }

    fn need(&mut self, name: &mut String) {
        self.needed.insert(name.clone());
        if let Some(&new) = self.renamed.get(name) {
            new.clone_into(name);
        }
    }
}

impl Value<'_> {
    /// Its declaration. `spelled` may name a length that varies. A sequence's type is left to inference.
    pub(super) fn info(self, spelled: impl Fn(&Size) -> Option<String>) -> proto::ValueInfo {
        let dimension = |len: &Size| proto::Dimension {
            dim_value: len.fixed(),
            dim_param: if len.fixed().is_none() { spelled(len) } else { None },
        };
        let shape = Some(proto::Shape { dim: self.shape().iter().map(dimension).collect() });
        let tensor_type = Some(proto::TensorType { elem_type: element_type(self.dtype()), shape });
        let r#type = (!self.is_sequence()).then_some(proto::Type { tensor_type });
        proto::ValueInfo { name: self.name(), r#type, ..Default::default() }
    }
}
