//! The element types of files, and their conversion from and to those of tensors.

use std::io::{Read, Write};

use half::{bf16, f16};
use luxel_core::internal::{FloatType, TensorInternals, checked_len, try_vec};
use luxel_core::{DType, Device, Element, Error, ErrorKind, Result, Tensor, ensure};

use crate::file::format_error;
use crate::memory;

/// How many elements are converted at a time.
const BLOCK: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ByteOrder {
    Little,
    Big,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

impl Encoding {
    /// The encoding that stores a tensor's elements as they are.
    pub fn of(dtype: DType) -> Result<Self> {
        let exact = [Self::Bool, Self::U8, Self::I64, Self::F16, Self::BF16, Self::F32, Self::F64];
        (exact.into_iter().find(|encoding| encoding.stored_dtype() == dtype))
            .ok_or_else(|| Error::new(ErrorKind::DType, format!("cannot store {dtype}")))
    }

    /// The type of tensor that a read without a template gives.
    pub fn dtype(self) -> DType {
        self.stored_dtype().widened()
    }

    /// The narrowest type of tensor for these elements.
    pub fn stored_dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::U8 => DType::U8,
            Self::U16 | Self::U32 | Self::U64 => DType::I64,
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => DType::I64,
            Self::F16 => DType::F16,
            Self::BF16 => DType::BF16,
            Self::F32 => DType::F32,
            Self::F64 => DType::F64,
        }
    }

    /// The bytes of one element.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    /// Reads a tensor of [`dtype`](Self::dtype). The caller has checked that its bytes are there.
    pub fn read(self, reader: &mut dyn Read, order: ByteOrder, shape: &[usize]) -> Result<Tensor> {
        let data = Data { reader, order, shape };
        match self {
            Self::Bool => data.decode(|[byte]| byte != 0),
            Self::U8 => data.decode(u8::from_le_bytes),
            Self::U16 => data.decode(|bytes| i64::from(u16::from_le_bytes(bytes))),
            Self::U32 => data.decode(|bytes| i64::from(u32::from_le_bytes(bytes))),
            Self::U64 => data.decode(i64::from_le_bytes).and_then(refuse_wrapped),
            Self::I8 => data.decode(|bytes| i64::from(i8::from_le_bytes(bytes))),
            Self::I16 => data.decode(|bytes| i64::from(i16::from_le_bytes(bytes))),
            Self::I32 => data.decode(|bytes| i64::from(i32::from_le_bytes(bytes))),
            Self::I64 => data.decode(i64::from_le_bytes),
            Self::F16 => data.decode(|bytes| f16::from_le_bytes(bytes).to_f32()),
            Self::BF16 => data.decode(|bytes| bf16::from_le_bytes(bytes).to_f32()),
            Self::F32 => data.decode(f32::from_le_bytes),
            Self::F64 => data.decode(f64::from_le_bytes),
        }
    }

    /// Like `read`, but half precision stays as it is if that is the `wanted` type.
    pub fn read_for(
        self,
        wanted: Option<DType>,
        reader: &mut dyn Read,
        order: ByteOrder,
        shape: &[usize],
    ) -> Result<Tensor> {
        match (self, wanted) {
            (Self::F16, Some(DType::F16)) => {
                Data { reader, order, shape }.decode(f16::from_le_bytes)
            }
            (Self::BF16, Some(DType::BF16)) => {
                Data { reader, order, shape }.decode(bf16::from_le_bytes)
            }
            _ => self.read(reader, order, shape),
        }
    }

    /// Writes a tensor's values in row-major order, little-endian. The encoding is the tensor's
    /// own, or that of any float for a tensor of floats.
    pub fn write(self, writer: &mut dyn Write, tensor: &Tensor) -> Result<()> {
        let tensor = convert(&Tensor::plain(tensor.array()?.clone()), self.stored_dtype())?;
        match self {
            Self::Bool => encode(writer, &tensor, |x: bool| [u8::from(x)]),
            Self::U8 => encode(writer, &tensor, u8::to_le_bytes),
            Self::I64 => encode(writer, &tensor, i64::to_le_bytes),
            Self::F16 => encode(writer, &tensor, f16::to_le_bytes),
            Self::BF16 => encode(writer, &tensor, bf16::to_le_bytes),
            Self::F32 => encode(writer, &tensor, f32::to_le_bytes),
            Self::F64 => encode(writer, &tensor, f64::to_le_bytes),
            _ => unreachable!("no tensor is written as {self:?}"),
        }
    }
}

/// The bytes of an array whose elements take `bits` each, unless no machine could hold it.
pub fn byte_len(shape: &[usize], bits: usize) -> Result<u64> {
    let total = checked_len(shape).ok().and_then(|len| (len as u64).checked_mul(bits as u64));
    (total.filter(|total| total.is_multiple_of(8)).map(|total| total / 8))
        .ok_or_else(|| format_error(format!("the header declares an impossible shape, {shape:?}")))
}

/// A cast on the CPU that does not turn a finite number into an infinity.
pub fn convert(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let tensor = tensor.moved(Device::Cpu)?;
    let overflows = |x: f64| FloatType::expect(dtype).rounded(x).is_infinite() && x.is_finite();
    match (tensor.dtype(), dtype) {
        (DType::F64, DType::F32 | DType::F16 | DType::BF16) => {
            refuse::<f64>(&tensor, dtype, overflows)?
        }
        (DType::F32, DType::F16 | DType::BF16) => refuse::<f32>(&tensor, dtype, overflows)?,
        (DType::BF16, DType::F16) => refuse::<bf16>(&tensor, dtype, overflows)?,
        _ => {}
    }
    if tensor.dtype() != dtype {
        // `cast` would panic.
        memory::check(tensor.len().saturating_mul(Encoding::of(dtype)?.size()))?;
    }
    Ok(tensor.cast(dtype))
}

fn refuse<T: Element + Into<f64>>(
    tensor: &Tensor,
    narrower: DType,
    overflows: impl Fn(f64) -> bool,
) -> Result<()> {
    for &x in tensor.as_ndarray::<T>()? {
        let wide: f64 = x.into();
        // Every float type holds a number this small, and nearly all are.
        let is_small = wide.abs() <= f16::MAX.to_f64_const();
        ensure!(is_small || !overflows(wide), NotFinite, "{wide:e} is too large for {narrower}");
    }
    Ok(())
}

/// Checks unsigned integers that were read as signed ones.
fn refuse_wrapped(tensor: Tensor) -> Result<Tensor> {
    for &x in tensor.as_ndarray::<i64>()? {
        ensure!(x >= 0, DType, "{} is too large for i64", x.cast_unsigned());
    }
    Ok(tensor)
}

struct Data<'a> {
    reader: &'a mut dyn Read,
    order: ByteOrder,
    shape: &'a [usize],
}

impl Data<'_> {
    /// `element` takes little-endian bytes.
    fn decode<T: Element, const SIZE: usize>(
        self,
        element: impl Fn([u8; SIZE]) -> T,
    ) -> Result<Tensor> {
        let len = checked_len(self.shape)?;
        let mut values =
            try_vec(len).map_err(|error| error.during(format_args!("shape {:?}", self.shape)))?;
        memory::check(0)?;
        let mut buffer = vec![[0; SIZE]; len.min(BLOCK)];
        while values.len() < len {
            let block = &mut buffer[..BLOCK.min(len - values.len())];
            self.reader.read_exact(block.as_flattened_mut())?;
            if self.order == ByteOrder::Big {
                block.iter_mut().for_each(|bytes| bytes.reverse());
            }
            values.extend(block.iter().copied().map(&element));
        }
        Tensor::from_vec(values, self.shape)
    }
}

fn encode<T: Element, const SIZE: usize>(
    writer: &mut dyn Write,
    tensor: &Tensor,
    bytes: impl Fn(T) -> [u8; SIZE],
) -> Result<()> {
    let row_major = tensor.contiguous()?;
    let values = row_major.as_ndarray::<T>()?;
    for block in values.as_slice().expect("the tensor is contiguous").chunks(BLOCK) {
        let block: Vec<_> = block.iter().copied().map(&bytes).collect();
        writer.write_all(block.as_flattened())?;
    }
    Ok(())
}
