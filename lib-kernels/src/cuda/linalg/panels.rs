//! Factors and solves a large matrix in `f64`, one panel of columns after another.
//!
//! The methods are right-looking (Golub and Van Loan, "Matrix Computations", sections 3.1 to 4.2). A
//! small kernel finishes a panel, and then the whole GPU takes its terms out of the rest.

use super::batches::{kernel_on, part, transposed};
use super::refusals::Refusals;
use crate::cuda::kernel::KernelBuilder;
use crate::cuda::work::{BLOCK_THREADS, View, Work};
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::linalg::System;
use crate::ir::program::Write;

/// A panel has a column for each lane of a warp.
pub const PANEL: usize = 32;

/// The rows that a block takes below a panel's diagonal part, which each block works out again.
const BAND: usize = 96;

/// The side of the square that a block takes of a product.
const TILE: usize = 64;

/// One block searches a panel's columns for their pivots.
const MAX_PIVOTING_THREADS: usize = 1024;

/// With more right sides than this, a product does a solve's updates.
const FEW_SIDES: usize = 64;

/// The first column of each panel, and the one after its last.
fn panels(n: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..n).step_by(PANEL).map(move |first| [first, n.min(first + PANEL)])
}

/// It also has what `kernels/panels.cu` defines.
fn panel_kernel(name: &'static str, operands: &[(&str, &View)]) -> KernelBuilder {
    kernel_on(name, operands)
        .include(format!("constexpr int PANEL = {PANEL}, BAND = {BAND}, TILE = {TILE}, BLOCK_THREADS = {BLOCK_THREADS};\n"))
        .include(include_str!("../kernels/panels.cu"))
}

/// Each view is `[matrices, rows, columns]`.
impl Work {
    /// Takes `ab` from `c`, or from its lower triangle at least. `a` is a panel.
    fn subtract_product(&mut self, [a, b, c]: [&View; 3], is_lower: bool) -> Result<()> {
        let tiles = [1, 2].map(|axis| c.shape()[axis].div_ceil(TILE));
        let kernel = panel_kernel("subtract_product", &[("c", c), ("a", a), ("b", b)])
            .launch_bounds(BLOCK_THREADS, 2)
            .size("is_lower", is_lower.into());
        let jobs = c.shape()[0] * tiles[0] * tiles[1];
        self.for_each_job(
            jobs,
            BLOCK_THREADS,
            kernel,
            include_str!("../kernels/subtract_product.cu"),
        )
    }

    /// Fills the factors of each flagged matrix with NaN.
    fn spoil(&mut self, refusals: &Refusals, factors: &View) -> Result<()> {
        if refusals.are_reported {
            return Ok(());
        }
        let kernel = refusals.give(kernel_on("spoil", &[("y", factors)]));
        let body =
            "if (bad[matrix]) y(matrix, row, column) = T(__longlong_as_double(~0ull >> 1));\n";
        self.for_each_entry(factors, kernel, body)
    }

    pub(super) fn cholesky_by_panels(
        &mut self,
        a: &View,
        refusals: &Refusals,
        out: &View,
    ) -> Result<()> {
        let (matrices, n) = (a.shape()[0], a.shape()[1]);
        let w = self.by_columns([matrices, n, n])?;
        let kernel = refusals.give(kernel_on("symmetric_part", &[("a", a), ("w", &w), ("y", out)]));
        self.for_each_entry(a, kernel, include_str!("../kernels/symmetric_part.cu"))?;
        for [first, end] in panels(n) {
            let [a, panel, y] = [a, &w, out].map(|x| part(x, first..n, first..end));
            let bands = (n - end).div_ceil(BAND).max(1);
            let kernel = panel_kernel("cholesky_panel", &[("a", &a), ("w", &panel), ("y", &y)])
                .launch_bounds(PANEL + BAND, 1)
                .size("bands", bands);
            let body = include_str!("../kernels/cholesky_panel.cu");
            self.for_each_job(matrices * bands, PANEL + BAND, refusals.give(kernel), body)?;
            if end < n {
                let below = part(&w, end..n, first..end);
                self.subtract_product(
                    [&below, &transposed(&below), &part(&w, end..n, end..n)],
                    true,
                )?;
            }
        }
        self.spoil(refusals, out)
    }

    pub(super) fn lu_by_panels(&mut self, a: &View, refusals: &Refusals, out: &View) -> Result<()> {
        let (matrices, n) = (a.shape()[0], a.shape()[1]);
        // A last column numbers the rows, and is exchanged with them.
        let w = self.by_columns([matrices, n, n + 1])?;
        let body = "w(matrix, row, column) = column < rows ? double(a(matrix, row, column)) : double(row);\n";
        self.for_each_entry(&w, kernel_on("lu_start", &[("w", &w), ("a", a)]), body)?;
        let partners = self.temporary(DType::I64, &[matrices, PANEL])?;
        for [first, end] in panels(n) {
            let kernel = panel_kernel("lu_panel", &[("w", &part(&w, first..n, first..end))])
                .launch_bounds(MAX_PIVOTING_THREADS, 1)
                .view("partners", &partners);
            let threads = (n - first).next_multiple_of(PANEL).min(MAX_PIVOTING_THREADS);
            self.for_each_job(matrices, threads, kernel, include_str!("../kernels/lu_panel.cu"))?;

            let kernel = panel_kernel("lu_rows", &[("w", &part(&w, first..n, 0..n + 1))])
                .view("partners", &partners)
                .size("first", first)
                .size("width", end - first);
            self.for_each(
                matrices * (n + 1) * PANEL,
                kernel,
                include_str!("../kernels/lu_rows.cu"),
            )?;
            if end < n {
                let [below, beside] = [part(&w, end..n, first..end), part(&w, first..end, end..n)];
                self.subtract_product([&below, &beside, &part(&w, end..n, end..n)], false)?;
            }
        }
        let factors = part(out, 0..n, 0..n);
        let kernel = refusals.give(panel_kernel("lu_end", &[("y", &factors), ("w", &w)]));
        self.for_each(matrices * n * PANEL, kernel, include_str!("../kernels/lu_end.cu"))?;
        self.copy(
            &transposed(&part(&w, 0..n, n..n + 1)),
            &part(out, n..n + 1, 0..n),
            Write::Replace,
        )?;
        self.spoil(refusals, &factors)
    }

    /// With `refusals`, the diagonal of `a` is judged.
    pub(super) fn solve_by_panels(
        &mut self,
        [a, b]: [&View; 2],
        (system, is_transposed): (System, bool),
        refusals: Option<&Refusals>,
        out: &View,
    ) -> Result<()> {
        let shape @ [_, n, _] = [0, 1, 2].map(|axis| b.shape()[axis]);
        let mut sides = [self.by_columns(shape)?, self.by_columns(shape)?];
        // The last row of LU factors gives the order of the equations, or of a transpose's unknowns.
        let row = |is_permuted| match system {
            System::General if is_permuted => "Index(a(matrix, rows, row))",
            _ => "row",
        };
        let mut kernel = kernel_on("solve_start", &[("b", b), ("a", a), ("x", &sides[0])]);
        let mut body =
            format!("x(matrix, row, column) = b(matrix, {}, column);\n", row(!is_transposed));
        if let Some(refusals) = refusals {
            kernel = refusals.give(kernel);
            body += "if (const T pivot = fabs(a(matrix, row, row)); column == 0 && !is_pivot(pivot, 0)) refuse(matrix, is_finite(pivot));\n";
        }
        self.for_each_entry(b, kernel, &body)?;

        let square = part(a, 0..n, 0..n);
        let square = if is_transposed { transposed(&square) } else { square };
        let triangles = match system {
            System::General => vec![(false, !is_transposed), (true, is_transposed)],
            System::Triangular(x) => vec![(x.is_upper() != is_transposed, x.is_unit())],
        };
        for (is_upper, is_unit) in triangles {
            // With its rows and columns in reverse, an upper triangle is a lower one.
            let lower =
                |x: &View, axes| x.with_layout(x.layout.flipped(if is_upper { axes } else { &[] }));
            let [rest, solved] = sides.each_ref().map(|x| lower(x, &[1][..]));
            self.substitute(&lower(&square, &[1, 2]), is_unit, &rest, &solved)?;
            sides.reverse();
        }
        let kernel = kernel_on("solve_end", &[("y", out), ("a", a), ("x", &sides[0])]);
        let body = format!("y(matrix, {}, column) = x(matrix, row, column);\n", row(is_transposed));
        self.for_each_entry(out, kernel, &body)
    }

    /// Solves with the lower triangle of `a`. It uses up the right sides, which are in `rest`.
    fn substitute(&mut self, a: &View, is_unit: bool, rest: &View, solved: &View) -> Result<()> {
        let [matrices, n, sides] = [0, 1, 2].map(|axis| rest.shape()[axis]);
        for [first, end] in panels(n) {
            let last = if sides <= FEW_SIDES { n } else { end };
            let (panel, x) = (part(a, first..last, first..end), part(solved, first..end, 0..sides));
            let (bands, groups) =
                ((last - end).div_ceil(BAND).max(1), sides.div_ceil(BLOCK_THREADS / PANEL));
            let b = part(rest, first..last, 0..sides);
            let kernel = panel_kernel("solve_panel", &[("a", &panel), ("b", &b), ("x", &x)])
                .launch_bounds(BLOCK_THREADS, 2)
                .size("is_unit", is_unit.into())
                .size("sides", sides)
                .size("bands", bands)
                .size("groups", groups);
            let body = include_str!("../kernels/solve_panel.cu");
            self.for_each_job(matrices * bands * groups, BLOCK_THREADS, kernel, body)?;
            if last < n {
                self.subtract_product(
                    [&part(a, end..n, first..end), &x, &part(rest, end..n, 0..sides)],
                    false,
                )?;
            }
        }
        Ok(())
    }
}
