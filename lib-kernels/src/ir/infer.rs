//! Checks a primitive's arguments and gives its result's shape and type, without any data.

use crate::error::{Result, ensure};
use crate::ir::device::Device;
use crate::ir::dtype::DType;
use crate::ir::layout::{Shape, Span};
use crate::ir::linalg::{System, factors_shape, solution_shape, square_size};
use crate::ir::ops::{Binary, Reduction};
use crate::ir::primitive::{ConvOptions, Distribution, Primitive};
use crate::ir::spec::{Spec, SpecRef, checked_len};
use crate::wording::counted;

#[doc(hidden)]
impl Primitive {
    /// The result's shape, type and device, or an error that names the operation.
    pub fn infer(&self, inputs: &[SpecRef]) -> Result<Spec> {
        let infer = || {
            let expected = self.arity().unwrap_or(inputs.len().max(1));
            ensure!(inputs.len() == expected, Shape, "got {} arguments", inputs.len());
            let device = common_device(inputs)?;
            let (dtype, shape) = (self.result_dtype(inputs)?, self.result_shape(inputs)?);
            checked_len(&shape)?;
            Ok(Spec { shape, dtype, device })
        };
        infer().map_err(|error: crate::Error| error.during(self))
    }

    /// The number of inputs, or `None` for any number but zero.
    fn arity(&self) -> Option<usize> {
        use Primitive::*;
        match self {
            Unary(_) | Cast(_) | Reduce { .. } | ArgMax { .. } | Random { .. } => Some(1),
            Reshape(_) | Broadcast(_) | Permute(_) | Flip(_) | Slice(_) => Some(1),
            ArgSort { .. } | TopK { .. } | CumSum { .. } => Some(1),
            MaxPoolIndex(_) | SumPool(_) | SumUnpool { .. } => Some(1),
            Binary(_) | Compare(_) | Gather { .. } | ScatterAdd { .. } | MatMul { .. } => Some(2),
            Conv(_) | ConvInputGradient { .. } | ConvWeightGradient(_) => Some(2),
            Lu { .. } | Cholesky { .. } | Decompose(_) | Fft(_) => Some(1),
            Solve { system, .. } => Some(2 + usize::from(*system == System::General)),
            Select | Scatter { .. } => Some(3),
            Assemble { regions, .. } => Some(regions.len().max(1)),
            Concat { .. } => None,
        }
    }

    fn result_dtype(&self, inputs: &[SpecRef]) -> Result<DType> {
        use Primitive as P;
        match self {
            P::Unary(op) if op.takes_integers() => numbers(inputs),
            P::Binary(Binary::Add | Binary::Sub | Binary::Mul) => numbers(inputs),
            P::Reduce { op: Reduction::Sum, .. } | P::CumSum { .. } => {
                // A sum of bytes would wrap almost at once.
                let x = inputs[0];
                let is_wide = x.dtype.is_float() || x.dtype == DType::I64;
                ensure!(is_wide, DType, "needs floats or i64, got {x}; cast it first");
                Ok(x.dtype)
            }
            P::Unary(_) | P::Binary(Binary::Div | Binary::Pow | Binary::Atan2) => floats(inputs),
            P::MatMul { .. } | P::SumPool(_) | P::SumUnpool { .. } => floats(inputs),
            P::Conv(_) | P::ConvInputGradient { .. } | P::ConvWeightGradient(_) => floats(inputs),
            P::Fft(_) => floats(inputs),
            P::Lu { .. } | P::Cholesky { .. } | P::Decompose(_) | P::Solve { .. } => {
                // Half precision cannot hold the numbers of an LU's rows, or run these derivatives.
                let x = inputs[0];
                ensure!(!x.dtype.is_half(), DType, "needs f32 or f64, got {x}; cast it first");
                floats(inputs)
            }
            P::Binary(Binary::Maximum | Binary::Minimum) | P::Reduce { .. } => common_dtype(inputs),
            P::Reshape(_) | P::Broadcast(_) | P::Permute(_) | P::Flip(_) => common_dtype(inputs),
            P::Slice(_) | P::Assemble { .. } | P::Concat { .. } => common_dtype(inputs),
            P::Compare(_) => common_dtype(inputs).and(Ok(DType::Bool)),
            P::Select => role(inputs[0], "mask", DType::Bool).and(common_dtype(&inputs[1..])),
            P::Cast(dtype) => Ok(*dtype),
            P::ArgMax { .. } | P::ArgSort { .. } | P::TopK { .. } => Ok(DType::I64),
            P::MaxPoolIndex(_) => floats(inputs).and(Ok(DType::I64)),
            P::Gather { .. } => role(inputs[1], "index", DType::I64).and(Ok(inputs[0].dtype)),
            P::ScatterAdd { .. } => role(inputs[1], "index", DType::I64).and(numbers(&inputs[..1])),
            P::Scatter { .. } => {
                role(inputs[2], "index", DType::I64).and(common_dtype(&inputs[..2]))
            }
            P::Random { dtype, distribution, .. } => {
                let fits = match distribution {
                    Distribution::Uniform => dtype.is_float() || *dtype == DType::I64,
                    Distribution::Normal => dtype.is_float(),
                    Distribution::Bernoulli(_) => *dtype == DType::Bool,
                };
                ensure!(fits && !dtype.is_half(), DType, "cannot draw {dtype}");
                role(inputs[0], "key", DType::I64).and(Ok(*dtype))
            }
        }
    }

    fn result_shape(&self, inputs: &[SpecRef]) -> Result<Shape> {
        let x = inputs[0].shape;
        match self {
            Self::Unary(_) | Self::Binary(_) | Self::Compare(_) | Self::Select | Self::Cast(_) => {
                common_shape(inputs)
            }
            Self::Reduce { op, axes } => reduced(x, axes, *op == Reduction::Sum),
            Self::ArgMax { axis } => reduced(x, &[*axis], false),
            Self::ArgSort { axis, .. } | Self::CumSum { axis } => {
                distinct_axes(x, &[*axis]).and(Ok(x.into()))
            }
            &Self::TopK { axis, count } => {
                distinct_axes(x, &[axis])?;
                ensure!(
                    count <= x[axis],
                    Shape,
                    "axis {axis} of shape {x:?} has fewer than {}",
                    counted(count, "element")
                );
                Ok(with_len(x, axis, count))
            }
            Self::Reshape(shape) => {
                let fits = checked_len(shape)? == x.iter().product::<usize>();
                ensure!(fits, Shape, "cannot reshape {x:?} to {shape:?}");
                Ok(shape.clone())
            }
            Self::Broadcast(shape) => {
                let mut pairs = x.iter().rev().zip(shape.iter().rev());
                let fits =
                    x.len() <= shape.len() && pairs.all(|(from, to)| from == to || *from == 1);
                ensure!(fits, Shape, "cannot broadcast {x:?} to {shape:?}");
                Ok(shape.clone())
            }
            Self::Permute(axes) => {
                ensure!(axes.len() == x.len(), Shape, "{axes:?} does not order the axes of {x:?}");
                distinct_axes(x, axes)?;
                Ok(axes.iter().map(|&axis| x[axis]).collect())
            }
            Self::Flip(axes) => distinct_axes(x, axes).and(Ok(x.into())),
            Self::Slice(region) => region_shape(x, region),
            Self::Assemble { shape, regions } => {
                ensure!(!regions.is_empty(), Shape, "needs at least one region");
                for (region, input) in regions.iter().zip(inputs) {
                    let expected = region_shape(shape, region)?;
                    ensure!(*expected == *input.shape, Shape, "{input} does not fill {expected:?}");
                }
                Ok(shape.clone())
            }
            Self::Concat { axis } => {
                let mut total = 0_usize;
                for input in inputs {
                    equal_off_axis(x, input.shape, *axis)?;
                    total = total.saturating_add(input.shape[*axis]);
                }
                Ok(with_len(x, *axis, total))
            }
            Self::Gather { axis, .. } => {
                equal_off_axis(x, inputs[1].shape, *axis).and(Ok(inputs[1].shape.into()))
            }
            Self::ScatterAdd { axis, len, .. } => {
                distinct_axes(&common_shape(inputs)?, &[*axis])?;
                Ok(with_len(x, *axis, *len))
            }
            Self::Scatter { axis } => {
                equal_off_axis(x, &common_shape(&inputs[1..])?, *axis).and(Ok(x.into()))
            }
            Self::MatMul { transposed } => product_shape(x, inputs[1].shape, *transposed),
            Self::Conv(options) => options.output_shape(x, inputs[1].shape),
            Self::ConvInputGradient { options, space } => {
                let weight = inputs[1].shape;
                let channels = weight.get(1).map_or(0, |len| len.saturating_mul(options.groups));
                let input = joined(&[x.first().copied().unwrap_or(0), channels], space);
                expect_cotangent(x, &options.output_shape(&input, weight)?).and(Ok(input))
            }
            Self::ConvWeightGradient(options) => {
                let dy = inputs[1].shape;
                let [inward, outward] = [x, dy].map(|shape| shape.get(1).copied().unwrap_or(0));
                let per_group = inward / options.groups.max(1);
                let weight = joined(&[outward, per_group], &options.window.kernel());
                expect_cotangent(dy, &options.output_shape(x, &weight)?).and(Ok(weight))
            }
            Self::MaxPoolIndex(window) | Self::SumPool(window) => window.pooled_shape(x),
            Self::SumUnpool { window, space } => {
                let input = joined(x.get(..2).unwrap_or_default(), space);
                expect_cotangent(x, &window.pooled_shape(&input)?).and(Ok(input))
            }
            Self::Decompose(kind) => kind.output_shape(x),
            Self::Lu { .. } => factors_shape(x),
            Self::Cholesky { .. } => square_size(x).and(Ok(x.into())),
            Self::Solve { .. } => solution_shape(inputs),
            Self::Fft(transform) => transform.output_shape(x),
            Self::Random { shape, .. } => {
                ensure!(x.last() == Some(&2), Shape, "a key has shape [.., 2], got {x:?}");
                Ok(joined(&x[..x.len() - 1], shape))
            }
        }
    }
}

impl ConvOptions {
    fn output_shape(&self, x: &[usize], weight: &[usize]) -> Result<Shape> {
        let (groups, kernel) = (self.groups, self.window.kernel());
        ensure!(
            weight.get(2..) == Some(&kernel),
            Shape,
            "a kernel of shape {kernel:?} needs a weight [out, in, ..kernel], got {weight:?}"
        );
        ensure!(
            groups > 0 && weight[0].is_multiple_of(groups),
            Config,
            "{groups} groups do not divide {} output channels",
            weight[0]
        );
        let mut shape = self.window.output_shape(x)?;
        let channels = weight[1].saturating_mul(groups);
        ensure!(
            x[1] == channels,
            Shape,
            "expected {} on axis 1 for a weight of shape {weight:?}, got shape {x:?}",
            counted(channels, "channel")
        );
        shape[1] = weight[0];
        Ok(shape)
    }
}

pub fn common_device(inputs: &[SpecRef]) -> Result<Device> {
    let first = inputs[0].device;
    for other in inputs.iter().map(|input| input.device) {
        ensure!(other == first, Device, "arguments are on both {first} and {other}");
    }
    Ok(first)
}

fn common_dtype(inputs: &[SpecRef]) -> Result<DType> {
    let first = inputs[0];
    for other in inputs {
        ensure!(other.dtype == first.dtype, DType, "cannot mix {first} with {other}; cast one");
    }
    Ok(first.dtype)
}

pub fn floats(inputs: &[SpecRef]) -> Result<DType> {
    let dtype = common_dtype(inputs)?;
    ensure!(dtype.is_float(), DType, "needs floats, got {}; cast it first", inputs[0]);
    Ok(dtype)
}

fn numbers(inputs: &[SpecRef]) -> Result<DType> {
    let dtype = common_dtype(inputs)?;
    ensure!(dtype != DType::Bool, DType, "needs numbers, got {}; cast it first", inputs[0]);
    Ok(dtype)
}

fn role(input: SpecRef, name: &str, dtype: DType) -> Result<()> {
    ensure!(input.dtype == dtype, DType, "the {name} must be {dtype}, got {input}");
    Ok(())
}

pub fn common_shape(inputs: &[SpecRef]) -> Result<Shape> {
    let first = inputs[0].shape;
    for other in inputs.iter().map(|input| input.shape) {
        ensure!(other == first, Shape, "shapes {first:?} and {other:?} differ");
    }
    Ok(Shape::from_slice(first))
}

/// The length of an axis, if the shape has it.
#[doc(hidden)]
pub fn axis_len(shape: &[usize], axis: usize) -> Result<usize> {
    // The compiler answers a negative axis by suggesting `usize::MAX`.
    let from_end = axis.wrapping_neg();
    ensure!(
        !(1..=shape.len()).contains(&from_end),
        Shape,
        "axes count from 0 and are never negative; for -{from_end}, write `x.rank() - {from_end}`"
    );
    ensure!(axis < shape.len(), Shape, "shape {shape:?} has no axis {axis}");
    Ok(shape[axis])
}

pub fn distinct_axes(shape: &[usize], axes: &[usize]) -> Result<()> {
    for (i, axis) in axes.iter().enumerate() {
        axis_len(shape, *axis)?;
        ensure!(!axes[..i].contains(axis), Shape, "axis {axis} is repeated in {axes:?}");
    }
    Ok(())
}

fn equal_off_axis(a: &[usize], b: &[usize], axis: usize) -> Result<()> {
    distinct_axes(a, &[axis])?;
    let equal = a.len() == b.len() && (0..a.len()).all(|i| i == axis || a[i] == b[i]);
    ensure!(equal, Shape, "shapes {a:?} and {b:?} may differ only along axis {axis}");
    Ok(())
}

fn expect_cotangent(given: &[usize], output: &[usize]) -> Result<()> {
    ensure!(given == output, Shape, "expected a gradient of shape {output:?}, got {given:?}");
    Ok(())
}

fn reduced(x: &[usize], axes: &[usize], takes_empty: bool) -> Result<Shape> {
    distinct_axes(x, axes)?;
    let mut shape = Shape::from_slice(x);
    for &axis in axes {
        ensure!(takes_empty || x[axis] > 0, Shape, "axis {axis} of shape {x:?} is empty");
        shape[axis] = 1;
    }
    Ok(shape)
}

fn region_shape(x: &[usize], region: &[Span]) -> Result<Shape> {
    ensure!(region.len() == x.len(), Shape, "{} ranges do not fit shape {x:?}", region.len());
    for (axis, (span, &len)) in region.iter().zip(x).enumerate() {
        ensure!(span.fits(len), Shape, "{span:?} does not fit axis {axis} of shape {x:?}");
    }
    Ok(region.iter().map(|span| span.len).collect())
}

fn product_shape(a: &[usize], b: &[usize], transposed: [bool; 2]) -> Result<Shape> {
    let batch = a.len().saturating_sub(2);
    let are_batches = a.len() >= 2 && a.len() == b.len() && a[..batch] == b[..batch];
    ensure!(are_batches, Shape, "{a:?} and {b:?} are not equal batches of matrices");
    let [a_flip, b_flip] = transposed.map(usize::from);
    let (m, a_inner) = (a[batch + a_flip], a[batch + 1 - a_flip]);
    let (b_inner, n) = (b[batch + b_flip], b[batch + 1 - b_flip]);
    ensure!(
        a_inner == b_inner,
        Shape,
        "cannot multiply {a:?} by {b:?}: the inner lengths are {a_inner} and {b_inner}"
    );
    Ok(joined(&a[..batch], &[m, n]))
}

fn joined(first: &[usize], rest: &[usize]) -> Shape {
    first.iter().chain(rest).copied().collect()
}

fn with_len(shape: &[usize], axis: usize, len: usize) -> Shape {
    let mut shape = Shape::from_slice(shape);
    shape[axis] = len;
    shape
}
