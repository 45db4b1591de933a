//! Runs a finished file beside its function at small sizes, whose traces cannot be compared node by node.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Device, Layer, Result, Rng, Tensor};

use super::encode::{fits_in_one_file, in_one_file};
use super::sizes::{Prober, Probes};
use super::writer::Written;
use crate::Function;
use crate::function::Named;
use crate::onnx::import::OnnxModel;

/// How far above its least each variable is tried. A special case for short inputs includes the shortest.
const EXCESSES: [i64; 5] = [0, 1, 2, 4, 7];

/// A share of an output's largest element. It looks for another formula, and must not be set off by rounding.
const TOLERANCE: f64 = 1e-3;

/// Refuses a file that gives other values than the function, on random inputs. Where either fails, no wrong number
/// comes out, so that passes.
pub fn try_at_small_sizes(
    function: &Function,
    prober: &Prober,
    probes: &Probes,
    written: &Written,
) -> Result<()> {
    if !fits_in_one_file(written) {
        return Ok(());
    }
    let Ok(model) = OnnxModel::from_bytes(&in_one_file(written)?) else { return Ok(()) };
    let (ps, st) = model.setup(&mut Rng::new(0).with_dtype(model.dtype()));
    let (model, names) = (model.by_name(), function.inputs()?);
    let differs = |point: &[i64], seed: u64| {
        let run = || -> Result<bool> {
            let mut rng = Rng::new(seed);
            let inputs = prober
                .inputs_at(point)
                .iter()
                .map(|like| draw(&mut rng, like))
                .collect::<Result<Vec<_>>>()?;
            let named = |((name, _), x): (&(String, Tensor), &Tensor)| {
                Ok((name.clone(), x.moved(Device::Cpu)?))
            };
            let (found, _) = model.apply(
                &names.iter().zip(&inputs).map(named).collect::<Result<_>>()?,
                &ps,
                &st,
            )?;
            are_different(&found, &function.call(&inputs)?)
        };
        // Tensor arithmetic panics at a size that the function does not take.
        matches!(catch_unwind(AssertUnwindSafe(run)), Ok(Ok(true)))
    };
    let differs_often =
        |point: &[i64]| differs(point, 0) && (1..4).any(|seed| differs(point, seed));
    let is_traced = |point: &Vec<i64>| prober.try_trace(point).is_ok();
    let wrong = probes
        .small_points(&EXCESSES)
        .into_iter()
        .filter(is_traced)
        .find(|point| differs_often(point));
    match wrong {
        // The graph is exact at a probe. A difference there too shows only that the function magnifies rounding.
        Some(point) if !differs_often(&probes.points[0]) => Err(probes.refusal(&format!(
            "at {}, the function breaks the pattern of larger sizes; `lengths` can leave that size out",
            probes.describe_point(&point)
        ))),
        _ => Ok(()),
    }
}

/// Integers are 0 or 1, which nearly any table has rows for.
fn draw(rng: &mut Rng, like: &Tensor) -> Result<Tensor> {
    let x = rng.normal(like.shape());
    if like.dtype().is_float() { x } else { x.greater(-0.5) }
        .cast(like.dtype())
        .moved(like.device())
}

fn are_different(found: &BTreeMap<String, Tensor>, expected: &Named) -> Result<bool> {
    for (name, want) in expected {
        let [got, want] = [&found[name], &want.moved(Device::Cpu)?].map(|x| x.cast(DType::F64));
        if got.shape() != want.shape() {
            return Ok(true);
        }
        let largest = want
            .to_vec::<f64>()?
            .into_iter()
            .filter(|x| x.is_finite())
            .fold(1e-2, |most, x| x.abs().max(most));
        let is_close = (&got - &want).abs().less_equal(TOLERANCE * largest);
        if (is_close | got.equal(&want) | got.is_nan() & want.is_nan()).all(..).item()? == 0.0 {
            return Ok(true);
        }
    }
    Ok(false)
}
