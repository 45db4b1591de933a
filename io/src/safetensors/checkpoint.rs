//! What a checkpoint adds to safetensors: a version, a checksum, and an exact fit.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use flate2::CrcWriter;
use luxel_core::internal::{check_methods, marks, methods, with_frozen, with_restored};
use luxel_core::{Result, Tree, ensure};

use super::archive::Archive;
use super::contents::{check_distinct, leaves_of};
use super::header::{Header, Notes};
use super::{LoadOptions, SaveOptions};
use crate::file::{format_error, naming, remove_abandoned_drafts};

const VERSION: u64 = 1;
pub(super) const VERSION_KEY: &str = "luxel.checkpoint";
const CHECKSUM_KEY: &str = "luxel.crc32";

/// Saves a tree from any device, with its ties and freezes.
///
/// The file is replaced all at once, after it is on the disk. So after a crash or on a full disk,
/// the old one is still whole. The next save removes what a killed one left beside it.
///
/// # Errors
///
/// If the file cannot be written, two tensors have the same path, or one has no values.
pub fn save(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    let (path, leaves) = (path.as_ref(), leaves_of(tree));
    naming(path, || {
        check_distinct(&leaves)?;
        let order = leaves.iter().flat_map(|leaf| leaf.names.clone()).collect();
        let notes = Notes { order, methods: methods(tree), ..Notes::default() };
        let mut draft = SaveOptions::new().draft(&leaves, notes)?;
        draft.header.metadata.insert(VERSION_KEY.to_owned(), VERSION.to_string());
        let checksum = checksum(&draft.header, |writer| draft.write_data(writer))?;
        draft.header.metadata.insert(CHECKSUM_KEY.to_owned(), checksum);
        remove_abandoned_drafts(path);
        draft.write(path)
    })
}

/// The template, with the saved values and freezes, on the template's devices.
///
/// # Errors
///
/// If the file cannot be read, is not a checkpoint, is damaged or has a newer version; if it
/// differs from the template in a name, a shape, a type, a tie or their order; or if an optimiser or
/// a minimiser in it was saved by other rules or another method.
pub fn load<T: Tree>(path: impl AsRef<Path>, template: &T) -> Result<T> {
    let path = path.as_ref();
    naming(path, || {
        let archive = open(path)?;
        let Notes { order, ties, frozen, methods } = archive.header.notes()?;
        let leaves = leaves_of(template);
        let filled = LoadOptions::exact().fill(&archive, &leaves);
        let restored = filled.map(|(tensors, _)| with_restored(template, tensors));
        // Another method explains a misfit better than a list of its tensors does.
        check_methods(restored.as_ref().unwrap_or(template), &methods)?;
        let restored = restored?;
        let [saved, wanted] = [ties, marks(template).ties].map(BTreeSet::from_iter);
        if let Some(tie @ (alias, target)) = saved.symmetric_difference(&wanted).next() {
            let place = if saved.contains(tie) { "file" } else { "tree" };
            ensure!(false, Structure, "{alias:?} is tied to {target:?} only in the {place}");
        }
        // An optimiser keeps some of its state by the parameters' positions.
        if let Some((saved, wanted)) =
            order.iter().zip(leaves.iter().flat_map(|leaf| &leaf.names)).find(|(a, b)| a != b)
        {
            ensure!(
                false,
                Structure,
                "the order differs: the file has {saved:?} where the tree has {wanted:?}"
            );
        }
        Ok(with_frozen(&restored, &frozen))
    })
}

/// The shape of each tensor, for a template whose size only the file knows.
#[doc(hidden)]
pub fn shapes(path: &Path) -> Result<BTreeMap<String, Vec<usize>>> {
    let tensors = naming(path, || open(path))?.header.tensors;
    Ok(tensors.into_iter().map(|(name, info)| (name, info.shape)).collect())
}

/// Opens a checkpoint that is whole and of a known version.
fn open(path: &Path) -> Result<Archive> {
    let archive = Archive::open(path)?;
    let metadata = &archive.header.metadata;
    let version = metadata
        .get(VERSION_KEY)
        .ok_or_else(|| format_error("not a checkpoint: it has no format version; safetensors::load and load_model read plain weights"))?;
    let number = version.parse::<u64>().ok().filter(|&number| number > 0);
    let number = number.ok_or_else(|| {
        format_error(format!("the checkpoint is damaged: its version is {version:?}"))
    })?;
    ensure!(
        number <= VERSION,
        Format,
        "the checkpoint has format version {number}, and this Luxel reads up to {VERSION}; use a newer one"
    );
    let found = checksum(&archive.header, |writer| archive.data.copy_to(writer))?;
    ensure!(
        metadata.get(CHECKSUM_KEY) == Some(&found),
        Format,
        "the checkpoint is damaged: its contents do not match their checksum"
    );
    Ok(archive)
}

/// The CRC-32 of the notes, of where each tensor is, and of the data.
fn checksum(header: &Header, data: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<String> {
    let mut writer = CrcWriter::new(io::sink());
    writeln!(writer, "{}", header.notes_text())?;
    for (name, info) in &header.tensors {
        write!(writer, "{name} {} {}", info.dtype, info.data_offsets.0)?;
        info.shape.iter().try_for_each(|len| write!(writer, " {len}"))?;
        writeln!(writer)?;
    }
    data(&mut writer)?;
    Ok(format!("{:08x}", writer.crc().sum()))
}
