//! A compiled function of trees, with its cache.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use luxel_core::internal::{Call, Recording, Spec};
use luxel_core::{Result, Tensor, Tree, ensure};

use crate::function::Function;
use crate::plan::Plan;

/// The plans that one function keeps, unless it is told otherwise.
const DEFAULT_CAPACITY: usize = 32;

/// Compiles a function of a tree of tensors.
///
/// `f` runs once for each structure, set of shapes and set of types that it is called with, on
/// tensors without values. So it cannot branch on them, and what it captures is read only then.
/// Pass whatever changes as an argument:
///
/// ```
/// use luxel_compile::compile;
/// use luxel_core::Tensor;
///
/// let scale = compile(|(c, x): &(Tensor, Tensor)| Ok(c * x));
/// for c in [2.0, 3.0] {
///     assert_eq!(scale.call(&(Tensor::from(c), Tensor::from([1.0])))?, Tensor::from([c]));
/// }
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// The function owns its captures, so none can go stale:
///
/// ```compile_fail,E0373
/// # use luxel_core::Tensor;
/// let c = 2.0;
/// let scale = luxel_compile::compile(|x: &Tensor| Ok(c * x));
/// ```
pub fn compile<X: Tree, Y: Tree>(
    f: impl Fn(&X) -> Result<Y> + Send + Sync + 'static,
) -> Compiled<X, Y> {
    let shared = Shared { f: Box::new(f), recent: Mutex::default(), traces: AtomicUsize::new(0) };
    Compiled { shared: Arc::new(shared), capacity: DEFAULT_CAPACITY }
}

/// The function that [`compile`] returns. Clones share their plans, and any number of threads may
/// call it at once.
pub struct Compiled<X, Y> {
    shared: Arc<Shared<X, Y>>,
    capacity: usize,
}

type UserFunction<X, Y> = dyn Fn(&X) -> Result<Y> + Send + Sync;

struct Shared<X, Y> {
    f: Box<UserFunction<X, Y>>,
    /// The one used last is last.
    recent: Mutex<Vec<Arc<Entry<X, Y>>>>,
    traces: AtomicUsize,
}

/// One trace. Its trees hold no data.
struct Entry<X, Y> {
    input: X,
    output: Y,
    traced: Traced,
}

/// The part of a trace that does not depend on the trees' types, so that no program compiles it again.
struct Traced {
    specs: Vec<Spec>,
    function: Arc<Function>,
    call: Arc<Call>,
}

impl Traced {
    fn new(recording: Recording) -> Result<Self> {
        let specs = recording.inputs().iter().map(|input| input.spec().owned()).collect();
        let function = Arc::new(Function::new(&recording)?);
        Ok(Self { specs, call: Arc::new(function.as_call()), function })
    }

    fn fits(&self, inputs: &[Tensor]) -> bool {
        self.specs.iter().map(Spec::borrowed).eq(inputs.iter().map(Tensor::spec))
    }

    fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        if inputs.iter().any(Tensor::is_traced) && !self.function.captures_traced() {
            self.call.apply(&inputs.iter().collect::<Vec<_>>())
        } else {
            self.function.run(inputs)
        }
    }
}

fn without_data(leaf: &Tensor) -> Tensor {
    Tensor::like(&leaf.spec().owned())
}

impl<X: Tree, Y: Tree> Compiled<X, Y> {
    /// Sets how many plans are kept, which is 32 by default and at least one. The one used longest
    /// ago is dropped first.
    #[must_use]
    pub fn capacity(self, plans: usize) -> Self {
        Self { capacity: plans.max(1), ..self }
    }

    /// Applies the function. Under a transform, its derivatives are compiled and kept too.
    ///
    /// # Errors
    ///
    /// Those of the function when it is traced, which include reading a value, and an index out of
    /// range when it runs.
    pub fn call(&self, x: &X) -> Result<Y> {
        let inputs = x.leaves();
        let entry = self.entry(x, &inputs)?;
        Ok(entry.output.with_leaves(entry.traced.run(&inputs)?))
    }

    /// The plan for arguments like these, compiled now if there is none.
    ///
    /// # Errors
    ///
    /// Those of the function when it is traced, and a traced tensor that it captures.
    pub fn plan(&self, x: &X) -> Result<Plan> {
        let function = &self.entry(x, &x.leaves())?.traced.function;
        ensure!(
            !function.captures_traced(),
            Transform,
            "compile: a function that captures a traced tensor has no plan"
        );
        Ok(Plan::new(function.executable()?, self.shared.traces.load(Ordering::Relaxed)))
    }

    fn recent(&self) -> MutexGuard<'_, Vec<Arc<Entry<X, Y>>>> {
        self.shared.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(
        recent: &mut Vec<Arc<Entry<X, Y>>>,
        x: &X,
        inputs: &[Tensor],
    ) -> Option<Arc<Entry<X, Y>>> {
        let fits =
            |entry: &Arc<Entry<X, Y>>| entry.traced.fits(inputs) && entry.input.same_structure(x);
        let entry = recent.remove(recent.iter().rposition(fits)?);
        recent.push(entry);
        recent.last().cloned()
    }

    fn entry(&self, x: &X, inputs: &[Tensor]) -> Result<Arc<Entry<X, Y>>> {
        if let Some(entry) = Self::find(&mut self.recent(), x, inputs) {
            return Ok(entry);
        }
        self.shared.traces.fetch_add(1, Ordering::Relaxed);
        let (y, recording) = Recording::trace_tree(inputs, |leaves| {
            (self.shared.f)(&x.with_leaves(leaves.iter().cloned()))
        })?;
        let traced = Traced::new(recording)?;
        let entry = Arc::new(Entry {
            input: x.map_leaves(without_data),
            output: y.map_leaves(without_data),
            traced,
        });
        let mut recent = self.recent();
        // Another thread may have traced the same meanwhile.
        if !entry.traced.function.captures_traced() && Self::find(&mut recent, x, inputs).is_none()
        {
            while recent.len() >= self.capacity {
                recent.remove(0);
            }
            recent.push(entry.clone());
        }
        Ok(entry)
    }
}

impl<X, Y> Clone for Compiled<X, Y> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), capacity: self.capacity }
    }
}

impl<X, Y> fmt::Debug for Compiled<X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled").field("traces", &self.shared.traces).finish_non_exhaustive()
    }
}
