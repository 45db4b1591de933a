//! Tracing each activation once.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::mem::{Discriminant, discriminant};
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use luxel_core::Tensor;
use luxel_core::internal::{Pointwise, Spec, SpecRef};

use super::{Activation, formulas};

/// A cache starts afresh when it holds this many functions.
const CAPACITY: usize = 256;

struct Cache<K>(RwLock<HashMap<K, Option<Arc<Pointwise>>>>);

impl<K: Eq + Hash> Cache<K> {
    fn new() -> Self {
        Self(RwLock::default())
    }

    /// No lock is held while tracing, since a closure may call another activation.
    fn get(
        &self,
        key: K,
        trace: impl FnOnce() -> Option<Arc<Pointwise>>,
    ) -> Option<Arc<Pointwise>> {
        if let Some(known) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return known.clone();
        }
        let traced = trace();
        let mut functions = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if functions.len() == CAPACITY {
            functions.clear();
        }
        functions.entry(key).or_insert(traced).clone()
    }
}

/// A user's closure inside an [`Activation`].
#[derive(Clone)]
pub struct CustomActivation {
    pub(super) function: Arc<dyn Fn(&Tensor) -> Tensor + Send + Sync>,
    traces: Arc<Cache<Spec>>,
}

impl CustomActivation {
    pub(super) fn new(function: impl Fn(&Tensor) -> Tensor + Send + Sync + 'static) -> Self {
        Self { function: Arc::new(function), traces: Arc::new(Cache::new()) }
    }
}

impl fmt::Debug for CustomActivation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Activation {
    /// The function as one kernel for such an input, unless it is a closure that cannot be fused.
    pub(crate) fn fused(&self, x: SpecRef) -> Option<Arc<Pointwise>> {
        static BUILT_IN: LazyLock<Cache<(Discriminant<Activation>, u64)>> =
            LazyLock::new(Cache::new);
        let composite = |x: &Tensor| Ok(formulas::composite(self, x));
        let option = match *self {
            Self::Custom(ref custom) => {
                return custom
                    .traces
                    .get(x.owned(), || Pointwise::trace_at(&x.owned(), composite).ok());
            }
            Self::LeakyRelu(value) | Self::ThresholdRelu(value) | Self::SoftShrink(value) => value,
            Self::Elu(value) | Self::Celu(value) => value,
            _ => 0.0,
        };
        BUILT_IN.get((discriminant(self), option.to_bits()), || {
            let function = Pointwise::trace(composite).ok()?;
            if let Some(slope) = formulas::slope(self) {
                function.derivative(|x| Ok(slope(x))).ok()?;
            }
            Some(function)
        })
    }
}
