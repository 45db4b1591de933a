//! Layers that rearrange or pass on their input. None has parameters or state.

use std::fmt;
use std::sync::Arc;

use luxel_core::internal::{axis_len, counted};
use luxel_core::{Params, Result, State, Tensor, ensure};

use crate::leaf::{Leaf, leaf_layers};

/// Reshapes `[batch, ..]` to `[batch, the rest]`, in row-major order. No parameters or state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Flatten;
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([5, 2, 3], F32), &ps, &st)?;
/// assert_eq!(y.shape(), [5, 6]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Flatten;

impl Leaf for Flatten {
    fn label(&self) -> String {
        "Flatten".to_owned()
    }

    fn forward(&self, x: &Tensor, _: &Params, _: &mut State) -> Result<Tensor> {
        ensure!(x.rank() > 0, Shape, "expected an input of shape [batch, ..], got []");
        Ok(x.flatten_from(1))
    }
}

/// Reshapes `[batch, ..]` to `[batch, ..shape]`, in row-major order. No parameters or state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Reshape::new([2, 3]);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([5, 6], F32), &ps, &st)?;
/// assert_eq!(y.shape(), [5, 2, 3]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Reshape(Vec<usize>);

impl Reshape {
    /// Gives each sample this shape.
    pub fn new(shape: impl AsRef<[usize]>) -> Self {
        Self(shape.as_ref().to_vec())
    }
}

impl Leaf for Reshape {
    fn label(&self) -> String {
        format!("Reshape({:?})", self.0)
    }

    fn forward(&self, x: &Tensor, _: &Params, _: &mut State) -> Result<Tensor> {
        let (batch, len) = (axis_len(x.shape(), 0)?, luxel_core::internal::checked_len(&self.0)?);
        ensure!(
            x.shape()[1..].iter().product::<usize>() == len,
            Shape,
            "expected samples of {}, got shape {:?}",
            counted(len, "element"),
            x.shape()
        );
        Ok(x.reshape([&[batch], &self.0[..]].concat()))
    }
}

/// Takes one index of an axis, and drops the axis. No parameters or state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = SelectAxis::last(1);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([[1.0, 2.0], [3.0, 4.0]]), &ps, &st)?;
/// assert_eq!(y, Tensor::from([2.0, 4.0]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "SelectDim")]
pub struct SelectAxis {
    axis: usize,
    index: Option<usize>,
}

impl SelectAxis {
    /// Takes this index.
    pub fn new(axis: usize, index: usize) -> Self {
        Self { axis, index: Some(index) }
    }

    /// Takes the last index, such as a sequence's last step.
    pub fn last(axis: usize) -> Self {
        Self { axis, index: None }
    }
}

impl Leaf for SelectAxis {
    fn label(&self) -> String {
        format!("SelectAxis({})", self.axis)
    }

    fn forward(&self, x: &Tensor, _: &Params, _: &mut State) -> Result<Tensor> {
        let len = axis_len(x.shape(), self.axis)?;
        let index = self.index.unwrap_or(len.saturating_sub(1));
        ensure!(
            index < len,
            Index,
            "index {index} is out of range for axis {} of shape {:?}",
            self.axis,
            x.shape()
        );
        Ok(x.at(self.axis, index))
    }
}

/// Reverses the steps of `[batch, steps, ..]`. No parameters or state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = ReverseSequence;
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([[1.0, 2.0]]), &ps, &st)?;
/// assert_eq!(y, Tensor::from([[2.0, 1.0]]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct ReverseSequence;

impl Leaf for ReverseSequence {
    fn label(&self) -> String {
        "ReverseSequence".to_owned()
    }

    fn forward(&self, x: &Tensor, _: &Params, _: &mut State) -> Result<Tensor> {
        axis_len(x.shape(), 1).map(|_| x.flip([1]))
    }
}

/// y = x. No parameters or state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = NoOp;
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from(2.0), &ps, &st)?;
/// assert_eq!(y.item()?, 2.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct NoOp;

impl Leaf for NoOp {
    fn label(&self) -> String {
        "NoOp".to_owned()
    }

    fn forward(&self, x: &Tensor, _: &Params, _: &mut State) -> Result<Tensor> {
        Ok(x.clone())
    }
}

type Function = dyn Fn(&Tensor) -> Result<Tensor> + Send + Sync;

/// y = f(x), for any function. No parameters or state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = WrappedFunction::new(|x| Ok(x.softmax(1)));
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([[3.0, 3.0]]), &ps, &st)?;
/// assert_eq!(y, Tensor::from([[0.5, 0.5]]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "Lambda")]
pub struct WrappedFunction(Arc<Function>);

impl WrappedFunction {
    /// The function as a layer.
    pub fn new(function: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        Self(Arc::new(function))
    }
}

impl Leaf for WrappedFunction {
    fn label(&self) -> String {
        "WrappedFunction".to_owned()
    }

    fn forward(&self, x: &Tensor, _: &Params, _: &mut State) -> Result<Tensor> {
        (self.0)(x)
    }
}

impl fmt::Debug for WrappedFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label())
    }
}

leaf_layers!(Flatten, Reshape, SelectAxis, ReverseSequence, NoOp, WrappedFunction);
