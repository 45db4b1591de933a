//! Keeps freed buffers for the next kernel.
//!
//! The system's allocator returns large blocks to the operating system, and faulting their pages
//! back in takes longer than most kernels do.

use std::any::Any;
use std::sync::{LazyLock, Mutex, MutexGuard};

use rustc_hash::FxHashMap;

use super::{huge_pages, room_for_buffers, try_vec};
use crate::ir::dtype::DType;
use crate::memory::element::Element;
use crate::sync::lock;

/// Lengths are rounded up to one of this many sizes between two powers of two.
const SIZES_PER_OCTAVE: usize = 8;

#[derive(Default)]
struct Cache {
    bins: FxHashMap<(DType, usize), Bin>,
    idle_bytes: usize,
    lent_bytes: usize,
    peak_lent_bytes: usize,
    clock: u64,
}

/// Idle vectors of one type and size.
#[derive(Default)]
struct Bin {
    vectors: Vec<Box<dyn Any + Send>>,
    last_used: u64,
}

fn cache() -> MutexGuard<'static, Cache> {
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    lock(&CACHE)
}

impl Cache {
    fn take<T: Element>(&mut self, len: usize) -> Option<Vec<T>> {
        let bytes = len.checked_mul(size_of::<T>())?;
        let vec = self.bins.get_mut(&(T::DTYPE, bytes))?.vectors.pop()?.downcast().ok()?;
        self.idle_bytes -= bytes;
        self.count_as_lent(bytes);
        Some(*vec)
    }

    fn count_as_lent(&mut self, bytes: usize) {
        self.lent_bytes += bytes;
        self.peak_lent_bytes = self.peak_lent_bytes.max(self.lent_bytes);
    }

    fn put<T: Element>(&mut self, vec: Vec<T>) {
        let bytes = size_of_val(&vec[..]);
        self.lent_bytes -= bytes;
        if bytes > room_for_buffers() {
            return;
        }
        self.idle_bytes += bytes;
        self.clock += 1;
        let bin = self.bins.entry((T::DTYPE, bytes)).or_default();
        bin.vectors.push(Box::new(vec));
        bin.last_used = self.clock;
        self.make_room(0);
    }

    /// Keeps all buffers, with a new one of this size, within twice the peak. The phases of a step
    /// use different sizes, which together exceed the peak itself.
    fn make_room(&mut self, bytes: usize) {
        let lent = self.lent_bytes.saturating_add(bytes);
        let most = self.peak_lent_bytes.max(lent).saturating_mul(2);
        self.shrink_to(room_for_buffers().min(most - lent));
    }

    fn shrink_to(&mut self, limit: usize) {
        while self.idle_bytes > limit {
            let stocked = self.bins.iter_mut().filter(|(_, bin)| !bin.vectors.is_empty());
            let Some(((_, bytes), bin)) = stocked.min_by_key(|(_, bin)| bin.last_used) else {
                return;
            };
            bin.vectors.pop();
            self.idle_bytes -= bytes;
        }
    }
}

pub fn idle_bytes() -> usize {
    cache().idle_bytes
}

/// Frees the buffers that the budget has no room for.
pub fn trim() {
    cache().make_room(0);
}

pub fn release() {
    let mut cache = cache();
    cache.shrink_to(0);
    cache.peak_lent_bytes = cache.lent_bytes;
}

/// A vector of at least `len` elements, which must end in `give_back` or `write_off`.
pub fn lend<T: Element>(len: usize) -> Option<Vec<T>> {
    let step = ((1 << len.ilog2()) / SIZES_PER_OCTAVE).max(1);
    let len = len.checked_next_multiple_of(step)?;
    if let Some(reused) = cache().take(len) {
        return Some(reused);
    }
    let bytes = len.checked_mul(size_of::<T>())?;
    cache().make_room(bytes);
    let mut vec = try_vec(len).ok()?;
    huge_pages::advise(vec.spare_capacity_mut());
    vec.resize(len, T::default());
    cache().count_as_lent(bytes);
    Some(vec)
}

pub fn give_back<T: Element>(vec: Vec<T>) {
    cache().put(vec);
}

/// Notes that a lent vector will not come back.
pub fn write_off<T>(vec: &[T]) {
    cache().lent_bytes -= size_of_val(vec);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn use_and_free(cache: &mut Cache, len: usize) {
        let vec = cache.take::<u8>(len).unwrap_or_else(|| {
            cache.count_as_lent(len);
            vec![0; len]
        });
        cache.put(vec);
    }

    #[test]
    fn a_freed_vector_serves_the_next_request_of_its_type_and_size() {
        let mut cache = Cache::default();
        use_and_free(&mut cache, 4096);
        assert!(cache.take::<bool>(4096).is_none());
        assert!(cache.take::<u8>(2048).is_none());
        assert!(cache.take::<u8>(4096).is_some());
        assert_eq!((cache.idle_bytes, cache.lent_bytes), (0, 4096));
    }

    #[test]
    fn ever_changing_sizes_stay_within_twice_the_peak() {
        let mut cache = Cache::default();
        for len in 1000..2000 {
            use_and_free(&mut cache, len);
            assert!(cache.idle_bytes <= 2 * len);
        }
        assert!(cache.take::<u8>(1999).is_some(), "the newest vector is evicted last");
    }
}
