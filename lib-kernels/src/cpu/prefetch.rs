//! Asking for memory before it is needed.

#![allow(unsafe_code)]

use super::tuning::CACHE_LINE;

/// Asks for the whole cache lines that `len` elements from `start` on would fill. They need not exist.
#[inline(always)]
pub fn prefetch<T>(start: *const T, len: usize) {
    for line in 0..len * size_of::<T>() / CACHE_LINE {
        let _address = start.wrapping_byte_add(line * CACHE_LINE);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch is a hint, valid for any address, and every x86-64 processor has it.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast())
        };
    }
}
