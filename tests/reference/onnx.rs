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
        let saved = runtime::Saved::new(&OnnxFile::new(Function::new(f, &given)))?;
        let results = f(&given)?.with_leaves(saved.run(&given)?);
        case.compare(&results, Setting { dtype, device: Device::Cpu, is_compiled: true })?;
    }
    Ok(())
}
