//! The choices that a format makes for the trace of its export.

use std::cell::Cell;

thread_local! {
    static STYLE: Cell<ExportStyle> = const { Cell::new(ExportStyle::PLAIN) };
}

/// How a format wants a function traced. No choice changes what the function computes.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct ExportStyle {
    /// Composites keep their names.
    pub keeps_names: bool,
    /// `vmap` batches a loop's body, and never takes the members one by one.
    pub batches_loops: bool,
    /// The trace must serve other sizes too, so no method may be chosen by a size.
    pub is_for_any_size: bool,
}

impl ExportStyle {
    pub(super) const PLAIN: Self =
        Self { keeps_names: false, batches_loops: false, is_for_any_size: false };

    /// Runs `trace` in this style.
    pub fn apply<R>(self, trace: impl FnOnce() -> R) -> R {
        struct RestoreStyle(ExportStyle);
        impl Drop for RestoreStyle {
            fn drop(&mut self) {
                STYLE.set(self.0);
            }
        }
        let _restore = RestoreStyle(STYLE.replace(self));
        trace()
    }
}

#[doc(hidden)]
#[inline]
pub fn export_style() -> ExportStyle {
    STYLE.get()
}
