//! The operators, for tensors, references to them, and `f64` on either side.

use std::borrow::Borrow;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use luxel_lib_kernels::internal::{Binary, FloatType, Primitive, Unary};

use super::operand::{Argument, Operand, broadcasting_pair};
use crate::internals::TensorInternals;
use crate::tensor::Tensor;

#[track_caller]
pub(super) fn binary(op: Binary, a: impl Operand, b: impl Operand) -> Tensor {
    arithmetic(op, Argument::of(&a), Argument::of(&b))
}

/// A number keeps the precision of `f32` beside half precision, where 10⁵ or 10⁻⁸ might not fit.
#[track_caller]
fn arithmetic(op: Binary, a: Argument, b: Argument) -> Tensor {
    use Argument::{Number, Tensor};
    if let (Tensor(x), Number(number)) | (Number(number), Tensor(x)) = (a, b)
        && x.dtype().is_half()
        && FloatType::expect(x.dtype()).rounded(number) != number
    {
        let wide = x.widened();
        let [a, b] = [a, b].map(|own| if let Tensor(_) = own { Tensor(&wide) } else { own });
        return broadcasting_pair(Primitive::Binary(op), a, b).cast(x.dtype());
    }
    broadcasting_pair(Primitive::Binary(op), a, b)
}

macro_rules! operators {
    ($($trait:ident $method:ident $assign_trait:ident $assign:ident),+) => {$(
        operators!(@one $trait $method [R: Operand] Tensor, R);
        operators!(@one $trait $method [R: Operand] &Tensor, R);
        operators!(@one $trait $method [] f64, Tensor);
        operators!(@one $trait $method [] f64, &Tensor);

        /// Rebinds the variable. Clones of the old tensor keep their values.
        impl<R: Operand> $assign_trait<R> for Tensor {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                *self = binary(Binary::$trait, &*self, other);
            }
        }
    )+};
    (@one $trait:ident $method:ident [$($generics:tt)*] $left:ty, $right:ty) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: $right) -> Tensor {
                binary(Binary::$trait, self, other)
            }
        }
    };
}
operators!(
    Add add AddAssign add_assign,
    Sub sub SubAssign sub_assign,
    Mul mul MulAssign mul_assign,
    Div div DivAssign div_assign
);

/// Adds tensors with broadcasting. It panics on none, whose sum would have no shape and no type.
impl<T: Borrow<Tensor>> Sum<T> for Tensor {
    #[track_caller]
    fn sum<I: Iterator<Item = T>>(mut terms: I) -> Self {
        let mut total = terms.next().expect("a sum of tensors needs at least one").borrow().clone();
        for term in terms {
            total += term.borrow();
        }
        total
    }
}

impl Neg for &Tensor {
    type Output = Tensor;

    #[track_caller]
    fn neg(self) -> Tensor {
        self.unary(Unary::Neg)
    }
}

impl Neg for Tensor {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        -&self
    }
}
