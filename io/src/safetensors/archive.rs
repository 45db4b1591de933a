//! One file, on a disk or in memory, whose tensors are read one at a time.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;

use luxel_core::internal::describe_leaf;
use luxel_core::{DType, Error, ErrorKind, Result, Tensor};
use safetensors::tensor::TensorInfo;

use super::header::{Header, Notes, encoding_of};
use super::weights::Weights;
use crate::encoding::ByteOrder;
use crate::file::Source;
use crate::foreign::{SAFETENSORS, explain, refuse};

pub struct Archive<R = File> {
    pub header: Header,
    pub data: Data<R>,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(Source::open(path)?).map_err(|error| explain(error, path, SAFETENSORS))
    }
}

impl<'a> Archive<Cursor<&'a [u8]>> {
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        Self::read(Source { file: Cursor::new(bytes), remaining: bytes.len() as u64 })
            .map_err(|error| refuse(bytes, SAFETENSORS).err().unwrap_or(error))
    }
}

impl<R: Read + Seek> Archive<R> {
    fn read(mut source: Source<R>) -> Result<Self> {
        let header = Header::read(&mut source)?;
        let start = source.file.stream_position()?;
        Ok(Self { header, data: Data { file: source.file.into(), start } })
    }
}

impl<R: Read + Seek> Weights for Archive<R> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn notes(&self) -> Result<Notes> {
        self.header.notes()
    }

    fn tensor(&self, name: &str, wanted: Option<DType>) -> Result<Tensor> {
        self.data.tensor(name, &self.header.tensors[name], wanted)
    }
}

/// All that follows a file's header.
pub struct Data<R> {
    pub file: RefCell<R>,
    pub start: u64,
}

impl<R: Read + Seek> Data<R> {
    pub fn copy_to(&self, writer: &mut dyn Write) -> Result<()> {
        let file = &mut *self.file.borrow_mut();
        file.seek(SeekFrom::Start(self.start))?;
        Ok(io::copy(file, writer).map(drop)?)
    }

    /// The tensor of an entry in this file's header.
    pub fn tensor(&self, name: &str, info: &TensorInfo, wanted: Option<DType>) -> Result<Tensor> {
        let read = || {
            let encoding = encoding_of(info.dtype).ok_or_else(|| {
                Error::new(ErrorKind::DType, format!("no tensor can hold {}", info.dtype))
            })?;
            let file = &mut *self.file.borrow_mut();
            file.seek(SeekFrom::Start(self.start + info.data_offsets.0 as u64))?;
            encoding.read_for(wanted, file, ByteOrder::Little, &info.shape)
        };
        read().map_err(|error| error.during(describe_leaf(name)))
    }
}
