//! Opening a file whose length is known, and replacing one all at once.

mod replace;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use luxel_core::internal::counted;
use luxel_core::{Error, ErrorKind, Result, ensure};
pub use replace::{remove_abandoned_drafts, replace};

/// Runs `work`, and puts the path in front of its error.
#[doc(hidden)]
pub fn naming<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.during(format_args!("{path:?}")))
}

pub fn format_error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Format, message)
}

/// A file and its length, against which every size that it declares is checked.
pub struct Source<R = File> {
    pub file: R,
    /// The bytes after those that `take` has returned.
    pub remaining: u64,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let found = fs::metadata(path)?;
        if !found.is_file() {
            let kind = if found.is_dir() {
                io::ErrorKind::IsADirectory
            } else {
                io::ErrorKind::InvalidInput
            };
            return Err(io::Error::new(kind, "not a regular file").into());
        }
        let file = File::open(path)?;
        Ok(Self { remaining: file.metadata()?.len(), file })
    }
}

impl<R: Read> Source<R> {
    /// The next `len` bytes. `part` is what a message calls them.
    pub fn take(&mut self, len: u64, part: &str) -> Result<Vec<u8>> {
        self.expect_at_least(len, part)?;
        let mut bytes = Vec::new();
        (&mut self.file).take(len).read_to_end(&mut bytes)?;
        if bytes.len() as u64 != len {
            return Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the file shrank while it was read",
            )
            .into());
        }
        self.remaining -= len;
        Ok(bytes)
    }

    /// Checks that the rest of the file is `len` bytes of data.
    pub fn expect_data(&self, len: u64) -> Result<()> {
        self.expect_at_least(len, "the data")?;
        let extra = self.remaining - len;
        ensure!(
            extra == 0,
            Format,
            "the file goes on for {} after the {} of data that it declares",
            counted(extra, "byte"),
            counted(len, "byte")
        );
        Ok(())
    }

    fn expect_at_least(&self, len: u64, part: &str) -> Result<()> {
        let remaining = self.remaining;
        ensure!(
            len <= remaining,
            Format,
            "the file is truncated: {part} takes {}, but has only {remaining}",
            counted(len, "byte")
        );
        Ok(())
    }
}
