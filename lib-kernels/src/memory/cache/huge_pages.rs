//! Asking Linux for huge pages, as NumPy does. A large buffer then takes far fewer page faults and TLB misses.

/// Asks for those that lie wholly within memory that has not been written yet.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
pub fn advise<T>(memory: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies within the slice, and this advice changes no contents. It may be refused.
        unsafe { libc::madvise(start.add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn advise<T>(_: &mut [T]) {}
