//! Layers in sequence.

use std::ops::RangeBounds;
use std::sync::Arc;

use luxel_core::{Layer, Result, Tensor};

use super::{Layers, Threaded, listed_layer};

/// Feeds each layer's output to the next. [`chain!`](crate::chain) builds one from a list.
///
/// A child's parameters and state are under its name, which is its position unless given.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = chain!["body" => mlp([3, 8, 8], Gelu), "head" => Dense::new(8, 1)];
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([5, 3], F32), &ps, &st)?;
/// assert_eq!((y.len(), ps["body.1.weight"].len()), (5, 64));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[doc(alias = "Sequential")]
pub struct Chain {
    pub(crate) layers: Layers,
}

impl Chain {
    /// An empty chain, which passes its input on.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a layer, named by its position.
    #[must_use]
    pub fn then(self, layer: impl Layer + 'static) -> Self {
        self.layers.and(layer).into()
    }

    /// Appends a layer under a name. One that is empty, repeated or holds a dot is an error of
    /// `apply`, since it would mix up the parameters.
    #[must_use]
    pub fn then_named(self, name: &str, layer: impl Layer + 'static) -> Self {
        self.layers.and_named(name, layer).into()
    }

    /// The number of children.
    pub fn len(&self) -> usize {
        self.layers.len()
    }

    /// Whether there is no child.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The name and the child at a position.
    pub fn get(&self, index: usize) -> Option<(&str, Arc<dyn Layer>)> {
        self.layers.children.get(index).map(|(name, layer)| (name.as_str(), layer.clone()))
    }

    /// The children whose positions are in the range, such as a network without its head. They keep
    /// their names, and the whole chain's parameters and state serve.
    #[must_use]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        let (mut layers, mut index) = (self.layers.clone(), 0);
        Arc::make_mut(&mut layers.children).retain(|(name, _)| {
            index += 1;
            let is_kept = range.contains(&(index - 1));
            Arc::make_mut(&mut layers.omitted).extend((!is_kept).then(|| name.clone()));
            is_kept
        });
        layers.into()
    }

    fn forward(&self, this: &Threaded, x: &Tensor) -> Result<Tensor> {
        (0..self.len()).try_fold(x.clone(), |x, index| self.layers.call(this, index, &x))
    }
}

listed_layer!(Chain: Tensor => Tensor);

impl From<Layers> for Chain {
    fn from(layers: Layers) -> Self {
        Self { layers }
    }
}

impl<L: Layer + 'static> FromIterator<L> for Chain {
    fn from_iter<I: IntoIterator<Item = L>>(layers: I) -> Self {
        Layers::from_iter(layers).into()
    }
}

/// A [`Chain`] of the listed layers: `chain![a, b]`, or `chain!["encoder" => a, "head" => b]`.
#[macro_export]
macro_rules! chain {
    ($($list:tt)*) => {
        $crate::Chain::from($crate::layers![$($list)*])
    };
}
