//! A case's file, and the comparison with it.

use std::collections::BTreeMap;
use std::path::Path;

use libtest_mimic::Failed;
use luxel::Element;
use luxel::prelude::*;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;

use crate::support::Setting;

/// Tensors by their dotted names.
pub type Named = BTreeMap<String, Tensor>;

/// The tensors whose names begin with a prefix, without it.
pub fn under(named: &Named, prefix: &str) -> Named {
    named
        .iter()
        .filter_map(|(name, x)| Some((name.strip_prefix(prefix)?.to_owned(), x.clone())))
        .collect()
}

/// The leaves of a tree, with a prefix on their names.
pub fn prefixed(prefix: &str, tree: &impl Tree) -> Named {
    tree.named_leaves().into_iter().map(|(name, x)| (format!("{prefix}{name}"), x)).collect()
}

pub struct Case {
    pub spec: Value,
    given: Named,
    expected: Named,
}

impl Case {
    pub fn read(path: &Path) -> Result<Self, Failed> {
        let bytes = std::fs::read(path)?;
        let (_, header) = SafeTensors::read_metadata(&bytes)?;
        let spec = header
            .metadata()
            .as_ref()
            .and_then(|metadata| metadata.get("spec"))
            .ok_or("the case has no spec")?;
        let tensors = SafeTensors::deserialize(&bytes)?
            .tensors()
            .into_iter()
            .map(|(name, view)| Ok((name, tensor(&view)?)));
        let is_given = |(name, _): &(String, Tensor)| {
            ["in.", "param.", "state.", "cot.", "tan."].iter().any(|p| name.starts_with(p))
        };
        let (given, expected) =
            tensors.collect::<Result<Vec<_>, Failed>>()?.into_iter().partition(is_given);
        Ok(Self { spec: serde_json::from_str(spec)?, given, expected })
    }

    pub fn given(&self, dtype: DType) -> Named {
        self.given.to_float(dtype).expect("the type is a float")
    }

    pub fn compare(&self, results: &Named, setting: Setting) -> Result<(), Failed> {
        let dtype = setting.dtype;
        let default = if dtype == F64 { 1e-10 } else { 5e-5 };
        let tolerance = self.spec["tolerance"][dtype.to_string()].as_f64().unwrap_or(default);
        if self.expected.is_empty() {
            return Err("the case expects nothing".into());
        }
        self.compare_with(results, &self.expected, setting, tolerance)
    }

    /// Compares the results that the case expects with other values.
    pub fn compare_with(
        &self,
        results: &Named,
        wanted: &Named,
        setting: Setting,
        tolerance: f64,
    ) -> Result<(), Failed> {
        for name in self.expected.keys() {
            let (want, dtype) = (&wanted[name], setting.dtype);
            let got = results.get(name).ok_or_else(|| format!("there is no result {name}"))?;
            let [got_values, wanted] = [got, want].map(|x| x.cast(F64).to_vec::<f64>().unwrap());
            let bound = tolerance
                * (1.0
                    + wanted.iter().filter(|x| x.is_finite()).fold(0.0, |max, x| x.abs().max(max)));
            let agrees = |(got, want): (&f64, &f64)| {
                got == want || (got.is_nan() && want.is_nan()) || (got - want).abs() <= bound
            };
            if (got.dtype(), got.device()) != (dtype, setting.device)
                || got.shape() != want.shape()
                || !got_values.iter().zip(&wanted).all(agrees)
            {
                return Err(format!(
                    "{name} in {setting:?} is\n{got:.12?}\nnot within {bound:e} of\n{want:.12?}"
                )
                .into());
            }
        }
        Ok(())
    }
}

fn tensor(view: &TensorView) -> Result<Tensor, Failed> {
    fn decode<T: Element, const SIZE: usize>(
        view: &TensorView,
        element: fn([u8; SIZE]) -> T,
    ) -> Result<Tensor> {
        Tensor::from_vec(
            view.data().as_chunks().0.iter().copied().map(element).collect(),
            view.shape(),
        )
    }
    Ok(match view.dtype() {
        Dtype::F32 => decode(view, f32::from_le_bytes),
        Dtype::F64 => decode(view, f64::from_le_bytes),
        Dtype::I64 => decode(view, i64::from_le_bytes),
        Dtype::BOOL => decode(view, |[byte]| byte != 0),
        other => return Err(format!("a case holds no {other:?}").into()),
    }?)
}
