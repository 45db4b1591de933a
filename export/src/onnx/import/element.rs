//! ONNX's element types, and the types of the tensors that hold them.

use std::fmt;
use std::ops::RangeInclusive;

use luxel_core::DType;

use crate::onnx::proto::data_type;

/// An element type of an ONNX model.
///
/// Those that Luxel lacks are held in a wider [`dtype`](Self::dtype). Each operator's result is then rounded or
/// wrapped around as the narrow type would be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnnxType {
    /// `float16`, held in `f32`.
    F16,
    /// `float`.
    F32,
    /// `double`.
    F64,
    /// `int8`, held in `i64`.
    I8,
    /// `int16`, held in `i64`.
    I16,
    /// `int32`, held in `i64`.
    I32,
    /// `int64`.
    I64,
    /// `uint8`.
    U8,
    /// `uint16`, held in `i64`.
    U16,
    /// `uint32`, held in `i64`.
    U32,
    /// `bool`.
    Bool,
}

/// ONNX's names for its element types, by their codes.
const NAMES: [&str; 27] = [
    "undefined",
    "float",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "int32",
    "int64",
    "string",
    "bool",
    "float16",
    "double",
    "uint32",
    "uint64",
    "complex64",
    "complex128",
    "bfloat16",
    "float8e4m3fn",
    "float8e4m3fnuz",
    "float8e5m2",
    "float8e5m2fnuz",
    "uint4",
    "int4",
    "float4e2m1",
    "float8e8m0",
    "uint2",
    "int2",
];

const CODES: [(OnnxType, i32); 11] = [
    (OnnxType::F16, data_type::FLOAT16),
    (OnnxType::F32, data_type::FLOAT),
    (OnnxType::F64, data_type::DOUBLE),
    (OnnxType::I8, data_type::INT8),
    (OnnxType::I16, data_type::INT16),
    (OnnxType::I32, data_type::INT32),
    (OnnxType::I64, data_type::INT64),
    (OnnxType::U8, data_type::UINT8),
    (OnnxType::U16, data_type::UINT16),
    (OnnxType::U32, data_type::UINT32),
    (OnnxType::Bool, data_type::BOOL),
];

pub fn type_name(code: i64) -> String {
    let name = usize::try_from(code).ok().and_then(|code| NAMES.get(code));
    name.map_or_else(|| code.to_string(), |&name| name.to_owned())
}

impl OnnxType {
    /// The type of the tensors that go into a model and come out of it, in the file's own precision.
    pub fn dtype(self) -> DType {
        match self {
            Self::F16 | Self::F32 => DType::F32,
            Self::F64 => DType::F64,
            Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::U16 | Self::U32 => DType::I64,
            Self::U8 => DType::U8,
            Self::Bool => DType::Bool,
        }
    }

    pub(super) fn from_code(code: i64) -> Option<Self> {
        CODES.iter().find(|&&(_, own)| i64::from(own) == code).map(|&(element, _)| element)
    }

    pub(super) fn is_float(self) -> bool {
        self.dtype().is_float()
    }

    pub(super) fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// The bytes of one element in a file.
    pub(super) fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }

    /// The values of an integer type that is narrower than `i64`.
    pub(super) fn narrow_range(self) -> Option<RangeInclusive<i64>> {
        match self {
            Self::I8 => Some(i8::MIN.into()..=i8::MAX.into()),
            Self::I16 => Some(i16::MIN.into()..=i16::MAX.into()),
            Self::I32 => Some(i32::MIN.into()..=i32::MAX.into()),
            Self::U8 => Some(0..=u8::MAX.into()),
            Self::U16 => Some(0..=u16::MAX.into()),
            Self::U32 => Some(0..=u32::MAX.into()),
            Self::F16 | Self::F32 | Self::F64 | Self::I64 | Self::Bool => None,
        }
    }
}

/// ONNX's name for the type, such as `float` or `int32`.
impl fmt::Display for OnnxType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut own = CODES.iter().filter(|(element, _)| element == self);
        own.try_for_each(|&(_, code)| f.write_str(&type_name(code.into())))
    }
}

/// The precision of one run of a model.
#[derive(Clone, Copy)]
pub enum Precision {
    /// Each float has the type that the file gives it.
    Declared,
    /// All floats have this type.
    Uniform(DType),
}

impl Precision {
    /// The type that holds these elements between nodes. All integers are in `i64`, which every integer
    /// operation takes.
    pub fn working_dtype(self, element: OnnxType) -> DType {
        if element.is_integer() { DType::I64 } else { self.port_dtype(element) }
    }

    /// The type of an input or an output with these elements.
    pub fn port_dtype(self, element: OnnxType) -> DType {
        match self {
            Self::Uniform(dtype) if element.is_float() => dtype,
            _ => element.dtype(),
        }
    }
}
