//! Writes a model's outputs in the types that it declares. `npz::save` would write the wider ones that hold them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use half::f16;
use luxel::export::{OnnxPort, OnnxType};
use luxel::{Element, Tensor};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::Result;

pub fn save(path: &Path, ports: &[OnnxPort], outputs: &BTreeMap<String, Tensor>) -> Result<()> {
    let types: BTreeMap<_, _> = ports.iter().map(|port| (port.name(), port.element_type())).collect();
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored).large_file(true);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, y) in outputs {
        // Python ends a name at a NUL.
        if name.contains('\0') {
            return Err(format!("{name:?} cannot be a name in an archive").into());
        }
        let (code, data) = encode(y, types[name.as_str()])?;
        archive.start_file(format!("{name}.npy"), options)?;
        archive.write_all(&header(code, y.shape()))?;
        archive.write_all(&data)?;
    }
    let bytes = archive.finish()?.into_inner();
    fs::write(path, bytes).map_err(|error| format!("{path:?}: {error}").into())
}

/// NumPy's code for the type, and the elements' bytes.
fn encode(y: &Tensor, element: OnnxType) -> Result<(&'static str, Vec<u8>)> {
    fn each<T: Element, const N: usize>(y: &Tensor, bytes: fn(T) -> [u8; N]) -> Result<Vec<u8>> {
        Ok(y.to_vec()?.into_iter().flat_map(bytes).collect())
    }
    Ok(match element {
        OnnxType::F16 => ("<f2", each(y, |x| f16::from_f32(x).to_le_bytes())?),
        OnnxType::F32 => ("<f4", each(y, f32::to_le_bytes)?),
        OnnxType::F64 => ("<f8", each(y, f64::to_le_bytes)?),
        OnnxType::I8 => ("|i1", each(y, |x: i64| (x as i8).to_le_bytes())?),
        OnnxType::I16 => ("<i2", each(y, |x: i64| (x as i16).to_le_bytes())?),
        OnnxType::I32 => ("<i4", each(y, |x: i64| (x as i32).to_le_bytes())?),
        OnnxType::I64 => ("<i8", each(y, i64::to_le_bytes)?),
        OnnxType::U8 => ("|u1", y.to_vec()?),
        OnnxType::U16 => ("<u2", each(y, |x: i64| (x as u16).to_le_bytes())?),
        OnnxType::U32 => ("<u4", each(y, |x: i64| (x as u32).to_le_bytes())?),
        OnnxType::Bool => ("|b1", each(y, |x: bool| [x.into()])?),
        other => return Err(format!("cannot write {other}").into()),
    })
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
