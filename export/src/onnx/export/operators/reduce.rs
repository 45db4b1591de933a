//! Reductions, running sums and sorts. ONNX does not say what they do with NaN, so these see to it themselves.

use luxel_core::DType;
use luxel_core::internal::{Primitive, Reduction};

use super::Translation;
use crate::onnx::export::graph::Op;
use crate::onnx::export::sizes::Size;
use crate::onnx::export::writer::Value;

/// The most terms that are added in `f32`.
const MAX_NARROW_SUM: i64 = 1024;

/// Takes a sum along these axes, in `f64` if it may be long. ONNX Runtime adds terms one after another, which
/// loses a percent of a million.
pub fn accurately<'w>(
    x: Value<'w>,
    axes: &[usize],
    sum: impl FnOnce(Value<'w>) -> Value<'w>,
) -> Value<'w> {
    let terms = axes.iter().fold(Size::ONE, |count, &axis| &count * x.len(axis));
    if x.dtype() != DType::F32 || terms.fixed().is_some_and(|terms| terms <= MAX_NARROW_SUM) {
        return sum(x);
    }
    sum(x.cast(DType::F64)).cast(DType::F32)
}

/// `x` may be a mask that stands for numbers of this type.
pub fn reduce<'w>(op: Reduction, x: Value<'w>, axes: &[usize], dtype: DType) -> Value<'w> {
    match op {
        Reduction::Sum if x.is_empty() => x.writer.number(0.0, dtype),
        // ONNX Runtime would add integers as floats.
        Reduction::Sum if dtype == DType::I64 => axes.iter().fold(x.cast(dtype), |x, &axis| {
            let zero = x.writer.zeros(dtype, &x.shape_with(axis, 1));
            cumsum(x.writer.concat(&[zero, x], axis), axis).narrow(axis, x.len(axis), 1)
        }),
        Reduction::Sum => accurately(x.cast(dtype), axes, |x| x.reduce("ReduceSum", axes)),
        Reduction::Max => extreme("ReduceMax", x, axes),
        Reduction::Min => extreme("ReduceMin", x, axes),
    }
}

/// A maximum or a minimum that passes NaN on.
pub fn extreme<'w>(operator: &str, x: Value<'w>, axes: &[usize]) -> Value<'w> {
    let y = x.reduce(operator, axes);
    if x.dtype().is_float() { x.is_nan().reduce("ReduceMax", axes).select(f64::NAN, y) } else { y }
}

pub fn argmax<'w>(x: Value<'w>, axis: usize) -> Value<'w> {
    let first_maximum = |x: Value<'w>| {
        let x = if x.dtype() == DType::Bool { x.cast(DType::U8) } else { x };
        x.writer.node("ArgMax", &[x]).int("axis", axis).gives(DType::I64, x.shape_with(axis, 1))
    };
    if !x.dtype().is_float() {
        return first_maximum(x);
    }
    x.is_nan().reduce("ReduceMax", &[axis]).select(first_maximum(x.is_nan()), first_maximum(x))
}

pub fn argsort<'w>(x: Value<'w>, axis: usize, is_descending: bool) -> Value<'w> {
    // `TopK` keeps equal elements in order.
    let order = |keys: Value<'w>| {
        let keys = if keys.dtype().is_float() { keys } else { keys.cast(DType::I64) };
        let node = x.writer.node("TopK", &[keys, x.writer.sizes(&[x.len(axis)])]);
        let results = vec![(keys.dtype(), x.shape()), (DType::I64, x.shape())];
        node.int("axis", axis).int("largest", is_descending).gives_all(results)[1]
    };
    if !x.dtype().is_float() {
        return order(x);
    }
    let by_number = order(x.is_nan().select(0.0, x));
    by_number.gather(axis, order(x.is_nan().gather(axis, by_number)))
}

/// ONNX does not say where its `TopK` puts NaN, so this takes the first indices of a sort.
pub fn top_k<'w>(x: Value<'w>, axis: usize, count: &Size) -> Value<'w> {
    argsort(x, axis, true).narrow(axis, 0_usize, count.clone())
}

pub fn cumsum(x: Value, axis: usize) -> Value {
    accurately(x, &[axis], |x| x.writer.node("CumSum", &[x, x.writer.size(&axis.into())]).alike())
}

impl<'w> Translation<'w, '_> {
    /// The quotient of two nodes, if it is a sum over the number of its terms.
    pub(super) fn mean(&self, sum: usize, divisor: usize) -> Option<Value<'w>> {
        let source = self.sole_source(sum)?;
        let (Op::Primitive(Primitive::Reduce { op: Reduction::Sum, axes }, _), Op::Fill(divisors)) =
            (&source.op, &self.graph.nodes[divisor].op)
        else {
            return None;
        };
        let x = self.whole(source.arguments[0]);
        let count = axes.iter().fold(Size::ONE, |count, &axis| &count * x.len(axis));
        let mut divisors = divisors.iter().enumerate();
        // The mean of nothing is NaN, where ONNX Runtime's is 0.
        let is_never_empty = axes.iter().all(|&axis| self.writer.is_never_zero(&x.len(axis)));
        (is_never_empty && divisors.all(|(probe, &divisor)| divisor == count.at(probe) as f64))
            .then(|| {
                accurately(x, axes, |x| x.reduce("ReduceMean", axes))
                    .reshape(&self.graph.nodes[sum].shape)
            })
    }
}
