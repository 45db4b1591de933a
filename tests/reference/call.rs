//! An operation and its options, as a case's JSON gives them.

use luxel::prelude::*;
use serde_json::Value;

/// The error for a case that the public API cannot express.
pub fn missing(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Config, format!("Luxel does not have {what}"))
}

/// Reading an option that is absent, or of another type, panics.
#[derive(Clone, Copy)]
pub struct Call<'a>(pub &'a Value);

impl<'a> Call<'a> {
    pub fn op(self) -> &'a str {
        self.text("op")
    }

    pub fn call(self, name: &str) -> Self {
        Self(&self.0[name])
    }

    pub fn calls(self, name: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.0[name].as_array().expect(name).iter().map(Self)
    }

    pub fn text(self, name: &str) -> &'a str {
        self.0[name].as_str().expect(name)
    }

    pub fn number(self, name: &str) -> f64 {
        self.optional(name).expect(name)
    }

    pub fn optional(self, name: &str) -> Option<f64> {
        self.0[name].as_f64()
    }

    pub fn size(self, name: &str) -> usize {
        self.0[name].as_u64().expect(name) as usize
    }

    pub fn flag(self, name: &str) -> bool {
        self.0[name].as_bool().expect(name)
    }

    pub fn sizes(self, name: &str) -> Vec<usize> {
        serde_json::from_value(self.0[name].clone()).expect(name)
    }

    pub fn padding(self) -> Vec<(usize, usize)> {
        serde_json::from_value(self.0["padding"].clone()).expect("padding")
    }

    pub fn activation(self) -> Result<Activation> {
        Ok(match self.op() {
            "identity" => Identity,
            "relu" => Relu,
            "relu6" => Relu6,
            "tanh" => Tanh,
            "sigmoid" => Sigmoid,
            "log_sigmoid" => LogSigmoid,
            "leaky_relu" => LeakyRelu(self.number("slope")),
            "elu" => Elu(self.number("alpha")),
            "selu" => Selu,
            "softplus" => Softplus,
            "gelu" => GeluErf,
            "gelu_tanh" => Gelu,
            "silu" => Swish,
            "mish" => Mish,
            "softsign" => Softsign,
            "hardtanh" => HardTanh,
            "hardsigmoid" => HardSigmoid,
            "hardswish" => HardSwish,
            other => return Err(missing(other)),
        })
    }
}
