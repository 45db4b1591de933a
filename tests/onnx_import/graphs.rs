//! Builds ONNX files.

#![allow(dead_code, reason = "the fuzz tests use another part of it")]

#[path = "../../export/src/onnx/proto.rs"]
pub mod proto;

use luxel::export::OnnxModel;
use luxel::prelude::*;
use prost::Message;
use proto::data_type::{BOOL, FLOAT, INT64};
use proto::{Attribute, attribute_type};

/// The inputs and the outputs are lists of names with spaces between, where `_` leaves one out.
pub fn node(operator: &str, inputs: &str, outputs: &str) -> proto::Node {
    let name = |name: &str| if name == "_" { String::new() } else { name.to_owned() };
    let [input, output] =
        [inputs, outputs].map(|names| names.split_whitespace().map(name).collect());
    proto::Node { op_type: operator.into(), input, output, ..Default::default() }
}

impl proto::Node {
    fn with(mut self, name: &str, r#type: i32, value: Attribute) -> Self {
        self.attribute.push(Attribute { name: name.into(), r#type, ..value });
        self
    }

    pub fn int(self, name: &str, value: i64) -> Self {
        self.with(name, attribute_type::INT, Attribute { i: Some(value), ..Default::default() })
    }

    pub fn ints(self, name: &str, values: &[i64]) -> Self {
        self.with(
            name,
            attribute_type::INTS,
            Attribute { ints: values.into(), ..Default::default() },
        )
    }

    pub fn float(self, name: &str, value: f32) -> Self {
        self.with(name, attribute_type::FLOAT, Attribute { f: Some(value), ..Default::default() })
    }

    pub fn text(self, name: &str, value: &str) -> Self {
        self.with(
            name,
            attribute_type::STRING,
            Attribute { s: Some(value.into()), ..Default::default() },
        )
    }

    pub fn graph(self, name: &str, value: proto::Graph) -> Self {
        self.with(
            name,
            attribute_type::GRAPH,
            Attribute { g: Some(value.into()), ..Default::default() },
        )
    }
}

pub fn port(name: &str, elem_type: i32, shape: Option<proto::Shape>) -> proto::ValueInfo {
    let tensor_type = Some(proto::TensorType { elem_type, shape });
    proto::ValueInfo {
        name: name.into(),
        r#type: Some(proto::Type { tensor_type }),
        ..Default::default()
    }
}

/// A shape of lengths and names, with spaces between.
pub fn dims(text: &str) -> Option<proto::Shape> {
    let dim = |text: &str| proto::Dimension {
        dim_value: text.parse().ok(),
        dim_param: text.parse::<i64>().is_err().then(|| text.into()),
    };
    Some(proto::Shape { dim: text.split_whitespace().map(dim).collect() })
}

pub fn stored(name: &str, x: &Tensor) -> proto::Tensor {
    let dims = x.shape().iter().map(|&len| len as i64).collect();
    let empty = proto::Tensor { name: name.into(), dims, ..Default::default() };
    match x.dtype() {
        F32 | F64 => {
            proto::Tensor { data_type: FLOAT, float_data: x.cast(F32).to_vec().unwrap(), ..empty }
        }
        DType::Bool => {
            let int32_data = x.to_vec::<bool>().unwrap().into_iter().map(i32::from).collect();
            proto::Tensor { data_type: BOOL, int32_data, ..empty }
        }
        _ => proto::Tensor { data_type: INT64, int64_data: x.cast(I64).to_vec().unwrap(), ..empty },
    }
}

/// A graph whose inputs and outputs are floats of any shape.
pub fn graph(inputs: &str, nodes: impl Into<Vec<proto::Node>>, outputs: &str) -> proto::Graph {
    let ports =
        |names: &str| names.split_whitespace().map(|name| port(name, FLOAT, None)).collect();
    proto::Graph {
        input: ports(inputs),
        node: nodes.into(),
        output: ports(outputs),
        ..Default::default()
    }
}

impl proto::Graph {
    /// Adds an initializer. Floats are stored as `float`.
    pub fn with(mut self, name: &str, x: impl Into<Tensor>) -> Self {
        self.initializer.push(stored(name, &x.into()));
        self
    }

    /// Gives all the inputs one type, and all the outputs another.
    pub fn typed(mut self, inputs: i32, outputs: i32) -> Self {
        self.input.iter_mut().for_each(|own| *own = port(&own.name, inputs, None));
        self.output.iter_mut().for_each(|own| *own = port(&own.name, outputs, None));
        self
    }

    pub fn file(&self, version: i64) -> Vec<u8> {
        let opset_import = vec![proto::OperatorSet { domain: String::new(), version }];
        proto::Model {
            ir_version: 10,
            graph: Some(self.clone()),
            opset_import,
            ..Default::default()
        }
        .encode_to_vec()
    }

    pub fn load(&self) -> Result<OnnxModel> {
        OnnxModel::from_bytes(&self.file(21))
    }
}
