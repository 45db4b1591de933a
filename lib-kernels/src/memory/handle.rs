//! A shared pointer whose drop is not inlined.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// Code on tensors drops them on every path, those of panics included. It compiles sooner with this
/// than with a plain `Arc`.
pub struct Handle<T>(ManuallyDrop<Arc<T>>);

impl<T> Handle<T> {
    /// The first handle to a value.
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(Arc::new(value)))
    }

    /// The value, if this was its last handle.
    pub fn into_inner(self) -> Option<T> {
        let mut handle = ManuallyDrop::new(self);
        // SAFETY: the handle is neither used again nor dropped.
        Arc::into_inner(unsafe { ManuallyDrop::take(&mut handle.0) })
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Handle<T> {
    type Target = Arc<T>;

    fn deref(&self) -> &Arc<T> {
        &self.0
    }
}

impl<T> DerefMut for Handle<T> {
    fn deref_mut(&mut self) -> &mut Arc<T> {
        &mut self.0
    }
}

impl<T> Drop for Handle<T> {
    #[inline(never)]
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { ManuallyDrop::drop(&mut self.0) }
    }
}
