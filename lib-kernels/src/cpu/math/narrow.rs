//! Rounding an `f32` to half precision, without leaving `f32`.

use super::Math;
use crate::cpu::simd::vector::{Floats, Select};
use crate::memory::half::F16_OVERFLOW;

#[inline(always)]
pub fn round_to_bf16<S, V: Floats<S>>(x: V) -> V {
    let below_half = x.constant(f32::from_bits(0x7fff).into());
    let last_kept_bit = x.bits_shl(15).bits_shr(31);
    let rounded = x.bits_add(below_half).bits_add(last_kept_bit).bits_shr(16).bits_shl(16);
    x.simd_eq(x).select(rounded, x)
}

#[inline(always)]
pub fn round_to_f16<S, V: Floats<S>>(x: V) -> V {
    let size = x.abs();
    let power = size.at_least(half::f16::MIN_POSITIVE.to_f64_const()).bits_shr(23).bits_shl(23);
    // The last place of this is that of an `f16` of the same size.
    let rounder = power * x.constant(8192.0);
    let overflows = x.constant(F16_OVERFLOW.into()).simd_le(size);
    overflows.select(x.constant(f64::INFINITY), (size + rounder) - rounder).copysign(x)
}
