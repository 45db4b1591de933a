//! A function as a graph that can be read and run.

use std::fmt;

use crate::internals::TensorInternals;
use crate::trace::{Attempt, Graph, GraphStep, Op, Recording, Rule, ValueId, attempt};
use crate::{DType, Device, Result, Tensor, Tree, ensure};
use luxel_lib_kernels::internal::counted;

/// Traces a function on abstract tensors with the shapes, types and devices of `like`.
///
/// Equal operations appear once, and those that the result does not need are left out. What
/// does not depend on the input is computed now, and appears as a constant.
///
/// ```
/// use luxel_core::Tensor;
/// use luxel_core::extend::trace;
///
/// let x = Tensor::from([0.0, 0.0]);
/// let graph = trace(|x| Ok(x.exp() + x.exp()), &x)?;
/// let names: Vec<_> = graph.equations().map(|equation| equation.name()).collect();
/// assert_eq!(names, ["exp", "add"]);
/// assert_eq!(graph.call(&[x])?, [Tensor::from([2.0, 2.0])]);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of the function, which include reading a value.
pub fn trace<X: Tree, Y: Tree>(f: impl FnOnce(&X) -> Result<Y>, like: &X) -> Result<Trace> {
    let recording = Recording::trace(&like.leaves(), |leaves| {
        Ok(f(&like.with_leaves(leaves.iter().cloned()))?.leaves())
    })?;
    let (graph, outputs) = Graph::new(&recording, false)?;
    Ok(Trace { graph, inputs: recording.inputs().len(), outputs })
}

/// The graph that [`trace`] gives. It prints with a line for each value, in a form that may change.
pub struct Trace {
    graph: Graph,
    inputs: usize,
    outputs: Vec<ValueId>,
}

/// An input, a constant or a result in a [`Trace`].
#[derive(Clone, Copy)]
pub struct Value<'a> {
    graph: &'a Graph,
    id: ValueId,
}

/// One operation of a [`Trace`].
#[derive(Clone, Copy)]
pub struct Equation<'a> {
    graph: &'a Graph,
    step: &'a GraphStep,
}

fn values(graph: &Graph, ids: impl IntoIterator<Item = ValueId>) -> Vec<Value<'_>> {
    ids.into_iter().map(|id| Value { graph, id }).collect()
}

fn check_arguments(name: &str, expected: &[Value], given: &[Tensor]) -> Result<()> {
    let (count, given_count) = (expected.len(), given.len());
    ensure!(
        count == given_count,
        Structure,
        "{name}: expected {}, got {given_count}",
        counted(count, "input")
    );
    for (index, (value, given)) in expected.iter().zip(given).enumerate() {
        let (expected, given) = (value.graph.specs()[value.id].borrowed(), given.spec());
        ensure!(expected == given, Shape, "{name}: input {index} must be {expected}, got {given}");
    }
    Ok(())
}

fn may_fail(graph: &Graph) -> Result<bool> {
    let mut verdict = false;
    for step in graph.steps() {
        verdict |= match &step.op {
            Op::Primitive(primitive) => primitive.can_refuse_matrix(),
            Op::Call(call) if call.is_opaque => true,
            Op::Call(call) => match &call.rule {
                Rule::Scan(scan) => may_fail(&scan.body.graph)?,
                _ => {
                    let like: Vec<_> =
                        step.arguments.iter().map(|&id| Tensor::like(&graph.specs()[id])).collect();
                    match attempt(|| Recording::trace(&like, &*call.body))? {
                        Attempt::Traced(body) => may_fail(&Graph::new(&body, false)?.0)?,
                        Attempt::NeedsValues => true,
                    }
                }
            },
            _ => false,
        };
    }
    Ok(verdict)
}

impl Trace {
    /// Whether it has a factorisation or a function that reads values, at any depth. For some numbers, those
    /// give an error where other operations give NaN.
    ///
    /// # Errors
    ///
    /// If an operation in it cannot run at all, as the forward derivative of a `custom_vjp` cannot.
    pub fn may_fail(&self) -> Result<bool> {
        may_fail(&self.graph)
    }

    /// A value for each leaf of the function's argument, in order.
    pub fn inputs(&self) -> Vec<Value<'_>> {
        values(&self.graph, 0..self.inputs)
    }

    /// A value for each leaf of the function's result, in order.
    pub fn outputs(&self) -> Vec<Value<'_>> {
        values(&self.graph, self.outputs.iter().copied())
    }

    /// The operations, each after those that it reads.
    pub fn equations(&self) -> impl ExactSizeIterator<Item = Equation<'_>> + DoubleEndedIterator {
        self.graph.steps().iter().map(|step| Equation { graph: &self.graph, step })
    }

    /// Runs the operations on other leaves. Any transform may be around it.
    ///
    /// # Errors
    ///
    /// If the leaves differ from the traced ones in number, shape, type or device, and those of the
    /// operations, such as an index out of range.
    pub fn call(&self, leaves: &[Tensor]) -> Result<Vec<Tensor>> {
        check_arguments("trace", &self.inputs(), leaves)?;
        self.graph.run(leaves.iter().cloned().enumerate(), &self.outputs)
    }
}

impl<'a> Value<'a> {
    /// The number that identifies it in its trace. The inputs come first.
    pub fn id(self) -> usize {
        self.id
    }

    /// The length of each axis.
    pub fn shape(self) -> &'a [usize] {
        &self.graph.specs()[self.id].shape
    }

    /// The type of the elements.
    pub fn dtype(self) -> DType {
        self.graph.specs()[self.id].dtype
    }

    /// Where the elements are.
    pub fn device(self) -> Device {
        self.graph.specs()[self.id].device
    }

    /// The tensor, if the function captured it or computed it without its input.
    pub fn constant(self) -> Option<&'a Tensor> {
        self.graph.known(self.id)
    }
}

impl<'a> Equation<'a> {
    /// The name that errors give the operation, such as `add` or `matmul`, or a custom operation's.
    ///
    /// A later version may express a function through other operations.
    pub fn name(self) -> String {
        self.step.op.name()
    }

    /// What it reads.
    pub fn inputs(self) -> Vec<Value<'a>> {
        values(self.graph, self.step.arguments.iter().copied())
    }

    /// What it gives.
    pub fn outputs(self) -> Vec<Value<'a>> {
        values(self.graph, self.step.results.clone())
    }

    /// Runs this operation alone, as an interpreter of the trace would.
    ///
    /// # Errors
    ///
    /// Like those of [`Trace::call`].
    pub fn call(self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        check_arguments(&self.name(), &self.inputs(), inputs)?;
        Ok(self.step.op.apply(&inputs.iter().collect::<Vec<_>>())?.into_vec())
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.graph.listing(self.inputs, &self.outputs))
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.equations()).finish()
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}: {}", self.id, self.graph.specs()[self.id].borrowed())
    }
}

impl fmt::Debug for Equation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} = {} {:?}", self.outputs(), self.name(), self.inputs())
    }
}
