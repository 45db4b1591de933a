//! A GPU's memory. Freed blocks are kept, since the driver waits for the whole GPU to free one.

use std::sync::Mutex;

use cust::error::CudaError;
use cust::memory::DeviceBuffer;
use rustc_hash::FxHashMap;

use super::gpu::Gpu;
use super::status::During;
use super::work::{Data, View};
use crate::error::{Error, ErrorKind, Result};
use crate::ir::device::Device;
use crate::ir::dtype::{DType, with_element};
use crate::memory::array::{Array, DeviceMemory, Memory};
use crate::memory::element::Stored;
use crate::memory::storage::{Slice, Storage};
use crate::sync::lock;

/// Smaller blocks have exactly their size, so that a memory checker sees an overrun.
const MIN_ROUNDED_BYTES: usize = 4096;

/// Sizes are rounded up to one of this many between two powers of two.
const SIZES_PER_OCTAVE: usize = 8;

/// The idle blocks, by their size.
#[derive(Default)]
pub struct Allocator(Mutex<FxHashMap<usize, Vec<DeviceBuffer<u8>>>>);

/// Elements on a GPU.
pub struct Buffer {
    gpu: &'static Gpu,
    pub(super) dtype: DType,
    block: Option<DeviceBuffer<u8>>,
}

impl Buffer {
    pub(super) fn address(&self) -> u64 {
        self.block.as_ref().map_or(0, |block| block.as_device_ptr().as_raw())
    }
}

impl From<Buffer> for Memory {
    fn from(buffer: Buffer) -> Self {
        Self::Device(DeviceMemory {
            device: Device::Cuda(buffer.gpu.ordinal),
            dtype: buffer.dtype,
            address: buffer.address(),
            _owner: Box::new(buffer),
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            lock(&self.gpu.allocator.0).entry(block.len()).or_default().push(block);
        }
    }
}

impl Gpu {
    /// A buffer of unspecified values.
    pub(super) fn allocate(&'static self, dtype: DType, len: usize) -> Result<Buffer> {
        let bytes = len as u128 * dtype.size() as u128;
        let refusal = || {
            Error::new(
                ErrorKind::Memory,
                format!("cannot allocate {bytes} bytes on cuda:{}", self.ordinal),
            )
        };
        let size = usize::try_from(bytes).map_err(|_| refusal())?.max(1);
        let step =
            if size < MIN_ROUNDED_BYTES { 1 } else { (1 << size.ilog2()) / SIZES_PER_OCTAVE };
        let size = size.checked_next_multiple_of(step).ok_or_else(refusal)?;
        let idle = lock(&self.allocator.0).get_mut(&size).and_then(Vec::pop);
        if idle.is_some() {
            return Ok(Buffer { gpu: self, dtype, block: idle });
        }
        self.bind()?;
        // SAFETY: the host never reads the block before a kernel or a copy has written it.
        let new = || unsafe { DeviceBuffer::uninitialized(size) };
        let block = new().or_else(|_| {
            self.release_cached_memory();
            new()
        });
        match block {
            Err(CudaError::OutOfMemory) => Err(refusal()),
            block => Ok(Buffer { gpu: self, dtype, block: Some(block.during("allocating")?) }),
        }
    }

    pub(super) fn release_cached_memory(&self) {
        // This comes first, since their blocks join the idle ones.
        self.programs.drop_idle_instances();
        let (idle, _no_capture) =
            (std::mem::take(&mut *lock(&self.allocator.0)), lock(&self.capture));
        // Kernels may still be using the blocks. If that fails, so does all else on this GPU.
        self.wait().ok();
        drop(idle);
    }

    /// Copies the first `len` elements of a slice, which may be freed as soon as this returns.
    pub(super) fn upload_slice(&'static self, values: Slice, len: usize) -> Result<Buffer> {
        let buffer = self.allocate(values.dtype(), len)?;
        let start = with_element!(values.dtype(), T => T::recover(values).expect("it has its own type")[..len].as_ptr().cast());
        self.bind()?;
        // SAFETY: both hold `len` elements, which have no padding.
        unsafe {
            let bytes = std::slice::from_raw_parts(start, len * values.dtype().size());
            lock(&self.staging).upload(bytes, buffer.address(), &self.stream)?;
        }
        Ok(buffer)
    }

    /// Waits for a row-major array, and copies it to the host.
    pub(super) fn read_array(&self, array: &Array) -> Result<Storage> {
        let view = View::of(array);
        with_element!(view.dtype, T => {
            let mut values = crate::memory::buffer::Buffer::<T>::new(view.layout.len())?;
            // SAFETY: the slice is as long as the view, and kernels write a `bool` as 0 or 1.
            unsafe { self.read(&[(&view, values.as_mut_ptr().cast())]) }?;
            Ok(values.into())
        })
    }

    /// Copies row-major views to the host, and waits once.
    ///
    /// # Safety
    ///
    /// Each pointer must have room for its view's elements.
    pub(super) unsafe fn read(&self, copies: &[(&View, *mut u8)]) -> Result<()> {
        self.bind()?;
        let in_memory = |&(view, to): &(&View, *mut u8)| match view.start() {
            Data::Address(from) if !view.layout.is_empty() => {
                Some((from, to, view.layout.len() * view.dtype.size()))
            }
            _ => None,
        };
        let copies = Vec::from_iter(copies.iter().filter_map(in_memory));
        // SAFETY: the caller has room.
        unsafe { self.inbox.download(&copies, &self.stream) }
    }
}
