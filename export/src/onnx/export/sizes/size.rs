//! A whole number that may depend on the dynamic axes.

use std::ops::{Add, Mul, Sub};
use std::rc::Rc;

/// A length, an offset or a count. Two are equal if they are at every probe.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Fixed(i64),
    /// Its value at each probe. They are not all equal.
    Varying(Rc<[i64]>),
}

impl Size {
    pub const ZERO: Self = Self::Fixed(0);
    pub const ONE: Self = Self::Fixed(1);

    /// From its value at each probe, if those are whole numbers that `f64` tells from their neighbours.
    pub fn of_floats(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let is_whole =
            |x: f64| x.fract() == 0.0 && x.abs() < (1_u64 << f64::MANTISSA_DIGITS) as f64;
        let whole: Option<Vec<_>> =
            values.into_iter().map(|x| is_whole(x).then_some(x as i64)).collect();
        whole.map(Self::from_iter)
    }

    pub fn at(&self, probe: usize) -> i64 {
        match self {
            Self::Fixed(value) => *value,
            Self::Varying(values) => values[probe],
        }
    }

    pub fn fixed(&self) -> Option<i64> {
        match self {
            Self::Fixed(value) => Some(*value),
            Self::Varying(_) => None,
        }
    }

    pub fn zip(&self, other: &Self, f: impl Fn(i64, i64) -> i64) -> Self {
        let probes = match (self, other) {
            (Self::Varying(values), _) | (_, Self::Varying(values)) => values.len(),
            _ => 1,
        };
        (0..probes).map(|probe| f(self.at(probe), other.at(probe))).collect()
    }

    /// The quotient, if there is never a remainder.
    pub fn divided_by(&self, divisor: &Self) -> Option<Self> {
        let remainder = self.zip(divisor, |a, b| a.checked_rem(b).unwrap_or(1));
        (remainder == Self::ZERO).then(|| self.zip(divisor, |a, b| a / b))
    }
}

/// The number of elements in a shape.
pub fn product(shape: &[Size]) -> Size {
    shape.iter().fold(Size::ONE, |all, len| &all * len)
}

impl From<usize> for Size {
    fn from(value: usize) -> Self {
        Self::Fixed(value as i64)
    }
}

impl From<&Self> for Size {
    fn from(size: &Self) -> Self {
        size.clone()
    }
}

/// From its value at each probe.
impl FromIterator<i64> for Size {
    fn from_iter<I: IntoIterator<Item = i64>>(values: I) -> Self {
        let values: Rc<[i64]> = values.into_iter().collect();
        let is_fixed = values.iter().all(|&value| value == values[0]);
        if is_fixed { Self::Fixed(values[0]) } else { Self::Varying(values) }
    }
}

impl<T: Into<Size>> Add<T> for &Size {
    type Output = Size;

    fn add(self, other: T) -> Size {
        self.zip(&other.into(), i64::saturating_add)
    }
}

impl<T: Into<Size>> Sub<T> for &Size {
    type Output = Size;

    fn sub(self, other: T) -> Size {
        self.zip(&other.into(), i64::saturating_sub)
    }
}

impl<T: Into<Size>> Mul<T> for &Size {
    type Output = Size;

    fn mul(self, other: T) -> Size {
        self.zip(&other.into(), i64::saturating_mul)
    }
}
