//! Buffers and slices whose element type is known only at run time.

use half::{bf16, f16};

use crate::Device;
use crate::error::Result;
use crate::ir::dtype::{DType, with_element};
use crate::ir::layout::Layout;
use crate::ir::spec::SpecRef;
use crate::memory::buffer::Buffer;
use crate::memory::element::{Element, Stored};

const CHECKED: &str = "element types are checked before a kernel runs";

/// The memory behind an array.
pub enum Storage {
    F32(Buffer<f32>),
    F64(Buffer<f64>),
    I64(Buffer<i64>),
    U8(Buffer<u8>),
    Bool(Buffer<bool>),
    F16(Buffer<f16>),
    BF16(Buffer<bf16>),
}

impl Storage {
    #[inline]
    pub fn slice(&self) -> Slice<'_> {
        match self {
            Self::F32(buffer) => Slice::F32(buffer),
            Self::F64(buffer) => Slice::F64(buffer),
            Self::I64(buffer) => Slice::I64(buffer),
            Self::U8(buffer) => Slice::U8(buffer),
            Self::Bool(buffer) => Slice::Bool(buffer),
            Self::F16(buffer) => Slice::F16(buffer),
            Self::BF16(buffer) => Slice::BF16(buffer),
        }
    }

    pub fn bytes(&self) -> usize {
        let slice = self.slice();
        with_element!(slice.dtype(), T => size_of_val(T::recover(slice).expect(CHECKED)))
    }
}

impl<T: Element> From<Buffer<T>> for Storage {
    fn from(buffer: Buffer<T>) -> Self {
        T::erase(buffer)
    }
}

/// Borrowed host memory.
#[derive(Clone, Copy)]
pub enum Slice<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
    I64(&'a [i64]),
    U8(&'a [u8]),
    Bool(&'a [bool]),
    F16(&'a [f16]),
    BF16(&'a [bf16]),
}

impl Slice<'_> {
    /// Without its first `len` elements.
    #[inline]
    pub fn skip(self, len: usize) -> Self {
        with_element!(self.dtype(), T => T::erase_slice(&T::recover(self).expect(CHECKED)[len..]))
    }

    #[inline]
    pub fn dtype(self) -> DType {
        match self {
            Self::F32(_) => DType::F32,
            Self::F64(_) => DType::F64,
            Self::I64(_) => DType::I64,
            Self::U8(_) => DType::U8,
            Self::Bool(_) => DType::Bool,
            Self::F16(_) => DType::F16,
            Self::BF16(_) => DType::BF16,
        }
    }
}

/// Host memory that a kernel writes.
pub enum SliceMut<'a> {
    F32(&'a mut [f32]),
    F64(&'a mut [f64]),
    I64(&'a mut [i64]),
    U8(&'a mut [u8]),
    Bool(&'a mut [bool]),
    F16(&'a mut [f16]),
    BF16(&'a mut [bf16]),
}

impl<'a> SliceMut<'a> {
    pub fn dtype(&self) -> DType {
        match self {
            Self::F32(_) => DType::F32,
            Self::F64(_) => DType::F64,
            Self::I64(_) => DType::I64,
            Self::U8(_) => DType::U8,
            Self::Bool(_) => DType::Bool,
            Self::F16(_) => DType::F16,
            Self::BF16(_) => DType::BF16,
        }
    }

    pub fn typed<T: Element>(self) -> &'a mut [T] {
        T::recover_slice_mut(self).expect(CHECKED)
    }

    /// Removes the first `len` elements, and gives them.
    pub fn split_off(&mut self, len: usize) -> Self {
        with_element!(self.dtype(), T => {
            let (first, rest) = std::mem::replace(self, Self::U8(&mut [])).typed::<T>().split_at_mut(len);
            *self = T::erase_slice_mut(rest);
            T::erase_slice_mut(first)
        })
    }
}

/// A buffer that is allocated when it is first needed, and then kept.
#[derive(Default)]
pub struct Slot(pub Option<Storage>);

impl Slot {
    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, Storage::bytes)
    }

    #[inline]
    pub fn slice(&self) -> Slice<'_> {
        self.0.as_ref().expect("a slot is written before it is read").slice()
    }

    /// Like `slice`, without its jump on the type.
    #[inline(always)]
    pub fn elements<T: Element>(&self) -> &[T] {
        self.0.as_ref().and_then(T::recover_buffer).expect("a slot is read as it was written")
    }

    /// The first `len` elements. They keep their values if the slot had that many of this type.
    #[inline(always)]
    pub fn resized<T: Element>(&mut self, len: usize) -> Result<&mut [T]> {
        if self.0.as_mut().and_then(T::recover_mut).is_none_or(|buffer| buffer.len() < len) {
            self.replace::<T>(len)?;
        }
        Ok(&mut self.0.as_mut().and_then(T::recover_mut).expect("it was just allocated")[..len])
    }

    #[cold]
    fn replace<T: Element>(&mut self, len: usize) -> Result<()> {
        self.0 = Some(Buffer::<T>::aligned(len)?.into());
        Ok(())
    }

    pub fn resized_as(&mut self, dtype: DType, len: usize) -> Result<SliceMut<'_>> {
        with_element!(dtype, T => self.resized(len).map(T::erase_slice_mut))
    }
}

/// A kernel's argument. With the type erased, kernels are compiled here and not by each caller.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub slice: Slice<'a>,
    pub layout: &'a Layout,
}

impl<'a> Operand<'a> {
    #[inline]
    pub fn spec(self) -> SpecRef<'a> {
        SpecRef { shape: &self.layout.shape, dtype: self.slice.dtype(), device: Device::Cpu }
    }

    pub fn typed<T: Element>(self) -> View<'a, T> {
        let data = T::recover(self.slice).expect(CHECKED);
        View { data, layout: self.layout }
    }
}

/// A strided array of a known element type.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    pub data: &'a [T],
    pub layout: &'a Layout,
}

impl<'a, T> View<'a, T> {
    pub fn shape(&self) -> &'a [usize] {
        &self.layout.shape
    }

    /// The elements in row-major order, if that is how they lie.
    pub fn as_slice(&self) -> Option<&'a [T]> {
        self.layout.contiguous_range().map(|range| &self.data[range])
    }
}
