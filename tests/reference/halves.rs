//! A case in half precision, against `f64` on the same rounded inputs.

use libtest_mimic::Failed;
use luxel::prelude::*;

use crate::case::{Case, Named};
use crate::evaluate::evaluate;
use crate::support::Setting;

/// The error allowed, in roundings of the largest result. Second derivatives take many operations.
const ROUNDINGS: f64 = 16.0;

/// A training of this many steps rounds its weights at each one. It gets a bound of its own, since the
/// error of one run in `f32` varies twofold with the order of its sums.
const LONG_TRAINING: u64 = 300;

fn allowed_roundings(case: &Case, dtype: DType) -> f64 {
    let call = &case.spec["call"];
    match (call["op"] == "train" && call["steps"].as_u64() >= Some(LONG_TRAINING), dtype) {
        (false, _) => ROUNDINGS,
        (true, DType::F16) => 33.0,
        (true, _) => 42.0,
    }
}

/// Whether half precision can pose the case. A loop that stops at a tolerance needs more digits.
pub fn suits(case: &Case) -> bool {
    case.spec["call"]["tolerance"].is_null()
}

pub fn run(case: &Case) -> Result<(), Failed> {
    for (dtype, rounding) in [(DType::F16, 2_f64.powi(-11)), (DType::BF16, 2_f64.powi(-8))] {
        let given = case.given(dtype);
        if count_finite(&given)? < count_finite(&case.given(F32))? {
            continue;
        }
        let wanted = evaluate(&case.spec, &given.to_float(F64)?)?;
        // A case that magnifies roundings, as by cancellation, does so in `f32` too.
        let magnification = roundings_lost(&evaluate(&case.spec, &given.to_float(F32)?)?, &wanted)?;
        let tolerance = allowed_roundings(case, dtype).max(4.0 * magnification) * rounding;
        for setting in Setting::all().filter(|setting| setting.dtype == F32) {
            let (spec, setting) = (case.spec.clone(), Setting { dtype, ..setting });
            let evaluate = setting.function(move |given| evaluate(&spec, given));
            let results = evaluate(&given.to_device(&setting.device)?)?;
            case.compare_with(&results, &wanted, setting, tolerance)?;
        }
    }
    Ok(())
}

fn count_finite(tensors: &Named) -> Result<f64> {
    tensors.values().map(|x| x.cast(F64).is_finite().sum(..).item()).sum()
}

/// The largest error of results in `f32`, in its roundings.
fn roundings_lost(results: &Named, wanted: &Named) -> Result<f64> {
    let largest = |x: Tensor| -> Result<f64> {
        Ok(x.abs().to_vec::<f64>()?.into_iter().filter(|x| x.is_finite()).fold(0.0, f64::max))
    };
    wanted.iter().try_fold(0.0, |worst: f64, (name, want)| {
        let want = want.cast(F64);
        let error = largest(results[name].cast(F64) - &want)? / (1.0 + largest(want)?);
        Ok(worst.max(error * 2_f64.powi(24)))
    })
}
