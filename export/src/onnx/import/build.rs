//! From a file's graph to one that can run: names become numbers, and nodes become kernels.

use std::collections::BTreeSet;
use std::rc::Rc;

use luxel_core::{Error, ErrorKind, Result, Tensor, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::attributes::{Attribute, Attributes};
use super::call::Kernel;
use super::constant;
use super::dataflow::Dataflow;
use super::external::Folder;
use super::graph::{Graph, Node, ValueId};
use super::limits::MAX_OPSET;
use super::ops::{self, Operator};
use super::unsupported::Unsupported;
use super::value::Value;
use crate::onnx::proto::{self, attribute_type};

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The inputs of a graph. Older files list the initializers among them, as if they were defaults.
pub fn true_inputs(graph: &proto::Graph) -> impl Iterator<Item = &proto::ValueInfo> {
    let initialized: FxHashSet<_> = graph.initializer.iter().map(|stored| &stored.name).collect();
    graph.input.iter().filter(move |input| !initialized.contains(&input.name))
}

/// A graph that is being built.
#[derive(Default)]
struct Scope<'a> {
    names: FxHashMap<&'a str, ValueId>,
    nodes: Vec<Node>,
    /// For each of its values, the last node that touches it. The outputs count as a node after all others.
    last_use: FxHashMap<ValueId, usize>,
    captures: BTreeSet<ValueId>,
}

pub struct Builder<'a> {
    /// The version of the standard operators, if the file gives one.
    opset: Option<i64>,
    folder: Option<Folder>,
    scope: Scope<'a>,
    /// The graphs around it, the outermost first.
    outer: Vec<Scope<'a>>,
    pub dataflow: Dataflow,
    pub unsupported: Unsupported,
}

impl<'a> Builder<'a> {
    pub fn new(model: &proto::Model, folder: Option<Folder>) -> Self {
        let standard = model.opset_import.iter().filter(|set| is_standard(&set.domain));
        let opset = standard.map(|set| set.version).max();
        let mut unsupported = Unsupported::default();
        if let Some(opset) = opset.filter(|&opset| opset > MAX_OPSET) {
            unsupported.add(format!("opset {opset}, where {MAX_OPSET} is the newest known"));
        }
        let (scope, dataflow) = Default::default();
        Self { opset, folder, scope, outer: Vec::new(), dataflow, unsupported }
    }

    /// Builds a graph, whose constants are its initializers in their order.
    pub fn graph(&mut self, graph: &'a proto::Graph) -> Result<Graph> {
        self.outer.push(std::mem::take(&mut self.scope));
        let inputs = true_inputs(graph).map(|input| self.define(&input.name, None));
        let inputs = inputs.collect::<Result<_>>()?;
        let mut constants = Vec::new();
        for stored in &graph.initializer {
            let value = self
                .constant(stored)
                .map_err(|error| error.during(format_args!("initializer {:?}", stored.name)))?;
            constants.push((self.define(&stored.name, Some(Rc::default()))?, value));
        }
        for node in &graph.node {
            let label = label(node);
            let node = self.node(node, &label).map_err(|error| error.during(&label))?;
            self.scope.nodes.push(node);
        }
        let outputs = graph.output.iter().map(|output| self.resolve(&output.name));
        let outputs = outputs.collect::<Result<_>>()?;

        let outer = self.outer.pop().unwrap_or_default();
        let Scope { mut nodes, last_use, captures, .. } = std::mem::replace(&mut self.scope, outer);
        for (id, index) in last_use {
            if let Some(node) = nodes.get_mut(index) {
                node.frees.push(id);
            }
        }
        Ok(Graph { inputs, constants, nodes, outputs, captures: captures.into_iter().collect() })
    }

    fn define(&mut self, name: &'a str, sources: Option<Rc<[ValueId]>>) -> Result<ValueId> {
        let id = self.dataflow.add_value(sources);
        ensure!(self.scope.names.insert(name, id).is_none(), Format, "{name:?} is defined twice");
        self.scope.last_use.insert(id, self.scope.nodes.len());
        Ok(id)
    }

    fn resolve(&mut self, name: &str) -> Result<ValueId> {
        let mut inner: Vec<&mut Scope> = Vec::new();
        for scope in self.outer.iter_mut().chain([&mut self.scope]).rev() {
            if let Some(&id) = scope.names.get(name) {
                scope.last_use.insert(id, scope.nodes.len());
                inner.into_iter().for_each(|scope| _ = scope.captures.insert(id));
                return Ok(id);
            }
            inner.push(scope);
        }
        Err(Error::new(ErrorKind::Format, format!("{name:?} is read before it is defined")))
    }

    /// A tensor of an unsupported type is listed, and gets a stand-in.
    fn constant(&mut self, stored: &proto::Tensor) -> Result<Value> {
        match self.unsupported.element(stored.data_type.into()) {
            Some(element) => constant::read(stored, element, self.folder.as_mut()),
            None => Ok(Value::mask(Tensor::from(false))),
        }
    }

    fn node(&mut self, node: &'a proto::Node, label: &str) -> Result<Node> {
        let inputs = without_trailing_gaps(&node.input)
            .map(|name| name.map(|name| self.resolve(name)).transpose())
            .collect::<Result<Vec<_>>>()?;
        // An unsupported operator's subgraphs may have more to list.
        let attributes = node.attribute.iter().map(|stored| self.attribute(stored));
        let attributes = attributes.collect::<Result<Vec<_>>>()?;
        let has_subgraph = attributes.iter().any(|(_, value)| matches!(value, Attribute::Graph(_)));

        let operator = self.operator(node)?;
        let sources = operator.and_then(|(operator, _)| self.dataflow.add_node(operator, &inputs));
        let sources = sources.filter(|_| !has_subgraph);
        let outputs = without_trailing_gaps(&node.output)
            .map(|name| name.map(|name| self.define(name, sources.clone())).transpose())
            .collect::<Result<Vec<_>>>()?;

        let kernel: Kernel = match operator {
            Some((operator, opset)) => operator.kernel(Attributes {
                operator: operator.name,
                opset,
                inputs: inputs.len(),
                // How many parts a split has depends on the outputs that are left out too.
                outputs: if operator.is_variadic() { node.output.len() } else { outputs.len() },
                unread: attributes,
                unsupported: &mut self.unsupported,
            }),
            None => Box::new(|_| unreachable!("a model with an unsupported operator is refused")),
        };
        Ok(Node { label: label.to_owned(), kernel, inputs, outputs, frees: Vec::new() })
    }

    /// A node's operator and its opset. One that is not supported is listed.
    fn operator(&mut self, node: &proto::Node) -> Result<Option<(&'static Operator, i64)>> {
        let proto::Node { op_type, domain, .. } = node;
        let what = match ops::find(op_type) {
            _ if !is_standard(domain) => format!("the operator {op_type:?} of domain {domain:?}"),
            None => format!("the operator {op_type:?}"),
            Some(operator) => match self.opset {
                Some(opset) if opset >= operator.since => return Ok(Some((operator, opset))),
                Some(opset) => format!("the operator {op_type:?} of opset {opset}"),
                None => return Err(Error::new(ErrorKind::Format, "the file names no opset")),
            },
        };
        self.unsupported.add(what);
        Ok(None)
    }

    fn attribute(&mut self, stored: &'a proto::Attribute) -> Result<(String, Attribute)> {
        let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
        let value = match (stored.r#type, &stored.t, &stored.g) {
            (attribute_type::INT, ..) => Attribute::Int(stored.i.unwrap_or_default()),
            (attribute_type::FLOAT, ..) => Attribute::Float(stored.f.unwrap_or_default()),
            (attribute_type::STRING, ..) => Attribute::Text(stored.s.iter().map(text).collect()),
            (attribute_type::INTS, ..) => Attribute::Ints(stored.ints.clone()),
            (attribute_type::FLOATS, ..) => Attribute::Floats(stored.floats.clone()),
            (attribute_type::STRINGS, ..) => {
                Attribute::Texts(stored.strings.iter().map(text).collect())
            }
            (attribute_type::TENSOR, Some(tensor), _) => Attribute::Tensor(self.constant(tensor)?),
            (attribute_type::GRAPH, _, Some(graph)) => Attribute::Graph(self.graph(graph)?),
            _ => Attribute::Other,
        };
        Ok((stored.name.clone(), value))
    }
}

/// A node's inputs or outputs, where an empty name leaves one out.
fn without_trailing_gaps(names: &[String]) -> impl Iterator<Item = Option<&str>> {
    let len = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    names[..len].iter().map(|name| Some(name.as_str()).filter(|name| !name.is_empty()))
}

fn label(node: &proto::Node) -> String {
    let operator = node.op_type.escape_debug();
    match node.output.iter().find(|name| !name.is_empty()) {
        Some(output) if node.name.is_empty() => {
            format!("the {operator} node that gives {output:?}")
        }
        _ => format!("the {operator} node {:?}", node.name),
    }
}
