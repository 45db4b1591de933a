//! Opening what a user passed: one file, the index of several, or bytes.

use std::path::Path;

use luxel_core::Result;

use super::archive::Archive;
use super::index::is_index;
use super::shards::Shards;
use super::weights::Weights;
use crate::file::naming;

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Path(&'a Path),
    Bytes(&'a [u8]),
}

impl Origin<'_> {
    /// Runs `work` on the weights. If there is a path, it goes in front of any error.
    pub fn open<T>(self, work: impl FnOnce(&dyn Weights) -> Result<T>) -> Result<T> {
        match self {
            Self::Path(path) => naming(path, || {
                if is_index(path)? {
                    work(&Shards::open(path)?)
                } else {
                    work(&Archive::open(path)?)
                }
            }),
            Self::Bytes(bytes) => work(&Archive::from_bytes(bytes)?),
        }
    }
}
