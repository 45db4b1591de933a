//! Operations that users add, with the same four rules as a built-in primitive.

use std::sync::Arc;

use luxel_core::internal::{
    Attempt, Call, CustomRules, Meaning, Operator, Recording, Rule, Spec, SpecRef, TensorInternals,
    attempt, counted, seal,
};
use luxel_core::{Error, ErrorKind, Result, Tensor, ensure};

use crate::checked::speaks_for_itself;
use crate::custom::sealed;

/// An operation of your own, which [`apply`] runs. Every transform then works on it.
///
/// A rule is written in tensor operations, and may [`apply`] this or any other operation. So it can
/// be transformed in turn, to any order. A tangent or cotangent of `None` is zero. Every tensor that
/// a transform may trace must be an input, not a field.
///
/// For a function that needs only a derivative, [`custom_jvp`](crate::custom_jvp) is shorter.
///
/// ```
/// use luxel_ad::extend::{CustomOp, apply};
/// use luxel_ad::{hessian, vmap};
/// use luxel_core::{Result, Tensor};
///
/// struct CubeRoot;
///
/// impl CustomOp for CubeRoot {
///     fn name(&self) -> &'static str {
///         "cube_root"
///     }
///
///     fn output_like(&self, x: &[Tensor]) -> Result<Vec<Tensor>> {
///         Ok(x.to_vec())
///     }
///
///     fn evaluate(&self, x: &[Tensor]) -> Result<Vec<Tensor>> {
///         Ok(vec![x[0].as_ndarray::<f64>()?.mapv(f64::cbrt).into()])
///     }
///
///     fn jvp(&self, _: &[Tensor], y: &[Tensor], dx: &[Option<Tensor>]) -> Result<Vec<Option<Tensor>>> {
///         Ok(vec![dx[0].as_ref().map(|dx| dx / (3.0 * y[0].square()))])
///     }
///
///     // An elementwise function takes a batch as it takes any other shape.
///     fn batch(&self, x: &[Tensor], _: &[bool]) -> Result<Option<Vec<Tensor>>> {
///         apply(Self, x).map(Some)
///     }
/// }
///
/// let cube_root = |x: &Tensor| Ok(apply(CubeRoot, &[x.clone()])?.remove(0));
/// let second = vmap(|x| hessian(cube_root, x), &Tensor::from([1.0, 8.0]))?;
/// assert!((second.at(0, 1).item()? + 1.0 / 144.0).abs() < 1e-15);
/// # Ok::<(), luxel_core::Error>(())
/// ```
pub trait CustomOp: Send + Sync + 'static {
    /// What errors, traces and plans call the operation.
    fn name(&self) -> &'static str;

    /// The shape rule: tensors with the outputs' shapes, types and devices. It gets zeros in place
    /// of the inputs, and zeros of any shape take no memory.
    ///
    /// # Errors
    ///
    /// If the inputs do not fit the operation.
    fn output_like(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>>;

    /// Computes the outputs. The inputs have values, unless [`reads_values`](Self::reads_values) is
    /// false.
    ///
    /// # Errors
    ///
    /// Any of your own.
    fn evaluate(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>>;

    /// Whether `evaluate` reads its inputs' values, as it does by default. A plan then calls it
    /// between its kernels. Otherwise the compiler inlines it, and `vmap` needs no rule to be fast.
    fn reads_values(&self) -> bool {
        true
    }

    /// The forward derivative: a tangent for each output, which must be linear in `tangents`.
    /// Reverse mode transposes it, so this one rule gives both modes.
    ///
    /// # Errors
    ///
    /// By default, that the operation has no derivative.
    fn jvp(
        &self,
        inputs: &[Tensor],
        outputs: &[Tensor],
        tangents: &[Option<Tensor>],
    ) -> Result<Vec<Option<Tensor>>> {
        let _ = (inputs, outputs, tangents);
        Err(Error::new(ErrorKind::Transform, "it has no derivative; implement CustomOp::jvp"))
    }

    /// The transpose, with an entry for each input. Reverse mode needs it only if some `jvp` applies
    /// this operation to tangents. Those inputs are marked in `is_linear`, and are given as zeros.
    /// The entries of the others are ignored.
    ///
    /// # Errors
    ///
    /// By default, that the operation has no transpose.
    fn transpose(
        &self,
        inputs: &[Tensor],
        is_linear: &[bool],
        cotangents: &[Option<Tensor>],
    ) -> Result<Vec<Option<Tensor>>> {
        let _ = (inputs, is_linear, cotangents);
        let message = "a forward rule applies it to a tangent; implement CustomOp::transpose";
        Err(Error::new(ErrorKind::Transform, message))
    }

    /// The batching rule. The inputs marked in `is_batched` have a new first axis, and every output
    /// must have it too. With `None`, the default, `vmap` evaluates each member in turn.
    ///
    /// # Errors
    ///
    /// Any of your own.
    fn batch(&self, inputs: &[Tensor], is_batched: &[bool]) -> Result<Option<Vec<Tensor>>> {
        let _ = (inputs, is_batched);
        Ok(None)
    }
}

/// Runs an operation, or records it for the transforms that trace its inputs.
///
/// # Errors
///
/// Those of its methods, which get its name in front, and outputs that differ from what
/// [`output_like`](CustomOp::output_like) says.
pub fn apply(op: impl CustomOp, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    apply_shared(Arc::new(op), inputs, None)
}

/// Like [`apply`], for an operation whose `evaluate` only runs this kernel.
#[doc(hidden)]
pub fn apply_operator(
    op: impl CustomOp,
    operator: Operator,
    inputs: &[Tensor],
) -> Result<Vec<Tensor>> {
    let batched_inputs = matches!(operator, Operator::Resize(_)).then(|| vec![true]);
    let call = Call { operator: Some(operator), batched_inputs, ..as_call(Arc::new(op), inputs)? };
    Arc::new(call).apply(&inputs.iter().collect::<Vec<_>>())
}

pub fn apply_shared(
    op: Arc<dyn CustomOp>,
    inputs: &[Tensor],
    meaning: Option<Meaning>,
) -> Result<Vec<Tensor>> {
    Arc::new(Call { meaning, ..as_call(op, inputs)? }).apply(&inputs.iter().collect::<Vec<_>>())
}

fn as_call(op: Arc<dyn CustomOp>, inputs: &[Tensor]) -> Result<Call> {
    let name = op.name();
    let zeros: Vec<_> = inputs.iter().map(Tensor::zeros_like).collect();
    let like = op.output_like(&zeros).map_err(|error| error.during(name))?;
    ensure!(!like.is_empty(), Structure, "{name}: an operation needs at least one output");
    let outputs: Vec<_> = like.iter().map(|y| y.spec().owned()).collect();
    let rule = Rule::Custom(Arc::new(Checked { op: op.clone(), outputs: outputs.clone() }));
    let is_opaque = op.reads_values();
    let named =
        move |error: Error| if speaks_for_itself(name) { error } else { error.during(name) };
    let body = sealed(move |x| op.evaluate(x).map_err(named));
    let call = Call { is_opaque, ..Call::new(name, body, rule, outputs) };
    if !is_opaque && !inputs.iter().all(Tensor::has_values) {
        refuse_captures(&call, inputs)?;
    }
    Ok(call)
}

/// Traces a call's body now. The compiler does so only when the transforms around it have ended, and
/// would take a tensor of theirs that it captures for a constant.
fn refuse_captures(call: &Call, inputs: &[Tensor]) -> Result<()> {
    match attempt(|| Recording::trace(inputs, &*call.body))? {
        Attempt::Traced(recording) => call.check_results(recording.outputs()),
        Attempt::NeedsValues => Ok(()),
    }
}

/// A user's rules, with their results checked, since a wrong shape could broadcast in silence.
struct Checked {
    op: Arc<dyn CustomOp>,
    outputs: Vec<Spec>,
}

impl Checked {
    fn run<T>(&self, rule: &str, run: impl FnOnce() -> Result<T>) -> Result<T> {
        let name = self.op.name();
        let named = |error: Error| error.during(format_args!("{name}: {rule}"));
        if speaks_for_itself(name) { run() } else { seal(run).map_err(named) }
    }
}

fn check<'a>(
    results: impl ExactSizeIterator<Item = Option<&'a Tensor>>,
    expected: impl ExactSizeIterator<Item = SpecRef<'a>>,
) -> Result<()> {
    let (given, count) = (results.len(), expected.len());
    ensure!(given == count, Structure, "expected {}, got {given}", counted(count, "result"));
    for (index, (result, expected)) in results.zip(expected).enumerate() {
        let given = result.map_or(expected, Tensor::spec);
        ensure!(given == expected, Shape, "result {index} must be {expected}, got {given}");
    }
    Ok(())
}

impl CustomRules for Checked {
    fn jvp(
        &self,
        x: &[Tensor],
        y: &[Tensor],
        dx: &[Option<Tensor>],
    ) -> Result<Vec<Option<Tensor>>> {
        self.run("jvp", || {
            let dy = self.op.jvp(x, y, dx)?;
            check(dy.iter().map(Option::as_ref), y.iter().map(Tensor::spec)).and(Ok(dy))
        })
    }

    fn transpose(
        &self,
        x: &[Tensor],
        is_linear: &[bool],
        dy: &[Option<Tensor>],
    ) -> Result<Vec<Option<Tensor>>> {
        self.run("transpose", || {
            let dx = self.op.transpose(x, is_linear, dy)?;
            check(dx.iter().map(Option::as_ref), x.iter().map(Tensor::spec)).and(Ok(dx))
        })
    }

    fn batch(&self, x: &[Tensor], is_batched: &[bool], size: usize) -> Result<Option<Vec<Tensor>>> {
        self.run("batch", || {
            let Some(y) = self.op.batch(x, is_batched)? else { return Ok(None) };
            let with_batch =
                |one: &Spec| Spec { shape: [&[size], &one.shape[..]].concat().into(), ..*one };
            let expected: Vec<_> = self.outputs.iter().map(with_batch).collect();
            check(y.iter().map(Some), expected.iter().map(Spec::borrowed)).and(Ok(Some(y)))
        })
    }
}
