//! Writes a model's outputs in the types that it declares. `npz::save` would write the wider ones that hold them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Cursor, Write};
use std::path::Path;

use half::f16;
use luxel::export::{OnnxPort, OnnxType};
use luxel::{Element, Tensor};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::Result;

pub fn save(path: &Path, ports: &[OnnxPort], outputs: &BTreeMap<String, Tensor>) -> Result<()> {
    // Python ends a name at a NUL.
    if let Some(name) = outputs.keys().find(|name| name.contains('\0')) {
        return Err(format!("{name:?} cannot be a name in an archive").into());
    }
    let types: BTreeMap<_, _> =
        ports.iter().map(|port| (port.name(), port.element_type())).collect();
    let options =
        SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored).large_file(true);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, y) in outputs {
        archive.start_file(format!("{name}.npy"), options)?;
        write_array(&mut archive, y, types[name.as_str()])?;
    }
    replace(path, archive.finish()?.get_ref()).map_err(|error| format!("{path:?}: {error}").into())
}

/// Keeps an old file until the new one is whole.
fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let folder = std::path::absolute(path)?.with_file_name("");
    let mut draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    draft.write_all(bytes)?;
    Ok(draft.persist(path).map(drop)?)
}

fn write_array(out: &mut dyn Write, y: &Tensor, element: OnnxType) -> Result<()> {
    match element {
        OnnxType::F16 => write_as(out, y, "<f2", |x| f16::from_f32(x).to_le_bytes()),
        OnnxType::F32 => write_as(out, y, "<f4", f32::to_le_bytes),
        OnnxType::F64 => write_as(out, y, "<f8", f64::to_le_bytes),
        OnnxType::I8 => write_as(out, y, "|i1", |x: i64| (x as i8).to_le_bytes()),
        OnnxType::I16 => write_as(out, y, "<i2", |x: i64| (x as i16).to_le_bytes()),
        OnnxType::I32 => write_as(out, y, "<i4", |x: i64| (x as i32).to_le_bytes()),
        OnnxType::I64 => write_as(out, y, "<i8", i64::to_le_bytes),
        OnnxType::U8 => write_as(out, y, "|u1", u8::to_le_bytes),
        OnnxType::U16 => write_as(out, y, "<u2", |x: i64| (x as u16).to_le_bytes()),
        OnnxType::U32 => write_as(out, y, "<u4", |x: i64| (x as u32).to_le_bytes()),
        OnnxType::Bool => write_as(out, y, "|b1", |x: bool| [x.into()]),
        other => Err(format!("cannot write {other}").into()),
    }
}

/// Writes an NPY file. `code` is NumPy's for the type that `bytes` gives.
fn write_as<T: Element, const N: usize>(
    out: &mut dyn Write,
    y: &Tensor,
    code: &str,
    bytes: fn(T) -> [u8; N],
) -> Result<()> {
    let mut out = BufWriter::new(out);
    out.write_all(&header(code, y.shape()))?;
    y.as_ndarray()?.iter().try_for_each(|&x| out.write_all(&bytes(x)))?;
    Ok(out.flush()?)
}

/// The start of an NPY file of version 1.0, padded so that the data begins at a multiple of 64 bytes.
fn header(code: &str, shape: &[usize]) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let lens: String = shape.iter().map(|len| format!("{len},")).collect();
    let fields = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({lens})}}");
    let start = MAGIC.len() + size_of::<u16>();
    let width = (start + fields.len() + 1).next_multiple_of(64) - start - 1;
    let text = format!("{fields:width$}\n");
    [MAGIC, &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat()
}
