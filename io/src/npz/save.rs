//! Writing trees.

use std::path::Path;

use luxel_core::{Result, Tree, ensure};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{arrays_of, zip_error};
use crate::file::{naming, replace};
use crate::npy;

/// Saves a tree's tensors, from any device, each under its path and in its own type, like
/// `numpy.savez`. A tied parameter is saved once. The file is replaced all at once.
///
/// # Errors
///
/// Those of [`npy::write`], two tensors with the same path, and a path that no archive can hold.
pub fn save(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    write(path.as_ref(), tree, CompressionMethod::Stored)
}

/// Like [`save`], with each array deflated, like `numpy.savez_compressed`.
///
/// # Errors
///
/// Those of [`save`].
pub fn save_compressed(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    write(path.as_ref(), tree, CompressionMethod::Deflated)
}

fn write(path: &Path, tree: &impl Tree, method: CompressionMethod) -> Result<()> {
    // Like NumPy, always use zip64, so that large arrays take no path of their own.
    let options = SimpleFileOptions::DEFAULT.compression_method(method).large_file(true);
    naming(path, || {
        let arrays = arrays_of(tree)?;
        replace(path, |writer| {
            let mut archive = ZipWriter::new_stream(writer);
            for (name, tensor) in &arrays {
                // Python ends a name at a NUL.
                ensure!(!name.contains('\0'), Structure, "{name:?} cannot be a name in an archive");
                (archive.start_file(format!("{name}.npy"), options).map_err(zip_error))
                    .and_then(|()| npy::write_to(&mut archive, tensor))
                    .map_err(|error| error.during(format_args!("{name:?}")))?;
            }
            archive.finish().map(drop).map_err(zip_error)
        })
    })
}
