//! An immutable array on a device.

use std::sync::Arc;

use ndarray::{ArrayViewD, Dimension};

use super::borrow_as_ndarray;
use super::buffer::Buffer;
use super::element::{Element, Stored};
use super::scalar::Scalar;
use super::storage::{Operand, Slice, SliceMut, Storage};
use crate::error::{Result, ensure};
use crate::ir::device::Device;
use crate::ir::dtype::{DType, with_element};
use crate::ir::layout::{Layout, Shape};
use crate::ir::spec::{SpecRef, checked_len};
use crate::wording::counted;

/// A view of a shared buffer. Cloning it copies no elements.
#[derive(Clone)]
#[doc(hidden)]
pub struct Array {
    pub(crate) memory: Arc<Memory>,
    pub(crate) layout: Layout,
}

pub enum Memory {
    Host(Storage),
    /// A constant on a GPU. Its one value stays on the host, and kernels take it as an argument.
    Fill(Device, Storage),
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    Device(DeviceMemory),
}

/// Elements in a device's own memory, which only its back end can read.
pub struct DeviceMemory {
    pub device: Device,
    pub dtype: DType,
    pub address: u64,
    /// Frees the memory when it is dropped.
    pub _owner: Box<dyn Send + Sync>,
}

#[doc(hidden)]
impl Array {
    pub(crate) fn new(storage: Storage, layout: Layout) -> Self {
        Self::shared(Arc::new(Memory::Host(storage)), layout)
    }

    pub(crate) fn row_major(memory: Memory, shape: Shape) -> Self {
        Self::shared(Arc::new(memory), Layout::row_major(shape))
    }

    pub(crate) fn shared(memory: Arc<Memory>, layout: Layout) -> Self {
        Self { memory, layout }
    }

    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self { memory: self.memory.clone(), layout }
    }

    /// The elements, if the host has them.
    #[inline]
    pub(crate) fn storage(&self) -> Option<&Storage> {
        match &*self.memory {
            Memory::Host(storage) | Memory::Fill(_, storage) => Some(storage),
            Memory::Device(_) => None,
        }
    }

    #[inline]
    pub(crate) fn operand(&self) -> Operand<'_> {
        Operand {
            slice: self.storage().expect("the array is on the host").slice(),
            layout: &self.layout,
        }
    }

    /// Takes over values that are in row-major order.
    pub fn from_vec<T: Element>(values: Vec<T>, shape: &[usize]) -> Result<Self> {
        let (len, given) = (checked_len(shape)?, values.len());
        ensure!(
            len == given,
            Shape,
            "shape {shape:?} holds {}, got {given}",
            counted(len, "value")
        );
        Ok(Self::new(T::erase(values.into()), Layout::row_major(shape.into())))
    }

    /// Takes over an ndarray's memory, whatever its layout.
    pub fn from_ndarray<T: Element, D: Dimension>(array: ndarray::Array<T, D>) -> Self {
        let (shape, strides) = (array.shape().into(), array.strides().into());
        let (values, offset) = array.into_raw_vec_and_offset();
        Self::new(T::erase(values.into()), Layout::new(shape, strides, offset.unwrap_or(0)))
    }

    /// Copies a view.
    pub fn from_view<T: Element, D: Dimension>(view: ndarray::ArrayView<T, D>) -> Result<Self> {
        let mut buffer = Buffer::new(view.len())?;
        match view.as_slice() {
            Some(values) => buffer.copy_from_slice(values),
            None => buffer.iter_mut().zip(&view).for_each(|(out, &value)| *out = value),
        }
        Ok(Self::new(buffer.into(), Layout::row_major(view.shape().into())))
    }

    /// One value at every index, stored once. An integer type must hold the value exactly.
    pub fn full(shape: &[usize], value: f64, dtype: DType) -> Result<Self> {
        checked_len(shape)?;
        let storage = with_element!(dtype, T => {
            let element = T::from_f64(value);
            let is_exact = dtype.is_float() || (element.to_f64() == value && value < -(i64::MIN as f64));
            ensure!(is_exact, DType, "{dtype} cannot hold {value}; cast the tensor first");
            Buffer::from(vec![element]).into()
        });
        Ok(Self::new(storage, Layout::splat(Shape::from_slice(shape))))
    }

    #[inline]
    pub fn spec(&self) -> SpecRef<'_> {
        let (device, dtype) = match &*self.memory {
            Memory::Host(storage) => (Device::Cpu, storage.slice().dtype()),
            Memory::Fill(device, storage) => (*device, storage.slice().dtype()),
            Memory::Device(memory) => (memory.device, memory.dtype),
        };
        SpecRef { shape: &self.layout.shape, dtype, device }
    }

    pub(crate) fn is_device_fill(&self) -> bool {
        matches!(*self.memory, Memory::Fill(..))
    }

    /// The value of all elements, if the host stores it once.
    pub fn splat_value(&self) -> Option<f64> {
        self.first_value().filter(|_| self.layout.is_splat())
    }

    /// The first element, if there is one and the host has it.
    pub fn first_value(&self) -> Option<f64> {
        let read = || with_element!(self.spec().dtype, T => self.operand().typed::<T>().data[self.layout.offset].to_f64());
        (!self.layout.is_empty() && self.storage().is_some()).then(read)
    }

    /// Borrows the elements, or gives `None` if they are of another type or on a GPU.
    pub fn as_ndarray<T: Element>(&self) -> Option<ArrayViewD<'_, T>> {
        let Memory::Host(storage) = &*self.memory else { return None };
        Some(borrow_as_ndarray(T::recover(storage.slice())?, &self.layout))
    }

    /// Where the buffer begins on its device, by which tests tell a write in place from a copy.
    pub fn address(&self) -> u64 {
        match &*self.memory {
            Memory::Device(memory) => memory.address,
            Memory::Host(_) | Memory::Fill(..) => with_element!(self.spec().dtype, T => {
                self.operand().typed::<T>().data.as_ptr().addr() as u64
            }),
        }
    }

    pub(crate) fn is_writable(&mut self) -> bool {
        self.is_row_major() && !self.is_device_fill() && Arc::get_mut(&mut self.memory).is_some()
    }

    pub(crate) fn slice_mut(&mut self) -> Option<SliceMut<'_>> {
        let (range, dtype) = (self.layout.contiguous_range()?, self.spec().dtype);
        let Memory::Host(storage) = Arc::get_mut(&mut self.memory)? else { return None };
        with_element!(dtype, T => Some(T::erase_slice_mut(&mut T::recover_mut(storage)?[range])))
    }

    pub(crate) fn is_row_major(&self) -> bool {
        self.layout.contiguous_range().is_some()
    }

    /// The buffer from a row-major array's first element on.
    #[inline]
    pub(crate) fn row_major_slice(&self) -> Slice<'_> {
        self.operand().slice.skip(self.layout.offset)
    }

    /// A view of a row-major array or a fill, whose first element `layout` counts from.
    pub fn row_major_view(&self, layout: &Layout) -> Self {
        if self.is_device_fill() {
            return self.with_layout(Layout::splat(layout.shape.clone()));
        }
        self.with_layout(layout.clone().with_offset(self.layout.offset + layout.offset))
    }

    /// The same array, with length one along each axis on which it repeats itself.
    pub fn without_repeats(&self) -> Self {
        let shape =
            self.layout.axes().map(|(len, stride)| if stride == 0 { len.min(1) } else { len });
        self.with_layout(self.layout.with_shape(shape.collect()))
    }

    /// Whether two arrays are row-major, on the host, and have the same type, shape and bits.
    pub fn has_same_bits(&self, other: &Self) -> bool {
        self.spec() == other.spec()
            && self.storage().and(other.storage()).is_some()
            && with_element!(self.spec().dtype, T => {
                let [a, b] = [self, other].map(|x| x.operand().typed::<T>().as_slice());
                a.zip(b).is_some_and(|(a, b)| same_bits(a, b))
            })
    }
}

pub(super) fn same_bits<T: Scalar>(a: &[T], b: &[T]) -> bool {
    // The second test tells large integers apart.
    let is_same = |(a, b): (&T, &T)| {
        a.to_f64().to_bits() == b.to_f64().to_bits() && (a == b || a.is_unordered())
    };
    a.len() == b.len() && a.iter().zip(b).all(is_same)
}
