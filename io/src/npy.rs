//! NPY, NumPy's format for one array.
//!
//! A file is a magic string, a version, the length of a header, the header (a Python dictionary of
//! the element type, the order and the shape), and then the elements.
//!
//! ```
//! use luxel_core::Tensor;
//! use luxel_io::npy;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("x.npy");
//! let x = Tensor::from([[1.0, 2.0], [3.0, 4.0]]).transpose();
//! npy::write(&path, &x)?;
//! assert_eq!(npy::read(&path)?, x);
//! # Ok::<(), luxel_core::Error>(())
//! ```

use std::io::{Read, Write};
use std::path::Path;

use luxel_core::internal::TensorInternals;
use luxel_core::{Complex, Error, ErrorKind, Result, Tensor, ensure};

use crate::encoding::{ByteOrder, Encoding, byte_len};
use crate::file::{Source, format_error, naming, replace};
use crate::foreign::{NPY, explain};

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy starts the data at a multiple of this.
const ALIGNMENT: usize = 64;

/// NumPy's own limit.
const MAX_RANK: usize = 64;

/// Far more than any array of numbers needs.
const MAX_HEADER_LEN: u64 = 1 << 20;

const TYPE_CODES: [(&str, Encoding); 12] = [
    ("b1", Encoding::Bool),
    ("u1", Encoding::U8),
    ("u2", Encoding::U16),
    ("u4", Encoding::U32),
    ("u8", Encoding::U64),
    ("i1", Encoding::I8),
    ("i2", Encoding::I16),
    ("i4", Encoding::I32),
    ("i8", Encoding::I64),
    ("f2", Encoding::F16),
    ("f4", Encoding::F32),
    ("f8", Encoding::F64),
];

/// Each number is a pair of these.
const COMPLEX_CODES: [(&str, Encoding); 2] = [("c8", Encoding::F32), ("c16", Encoding::F64)];

/// Reads a file of version 1, 2 or 3, in either byte order, and in C or Fortran order.
///
/// `float16` becomes `f32`, and every integer type but `uint8` becomes `i64`.
///
/// # Errors
///
/// If the file cannot be read, is not NPY, is shorter or longer than its header says, or holds what
/// no tensor can: text, dates, records, objects, a `uint64` beyond `i64`, or complex numbers, which
/// [`read_complex`] takes. The message begins with the file's path. Nothing is allocated for data that is not there.
pub fn read(path: impl AsRef<Path>) -> Result<Tensor> {
    let path = path.as_ref();
    naming(path, || read_from(&mut Source::open(path)?).map_err(|error| explain(error, path, NPY)))
}

/// Like [`read`], for `complex64` or `complex128`. Real floats get an imaginary part of zero.
///
/// # Errors
///
/// Those of [`read`], and elements that are not floats.
pub fn read_complex(path: impl AsRef<Path>) -> Result<Complex> {
    let path = path.as_ref();
    let read = || match read_array(&mut Source::open(path)?)? {
        Array::Complex(z) => Ok(z),
        Array::Real(x) => {
            ensure!(
                x.dtype().is_float(),
                DType,
                "expected complex numbers or floats, got {}",
                x.dtype()
            );
            Ok(x.into())
        }
    };
    naming(path, || read().map_err(|error| explain(error, path, NPY)))
}

pub(crate) enum Array {
    Real(Tensor),
    Complex(Complex),
}

fn read_from(source: &mut Source<impl Read>) -> Result<Tensor> {
    let header = read_header(source)?;
    ensure!(
        !header.element.is_complex,
        DType,
        "no tensor can hold complex numbers; use npy::read_complex"
    );
    read_data(source, &header)
}

pub(crate) fn read_array(source: &mut Source<impl Read>) -> Result<Array> {
    let header = read_header(source)?;
    let data = read_data(source, &header)?;
    if !header.element.is_complex {
        return Ok(Array::Real(data));
    }
    let Complex { re, im } = Complex::from_pairs(&data);
    Ok(Array::Complex(Complex { re: re.contiguous()?, im: im.contiguous()? }))
}

/// Complex numbers get a last axis of their two parts.
fn read_data(source: &mut Source<impl Read>, header: &Header) -> Result<Tensor> {
    let (ElementType { encoding, order, is_complex }, rank) = (header.element, header.shape.len());
    let mut axes: Vec<_> = (0..rank).collect();
    if header.is_fortran {
        axes.reverse();
    }
    let mut shape: Vec<_> = axes.iter().map(|&axis| header.shape[axis]).collect();
    source.expect_data(byte_len(
        &header.shape,
        8 * encoding.size() * (1 + usize::from(is_complex)),
    )?)?;
    if is_complex {
        shape.push(2);
        axes.push(rank);
    }
    encoding.read(&mut source.file, order, &shape)?.permute(axes).contiguous()
}

/// Writes a tensor's values, from any device and in its own type. The file is replaced all at once.
///
/// # Errors
///
/// If the file cannot be written, or the tensor has over 64 axes or no values, as while it is
/// being compiled.
pub fn write(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let path = path.as_ref();
    naming(path, || replace(path, |writer| write_to(writer, tensor)))
}

/// Like [`write`](fn@write), as `complex64` or `complex128`.
///
/// # Errors
///
/// Those of [`write`](fn@write), and parts that are not floats of one shape and type.
pub fn write_complex(path: impl AsRef<Path>, z: &Complex) -> Result<()> {
    let (path, re, im) = (path.as_ref(), z.re.spec(), z.im.spec());
    naming(path, || {
        ensure!(
            re == im && re.dtype.is_float(),
            DType,
            "the parts must be floats of one shape and type, got {re} and {im}"
        );
        replace(path, |writer| write_data(writer, &z.to_pairs(), z.shape(), &COMPLEX_CODES))
    })
}

pub(crate) fn write_to(writer: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    write_data(writer, tensor, tensor.shape(), &TYPE_CODES)
}

fn write_data(
    writer: &mut dyn Write,
    data: &Tensor,
    shape: &[usize],
    codes: &[(&str, Encoding)],
) -> Result<()> {
    check_rank(shape.len())?;
    // NumPy has no bf16 and no complex f16, and f32 holds both exactly.
    let own = Encoding::of(data.dtype())?;
    let is_listed = codes.iter().any(|(_, known)| *known == own);
    let encoding = if is_listed { own } else { Encoding::of(own.dtype())? };
    let header = header_text(encoding, shape, codes);
    let header_len = u16::try_from(header.len()).expect("64 axes take far less");
    writer.write_all(&[MAGIC, &[1, 0], &header_len.to_le_bytes(), header.as_bytes()].concat())?;
    encoding.write(writer, data)
}

fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank <= MAX_RANK, Format, "NPY allows {MAX_RANK} axes, not {rank}");
    Ok(())
}

fn header_text(encoding: Encoding, shape: &[usize], codes: &[(&str, Encoding)]) -> String {
    let (code, _) = codes.iter().find(|(_, known)| *known == encoding).expect("it is listed");
    let order = if encoding.size() == 1 { '|' } else { '<' };
    let lens = match shape {
        [len] => format!("{len},"),
        _ => shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
    };
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({lens}), }}");
    // Around the text are the magic string, the version, the length and a newline.
    let frame = MAGIC.len() + 2 + 2 + 1;
    let width = (frame + text.len()).next_multiple_of(ALIGNMENT) - frame;
    format!("{text:width$}\n")
}

#[derive(Clone, Copy)]
struct ElementType {
    encoding: Encoding,
    order: ByteOrder,
    is_complex: bool,
}

struct Header {
    element: ElementType,
    is_fortran: bool,
    shape: Vec<usize>,
}

fn read_header(source: &mut Source<impl Read>) -> Result<Header> {
    let start = source.take(8, "the start of the header")?;
    ensure!(
        start.starts_with(MAGIC),
        Format,
        "not an NPY file: it begins with \"{}\"",
        start.escape_ascii()
    );
    let (major, minor) = (start[6], start[7]);
    ensure!(matches!((major, minor), (1..=3, 0)), Format, "NPY version {major}.{minor} is unknown");
    let len = source.take(if major == 1 { 2 } else { 4 }, "the header's length")?;
    let len = len.iter().rev().fold(0, |len, &byte| len << 8 | u64::from(byte));
    ensure!(len <= MAX_HEADER_LEN, Format, "the header declares an impossible length, {len} bytes");
    Parser(&String::from_utf8_lossy(&source.take(len, "the header")?)).header()
}

/// What is left to read of a header.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn header(mut self) -> Result<Header> {
        let (mut descr, mut is_fortran, mut shape) = (None, None, None);
        self.list("{", "}", |parser| {
            let key = parser.string()?;
            parser.expect(":")?;
            let is_repeated = match key {
                "descr" => descr.replace(parser.element_type()?).is_some(),
                "fortran_order" => is_fortran.replace(parser.boolean()?).is_some(),
                "shape" => shape.replace(parser.shape()?).is_some(),
                _ => return Err(format_error(format!("the header has an unknown key, {key:?}"))),
            };
            ensure!(!is_repeated, Format, "the header has {key:?} twice");
            Ok(())
        })?;
        if !self.0.trim().is_empty() {
            return Err(self.unexpected("the end"));
        }
        let lacks = |key| format_error(format!("the header lacks {key:?}"));
        let element = descr.ok_or_else(|| lacks("descr"))?;
        let is_fortran = is_fortran.ok_or_else(|| lacks("fortran_order"))?;
        Ok(Header { element, is_fortran, shape: shape.ok_or_else(|| lacks("shape"))? })
    }

    fn element_type(&mut self) -> Result<ElementType> {
        ensure!(!self.accept("["), DType, "no tensor can hold records (a structured array)");
        let descr = self.string()?;
        let is_big =
            descr.starts_with('>') || cfg!(target_endian = "big") && !descr.starts_with('<');
        let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        if let Some(&(_, encoding)) =
            TYPE_CODES.iter().chain(&COMPLEX_CODES).find(|(known, _)| *known == code)
        {
            let order = if is_big { ByteOrder::Big } else { ByteOrder::Little };
            return Ok(ElementType { encoding, order, is_complex: code.starts_with('c') });
        }
        let what = match code.chars().next() {
            Some('c') => "complex numbers of this size",
            Some('f') => "floats of this size",
            Some('M' | 'm') => "dates or durations",
            Some('O') => "Python objects",
            Some('S' | 'U') => "text",
            _ => "elements of this type",
        };
        Err(Error::new(ErrorKind::DType, format!("no tensor can hold {what} ({descr:?})")))
    }

    fn shape(&mut self) -> Result<Vec<usize>> {
        let mut shape = Vec::new();
        self.list("(", ")", |parser| parser.length().map(|len| shape.push(len)))?;
        check_rank(shape.len())?;
        Ok(shape)
    }

    fn length(&mut self) -> Result<usize> {
        let text = self.0.trim_start();
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let len = text[..text.len() - rest.len()].parse();
        let len = len.map_err(|_| self.unexpected("the length of an axis"))?;
        // Python 2 marks its long integers.
        self.0 = rest.strip_prefix('L').unwrap_or(rest);
        Ok(len)
    }

    fn boolean(&mut self) -> Result<bool> {
        if self.accept("True") { Ok(true) } else { self.expect("False").map(|()| false) }
    }

    fn string(&mut self) -> Result<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.accept(quote));
        let parts = quote.and_then(|quote| self.0.split_once(quote));
        let (string, rest) = parts.ok_or_else(|| self.unexpected("a string"))?;
        self.0 = rest;
        Ok(string)
    }

    /// Items with commas between them, and perhaps one after them.
    fn list(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        while !self.accept(close) {
            item(self)?;
            if !self.accept(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn accept(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { Err(self.unexpected(&format!("{token:?}"))) }
    }

    fn unexpected(&self, expected: &str) -> Error {
        let found: String = self.0.trim().chars().take(24).collect();
        format_error(format!("the header is not valid: expected {expected}, found {found:?}"))
    }
}
