//! Bringing the arguments of an elementwise operation to one shape.

use luxel_lib_kernels::internal::{Primitive, Shape};

use crate::ensure;
use crate::error::{Error, ErrorKind, OrPanic, Result};
use crate::internals::TensorInternals;
use crate::tensor::Tensor;
use crate::trace::apply;

/// A tensor, a reference to one, or an `f64`, which takes the other argument's type. Sealed.
///
/// There is no implementation for `f32`, since a literal could then be either.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a tensor nor an `f64`",
    note = "a plain number is an `f64`, and takes the tensor's type: write `2.0` or `n as f64`"
)]
pub trait Operand: sealed::Operand {}

impl<T: sealed::Operand> Operand for T {}

pub(crate) use sealed::Argument;

mod sealed {
    use crate::Tensor;

    #[derive(Clone, Copy)]
    pub enum Argument<'a> {
        Tensor(&'a Tensor),
        Number(f64),
    }

    #[diagnostic::on_unimplemented(
        message = "`{Self}` is neither a tensor nor an `f64`",
        note = "a plain number is an `f64`, and takes the tensor's type: write `2.0` or `n as f64`"
    )]
    pub trait Operand {
        fn argument(&self) -> Argument<'_>;
    }

    impl Operand for f64 {
        fn argument(&self) -> Argument<'_> {
            Argument::Number(*self)
        }
    }

    impl Operand for Tensor {
        fn argument(&self) -> Argument<'_> {
            Argument::Tensor(self)
        }
    }

    impl<T: Operand> Operand for &T {
        fn argument(&self) -> Argument<'_> {
            T::argument(self)
        }
    }
}

impl<'a> Argument<'a> {
    pub(crate) fn of(operand: &'a impl Operand) -> Self {
        operand.argument()
    }

    fn tensor(self) -> Option<&'a Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }
}

/// The shape that NumPy's broadcasting gives two shapes.
pub(crate) fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from_slice(long);
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        let fits = *len == other || *len == 1 || other == 1;
        ensure!(fits, Shape, "shapes {a:?} and {b:?} do not broadcast together");
        *len = if *len == 1 { other } else { *len };
    }
    Ok(shape)
}

/// `broadcasting` for two arguments, which is then compiled here and not in each program.
#[track_caller]
pub(crate) fn broadcasting_pair(primitive: Primitive, a: Argument, b: Argument) -> Tensor {
    broadcasting(primitive, [a, b]).or_panic()
}

/// Applies an elementwise primitive, broadcasting its arguments. The last two have one type.
pub(crate) fn broadcasting<const N: usize>(
    primitive: Primitive,
    arguments: [Argument; N],
) -> Result<Tensor> {
    match aligned(arguments) {
        Ok(inputs) => apply(primitive, &inputs.each_ref()),
        Err(error) => Err(error.during(primitive)),
    }
}

fn aligned<const N: usize>(arguments: [Argument; N]) -> Result<[Tensor; N]> {
    let mut values = arguments[N - 2..].iter().filter_map(|argument| argument.tensor());
    let like = values.next().ok_or_else(|| {
        Error::new(ErrorKind::DType, "one of the two values must be a tensor, to give the type")
    })?;
    if let Some(other) = values.next() {
        let (a, b) = (like.spec(), other.spec());
        ensure!(a.dtype == b.dtype, DType, "cannot mix {a} with {b}; cast one");
    }
    let mut shape = Shape::from_slice(like.shape());
    for tensor in arguments.iter().filter_map(|argument| argument.tensor()) {
        if tensor.shape() != &shape[..] {
            shape = broadcast_shapes(&shape, tensor.shape())?;
        }
    }
    let mut inputs = [const { None }; N];
    for (input, argument) in inputs.iter_mut().zip(arguments) {
        *input = Some(match argument {
            Argument::Tensor(tensor) => tensor.try_broadcast_to(&shape)?,
            Argument::Number(value) => like.try_fill(&shape, value)?,
        });
    }
    Ok(inputs.map(|input| input.expect("each input was just set")))
}

/// A tensor of half precision and an operand, both in `f32`. A number is not rounded on the way.
#[track_caller]
pub(crate) fn widened_pair(operation: &str, x: &Tensor, other: &impl Operand) -> [Tensor; 2] {
    match Argument::of(other) {
        Argument::Number(_) => broadcast_pair(operation, &x.widened(), other),
        Argument::Tensor(_) => broadcast_pair(operation, x, other).map(|x| x.widened()),
    }
}

/// Two operands as tensors of one shape and type.
#[track_caller]
pub(crate) fn broadcast_pair(operation: &str, a: &impl Operand, b: &impl Operand) -> [Tensor; 2] {
    aligned([Argument::of(a), Argument::of(b)]).map_err(|error| error.during(operation)).or_panic()
}
