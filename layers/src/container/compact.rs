//! A layer from a closure.

use std::any::{Any, type_name};
use std::fmt;
use std::sync::Arc;

use luxel_core::{
    Description, Error, ErrorKind, Layer, Params, Result, Rng, State, Tensor, Tree, ensure,
};
use luxel_weight_init::Init;

use super::Threaded;
use crate::names::name_error;

/// Builds a layer from named children, bare parameters and a closure: Lux's `@compact`.
///
/// The children's parameters and state are under their names, and state is threaded for you.
///
/// ```
/// use luxel_core::{DType, Layer, Rng, Tensor};
/// use luxel_layers::{Activation::Tanh, Compact, Dense};
/// use luxel_weight_init::Init;
///
/// let deep_onet = Compact::new()
///     .layer("branch", Dense::new(20, 8).activation(Tanh))
///     .layer("trunk", Dense::new(1, 8).activation(Tanh))
///     .param("bias", [], Init::zeros())
///     .forward(|this, (u, y): &(Tensor, Tensor)| {
///         Ok((this.call("branch", u)? * this.call("trunk", y)?).sum(1) + this.param("bias")?)
///     });
/// let (ps, st) = deep_onet.setup(&mut Rng::new(0));
/// let input = (Tensor::ones([5, 20], DType::F32), Tensor::ones([5, 1], DType::F32));
/// assert_eq!(deep_onet.apply(&input, &ps, &st)?.0.shape(), [5]);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// A name that is empty, repeated or holds a dot is an error of `apply`.
#[derive(Clone, Default)]
pub struct Compact {
    parts: Vec<(String, Part)>,
    bad_name: Option<Error>,
}

#[derive(Clone)]
enum Part {
    Layer(Arc<dyn AnyLayer>),
    Param(Vec<usize>, Init),
}

/// A child, whatever its input and output.
trait AnyLayer: Any + Send + Sync {
    fn setup(&self, rng: &mut Rng) -> (Params, State);
    fn describe(&self) -> Description;
    fn signature(&self) -> String;
}

impl<X: 'static, Y: 'static> AnyLayer for Box<dyn Layer<X, Y>> {
    fn setup(&self, rng: &mut Rng) -> (Params, State) {
        Layer::setup(self, rng)
    }

    fn describe(&self) -> Description {
        Layer::describe(self)
    }

    fn signature(&self) -> String {
        signature::<X, Y>()
    }
}

fn signature<X, Y>() -> String {
    format!("{} → {}", type_name::<X>(), type_name::<Y>()).replace(type_name::<Tensor>(), "Tensor")
}

impl Compact {
    /// A builder without children or parameters.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, name: &str, part: Part) -> Self {
        self.bad_name =
            self.bad_name.or_else(|| name_error(name, self.parts.iter().map(|(name, _)| &**name)));
        self.parts.push((name.to_owned(), part));
        self
    }

    /// Adds a child.
    #[must_use]
    pub fn layer<X: 'static, Y: 'static>(
        self,
        name: &str,
        layer: impl Layer<X, Y> + 'static,
    ) -> Self {
        self.with(name, Part::Layer(Arc::new(Box::new(layer) as Box<dyn Layer<X, Y>>)))
    }

    /// Adds a parameter.
    #[must_use]
    pub fn param(self, name: &str, shape: impl AsRef<[usize]>, init: Init) -> Self {
        self.with(name, Part::Param(shape.as_ref().to_vec(), init))
    }

    /// Finishes the layer with its function.
    pub fn forward<X, Y>(
        self,
        forward: impl Fn(&Children, &X) -> Result<Y> + Send + Sync + 'static,
    ) -> CompactLayer<X, Y> {
        CompactLayer { parts: Arc::new(self), forward: Arc::new(forward) }
    }
}

impl fmt::Debug for Compact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Compact")?;
        f.debug_list().entries(self.parts.iter().map(|(name, _)| name)).finish()
    }
}

type Forward<X, Y> = dyn Fn(&Children, &X) -> Result<Y> + Send + Sync;

/// The layer that [`Compact`] builds.
pub struct CompactLayer<X = Tensor, Y = Tensor> {
    parts: Arc<Compact>,
    forward: Arc<Forward<X, Y>>,
}

impl<X, Y> Clone for CompactLayer<X, Y> {
    fn clone(&self) -> Self {
        Self { parts: self.parts.clone(), forward: self.forward.clone() }
    }
}

impl<X, Y> fmt::Debug for CompactLayer<X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.fmt(f)
    }
}

impl<X, Y> Layer<X, Y> for CompactLayer<X, Y> {
    fn setup(&self, rng: &mut Rng) -> (Params, State) {
        let (mut ps, mut st) = (Params::new(), State::new());
        for (name, part) in &self.parts.parts {
            match part {
                Part::Param(shape, init) => ps.insert(name, init.sample(rng, shape)),
                Part::Layer(layer) => {
                    let (child_ps, child_st) = layer.setup(rng);
                    ps.insert(name, child_ps);
                    st.insert(name, child_st);
                }
            }
        }
        (ps, st)
    }

    fn apply(&self, x: &X, ps: &Params, st: &State) -> Result<(Y, State)> {
        self.parts.bad_name.clone().map_or(Ok(()), |error| Err(error.in_layer("Compact")))?;
        Threaded::apply(
            "Compact",
            (ps, st),
            |name| self.parts.parts.iter().any(|(part, _)| part == name),
            |threaded| {
                let children = Children { parts: self.parts.clone(), threaded };
                Ok(((self.forward)(&children, x)?, children.threaded))
            },
        )
    }

    fn describe(&self) -> Description {
        self.parts.parts.iter().fold(Description::new("Compact"), |all, (name, part)| match part {
            Part::Layer(layer) => all.child(name, AnyLayer::describe(&**layer)),
            Part::Param(..) => all,
        })
    }
}

/// What a [`Compact`] layer's closure reaches its children and parameters through.
pub struct Children {
    parts: Arc<Compact>,
    threaded: Threaded,
}

impl Children {
    fn part(&self, name: &str) -> Option<&Part> {
        self.parts.parts.iter().find(|(other, _)| other == name).map(|(_, part)| part)
    }

    fn missing(&self, noun: &str, name: &str) -> Error {
        let names: Vec<_> = self.parts.parts.iter().map(|(name, _)| name).collect();
        Error::new(ErrorKind::Structure, format!("there is no {noun} {name:?} among {names:?}"))
    }

    /// Applies a child from tensors to tensors, and keeps its new state.
    ///
    /// # Errors
    ///
    /// Those of the child, and a name that is not such a child's.
    pub fn call(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        self.call_typed(name, x)
    }

    /// [`call`](Self::call), for a child whose input or output is a tuple or any other tree.
    ///
    /// # Errors
    ///
    /// Those of the child, and a name that is not that of a child of these types.
    pub fn call_typed<X: Tree + 'static, Y: Tree + 'static>(&self, name: &str, x: &X) -> Result<Y> {
        let Some(Part::Layer(child)) = self.part(name) else {
            return Err(self.missing("child", name));
        };
        let layer =
            (&**child as &dyn Any).downcast_ref::<Box<dyn Layer<X, Y>>>().ok_or_else(|| {
                let message = format!(
                    "the child {name:?} is {}, not {}",
                    child.signature(),
                    signature::<X, Y>()
                );
                Error::new(ErrorKind::Structure, message)
            })?;
        self.threaded.call(name, layer, x)
    }

    /// A bare parameter.
    ///
    /// # Errors
    ///
    /// If none has this name, or the one given has another shape than declared.
    pub fn param(&self, name: &str) -> Result<&Tensor> {
        let Some(Part::Param(shape, _)) = self.part(name) else {
            return Err(self.missing("parameter", name));
        };
        let given = self.threaded.ps.get(name)?;
        ensure!(
            given.shape() == shape,
            Shape,
            "expected {name:?} of shape {shape:?}, got {:?}",
            given.shape()
        );
        Ok(given)
    }
}

impl fmt::Debug for Children {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Children").field("parts", &self.parts).finish_non_exhaustive()
    }
}
