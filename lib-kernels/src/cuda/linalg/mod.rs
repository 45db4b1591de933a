//! Factorisations and solves. A block of threads factors a small matrix, and a thread solves for each
//! of its right sides. A large one goes by [`panels`], or for QR by [`reflections`].

mod batches;
mod panels;
mod reflections;
mod refusals;

use self::panels::PANEL;
use self::refusals::Refusals;
use super::kernel::KernelBuilder;
use super::work::{BLOCK_THREADS, View, Work};
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::linalg::{Decomposition, Defect, System};

/// The number of matrices, and their number of columns.
fn sizes(a: &View) -> [usize; 2] {
    let (batch, sides) = a.shape().split_at(a.shape().len() - 2);
    [batch.iter().product(), sides[1]]
}

fn is_small(a: &View) -> bool {
    sizes(a)[1] <= PANEL
}

impl Work {
    /// A kernel that reads the matrices `a` and writes `y`.
    fn on_matrices(&mut self, a: &View, out: &View) -> Result<KernelBuilder> {
        let [matrices, n] = sizes(a);
        let kernel = KernelBuilder::of(a.dtype).view("a", &self.row_major(a)?).view("y", out);
        Ok(kernel.size("matrices", matrices).size("n", n))
    }

    /// Unless refusals are reported, a bad matrix gets factors of NaN.
    fn factor(&mut self, a: &View, refusals: &Refusals, out: &View, body: &str) -> Result<()> {
        let [matrices, n] = sizes(a);
        let kernel = refusals.give(self.on_matrices(a, out)?);
        let ending = if refusals.are_reported { "" } else { include_str!("../kernels/spoil.cu") };
        self.launch(
            kernel.named("factor").size("len", out.layout.len() / matrices),
            &[body, ending].concat(),
            [matrices, 1],
            (n * n).next_multiple_of(32).min(BLOCK_THREADS),
        )
    }

    pub fn lu(&mut self, a: &View, is_checked: bool, out: &View) -> Result<()> {
        let refusals = self.refusals(a, is_checked.then_some(Defect::Singular))?;
        if is_small(a) {
            return self.factor(a, &refusals, out, include_str!("../kernels/lu.cu"));
        }
        let [a, out] = [self.as_matrices(a, false)?, self.as_matrices(out, false)?];
        self.lu_by_panels(&a, &refusals, &out)
    }

    pub fn cholesky(&mut self, a: &View, is_checked: bool, out: &View) -> Result<()> {
        let refusals = self.refusals(a, is_checked.then_some(Defect::Indefinite))?;
        if is_small(a) {
            return self.factor(a, &refusals, out, include_str!("../kernels/cholesky.cu"));
        }
        let [a, out] = [self.as_matrices(a, false)?, self.as_matrices(out, false)?];
        self.cholesky_by_panels(&a, &refusals, &out)
    }

    /// It works in `f64`.
    pub fn decompose(&mut self, a: &View, kind: Decomposition, out: &View) -> Result<()> {
        let ([matrices, n], m) = (sizes(a), a.shape()[a.shape().len() - 2]);
        let refusals = self.refusals(a, Some(Defect::NotFinite))?;
        if kind == Decomposition::Qr && m > reflections::FEW_ROWS {
            let [a, out] = [self.as_matrices(a, false)?, self.as_matrices(out, false)?];
            return self.qr_by_columns(&a, &refusals, &out);
        }
        let scratch = self.temporary(DType::F64, &[matrices, 2 * m + n + 4, n])?;
        let kernel = self.on_matrices(a, out)?.view("scratch", &scratch).size("m", m);
        let kernel = (kernel.size("rows", kind.packed_rows(m, n)))
            .define("enum { QR, SINGULAR, SYMMETRIC };")
            .define(format_args!("constexpr int KIND = {};", format!("{kind:?}").to_uppercase()))
            .define(format_args!(
                "constexpr double NEAR_LARGEST = {};",
                Decomposition::NEAR_LARGEST
            ))
            .define("const Index thread = threadIdx.x, threads = blockDim.x;");
        let kernel = refusals.give(kernel.named("decompose"));
        let body = [
            include_str!("../kernels/householder.cu"),
            include_str!("../kernels/jacobi.cu"),
            include_str!("../kernels/decompose.cu"),
        ];
        self.launch(
            kernel,
            &body.concat(),
            [matrices, 1],
            n.next_multiple_of(32).min(BLOCK_THREADS),
        )
    }

    /// `a` is the triangular matrix, or the factors of the general one.
    pub fn solve(
        &mut self,
        a: &View,
        b: &View,
        system: System,
        transposed: bool,
        out: &View,
    ) -> Result<()> {
        let refusals = match system {
            System::General => None,
            System::Triangular(_) => Some(self.refusals(a, Some(Defect::Singular))?),
        };
        if !is_small(a) {
            let [a, b] = [self.as_matrices(a, false)?, self.as_matrices(b, false)?];
            let has_diagonal =
                matches!(system, System::Triangular(triangle) if !triangle.is_unit());
            let (refusals, out) =
                (refusals.filter(|_| has_diagonal), self.as_matrices(out, false)?);
            return self.solve_by_panels([&a, &b], (system, transposed), refusals.as_ref(), &out);
        }
        let [matrices, columns] = sizes(b);
        let kernel = self.on_matrices(a, out)?.named("solve").view("b", &self.row_major(b)?);
        let kernel = kernel.size("columns", columns).size("transposed", transposed.into());
        let (kernel, body) = match (system, refusals) {
            (System::Triangular(triangle), Some(refusals)) => {
                let kernel = refusals.give(kernel.define("const Index rows = n;"));
                let kernel = kernel.size("upper", triangle.is_upper().into());
                (
                    kernel.size("unit", triangle.is_unit().into()),
                    include_str!("../kernels/solve_triangular.cu"),
                )
            }
            _ => (kernel.define("const Index rows = n + 1;"), include_str!("../kernels/solve.cu")),
        };
        self.for_each(
            matrices * columns,
            kernel,
            &[include_str!("../kernels/substitute.cu"), body].concat(),
        )
    }
}
