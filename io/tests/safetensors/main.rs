//! Safetensors files: PyTorch's own, round trips, templates, bytes, shards, and faults.

mod bytes;
mod faults;
mod loading;
mod marks;
mod saving;
mod shards;

use std::fmt::Debug;
use std::path::PathBuf;

use luxel_core::{ErrorKind, Params, Result, Tensor};
use tempfile::TempDir;

const PYTORCH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/pytorch.safetensors");

/// A path in a folder that lasts as long as the first value.
fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    (folder, path)
}

fn scalars<const N: usize>(entries: [(&str, f64); N]) -> Params {
    entries.iter().fold(Params::new(), |ps, &(path, value)| ps.with(path, Tensor::from(value)))
}

#[track_caller]
fn assert_refused(outcome: Result<impl Debug>, kind: ErrorKind, message: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(message), "{error}");
}
