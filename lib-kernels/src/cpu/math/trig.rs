//! The sine and the cosine.

use std::f64::consts::FRAC_2_PI;

use super::Math;
use crate::cpu::scalar::Scalar;
use crate::cpu::simd::vector::*;

#[inline(always)]
pub fn sin<S, V: Packed<S>>(x: V) -> V {
    x.simd_eq(x.constant(0.0)).select(x, shifted_sine(x, 0.0, libm::sin))
}

#[inline(always)]
pub fn cos<S, V: Packed<S>>(x: V) -> V {
    shifted_sine(x, 1.0, libm::cos)
}

/// sin(x + quarter_turns · π/2). The few lanes that need more digits of π go to `exact`.
#[inline(always)]
fn shifted_sine<S, V: Packed<S>>(x: V, quarter_turns: f64, exact: fn(f64) -> f64) -> V {
    let [high, middle, low] = V::CONSTANTS.half_pi;
    let (high, middle, low) = (x.filled(high), x.filled(middle), x.filled(low));
    let n = x.rounded_product(FRAC_2_PI);
    let r = n.mul_add(-low, n.mul_add(-middle, n.mul_add(-high, x)));
    let (z, zero, one) = (r * r, x.constant(0.0), x.constant(1.0));
    let sine = (r * z).mul_add(z.polynomial(V::CONSTANTS.sin), r);
    let cosine = z.mul_add(z.polynomial(V::CONSTANTS.cos), one);

    let sign_bit = 8 * size_of::<V::Element>() as u32 - 1;
    let quadrant = n + x.constant(V::ROUNDER + quarter_turns);
    let is_even = zero.simd_lt(one.bits_xor(quadrant.bits_shl(sign_bit)));
    let result = is_even.select(sine, cosine).bits_xor(quadrant.bits_shr(1).bits_shl(sign_bit));

    // r is off by about n times the rounding error of `low`, which must be small beside r.
    let multiple_limit = f64::from(1 << V::CONSTANTS.trig_multiple_bits);
    let is_accurate = n.abs().simd_lt(x.constant(multiple_limit))
        & ((n * low).abs() * x.constant(2.0)).simd_le(r.abs());
    if V::holds_everywhere(is_accurate) {
        return result;
    }
    let (mut mended, is_kept) = (result, is_accurate.select(one, zero));
    for lane in (0..V::LEN).filter(|&lane| is_kept.as_slice()[lane] == V::Element::ZERO) {
        mended.as_mut_slice()[lane] = V::Element::from_f64(exact(x.as_slice()[lane].to_f64()));
    }
    mended
}
