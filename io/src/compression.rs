//! What the readers of compressed files share.

use std::io;

use luxel_core::{Error, Result, ensure};

use crate::file::format_error;

/// The most bytes that a compressed file may unpack to, 1 GiB, unless
/// [`npz::ReadOptions`](crate::npz::ReadOptions) or [`idx::ReadOptions`](crate::idx::ReadOptions)
/// sets another limit.
pub const DECOMPRESSION_LIMIT: u64 = 1 << 30;

#[derive(Clone, Copy, Debug)]
pub struct Limit(pub u64);

impl Default for Limit {
    fn default() -> Self {
        Self(DECOMPRESSION_LIMIT)
    }
}

impl Limit {
    pub fn check(self, len: u64) -> Result<()> {
        let limit = self.0;
        ensure!(
            len <= limit,
            Memory,
            "the file unpacks to {len} bytes, over the decompression limit of {limit}; \
             raise the limit if you trust the file"
        );
        Ok(())
    }
}

/// Tells damaged data from a failure of the disk.
pub fn unpacking_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            format_error("the file is truncated: its compressed data ends early")
        }
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
            format_error(format!("the file is corrupt: {error}"))
        }
        _ => error.into(),
    }
}
