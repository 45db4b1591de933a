//! Files that released versions wrote or read, which every later Luxel must open whole.

mod half_precision;
mod matlab;
mod minimiser;
mod model;
mod pinn;
mod scientific_layers;
mod serde_form;
mod shards;
mod trees;

use std::path::{Path, PathBuf};

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen/stored").join(name)
}
