//! Substitution in a triangular matrix, or in both factors of a general one.

use faer::linalg::triangular_solve as library;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef, Par};

use super::blocked::{for_each_block, subtract_product};
use super::{MAX_SMALL, Number, check_pivot, for_each_matrix, subtract};
use crate::cpu::copy::RowMajor;
use crate::error::Result;
use crate::ir::layout::Shape;
use crate::ir::linalg::{Defect, System, Triangle};
use crate::memory::buffer::Buffer;
use crate::memory::storage::View;

/// A larger triangle is cut until its parts have at most this many rows.
const LEAF_ROWS: usize = 8;

/// `a` is the triangular matrix, or the factors of the general one.
pub fn solve<T: Number>(
    a: View<T>,
    b: View<T>,
    system: System,
    transposed: bool,
) -> Result<Buffer<T>> {
    let (batch, sides) = b.shape().split_at(b.shape().len() - 2);
    let (n, columns, rows) = (sides[0], sides[1], a.shape()[batch.len()]);
    // A transposed triangle is read where it lies, as the other triangle of the transposed system.
    let mut axes: Shape = (0..a.shape().len()).collect();
    axes.swap(batch.len(), batch.len() + 1);
    let swapped = View { layout: &a.layout.permuted(&axes), ..a };
    let (a, system, transposed) = match system {
        System::Triangular(triangle) if a.as_slice().is_none() && swapped.as_slice().is_some() => {
            (swapped, System::Triangular(triangle.transposed()), !transposed)
        }
        _ => (a, system, transposed),
    };
    let (a, b) = (RowMajor::new(a)?, RowMajor::new(b)?);
    for_each_matrix(batch, n, n * columns, |at, x| {
        let (a, order) = a[at * rows * n..][..rows * n].split_at(n * n);
        let b = &b[at * x.len()..][..x.len()];
        let substitute = |triangle, x: &mut [T]| substitute(a, n, triangle, transposed, x);
        let places = order.iter().map(|&row| row.to_f64() as usize * columns);
        match system {
            System::Triangular(triangle) => {
                if !triangle.is_unit() {
                    let mut diagonal = a.iter().step_by(n + 1);
                    diagonal.try_for_each(|x| check_pivot(x.abs(), T::ZERO, Defect::Singular))?;
                }
                x.copy_from_slice(b);
                substitute(triangle, x);
            }
            System::General if transposed => {
                let mut permuted = smallvec::SmallVec::<[T; 2 * MAX_SMALL]>::from_slice(b);
                substitute(Triangle::Upper, &mut permuted);
                substitute(Triangle::UnitLower, &mut permuted);
                for (row, place) in permuted.chunks_exact(columns).zip(places) {
                    x[place..][..columns].copy_from_slice(row);
                }
            }
            System::General => {
                for (row, place) in x.chunks_exact_mut(columns).zip(places) {
                    row.copy_from_slice(&b[place..][..columns]);
                }
                substitute(Triangle::UnitLower, x);
                substitute(Triangle::Upper, x);
            }
        }
        Ok(())
    })
}

/// Replaces the right sides `x` with the solutions.
fn substitute<T: Number>(a: &[T], n: usize, triangle: Triangle, transposed: bool, x: &mut [T]) {
    let (a, columns) = (MatRef::from_row_major_slice(a, n, n), x.len() / n);
    let (a, triangle) =
        if transposed { (a.transpose(), triangle.transposed()) } else { (a, triangle) };
    let x = MatMut::from_row_major_slice_mut(x, n, columns);
    if n <= MAX_SMALL {
        return by_rows(a, triangle, x);
    }
    for_each_block(x, |_, x| match triangle {
        Triangle::UnitLower => library::solve_unit_lower_triangular_in_place(a, x, Par::Seq),
        Triangle::UnitUpper => library::solve_unit_upper_triangular_in_place(a, x, Par::Seq),
        Triangle::Lower | Triangle::Upper => by_halves(a, triangle, x),
    });
}

/// faer would divide a row's entries by its pivot first, which can overflow or underflow where no
/// step of a substitution does.
fn by_halves<T: Number>(a: MatRef<T>, triangle: Triangle, x: MatMut<T>) {
    if a.nrows() <= LEAF_ROWS {
        return by_rows(a, triangle, x);
    }
    let half = (a.nrows() / 2).next_multiple_of(LEAF_ROWS);
    let (top_left, top_right, bottom_left, bottom_right) = a.split_at(half, half);
    let (top, bottom) = x.split_at_row_mut(half);
    let ([first, coupling, second], [mut solved, mut rest]) = if triangle.is_upper() {
        ([bottom_right, top_right, top_left], [bottom, top])
    } else {
        ([top_left, bottom_left, bottom_right], [top, bottom])
    };
    by_halves(first, triangle, solved.rb_mut());
    subtract_product(rest.rb_mut(), coupling, solved.rb());
    by_halves(second, triangle, rest);
}

#[inline(always)]
fn by_rows<T: Number>(a: MatRef<T>, triangle: Triangle, x: MatMut<T>) {
    let (n, is_upper) = (a.nrows(), triangle.is_upper());
    let mut x = x.try_as_row_major_mut().expect("the right sides are row-major");
    for i in (0..n).map(|step| if is_upper { n - 1 - step } else { step }) {
        let (above, rest) = x.rb_mut().split_at_row_mut(i);
        let (row, below) = rest.split_at_row_mut(1);
        let (row, (solved, first)) =
            (row.row_mut(0).as_slice_mut(), if is_upper { (below, i + 1) } else { (above, 0) });
        for (j, other) in (first..).zip(solved.rb().row_iter()) {
            subtract(row, a[(i, j)], other.as_slice());
        }
        if !triangle.is_unit() {
            let pivot = a[(i, i)];
            row.iter_mut().for_each(|x| *x /= pivot);
        }
    }
}
