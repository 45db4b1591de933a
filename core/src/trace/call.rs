//! A function with its own derivative rule: how users add an operation.

use std::sync::{Arc, Mutex, PoisonError};

use luxel_lib_kernels::internal::{Operator, Spec, Switches};

use super::composite::Composite;
use super::exporting::note_origin;
use super::node::{Node, Op, Role};
use super::scan::Scan;
use super::scope::{ScopeSet, is_staged};
use crate::internals::TensorInternals;
use crate::tensor::{Tensor, Value};
use crate::{DType, Device, Result, ensure};

/// A function from leaves to leaves.
pub type Flat = Arc<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;

/// How a [`Call`] from `x` to `y` is differentiated.
#[derive(Clone)]
#[doc(hidden)]
pub enum Rule {
    /// By running the body again under the transform, so that none of its insides is kept.
    /// A compiled function keeps the calls that this gives.
    Recompute(Option<Arc<Derivatives>>),
    /// By a function from `x`, `y` and `dx` to `dy`.
    Jvp(Flat),
    /// By a function from `x`, `y` and `dy` to `dx`.
    Vjp(Flat),
    /// It is linear in all inputs but the first `constants`. The transpose takes those and `dy`.
    /// Unless there are none, forward mode needs `tangents`, a rule like that of `Jvp`.
    Linear { constants: usize, transpose: Flat, tangents: Option<Flat> },
    /// By the rules of a `CustomOp`.
    Custom(Arc<dyn CustomRules>),
    /// It is a loop, whose rules follow from its body's.
    Scan(Arc<Scan>),
    /// It has no derivative, for this reason.
    Missing(&'static str),
}

/// Rules in which a zero is `None`. `CustomOp` describes their arguments.
#[doc(hidden)]
pub trait CustomRules: Send + Sync {
    fn jvp(&self, x: &[Tensor], y: &[Tensor], dx: &[Option<Tensor>])
    -> Result<Vec<Option<Tensor>>>;

    fn transpose(
        &self,
        x: &[Tensor],
        is_linear: &[bool],
        dy: &[Option<Tensor>],
    ) -> Result<Vec<Option<Tensor>>>;

    fn batch(&self, x: &[Tensor], is_batched: &[bool], size: usize) -> Result<Option<Vec<Tensor>>>;
}

/// How one call comes from another. The flags mark the inputs that vary.
#[derive(PartialEq, Eq)]
#[doc(hidden)]
pub enum Derivation {
    Tangents(Vec<bool>),
    /// And then the outputs that have a cotangent.
    Cotangents(Vec<bool>, Vec<bool>),
    Batched(Vec<bool>, usize),
}

/// The calls that transforms have derived from a compiled one.
#[doc(hidden)]
pub struct Derivatives {
    compile: Box<dyn Fn(Call) -> Call + Send + Sync>,
    known: Mutex<Vec<(Derivation, Arc<Call>)>>,
}

impl Derivatives {
    /// The oldest is dropped beyond this, since a batch may have ever new sizes.
    const CAPACITY: usize = 16;

    pub fn new(compile: impl Fn(Call) -> Call + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { compile: Box::new(compile), known: Mutex::default() })
    }
}

/// What an exporter may put in the place of a call that reads values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Meaning {
    /// It fails unless all of its first input is true, and gives that input.
    Check,
    /// It gives its inputs.
    Identity,
}

/// A function that transforms see as one operation.
#[doc(hidden)]
pub struct Call {
    pub name: &'static str,
    /// When there is data, it gets plain tensors, and so may read them.
    pub body: Flat,
    /// Whether the body is known to read values, so that tracing it is not even tried.
    pub is_opaque: bool,
    pub meaning: Option<Meaning>,
    pub rule: Rule,
    pub outputs: Vec<Spec>,
    /// Set if each index of the outputs' first axes depends only on that of the flagged inputs.
    pub batched_inputs: Option<Vec<bool>>,
    /// For a derivative, the outputs that are always zero.
    pub zero_outputs: Vec<usize>,
    /// What a compiled function allows, which also binds any plan that inlines it.
    pub switches: Switches,
    /// Set if it only gives a name to its last inputs.
    pub composite: Option<Composite>,
    /// The kernel that the body runs, which a plan can then run on its own buffers.
    pub operator: Option<Operator>,
}

#[doc(hidden)]
impl Call {
    pub fn new(name: &'static str, body: Flat, rule: Rule, outputs: Vec<Spec>) -> Self {
        Self {
            name,
            body,
            is_opaque: false,
            meaning: None,
            rule,
            outputs,
            batched_inputs: None,
            zero_outputs: Vec::new(),
            switches: Switches::ALL_ON,
            composite: None,
            operator: None,
        }
    }

    /// Has transforms run the body again. Unlike a checkpoint's, its work may be shared with other calls.
    #[must_use]
    pub fn unfenced(self) -> Self {
        Self { rule: Rule::Recompute(Some(Derivatives::new(Self::unfenced))), ..self }
    }

    /// The call that `derive` gives, compiled and kept if this one is compiled.
    pub fn derived(&self, derivation: Derivation, derive: impl FnOnce() -> Self) -> Arc<Self> {
        let Rule::Recompute(Some(derivatives)) = &self.rule else { return Arc::new(derive()) };
        let mut known = derivatives.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, call)) = known.iter().find(|(other, _)| *other == derivation) {
            return call.clone();
        }
        if known.len() == Derivatives::CAPACITY {
            known.remove(0);
        }
        let call = Arc::new((derivatives.compile)(derive()));
        known.push((derivation, call.clone()));
        call
    }

    /// Runs the body if the inputs have data, and records the call if one of them is traced.
    pub fn apply(self: &Arc<Self>, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        inputs.iter().try_for_each(|input| input.check_usable())?;
        if !inputs.iter().all(|input| input.has_values()) || is_staged(inputs) {
            return Ok(
                self.record(inputs, self.outputs.iter().cloned().map(Value::Unknown).collect())
            );
        }
        let results =
            (self.body)(&inputs.iter().map(|input| input.untraced()).collect::<Vec<_>>())?;
        self.check_results(&results)?;
        Ok(self.with_results(inputs, &results))
    }

    /// Refuses what a body must not return.
    pub fn check_results(&self, results: &[Tensor]) -> Result<()> {
        let name = self.name;
        ensure!(
            !results.iter().any(Tensor::is_traced),
            Transform,
            "{name}: the function captures a tensor that a transform is tracing; pass it as an argument"
        );
        self.check_shapes(results)
    }

    /// Refuses results that differ from the declared outputs.
    pub fn check_shapes(&self, results: &[Tensor]) -> Result<()> {
        let (name, specs) = (self.name, || results.iter().map(Tensor::spec));
        ensure!(
            specs().eq(self.outputs.iter().map(Spec::borrowed)),
            Shape,
            "{name}: expected the outputs {:?}, got {:?}",
            self.outputs.iter().map(|spec| spec.borrowed().to_string()).collect::<Vec<_>>(),
            specs().map(|spec| spec.to_string()).collect::<Vec<_>>()
        );
        Ok(())
    }

    /// Records a call whose results are already computed.
    pub fn with_results(self: &Arc<Self>, inputs: &[&Tensor], results: &[Tensor]) -> Vec<Tensor> {
        self.record(inputs, results.iter().map(|result| result.value().clone()).collect())
    }

    fn record(self: &Arc<Self>, inputs: &[&Tensor], values: Box<[Value]>) -> Vec<Tensor> {
        let Some(scopes) = ScopeSet::following(inputs, true) else {
            return values.into_iter().map(|value| Tensor::new(value, None)).collect();
        };
        note_origin(self);
        let node = Node::new(Op::Call(self.clone()), inputs, scopes, Role::AllResults(values));
        let unused = Spec { shape: Default::default(), dtype: DType::Bool, device: Device::Cpu };
        results_of(&Tensor::new(Value::Unknown(unused), Some(node)))
    }
}

/// A new tensor for each result of a recorded call, and none for any other tensor.
pub(super) fn results_of(all: &Tensor) -> Vec<Tensor> {
    let Some(Node { role: Role::AllResults(values), .. }) = all.node() else { return Vec::new() };
    let result = |(index, value): (usize, &Value)| {
        let scopes = ScopeSet::following(&[all], value.spec().dtype.is_float());
        Tensor::new(
            value.clone(),
            scopes.map(|scopes| Node::new(Op::Identity, &[all], scopes, Role::OneOf(index))),
        )
    };
    values.iter().enumerate().map(result).collect()
}
