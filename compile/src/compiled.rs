//! A compiled function of trees, with its cache.

use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use luxel_core::internal::{
    Call, Charge, Meter, Recent, Recording, Spec, Switches, TensorInternals, enforce_budget,
    hide_derivatives, is_exporting, lock, outside_export,
};
use luxel_core::{Result, Tensor, Tree, ensure};

use crate::fallbacks::DerivedFallbacks;
use crate::function::{Family, Function};
use crate::options::CompileOptions;
use crate::plan::Plan;
use crate::retracing;

/// The plans that one function keeps, unless it is told otherwise.
const DEFAULT_CAPACITY: usize = 32;

/// The default budget leaves a function this many plans of any size: enough for whole batches and a
/// shorter last one.
const DEFAULT_WANTED: usize = 2;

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
#[track_caller]
pub fn compile<X: Tree, Y: Tree>(
    f: impl Fn(&X) -> Result<Y> + Send + Sync + 'static,
) -> Compiled<X, Y> {
    let shared = Shared::new(Arc::new(f), CompileOptions::new(), Location::caller());
    Compiled { shared, capacity: DEFAULT_CAPACITY, wanted: DEFAULT_WANTED }
}

/// The function that [`compile`] returns. Clones share their plans, and any number of threads may
/// call it at once.
pub struct Compiled<X, Y> {
    shared: Arc<Shared<X, Y>>,
    capacity: usize,
    /// How many plans the default budget may not drop.
    wanted: usize,
}

type UserFunction<X, Y> = dyn Fn(&X) -> Result<Y> + Send + Sync;

struct Shared<X, Y> {
    f: Arc<UserFunction<X, Y>>,
    options: CompileOptions,
    /// Where `compile` was called.
    origin: &'static Location<'static>,
    recent: Mutex<Traces<X, Y>>,
    traces: AtomicUsize,
}

impl<X, Y> Shared<X, Y> {
    fn new(
        f: Arc<UserFunction<X, Y>>,
        options: CompileOptions,
        origin: &'static Location<'static>,
    ) -> Arc<Self> {
        let recent = Mutex::new(Recent::new(1));
        Arc::new(Self { f, options, origin, recent, traces: AtomicUsize::new(0) })
    }
}

type Trace<X, Y> = (Arc<Signature<X, Y>>, Arc<Traced>);
type Traces<X, Y> = Recent<Arc<Signature<X, Y>>, Arc<Traced>>;

/// The trees that a trace takes and gives. They hold no data.
struct Signature<X, Y> {
    input: X,
    specs: Vec<Spec>,
    output: Y,
}

impl<X: Tree, Y> Signature<X, Y> {
    fn fits(&self, x: &X, inputs: &[Tensor]) -> bool {
        self.specs.iter().map(Spec::borrowed).eq(inputs.iter().map(Tensor::spec))
            && self.input.same_structure(x)
    }
}

/// The part of a trace that is not generic, so that it is compiled once and not in each user's crate.
struct Traced {
    function: Arc<Function>,
    call: Arc<Call>,
    _constants_charge: Charge,
}

impl Traced {
    fn new(
        recording: Recording,
        options: CompileOptions,
        meter: &Meter,
        is_first: bool,
    ) -> Result<Self> {
        let family =
            Family { options, meter: meter.clone(), fallbacks: DerivedFallbacks::default() };
        let function = Arc::new(Function::new(&recording, family)?);
        // The first trace's constants are mostly captured weights, which dropping it would not free.
        // A later trace's new constants depend on its shapes, as a causal mask does, so they count.
        let constant_bytes = if is_first { 0 } else { function.new_constant_bytes };
        let call = Arc::new(function.as_call());
        Ok(Self { function, call, _constants_charge: meter.charge(constant_bytes) })
    }

    fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        // A replay would leave the operations to a plan that knows nothing of the switches.
        if self.function.captures_traced() && self.call.switches != Switches::ALL_ON {
            let (function, inputs) = self.function.lifted(inputs)?;
            Arc::new(Arc::new(function).as_call()).apply(&inputs.iter().collect::<Vec<_>>())
        } else if inputs.iter().any(Tensor::is_traced) && !self.function.captures_traced() {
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
    /// Sets how many plans are kept, at least one. The one used longest ago is dropped first.
    ///
    /// By default up to 32 are, but fewer if they are large. Those asked for here are kept whatever
    /// their size, unless you set a [budget](luxel_core::set_cache_budget) or memory runs out.
    #[must_use]
    pub fn capacity(self, plans: usize) -> Self {
        Self { capacity: plans.max(1), wanted: plans, ..self }
    }

    /// The same function with other options. It shares no plans with its earlier clones.
    #[must_use]
    pub fn compile_options(self, options: CompileOptions) -> Self {
        Self { shared: Shared::new(self.shared.f.clone(), options, self.shared.origin), ..self }
    }

    /// Applies the function. Under a transform, its derivatives are compiled and kept too.
    ///
    /// # Errors
    ///
    /// Those of the function when it is traced, which include reading a value, and an index out of
    /// range when it runs.
    pub fn call(&self, x: &X) -> Result<Y> {
        let inputs = x.leaves();
        // An export traces the function in its own way, which no plan should keep.
        if is_exporting() {
            let is_traced = inputs.iter().any(Tensor::is_traced);
            return if is_traced { (self.shared.f)(x) } else { outside_export(|| self.call(x)) };
        }
        let (signature, traced) = self.trace(x, &inputs)?;
        Ok(signature.output.with_leaves(traced.run(&inputs)?))
    }

    /// Like [`call`](Self::call), and donates the argument's buffers. A tensor that the function reads only to
    /// [update](Tensor::update_slice) it is then changed in place, unless a clone or a view could see that.
    ///
    /// ```
    /// use luxel_core::{DType, Tensor};
    ///
    /// let write = luxel_compile::compile(|[log, at]: &[Tensor; 2]| {
    ///     Ok([log.update_slice(0, at, &Tensor::from([1.0]))?, at + 1.0])
    /// });
    /// let mut state = [Tensor::zeros([100_000], DType::F64), Tensor::from(0_i64)];
    /// for _ in 0..3 {
    ///     state = write.call_owned(state)?;
    /// }
    /// assert_eq!(state[0].sum(..).item()?, 3.0);
    /// # Ok::<(), luxel_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `call`. The argument is then lost.
    #[doc(alias = "donate")]
    pub fn call_owned(&self, x: X) -> Result<Y> {
        let inputs = x.leaves();
        if is_exporting() || inputs.iter().any(Tensor::is_traced) {
            return self.call(&x);
        }
        let (signature, traced) = self.trace(&x, &inputs)?;
        drop(x);
        let outputs = if traced.function.captures_traced() {
            traced.run(&inputs)
        } else {
            traced.function.run_owned(inputs)
        };
        Ok(signature.output.with_leaves(outputs?))
    }

    /// The plan for arguments like these, compiled now if there is none.
    ///
    /// # Errors
    ///
    /// Those of the function when it is traced, and a traced tensor that it captures.
    pub fn plan(&self, x: &X) -> Result<Plan> {
        let function = &self.trace(x, &x.leaves())?.1.function;
        ensure!(
            !function.captures_traced(),
            Transform,
            "compile: a function that captures a traced tensor has no plan"
        );
        Plan::new(function, self.shared.traces.load(Ordering::Relaxed))
    }

    fn count_trace(&self, x: &X, function: &Function) {
        if self.shared.traces.fetch_add(1, Ordering::Relaxed) + 1 != retracing::MANY_TRACES {
            return;
        }
        let latest = lock(&self.shared.recent).latest().map(|last| last.input.named_leaves());
        let change = latest.map(|before| [before, x.named_leaves()]);
        retracing::warn(self.shared.origin, function.captures_traced(), change);
    }

    /// The trace for arguments like these, made now if none is kept.
    fn trace(&self, x: &X, inputs: &[Tensor]) -> Result<Trace<X, Y>> {
        let fits = |signature: &Arc<Signature<X, Y>>| signature.fits(x, inputs);
        if let Some((signature, traced)) = lock(&self.shared.recent).find(fits, self.wanted) {
            return Ok((signature.clone(), traced));
        }
        let is_first = self.shared.traces.load(Ordering::Relaxed) == 0;
        let (y, recording) = Recording::trace_tree(inputs, |leaves| {
            hide_derivatives(|| (self.shared.f)(&x.with_leaves(leaves.iter().cloned())))
        })?;
        let meter = Meter::default();
        let traced = Arc::new(Traced::new(recording, self.shared.options, &meter, is_first)?);
        self.count_trace(x, &traced.function);
        let signature = Arc::new(Signature {
            input: x.map_leaves(without_data),
            specs: inputs.iter().map(|input| input.spec().owned()).collect(),
            output: y.map_leaves(without_data),
        });
        let mut recent = lock(&self.shared.recent);
        // Another thread may have traced the same meanwhile.
        if !traced.function.captures_traced() && recent.find(fits, self.wanted).is_none() {
            recent.insert(signature.clone(), traced.clone(), meter, self.capacity, self.wanted);
            drop(recent);
            enforce_budget();
        }
        Ok((signature, traced))
    }
}

impl<X, Y> Clone for Compiled<X, Y> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), ..*self }
    }
}

impl<X, Y> fmt::Debug for Compiled<X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled").field("traces", &self.shared.traces).finish_non_exhaustive()
    }
}
