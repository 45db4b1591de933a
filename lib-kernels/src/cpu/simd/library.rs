//! The instruction sets that fearless_simd provides: plain Rust, SSE2, NEON and AVX2.

use fearless_simd as library;
use fearless_simd::{SimdBase, SimdFloat, SimdFloatElement, SimdMask};

use super::vector;
use crate::cpu::scalar::Real;

macro_rules! instruction_set {
    ($token:ty, $T:ident => $wide:ty) => {
        impl vector::Simd for $token {
            type Vector<$T: Real> = <$T as SimdFloatElement>::Native<Self>;
            type Wide<$T: Real> = $wide;

            #[inline(always)]
            fn vectorize<R>(self, f: impl FnOnce() -> R) -> R {
                library::Simd::vectorize(self, f)
            }
        }
    };
}

// Few processors have only SSE2, so wide vectors would not repay their time to compile.
#[cfg(target_arch = "x86_64")]
instruction_set!(library::x86::Sse2, T => Self::Vector<T>);
#[cfg(target_arch = "x86_64")]
instruction_set!(library::x86::Avx2, T => T::Wide<Self>);
#[cfg(target_arch = "aarch64")]
instruction_set!(library::aarch64::Neon, T => T::Wide<Self>);
#[cfg(not(target_arch = "x86_64"))]
instruction_set!(library::Fallback, T => T::Wide<Self>);

impl<S: library::Simd, V: SimdBase<S>, M: library::Select<V> + Copy> vector::Select<S, V> for M {
    #[inline(always)]
    fn select(self, if_true: V, if_false: V) -> V {
        library::Select::select(self, if_true, if_false)
    }
}

/// Methods that the library has under the same name.
macro_rules! forward {
    ($($name:ident($($argument:ident),*) -> $result:ty;)+) => {$(
        #[inline(always)]
        fn $name(self $(, $argument: Self)*) -> $result {
            V::$name(self $(, $argument)*)
        }
    )+};
}

impl<S: library::Simd, V: SimdFloat<S, Element: Real>> vector::Floats<S> for V {
    type Element = V::Element;
    type Mask = V::Mask;

    #[inline(always)]
    fn filled(self, value: V::Element) -> Self {
        V::splat(self.token(), value)
    }

    forward! {
        mul_add(factor, term) -> Self;
        sqrt() -> Self;
        floor() -> Self;
        ceil() -> Self;
        round_ties_even() -> Self;
        abs() -> Self;
        copysign(sign) -> Self;
        simd_eq(other) -> V::Mask;
        simd_lt(other) -> V::Mask;
        simd_le(other) -> V::Mask;
    }

    #[inline(always)]
    fn bits_add(self, other: Self) -> Self {
        V::from_bits(self.to_bits() + other.to_bits())
    }

    #[inline(always)]
    fn bits_sub(self, other: Self) -> Self {
        V::from_bits(self.to_bits() - other.to_bits())
    }

    #[inline(always)]
    fn bits_xor(self, other: Self) -> Self {
        V::from_bits(self.to_bits() ^ other.to_bits())
    }

    #[inline(always)]
    fn bits_shl(self, places: u32) -> Self {
        V::from_bits(self.to_bits() << places)
    }

    #[inline(always)]
    fn bits_shr(self, places: u32) -> Self {
        V::from_bits(self.to_bits() >> places)
    }
}

impl<S: library::Simd, V: SimdFloat<S, Element: Real>> vector::Packed<S> for V {
    const LEN: usize = <V as SimdBase<S>>::LEN;

    #[inline(always)]
    fn splat(simd: S, value: V::Element) -> Self {
        V::splat(simd, value)
    }

    #[inline(always)]
    fn from_slice(simd: S, values: &[V::Element]) -> Self {
        V::from_slice(simd, values)
    }

    #[inline(always)]
    fn store_slice(self, out: &mut [V::Element]) {
        SimdBase::store_slice(&self, out);
    }

    #[inline(always)]
    fn as_slice(&self) -> &[V::Element] {
        SimdBase::as_slice(self)
    }

    #[inline(always)]
    fn as_mut_slice(&mut self) -> &mut [V::Element] {
        SimdBase::as_mut_slice(self)
    }

    forward! {
        interleave(other) -> (Self, Self);
        deinterleave(other) -> (Self, Self);
        reduce_sum() -> V::Element;
    }

    #[inline(always)]
    fn holds_everywhere(mask: V::Mask) -> bool {
        mask.all_true()
    }
}
