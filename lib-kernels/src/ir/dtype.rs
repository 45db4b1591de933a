//! Element types, as run-time values.

use std::fmt;

use half::{bf16, f16};

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// Single precision.
    F32,
    /// Double precision.
    F64,
    /// Signed integers, for indices and labels. Arithmetic wraps.
    I64,
    /// Bytes, for images. Arithmetic wraps.
    U8,
    /// Masks.
    Bool,
    /// IEEE half precision: about three digits, up to 65,504. It is computed in `F32`.
    F16,
    /// bfloat16: about two digits, with the range of `F32`, in which it is computed.
    BF16,
}

impl DType {
    /// Whether this is a type of floats. Only those have derivatives.
    pub fn is_float(self) -> bool {
        FloatType::of(self).is_some()
    }

    /// Whether this is `F16` or `BF16`.
    #[inline]
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The type that arithmetic on this one is done in.
    #[doc(hidden)]
    #[inline]
    #[must_use]
    pub fn widened(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    /// The bytes of one element.
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }
}

/// The float types alone. Unlike `DType`, other crates can match it without a wildcard, so a new
/// type does not build until each of them handles it. The least precise comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[doc(hidden)]
pub enum FloatType {
    BF16,
    F16,
    F32,
    F64,
}

impl FloatType {
    /// `None` for integers and masks.
    #[inline]
    pub fn of(dtype: DType) -> Option<Self> {
        match dtype {
            DType::BF16 => Some(Self::BF16),
            DType::F16 => Some(Self::F16),
            DType::F32 => Some(Self::F32),
            DType::F64 => Some(Self::F64),
            DType::I64 | DType::U8 | DType::Bool => None,
        }
    }

    /// For a type that has been checked to be a float.
    #[inline]
    #[track_caller]
    pub fn expect(dtype: DType) -> Self {
        Self::of(dtype).expect("the element type is a float")
    }

    /// The distance from 1 to the next number.
    pub fn epsilon(self) -> f64 {
        match self {
            Self::BF16 => bf16::EPSILON.into(),
            Self::F16 => f16::EPSILON.into(),
            Self::F32 => f32::EPSILON.into(),
            Self::F64 => f64::EPSILON,
        }
    }

    /// The number that a cast to this type gives.
    pub fn rounded(self, value: f64) -> f64 {
        match self {
            Self::BF16 => bf16::from_f32(value as f32).into(),
            Self::F16 => f16::from_f32(value as f32).into(),
            Self::F32 => (value as f32).into(),
            Self::F64 => value,
        }
    }

    /// Whether a long sum needs a wider accumulator to stay accurate.
    #[inline]
    pub fn needs_wide_sums(self) -> bool {
        match self {
            Self::BF16 | Self::F16 | Self::F32 => true,
            Self::F64 => false,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::Bool => "bool",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
        })
    }
}

/// Evaluates the body with `$T` standing for the Rust type of a `DType`.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::ir::dtype::with_element!(
            @match $dtype, $T, $body, F32 f32, F64 f64, I64 i64, U8 u8, Bool bool,
            F16 half::f16, BF16 half::bf16
        )
    };
    (@match $dtype:expr, $T:ident, $body:expr, $($variant:ident $type:ty),+ $(; $others:pat)?) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })+
            $($others => unreachable!("{} is converted before this kernel", $dtype),)?
        }
    };
}
pub(crate) use with_element;

/// Like `with_element`, for a kernel that computes. Half precision has been widened by then.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::ir::dtype::with_element!(
            @match $dtype, $T, $body, F32 f32, F64 f64, I64 i64, U8 u8, Bool bool;
            $crate::DType::F16 | $crate::DType::BF16
        )
    };
}
pub(crate) use with_number;

/// Like `with_element`, for a `DType` already checked to be of half precision.
macro_rules! with_half {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::ir::dtype::with_element!(
            @match $dtype, $T, $body, F16 half::f16, BF16 half::bf16; _
        )
    };
}
pub(crate) use with_half;

/// Like `with_number`, for a `DType` already checked to be a float.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $crate::ir::dtype::FloatType::expect($dtype) {
            $crate::ir::dtype::FloatType::F32 => {
                type $T = f32;
                $body
            }
            $crate::ir::dtype::FloatType::F64 => {
                type $T = f64;
                $body
            }
            $crate::ir::dtype::FloatType::F16 | $crate::ir::dtype::FloatType::BF16 => {
                unreachable!("half precision is widened before this kernel")
            }
        }
    };
}
pub(crate) use with_float;
