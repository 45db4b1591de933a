//! Containers whose children run side by side. Each child's parameters and state are under its name.

use std::fmt;
use std::sync::Arc;

use luxel_core::internal::{TensorInternals, counted};
use luxel_core::{Result, Tensor, ensure};

use super::{Layers, Threaded, listed_layer};

type Join = dyn Fn(&Tensor, &Tensor) -> Tensor + Send + Sync;

/// How two results become one.
#[derive(Clone)]
pub(super) enum Connection {
    /// This function, on tensors that are alike.
    Elementwise(fn(&Tensor, &Tensor) -> Tensor),
    Given(Arc<Join>),
}

impl Connection {
    pub const SUM: Self = Self::Elementwise(|a, b| a + b);

    pub fn join(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        match self {
            Self::Elementwise(join) => {
                ensure!(a.spec() == b.spec(), Shape, "cannot join {} with {}", a.spec(), b.spec());
                Ok(join(a, b))
            }
            Self::Given(join) => Ok(join(a, b)),
        }
    }

    /// Joins each child's output for its input, from the first on.
    fn join_all<'a>(
        &self,
        layers: &Layers,
        this: &Threaded,
        input: impl Fn(usize) -> &'a Tensor,
    ) -> Result<Tensor> {
        ensure!(layers.len() > 0, Config, "there must be at least one child");
        let output = |index: usize| layers.call(this, index, input(index));
        (1..layers.len()).try_fold(output(0)?, |joined, index| self.join(&joined, &output(index)?))
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// The builder method of a container that has a field `connection`.
macro_rules! connection_option {
    () => {
        /// Sets how two tensors are joined. By default they are added, and must have one shape.
        #[must_use]
        pub fn connection(
            self,
            join: impl Fn(&Tensor, &Tensor) -> Tensor + Send + Sync + 'static,
        ) -> Self {
            Self { connection: Connection::Given(Arc::new(join)), ..self }
        }
    };
}
pub(super) use connection_option;

/// y = f₀(x) + f₁(x) + …, or another connection of the children's outputs.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Parallel::new(layers![Dense::new(3, 2), NoOp]).connection(|a, b| concat([a, b], 1));
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([4, 3], F32), &ps, &st)?;
/// assert_eq!(y.shape(), [4, 5]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Parallel {
    layers: Layers,
    connection: Connection,
}

impl Parallel {
    /// A layer that gives each child the same input.
    pub fn new(layers: Layers) -> Self {
        Self { layers, connection: Connection::SUM }
    }

    connection_option!();

    /// The same layer, on a list with an input for each child.
    pub fn each(self) -> ParallelEach {
        ParallelEach { layers: self.layers, connection: self.connection }
    }

    fn forward(&self, this: &Threaded, x: &Tensor) -> Result<Tensor> {
        self.connection.join_all(&self.layers, this, |_| x)
    }
}

/// y = f₀(x₀) + f₁(x₁) + …, or another connection. [`Parallel::each`] makes it.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Parallel::new(layers![NoOp, Relu]).each();
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&vec![Tensor::from(-1.0), Tensor::from(-2.0)], &ps, &st)?;
/// assert_eq!(y.item()?, -1.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ParallelEach {
    layers: Layers,
    connection: Connection,
}

impl ParallelEach {
    fn forward(&self, this: &Threaded, x: &[Tensor]) -> Result<Tensor> {
        ensure!(
            x.len() == self.layers.len(),
            Shape,
            "expected {}, got {}",
            counted(self.layers.len(), "input"),
            x.len()
        );
        self.connection.join_all(&self.layers, this, |index| &x[index])
    }
}

/// y = [f₀(x), f₁(x), …], as a list.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Branch::new(layers!["mean" => Dense::new(3, 2), "spread" => Dense::new(3, 2)]);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([4, 3], F32), &ps, &st)?;
/// assert_eq!(y.len(), 2);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "BranchLayer")]
pub struct Branch {
    layers: Layers,
}

impl Branch {
    /// A layer that gives each child the same input.
    pub fn new(layers: Layers) -> Self {
        Self { layers }
    }

    fn forward(&self, this: &Threaded, x: &Tensor) -> Result<Vec<Tensor>> {
        (0..self.layers.len()).map(|index| self.layers.call(this, index, x)).collect()
    }
}

/// y = max(f₀(x), f₁(x), …), element by element (Goodfellow et al., 2013).
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Maxout::new((0..3).map(|_| Dense::new(3, 2)).collect());
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([4, 3], F32), &ps, &st)?;
/// assert_eq!(y.shape(), [4, 2]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Maxout {
    layers: Layers,
}

impl Maxout {
    /// A layer whose children all give one shape.
    pub fn new(layers: Layers) -> Self {
        Self { layers }
    }

    fn forward(&self, this: &Threaded, x: &Tensor) -> Result<Tensor> {
        Connection::Elementwise(|a, b| a.maximum(b)).join_all(&self.layers, this, |_| x)
    }
}

/// From y = x₀, each child in turn makes y = connection(xᵢ₊₁, fᵢ(y)). The input is a list that is one
/// longer than the children.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = PairwiseFusion::new(layers![Relu]);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&vec![Tensor::from(-1.0), Tensor::from(5.0)], &ps, &st)?;
/// assert_eq!(y.item()?, 5.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct PairwiseFusion {
    layers: Layers,
    connection: Connection,
}

impl PairwiseFusion {
    /// A layer that adds a further input after each child.
    pub fn new(layers: Layers) -> Self {
        Self { layers, connection: Connection::SUM }
    }

    connection_option!();

    fn forward(&self, this: &Threaded, x: &[Tensor]) -> Result<Tensor> {
        ensure!(
            x.len() == self.layers.len() + 1,
            Shape,
            "expected {}, got {}",
            counted(self.layers.len() + 1, "input"),
            x.len()
        );
        (0..self.layers.len()).try_fold(x[0].clone(), |y, index| {
            self.connection.join(&x[index + 1], &self.layers.call(this, index, &y)?)
        })
    }
}

listed_layer!(Parallel: Tensor => Tensor);
listed_layer!(ParallelEach: Vec<Tensor> => Tensor);
listed_layer!(Branch: Tensor => Vec<Tensor>);
listed_layer!(Maxout: Tensor => Tensor);
listed_layer!(PairwiseFusion: Vec<Tensor> => Tensor);
