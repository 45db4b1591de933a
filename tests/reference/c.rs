//! A case as exported C.

use libtest_mimic::Failed;
use luxel::export::CLibrary;
use luxel::prelude::*;

use crate::c_host::{COMPILERS, run_exported};
use crate::case::{Case, Named};
use crate::evaluate::evaluate;
use crate::support::Setting;

/// Runs both precisions, with the compiler that `LUXEL_CC` gives. Otherwise the cases take the compilers in turn.
pub fn run(case: &Case, position: usize) -> Result<(), Failed> {
    let compiler =
        std::env::var("LUXEL_CC").unwrap_or(COMPILERS[position % COMPILERS.len()].to_owned());
    let dtypes = [F64, F32];
    let both = |given: &[Named; 2]| {
        Ok([evaluate(&case.spec, &given[0])?, evaluate(&case.spec, &given[1])?])
    };
    let outcome = run_exported(
        (CLibrary::new("unit"), &compiler),
        both,
        &dtypes.map(|dtype| case.given(dtype)),
    )?;
    let results = outcome.map_err(|status| format!("the status is {status}"))?;
    let compare = |(results, dtype)| {
        case.compare(results, Setting { dtype, device: Device::Cpu, is_compiled: true })
    };
    results.iter().zip(dtypes).try_for_each(compare)
}
