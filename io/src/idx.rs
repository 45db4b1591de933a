//! IDX, the format of MNIST and its relatives, plain or compressed with gzip.
//!
//! A file is two zero bytes, a byte for the element type, a byte for the number of axes, a 32-bit
//! length for each axis, and then the elements in row-major order. Numbers are big-endian.
//!
//! Memory grows with the data really read and never beyond the declared size. A compressed file may
//! declare up to [`DECOMPRESSION_LIMIT`] bytes, unless [`ReadOptions`] sets another limit.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use luxel_core::internal::{TensorInternals, counted};
use luxel_core::{DType, Result, Tensor, ensure};

#[cfg(doc)]
use crate::DECOMPRESSION_LIMIT;
use crate::compression::{GZIP_MAGIC, Limit, unpacking_error};
use crate::encoding::{ByteOrder, Encoding, byte_len, convert};
use crate::file::{format_error, naming};
use crate::{foreign, memory};

/// Reads a file. Bytes become `u8`, signed integers `i64`, and floats keep their precision.
///
/// # Errors
///
/// If the file cannot be read, is not IDX, is shorter or longer than its header says, or unpacks
/// to more than [`DECOMPRESSION_LIMIT`]. The message begins with the file's path.
pub fn read(path: impl AsRef<Path>) -> Result<Tensor> {
    ReadOptions::new().read(path)
}

/// Reads images: bytes of shape `[count, height, width]`.
///
/// # Errors
///
/// Those of [`read`], and a file that holds anything else, such as labels.
pub fn read_images(path: impl AsRef<Path>) -> Result<Tensor> {
    read_checked(path.as_ref(), |images| {
        let spec = images.spec();
        ensure!(
            spec.dtype == DType::U8 && images.rank() == 3,
            Format,
            "expected images, u8 [count, height, width], but the file holds {spec}"
        );
        Ok(images)
    })
}

/// Reads labels: a vector of integers below `classes`, returned as `i64`.
///
/// # Errors
///
/// Those of [`read`], a file that holds anything else, such as images, and a label out of range.
pub fn read_labels(path: impl AsRef<Path>, classes: usize) -> Result<Tensor> {
    read_checked(path.as_ref(), |labels| {
        let spec = labels.spec();
        let are_labels = !spec.dtype.is_float() && labels.rank() == 1;
        ensure!(
            are_labels,
            Format,
            "expected labels, a vector of integers, but the file holds {spec}"
        );
        let labels = convert(&labels, DType::I64)?;
        for (position, &label) in labels.as_ndarray::<i64>()?.iter().enumerate() {
            let is_class = usize::try_from(label).is_ok_and(|label| label < classes);
            ensure!(
                is_class,
                Index,
                "label {label} at position {position} is out of range for {}",
                counted(classes, "class")
            );
        }
        Ok(labels)
    })
}

fn read_checked(path: &Path, check: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let tensor = read(path)?;
    naming(path, || check(tensor))
}

/// Like [`read`], from any source of bytes.
///
/// ```
/// let bytes = [0, 0, 0x08, 1, 0, 0, 0, 2, 7, 9];
/// assert_eq!(luxel_io::idx::read_from(&bytes[..])?.to_vec::<u8>()?, [7, 9]);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of [`read`], without a path.
pub fn read_from(reader: impl Read) -> Result<Tensor> {
    ReadOptions::new().read_from(reader)
}

/// [`read`] and [`read_from`], with another limit on decompression.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    limit: Limit,
}

impl ReadOptions {
    /// The limit is [`DECOMPRESSION_LIMIT`].
    pub fn new() -> Self {
        Self::default()
    }

    /// The most bytes of data that a compressed file may unpack to. A plain file has no limit.
    #[must_use]
    pub fn decompression_limit(self, bytes: u64) -> Self {
        Self { limit: Limit(bytes) }
    }

    /// [`read`], with these options.
    ///
    /// # Errors
    ///
    /// Those of [`read`].
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Tensor> {
        let path = path.as_ref();
        naming(path, || self.read_from(File::open(path)?))
    }

    /// [`read_from`], with these options.
    ///
    /// # Errors
    ///
    /// Those of [`read_from`].
    pub fn read_from(&self, mut reader: impl Read) -> Result<Tensor> {
        let start = read_up_to(&mut reader, GZIP_MAGIC.len())?;
        let mut whole = start.as_slice().chain(reader);
        if start == GZIP_MAGIC {
            parse(&mut MultiGzDecoder::new(whole), self.limit)
        } else {
            parse(&mut whole, Limit(u64::MAX))
        }
    }
}

fn parse(reader: &mut dyn Read, limit: Limit) -> Result<Tensor> {
    let start = read_up_to(reader, foreign::START_LEN)?;
    let outcome = parse_array(&mut start.as_slice().chain(reader), limit);
    outcome.or_else(|error| foreign::refuse(&start, foreign::IDX).and(Err(error)))
}

fn parse_array(reader: &mut dyn Read, limit: Limit) -> Result<Tensor> {
    let magic = read_part(reader, 4, "the header")?;
    ensure!(
        magic[..2] == [0, 0],
        Format,
        "not an IDX file: it begins with the bytes {magic:02x?}, not with two zeros"
    );
    let lengths = read_part(reader, 4 * usize::from(magic[3]), "the shape")?;
    let shape: Vec<_> =
        lengths.as_chunks().0.iter().map(|&len| u32::from_be_bytes(len) as usize).collect();
    let encoding = match magic[2] {
        0x08 => Encoding::U8,
        0x09 => Encoding::I8,
        0x0b => Encoding::I16,
        0x0c => Encoding::I32,
        0x0d => Encoding::F32,
        0x0e => Encoding::F64,
        code => {
            return Err(format_error(format!(
                "not an IDX file: {code:#04x} is not an element type"
            )));
        }
    };
    let len = byte_len(&shape, 8 * encoding.size())?;
    limit.check(len)?;
    let data = read_data(reader, &shape, usize::try_from(len).unwrap_or(usize::MAX))?;
    match encoding {
        Encoding::U8 => Tensor::from_vec(data, shape),
        _ => encoding.read(&mut data.as_slice(), ByteOrder::Big, &shape),
    }
}

/// Reads to the very end, which is also where gzip checks its sum.
fn read_data(reader: &mut dyn Read, shape: &[usize], len: usize) -> Result<Vec<u8>> {
    let data = read_part(reader, len, &format!("the data of shape {shape:?}"))?;
    // Damage can make a packed file a little longer; reading on finds its wrong checksum.
    let is_complete = read_up_to(reader, 1 << 20)?.is_empty();
    ensure!(
        is_complete,
        Format,
        "the file goes on after the {} that its shape {shape:?} and element type declare",
        counted(len, "byte")
    );
    Ok(data)
}

fn read_part(reader: &mut dyn Read, len: usize, part: &str) -> Result<Vec<u8>> {
    let bytes = read_up_to(reader, len)?;
    ensure!(
        bytes.len() == len,
        Format,
        "the file is truncated: {part} takes {}, but has only {}",
        counted(len, "byte"),
        bytes.len()
    );
    Ok(bytes)
}

fn read_up_to(reader: &mut dyn Read, len: usize) -> Result<Vec<u8>> {
    memory::read_up_to(reader, len as u64).map_err(unpacking_error)
}
