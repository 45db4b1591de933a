//! The tensors that a file holds.

use half::f16;
use luxel_core::internal::{counted, try_vec};
use luxel_core::{Element, Error, ErrorKind, Result, Tensor, ensure};

use super::element::OnnxType;
use super::external::Folder;
use super::shapes::{element_count, lengths};
use super::value::Value;
use crate::onnx::proto;

const EXTERNAL: i32 = 1;

/// Reads a tensor. Nothing is allocated for data that is not there.
pub fn read(
    stored: &proto::Tensor,
    element: OnnxType,
    folder: Option<&mut Folder>,
) -> Result<Value> {
    let shape = lengths(&stored.dims)?;
    let len = element_count(&shape)?.saturating_mul(element.size());
    let tensor = if stored.data_location == EXTERNAL {
        let folder = folder.ok_or_else(|| {
            let message = "the data is in another file, so load the model from its path";
            Error::new(ErrorKind::Format, message)
        })?;
        from_bytes(&folder.read(&stored.external_data, len)?, element, &shape)?
    } else if let Some(bytes) = &stored.raw_data {
        let given = bytes.len();
        ensure!(
            given == len,
            Format,
            "{element} {shape:?} needs {}, got {given}",
            counted(len, "byte")
        );
        from_bytes(bytes, element, &shape)?
    } else {
        from_fields(stored, element, &shape)?
    };
    Ok(Value { tensor, element })
}

fn from_bytes(bytes: &[u8], element: OnnxType, shape: &[usize]) -> Result<Tensor> {
    fn each<const N: usize, T: Element>(
        bytes: &[u8],
        shape: &[usize],
        decode: impl Fn([u8; N]) -> T,
    ) -> Result<Tensor> {
        converted(bytes.as_chunks().0, shape, decode)
    }
    match element {
        OnnxType::F16 => each(bytes, shape, |x| f16::from_le_bytes(x).to_f32()),
        OnnxType::F32 => each(bytes, shape, f32::from_le_bytes),
        OnnxType::F64 => each(bytes, shape, f64::from_le_bytes),
        OnnxType::I8 => each(bytes, shape, |x| i64::from(i8::from_le_bytes(x))),
        OnnxType::I16 => each(bytes, shape, |x| i64::from(i16::from_le_bytes(x))),
        OnnxType::I32 => each(bytes, shape, |x| i64::from(i32::from_le_bytes(x))),
        OnnxType::I64 => each(bytes, shape, i64::from_le_bytes),
        OnnxType::U8 => each(bytes, shape, |[x]| i64::from(x)),
        OnnxType::U16 => each(bytes, shape, |x| i64::from(u16::from_le_bytes(x))),
        OnnxType::U32 => each(bytes, shape, |x| i64::from(u32::from_le_bytes(x))),
        OnnxType::Bool => each(bytes, shape, |[x]| x != 0),
    }
}

/// A narrow element is in the low bits of a wider field.
fn from_fields(stored: &proto::Tensor, element: OnnxType, shape: &[usize]) -> Result<Tensor> {
    let words = &stored.int32_data;
    match element {
        OnnxType::F16 => converted(words, shape, |x| f16::from_bits(x as u16).to_f32()),
        OnnxType::F32 => converted(&stored.float_data, shape, |x| x),
        OnnxType::F64 => converted(&stored.double_data, shape, |x| x),
        OnnxType::I8 => converted(words, shape, |x| i64::from(x as i8)),
        OnnxType::I16 => converted(words, shape, |x| i64::from(x as i16)),
        OnnxType::I32 => converted(words, shape, i64::from),
        OnnxType::I64 => converted(&stored.int64_data, shape, |x| x),
        OnnxType::U8 => converted(words, shape, |x| i64::from(x as u8)),
        OnnxType::U16 => converted(words, shape, |x| i64::from(x as u16)),
        OnnxType::U32 => converted(&stored.uint64_data, shape, |x| i64::from(x as u32)),
        OnnxType::Bool => converted(words, shape, |x| x != 0),
    }
}

fn converted<S: Copy, T: Element>(
    stored: &[S],
    shape: &[usize],
    convert: impl Fn(S) -> T,
) -> Result<Tensor> {
    let (count, given) = (shape.iter().product(), stored.len());
    ensure!(
        given == count,
        Format,
        "shape {shape:?} needs {}, got {given}",
        counted(count, "element")
    );
    let mut values = try_vec(count)?;
    values.extend(stored.iter().map(|&x| convert(x)));
    Tensor::from_vec(values, shape)
}
