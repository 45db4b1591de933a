//! What is kept for reuse, and the budget that bounds it: freed buffers, the scratch of compiled
//! plans, and the plans themselves.

mod buffers;
mod huge_pages;
mod kept;
mod recent;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub use buffers::{give_back, lend, write_off};
pub use kept::{Charge, Kept, Meter, Priority};
pub use recent::Recent;

use crate::error::{Error, ErrorKind, Result};

const DEFAULT_BUDGET: usize = 1 << 30;

/// Idle plans may keep the budget divided by this as scratch. Larger scratch goes back to the cache
/// of buffers, which takes little time beside the work that fills it.
const SCRATCH_SHARE: usize = 32;

/// Spare plans may keep the budget divided by this as code.
const PLAN_SHARE: usize = 10;

const UNSET: usize = usize::MAX;

static BUDGET: AtomicUsize = AtomicUsize::new(UNSET);

fn explicit_budget() -> Option<usize> {
    Some(BUDGET.load(Relaxed)).filter(|&bytes| bytes != UNSET)
}

fn budget() -> usize {
    explicit_budget().unwrap_or(DEFAULT_BUDGET)
}

/// The most bytes of freed buffers that are kept.
fn room_for_buffers() -> usize {
    explicit_budget().map_or(DEFAULT_BUDGET, |bytes| bytes.saturating_sub(kept::total_bytes()))
}

/// Bounds the host memory that is kept for reuse, from now on and in the whole process: freed
/// buffers, compiled plans and their scratch. Results do not change.
///
/// What was used longest ago goes first. Only the plan that each compiled function ran last is kept
/// whatever its size, without its scratch. A budget below what one step needs makes each step
/// slower, since it must get its memory from the system again.
///
/// `None` restores the default. That keeps up to 1 GiB of freed buffers, 102 MiB of plans besides
/// each function's last two, and 32 MiB of scratch besides that of the plan that ran last.
///
/// ```
/// luxel_lib_kernels::set_cache_budget(Some(200 << 20));
/// assert!(luxel_lib_kernels::cached_bytes() <= 200 << 20);
/// ```
pub fn set_cache_budget(bytes: Option<usize>) {
    BUDGET.store(bytes.map_or(UNSET, |bytes| bytes.min(UNSET - 1)), Relaxed);
    enforce_budget();
}

/// The bytes that [`set_cache_budget`] bounds. The size of a plan's code is an estimate.
pub fn cached_bytes() -> usize {
    buffers::idle_bytes() + kept::total_bytes()
}

pub fn release_host_memory() {
    kept::shrink_to(0, &[Priority::Scratch, Priority::Spare, Priority::Wanted]);
    buffers::release();
    // glibc keeps the free pages inside its heap until it is asked for them.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: it has no requirements.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Drops what the budget has no room for. It is called after something has been kept.
#[doc(hidden)]
pub fn enforce_budget() {
    kept::shrink_to(budget() / PLAN_SHARE, &[Priority::Spare]);
    if let Some(bytes) = explicit_budget() {
        let pinned = kept::bytes_of(Priority::Pinned);
        let others = [Priority::Scratch, Priority::Spare, Priority::Wanted];
        kept::shrink_to(bytes.saturating_sub(pinned), &others);
    }
    buffers::trim();
}

/// Has idle plans free their scratch, for one that is about to need some.
pub fn share_scratch() {
    kept::shrink_to(budget() / SCRATCH_SHARE, &[Priority::Scratch]);
}

/// An empty vector with room for `len` elements, or an error where the standard library would abort.
#[doc(hidden)]
pub fn try_vec<T>(len: usize) -> Result<Vec<T>> {
    let mut vec = Vec::new();
    if vec.try_reserve_exact(len).is_err() {
        release_host_memory();
        vec.try_reserve_exact(len).map_err(|_| out_of_memory::<T>(len))?;
    }
    Ok(vec)
}

/// Checks that so many items of `size` bytes can be allocated, before code that would abort if not.
#[doc(hidden)]
pub fn check_room(count: usize, size: usize) -> Result<()> {
    /// A program that has less than this to spare cannot go on anyway.
    const SMALL: usize = 1 << 20;
    let bytes = count.saturating_mul(size);
    if bytes < SMALL {
        return Ok(());
    }
    // The optimiser would otherwise remove an allocation that nothing uses.
    try_vec::<u8>(bytes).map(|vec| drop(std::hint::black_box(vec)))
}

#[cold]
pub fn out_of_memory<T>(len: usize) -> Error {
    let bytes = len as u128 * size_of::<T>() as u128;
    Error::new(ErrorKind::Memory, format!("cannot allocate {bytes} bytes"))
}
