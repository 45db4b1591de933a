//! What kernels ask of an instruction set.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use crate::cpu::scalar::{Real, Scalar};

/// Proof that this processor has an instruction set.
pub trait Simd: Copy {
    /// One register.
    type Vector<T: Real>: Packed<Self, Element = T>;
    /// Up to 64 bytes, which are several registers on most processors. Their chains of operations
    /// interleave, which hides the latency of a long function.
    type Wide<T: Real>: Packed<Self, Element = T>;

    /// Runs `f`, whose inlined code may use the instructions.
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(dead_code))]
    fn vectorize<R>(self, f: impl FnOnce() -> R) -> R;
}

pub type Vector<S, T> = <S as Simd>::Vector<T>;

/// Whether loading or storing a part of a vector is one instruction, as only AVX-512 has it.
pub const fn has_masks<S: Simd>() -> bool {
    size_of::<Vector<S, f32>>() == 64
}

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

    /// The slice has at most `LEN` elements. The other lanes are zero.
    #[inline(always)]
    fn from_prefix(simd: S, values: &[Self::Element]) -> Self {
        if values.len() == Self::LEN {
            return Self::from_slice(simd, values);
        }
        let mut vector = Self::splat(simd, Scalar::ZERO);
        copy_few(values, vector.as_mut_slice());
        vector
    }

    /// Loads the lanes that have a bit in `mask`. The others are zero.
    ///
    /// # Safety
    ///
    /// The elements of those lanes must exist. The others are not touched.
    #[inline(always)]
    #[expect(unsafe_code)]
    unsafe fn from_masked(simd: S, start: *const Self::Element, mask: u16) -> Self {
        let mut vector = Self::splat(simd, Scalar::ZERO);
        for (index, lane) in vector.as_mut_slice().iter_mut().enumerate() {
            if mask >> index & 1 == 1 {
                // SAFETY: the caller vouches for this lane.
                *lane = unsafe { *start.wrapping_add(index) };
            }
        }
        vector
    }

    /// Keeps the lanes that have a bit in `mask`, and takes the others from `other`.
    #[inline(always)]
    fn where_set(self, mask: u16, mut other: Self) -> Self {
        for (index, (lane, &own)) in
            other.as_mut_slice().iter_mut().zip(self.as_slice()).enumerate()
        {
            if mask >> index & 1 == 1 {
                *lane = own;
            }
        }
        other
    }

    /// Each lane's left neighbour and its right one, among three consecutive vectors.
    #[inline(always)]
    fn neighbours(self, before: Self, after: Self) -> [Self; 2] {
        let (mut left, mut right, last) = (self, self, Self::LEN - 1);
        left.as_mut_slice().rotate_right(1);
        right.as_mut_slice().rotate_left(1);
        left.as_mut_slice()[0] = before.as_slice()[last];
        right.as_mut_slice()[last] = after.as_slice()[0];
        [left, right]
    }

    /// Copies to every other element of `out`, which is at most a vector.
    #[inline(always)]
    fn store_to_even(_: S, values: &[Self::Element], out: &mut [Self::Element]) {
        out.chunks_mut(2).zip(values).for_each(|(pair, &value)| pair[0] = value);
    }

    /// Takes each lane from the two vectors, laid end to end.
    #[inline(always)]
    fn permuted(self, other: Self, Permutation(indices): &Permutation) -> Self {
        let mut result = self;
        let indices = indices.iter().step_by(size_of::<Self::Element>() / 4);
        for (lane, &index) in result.as_mut_slice().iter_mut().zip(indices) {
            *lane =
                [self, other][index as usize / Self::LEN].as_slice()[index as usize % Self::LEN];
        }
        result
    }

    /// Stores as many lanes as the slice has elements, which are at most `LEN`.
    #[inline(always)]
    fn store_prefix(self, out: &mut [Self::Element]) {
        if out.len() == Self::LEN {
            return self.store_slice(out);
        }
        copy_few(&self.as_slice()[..out.len()], out);
    }

    fn as_slice(&self) -> &[Self::Element];
    fn as_mut_slice(&mut self) -> &mut [Self::Element];

    /// Takes lanes from the two in turn.
    fn interleave(self, other: Self) -> (Self, Self);
    /// The even lanes of both, and the odd ones.
    fn deinterleave(self, other: Self) -> (Self, Self);
    fn reduce_sum(self) -> Self::Element;
    fn holds_everywhere(mask: Self::Mask) -> bool;
}

/// For each lane, the index of its source, in the first 4 of that lane's bytes.
#[derive(Clone, Copy)]
pub struct Permutation(pub(super) [u32; 16]);

impl Permutation {
    #[inline(always)]
    pub fn new<T>(lanes: usize, source: impl Fn(usize) -> usize) -> Self {
        let mut indices = [0; 16];
        for lane in 0..lanes {
            indices[lane * size_of::<T>() / 4] = source(lane) as u32;
        }
        Self(indices)
    }
}

/// Copies less than a vector, in pieces of fixed sizes, which need no loop and no call.
#[inline(always)]
fn copy_few<T: Copy>(values: &[T], out: &mut [T]) {
    let mut done = 0;
    for len in [8, 4, 2, 1] {
        if values.len() & len != 0 {
            out[done..done + len].copy_from_slice(&values[done..done + len]);
            done += len;
        }
    }
}
