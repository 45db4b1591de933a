//! Turning errors and panics into a status code and a message, since neither can cross into C.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

#[cfg(panic = "abort")]
compile_error!("a panic would end the host's process; build with panic = \"unwind\"");

/// `SurrogateStatus` in the header.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Ok = 0,
    BadArgument = 1,
    Error = 2,
    Panic = 3,
}

pub struct Failure(Status, String);

impl From<luxel::Error> for Failure {
    fn from(error: luxel::Error) -> Self {
        Self(Status::Error, error.to_string())
    }
}

/// Blames an argument unless the condition holds.
pub fn require(holds: bool, message: impl FnOnce() -> String) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure(Status::BadArgument, message())) }
}

thread_local!(static LAST_MESSAGE: RefCell<CString> = RefCell::default());

/// Runs the body of an exported function.
pub fn guard(body: impl FnOnce() -> Result<(), Failure>) -> Status {
    // A panic leaves nothing half changed, since a `Predictor` changes only its caches.
    let Failure(status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return Status::Ok,
        Ok(Err(failure)) => failure,
        Err(payload) => Failure(Status::Panic, panic_message(&*payload)),
    };
    let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
    // `with` would panic in a thread that is ending, as in a handler of `atexit`.
    let _ = LAST_MESSAGE.try_with(|last| last.replace(message));
    status
}

pub fn last_message() -> *const c_char {
    LAST_MESSAGE.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

fn panic_message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic without a message").into()
}
