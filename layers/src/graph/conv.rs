//! The graph convolution.

use luxel_core::{Params, Result, State, Tensor, ensure};

use super::sparse::SparseMatrix;
use crate::Activation;
use crate::affine::{Affine, affine_options};
use crate::functional::{bias_activation, dense};
use crate::leaf::{Declared, Leaf, leaf_layers};

/// y = activation(adjacency · x · weightᵀ + bias).
///
/// - Input `(x, adjacency)`, with `x` `[nodes, in]`; output `[nodes, out]`.
/// - Parameters: `weight` `[out, in]` and `bias` `[out]`. No state.
///
/// With [`normalised_adjacency`](super::Graph::normalised_adjacency) it is Kipf and Welling's layer.
/// The matrix is an input, so that it is made once for all layers and steps.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, graph::*};
/// let graph = Graph::new(&Tensor::from([0_i64, 1]), &Tensor::from([1_i64, 0]), 3)?;
/// let layer = GraphConv::new(4, 2).activation(Relu);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&(Tensor::ones([3, 4], F32), graph.normalised_adjacency(F32)?), &ps, &st)?;
/// assert_eq!(y.shape(), [3, 2]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "GCNConv")]
pub struct GraphConv {
    inputs: usize,
    outputs: usize,
    affine: Affine,
}

impl GraphConv {
    /// A layer between these numbers of features, with a bias and no activation.
    pub fn new(inputs: usize, outputs: usize) -> Self {
        Self { inputs, outputs, affine: Affine::default() }
    }

    affine_options!();
}

impl Leaf<(Tensor, SparseMatrix)> for GraphConv {
    fn label(&self) -> String {
        format!("GraphConv({} → {})", self.inputs, self.outputs)
    }

    fn params(&self) -> Vec<Declared> {
        self.affine.params(&[self.outputs, self.inputs], self.outputs, self.inputs)
    }

    fn forward(
        &self,
        (x, adjacency): &(Tensor, SparseMatrix),
        ps: &Params,
        _: &mut State,
    ) -> Result<Tensor> {
        let expected = [adjacency.shape()[1], self.inputs];
        ensure!(
            x.shape() == expected,
            Shape,
            "expected features of shape {expected:?}, with a row for each node, got {:?}",
            x.shape()
        );
        let (weight, bias, activation) =
            (&ps["weight"], self.affine.bias(ps), &self.affine.activation);
        // The sparse product is the slower one, so it gets the narrower side.
        if self.outputs < self.inputs {
            let narrow = dense(x, weight, None, &Activation::Identity)?;
            bias_activation(adjacency.product(&narrow)?, bias, 1, activation)
        } else {
            dense(&adjacency.product(x)?, weight, bias, activation)
        }
    }
}

leaf_layers!(GraphConv: (Tensor, SparseMatrix) => Tensor);
