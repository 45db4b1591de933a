//! The 16-bit floats. The `half` crate's conversions branch, which would keep a loop from vectorising.

use half::{bf16, f16};

use super::scalar::Scalar;

/// A float that is stored in 16 bits and computed in `f32`.
pub trait Half: Scalar {
    fn widen(self) -> f32;
    /// Rounds to the nearest, with ties to even.
    fn narrow(value: f32) -> Self;
}

impl Half for bf16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn narrow(value: f32) -> Self {
        let bits = value.to_bits();
        let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
        Self::from_bits((if value.is_nan() { bits | 0x40_0000 } else { rounded } >> 16) as u16)
    }
}

/// The bits of an `f32` that are its exponent, and how many more than an `f16` it has below them.
const EXPONENT: u32 = 0x7f80_0000;
const EXTRA_BITS: u32 = f32::MANTISSA_DIGITS - f16::MANTISSA_DIGITS;

/// The bits of the least normal `f16`, as an `f32`.
const LEAST_NORMAL: u32 = f16::MIN_POSITIVE.to_f32_const().to_bits();

/// The least number that rounds to an infinite `f16`.
pub const F16_OVERFLOW: f32 = 65520.0;

impl Half for f16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        let (sign, size) = (u32::from(self.to_bits() & 0x8000), u32::from(self.to_bits() & 0x7fff));
        let subnormal = size.cast_signed() as f32 * const { f16::from_bits(1).to_f32_const() };
        let normal = (size << EXTRA_BITS).wrapping_add(LEAST_NORMAL - (1 << 23));
        let finite = if size < 0x400 { subnormal.to_bits() } else { normal };
        f32::from_bits(sign << 16 | finite | if size < 0x7c00 { 0 } else { EXPONENT })
    }

    #[inline(always)]
    fn narrow(value: f32) -> Self {
        // Adding a power of two whose last place is that of the result makes the processor round.
        let (size, exponent) = (value.abs(), (value.to_bits() & EXPONENT).max(LEAST_NORMAL));
        let rounder = exponent.wrapping_add(EXTRA_BITS << 23);
        let places = (size + f32::from_bits(rounder)).to_bits().wrapping_sub(rounder);
        let finite = (exponent.wrapping_sub(LEAST_NORMAL) >> EXTRA_BITS).wrapping_add(places);
        let beyond = if value.is_nan() { 0x7e00 } else { 0x7c00 };
        let bits = if size < F16_OVERFLOW { finite } else { beyond };
        Self::from_bits((value.to_bits() >> 16 & 0x8000 | bits) as u16)
    }
}

macro_rules! scalars {
    ($($type:ty),+) => {$(
        impl Scalar for $type {
            const ZERO: Self = Self::from_f32_const(0.0);
            const ONE: Self = Self::from_f32_const(1.0);

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                Self::narrow(value as f32)
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.widen().into()
            }

            fn plus(self, other: Self) -> Self {
                Self::narrow(self.widen() + other.widen())
            }

            fn minus(self, other: Self) -> Self {
                Self::narrow(self.widen() - other.widen())
            }

            fn times(self, other: Self) -> Self {
                Self::narrow(self.widen() * other.widen())
            }
        }
    )+};
}
scalars!(f16, bf16);
