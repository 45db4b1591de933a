//! Between tensors and Rust's or ndarray's values, and between element types.

use luxel_lib_kernels::internal::{Array, Primitive, Spec, try_vec};
use luxel_lib_kernels::{Cpu, DType, Device, Element};
use ndarray::{ArrayD, ArrayView, ArrayViewD, Dimension};

use crate::ensure;
use crate::error::{Error, ErrorKind, OrPanic, Result};
use crate::internals::TensorInternals;
use crate::tensor::Tensor;
use crate::trace::apply;

/// Conversions. Reading values waits for a GPU to compute them. A tensor cannot be read while
/// `compile` or `vmap` traces it, or by a custom function that captured it under a transform.
impl Tensor {
    /// Takes over values in row-major order.
    ///
    /// # Errors
    ///
    /// If the shape holds another number of elements.
    pub fn from_vec<T: Element>(values: Vec<T>, shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(Self::plain(Array::from_vec(values, shape.as_ref())?))
    }

    /// Converts the elements. Floats go to integers towards zero, saturating, and NaN goes to 0.
    /// Any number but zero goes to `true`. Half precision is reached by way of `f32`, and rounds
    /// to the nearest.
    #[track_caller]
    pub fn cast(&self, dtype: DType) -> Self {
        if dtype == self.dtype() {
            self.clone()
        } else if self.is_pending() {
            self.deferred(Spec { dtype, ..self.spec().owned() }, move |x| Ok(x.cast(dtype)))
        } else {
            apply(Primitive::Cast(dtype), &[self]).or_panic()
        }
    }

    /// The only element, of any type, as an `f64`.
    ///
    /// # Errors
    ///
    /// If there are more or fewer elements, or the tensor cannot be read.
    pub fn item(&self) -> Result<f64> {
        let array = self.array()?;
        let read = || {
            array.splat_value().map_or_else(
                || array.to_device(Cpu::new(), Device::Cpu).map(|x| x.first_value()),
                |value| Ok(Some(value)),
            )
        };
        let value = (self.len() == 1).then(read).transpose()?.flatten();
        value.ok_or_else(|| {
            Error::new(
                ErrorKind::Shape,
                format!("item: expected one element, got shape {:?}", self.shape()),
            )
        })
    }

    /// Copies the elements, in row-major order.
    ///
    /// # Errors
    ///
    /// If `T` is not the element type, the tensor cannot be read, or memory runs out.
    #[inline(never)]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.expect_elements::<T>()?;
        let row_major =
            Self::plain(self.array()?.to_device(Cpu::new(), Device::Cpu)?.contiguous(Cpu::new())?);
        let mut values = try_vec(self.len())
            .map_err(|error| error.during(format_args!("a vector for {}", self.spec())))?;
        values.extend_from_slice(row_major.as_ndarray()?.as_slice().unwrap_or_default());
        Ok(values)
    }

    /// Borrows the elements, without copying them.
    ///
    /// # Errors
    ///
    /// If `T` is not the element type, or the tensor is not on the CPU or cannot be read.
    pub fn as_ndarray<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        self.expect_elements::<T>()?;
        let device = self.device();
        ensure!(
            device == Device::Cpu,
            Device,
            "cannot borrow a tensor on {device}; move it to the CPU, or copy it with to_vec"
        );
        Ok(self.array()?.as_ndarray().expect("the type was just checked"))
    }

    /// Gives up the elements, copying them only if they are shared or not in row-major order.
    ///
    /// # Errors
    ///
    /// If `T` is not the element type, the tensor cannot be read, or memory runs out.
    pub fn into_ndarray<T: Element>(self) -> Result<ArrayD<T>> {
        self.expect_elements::<T>()?;
        let array = self.array()?.clone();
        drop(self);
        array.into_ndarray()
    }

    fn expect_elements<T: Element>(&self) -> Result<()> {
        ensure!(
            self.dtype() == T::DTYPE,
            DType,
            "cannot read {} as {}; cast it first",
            self.spec(),
            T::DTYPE
        );
        Ok(())
    }
}

/// Takes over the array's memory, whatever its layout.
impl<T: Element, D: Dimension> From<ndarray::Array<T, D>> for Tensor {
    fn from(array: ndarray::Array<T, D>) -> Self {
        Self::plain(Array::from_ndarray(array))
    }
}

/// Copies the elements.
impl<T: Element, D: Dimension> From<ArrayView<'_, T, D>> for Tensor {
    #[track_caller]
    fn from(view: ArrayView<T, D>) -> Self {
        Self::plain(Array::from_view(view).or_panic())
    }
}

/// Takes over the vector's memory.
impl<T: Element> From<Vec<T>> for Tensor {
    fn from(values: Vec<T>) -> Self {
        ndarray::Array::from_vec(values).into()
    }
}

/// Copies the elements.
impl<T: Element> From<&[T]> for Tensor {
    #[track_caller]
    fn from(values: &[T]) -> Self {
        ndarray::aview1(values).into()
    }
}

/// A number, or arrays of numbers nested to any depth, which `Tensor::from` takes. Sealed.
///
/// A float literal is an `f64` unless it has a suffix; an integer is an `i64`, unless it has `_u8`.
/// `i32` and `u32` are widened to `i64`.
pub trait Literal: sealed::Literal {}

impl<L: sealed::Literal> Literal for L {}

impl<L: Literal> From<L> for Tensor {
    fn from(literal: L) -> Self {
        let (mut shape, mut values) = (Vec::new(), Vec::new());
        L::push_shape(&mut shape);
        literal.push_values(&mut values);
        Self::from_vec(values, shape).or_panic()
    }
}

/// Stacks numbers, or arrays of them, along a first axis. This is how a vector of `i32` or `u32`
/// becomes a tensor.
///
/// ```
/// # use luxel_core::Tensor;
/// let tokens: Vec<u32> = vec![7, 4_000_000_000];
/// assert_eq!(Tensor::from_iter(tokens), Tensor::from([7, 4_000_000_000_i64]));
/// ```
impl<L: Literal> FromIterator<L> for Tensor {
    fn from_iter<I: IntoIterator<Item = L>>(literals: I) -> Self {
        let (mut shape, mut values) = (vec![0], Vec::new());
        L::push_shape(&mut shape);
        for literal in literals {
            shape[0] += 1;
            literal.push_values(&mut values);
        }
        Self::from_vec(values, shape).or_panic()
    }
}

mod sealed {
    use luxel_lib_kernels::half::{bf16, f16};

    pub trait Literal {
        type Element: luxel_lib_kernels::Element;

        fn push_shape(shape: &mut Vec<usize>);
        fn push_values(self, values: &mut Vec<Self::Element>);
    }

    macro_rules! numbers {
        ($($type:ty => $element:ty),+) => {$(
            impl Literal for $type {
                type Element = $element;

                fn push_shape(_: &mut Vec<usize>) {}

                fn push_values(self, values: &mut Vec<$element>) {
                    values.push(self.into());
                }
            }
        )+};
    }
    numbers!(f32 => f32, f64 => f64, i64 => i64, i32 => i64, u32 => i64, u8 => u8, bool => bool);
    numbers!(f16 => f16, bf16 => bf16);

    impl<L: Literal, const N: usize> Literal for [L; N] {
        type Element = L::Element;

        fn push_shape(shape: &mut Vec<usize>) {
            shape.push(N);
            L::push_shape(shape);
        }

        fn push_values(self, values: &mut Vec<L::Element>) {
            self.into_iter().for_each(|inner| inner.push_values(values));
        }
    }
}
