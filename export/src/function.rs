//! A function to export, with the shapes and the names of its arguments.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use luxel_compile::internal::{Decompose, Opcode, Portable};
use luxel_core::internal::{
    Call, Recording, TensorInternals, counted, exporting, hide_derivatives, inside_layer,
};
use luxel_core::{Error, ErrorKind, Layer, Mode, Params, Result, State, Tensor, Tree, ensure};

/// Tensors with their names, in order.
pub(crate) type Named = Vec<(String, Tensor)>;

/// From the inputs and the weights to the outputs, with their paths.
type Body<'a> = dyn Fn(&[Tensor], &[Tensor]) -> Result<Named> + 'a;

/// A function to export: anything that `compile` takes, or a model.
///
/// Each leaf of its argument is an input, and each leaf of its result an output. They are named by their
/// paths, or `x` and `y` if there is only a tensor, or `x0`, `x1` and so on in a tuple. What the function
/// captures is built in. For a derivative, apply the transform inside the function.
///
/// ```
/// use luxel_ad::jacobian;
/// use luxel_core::{DType, Tensor};
/// use luxel_export::Function;
///
/// let x = Tensor::zeros([3], DType::F64);
/// let slopes = Function::new(|x| jacobian(|x| Ok(x.sin()), x), &x).output_names(["jacobian"]);
/// ```
#[derive(Clone)]
pub struct Function<'a> {
    body: Rc<Body<'a>>,
    /// Zeros of each input's shape and type.
    inputs: Named,
    /// A model's parameters, which keep their names in a format that has them.
    pub(crate) weights: Named,
    input_names: Option<Vec<String>>,
    output_names: Option<Vec<String>>,
}

/// A function's graph, whose inputs are the function's and then the weights that were traced.
pub(crate) struct Traced {
    pub portable: Portable,
    /// Tensors of each output's shape and type.
    pub outputs: Named,
}

impl<'a> Function<'a> {
    /// A function of trees with the shapes and types of `like`, whose values do not matter.
    pub fn new<X: Tree + 'a, Y: Tree>(f: impl Fn(&X) -> Result<Y> + 'a, like: &X) -> Self {
        Self::with_weights(move |x, _| f(x), like, Vec::new())
    }

    /// A model's output in test mode, with these parameters and this state built in.
    pub fn of_model<X: Tree + 'a, Y: Tree>(
        model: &'a (impl Layer<X, Y> + ?Sized),
        ps: &Params,
        st: &State,
        like: &X,
    ) -> Self {
        let (weights, ps, st) = (ps.named_leaves(), ps.clone(), st.with_mode(Mode::Test));
        let apply = move |x: &X, weights: &[Tensor]| {
            let ps = ps.with_leaves(weights.iter().cloned());
            let label = || model.describe().label().to_owned();
            Ok(inside_layer("", label, || model.apply(x, &ps, &st))?.0)
        };
        Self::with_weights(apply, like, weights)
    }

    pub(crate) fn with_weights<X: Tree + 'a, Y: Tree>(
        f: impl Fn(&X, &[Tensor]) -> Result<Y> + 'a,
        like: &X,
        weights: Named,
    ) -> Self {
        let like = like.map_leaves(|leaf| Tensor::like(&leaf.spec().owned()));
        let inputs = with_stem("x", like.named_leaves());
        let body = move |inputs: &[Tensor], weights: &[Tensor]| {
            let y = f(&like.with_leaves(inputs.iter().cloned()), weights)?;
            Ok(with_stem("y", y.named_leaves()))
        };
        Self { body: Rc::new(body), inputs, weights, input_names: None, output_names: None }
    }

    /// Names the inputs, in the order of the argument's leaves.
    #[must_use]
    pub fn input_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { input_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Names the outputs, in the order of the result's leaves.
    #[must_use]
    pub fn output_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { output_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Zeros of each input's shape and type.
    pub(crate) fn inputs(&self) -> Result<Named> {
        renamed(self.inputs.clone(), self.input_names.as_deref(), "input")
    }

    /// Applies it, to tensors that any transform may follow.
    pub(crate) fn call(&self, inputs: &[Tensor]) -> Result<Named> {
        self.call_with(inputs, &tensors(&self.weights))
    }

    pub(crate) fn call_with(&self, inputs: &[Tensor], weights: &[Tensor]) -> Result<Named> {
        renamed((self.body)(inputs, weights)?, self.output_names.as_deref(), "output")
    }
}

/// Traces a function on inputs like these, and refuses what no format can hold.
pub(crate) fn trace(
    f: impl FnOnce(&[Tensor]) -> Result<Named>,
    like: &[Tensor],
    decompose: Option<Decompose>,
) -> Result<Traced> {
    let (traced, origins) = exporting(|| -> Result<_> {
        let mut names = Vec::new();
        let recording = Recording::trace(like, |inputs| {
            let outputs;
            (names, outputs) = hide_derivatives(|| f(inputs))?.into_iter().unzip();
            Ok(outputs)
        })?;
        let outputs = recording.outputs().iter().map(|y| Tensor::like(&y.spec().owned()));
        let outputs = names.into_iter().zip(outputs).collect();
        Ok(Traced { portable: Portable::new(&recording, decompose)?, outputs })
    });
    let traced = traced?;
    let refused = host_calls(&traced.portable)
        .find(|call| call.composite.is_none() && call.meaning.is_none());
    match refused.cloned() {
        Some(call) => {
            let message = format!(
                "{} reads values in plain Rust, so it cannot be exported; write it in tensor operations, or, if it is part of a stored derivative, call `vjp` or `linearize` inside the exported function",
                call.name
            );
            Err(origins.locate(&call, Error::new(ErrorKind::Transform, message)))
        }
        None => Ok(traced),
    }
}

/// The calls that the outputs need.
fn host_calls(Portable { graph, tables }: &Portable) -> impl Iterator<Item = &Arc<Call>> {
    graph.with_bodies().flat_map(move |graph| {
        graph.nodes.iter().zip(graph.uses()).filter_map(|(node, uses)| match node.op {
            Opcode::Host(index) if uses > 0 => Some(&tables.hosts[index]),
            _ => None,
        })
    })
}

pub(crate) fn tensors(named: &Named) -> Vec<Tensor> {
    named.iter().map(|(_, x)| x.clone()).collect()
}

/// Puts a stem in front of each path that does not begin with a name.
fn with_stem(stem: &str, mut leaves: Named) -> Named {
    for (path, _) in &mut leaves {
        if path.split('.').next().unwrap_or_default().bytes().all(|byte| byte.is_ascii_digit()) {
            path.insert_str(0, stem);
        }
    }
    leaves
}

fn renamed(leaves: Named, names: Option<&[String]>, role: &str) -> Result<Named> {
    let Some(names) = names else { return Ok(leaves) };
    let (expected, given) = (leaves.len(), names.len());
    ensure!(
        expected == given,
        Config,
        "expected {}, got {given}",
        counted(expected, &format!("{role} name"))
    );
    Ok(names.iter().cloned().zip(leaves.into_iter().map(|(_, x)| x)).collect())
}

impl fmt::Debug for Function<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs: Vec<_> = self.inputs.iter().map(|(_, x)| x.spec().to_string()).collect();
        f.debug_struct("Function").field("inputs", &inputs).finish_non_exhaustive()
    }
}
