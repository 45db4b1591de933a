//! Elementwise functions.

use luxel_lib_kernels::internal::{Binary, Primitive, Unary};

use super::arithmetic::binary;
use super::operand::{Argument, Operand, widened_pair};
use crate::error::OrPanic;
use crate::internals::TensorInternals;
use crate::tensor::Tensor;
use crate::trace::{Op, apply};

macro_rules! primitives {
    ($($name:ident $op:ident $doc:literal),+) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $name(&self) -> Self {
            self.unary(Unary::$op)
        }
    )+};
}

/// Elementwise functions.
impl Tensor {
    #[track_caller]
    pub(crate) fn unary(&self, op: Unary) -> Self {
        apply(Primitive::Unary(op), &[self]).or_panic()
    }

    primitives! {
        abs Abs "|x|. Its slope at 0 is 0.",
        sign Sign "−1, 0 or 1.",
        square Square "x².",
        relu Relu "max(x, 0). Its slope at 0 is 0.",
        floor Floor "The greatest integer not above x.",
        ceil Ceil "The least integer not below x.",
        round Round "The nearest integer, with halves going to the even one.",
        sqrt Sqrt "√x. Its slope at 0 is infinite; [`norm`](Self::norm) and [`std`](Self::std) are safe there.",
        exp Exp "eˣ.",
        expm1 Expm1 "eˣ − 1, accurate near zero.",
        log Log "The natural logarithm.",
        log1p Log1p "log(1 + x), accurate near zero.",
        tanh Tanh "The hyperbolic tangent.",
        sigmoid Sigmoid "1 / (1 + e⁻ˣ).",
        erf Erf "The error function.",
        sin Sin "The sine.",
        cos Cos "The cosine.",
        asin Asin "The inverse sine.",
        acos Acos "The inverse cosine.",
        atan Atan "The inverse tangent.",
        sinh Sinh "The hyperbolic sine.",
        cosh Cosh "The hyperbolic cosine.",
        asinh Asinh "The inverse hyperbolic sine.",
        acosh Acosh "The inverse hyperbolic cosine.",
        atanh Atanh "The inverse hyperbolic tangent."
    }

    /// The tangent.
    #[track_caller]
    pub fn tan(&self) -> Self {
        if self.dtype().is_half() {
            return self.widened().tan().cast(self.dtype());
        }
        self.sin() / self.cos()
    }

    /// 1/x.
    #[track_caller]
    pub fn reciprocal(&self) -> Self {
        1.0 / self
    }

    /// 1/√x.
    #[track_caller]
    pub fn rsqrt(&self) -> Self {
        if self.dtype().is_half() {
            return self.widened().rsqrt().cast(self.dtype());
        }
        1.0 / self.sqrt()
    }

    /// The angle of the point `(other, self)`, in [−π, π].
    #[track_caller]
    pub fn atan2(&self, other: impl Operand) -> Self {
        binary(Binary::Atan2, self, other)
    }

    /// log(eˣ + eʸ), without overflow.
    #[track_caller]
    pub fn logaddexp(&self, other: impl Operand) -> Self {
        if self.dtype().is_half() {
            let [x, y] = widened_pair("logaddexp", self, &other);
            return x.logaddexp(y).cast(self.dtype());
        }
        let is_greater = self.greater(&other);
        let (high, low) = (is_greater.select(self, &other), is_greater.select(&other, self));
        // Equal infinities have no difference.
        let gap = (high.equal(&low) & !high.is_finite()).select(0.0, low - &high);
        high + gap.exp().log1p()
    }

    /// log(1 + eˣ), without overflow.
    #[track_caller]
    pub fn softplus(&self) -> Self {
        if self.dtype().is_half() {
            return self.widened().softplus().cast(self.dtype());
        }
        // Each side of the mask is the whole function, so every derivative is right at 0 too.
        let is_positive = self.greater(0.0);
        is_positive.select(self, 0.0) + is_positive.select(-self, self).exp().log1p()
    }

    /// x to a power. Whole numbers from −8 to 8 multiply and ±0.5 takes a root, which is faster.
    /// Integers take any whole power that is not negative.
    #[track_caller]
    pub fn pow(&self, exponent: impl Operand) -> Self {
        let is_float = self.dtype().is_float();
        let is_whole =
            |n: f64| n.fract() == 0.0 && n <= if is_float { 8.0 } else { u32::MAX.into() };
        match Argument::of(&exponent) {
            Argument::Number(n) if n >= 0.0 && is_whole(n) => self.whole_power(n as u32),
            Argument::Number(n) if is_float && is_whole(-n) && n < 0.0 => {
                self.widened().reciprocal().whole_power(-n as u32).cast(self.dtype())
            }
            Argument::Number(0.5) => self.sqrt(),
            Argument::Number(-0.5) => self.rsqrt(),
            _ => binary(Binary::Pow, self, exponent),
        }
    }

    #[track_caller]
    fn whole_power(&self, n: u32) -> Self {
        if self.dtype().is_half() {
            return self.widened().whole_power(n).cast(self.dtype());
        }
        match n {
            0 => self.ones_like(),
            1 => self.clone(),
            _ if n.is_multiple_of(2) => self.whole_power(n / 2).square(),
            _ => self.whole_power(n - 1) * self,
        }
    }

    /// The greater element, or NaN if either is. A tie shares the derivative equally.
    #[track_caller]
    pub fn maximum(&self, other: impl Operand) -> Self {
        binary(Binary::Maximum, self, other)
    }

    /// The lesser element, or NaN if either is. A tie shares the derivative equally.
    #[track_caller]
    pub fn minimum(&self, other: impl Operand) -> Self {
        binary(Binary::Minimum, self, other)
    }

    /// Raises the elements to `low`, or gives NaN if either is NaN. The slope in x is 0 at the bound.
    #[track_caller]
    pub fn at_least(&self, low: impl Operand) -> Self {
        self.bounded(self.less_equal(&low), &low)
    }

    /// Lowers the elements to `high`, or gives NaN if either is NaN. The slope in x is 0 at the bound.
    #[track_caller]
    pub fn at_most(&self, high: impl Operand) -> Self {
        self.bounded(self.greater_equal(&high), &high)
    }

    /// The bound wherever it is reached, and wherever it is NaN, which no comparison reaches.
    #[track_caller]
    fn bounded(&self, is_reached: Self, bound: &impl Operand) -> Self {
        let takes_bound = match Argument::of(bound) {
            Argument::Number(bound) if bound.is_nan() => is_reached.ones_like(),
            Argument::Tensor(bound) if bound.dtype().is_float() => is_reached | bound.is_nan(),
            _ => is_reached,
        };
        takes_bound.select(bound, self)
    }

    /// Limits the elements to `[low, high]`. A bound that is NaN gives NaN. The slope in x is 0 at
    /// both bounds.
    #[track_caller]
    pub fn clamp(&self, low: impl Operand, high: impl Operand) -> Self {
        self.at_least(low).at_most(high)
    }

    /// The same values, as a constant to every derivative transform.
    #[doc(alias = "detach")]
    #[track_caller]
    pub fn stop_gradient(&self) -> Self {
        if self.is_traced() { apply(Op::StopGradient, &[self]).or_panic() } else { self.clone() }
    }
}
