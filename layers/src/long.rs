//! When a layer's steps become a loop in the compiler.

use luxel_core::Result;
use luxel_core::internal::{Attempt, attempt, export_style, is_exporting};

/// Up to this many steps are unrolled. That compiles soon enough, and lets passes work across steps.
const MAX_UNROLLED: usize = 100;

/// What `scan` gives, if there are many steps or they are being exported. On `None` the caller unrolls them.
/// That serves a step which reads values or changes a shape, and gives the error of one that fails.
pub fn if_long<T>(steps: usize, scan: impl FnOnce() -> Result<T>) -> Option<T> {
    // A single step is no exception if the export must serve every number of them.
    let when_exported = if export_style().is_for_any_size { 0 } else { 1 };
    let most_unrolled = if is_exporting() { when_exported } else { MAX_UNROLLED };
    match (steps > most_unrolled).then(|| attempt(scan))? {
        Ok(Attempt::Traced(result)) => Some(result),
        Ok(Attempt::NeedsValues) | Err(_) => None,
    }
}
