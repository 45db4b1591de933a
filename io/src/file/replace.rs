//! Replacing a file all at once, on local and network file systems.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use luxel_core::Result;

const DRAFT_PREFIX: &str = ".luxel-";
const DRAFT_SUFFIX: &str = ".draft";

/// Linux's own limit on a chain of symbolic links.
const MAX_LINKS: usize = 40;

/// Where there are no locks, a draft that has not been written to for this long is abandoned.
const MAX_DRAFT_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// Writes a file beside `path` and renames it, so that `path` is always whole: old or new.
#[doc(hidden)]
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
    let mut draft = tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .suffix(DRAFT_SUFFIX)
        .make_in(&folder, |at| File::create_new(at))?;
    let file = draft.as_file();
    // The lock tells that the draft's writer is alive. Not every file system has locks.
    _ = file.try_lock();
    // A file system that gives all files the same permissions may refuse to set them.
    if let Some(old) = old
        && old.permissions() != file.metadata()?.permissions()
    {
        file.set_permissions(old.permissions())?;
    }
    fill(file)?;
    sync(file)?;
    // Unlike tempfile's `persist`, this can replace a file that is open for reading on Windows.
    retrying(|| fs::rename(draft.path(), &path), is_held_open)?;
    draft.disable_cleanup(true);
    // This makes the new name survive a power cut, on the systems that can open a folder.
    _ = File::open(folder).and_then(|folder| sync(&folder));
    Ok(())
}

/// Waits until a file is on the disk, as far as its file system can tell.
fn sync(file: &File) -> io::Result<()> {
    let outcome = file.sync_all();
    // On macOS that asks for `F_FULLFSYNC`, which an SMB share refuses though it has `fsync`.
    #[cfg(unix)]
    let outcome = outcome.or_else(|error| {
        if is_unsupported(&error) { Ok(rustix::fs::fsync(file)?) } else { Err(error) }
    });
    outcome.or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
}

/// `io::ErrorKind::Unsupported` does not cover these.
#[cfg(unix)]
fn is_unsupported(error: &io::Error) -> bool {
    use rustix::io::Errno;
    let codes = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOSYS, Errno::INVAL, Errno::NOTTY];
    Errno::from_io_error(error).is_some_and(|code| codes.contains(&code))
}

#[cfg(not(unix))]
fn is_unsupported(error: &io::Error) -> bool {
    // Windows' ERROR_INVALID_FUNCTION and ERROR_NOT_SUPPORTED.
    error.kind() == io::ErrorKind::Unsupported || matches!(error.raw_os_error(), Some(1 | 50))
}

/// Whether a rename may have failed only because a program, such as a virus scanner, holds the file.
fn is_held_open(error: &io::Error) -> bool {
    // ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION and ERROR_LOCK_VIOLATION.
    cfg!(windows) && matches!(error.raw_os_error(), Some(5 | 32 | 33))
        || error.kind() == io::ErrorKind::ResourceBusy
}

/// Tries again while the error may pass, for about four seconds.
fn retrying(
    mut attempt: impl FnMut() -> io::Result<()>,
    may_pass: fn(&io::Error) -> bool,
) -> io::Result<()> {
    for doublings in 0..12 {
        match attempt() {
            Err(error) if may_pass(&error) => {
                std::thread::sleep(Duration::from_millis(1 << doublings))
            }
            outcome => return outcome,
        }
    }
    attempt()
}

/// The file and its folder. A symbolic link stays, and what it points to is replaced or created.
fn resolved(path: &Path) -> Result<(PathBuf, PathBuf)> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..=MAX_LINKS {
        let folder = path.parent().unwrap_or(&path).to_owned();
        if !path.is_symlink() {
            return Ok((path, folder));
        }
        path = folder.join(fs::read_link(&path)?);
    }
    Err(io::Error::other(format!("it leads through over {MAX_LINKS} symbolic links")).into())
}

/// Removes the drafts that killed writers left beside `path`, as far as it can.
pub fn remove_abandoned_drafts(path: &Path) {
    let entries = resolved(path).ok().and_then(|(_, folder)| fs::read_dir(folder).ok());
    for entry in entries.into_iter().flatten().flatten() {
        let is_draft = entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.starts_with(DRAFT_PREFIX) && name.ends_with(DRAFT_SUFFIX));
        if is_draft && is_abandoned(&entry).unwrap_or(false) {
            _ = fs::remove_file(entry.path());
        }
    }
}

fn is_abandoned(draft: &fs::DirEntry) -> io::Result<bool> {
    let metadata = draft.metadata()?;
    if !metadata.is_file() {
        return Ok(false);
    }
    let is_old = metadata.modified()?.elapsed().is_ok_and(|age| age > MAX_DRAFT_AGE);
    // An empty one may be so new that its writer has not yet locked it.
    if metadata.len() == 0 {
        return Ok(is_old);
    }
    // The writer's lock excludes a shared one, and on NFS only that can be taken through a handle
    // that is open for reading.
    Ok(match File::open(draft.path())?.try_lock_shared() {
        Ok(()) => true,
        Err(TryLockError::WouldBlock) => false,
        Err(TryLockError::Error(_)) => is_old,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn a_sync_that_is_not_supported_is_no_failure_but_a_lost_write_is() -> io::Result<()> {
        let device = File::create("/dev/null")?;
        assert!(device.sync_all().is_err());
        for code in [rustix::io::Errno::IO, rustix::io::Errno::NOSPC, rustix::io::Errno::DQUOT] {
            assert!(!is_unsupported(&code.into()));
        }
        sync(&device)
    }

    #[test]
    fn a_rename_is_tried_again_only_while_the_file_is_busy() {
        use io::ErrorKind::{NotFound, ResourceBusy};
        let mut failures = [ResourceBusy, ResourceBusy, NotFound, ResourceBusy].into_iter();
        let mut rename = || failures.next().map_or(Ok(()), |kind| Err(kind.into()));
        assert_eq!(retrying(&mut rename, is_held_open).unwrap_err().kind(), NotFound);
        assert!(retrying(&mut rename, is_held_open).is_ok());
    }

    #[test]
    fn only_drafts_without_a_writer_are_removed() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let draft = |name: &str| folder.path().join(format!("{DRAFT_PREFIX}{name}{DRAFT_SUFFIX}"));
        fs::write(draft("killed"), "half")?;
        File::create(draft("new"))?;
        let two_days_ago = std::time::SystemTime::now() - 2 * MAX_DRAFT_AGE;
        File::create(draft("old"))?.set_modified(two_days_ago)?;
        let path = folder.path().join("file");
        replace(&path, |writer| {
            writer.write_all(b"whole").and_then(|()| writer.flush())?;
            remove_abandoned_drafts(&path);
            Ok(())
        })?;
        assert_eq!(fs::read(&path)?, b"whole");
        assert_eq!(["killed", "new", "old"].map(|name| draft(name).exists()), [false, true, false]);
        Ok(())
    }
}
