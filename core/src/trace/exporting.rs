//! What a trace keeps only when it is for export: the layer that each call comes from.

use std::cell::RefCell;
use std::sync::Arc;

use super::call::Call;
use super::export_style::ExportStyle;
use crate::Error;

thread_local! {
    static EXPORT: RefCell<Option<Origins>> = const { RefCell::new(None) };
}

/// The name and the label of each layer around a call, the outermost first.
type Nesting = Vec<(String, String)>;

/// The calls that a trace has recorded inside layers.
#[derive(Default)]
#[doc(hidden)]
pub struct Origins {
    current: Nesting,
    calls: Vec<(Arc<Call>, Nesting)>,
}

impl Origins {
    /// Names the layer that a call comes from in an error. A call that a transform has derived from another
    /// is known only by its name, so it gets a layer only if no other layer has a call of that name.
    pub fn locate(&self, call: &Arc<Call>, error: Error) -> Error {
        let own = self.calls.iter().find(|(other, _)| Arc::ptr_eq(call, other));
        let mut namesakes = self.calls.iter().filter(|(other, _)| other.name == call.name);
        let only = namesakes.next().filter(|first| namesakes.all(|other| other.1 == first.1));
        let Some((_, nesting)) = own.or(only) else { return error };
        let enclose = |error: Error, (name, label): &(String, String)| {
            let error = error.in_layer(label);
            if name.is_empty() { error } else { error.within(name) }
        };
        nesting.iter().rev().fold(error, enclose)
    }
}

/// Restores the thread's earlier state, after a panic too.
struct Restore(Option<Origins>);

impl Drop for Restore {
    fn drop(&mut self) {
        EXPORT.set(self.0.take());
    }
}

/// Runs `trace` as an export.
#[doc(hidden)]
pub fn exporting<R>(trace: impl FnOnce() -> R) -> (R, Origins) {
    let _restore = Restore(EXPORT.replace(Some(Origins::default())));
    (trace(), EXPORT.take().unwrap_or_default())
}

/// Runs `work` as if no export were tracing.
#[doc(hidden)]
pub fn outside_export<R>(work: impl FnOnce() -> R) -> R {
    let _restore = Restore(EXPORT.take());
    ExportStyle::PLAIN.apply(work)
}

/// Whether the current function is being traced for export. A solver should then keep its loops as loops,
/// however few their steps.
pub fn is_exporting() -> bool {
    EXPORT.with_borrow(Option::is_some)
}

/// Runs `apply`, which applies a layer. The outermost layer's name is empty.
#[doc(hidden)]
pub fn inside_layer<R>(name: &str, label: impl FnOnce() -> String, apply: impl FnOnce() -> R) -> R {
    if !is_exporting() {
        return apply();
    }
    let layer = (name.to_owned(), label());
    EXPORT.with_borrow_mut(|origins| origins.as_mut().map(|origins| origins.current.push(layer)));
    let result = apply();
    EXPORT.with_borrow_mut(|origins| origins.as_mut().map(|origins| origins.current.pop()));
    result
}

pub(super) fn note_origin(call: &Arc<Call>) {
    EXPORT.with_borrow_mut(|origins| {
        if let Some(origins) = origins.as_mut().filter(|origins| !origins.current.is_empty()) {
            origins.calls.push((call.clone(), origins.current.clone()));
        }
    });
}
