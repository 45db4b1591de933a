//! Opening a file whose length is known, and replacing one all at once.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use luxel_core::{Error, ErrorKind, Result, ensure};

const DRAFT_PREFIX: &str = ".luxel-";
const DRAFT_SUFFIX: &str = ".draft";

/// Runs `work`, and puts the path in front of its error.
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
        ensure!(fs::metadata(path)?.is_file(), Io, "not a regular file");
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
        ensure!(bytes.len() as u64 == len, Io, "the file shrank while it was read");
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
            "the file goes on for {extra} bytes after the {len} bytes of data that it declares"
        );
        Ok(())
    }

    fn expect_at_least(&self, len: u64, part: &str) -> Result<()> {
        let remaining = self.remaining;
        ensure!(
            len <= remaining,
            Format,
            "the file is truncated: {part} takes {len} bytes, but only {remaining} are there"
        );
        Ok(())
    }
}

/// Writes a file beside `path` and renames it, so that `path` is always whole: old or new.
pub fn replace(path: &Path, contents: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let fill = |file: &File| -> Result<()> {
        let mut writer = BufWriter::new(file);
        contents(&mut writer)?;
        Ok(writer.flush()?)
    };
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // Renaming would put a file in the place of a pipe or a device.
        return fill(&File::create(path)?);
    }
    let (path, folder) = resolved(path)?;
    // `make_in` gives the permissions of any new file, where `tempfile_in` gives private ones.
    let draft = tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .suffix(DRAFT_SUFFIX)
        .make_in(&folder, |at| File::create_new(at))?;
    // The lock tells that the draft's writer is alive. Not every file system has locks.
    _ = draft.as_file().try_lock();
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
    }
    fill(draft.as_file())?;
    draft.as_file().sync_all()?;
    draft.persist(&path).map_err(|failure| failure.error)?;
    // This makes the new name survive a power cut, on the systems that can open a folder.
    _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// The file and its folder. A symbolic link stays, and what it points to is replaced.
fn resolved(path: &Path) -> Result<(PathBuf, PathBuf)> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path).to_owned();
    Ok((path, folder))
}

/// Removes the drafts that killed writers left beside `path`, as far as it can.
pub fn remove_abandoned_drafts(path: &Path) {
    let entries = resolved(path).ok().and_then(|(_, folder)| fs::read_dir(folder).ok());
    for entry in entries.into_iter().flatten().flatten() {
        let is_draft = entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.starts_with(DRAFT_PREFIX) && name.ends_with(DRAFT_SUFFIX));
        // An empty one may be so new that its writer has not yet locked it.
        let is_begun = || entry.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
        if is_draft
            && is_begun()
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            _ = fs::remove_file(entry.path());
        }
    }
}
