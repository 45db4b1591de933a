//! Listing a file's variables, without reading their values.
//!
//! A file is a header and then one element for each variable. An element is a tag, which gives its
//! type and length, and its data. A variable's data is elements too: flags, shape, name and values.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use flate2::bufread::ZlibDecoder;
use luxel_core::internal::counted;
use luxel_core::{Result, ensure};

use crate::compression::unpacking_error;
use crate::encoding::ByteOrder;
use crate::file::{Source, format_error};
use crate::memory;

const HEADER_LEN: u64 = 128;
const TAG_LEN: u64 = 8;

/// Far more than a variable's flags, shape and name take.
const DESCRIPTION_LEN: u64 = 4096;

// The types of elements.
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;

/// The class of strings, tables and other objects, which have no shape before their name.
const OPAQUE: u8 = 17;

// The flags beside the class.
const LOGICAL: u32 = 0x200;
const COMPLEX: u32 = 0x800;

pub struct MatFile {
    file: File,
    pub header: Vec<u8>,
    pub order: ByteOrder,
    pub variables: BTreeMap<String, Variable>,
}

#[derive(Clone, Copy)]
pub struct Place {
    start: u64,
    /// In the file, with the tag.
    len: u64,
    pub is_compressed: bool,
}

pub struct Variable {
    pub place: Place,
    /// Unpacked, with the tag.
    pub len: u64,
    flags: u32,
    /// The type of element in which the values are stored, which may be narrower than the class.
    pub storage: u16,
    pub shape: Vec<usize>,
}

impl Variable {
    pub fn class(&self) -> u8 {
        self.flags as u8
    }

    pub fn is_logical(&self) -> bool {
        self.flags & LOGICAL != 0
    }

    /// What the variable holds, unless that is an array of real numbers.
    pub fn unsupported(&self) -> Option<&'static str> {
        match self.class() {
            1 => Some("a cell array"),
            2 => Some("a struct, whose fields save('out.mat', '-struct', name) stores apart"),
            4 => Some("text"),
            5 => Some("a sparse matrix, which full() makes dense"),
            6..=15 => (self.flags & COMPLEX != 0).then_some("complex numbers"),
            16 => Some("a function handle"),
            _ => Some("an object, such as a string or a table"),
        }
    }
}

impl MatFile {
    pub fn open(path: &Path) -> Result<Self> {
        let mut source = Source::open(path)?;
        let file_len = source.remaining;
        let header = source.take(HEADER_LEN.min(file_len), "the header")?;
        let order = match header.get(124..).unwrap_or_default() {
            b"\0\x01IM" => ByteOrder::Little,
            b"\x01\0MI" => ByteOrder::Big,
            _ => {
                return Err(format_error(
                    "truncated, or not a MAT-file of version 5; if it is of version 4, save it again with -v7",
                ));
            }
        };
        let mut file = Self { file: source.file, header, order, variables: BTreeMap::new() };
        let mut start = HEADER_LEN;
        while start < file_len {
            (&file.file).seek(SeekFrom::Start(start))?;
            let tag = Source { file: &file.file, remaining: file_len - start }
                .take(TAG_LEN, "a variable's tag")?;
            let [kind, len] = [0, 4].map(|at| file.word(&tag, at).unwrap_or_default());
            let len = TAG_LEN + u64::from(len);
            ensure!(
                len <= file_len - start,
                Format,
                "the file is truncated: the variable at byte {start} takes {}",
                counted(len, "byte")
            );
            file.add(Place { start, len, is_compressed: kind == COMPRESSED })?;
            start += len;
        }
        Ok(file)
    }

    /// A variable's bytes from its tag on, unpacked.
    pub fn reader(&self, place: Place) -> Result<Box<dyn Read + '_>> {
        let skipped = if place.is_compressed { TAG_LEN } else { 0 };
        (&self.file).seek(SeekFrom::Start(place.start + skipped))?;
        let bytes = BufReader::new((&self.file).take(place.len - skipped));
        Ok(if place.is_compressed { Box::new(ZlibDecoder::new(bytes)) } else { Box::new(bytes) })
    }

    fn add(&mut self, place: Place) -> Result<()> {
        let bytes =
            memory::read_up_to(self.reader(place)?, DESCRIPTION_LEN).map_err(unpacking_error)?;
        let (name, variable) = self.describe(&bytes, place).ok_or_else(|| {
            format_error(format!("the file is corrupt: byte {} begins no variable", place.start))
        })?;
        // The variable without a name holds the contents of the file's objects.
        let is_new = name.is_empty() || self.variables.insert(name.clone(), variable).is_none();
        ensure!(is_new, Format, "the file has {name:?} twice");
        Ok(())
    }

    fn describe(&self, bytes: &[u8], place: Place) -> Option<(String, Variable)> {
        self.word(bytes, 0).filter(|&kind| kind == MATRIX)?;
        let len = TAG_LEN + u64::from(self.word(bytes, 4)?);
        let mut rest = &bytes[TAG_LEN as usize..];
        let flags = self.word(self.next_element(&mut rest)?, 0)?;
        let lengths = if flags as u8 == OPAQUE { &[] } else { self.next_element(&mut rest)? };
        let shape = lengths.chunks(4).map(|word| Some(self.word(word, 0)? as usize));
        let shape = shape.collect::<Option<_>>()?;
        let name = String::from_utf8_lossy(self.next_element(&mut rest)?).into();
        let storage = self.word(rest, 0).unwrap_or(0) as u16;
        let variable = Variable { place, len, flags, storage, shape };
        // `matfile` overflows on a length near 2³², so that of the values is checked here.
        let is_small = self.word(rest, 0).is_some_and(|word| word >> 16 != 0);
        let values_len = if is_small { 0 } else { self.word(rest, 4).unwrap_or(0) };
        let is_sound =
            variable.unsupported().is_some() || u64::from(values_len) + 2 * TAG_LEN <= len;
        is_sound.then_some((name, variable))
    }

    /// Takes an element from the front, and gives its data.
    fn next_element<'a>(&self, rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        // Up to four bytes of data may stand in the tag itself.
        let (start, len) = match self.word(rest, 0)? >> 16 {
            0 => (8, self.word(rest, 4)? as usize),
            len => (4, len as usize),
        };
        let data = rest.get(start..)?.get(..len)?;
        *rest = rest.get((start + len).next_multiple_of(8)..).unwrap_or_default();
        Some(data)
    }

    fn word(&self, bytes: &[u8], at: usize) -> Option<u32> {
        let word = *bytes.get(at..)?.first_chunk()?;
        Some(match self.order {
            ByteOrder::Little => u32::from_le_bytes(word),
            ByteOrder::Big => u32::from_be_bytes(word),
        })
    }
}
