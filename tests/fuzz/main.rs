//! Whatever Luxel parses, and the checks in front of its kernels, on input that is nearly right.
//!
//! `PROPTEST_CASES=1000000 cargo test --test fuzz` runs for longer.

mod files;
mod notation;
mod onnx;
mod shapes;

/// A failure prints its input, which belongs in a fixed case and not in a file.
fn config() -> proptest::test_runner::Config {
    proptest::test_runner::Config { failure_persistence: None, ..Default::default() }
}

/// Text made of these pieces.
fn soup(pieces: &'static [&str], most: usize) -> impl proptest::strategy::Strategy<Value = String> {
    use proptest::prelude::*;
    prop::collection::vec(prop::sample::select(pieces), 0..=most).prop_map(|pieces| pieces.concat())
}
