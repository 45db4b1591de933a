//! Host memory that is allocated fallibly, aligned for SIMD and reused.

use std::ops::{Deref, DerefMut};

use crate::error::Result;
use crate::memory::cache;
use crate::memory::element::Element;

const CACHE_LINE: usize = 64;

/// Smaller buffers are cheap to get from the system's allocator, and not worth aligning.
const MIN_CACHED_BYTES: usize = 1024;

/// A fixed number of initialised elements.
pub struct Buffer<T> {
    vec: Vec<T>,
    start: usize,
    len: usize,
    /// How to hand `vec` back, if the cache lent it.
    give_back: Option<fn(Vec<T>)>,
}

impl<T: Element> Buffer<T> {
    /// A buffer of unspecified values, for a kernel that writes all of it.
    #[inline(never)]
    pub fn new(len: usize) -> Result<Self> {
        if len < MIN_CACHED_BYTES / size_of::<T>() {
            let mut vec = cache::try_vec(len)?;
            vec.resize(len, T::default());
            return Ok(vec.into());
        }
        let padded = len.checked_add(CACHE_LINE / size_of::<T>());
        let vec: Vec<T> =
            padded.and_then(cache::lend).ok_or_else(|| cache::out_of_memory::<T>(len))?;
        let start = vec.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Ok(Self { vec, start, len, give_back: Some(cache::give_back) })
    }

    /// Like `new`, and a small one also starts at a cache line, if it fills two.
    pub fn aligned(len: usize) -> Result<Self> {
        let line = CACHE_LINE / size_of::<T>();
        if !(2 * line..MIN_CACHED_BYTES / size_of::<T>()).contains(&len) {
            return Self::new(len);
        }
        let vec = vec![T::default(); len + line];
        let start = vec.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Ok(Self { vec, start, len, give_back: None })
    }

    pub fn zeros(len: usize) -> Result<Self> {
        let mut buffer = Self::new(len)?;
        buffer.fill(T::default());
        Ok(buffer)
    }

    /// A task's working memory. It panics where `new` gives an error.
    #[inline(never)]
    pub fn scratch(len: usize) -> Self {
        Self::new(len).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Empties the buffer, giving its vector and the index there of its first element.
    pub fn take_vec(&mut self) -> (Vec<T>, usize) {
        if self.give_back.take().is_some() {
            cache::write_off(&self.vec);
        }
        self.len = 0;
        (std::mem::take(&mut self.vec), std::mem::take(&mut self.start))
    }
}

impl<T> From<Vec<T>> for Buffer<T> {
    fn from(vec: Vec<T>) -> Self {
        Self { start: 0, len: vec.len(), vec, give_back: None }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.vec[self.start..][..self.len]
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.vec[self.start..][..self.len]
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if let Some(give_back) = self.give_back {
            give_back(std::mem::take(&mut self.vec));
        }
    }
}
