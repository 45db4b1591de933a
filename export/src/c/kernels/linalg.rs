//! Factorisations and solves, one matrix at a time.

use luxel_core::internal::{Decomposition, System};

use crate::c::routine::{Kernel, Routine};
use crate::c::syntax::{Scalar, fill, sizes};
use crate::c::view::{View, counted};

/// The number of rows and of columns.
fn sides(x: &View) -> [usize; 2] {
    let rank = x.shape().len();
    [x.shape()[rank - 2], x.shape()[rank - 1]]
}

/// Loops over batches of matrices. `body` finds one of each input in the named pointers, and the result's in `out`.
fn for_each_matrix(inputs: &[(&str, &View)], y: &View, body: &str) -> String {
    let len = |x: &View| sides(x).iter().product::<usize>();
    let pointer = |(name, x): &(&str, &View)| {
        format!("const ${{type}} *const {name} = all_{name} + matrix * {};\n", len(x))
    };
    let pointers: String = inputs.iter().map(pointer).collect();
    let body = format!("{pointers}${{type}} *const out = y + matrix * {};\n{body}", len(y));
    counted("matrix", y.layout.len() / len(y), &body)
}

/// What follows a factorisation that has set `is_refused`.
fn verdict(is_checked: bool, status: &str) -> String {
    let each = match is_checked {
        true => "if (!isfinite(a[at]) || overflows) {\nreturn ${LIBRARY}_NOT_FINITE;\n}\n",
        false => "out[at] = (${type})NAN;\n",
    };
    let end = if is_checked {
        format!("return ${{LIBRARY}}_{status};\n")
    } else {
        "(void)overflows;\n".to_owned()
    };
    format!("if (is_refused) {{\nfor (ptrdiff_t at = 0; at < n * n; at++) {{\n{each}}}\n{end}}}\n")
}

impl Routine<'_> {
    fn factor(&mut self, label: &'static str, a: &View, y: &View, body: &str) {
        let a = self.contiguous(a);
        let body = sizes(&[("n", sides(&a)[1])]) + &for_each_matrix(&[("a", &a)], y, body);
        self.call(Kernel::new(label).reads("all_a", &a).writes("y", y), y.scalar(), &body);
    }

    pub fn lu(&mut self, is_checked: bool, a: &View, y: &View) {
        self.factor(
            "lu",
            a,
            y,
            &[include_str!("templates/lu.c"), &verdict(is_checked, "SINGULAR")].concat(),
        );
    }

    pub fn cholesky(&mut self, is_checked: bool, a: &View, y: &View) {
        let body =
            [include_str!("templates/cholesky.c"), &verdict(is_checked, "INDEFINITE")].concat();
        self.factor("cholesky", a, y, &body);
    }

    pub fn solve(&mut self, system: System, transposed: bool, inputs: &[View], y: &View) {
        let [n, columns] = sides(y);
        let (a, b) =
            (self.contiguous(inputs.get(2).unwrap_or(&inputs[0])), self.contiguous(&inputs[1]));
        let substitute = |is_upper: bool, is_unit: bool| {
            let strides = if transposed { "1, n" } else { "n, 1" };
            format!(
                "luxel_substitute_${{suffix}}(a, {strides}, n, {}, {is_unit}, line, 1);\n",
                is_upper != transposed
            )
        };
        let (in_order, permuted) = ("row", "(ptrdiff_t)a[n * n + row]");
        let (read, solve, written) = match system {
            System::Triangular(triangle) => {
                let check =
                    if triangle.is_unit() { "" } else { include_str!("templates/diagonal.c") };
                (
                    in_order,
                    [check, &substitute(triangle.is_upper(), triangle.is_unit())].concat(),
                    in_order,
                )
            }
            System::General if transposed => {
                (in_order, substitute(true, false) + &substitute(false, true), permuted)
            }
            System::General => {
                (permuted, substitute(false, true) + &substitute(true, false), in_order)
            }
        };
        let column = counted("row", n, &format!("line[row] = b[{read} * {columns} + column];\n"))
            + &solve
            + &counted("row", n, &format!("out[{written} * {columns} + column] = line[row];\n"));
        let body = sizes(&[("n", n)])
            + &for_each_matrix(&[("a", &a), ("b", &b)], y, &counted("column", columns, &column));
        let line = self.temporary(y.scalar(), &[n]);
        let kernel = Kernel::new("solve")
            .reads("all_a", &a)
            .reads("all_b", &b)
            .writes("line", &line)
            .writes("y", y);
        self.call(kernel, y.scalar(), &body);
    }

    pub fn decompose(&mut self, kind: Decomposition, a: &View, y: &View) {
        let (a, [m, n]) = (self.contiguous(a), sides(a));
        let template = match kind {
            Decomposition::Qr => include_str!("templates/qr.c"),
            Decomposition::Singular => include_str!("templates/svd.c"),
            Decomposition::Symmetric => include_str!("templates/eigh.c"),
        };
        let places = [
            ("decompose", template.trim_end().to_owned()),
            ("near_largest", Scalar::F64.literal(Decomposition::NEAR_LARGEST)),
        ];
        let body = fill(include_str!("templates/decompose.c"), &places);
        let body = sizes(&[("m", m), ("n", n), ("rows", sides(y)[0])])
            + &for_each_matrix(&[("a", &a)], y, &body);
        let work = self.temporary(Scalar::F64, &[2 * m + n + 3, n]);
        self.call(
            Kernel::new(kind.name()).reads("all_a", &a).writes("w", &work).writes("y", y),
            y.scalar(),
            &body,
        );
    }
}
