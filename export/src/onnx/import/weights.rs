//! Which of a model's initializers are parameters, and which stay constants.

use luxel_core::internal::counted;
use luxel_core::{DType, Params, Result, Tensor, Tree, ensure};
use rustc_hash::FxHashSet;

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
    /// Takes the parameters out of a graph's constants. They all have the precision of the largest.
    pub fn extract(graph: &mut Graph, stored: &proto::Graph, dataflow: &Dataflow) -> Result<Self> {
        let (settings, statistics) = (dataflow.settings(), dataflow.statistics());
        let origins = origins(stored);
        let mut candidates = Vec::new();
        for ((id, value), proto::Tensor { name, .. }) in
            graph.constants.iter().zip(&stored.initializer)
        {
            let origin = origins.get(name.as_str()).copied();
            if !settings.contains(id) && is_weight(value, origin)? {
                let is_frozen = statistics.contains(id) || origin == Some(Origin::Buffer);
                candidates.push(Weight {
                    id: *id,
                    path: name.clone(),
                    stored: value.clone(),
                    is_frozen,
                });
            }
        }
        let tensors = candidates.iter().map(|weight| &weight.stored.tensor);
        let dtype = tensors.max_by_key(|x| x.len()).map(Tensor::dtype);
        candidates.retain(|weight| Some(weight.stored.tensor.dtype()) == dtype);

        let mut paths = Paths::default();
        candidates.iter_mut().for_each(|weight| weight.path = paths.claim(&weight.path));
        let taken: FxHashSet<_> = candidates.iter().map(|weight| weight.id).collect();
        graph.constants.retain(|(id, _)| !taken.contains(id));
        Ok(Self(candidates))
    }

    /// Their precision in the file, if there are any.
    pub fn dtype(&self) -> Option<DType> {
        self.0.first().map(|weight| weight.stored.tensor.dtype())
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
        ensure!(
            given <= expected,
            Structure,
            "expected {}, got {given}",
            counted(expected, "parameter")
        );
        Ok(bound)
    }
}

/// Unless the exporter says otherwise, a scalar is a number in a formula, and a tensor with an infinity is a mask.
fn is_weight(value: &Value, origin: Option<Origin>) -> Result<bool> {
    let x = &value.tensor;
    Ok(match origin {
        _ if x.is_empty() || !value.element.is_float() => false,
        Some(Origin::Parameter) => true,
        Some(Origin::FoldedConstant) => false,
        Some(Origin::Buffer) | None if x.rank() == 0 => false,
        Some(Origin::Buffer | Origin::FoldedParameter) | None => {
            x.min(..).item()?.is_finite() && x.max(..).item()?.is_finite()
        }
    })
}
