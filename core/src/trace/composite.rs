//! Names for compositions, which a format with an operator for one of them can use in its place.

use std::sync::Arc;

use luxel_lib_kernels::internal::{ConvOptions, WindowAxes};

use super::call::{Call, Rule};
use super::export_style::export_style;
use super::scope::is_differentiating;
use crate::error::OrPanic;
use crate::internals::TensorInternals;
use crate::tensor::Tensor;
use crate::tree::Tree;

/// An operation that Luxel composes of primitives. It takes `x` alone unless it says otherwise.
#[derive(Clone, Debug, PartialEq)]
#[doc(hidden)]
pub enum Composite {
    Softmax {
        axis: usize,
    },
    LogSoftmax {
        axis: usize,
    },
    Gelu {
        uses_tanh: bool,
    },
    MaxPool(Arc<WindowAxes>),
    MeanPool {
        window: Arc<WindowAxes>,
        counts_padding: bool,
    },
    /// `(x, weight)`. What the result has beyond the last window is output padding.
    ConvTranspose(Arc<ConvOptions>),
    /// `(x, weight, bias)`, and then the mean and the variance for a batch norm.
    Norm {
        kind: NormKind,
        epsilon: f64,
    },
    /// `(q, k, v)`, and then any mask.
    Attention {
        scale: f64,
        is_causal: bool,
    },
    /// From `(x, weight_ih, weight_hh, bias_ih, bias_hh, ..carry)` to `(y, ..carry)`, with the steps first.
    Recurrent {
        cell: CellKind,
        is_reversed: bool,
    },
}

/// A layer norm and an RMS norm span as many of the last axes as their weight has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum NormKind {
    Layer,
    Rms,
    Group(usize),
    Instance,
    Batch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum CellKind {
    Tanh,
    Relu,
    Sigmoid,
    Lstm,
    Gru,
}

/// Gives `y` back. In an export that keeps names, it also records that `y` is a composite of some inputs.
///
/// The record is a call that takes those inputs and then the leaves of `y`, and returns the latter. So transforms
/// see through it, and an exporter may use either the name or the composition.
#[doc(hidden)]
#[inline]
pub fn named<Y: Tree>(y: Y, describe: impl FnOnce() -> Option<(Composite, Vec<Tensor>)>) -> Y {
    if !export_style().keeps_names || is_differentiating() {
        return y;
    }
    match describe() {
        Some((composite, inputs)) if inputs.iter().any(Tensor::is_traced) => {
            y.with_leaves(record(composite, &inputs, &y.leaves()))
        }
        _ => y,
    }
}

fn record(composite: Composite, inputs: &[Tensor], results: &[Tensor]) -> Vec<Tensor> {
    let count = inputs.len();
    let body = Arc::new(move |all: &[Tensor]| Ok(all[count..].to_vec()));
    let specs = results.iter().map(|y| y.spec().owned()).collect();
    let call = Call::new("a composite", body, Rule::Recompute(None), specs).unfenced();
    let call = Arc::new(Call { composite: Some(composite), ..call });
    call.apply(&Vec::from_iter(inputs.iter().chain(results))).or_panic()
}
