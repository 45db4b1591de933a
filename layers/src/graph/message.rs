//! One round of message passing.

use luxel_core::internal::TensorInternals;
use luxel_core::{Description, Layer, Params, Result, Rng, State, Tensor, concat, ensure};

use super::segment::Aggregation;
use super::structure::Graph;
use crate::container::Threaded;

/// The features of the nodes and of the edges, and the graph.
type Input = (Tensor, Option<Tensor>, Graph);

/// yᵢ = update(\[xᵢ, Σ message(\[xᵢ, xⱼ, e\])\]), over the edges from j to i, where brackets join
/// features (Gilmer et al., 2017).
///
/// - Input `(x, e, graph)`, with `x` `[nodes, n]`, and `e` `[edges, k]` or `None`.
/// - `message` maps `[edges, 2n + k]` to `[edges, m]`. `update` maps `[nodes, n + m]` to the output.
/// - Their parameters and state are under `message` and `update`.
///
/// A node at which no edge ends gets zeros in place of the sum.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, graph::*, *};
/// let graph = Graph::new(&Tensor::from([0_i64, 1]), &Tensor::from([1_i64, 0]), 3)?;
/// let layer = MessagePassing::new(mlp([8, 16, 5], Tanh), Dense::new(9, 2)).aggregation(Aggregation::Max);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&(Tensor::ones([3, 4], F32), None, graph), &ps, &st)?;
/// assert_eq!(y.shape(), [3, 2]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MessagePassing<M, U> {
    message: M,
    update: U,
    aggregation: Aggregation,
}

impl<M, U> MessagePassing<M, U> {
    /// A layer that sums the messages.
    pub fn new(message: M, update: U) -> Self {
        Self { message, update, aggregation: Aggregation::Sum }
    }

    /// Sets how a node combines its messages.
    #[must_use]
    pub fn aggregation(self, aggregation: Aggregation) -> Self {
        Self { aggregation, ..self }
    }
}

impl<M: Layer, U: Layer> MessagePassing<M, U> {
    fn forward(&self, this: &Threaded, (x, features, graph): &Input) -> Result<Tensor> {
        let (nodes, edges) = (graph.node_count(), graph.edge_count());
        expect_rows("node features", x, nodes, x)?;
        features.iter().try_for_each(|e| expect_rows("edge features", e, edges, x))?;
        let ends = [x.index_select(0, graph.targets())?, x.index_select(0, graph.sources())?];
        let messages =
            this.call("message", &self.message, &concat(ends.iter().chain(features), 1))?;
        expect_rows("messages", &messages, edges, x)?;
        let received = self.aggregation.reduce(&messages, graph.targets(), nodes)?;
        this.call("update", &self.update, &concat([x, &received], 1))
    }
}

/// A matrix with so many rows, that can be joined to the node features `x`.
fn expect_rows(name: &str, matrix: &Tensor, rows: usize, x: &Tensor) -> Result<()> {
    let (given, x) = (matrix.spec(), x.spec());
    ensure!(
        matches!(*given.shape, [len, _] if len == rows),
        Shape,
        "expected {name} of shape [{rows}, features], got {:?}",
        given.shape
    );
    ensure!(
        given.dtype == x.dtype,
        DType,
        "the {name} are {given} but the node features are {x}; cast one"
    );
    ensure!(
        given.device == x.device,
        Device,
        "the {name} are on {} but the node features are on {}",
        given.device,
        x.device
    );
    Ok(())
}

impl<M: Layer, U: Layer> Layer<Input> for MessagePassing<M, U> {
    fn setup(&self, rng: &mut Rng) -> (Params, State) {
        let (message, update) = (self.message.setup(rng), self.update.setup(rng));
        (
            Params::new().with("message", message.0).with("update", update.0),
            State::new().with("message", message.1).with("update", update.1),
        )
    }

    fn apply(&self, x: &Input, ps: &Params, st: &State) -> Result<(Tensor, State)> {
        let is_known = |name: &str| matches!(name, "message" | "update");
        Threaded::apply("MessagePassing", (ps, st), is_known, |this| {
            Ok((self.forward(&this, x)?, this))
        })
    }

    fn describe(&self) -> Description {
        Description::new("MessagePassing")
            .child("message", self.message.describe())
            .child("update", self.update.describe())
    }
}
