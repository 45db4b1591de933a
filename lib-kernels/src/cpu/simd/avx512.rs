//! AVX-512 as Skylake has it. fearless_simd asks for Ice Lake, which would leave many servers at
//! half their width.

#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::marker::PhantomData;
use std::mem::transmute;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use super::vector::{Floats, Packed, Permutation, Select, Simd};
use crate::cpu::scalar::Real;

#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    #[inline]
    pub fn detect() -> Option<Self> {
        let is_present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2");
        is_present.then_some(Self(()))
    }
}

impl Simd for Avx512 {
    type Vector<T: Real> = Zmm<T>;
    type Wide<T: Real> = Zmm<T>;

    #[inline(always)]
    fn vectorize<R>(self, f: impl FnOnce() -> R) -> R {
        #[inline]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2")]
        fn run<R>(f: impl FnOnce() -> R) -> R {
            f()
        }
        // SAFETY: `detect` found these features.
        unsafe { run(f) }
    }
}

/// A register of `f32` or `f64`. It takes an `Avx512` to make one, so it is proof of them too.
#[derive(Clone, Copy)]
pub struct Zmm<T>(__m512i, PhantomData<T>);

/// A bit for each lane.
#[derive(Clone, Copy)]
pub struct Bits(u16);

/// Calls the intrinsic for `f32` or the one for `f64`.
macro_rules! call {
    ($single:expr, $double:expr; $($argument:expr),+) => {
        // SAFETY: a `Zmm` or an `Avx512` is at hand, and none of these intrinsics touches memory.
        unsafe {
            if size_of::<T>() == 4 {
                $single($($argument.into()),+).into()
            } else {
                $double($($argument.into()),+).into()
            }
        }
    };
}

macro_rules! conversions {
    ($($register:ty),+) => {$(
        impl<T> From<Zmm<T>> for $register {
            #[inline(always)]
            fn from(vector: Zmm<T>) -> Self {
                // SAFETY: any 64 bytes are a register of any kind.
                unsafe { transmute::<Zmm<T>, Self>(vector) }
            }
        }

        impl<T> From<$register> for Zmm<T> {
            #[inline(always)]
            fn from(register: $register) -> Self {
                // SAFETY: as above.
                unsafe { transmute::<$register, Self>(register) }
            }
        }
    )+};
}
conversions!(__m512, __m512d, __m512i);

macro_rules! mask_conversions {
    ($($mask:ty),+) => {$(
        impl From<Bits> for $mask {
            #[inline(always)]
            fn from(bits: Bits) -> Self {
                bits.0 as Self
            }
        }

        impl From<$mask> for Bits {
            #[inline(always)]
            fn from(mask: $mask) -> Self {
                Self(mask.into())
            }
        }
    )+};
}
mask_conversions!(u8, u16);

/// Methods that are one intrinsic.
macro_rules! methods {
    ($($name:ident($($argument:ident),*) -> $result:ty = $single:expr, $double:expr;)+) => {$(
        #[inline(always)]
        fn $name(self $(, $argument: Self)*) -> $result {
            call!($single, $double; self $(, $argument)*)
        }
    )+};
}

macro_rules! operators {
    ($($operator:ident $name:ident = $single:expr, $double:expr;)+) => {$(
        impl<T: Real> $operator for Zmm<T> {
            type Output = Self;
            methods!($name(other) -> Self = $single, $double;);
        }
    )+};
}
operators! {
    Add add = _mm512_add_ps, _mm512_add_pd;
    Sub sub = _mm512_sub_ps, _mm512_sub_pd;
    Mul mul = _mm512_mul_ps, _mm512_mul_pd;
    Div div = _mm512_div_ps, _mm512_div_pd;
}

impl<T: Real> Neg for Zmm<T> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.bits_xor(self.filled(-T::ZERO))
    }
}

/// The immediates of the rounding instructions.
const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
const UP: i32 = _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC;

impl<T: Real> Floats<Avx512> for Zmm<T> {
    type Element = T;
    type Mask = Bits;

    #[inline(always)]
    fn filled(self, value: T) -> Self {
        Self::splat(Avx512(()), value)
    }

    methods! {
        mul_add(factor, term) -> Self = _mm512_fmadd_ps, _mm512_fmadd_pd;
        sqrt() -> Self = _mm512_sqrt_ps, _mm512_sqrt_pd;
        floor() -> Self = _mm512_roundscale_ps::<DOWN>, _mm512_roundscale_pd::<DOWN>;
        ceil() -> Self = _mm512_roundscale_ps::<UP>, _mm512_roundscale_pd::<UP>;
        round_ties_even() -> Self =
            _mm512_roundscale_ps::<NEAREST>, _mm512_roundscale_pd::<NEAREST>;
        abs() -> Self = _mm512_abs_ps, _mm512_abs_pd;
        simd_eq(other) -> Bits = _mm512_cmpeq_ps_mask, _mm512_cmpeq_pd_mask;
        simd_lt(other) -> Bits = _mm512_cmplt_ps_mask, _mm512_cmplt_pd_mask;
        simd_le(other) -> Bits = _mm512_cmple_ps_mask, _mm512_cmple_pd_mask;
        bits_add(other) -> Self = _mm512_add_epi32, _mm512_add_epi64;
        bits_sub(other) -> Self = _mm512_sub_epi32, _mm512_sub_epi64;
        bits_xor(other) -> Self = _mm512_xor_epi32, _mm512_xor_epi64;
    }

    #[inline(always)]
    fn copysign(self, sign: Self) -> Self {
        /// The truth table of `if a { b } else { c }`.
        const TABLE: i32 = 0xCA;
        let sign_bit = self.filled(-T::ZERO);
        call!(_mm512_ternarylogic_epi32::<TABLE>, _mm512_ternarylogic_epi64::<TABLE>;
            sign_bit, sign, self)
    }

    #[inline(always)]
    fn bits_shl(self, places: u32) -> Self {
        call!(_mm512_sll_epi32, _mm512_sll_epi64; self, _mm_cvtsi32_si128(places as i32))
    }

    #[inline(always)]
    fn bits_shr(self, places: u32) -> Self {
        call!(_mm512_srl_epi32, _mm512_srl_epi64; self, _mm_cvtsi32_si128(places as i32))
    }
}

impl<T: Real> Zmm<T> {
    /// Lane i of the result is lane `source(i)` of the two vectors, laid end to end.
    #[inline(always)]
    fn shuffled(self, other: Self, source: impl Fn(usize) -> usize) -> Self {
        self.permuted(other, &Permutation::new::<T>(Self::LEN, source))
    }
}

/// A bit for each 4 bytes of a slice that is shorter than a register.
#[inline(always)]
fn prefix_mask<T>(values: &[T]) -> u16 {
    ((1_u32 << (size_of_val(values) / 4).min(16)) - 1) as u16
}

impl<T: Real> Packed<Avx512> for Zmm<T> {
    const LEN: usize = 64 / size_of::<T>();

    #[inline(always)]
    fn splat(_: Avx512, value: T) -> Self {
        let value = value.to_f64();
        // SAFETY: an `Avx512` is at hand.
        unsafe {
            match size_of::<T>() {
                4 => _mm512_set1_ps(value as f32).into(),
                _ => _mm512_set1_pd(value).into(),
            }
        }
    }

    #[inline(always)]
    fn from_slice(_: Avx512, values: &[T]) -> Self {
        assert!(values.len() == Self::LEN);
        // SAFETY: an `Avx512` is at hand, and the slice has 64 bytes.
        unsafe { _mm512_loadu_ps(values.as_ptr().cast()).into() }
    }

    #[inline(always)]
    fn store_slice(self, out: &mut [T]) {
        assert!(out.len() == Self::LEN);
        // SAFETY: a `Zmm` is at hand, and the slice has 64 bytes.
        unsafe { _mm512_storeu_ps(out.as_mut_ptr().cast(), self.into()) }
    }

    #[inline(always)]
    fn from_prefix(simd: Avx512, values: &[T]) -> Self {
        if values.len() == Self::LEN {
            return Self::from_slice(simd, values);
        }
        // SAFETY: an `Avx512` is at hand, and the mask holds only for the slice's bytes.
        unsafe { _mm512_maskz_loadu_ps(prefix_mask(values), values.as_ptr().cast()).into() }
    }

    #[inline(always)]
    unsafe fn from_masked(_: Avx512, start: *const T, mask: u16) -> Self {
        // SAFETY: an `Avx512` is at hand, and the caller vouches for the mask's lanes.
        unsafe {
            match size_of::<T>() {
                4 => _mm512_maskz_loadu_ps(mask, start.cast()).into(),
                _ => _mm512_castpd_ps(_mm512_maskz_loadu_pd(mask as u8, start.cast())).into(),
            }
        }
    }

    #[inline(always)]
    fn where_set(self, mask: u16, other: Self) -> Self {
        Bits(mask).select(self, other)
    }

    #[inline(always)]
    fn neighbours(self, before: Self, after: Self) -> [Self; 2] {
        [before.shuffled(self, |lane| lane + Self::LEN - 1), self.shuffled(after, |lane| lane + 1)]
    }

    #[inline(always)]
    fn store_to_even(simd: Avx512, values: &[T], out: &mut [T]) {
        let values = Self::from_prefix(simd, values);
        let mask = prefix_mask(out) & if size_of::<T>() == 4 { 0x5555 } else { 0x3333 };
        // SAFETY: a `Zmm` is at hand, and the mask holds only for the slice's bytes.
        unsafe {
            _mm512_mask_storeu_ps(out.as_mut_ptr().cast(), mask, values.interleave(values).0.into())
        }
    }

    #[inline(always)]
    fn permuted(self, other: Self, &Permutation(indices): &Permutation) -> Self {
        // SAFETY: any 64 bytes are a register.
        let indices = unsafe { transmute::<[u32; 16], __m512i>(indices) };
        call!(_mm512_permutex2var_ps, _mm512_permutex2var_pd; self, indices, other)
    }

    #[inline(always)]
    fn store_prefix(self, out: &mut [T]) {
        if out.len() == Self::LEN {
            return self.store_slice(out);
        }
        let mask = prefix_mask(out);
        // SAFETY: a `Zmm` is at hand, and the mask holds only for the slice's bytes.
        unsafe { _mm512_mask_storeu_ps(out.as_mut_ptr().cast(), mask, self.into()) }
    }

    #[inline(always)]
    fn as_slice(&self) -> &[T] {
        // SAFETY: the register is `LEN` floats, which any bits are.
        unsafe { std::slice::from_raw_parts((&raw const self.0).cast(), Self::LEN) }
    }

    #[inline(always)]
    fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut((&raw mut self.0).cast(), Self::LEN) }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> (Self, Self) {
        let source = |lane: usize| lane / 2 + lane % 2 * Self::LEN;
        (self.shuffled(other, source), self.shuffled(other, |lane| source(lane) + Self::LEN / 2))
    }

    #[inline(always)]
    fn deinterleave(self, other: Self) -> (Self, Self) {
        (self.shuffled(other, |lane| 2 * lane), self.shuffled(other, |lane| 2 * lane + 1))
    }

    #[inline(always)]
    fn reduce_sum(self) -> T {
        T::from_f64(call!(_mm512_reduce_add_ps, _mm512_reduce_add_pd; self))
    }

    #[inline(always)]
    fn holds_everywhere(mask: Bits) -> bool {
        mask.0.trailing_ones() as usize >= Self::LEN
    }
}

impl<T: Real> Select<Avx512, Zmm<T>> for Bits {
    #[inline(always)]
    fn select(self, if_true: Zmm<T>, if_false: Zmm<T>) -> Zmm<T> {
        call!(_mm512_mask_blend_ps, _mm512_mask_blend_pd; self, if_false, if_true)
    }
}

impl BitAnd for Bits {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Bits {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for Bits {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(!self.0)
    }
}
