//! The Rust types of elements, and erasing them.

use std::fmt;

use half::{bf16, f16};

use super::buffer::Buffer;
use super::storage::{Slice, SliceMut, Storage};
use crate::ir::dtype::DType;

/// A Rust type that arrays can hold: `f32`, `f64`, `i64`, `u8`, `bool`, or the `half` crate's `f16`
/// or `bf16`. Sealed.
pub trait Element:
    Copy + Default + PartialOrd + fmt::Debug + fmt::Display + Send + Sync + Stored + 'static
{
    /// This type as a run-time value.
    const DTYPE: DType;
}

/// `f32` or `f64`. Sealed.
pub trait Float: Element + num_traits::Float {}

impl Float for f32 {}

impl Float for f64 {}

/// Erases and recovers an element type. Other crates cannot name it, which seals [`Element`].
pub trait Stored: Sized {
    fn erase(buffer: Buffer<Self>) -> Storage;
    fn erase_slice(values: &[Self]) -> Slice<'_>;
    fn erase_slice_mut(values: &mut [Self]) -> SliceMut<'_>;
    fn recover_slice_mut(slice: SliceMut<'_>) -> Option<&mut [Self]>;
    fn recover(slice: Slice<'_>) -> Option<&[Self]>;
    fn recover_buffer(storage: &Storage) -> Option<&Buffer<Self>>;
    fn recover_mut(storage: &mut Storage) -> Option<&mut Buffer<Self>>;
}

macro_rules! elements {
    ($($type:ty => $variant:ident),+) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$variant;
        }

        impl Stored for $type {
            fn erase(buffer: Buffer<Self>) -> Storage {
                Storage::$variant(buffer)
            }

            fn erase_slice(values: &[Self]) -> Slice<'_> {
                Slice::$variant(values)
            }

            fn erase_slice_mut(values: &mut [Self]) -> SliceMut<'_> {
                SliceMut::$variant(values)
            }

            fn recover_slice_mut(slice: SliceMut<'_>) -> Option<&mut [Self]> {
                if let SliceMut::$variant(values) = slice { Some(values) } else { None }
            }

            fn recover(slice: Slice<'_>) -> Option<&[Self]> {
                if let Slice::$variant(values) = slice { Some(values) } else { None }
            }

            fn recover_buffer(storage: &Storage) -> Option<&Buffer<Self>> {
                if let Storage::$variant(buffer) = storage { Some(buffer) } else { None }
            }

            fn recover_mut(storage: &mut Storage) -> Option<&mut Buffer<Self>> {
                if let Storage::$variant(buffer) = storage { Some(buffer) } else { None }
            }
        }
    )+};
}
elements!(f32 => F32, f64 => F64, i64 => I64, u8 => U8, bool => Bool, f16 => F16, bf16 => BF16);
