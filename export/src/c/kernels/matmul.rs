//! Matrix products, in loops that a compiler can vectorise without reordering a sum.

use crate::c::routine::{Kernel, Routine};
use crate::c::syntax::{Scalar, fill, sizes};
use crate::c::view::{View, nest};

/// The rows of the result that `panels.c` keeps in registers.
const PANEL_ROWS: usize = 4;

/// The most terms of a sum that is kept in its own type: in one sequence, and in the pieces of `panels.c`.
const MAX_NARROW_DEPTH: usize = 1 << 10;
const MAX_PANEL_DEPTH: usize = 1 << 14;

/// A matrix in generated code: the name of its pointer, and its strides.
#[derive(Clone, Copy)]
struct Matrix {
    name: &'static str,
    strides: [isize; 2],
}

impl Matrix {
    fn of(name: &'static str, x: &View) -> Self {
        let strides = &x.layout.strides[x.shape().len() - 2..];
        Self { name, strides: [strides[0], strides[1]] }
    }

    fn transposed_if(mut self, is_transposed: bool) -> Self {
        self.strides.rotate_left(usize::from(is_transposed));
        self
    }

    fn at(self, row: &str, column: &str) -> String {
        let [down, across] = self.strides;
        format!("{}[{row} * {down} + {column} * {across}]", self.name)
    }
}

/// Whether a product is large enough to repay packing its right factor.
pub fn suits_panels([m, n, k]: [usize; 3]) -> bool {
    m >= PANEL_ROWS && n >= 8 && (2..=MAX_PANEL_DEPTH).contains(&k)
}

/// A product by panels. `a` is an expression in `i` and `term`, `b` in `term` and `j`, and `c` in `i` and `j`.
/// `find_b` is any statements that `b` needs.
pub fn panels(scalar: Scalar, [m, n, k]: [usize; 3], [a, b, c]: [&str; 3], find_b: &str) -> String {
    let width = if scalar == Scalar::F32 && n > 8 { 16 } else { 8 };
    let [width, depth] = [width, k.min(128)].map(|size| size.to_string());
    let places =
        [("a", a), ("b", b), ("c", c), ("find_b", find_b), ("width", &width), ("depth", &depth)];
    sizes(&[("m", m), ("n", n), ("k", k)]) + &fill(include_str!("templates/panels.c"), &places)
}

impl Routine<'_> {
    pub fn matmul(&mut self, transposed: [bool; 2], left: &View, right: &View, y: &View) {
        let (batch, scalar) = (y.shape().len() - 2, y.scalar());
        let (mut m, mut n) = (y.shape()[batch], y.shape()[batch + 1]);
        let k = left.shape()[batch + usize::from(!transposed[0])];
        let mut a = Matrix::of("left", left).transposed_if(transposed[0]);
        let mut b = Matrix::of("right", right).transposed_if(transposed[1]);
        let mut c = Matrix::of("result", y);
        // The longer side of the result goes along the vectors.
        if m > n && !suits_panels([m, n, k]) {
            (m, n) = (n, m);
            [a, b, c] = [b, a, c].map(|matrix| matrix.transposed_if(true));
        }
        let elements = [a.at("i", "term"), b.at("term", "j"), c.at("i", "j")];
        let product = if suits_panels([m, n, k]) {
            panels(scalar, [m, n, k], elements.each_ref().map(String::as_str), "")
        } else {
            let sum = if k > MAX_NARROW_DEPTH { scalar.wide() } else { scalar };
            let (template, lanes) = if b.strides[0] == 1 && k >= 8 {
                (
                    include_str!("templates/dots.c"),
                    if sum == Scalar::F32 && k >= 16 { 16 } else { 8 },
                )
            } else {
                (include_str!("templates/rows.c"), n.min(32))
            };
            let [a, b, c] = &elements;
            let lanes = lanes.to_string();
            let places = [
                ("a", &a[..]),
                ("b", b),
                ("c", c),
                ("lanes", &lanes),
                ("sum", sum.name()),
                ("sum_suffix", sum.suffix()),
            ];
            sizes(&[("m", m), ("n", n), ("k", k)]) + &fill(template, &places)
        };
        let batches = [left, right, y].map(|x| x.layout.only_axes(0..batch));
        let body = nest("z", &batches, |at| {
            format!(
                "const ${{type}} *const left = x0 + {}, *const right = x1 + {};
                ${{type}} *const result = y + {};\n{product}",
                at[0], at[1], at[2]
            )
        });
        self.call(
            Kernel::new("matmul").reads("x0", left).reads("x1", right).writes("y", y),
            scalar,
            &body,
        );
    }
}
