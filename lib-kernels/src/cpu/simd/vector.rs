//! What kernels ask of an instruction set.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use crate::cpu::scalar::Real;

/// Proof that this processor has an instruction set.
pub trait Simd: Copy {
    /// One register.
    type Vector<T: Real>: Packed<Self, Element = T>;
    /// 64 bytes, which are several registers on most processors. Their chains of operations
    /// interleave, which hides the latency of a long function.
    type Wide<T: Real>: Packed<Self, Element = T>;

    /// Runs `f`, whose inlined code may use the instructions.
    fn vectorize<R>(self, f: impl FnOnce() -> R) -> R;
}

pub type Vector<S, T> = <S as Simd>::Vector<T>;

/// Arithmetic in each lane. The lanes need not exist yet: a formula is compiled by recording it.
pub trait Floats<S>:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Element: Real;
    type Mask: Select<S, Self>;

    /// Another vector of this kind, with the value in every lane.
    fn filled(self, value: Self::Element) -> Self;
    /// Rounds once, if the processor can.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn round_ties_even(self) -> Self;
    fn abs(self) -> Self;
    fn copysign(self, sign: Self) -> Self;

    fn simd_eq(self, other: Self) -> Self::Mask;
    fn simd_lt(self, other: Self) -> Self::Mask;
    fn simd_le(self, other: Self) -> Self::Mask;

    // These take each lane's bits as an unsigned integer, and wrap.
    fn bits_add(self, other: Self) -> Self;
    fn bits_sub(self, other: Self) -> Self;
    fn bits_xor(self, other: Self) -> Self;
    fn bits_shl(self, places: u32) -> Self;
    fn bits_shr(self, places: u32) -> Self;
}

/// The outcome of a comparison in each lane.
pub trait Select<S, V>: Copy {
    fn select(self, if_true: V, if_false: V) -> V;
}

pub trait Logic: BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self> + Sized {}

impl<M: BitAnd<Output = M> + BitOr<Output = M> + Not<Output = M>> Logic for M {}

/// Floats whose lanes can be read and moved.
pub trait Packed<S>: Floats<S, Mask: Logic> {
    const LEN: usize;

    fn splat(simd: S, value: Self::Element) -> Self;
    /// The slice has `LEN` elements.
    fn from_slice(simd: S, values: &[Self::Element]) -> Self;
    /// The slice has `LEN` elements.
    fn store_slice(self, out: &mut [Self::Element]);
    fn as_slice(&self) -> &[Self::Element];
    fn as_mut_slice(&mut self) -> &mut [Self::Element];

    /// Takes lanes from the two in turn.
    fn interleave(self, other: Self) -> (Self, Self);
    /// The even lanes of both, and the odd ones.
    fn deinterleave(self, other: Self) -> (Self, Self);
    fn reduce_sum(self) -> Self::Element;
    fn holds_everywhere(mask: Self::Mask) -> bool;
}
