//! Factorisations and solves, which ONNX lacks. Each is a loop over the columns, on the whole batch at once.

use luxel_core::DType;
use luxel_core::internal::{FloatType, System, Triangle};

use super::elementwise::cast;
use super::reduce::{argmax, argsort};
use crate::onnx::export::sizes::Size;
use crate::onnx::export::writer::Value;

/// The axes of a batch of n × n matrices, and the indices along them.
struct Square<'w> {
    n: Size,
    row_axis: usize,
    column_axis: usize,
    rows: Value<'w>,
    columns: Value<'w>,
}

impl<'w> Square<'w> {
    fn of(a: Value<'w>) -> Self {
        let (row_axis, column_axis) = (a.rank() - 2, a.rank() - 1);
        let n = a.len(column_axis);
        let columns = a.writer.range(&n);
        Self { n, row_axis, column_axis, rows: columns.unsqueeze(1), columns }
    }

    fn row(&self, a: Value<'w>, k: Value<'w>) -> Value<'w> {
        a.take(self.row_axis, k.unsqueeze(0))
    }

    fn column(&self, a: Value<'w>, k: Value<'w>) -> Value<'w> {
        a.take(self.column_axis, k.unsqueeze(0))
    }

    /// Zeros where the mask is false.
    fn only(mask: Value<'w>, a: Value<'w>) -> Value<'w> {
        mask.select(a, a.writer.number(0.0, a.dtype()))
    }

    /// As a column.
    fn diagonal(&self, a: Value<'w>) -> Value<'w> {
        Self::only(self.rows.equal(self.columns), a).sum(self.column_axis)
    }

    /// Whether a matrix has a pivot that is not finite, or is lost in the rounding of the terms left of it.
    fn is_defective(&self, terms: Value<'w>) -> Value<'w> {
        let (pivots, epsilon) = (self.diagonal(terms), FloatType::expect(terms.dtype()).epsilon());
        let taken = Self::only(self.columns.less(self.rows), terms).sum(self.column_axis);
        let is_sound = pivots.greater(epsilon * taken) & pivots.less(f64::INFINITY);
        (!is_sound).reduce("ReduceMax", &[self.row_axis])
    }

    /// Solves with one triangle of `a`, and reads nothing else of it.
    fn substitute(&self, a: Value<'w>, b: Value<'w>, is_upper: bool, is_unit: bool) -> Value<'w> {
        let [x] = a.writer.repeat(&self.n, [b], |done, [x]| {
            let k = if is_upper { a.writer.size(&(&self.n - 1)) - done } else { done };
            let (column, rest) = (self.column(a, k), self.row(x, k));
            let solved = if is_unit { rest } else { rest / self.row(column, k) };
            let is_open = if is_upper { self.rows.less(k) } else { self.rows.greater(k) };
            [self.rows.equal(k).select(solved, is_open.select(x - column * solved, x))]
        });
        x
    }
}

/// A defective matrix gives NaN, and makes the run fail too if there is a reason to give.
fn refused<'w>(result: Value<'w>, is_defective: Value<'w>, why: Option<&str>) -> Value<'w> {
    let passes = why.map(|why| result.writer.fail_if(is_defective, why));
    passes.map_or(is_defective, |passes| is_defective & passes).select(f64::NAN, result)
}

/// With partial pivoting. The order of the rows lies below the factors.
pub fn lu(a: Value, is_checked: bool) -> Value {
    let square = Square::of(a);
    let Square { row_axis, rows, columns, .. } = square;
    let order = rows.expand(&a.shape_with(square.column_axis, 1));
    let [factors, order] = a.writer.repeat(&square.n, [a, order], |k, [a, order]| {
        let best = argmax(rows.less(k).select(-1.0, square.column(a, k).abs()), row_axis);
        let swapped = rows.equal(k).select(best, rows.equal(best).select(k, rows));
        let a = a.gather(row_axis, swapped.expand(&a.shape()));
        let (row, column) = (square.row(a, k), square.column(a, k));
        let factor = column / square.row(column, k);
        let reduced = columns.equal(k).select(factor, a - factor * row);
        [(rows.greater(k) & !columns.less(k)).select(reduced, a), order.gather(row_axis, swapped)]
    });
    let terms = rows.equal(columns).select(factors, factors * factors.transpose()).abs();
    let packed = a.writer.concat(&[factors, order.transpose().cast(a.dtype())], row_axis);
    refused(
        packed,
        square.is_defective(terms),
        is_checked.then_some("a matrix is singular or not finite"),
    )
}

pub fn cholesky(a: Value, is_checked: bool) -> Value {
    let square = Square::of(a);
    let Square { rows, columns, .. } = square;
    let [factor] = a.writer.repeat(&square.n, [0.5 * a + 0.5 * a.transpose()], |k, [a]| {
        let column = square.column(a, k);
        let column = column / square.row(column, k).sqrt();
        let reduced = columns.greater(k).select(a - column * column.transpose(), a);
        [columns.equal(k).select(column, reduced)]
    });
    let factor = Square::only(!rows.less(columns), factor);
    let why = is_checked.then_some("a matrix is not positive definite");
    refused(factor, square.is_defective(factor * factor), why)
}

/// The arguments are the primitive's: the matrix, the right sides, and the factors of a general matrix.
pub fn solve<'w>(arguments: &[Value<'w>], system: System, is_transposed: bool) -> Value<'w> {
    let (a, b, square) = (arguments[0], arguments[1], Square::of(arguments[0]));
    let substitute = |a: Value<'w>, b, triangle: Triangle| {
        let a = if is_transposed { a.transpose() } else { a };
        square.substitute(a, b, triangle.is_upper() != is_transposed, triangle.is_unit())
    };
    match system {
        System::Triangular(triangle) if triangle.is_unit() => substitute(a, b, triangle),
        System::Triangular(triangle) => {
            let is_singular =
                square.is_defective(Square::only(square.rows.equal(square.columns), a.abs()));
            refused(
                substitute(a, b, triangle),
                is_singular,
                Some("a triangle is singular or not finite"),
            )
        }
        System::General => {
            let axis = square.row_axis;
            let factors = arguments[2].narrow(axis, 0, &square.n);
            let order = cast(arguments[2].narrow(axis, &square.n, 1).transpose(), DType::I64);
            if is_transposed {
                let x = substitute(
                    factors,
                    substitute(factors, b, Triangle::Upper),
                    Triangle::UnitLower,
                );
                return x.gather(axis, argsort(order, axis, false).expand(&b.shape()));
            }
            let permuted = b.gather(axis, order.expand(&b.shape()));
            substitute(factors, substitute(factors, permuted, Triangle::UnitLower), Triangle::Upper)
        }
    }
}
