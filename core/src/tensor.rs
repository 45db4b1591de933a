//! The tensor type.

use std::sync::Arc;

use luxel_lib_kernels::internal::Handle;
use luxel_lib_kernels::internal::{Array, Spec, SpecRef, check_room};
use luxel_lib_kernels::{DType, Device};

use crate::deferred::Deferred;
use crate::error::{OrPanic, Result};
use crate::internals::TensorInternals;
use crate::trace::Node;
use luxel_lib_kernels::internal::counted;

/// An immutable array whose element type, shape and device are run-time data.
///
/// Cloning it, and taking views of it, copy no elements. Operations run at once, broadcast as in
/// NumPy, and are recorded only inside a transform such as `grad`.
///
/// ```
/// use luxel_core::Tensor;
///
/// let x = Tensor::from([[1.0, 2.0], [3.0, 4.0]]);
/// let centred = &x - x.mean(0);
/// assert_eq!((2.0 * centred).to_vec::<f64>()?, [-2.0, -2.0, 2.0, 2.0]);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Panics
///
/// A method that does not return a `Result` panics on a programming mistake: shapes that do not
/// fit, an axis that does not exist, a mix of element types or of devices. It also panics if memory
/// runs out. The message names the operation, the shapes and the caller's line, and everything
/// still works after a caught panic.
#[derive(Clone)]
pub struct Tensor(Handle<Inner>);

struct Inner {
    value: Value,
    node: Option<Node>,
}

/// A tensor has no data while a transform traces it.
#[derive(Clone)]
pub(crate) enum Value {
    Known(Array),
    Unknown(Spec),
    /// Data that is computed when it is first used.
    Deferred(Arc<Deferred>),
}

impl Value {
    #[inline]
    pub fn spec(&self) -> SpecRef<'_> {
        match self {
            Self::Known(array) => array.spec(),
            Self::Unknown(spec) => spec.borrowed(),
            Self::Deferred(deferred) => deferred.spec.borrowed(),
        }
    }

    #[inline]
    pub fn known(&self) -> Option<&Array> {
        match self {
            Self::Known(array) => Some(array),
            Self::Unknown(_) => None,
            Self::Deferred(deferred) => Some(deferred.force().or_panic()),
        }
    }
}

impl Tensor {
    /// The memory of a tensor apart from its elements, with room for the allocator's own.
    pub(crate) const HANDLE_BYTES: usize = size_of::<(Inner, [usize; 8])>();

    /// Views share their elements, but the allocation of a handle would abort if it failed.
    pub(crate) fn check_room_for_views(operation: &str, count: usize) -> Result<()> {
        // Under a transform, a view may be both a slice and a reshape.
        check_room(count, 2 * Self::HANDLE_BYTES).map_err(|error| {
            error.during(format_args!("{operation} into {}", counted(count, "tensor")))
        })
    }

    pub(crate) fn new(value: Value, node: Option<Node>) -> Self {
        Self(Handle::new(Inner { value, node }))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.spec().shape
    }

    /// The shape as an array, to take apart.
    ///
    /// ```
    /// # use luxel_core::{DType, Tensor};
    /// let [batch, time, width] = Tensor::zeros([2, 5, 3], DType::F32).dims();
    /// assert_eq!((batch, time, width), (2, 5, 3));
    /// ```
    ///
    /// # Panics
    ///
    /// If the tensor does not have `N` axes.
    #[track_caller]
    pub fn dims<const N: usize>(&self) -> [usize; N] {
        let shape = self.shape();
        assert!(shape.len() == N, "dims: expected {}, got shape {shape:?}", counted(N, "axis"));
        std::array::from_fn(|axis| shape[axis])
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether an axis has length zero.
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.spec().dtype
    }

    /// Where the elements are.
    pub fn device(&self) -> Device {
        self.spec().device
    }

    /// Whether an open transform follows this tensor's derivative.
    pub(crate) fn is_differentiated(&self) -> bool {
        self.node().is_some_and(|node| node.scopes.has_derivative())
    }

    #[inline]
    pub(crate) fn node(&self) -> Option<&Node> {
        self.0.node.as_ref()
    }

    #[inline]
    pub(crate) fn value(&self) -> &Value {
        &self.0.value
    }

    /// Equal for clones of one tensor, and different for all others that are alive.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    #[inline]
    pub(crate) fn known(&self) -> Option<&Array> {
        self.0.value.known()
    }

    /// The array, which this tensor then holds alone. Its buffer may still be shared.
    pub(crate) fn array_mut(&mut self) -> Result<&mut Array> {
        let is_plain = self.0.node.is_none() && matches!(self.0.value, Value::Known(_));
        if !is_plain || Arc::get_mut(&mut self.0).is_none() {
            *self = Self::plain(self.array()?.clone());
        }
        match Arc::get_mut(&mut self.0).map(|inner| &mut inner.value) {
            Some(Value::Known(array)) => Ok(array),
            _ => unreachable!("the tensor was just made plain and unique"),
        }
    }
}

/// Frees a recording with a loop, since recursion would overflow the stack on a long one.
impl Drop for Inner {
    fn drop(&mut self) {
        let Some(Node { inputs: mut pending, .. }) = self.node.take() else { return };
        while let Some(Tensor(input)) = pending.pop() {
            if let Some(node) = input.into_inner().and_then(|mut inner| inner.node.take()) {
                pending.extend(node.inputs);
            }
        }
    }
}
