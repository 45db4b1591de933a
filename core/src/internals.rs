//! The methods of [`Tensor`] that only Luxel's own crates use.

use std::sync::Arc;

use luxel_lib_kernels::internal::{Array, Primitive, Shape, Spec, SpecRef};
use luxel_lib_kernels::{Cpu, Device, Formula};
use smallvec::SmallVec;

use crate::ensure;
use crate::error::{OrPanic, Result};
use crate::tensor::{Tensor, Value};
use crate::trace::{Call, Flat, Meaning, Node, Rule, apply, is_staged, needs_values};

/// They are on a trait, since inherent methods would hide those of users' extension traits.
#[doc(hidden)]
pub trait TensorInternals: Sized {
    /// A tensor that no transform follows.
    fn plain(array: Array) -> Self;

    /// The shape, type and device.
    fn spec(&self) -> SpecRef<'_>;

    /// Whether an open transform records operations on this tensor.
    fn is_traced(&self) -> bool;

    /// Whether the two are clones of one tensor, which is more than being equal.
    fn is_clone_of(&self, other: &Self) -> bool;

    /// The tensor without its recording, unless an open transform still needs that.
    fn released(&self) -> Self;

    /// The values alone, which no transform follows.
    fn untraced(&self) -> Self;

    /// A constant with length one along each axis on which it repeats itself. Others are unchanged.
    fn without_repeats(&self) -> Self;

    /// Whether the tensor has data.
    fn has_values(&self) -> bool;

    /// Refuses a tensor that has neither data nor a transform to supply it.
    fn check_usable(&self) -> Result<()>;

    /// The data, for reading.
    fn array(&self) -> Result<&Array>;

    /// Replaces plain tensors with a formula's outputs, reusing buffers that nothing else can see.
    fn update_in_place(
        formula: &Formula,
        targets: &mut [&mut Self],
        others: &[&Self],
    ) -> Result<()>;

    /// `update_slice`, which reuses a plain tensor's buffer if nothing else can see it.
    fn update_slice_in_place(&mut self, axis: usize, start: &Self, update: &Self) -> Result<()>;

    /// `gather`, at indices that the library made and knows to be in range.
    fn gather_trusted(&self, axis: usize, index: &Self) -> Result<Self>;

    /// `index_select`, at indices that the library made and knows to be in range.
    fn index_select_trusted(&self, axis: usize, index: &Self) -> Result<Self>;

    /// Zeros, to stand for a tensor of which only this is known.
    fn like(spec: &Spec) -> Self;

    /// Zeros of any shape, with this tensor's type and device.
    fn zeros_shaped(&self, shape: impl AsRef<[usize]>) -> Self;

    /// A vector, reshaped to broadcast along one axis of a tensor of that rank.
    fn along(&self, axis: usize, rank: usize) -> Self;

    /// Half precision as `f32`, and any other type as it is.
    #[must_use]
    fn widened(&self) -> Self;

    /// The same values, laid out in row-major order so that taking rows is fast.
    fn contiguous(&self) -> Result<Self>;

    /// The same values on a device. It is a linear map, so derivatives go back the other way.
    fn moved(&self, device: Device) -> Result<Self>;

    /// `moved`, for a constant that an operation needs beside its arguments.
    #[must_use]
    fn on(&self, device: Device) -> Self;
}

impl TensorInternals for Tensor {
    fn plain(array: Array) -> Self {
        Self::new(Value::Known(array), None)
    }

    fn spec(&self) -> SpecRef<'_> {
        self.value().spec()
    }

    #[inline]
    fn is_traced(&self) -> bool {
        self.node().is_some_and(Node::is_open)
    }

    fn is_clone_of(&self, other: &Self) -> bool {
        self.id() == other.id()
    }

    fn released(&self) -> Self {
        if self.is_traced() { self.clone() } else { self.untraced() }
    }

    fn untraced(&self) -> Self {
        if self.node().is_some() { Self::new(self.value().clone(), None) } else { self.clone() }
    }

    fn without_repeats(&self) -> Self {
        let constant = self.known().filter(|_| !self.is_traced());
        constant.map_or_else(|| self.clone(), |array| Self::plain(array.without_repeats()))
    }

    fn has_values(&self) -> bool {
        !matches!(self.value(), Value::Unknown(_))
    }

    fn check_usable(&self) -> Result<()> {
        ensure!(
            self.has_values() || self.is_traced(),
            Transform,
            "a tensor without values, {}, escaped the transform that traced it; return it instead",
            self.spec()
        );
        Ok(())
    }

    fn array(&self) -> Result<&Array> {
        let refusal = |reason: &str| {
            needs_values(format!("cannot read this tensor, {}: {reason}", self.spec()))
        };
        if self.node().is_some_and(|node| node.scopes.is_sealed()) {
            return Err(refusal(
                "a custom function or rule would lose its derivative; pass it to a custom function as an argument, or read its stop_gradient()",
            ));
        }
        if let Value::Deferred(deferred) = self.value() {
            return deferred.force();
        }
        self.known().ok_or_else(|| {
            refusal("it has no values while compile or vmap traces it; branch with select, or use Trainer::eager or Minimiser::eager")
        })
    }

    fn update_in_place(
        formula: &Formula,
        targets: &mut [&mut Self],
        others: &[&Self],
    ) -> Result<()> {
        let others =
            others.iter().map(|other| other.array()).collect::<Result<SmallVec<[_; 4]>>>()?;
        let targets = targets.iter_mut().map(|target| target.array_mut());
        Array::update(
            Cpu::new(),
            formula,
            &mut targets.collect::<Result<SmallVec<[_; 4]>>>()?,
            &others,
        )
    }

    fn update_slice_in_place(&mut self, axis: usize, start: &Self, update: &Self) -> Result<()> {
        let index = self.update_indices(axis, start, update)?;
        let inputs = [&*self, update, &index];
        if inputs.iter().all(|x| x.node().is_none() && x.has_values()) && !is_staged(&inputs) {
            return self.array_mut()?.scatter(Cpu::new(), axis, update.array()?, index.array()?);
        }
        *self = apply(Primitive::Scatter { axis }, &inputs)?;
        Ok(())
    }

    fn gather_trusted(&self, axis: usize, index: &Self) -> Result<Self> {
        apply(Primitive::Gather { axis, is_trusted: true }, &[self, index])
    }

    fn index_select_trusted(&self, axis: usize, index: &Self) -> Result<Self> {
        self.gather_trusted(axis, &self.slice_indices(axis, index)?)
    }

    fn like(spec: &Spec) -> Self {
        Self::zeros(&spec.shape, spec.dtype).on(spec.device)
    }

    #[track_caller]
    fn zeros_shaped(&self, shape: impl AsRef<[usize]>) -> Self {
        self.try_fill(shape.as_ref(), 0.0).or_panic()
    }

    fn along(&self, axis: usize, rank: usize) -> Self {
        self.reshape(
            (axis..rank).map(|i| if i == axis { self.len() } else { 1 }).collect::<Shape>(),
        )
    }

    #[track_caller]
    fn widened(&self) -> Self {
        self.cast(self.dtype().widened())
    }

    fn contiguous(&self) -> Result<Self> {
        match self.known() {
            Some(array) if !self.is_traced() => Ok(Self::plain(array.contiguous(Cpu::new())?)),
            _ => Ok(self.clone()),
        }
    }

    fn moved(&self, device: Device) -> Result<Self> {
        if self.device() == device {
            return Ok(self.clone());
        } else if self.is_pending() {
            // Moving a constant takes no memory, and fails now if there is no such device.
            let like = self.zeros_like().moved(device)?;
            return Ok(self.deferred(like.spec().owned(), move |x| x.moved(device)));
        } else if !self.is_traced() {
            return Ok(Self::plain(self.array()?.to_device(Cpu::new(), device)?));
        }
        let to = |device| -> Flat { Arc::new(move |x| Ok(vec![x[0].moved(device)?])) };
        let rule = Rule::Linear { constants: 0, transpose: to(self.device()), tangents: None };
        let call =
            Call::new("to_device", to(device), rule, vec![Spec { device, ..self.spec().owned() }]);
        Ok(Arc::new(Call { is_opaque: true, meaning: Some(Meaning::Identity), ..call })
            .apply(&[self])?
            .remove(0))
    }

    #[track_caller]
    fn on(&self, device: Device) -> Self {
        self.moved(device).or_panic()
    }
}
