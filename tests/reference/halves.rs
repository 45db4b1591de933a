//! A case in half precision, against `f64` on the same rounded inputs.

use libtest_mimic::Failed;
use luxel::prelude::*;

use crate::case::Case;
use crate::evaluate::evaluate;
use crate::support::Setting;

/// The error allowed, in roundings of the largest result. Second derivatives take many operations.
const ROUNDINGS: f64 = 16.0;

/// The two types take the cases in turn, to save time.
pub fn run(case: &Case, position: usize) -> Result<(), Failed> {
    let (dtype, rounding) =
        [(DType::F16, 2_f64.powi(-11)), (DType::BF16, 2_f64.powi(-8))][position % 2];
    let given = case.given(dtype);
    let wanted = evaluate(&case.spec, &given.to_float(F64)?)?;
    for setting in Setting::all().filter(|setting| setting.dtype == F32) {
        let (spec, setting) = (case.spec.clone(), Setting { dtype, ..setting });
        let evaluate = setting.function(move |given| evaluate(&spec, given));
        let results = evaluate(&given.to_device(&setting.device)?)?;
        case.compare_with(&results, &wanted, setting, ROUNDINGS * rounding)?;
    }
    Ok(())
}
