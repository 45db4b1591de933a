//! What the readers of compressed files share.

use std::io;

use flate2::read::MultiGzDecoder;
use luxel_core::{Error, Result, ensure};

use crate::file::format_error;
use crate::memory;

pub const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The most bytes that a compressed file may unpack to, 1 GiB, unless the `ReadOptions` of
/// [`npz`](crate::npz), `mat`, [`idx`](crate::idx) or [`csv`](crate::csv) set another
/// limit.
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

    /// Gzip declares no size that can be trusted, so unpacking stops just past the limit.
    pub fn gunzip(self, packed: &[u8]) -> Result<Vec<u8>> {
        let limit = self.0;
        let bytes = memory::read_up_to(MultiGzDecoder::new(packed), limit.saturating_add(1))
            .map_err(unpacking_error)?;
        ensure!(
            bytes.len() as u64 <= limit,
            Memory,
            "the file unpacks to more than the decompression limit of {limit} bytes; \
             raise the limit if you trust the file"
        );
        Ok(bytes)
    }
}

/// Tells damaged data from a failure of the disk.
pub fn unpacking_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            format_error("the file is truncated: its compressed data ends early").with_source(error)
        }
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
            format_error(format!("the file is corrupt: {error}")).with_source(error)
        }
        _ => error.into(),
    }
}
