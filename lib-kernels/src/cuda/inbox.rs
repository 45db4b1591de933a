//! Copies from a GPU.
//!
//! A copy to ordinary memory makes the host wait. So small ones, such as the words that kernels leave for it, go to
//! pinned memory first, and the host waits once for them all.

use std::sync::Mutex;

use cust::memory::cuda_malloc_locked;
use cust::stream::Stream;
use cust::sys;

use super::gpu::Handle;
use super::status::During;
use crate::error::Result;
use crate::sync::lock;

const BYTES: usize = 4096;

/// From where on the GPU, to where on the host, and how many bytes.
pub type Download = (u64, *mut u8, usize);

/// Its memory lasts as long as the context.
pub struct Inbox(Mutex<Handle<u8>>);

/// # Safety
///
/// Each copy must have room where it goes.
unsafe fn copy_and_wait(mut copies: impl Iterator<Item = Download>, stream: &Stream) -> Result<()> {
    let outcome = copies.try_for_each(|(from, to, bytes)| {
        // SAFETY: the caller has room, and keeps it until the stream has been waited for.
        unsafe { sys::cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, stream.as_inner()) }
            .during("copying from the GPU")
    });
    stream.synchronize().during("running its kernels").and(outcome)
}

impl Inbox {
    /// For the current context.
    pub fn new() -> Result<Self> {
        // SAFETY: no byte is read before it is written.
        let start = unsafe { cuda_malloc_locked(BYTES) }.during("pinning host memory")?;
        Ok(Self(Mutex::new(Handle(start))))
    }

    /// Waits for the stream, and for these copies.
    ///
    /// # Safety
    ///
    /// Each copy must have room where it goes.
    pub unsafe fn download(&self, copies: &[Download], stream: &Stream) -> Result<()> {
        if copies.iter().map(|&(_, _, bytes)| bytes).sum::<usize>() > BYTES {
            // SAFETY: the caller's promise.
            return unsafe { copy_and_wait(copies.iter().copied(), stream) };
        }
        let start = lock(&self.0);
        let pinned = copies.iter().scan(start.0, |next, &(from, _, bytes)| {
            Some((from, std::mem::replace(next, next.wrapping_add(bytes)), bytes))
        });
        // SAFETY: the copies fit the pinned memory end to end, and this thread holds it.
        unsafe {
            copy_and_wait(pinned.clone(), stream)?;
            for ((_, arrived, bytes), &(_, to, _)) in pinned.zip(copies) {
                to.copy_from_nonoverlapping(arrived, bytes);
            }
        }
        Ok(())
    }
}
