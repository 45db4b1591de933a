//! A tensor in serde: `{"shape": [2], "values": {"f32": [1.5, "NaN"]}}`, in row-major order.
//!
//! JSON has no NaN or infinity, so text formats get those as strings.

use std::fmt;

use luxel_lib_kernels::DType;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use crate::error::Result;
use crate::internals::TensorInternals;
use crate::tensor::Tensor;

#[derive(Serialize, Deserialize)]
#[serde(rename = "Tensor", deny_unknown_fields)]
struct Stored {
    shape: Vec<usize>,
    values: Values,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Values {
    F32(Vec<AnyFloat<f32>>),
    F64(Vec<AnyFloat<f64>>),
    I64(Vec<i64>),
    U8(Vec<u8>),
    Bool(Vec<bool>),
    F16(Vec<AnyFloat<f32>>),
    BF16(Vec<AnyFloat<f32>>),
}

impl Values {
    fn of(x: &Tensor) -> Result<Self> {
        let singles = || x.widened().to_vec().map(|x| x.into_iter().map(AnyFloat).collect());
        Ok(match x.dtype() {
            DType::F16 => Self::F16(singles()?),
            DType::BF16 => Self::BF16(singles()?),
            DType::F32 => Self::F32(singles()?),
            DType::F64 => Self::F64(x.to_vec()?.into_iter().map(AnyFloat).collect()),
            DType::U8 => Self::U8(x.to_vec()?),
            DType::Bool => Self::Bool(x.to_vec()?),
            _ => Self::I64(x.to_vec()?),
        })
    }
}

/// The logical values, with their shape and type. In JSON, `f64` comes back exactly only with
/// serde_json's `float_roundtrip` feature.
impl Serialize for Tensor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let values = Values::of(self).map_err(ser::Error::custom)?;
        Stored { shape: self.shape().to_vec(), values }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tensor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { shape, values } = Stored::deserialize(deserializer)?;
        let singles = |values: Vec<AnyFloat<f32>>| {
            Self::from_vec(values.into_iter().map(|x| x.0).collect(), &shape)
        };
        match values {
            Values::F16(values) => singles(values).map(|x| x.cast(DType::F16)),
            Values::BF16(values) => singles(values).map(|x| x.cast(DType::BF16)),
            Values::F32(values) => singles(values),
            Values::F64(values) => Self::from_vec(values.into_iter().map(|x| x.0).collect(), shape),
            Values::I64(values) => Self::from_vec(values, shape),
            Values::U8(values) => Self::from_vec(values, shape),
            Values::Bool(values) => Self::from_vec(values, shape),
        }
        .map_err(de::Error::custom)
    }
}

/// A float that survives text formats even if it is not finite.
struct AnyFloat<T>(T);

macro_rules! any_float {
    ($($type:ty),+) => {$(
        impl Serialize for AnyFloat<$type> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() && !self.0.is_finite() {
                    serializer.collect_str(&self.0)
                } else {
                    self.0.serialize(serializer)
                }
            }
        }

        impl<'de> Deserialize<'de> for AnyFloat<$type> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    deserializer.deserialize_any(FloatVisitor).map(|value| Self(value as $type))
                } else {
                    <$type>::deserialize(deserializer).map(Self)
                }
            }
        }
    )+};
}
any_float!(f32, f64);

struct FloatVisitor;

impl Visitor<'_> for FloatVisitor {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"a number, "NaN", "inf" or "-inf""#)
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
        text.parse().map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}
