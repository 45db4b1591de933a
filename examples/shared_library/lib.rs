//! A trained model as a shared library with a C interface, which `surrogate.h` declares.

#![allow(unsafe_code)]

mod model;
mod status;
#[cfg(test)]
mod tests;

use std::alloc::Layout;
use std::ffi::c_char;
use std::{ptr, slice};

use luxel::io::safetensors::LoadOptions;
use luxel::prelude::*;

use model::{INPUTS, OUTPUTS, model};
use status::{Failure, Status, guard, require};

const WEIGHTS: &[u8] = include_bytes!("weights.safetensors");

/// What a host's opaque handle points to.
pub struct Surrogate(Predictor);

impl Surrogate {
    fn load(weights: &[u8]) -> Result<Self> {
        // A host such as a simulator already has a thread or a process on each core.
        luxel::set_max_threads(1);
        let (ps, st) = luxel::template(&model(), &mut Rng::new(0).with_dtype(F64));
        let ((ps, st), _) = LoadOptions::new().load_model_from_bytes(weights, &ps, &st)?;
        Predictor::new(model(), &ps, &st).map(Self)
    }
}

/// Makes a handle with the weights that are built in.
///
/// # Safety
///
/// `out` is null or may be written to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn surrogate_new(out: *mut *mut Surrogate) -> Status {
    // SAFETY: The weights are a slice, and the caller vouches for `out`.
    unsafe { surrogate_from_bytes(WEIGHTS.as_ptr(), WEIGHTS.len(), out) }
}

/// Makes a handle from the bytes of a safetensors file. After a failure, the handle is null.
///
/// # Safety
///
/// `weights` is null or points to `len` bytes, and `out` is null or may be written to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn surrogate_from_bytes(
    weights: *const u8,
    len: usize,
    out: *mut *mut Surrogate,
) -> Status {
    guard(|| {
        check_array("out", out, 1)?;
        // SAFETY: `out` is aligned and not null, and the caller vouches for the rest.
        unsafe { out.write(ptr::null_mut()) };
        check_array("weights", weights, len)?;
        // SAFETY: The pointer and the length could be a slice's, and the caller vouches that they are.
        let surrogate = Surrogate::load(unsafe { slice::from_raw_parts(weights, len) })?;
        // SAFETY: `out` was written to above.
        unsafe { out.write(Box::into_raw(Box::new(surrogate))) };
        Ok(())
    })
}

/// Writes the outputs for the samples in `x` to `y`, which a failure leaves unchanged.
///
/// # Safety
///
/// Each pointer may be null. Otherwise `surrogate` is a live handle, and `x` and `y` point to so
/// many numbers, which no other thread writes meanwhile. No other thread reads `y` either.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn surrogate_predict(
    surrogate: *const Surrogate,
    x: *const f64,
    x_len: usize,
    y: *mut f64,
    y_len: usize,
) -> Status {
    guard(|| {
        check_array("surrogate", surrogate, 1)?;
        let samples = x_len / INPUTS;
        require(x_len.is_multiple_of(INPUTS), || {
            format!("x has {x_len} numbers, but each sample has {INPUTS}")
        })?;
        require(samples.checked_mul(OUTPUTS) == Some(y_len), || {
            format!("y has room for {y_len} numbers, but {samples} samples give {OUTPUTS} each")
        })?;
        if samples == 0 {
            return Ok(());
        }
        check_array("x", x, x_len)?;
        check_array("y", y, y_len)?;
        // SAFETY: The pointers and the length are checked, and the caller vouches for the memory.
        let (Surrogate(predictor), x) = unsafe { (&*surrogate, slice::from_raw_parts(x, x_len)) };
        // `y` may be uninitialised or overlap `x`, so it cannot be a slice.
        let mut outputs = vec![0.0; y_len];
        predictor.call_into(x, [samples, INPUTS], &mut outputs)?;
        // SAFETY: `y` has room for `y_len` numbers, and `x` is not read again.
        unsafe { y.copy_from_nonoverlapping(outputs.as_ptr(), y_len) };
        Ok(())
    })
}

/// Frees a handle, unless it is null.
///
/// # Safety
///
/// `surrogate` is null or a live handle, which nothing uses during this call or after it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn surrogate_free(surrogate: *mut Surrogate) {
    guard(|| {
        if !surrogate.is_null() {
            // SAFETY: A handle comes from `Box::into_raw`, and the caller gives it up.
            drop(unsafe { Box::from_raw(surrogate) });
        }
        Ok(())
    });
}

/// The message of this thread's last failure, which stays valid until its next.
#[unsafe(no_mangle)]
pub extern "C" fn surrogate_last_error() -> *const c_char {
    status::last_message()
}

/// Makes Luxel panic as a bug in a model would, so that a host can test how it handles that.
#[unsafe(no_mangle)]
pub extern "C" fn surrogate_test_panic() -> Status {
    guard(|| {
        let mismatched = compile(|x: &Tensor| Ok(x + Tensor::ones([3], F64)));
        mismatched.call(&Tensor::ones([2], F64))?;
        Ok(())
    })
}

/// Checks all that can be known of an array from its address and its length.
fn check_array<T>(name: &str, start: *const T, len: usize) -> Result<(), Failure> {
    require(!start.is_null(), || format!("{name} is null"))?;
    require(start.is_aligned(), || format!("{name} is not aligned to {} bytes", align_of::<T>()))?;
    require(Layout::array::<T>(len).is_ok(), || format!("{name} cannot have {len} elements"))
}
