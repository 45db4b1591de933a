//! A list of named layers.

use std::fmt;
use std::sync::Arc;

use luxel_core::internal::ChildMap;
use luxel_core::{Description, Error, Layer, Params, Result, Rng, State, Tensor};

use super::Threaded;
use crate::names::name_error;

/// The children of a container, each from a tensor to a tensor. [`layers!`](crate::layers) builds
/// them from a list.
///
/// A child's parameters and state are under its name, which is its position unless given.
#[derive(Clone, Default)]
pub struct Layers {
    pub(super) children: Arc<Vec<(String, Arc<dyn Layer>)>>,
    /// The names of the children that a slice left out, whose parameters it still accepts.
    pub(super) omitted: Arc<Vec<String>>,
    bad_name: Option<Error>,
}

impl Layers {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a layer, named by its position.
    #[must_use]
    pub fn and(self, layer: impl Layer + 'static) -> Self {
        let position = (self.children.len() + self.omitted.len()).to_string();
        self.and_named(&position, layer)
    }

    /// Appends a layer under a name. One that is empty, repeated or holds a dot is an error of
    /// `apply`, since it would mix up the parameters.
    #[must_use]
    pub fn and_named(mut self, name: &str, layer: impl Layer + 'static) -> Self {
        self.bad_name = self.bad_name.clone().or_else(|| name_error(name, self.names()));
        Arc::make_mut(&mut self.children).push((name.to_owned(), Arc::new(layer)));
        self
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.children.iter().map(|(name, _)| name).chain(self.omitted.iter()).map(String::as_str)
    }

    pub(crate) fn len(&self) -> usize {
        self.children.len()
    }

    /// The same names, with `map` of each child in its place.
    pub(crate) fn try_map(&self, map: &mut ChildMap) -> Result<Self> {
        let children =
            self.children.iter().map(|(name, layer)| Ok((name.clone(), map(name, layer)?)));
        Ok(Self { children: Arc::new(children.collect::<Result<_>>()?), ..self.clone() })
    }

    pub(crate) fn setup(&self, rng: &mut Rng) -> (Params, State) {
        self.children.iter().fold(Default::default(), |(ps, st): (Params, State), (name, layer)| {
            let (child_ps, child_st) = layer.setup(rng);
            (ps.with(name, child_ps), st.with(name, child_st))
        })
    }

    pub(crate) fn describe(&self, label: &str) -> Description {
        self.children
            .iter()
            .fold(Description::new(label), |all, (name, layer)| all.child(name, layer.describe()))
    }

    pub(crate) fn apply<Y>(
        &self,
        label: &str,
        ps: &Params,
        st: &State,
        forward: impl FnOnce(&Threaded) -> Result<Y>,
    ) -> Result<(Y, State)> {
        self.bad_name.clone().map_or(Ok(()), |error| Err(error.in_layer(label)))?;
        Threaded::apply(
            label,
            (ps, st),
            |name| self.names().any(|child| child == name),
            |this| Ok((forward(&this)?, this)),
        )
    }

    pub(crate) fn call(&self, this: &Threaded, index: usize, x: &Tensor) -> Result<Tensor> {
        let (name, layer) = &self.children[index];
        this.call(name, layer, x)
    }
}

impl<L: Layer + 'static> FromIterator<L> for Layers {
    fn from_iter<I: IntoIterator<Item = L>>(layers: I) -> Self {
        layers.into_iter().fold(Self::new(), Self::and)
    }
}

impl fmt::Debug for Layers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(
                self.children
                    .iter()
                    .map(|(name, layer)| (name, layer.describe().label().to_owned())),
            )
            .finish()
    }
}

/// [`Layers`] from a list: `layers![a, b]`, or `layers!["left" => a, "right" => b]`.
#[macro_export]
macro_rules! layers {
    ($($name:literal => $layer:expr),+ $(,)?) => {
        $crate::Layers::new()$(.and_named($name, $layer))+
    };
    ($($layer:expr),* $(,)?) => {
        $crate::Layers::new()$(.and($layer))*
    };
}

/// Makes a `Layer` of a type with a field `layers` and a method `forward(&self, &Threaded, &X)`.
macro_rules! listed_layer {
    ($type:ident: $x:ty => $y:ty) => {
        impl luxel_core::Layer<$x, $y> for $type {
            fn setup(&self, rng: &mut luxel_core::Rng) -> (luxel_core::Params, luxel_core::State) {
                self.layers.setup(rng)
            }

            fn apply(
                &self,
                x: &$x,
                ps: &luxel_core::Params,
                st: &luxel_core::State,
            ) -> luxel_core::Result<($y, luxel_core::State)> {
                self.layers.apply(stringify!($type), ps, st, |this| self.forward(this, x))
            }

            fn describe(&self) -> luxel_core::Description {
                self.layers.describe(stringify!($type))
            }

            fn with_mapped_children(
                &self,
                map: &mut luxel_core::internal::ChildMap,
            ) -> luxel_core::Result<Option<std::sync::Arc<dyn luxel_core::Layer<$x, $y>>>> {
                let mut copy = self.clone();
                copy.layers = self.layers.try_map(map)?;
                Ok(Some(std::sync::Arc::new(copy)))
            }
        }
    };
}
pub(crate) use listed_layer;
