//! What a primitive does along one axis of one input: the basis for knowing that samples do not
//! interact.

use luxel_lib_kernels::internal::{Primitive, Reduction, Span};

/// Where the indices along an input's axis end up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum AxisFlow {
    /// Index i reaches only index i of this axis of the result.
    To(usize),
    /// The result is a sum of one term for each index.
    Summed,
    Mixed,
}

/// Follows `axis` of `shapes[input]`. With a `period`, indices count only modulo that, so that
/// whole periods may be cut out or joined. A reshape mixes every axis.
#[doc(hidden)]
pub fn follow_axis(
    primitive: &Primitive,
    shapes: &[&[usize]],
    input: usize,
    axis: usize,
    period: Option<usize>,
) -> AxisFlow {
    use AxisFlow::{Mixed, Summed, To};
    use Primitive as P;
    let rank = shapes[input].len();
    let unless = |is_mixed: bool| if is_mixed { Mixed } else { To(axis) };
    let is_aligned = |len: usize| period.is_some_and(|period| len.is_multiple_of(period));
    let keeps = |span: Span, len: usize| {
        span == Span::whole(len)
            || (span.step == 1 && is_aligned(span.start) && is_aligned(span.len) && is_aligned(len))
    };
    match *primitive {
        P::Unary(_) | P::Binary(_) | P::Compare(_) | P::Select | P::Cast(_) => To(axis),
        P::Reduce { op: Reduction::Sum, ref axes } if axes.contains(&axis) => Summed,
        P::Reduce { ref axes, .. } | P::Flip(ref axes) => unless(axes.contains(&axis)),
        P::ArgMax { axis: along }
        | P::ArgSort { axis: along, .. }
        | P::TopK { axis: along, .. }
        | P::CumSum { axis: along } => unless(axis == along),
        P::Reshape(_) => Mixed,
        P::Broadcast(ref shape) => To(axis + shape.len() - rank),
        P::Permute(ref axes) => axes.iter().position(|&from| from == axis).map_or(Mixed, To),
        P::Slice(ref region) => unless(!keeps(region[axis], shapes[0][axis])),
        P::Assemble { ref shape, ref regions } => unless(!keeps(regions[input][axis], shape[axis])),
        P::Concat { axis: along } => {
            unless(axis == along && !shapes.iter().all(|shape| is_aligned(shape[axis])))
        }
        P::Gather { axis: along, .. } => unless(axis == along && input == 0),
        P::ScatterAdd { axis: along, .. } => {
            if axis == along {
                Summed
            } else {
                To(axis)
            }
        }
        P::Scatter { axis: along } => unless(axis == along),
        P::MatMul { transposed } if axis + 2 >= rank => {
            let is_free = (axis + 2 - rank == input) != transposed[input];
            if is_free { To(rank - 2 + input) } else { Summed }
        }
        P::MatMul { .. } => To(axis),
        P::Conv(_) | P::ConvInputGradient { .. } => unless(input != 0 || axis != 0),
        P::ConvWeightGradient(_) => {
            if axis == 0 {
                Summed
            } else {
                Mixed
            }
        }
        P::MaxPoolIndex(_) | P::SumPool(_) | P::SumUnpool { .. } => unless(axis >= 2),
        P::Lu { .. } | P::Cholesky { .. } | P::Decompose(_) => unless(axis + 2 >= rank),
        // Each column of the right side is a problem of its own.
        P::Solve { .. } => unless(axis + 2 == rank || (axis + 1 == rank && input != 1)),
        P::Fft(transform) => unless(axis + transform.input_axes() >= rank),
        P::Random { .. } => unless(axis + 1 == rank),
    }
}
