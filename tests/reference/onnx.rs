//! Runs a case's exported form in ONNX Runtime.

#[path = "../onnx_export/runtime.rs"]
mod runtime;

use libtest_mimic::Failed;
use luxel::export::{Function, OnnxFile};
use luxel::prelude::*;

use crate::case::{Case, Named};
use crate::evaluate::evaluate;
use crate::support::Setting;

/// It needs `LUXEL_PYTHON`, a Python with onnx and onnxruntime.
pub fn run(case: &Case) -> Result<(), Failed> {
    for dtype in [F64, F32] {
        let (given, f) = (case.given(dtype), |given: &Named| evaluate(&case.spec, given));
        let results = match runtime::Saved::new(&OnnxFile::new(Function::new(f, &given))) {
            // ONNX has no decomposition, and the error must say so.
            Err(error) if error.to_string().ends_with("to ONNX, which has no such operator") => {
                continue;
            }
            saved => f(&given)?.with_leaves(saved?.run(&given)?),
        };
        case.compare(&results, Setting { dtype, device: Device::Cpu, is_compiled: true })?;
    }
    Ok(())
}
