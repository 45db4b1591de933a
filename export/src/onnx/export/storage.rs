//! Tensors as ONNX stores them: in the model's file, or in one beside it.

use std::io::Write;

use luxel_core::{DType, Element, Error, ErrorKind, Result, Tensor};

use crate::onnx::proto::{self, data_type};

/// Smaller tensors stay in the model, since shape inference reads some of them.
const MIN_EXTERNAL_BYTES: usize = 1024;

/// Each external tensor starts on a page, so that a runtime can map it.
const PAGE_BYTES: usize = 4096;

/// ONNX's number for an element type.
pub fn element_type(dtype: DType) -> i32 {
    match dtype {
        DType::F32 => data_type::FLOAT,
        DType::F64 => data_type::DOUBLE,
        DType::I64 => data_type::INT64,
        DType::U8 => data_type::UINT8,
        DType::Bool => data_type::BOOL,
        _ => 0,
    }
}

pub fn byte_count(x: &Tensor) -> usize {
    x.len().saturating_mul(x.dtype().size())
}

/// The elements in row-major order, little-endian.
pub fn raw_bytes(x: &Tensor) -> Result<Vec<u8>> {
    fn encode<T: Element, const N: usize>(x: &Tensor, bytes: fn(T) -> [u8; N]) -> Result<Vec<u8>> {
        Ok(Vec::from_iter(x.to_vec()?.into_iter().map(bytes)).into_flattened())
    }
    match x.dtype() {
        DType::F32 => encode(x, f32::to_le_bytes),
        DType::F64 => encode(x, f64::to_le_bytes),
        DType::I64 => encode(x, i64::to_le_bytes),
        DType::U8 => x.to_vec(),
        DType::Bool => encode(x, |flag: bool| [u8::from(flag)]),
        other => Err(Error::new(ErrorKind::DType, format!("{other} cannot be written as ONNX"))),
    }
}

fn header(name: &str, x: &Tensor) -> proto::Tensor {
    proto::Tensor {
        name: name.to_owned(),
        dims: x.shape().iter().map(|&len| len as i64).collect(),
        data_type: element_type(x.dtype()),
        ..Default::default()
    }
}

pub fn embedded(name: &str, x: &Tensor) -> Result<proto::Tensor> {
    Ok(proto::Tensor { raw_data: Some(raw_bytes(x)?.into()), ..header(name, x) })
}

/// Writes the large tensors to the file called `location`, and gives the messages for all.
pub fn external(
    tensors: &[(String, Tensor)],
    location: &str,
    file: &mut dyn Write,
) -> Result<Vec<proto::Tensor>> {
    let mut end = 0_usize;
    let store = |(name, x): &(String, Tensor)| {
        let (offset, length) = (end.next_multiple_of(PAGE_BYTES), byte_count(x));
        if length < MIN_EXTERNAL_BYTES {
            return embedded(name, x);
        }
        file.write_all(&vec![0; offset - end])?;
        file.write_all(&raw_bytes(x)?)?;
        end = offset + length;
        let entries = [
            ("location", location.to_owned()),
            ("offset", offset.to_string()),
            ("length", length.to_string()),
        ];
        let external_data =
            entries.map(|(key, value)| proto::Entry { key: key.to_owned(), value }).into();
        Ok(proto::Tensor { external_data, data_location: 1, ..header(name, x) })
    };
    tensors.iter().map(store).collect()
}
