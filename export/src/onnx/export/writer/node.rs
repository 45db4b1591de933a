//! Writing one node.

use luxel_core::DType;
use prost::Message;

use super::{Source, Value, Writer};
use crate::onnx::export::sizes::Size;
use crate::onnx::proto::{self, Attribute, attribute_type};

/// A node that is still getting its attributes.
#[must_use]
pub struct NodeWriter<'w> {
    writer: &'w Writer,
    pub inputs: Vec<Value<'w>>,
    node: proto::Node,
}

impl Writer {
    pub fn node<'w>(&'w self, operator: &str, inputs: &[Value<'w>]) -> NodeWriter<'w> {
        let node = proto::Node { op_type: operator.to_owned(), ..Default::default() };
        NodeWriter { writer: self, inputs: inputs.to_vec(), node }
    }
}

impl<'w> NodeWriter<'w> {
    pub fn int(self, name: &str, value: impl TryInto<i64>) -> Self {
        let i = value.try_into().ok();
        self.attribute(name, attribute_type::INT, Attribute { i, ..Default::default() })
    }

    pub fn ints(self, name: &str, values: impl IntoIterator<Item = usize>) -> Self {
        let ints = values.into_iter().map(|value| value as i64).collect();
        self.attribute(name, attribute_type::INTS, Attribute { ints, ..Default::default() })
    }

    /// ONNX has no attribute in double precision.
    pub fn float(self, name: &str, value: f32) -> Self {
        self.attribute(
            name,
            attribute_type::FLOAT,
            Attribute { f: Some(value), ..Default::default() },
        )
    }

    pub fn text(self, name: &str, value: &str) -> Self {
        let s = Some(value.into());
        self.attribute(name, attribute_type::STRING, Attribute { s, ..Default::default() })
    }

    pub fn texts(self, name: &str, values: &[&str]) -> Self {
        let strings = values.iter().map(|&value| value.into()).collect();
        self.attribute(name, attribute_type::STRINGS, Attribute { strings, ..Default::default() })
    }

    pub(super) fn graph(self, name: &str, graph: proto::Graph) -> Self {
        let g = Some(Box::new(graph));
        self.attribute(name, attribute_type::GRAPH, Attribute { g, ..Default::default() })
    }

    fn attribute(self, name: &str, kind: i32, value: Attribute) -> Self {
        self.attributes(vec![Attribute { name: name.to_owned(), r#type: kind, ..value }])
    }

    pub(super) fn attributes(mut self, attributes: Vec<Attribute>) -> Self {
        self.node.attribute.extend(attributes);
        self
    }

    /// Begins the node's name, which a runtime shows if the node fails.
    pub fn label(mut self, label: &str) -> Self {
        self.node.name = label.to_owned();
        self
    }

    /// Writes a node with one result.
    pub fn gives(self, dtype: DType, shape: Vec<Size>) -> Value<'w> {
        self.gives_all(vec![(dtype, shape)])[0]
    }

    /// Writes a node whose result has the type of its first input.
    pub fn shaped(self, shape: Vec<Size>) -> Value<'w> {
        let dtype = self.inputs[0].dtype();
        self.gives(dtype, shape)
    }

    /// Writes a node whose result has the type and the shape of its first input.
    pub fn alike(self) -> Value<'w> {
        let shape = self.inputs[0].shape();
        self.shaped(shape)
    }

    pub fn gives_all(self, results: Vec<(DType, Vec<Size>)>) -> Vec<Value<'w>> {
        let Self { writer, inputs, mut node } = self;
        node.input = inputs.iter().map(|input| input.name()).collect();
        let key = node.encode_to_vec();
        let mut scopes = writer.scopes.borrow_mut();
        if let Some([_, known]) =
            scopes.iter().find_map(|scope| Some(&scope.values[*scope.known.get(&key)?]))
        {
            return known.iter().map(|&index| writer.value(index)).collect();
        }
        let depth = scopes.len() - 1;
        let scope = &mut scopes[depth];
        let position = scope.nodes.len();
        let result = |(dtype, shape)| {
            let name = writer.fresh_name(&node.op_type.to_lowercase());
            writer.add(name, dtype, shape, Source::Node { depth, position })
        };
        let results: Vec<_> = results.into_iter().map(result).collect();
        node.output = results.iter().map(|result| result.name()).collect();
        let stem = if node.name.is_empty() { &node.op_type } else { &node.name };
        node.name = format!("{stem} {}", writer.serial.get());
        scope.known.insert(key, position);
        scope
            .values
            .push([&inputs, &results].map(|all| all.iter().map(|value| value.index).collect()));
        scope.nodes.push(node);
        results
    }
}
