//! Naming a file that was given to the wrong reader, and saying how to read or convert it.

use std::fs::File;
use std::path::Path;

use luxel_core::{Error, ErrorKind, Result};
use serde::de::IgnoredAny;

use crate::compression::GZIP_MAGIC;
use crate::file::format_error;
use crate::memory;

/// How much of a file's start tells its format.
pub const START_LEN: usize = 4096;

// What messages call the formats that have a reader.
pub const CSV: &str = "a table in text";
pub const IDX: &str = "an IDX file";
pub const MAT: &str = "a MAT-file of version 5";
pub const NPY: &str = "an NPY file";
pub const NPZ: &str = "an NPZ file";
pub const SAFETENSORS: &str = "a safetensors file";
pub const SHARD_INDEX: &str = "the JSON index of a sharded safetensors model";

const ZIP: &str = "an archive, such as NPZ, a workbook or what torch.save writes";

const FROM_TORCH: &str = "convert a state dict in Python: safetensors.torch.save_file({k: \
    v.contiguous().clone() for k, v in torch.load(path, map_location='cpu').items()}, \
    'out.safetensors')";

const FROM_WORKBOOK: &str = "save it as CSV, or convert it in Python: \
    pandas.read_excel(path).to_csv('out.csv', index=False)";

/// A format's name, a test of a file's start, and what to do with such a file.
type Signature = (&'static str, fn(&[u8]) -> bool, &'static str);

/// The first match wins. None but the last may match a table, whatever its columns are called.
const SIGNATURES: &[Signature] = &[
    (NPY, |start| start.starts_with(b"\x93NUMPY"), "read it with io::npy"),
    (SAFETENSORS, |start| has_at(start, 4, b"\0\0\0\0{"), "read it with io::safetensors"),
    (IDX, |start| matches!(start, [0, 0, 0x08..=0x0e, 1..=8, ..]), "read it with io::idx"),
    (
        MAT,
        |start| has_at(start, 124, b"\0\x01IM") || has_at(start, 124, b"\x01\0MI"),
        "read it with io::mat, which the feature `mat` adds",
    ),
    (
        "a MAT-file of version 7.3, which is HDF5",
        |start| start.starts_with(b"MATLAB 7.3 MAT-file"),
        "convert it in MATLAB: s = load(path); save('out.mat', '-struct', 's', '-v7')",
    ),
    (
        "an HDF5 file",
        |start| [0, 512, 1024, 2048].iter().any(|&at| has_at(start, at, b"\x89HDF\r\n")),
        "convert a dataset in Python: numpy.save('out.npy', h5py.File(path)[name][()])",
    ),
    (
        "a NetCDF file",
        |start| matches!(start, [b'C', b'D', b'F', 1 | 2 | 5, ..]),
        "convert a variable in Python: numpy.save('out.npy', xarray.open_dataset(path)[name])",
    ),
    (NPZ, |start| first_member(start).ends_with(b".npy"), "read it with io::npz"),
    (
        "a PyTorch file from torch.save",
        |start| first_member(start).ends_with(b"/data.pkl") || has_at(start, 2, TORCH_MAGIC),
        FROM_TORCH,
    ),
    (
        "a Python pickle",
        |start| matches!(start, [0x80, 2..=5, 1..=0xff, ..]),
        "convert an array in Python, if you trust the file: numpy.save('out.npy', \
         pickle.load(open(path, 'rb')))",
    ),
    ("a workbook (xlsx or ods)", is_workbook, FROM_WORKBOOK),
    ("a workbook (xls)", |start| start.starts_with(b"\xd0\xcf\x11\xe0"), FROM_WORKBOOK),
    (ZIP, |start| start.starts_with(b"PK\x03\x04"), "unpack it"),
    ("a gzip file", |start| start.starts_with(&GZIP_MAGIC), "unpack it with gunzip"),
    ("a bzip2 file", |start| has_at(start, 4, b"1AY&SY"), "unpack it with bunzip2"),
    ("an xz file", |start| start.starts_with(b"\xfd7zXZ\0"), "unpack it with unxz"),
    ("a Zstandard file", |start| start.starts_with(b"\x28\xb5\x2f\xfd"), "unpack it with unzstd"),
    ("a tar archive", |start| has_at(start, 256, b"\0ustar"), "unpack it with tar -xf"),
    (
        "a GGUF file",
        |start| matches!(start, [b'G', b'G', b'U', b'F', 0..=8, ..]),
        "convert it in Python: numpy.savez('out.npz', **{t.name: gguf.dequantize(t.data, \
         t.tensor_type) for t in gguf.GGUFReader(path).tensors})",
    ),
    (
        "a Parquet file",
        |start| start.starts_with(b"PAR1\x15"),
        "convert it in Python: pandas.read_parquet(path).to_csv('out.csv', index=False)",
    ),
    (
        "an Arrow (Feather) file",
        |start| start.starts_with(b"ARROW1\0"),
        "convert it in Python: pandas.read_feather(path).to_csv('out.csv', index=False)",
    ),
    (
        "an SQLite database",
        |start| start.starts_with(b"SQLite format 3\0"),
        "export a table: sqlite3 -header -csv FILE 'select * from NAME' > out.csv",
    ),
    (
        "a Git LFS pointer",
        |start| start.starts_with(b"version https://git-lfs"),
        "fetch its file with git lfs pull",
    ),
    (SHARD_INDEX, begins_like_shard_index, "give its path to io::safetensors"),
    (
        "JSON",
        is_json,
        "convert records in Python, with lines=True if each has its own line: \
         pandas.read_json(path).to_csv('out.csv', index=False)",
    ),
    (
        "an HTML page",
        |start| is_markup(start) && HTML_TAGS.iter().any(|tag| contains(start, tag)),
        "download the file itself, or convert the page's table in Python: \
         pandas.read_html(path)[0].to_csv('out.csv', index=False)",
    ),
    (
        "XML",
        is_markup,
        "convert records in Python: pandas.read_xml(path).to_csv('out.csv', index=False)",
    ),
    (CSV, |start| start.contains(&b'\n') && !is_binary(start), "read it with io::csv"),
];

/// The pickled number that began `torch.save`'s files before they were zip archives.
const TORCH_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

const HTML_TAGS: [&[u8]; 3] = [b"<!doctype html", b"<html", b"<tr"];

/// Refuses bytes that begin like a known format other than the `expected` one.
pub fn refuse(bytes: &[u8], expected: &str) -> Result<()> {
    let start = &bytes[..bytes.len().min(START_LEN)];
    match SIGNATURES.iter().find(|(_, matches, _)| matches(start)) {
        // An NPZ file is a zip archive, and its reader knows better what is wrong inside one.
        Some(&(found, _, advice)) if found != expected && (found, expected) != (ZIP, NPZ) => {
            Err(format_error(format!("not {expected} but {found}; {advice}")))
        }
        _ => Ok(()),
    }
}

/// A reader's error, or a better one if the file is not in the `expected` format at all.
pub fn explain(error: Error, path: &Path, expected: &str) -> Error {
    if !matches!(error.kind(), ErrorKind::Format | ErrorKind::Structure) {
        return error;
    }
    let start = File::open(path).and_then(|file| memory::read_up_to(file, START_LEN as u64));
    start.ok().and_then(|start| refuse(&start, expected).err()).unwrap_or(error)
}

/// Whether bytes begin with control characters that text does not have.
pub fn is_binary(bytes: &[u8]) -> bool {
    let is_control = |byte: &u8| matches!(byte, 0x01..=0x08 | 0x0e..=0x19);
    bytes.starts_with(b"\0") || bytes.iter().take(START_LEN).any(is_control)
}

/// Whether this is an object with a weight map, be it valid or not.
pub fn begins_like_shard_index(start: &[u8]) -> bool {
    start.trim_ascii_start().starts_with(b"{") && contains(start, b"\"weight_map\"")
}

fn has_at(start: &[u8], offset: usize, magic: &[u8]) -> bool {
    start.get(offset..).is_some_and(|rest| rest.starts_with(magic))
}

fn contains(start: &[u8], word: &[u8]) -> bool {
    start.windows(word.len()).any(|window| window.eq_ignore_ascii_case(word))
}

/// The name of a zip archive's first member. Other files have an empty one.
fn first_member(start: &[u8]) -> &[u8] {
    let Some(header @ [b'P', b'K', 3, 4, ..]) = start.first_chunk::<30>() else { return b"" };
    let len = usize::from(u16::from_le_bytes([header[26], header[27]]));
    start[header.len()..].get(..len).unwrap_or_default()
}

fn is_workbook(start: &[u8]) -> bool {
    let members: [&[u8]; 5] = [b"[Content_Types]", b"_rels/", b"docProps/", b"xl/", b"mimetype"];
    members.iter().any(|member| first_member(start).starts_with(member))
}

/// Whether this is objects or arrays as far as it goes, which a header like `[m],[s]` is not.
fn is_json(start: &[u8]) -> bool {
    // Python writes these two words, which JSON lacks. A word or a number may be cut at the end.
    let text = String::from_utf8_lossy(start).replace("NaN", "0").replace("Infinity", "0");
    let mut rest = text.trim_end_matches(|c: char| c.is_alphanumeric() || "+-.".contains(c)).trim();
    while rest.starts_with(['{', '[']) {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        if let Some(Err(error)) = values.next() {
            return error.is_eof() && start.len() == START_LEN;
        }
        rest = rest[values.byte_offset()..].trim_start();
        if rest.is_empty() {
            return start.len() == START_LEN || text.trim_end().ends_with(['}', ']']);
        }
    }
    false
}

/// Whether this is tags, which a header like `<date>,<price>` is not.
fn is_markup(start: &[u8]) -> bool {
    match start.trim_ascii_start() {
        [b'<', b'?' | b'!', ..] => true,
        [b'<', ..] => contains(start, b"</") || contains(start, b"/>") || contains(start, b"<html"),
        _ => false,
    }
}
