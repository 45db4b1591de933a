//! Kernels that run along axes: reductions, searches, running sums and sorts.

use luxel_core::internal::{Binary, Reduction, Shape};

use super::scalars::{beats, binary};
use crate::c::routine::{Kernel, Routine};
use crate::c::syntax::{fill, sizes};
use crate::c::view::{View, nest, times};

/// Loops over the lines along some axes. In `body`, `from` and `to` point at the first elements of one.
fn for_each_line(axes: &[usize], x: &View, y: &View, body: &str) -> String {
    nest("i", &[x.first_along(axes), y.first_along(axes)], |at| {
        let to = y.scalar().name();
        format!(
            "const ${{type}} *const from = x + {};\n{to} *const to = y + {};\n{body}",
            at[0], at[1]
        )
    })
}

/// An element of a line along an axis.
fn along(line: &str, view: &View, axis: usize, index: &str) -> String {
    format!("{line}[{}]", times(index, view.layout.strides[axis]))
}

impl Routine<'_> {
    fn on_lines(&mut self, label: &'static str, axes: &[usize], x: &View, y: &View, body: &str) {
        let kernel = Kernel::new(label).reads("x", x).writes("y", y);
        self.call(kernel, x.scalar(), &for_each_line(axes, x, y, body));
    }

    pub fn reduce(&mut self, op: Reduction, axes: &[usize], x: &View, y: &View) {
        if x.layout.is_empty() {
            return self.zero(y);
        }
        let (combine, scalar, first) = match op {
            Reduction::Sum => (Binary::Add, x.scalar().wide(), "0"),
            Reduction::Max => (Binary::Maximum, x.scalar(), "from[0]"),
            Reduction::Min => (Binary::Minimum, x.scalar(), "from[0]"),
        };
        let kept: Shape = (0..x.shape().len()).filter(|axis| !axes.contains(axis)).collect();
        let (name, combined) = (scalar.name(), binary(combine, scalar, "total", "term"));
        let terms = nest("j", &[x.first_along(&kept)], |at| {
            format!("const {name} term = ({name})from[{}];\ntotal = {combined};\n", at[0])
        });
        self.on_lines(
            "reduce",
            axes,
            x,
            y,
            &format!("{name} total = {first};\n{terms}*to = (${{type}})total;\n"),
        );
    }

    pub fn argmax(&mut self, axis: usize, x: &View, y: &View) {
        let [own, best] = ["j", "best"].map(|index| along("from", x, axis, index));
        let body = format!(
            "ptrdiff_t best = 0;
            for (ptrdiff_t j = 1; j < {len}; j++) {{
                best = {beats} ? j : best;
            }}
            *to = best;\n",
            len = x.shape()[axis],
            beats = beats(x.scalar(), &own, &best)
        );
        self.on_lines("argmax", &[axis], x, y, &body);
    }

    pub fn cumsum(&mut self, axis: usize, x: &View, y: &View) {
        let term = format!("(${{wide}}){}", along("from", x, axis, "j"));
        let body = format!(
            "${{wide}} total = 0;
            for (ptrdiff_t j = 0; j < {len}; j++) {{
                total = {sum};
                {result} = (${{type}})total;
            }}\n",
            len = x.shape()[axis],
            sum = binary(Binary::Add, x.scalar().wide(), "total", &term),
            result = along("to", y, axis, "j")
        );
        self.on_lines("cumsum", &[axis], x, y, &body);
    }

    /// Where `y` is shorter than `x`, it gets the first indices.
    pub fn argsort(&mut self, axis: usize, descending: bool, x: &View, y: &View) {
        let comes_after = |a: &str, b: &str| {
            let mut values = [a, b].map(|index| along("from", x, axis, index));
            values.rotate_left(usize::from(descending));
            let [wins, loses] =
                [[0, 1], [1, 0]].map(|[i, j]| beats(x.scalar(), &values[i], &values[j]));
            format!("({wins} || (!{loses} && {a} > {b}))")
        };
        let places = [
            ("right_after_left", comes_after("right", "left")),
            ("child_after_own", comes_after("later", "own")),
        ];
        let [n, count] = [x, y].map(|view| view.shape()[axis]);
        let body =
            sizes(&[("n", n), ("count", count), ("stride", y.layout.strides[axis] as usize)])
                + &fill(include_str!("templates/heap_sort.c"), &places);
        self.on_lines("argsort", &[axis], x, y, &body);
    }
}
