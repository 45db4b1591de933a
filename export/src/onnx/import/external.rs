//! Reading tensors from the files beside a model, and from nowhere else.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use luxel_core::internal::{counted, try_vec};
use luxel_core::{Error, ErrorKind, Result, ensure};
use rustc_hash::FxHashMap;

use super::limits::MAX_EXTERNAL_READS;
use crate::onnx::proto::Entry;

/// The length of a regular file. Opening anything else, such as a pipe, might never return.
pub fn file_len(path: &Path) -> Result<u64> {
    let found = fs::metadata(path)?;
    ensure!(found.is_file(), Io, "not a regular file");
    Ok(found.len())
}

pub fn read_range(path: &Path, offset: u64, len: usize) -> Result<Vec<u8>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = try_vec(len)?;
    file.take(len as u64).read_to_end(&mut bytes)?;
    ensure!(bytes.len() == len, Io, "the file shrank while it was read");
    Ok(bytes)
}

/// The folder of a model's file.
pub struct Folder {
    path: PathBuf,
    /// Hugging Face's cache links a model and its data into one folder of this name.
    blobs: Option<PathBuf>,
    bytes_read: FxHashMap<PathBuf, u64>,
}

impl Folder {
    pub fn of(model: &Path) -> Result<Self> {
        let parent = model.parent().filter(|parent| !parent.as_os_str().is_empty());
        let target = fs::canonicalize(model)?;
        Ok(Self {
            path: fs::canonicalize(parent.unwrap_or(Path::new(".")))?,
            blobs: target.parent().filter(|folder| folder.ends_with("blobs")).map(Path::to_owned),
            bytes_read: FxHashMap::default(),
        })
    }

    /// The `len` bytes that a tensor's entries point to.
    pub fn read(&mut self, entries: &[Entry], len: usize) -> Result<Vec<u8>> {
        let location = find(entries, "location")
            .ok_or_else(|| Error::new(ErrorKind::Format, "the external data has no location"))?;
        self.read_from(Path::new(location), entries, len)
            .map_err(|error| error.during(format_args!("external data {location:?}")))
    }

    fn read_from(&mut self, location: &Path, entries: &[Entry], len: usize) -> Result<Vec<u8>> {
        let path = self.resolve(location)?;
        let available = file_len(&path)?;
        let offset = number(entries, "offset")?.unwrap_or(0);
        let declared = number(entries, "length")?.unwrap_or(available.saturating_sub(offset));
        ensure!(
            declared == len as u64,
            Format,
            "the shape needs {}, got {declared}",
            counted(len, "byte")
        );
        ensure!(
            offset.saturating_add(declared) <= available,
            Format,
            "{len} bytes from offset {offset} do not fit a file of {available}"
        );
        let total = self.bytes_read.entry(path.clone()).or_default();
        *total += declared;
        ensure!(
            *total <= available.saturating_mul(MAX_EXTERNAL_READS),
            Format,
            "the tensors together claim more than {MAX_EXTERNAL_READS} times the file's length"
        );
        read_range(&path, offset, len)
    }

    fn resolve(&self, location: &Path) -> Result<PathBuf> {
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        ensure!(
            location.components().all(descends),
            Format,
            "the path must stay inside the model's folder, so it cannot be absolute or have \"..\""
        );
        let path = fs::canonicalize(self.path.join(location))?;
        let is_blob = self.blobs.as_deref().is_some_and(|blobs| path.parent() == Some(blobs));
        ensure!(
            path.starts_with(&self.path) || is_blob,
            Format,
            "a symbolic link leads outside the model's folder"
        );
        Ok(path)
    }
}

pub fn find<'a>(entries: &'a [Entry], key: &str) -> Option<&'a str> {
    entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

fn number(entries: &[Entry], key: &str) -> Result<Option<u64>> {
    let parse = |text: &str| {
        let refusal = |_| Error::new(ErrorKind::Format, format!("the {key} cannot be {text:?}"));
        text.parse().map_err(refusal)
    };
    find(entries, key).map(parse).transpose()
}
