//! What the tests read of a file, by messages of their own.

use luxel::export::OnnxFile;
use luxel::prelude::Result;
use prost::Message;

#[derive(Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(message, required, tag = "7")]
    pub graph: Graph,
    #[prost(message, required, tag = "8")]
    pub opset: Opset,
}

#[derive(Message)]
pub struct Opset {
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = "5")]
    pub initializers: Vec<Initializer>,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<Declaration>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<Declaration>,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, tag = "4")]
    pub operator: String,
}

#[derive(Message)]
pub struct Initializer {
    #[prost(string, tag = "8")]
    pub name: String,
}

#[derive(Message)]
pub struct Declaration {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, required, tag = "2")]
    kind: Kind,
}

#[derive(Message)]
struct Kind {
    #[prost(message, required, tag = "1")]
    tensor: TensorKind,
}

#[derive(Message)]
struct TensorKind {
    #[prost(message, required, tag = "2")]
    shape: Shape,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    axes: Vec<Axis>,
}

#[derive(Message)]
struct Axis {
    #[prost(int64, optional, tag = "1")]
    len: Option<i64>,
    #[prost(string, tag = "2")]
    name: String,
}

impl Model {
    pub fn of(file: &OnnxFile) -> Result<Self> {
        Ok(Self::decode(&file.to_bytes()?[..]).expect("it is a protobuf message"))
    }

    /// Those of the main graph.
    pub fn operators(&self) -> Vec<&str> {
        self.graph.nodes.iter().map(|node| &node.operator[..]).collect()
    }

    /// The inputs and then the outputs, each like `x[batch, 3]`.
    pub fn signature(&self) -> Vec<String> {
        let declare = |value: &Declaration| {
            let axes = value.kind.tensor.shape.axes.iter();
            let axes = axes.map(|axis| axis.len.map_or(axis.name.clone(), |len| len.to_string()));
            format!("{}[{}]", value.name, Vec::from_iter(axes).join(", "))
        };
        self.graph.inputs.iter().chain(&self.graph.outputs).map(declare).collect()
    }
}
