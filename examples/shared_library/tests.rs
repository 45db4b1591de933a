use std::ffi::CStr;
use std::ptr::{null, null_mut};
use std::thread;

use super::*;

fn last_error() -> String {
    // SAFETY: The message ends in a zero, and this thread makes no call while it is copied.
    unsafe { CStr::from_ptr(surrogate_last_error()) }.to_str().unwrap().to_owned()
}

#[test]
fn the_built_in_weights_give_a_pendulum_even_in_place() {
    let (mut handle, mut values) = (null_mut(), [0.5, 1.0, -1.5, 0.0]);
    let array = values.as_mut_ptr();
    // SAFETY: The array has four numbers, and the handle is freed once, after its last use.
    unsafe {
        assert_eq!(surrogate_new(&mut handle), Status::Ok);
        assert_eq!(surrogate_predict(handle, array, 4, array, 2), Status::Ok);
        assert_eq!(surrogate_predict(handle, null(), 0, null_mut(), 0), Status::Ok);
        surrogate_free(handle);
        surrogate_free(null_mut());
    }
    let exact = [-0.5_f64.sin() - 0.1, 1.5_f64.sin(), -1.5, 0.0];
    assert!(
        values.iter().zip(exact).all(|(found, exact)| (found - exact).abs() < 0.01),
        "{values:?}"
    );
}

#[test]
fn a_bad_argument_is_named_and_changes_nothing() -> Result<()> {
    let loaded = Surrogate::load(WEIGHTS)?;
    let surrogate = &raw const loaded;
    let (inputs, mut outputs) = ([0.0; 5], [7.0; 2]);
    let (x, y, huge) = (inputs.as_ptr(), outputs.as_mut_ptr(), usize::MAX - 1);
    for (surrogate, x, x_len, y, y_len, message) in [
        (null(), x, 4, y, 2, "surrogate is null"),
        (surrogate, null(), 4, y, 2, "x is null"),
        (surrogate, x, 4, null_mut(), 2, "y is null"),
        (surrogate, x.wrapping_byte_add(1), 4, y, 2, "x is not aligned"),
        (surrogate, x, 3, y, 1, "x has 3 numbers, but each sample has 2"),
        (surrogate, x, 4, y, 1, "y has room for 1 numbers, but 2 samples"),
        (surrogate, x, huge, y, huge / 2, "x cannot have"),
    ] {
        // SAFETY: Each call is refused before it reads or writes.
        let status = unsafe { surrogate_predict(surrogate, x, x_len, y, y_len) };
        assert!(
            status == Status::BadArgument && last_error().starts_with(message),
            "{}",
            last_error()
        );
    }
    assert_eq!(outputs, [7.0; 2]);
    // SAFETY: The pointer may be null.
    assert_eq!(unsafe { surrogate_new(null_mut()) }, Status::BadArgument);
    Ok(())
}

#[test]
fn bad_weights_give_no_handle() {
    for (weights, status, message) in [
        (null(), Status::BadArgument, "weights is null"),
        (WEIGHTS.as_ptr(), Status::Error, "the file is truncated"),
    ] {
        let mut handle = ptr::dangling_mut();
        // SAFETY: The weights are null or longer than 100 bytes.
        assert_eq!(unsafe { surrogate_from_bytes(weights, 100, &mut handle) }, status);
        assert!(handle.is_null() && last_error().starts_with(message), "{}", last_error());
    }
}

#[test]
fn each_thread_has_the_message_of_its_own_panic() {
    assert_eq!(guard(|| panic!("with\0zero")), Status::Panic);
    let other = thread::spawn(|| (last_error(), surrogate_test_panic(), last_error()));
    let (before, status, after) = other.join().unwrap();
    assert_eq!((before.as_str(), status), ("", Status::Panic));
    assert!(after.contains("[2]") && after.contains("[3]"), "{after}");
    assert_eq!(last_error(), "with\\0zero");
}
