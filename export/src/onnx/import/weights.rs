//! Which of a model's initializers are parameters, and which stay constants.

use luxel_core::{DType, Params, Result, Tree, ensure};

use super::dataflow::Dataflow;
use super::element::Precision;
use super::graph::{Graph, ValueId};
use super::paths::Paths;
use super::pytorch::{Origin, origins};
use super::value::{Item, Value};
use crate::onnx::proto;

struct Weight {
    id: ValueId,
    path: String,
    stored: Value,
    is_frozen: bool,
}

pub struct Weights(Vec<Weight>);

impl Weights {
    /// Takes the parameters out of a graph's constants. `dtype` is the model's precision.
    pub fn extract(
        graph: &mut Graph,
        stored: &proto::Graph,
        dataflow: &Dataflow,
        dtype: DType,
    ) -> Result<Self> {
        let (settings, statistics) = (dataflow.settings(), dataflow.statistics());
        let origins = origins(stored);
        let (mut weights, mut paths) = (Vec::new(), Paths::default());
        let constants = std::mem::take(&mut graph.constants);
        for ((id, value), proto::Tensor { name, .. }) in
            constants.into_iter().zip(&stored.initializer)
        {
            let origin = origins.get(name.as_str()).copied();
            if value.tensor.dtype() == dtype
                && !settings.contains(&id)
                && is_weight(&value, origin)?
            {
                let is_frozen = statistics.contains(&id) || origin == Some(Origin::Buffer);
                weights.push(Weight { id, path: paths.claim(name), stored: value, is_frozen });
            } else {
                graph.constants.push((id, value));
            }
        }
        Ok(Self(weights))
    }

    pub fn params(&self, dtype: DType) -> Params {
        let mut ps = Params::new();
        for weight in &self.0 {
            ps.insert(&weight.path, weight.stored.tensor.cast(dtype));
        }
        for weight in self.0.iter().filter(|weight| weight.is_frozen) {
            ps.freeze(&weight.path).expect("no path is in the way of another");
        }
        ps
    }

    /// The values that the parameters stand for.
    pub fn bind(&self, ps: &Params, precision: Precision) -> Result<Vec<(ValueId, Item)>> {
        let bind = |Weight { id, path, stored, .. }: &Weight| {
            let given = ps.get(path)?;
            let (shape, dtype) = (stored.shape(), precision.working_dtype(stored.element));
            ensure!(
                given.shape() == shape,
                Shape,
                "expected the parameter {path:?} to have shape {shape:?}, got {:?}",
                given.shape()
            );
            ensure!(
                given.dtype() == dtype,
                DType,
                "expected the parameter {path:?} to hold {dtype}, got {}",
                given.dtype()
            );
            Ok((*id, stored.with(given.clone()).into()))
        };
        let bound = self.0.iter().map(bind).collect::<Result<Vec<_>>>()?;
        let (expected, given) = (bound.len(), ps.leaves().len());
        ensure!(given <= expected, Structure, "expected {expected} parameters, got {given}");
        Ok(bound)
    }
}

/// Unless the exporter says otherwise, a scalar is a number in a formula, and a tensor with an infinity is a mask.
fn is_weight(value: &Value, origin: Option<Origin>) -> Result<bool> {
    let x = &value.tensor;
    Ok(match origin {
        _ if x.is_empty() => false,
        Some(Origin::Parameter) => true,
        Some(Origin::FoldedConstant) => false,
        Some(Origin::Buffer | Origin::FoldedParameter) | None => {
            x.rank() > 0 && x.min(..).item()?.is_finite() && x.max(..).item()?.is_finite()
        }
    })
}
