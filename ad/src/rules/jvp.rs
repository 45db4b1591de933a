//! The forward derivative of each primitive. A tangent of `None` is zero.
//!
//! A rule may do anything with the primal values, but must use the tangents only in operations
//! that `transpose` knows to be linear.

use std::f64::consts::FRAC_2_SQRT_PI;
use std::sync::OnceLock;

use luxel_core::internal::{
    Binary, Op, Operation, Pointwise, Primitive, Reduction, Results, TensorInternals, Unary, apply,
};
use luxel_core::{Result, Tensor, keep};

use super::{call, decompose, linalg};
use crate::jvp;

type Tangent = Option<Tensor>;

/// The tangents of an operation's results, from those of its inputs.
pub fn tangents(operation: Operation, dx: &[Tangent]) -> Result<Results<Tangent>> {
    let Operation { op, inputs: x, results: y } = operation;
    if dx.iter().all(Option::is_none) {
        return Ok(y.iter().map(|_| None).collect());
    }
    let dy = match op {
        Op::Placeholder | Op::StopGradient => None,
        Op::Identity => dx[0].clone(),
        Op::Primitive(primitive) => of_primitive(primitive, x, &y[0], dx)?,
        Op::Pointwise(function) => {
            let slope =
                function.derivative(|x| Ok(jvp(|x| function.expand(x), x, &x.ones_like())?.1))?;
            let slope = apply(Op::Pointwise(slope), &[&x[0]])?;
            dx[0].as_ref().map(|dx| dx * slope)
        }
        Op::Call(function) => return Ok(call::tangents(function, x, y, dx)?.into()),
    };
    Ok([dy].into())
}

fn of_primitive(
    primitive: &Primitive,
    x: &[Tensor],
    y: &Tensor,
    dx: &[Tangent],
) -> Result<Tangent> {
    use Primitive as P;
    // The primitive is linear in this input, whatever the others are.
    let linear_in = |input: usize| {
        let with = |dx| {
            let mut inputs: Vec<_> = x.iter().collect();
            inputs[input] = dx;
            apply(primitive.clone(), &inputs)
        };
        dx[input].as_ref().map(with).transpose()
    };
    let or_zero = |input: usize| dx[input].clone().unwrap_or_else(|| x[input].zeros_like());
    Ok(match *primitive {
        // These slopes divide by squares, which overflow `f16` from 256.
        P::Unary(Unary::Atan) | P::Binary(Binary::Atan2) if y.dtype().is_half() => {
            let x: Vec<_> = x.iter().map(Tensor::widened).collect();
            let dx: Vec<_> = dx.iter().map(|dx| dx.as_ref().map(Tensor::widened)).collect();
            of_primitive(primitive, &x, &y.widened(), &dx)?.map(|dy| dy.cast(y.dtype()))
        }
        P::Unary(op) => of_unary(op, &x[0], y, &or_zero(0))?,
        P::Binary(op) => of_binary(op, [&x[0], &x[1]], y, [dx[0].as_ref(), dx[1].as_ref()]),
        P::Select => Some(x[0].select(or_zero(1), or_zero(2))),
        P::Cast(dtype) if dtype.is_float() => linear_in(0)?,
        P::Cast(_) | P::Compare(_) | P::Random { .. } => None,
        P::ArgMax { .. } | P::ArgSort { .. } | P::TopK { .. } | P::MaxPoolIndex(_) => None,

        P::Reduce { op: Reduction::Sum, .. } | P::CumSum { .. } => linear_in(0)?,
        P::Reduce { op: Reduction::Max | Reduction::Min, ref axes } => {
            let is_extreme = x[0].equal(y);
            let ties = is_extreme.cast(y.dtype().widened()).sum(keep(&axes[..]));
            let total = is_extreme.select(or_zero(0), 0.0).widened().sum(keep(&axes[..]));
            Some((total / ties).cast(y.dtype()))
        }

        P::Reshape(_) | P::Broadcast(_) | P::Permute(_) | P::Flip(_) | P::Slice(_) => linear_in(0)?,
        P::Gather { .. } | P::ScatterAdd { .. } | P::SumPool(_) | P::SumUnpool { .. } => {
            linear_in(0)?
        }
        P::Scatter { .. } => Some(apply(primitive.clone(), &[&or_zero(0), &or_zero(1), &x[2]])?),
        P::Assemble { .. } | P::Concat { .. } => {
            let parts: Vec<_> = (0..x.len()).map(or_zero).collect();
            Some(apply(primitive.clone(), &parts.iter().collect::<Vec<_>>())?)
        }
        P::MatMul { .. } | P::Conv(_) | P::ConvInputGradient { .. } | P::ConvWeightGradient(_) => {
            sum(linear_in(0)?, linear_in(1)?)
        }

        P::Decompose(kind) => Some(decompose::tangent(kind, y, &or_zero(0))?),
        P::Lu { .. } => Some(linalg::lu_tangent(y, &or_zero(0))?),
        P::Cholesky { is_checked } => Some(linalg::cholesky_tangent(y, &or_zero(0), is_checked)?),
        // The factors only stand for the matrix, whose own tangent says all.
        P::Solve { system, transposed } => {
            let moved = dx[0].as_ref().map(|da| linalg::product(da, system, transposed, y));
            let side = difference(dx[1].clone(), moved.transpose()?);
            side.map(|side| linalg::solve_again(x, &side, system, transposed)).transpose()?
        }
        P::Fft(_) => linear_in(0)?,
    })
}

/// A slope that is a function of its operation's result.
struct Slope {
    slope: fn(&Tensor) -> Tensor,
    fused: OnceLock<Op>,
}

impl Slope {
    const fn new(slope: fn(&Tensor) -> Tensor) -> Self {
        Self { slope, fused: OnceLock::new() }
    }

    /// Plain values take one fused pass. Traced ones take the separate operations, which higher
    /// derivatives then share.
    fn at(&self, y: &Tensor) -> Result<Tensor> {
        let Self { slope, fused } = self;
        if y.is_traced() {
            return Ok(slope(y));
        }
        let trace = || Pointwise::trace(|y| Ok(slope(y))).expect("it is elementwise");
        apply(fused.get_or_init(|| Op::Pointwise(trace())).clone(), &[y])
    }
}

fn of_unary(op: Unary, x: &Tensor, y: &Tensor, dx: &Tensor) -> Result<Tangent> {
    static TANH_SLOPE: Slope = Slope::new(|y| 1.0 - y.square());
    static SIGMOID_SLOPE: Slope = Slope::new(|y| y * (1.0 - y));
    Ok(Some(match op {
        Unary::Sign | Unary::Floor | Unary::Ceil | Unary::Round => return Ok(None),
        Unary::Neg => -dx,
        Unary::Abs => dx * x.sign(),
        Unary::Square => dx * (2.0 * x),
        Unary::Relu => y.less_equal(0.0).select(0.0, dx),
        Unary::Sqrt => dx / (2.0 * y),
        Unary::Exp => dx * y,
        Unary::Expm1 => dx * x.exp(),
        Unary::Log => dx / x,
        Unary::Log1p => dx / (1.0 + x),
        Unary::Tanh => dx * TANH_SLOPE.at(y)?,
        Unary::Sigmoid => dx * SIGMOID_SLOPE.at(y)?,
        Unary::Erf => dx * (FRAC_2_SQRT_PI * (-x.square()).exp()),
        Unary::Sin => dx * x.cos(),
        Unary::Cos => dx * -x.sin(),
        Unary::Asin => dx / ((1.0 - x) * (1.0 + x)).sqrt(),
        Unary::Acos => dx / -((1.0 - x) * (1.0 + x)).sqrt(),
        Unary::Atan => dx / (1.0 + x.square()),
        Unary::Sinh => dx * x.cosh(),
        Unary::Cosh => dx * x.sinh(),
        Unary::Asinh => dx / y.cosh(),
        Unary::Acosh => dx / ((x - 1.0).sqrt() * (x + 1.0).sqrt()),
        Unary::RoundToF16 | Unary::RoundToBf16 => dx.clone(),
        Unary::Atanh => dx / ((1.0 - x) * (1.0 + x)),
    }))
}

fn of_binary(
    op: Binary,
    [a, b]: [&Tensor; 2],
    y: &Tensor,
    [da, db]: [Option<&Tensor>; 2],
) -> Tangent {
    // The derivative goes to the winner, or half to each in a tie.
    let to_winner = |a_wins: Tensor| {
        let [da, db] = [da, db].map(|d| d.cloned().unwrap_or_else(|| y.zeros_like()));
        Some(a.equal(b).select(0.5 * (&da + &db), a_wins.select(&da, &db)))
    };
    match op {
        Binary::Add => sum(da.cloned(), db.cloned()),
        Binary::Sub => difference(da.cloned(), db.cloned()),
        Binary::Mul => sum(da.map(|da| da * b), db.map(|db| a * db)),
        Binary::Div => difference(da.cloned(), db.map(|db| y * db)).map(|d| d / b),
        Binary::Pow => {
            // The limits at a = 0, where the formulas would give 0 × ∞.
            let in_a =
                da.map(|da| da * (b * a.pow((a.equal(0.0) & b.equal(0.0)).select(1.0, b - 1.0))));
            let in_b = db.map(|db| db * (y * a.equal(0.0).select(1.0, a).log()));
            sum(in_a, in_b)
        }
        Binary::Atan2 => difference(da.map(|da| da * b), db.map(|db| a * db))
            .map(|d| d / (a.square() + b.square())),
        Binary::Maximum => to_winner(a.greater(b)),
        Binary::Minimum => to_winner(a.less(b)),
    }
}

fn sum(a: Tangent, b: Tangent) -> Tangent {
    match (a, b) {
        (Some(a), Some(b)) => Some(a + b),
        (a, b) => a.or(b),
    }
}

fn difference(a: Tangent, b: Tangent) -> Tangent {
    match (a, b) {
        (Some(a), Some(b)) => Some(a - b),
        (a, b) => a.or_else(|| Some(-b?)),
    }
}
