//! The error function.

use super::{Math, exp};
use crate::cpu::simd::vector::*;

#[inline(always)]
pub fn erf<S, V: Floats<S>>(x: V) -> V {
    let (one, two) = (x.constant(1.0), x.constant(2.0));
    let size = x.abs().at_most(V::CONSTANTS.erf_saturation);
    let square = size * size;
    let near_zero = size.mul_add(square.polynomial(V::CONSTANTS.erf), size);
    let scaled_erfc = ((size - two) / (size + two)).polynomial(V::CONSTANTS.erfc);
    let near_one = (-exp(-square)).mul_add(scaled_erfc, one);
    size.simd_lt(one).select(near_zero, near_one).copysign(x)
}
