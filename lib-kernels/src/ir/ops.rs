//! The scalar operations that elementwise kernels and reductions apply.

/// A function of one number. `Round` takes halves to the even integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Unary {
    Neg,
    Abs,
    Sign,
    Square,
    Relu,
    Floor,
    Ceil,
    Round,
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Tanh,
    Sigmoid,
    Erf,
    Sin,
    Cos,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    /// The nearest `f16`, as an `f32`. With these two, compiled half precision stays in a formula.
    RoundToF16,
    RoundToBf16,
}

impl Unary {
    pub(crate) fn takes_integers(self) -> bool {
        matches!(self, Self::Neg | Self::Abs | Self::Sign | Self::Square | Self::Relu)
    }

    /// Roughly how many additions it takes as long as.
    pub fn cost(self) -> usize {
        let is_rounding = matches!(self, Self::RoundToF16 | Self::RoundToBf16);
        if self.takes_integers() || is_rounding { 1 } else { 4 }
    }
}

/// A function of two numbers of one type. On masks, `Maximum` is "or" and `Minimum` is "and".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Atan2,
    Maximum,
    Minimum,
}

impl Binary {
    /// Roughly how many additions it takes as long as.
    pub fn cost(self) -> usize {
        match self {
            Self::Add | Self::Sub | Self::Mul | Self::Maximum | Self::Minimum => 1,
            Self::Div => 2,
            Self::Pow | Self::Atan2 => 128,
        }
    }
}

/// A test of two numbers of one type. Only `NotEqual` holds for NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
}

/// How the elements along an axis become one. All of them pass NaN on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}
