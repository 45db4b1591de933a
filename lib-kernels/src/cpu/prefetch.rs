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

/// Like `prefetch`, for lines that are about to be written. Another core that holds them gives them up.
#[inline(always)]
pub fn prefetch_for_writing<T>(start: *const T, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if has_prefetchw() {
        for line in 0..len * size_of::<T>() / CACHE_LINE {
            let address = start.wrapping_byte_add(line * CACHE_LINE);
            // SAFETY: a prefetch is a hint, valid for any address, and this processor has it.
            unsafe {
                std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
            };
        }
        return;
    }
    prefetch(start, len);
}

/// Whether the processor can ask for a line in order to write it. Haswell has AVX2, but not that.
#[inline]
pub fn has_prefetchw() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        static HAS_IT: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            #[allow(unused_unsafe, reason = "the oldest supported Rust needs it")]
            // SAFETY: every x86-64 processor has this leaf of CPUID.
            let features = unsafe { std::arch::x86_64::__cpuid(0x8000_0001) };
            features.ecx & (1 << 8) != 0
        });
        *HAS_IT
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}
