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

/// Asks for lines that are about to be written, so that another core that holds them gives them up.
#[derive(Clone, Copy)]
pub struct WritePrefetcher {
    has_prefetchw: bool,
}

impl WritePrefetcher {
    #[inline]
    pub fn detect() -> Self {
        Self { has_prefetchw: has_prefetchw() }
    }

    /// Asks for the line of one element, which need not exist.
    #[inline(always)]
    pub fn ask<T>(self, element: *const T) {
        if self.has_prefetchw {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a prefetch is a hint, valid for any address, and this processor has it.
            unsafe {
                std::arch::asm!("prefetchw [{}]", in(reg) element, options(nostack, readonly, preserves_flags))
            };
        } else {
            prefetch(element.cast::<u8>(), CACHE_LINE);
        }
    }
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
