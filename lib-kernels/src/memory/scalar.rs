//! Arithmetic on single elements, written so that loops over it vectorise.

use std::ops::{Add, Mul, Sub};

use super::element::Element;

/// Arithmetic that every element type has. Integers wrap; shape rules keep masks away from it.
pub trait Scalar: Element {
    const ZERO: Self;
    const ONE: Self;

    /// Rounds towards zero and saturates, for integers. NaN becomes zero.
    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    #[inline(always)]
    fn is_unordered(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// An integer in the same order, with NaN last. One sort of these serves every type.
    #[inline(always)]
    fn sort_key(self) -> i64 {
        // Adding zero makes the two zeros equal.
        let bits = (self.to_f64() + 0.0).to_bits().cast_signed();
        if self.is_unordered() { i64::MAX } else { bits ^ (bits >> 63 & i64::MAX) }
    }

    /// Whether this replaces `best` in a search for the first maximum or first NaN.
    #[inline(always)]
    fn beats(self, best: Self) -> bool {
        (self > best) | (self.is_unordered() & !best.is_unordered())
    }

    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        if (self > other) | self.is_unordered() { self } else { other }
    }

    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        if (self < other) | self.is_unordered() { self } else { other }
    }
}

macro_rules! scalars {
    ($($type:ty: $plus:ident $minus:ident $times:ident $({ $own:item })?),+) => {$(
        impl Scalar for $type {
            const ZERO: Self = 0 as $type;
            const ONE: Self = 1 as $type;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $type
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.$minus(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }

            $($own)?
        }
    )+};
}
scalars!(
    f32: add sub mul,
    f64: add sub mul,
    i64: wrapping_add wrapping_sub wrapping_mul {
        #[inline(always)]
        fn sort_key(self) -> i64 {
            self
        }
    },
    u8: wrapping_add wrapping_sub wrapping_mul
);

impl Scalar for bool {
    const ZERO: Self = false;
    const ONE: Self = true;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value != 0.0
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }

    fn plus(self, other: Self) -> Self {
        self | other
    }

    fn minus(self, other: Self) -> Self {
        self & !other
    }

    fn times(self, other: Self) -> Self {
        self & other
    }
}
