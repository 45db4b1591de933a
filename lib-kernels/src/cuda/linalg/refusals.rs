//! What becomes of a matrix that cannot be factored.

use crate::cuda::kernel::KernelBuilder;
use crate::cuda::work::{View, Work};
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::layout::Shape;
use crate::ir::linalg::Defect;

/// Where an operation's kernels leave the matrices that they refuse.
pub struct Refusals {
    /// One word for the host, or else a flag for each matrix.
    bad: View,
    pub are_reported: bool,
}

impl Refusals {
    /// Gives `is_pivot` and `refuse` to a kernel that has `T` and `matrices`.
    pub fn give(&self, kernel: KernelBuilder) -> KernelBuilder {
        let refuse = if self.are_reported {
            include_str!("../kernels/refuse.cu")
        } else {
            "const auto refuse = [&](Index matrix, bool) { atomicMax(reinterpret_cast<Word*>(bad) + matrix, Word(1)); };"
        };
        kernel.view("bad", &self.bad).define(include_str!("../kernels/pivot.cu")).define(refuse)
    }
}

impl Work {
    /// If a bad pivot shows a `defect`, the first refused matrix of `a` is an error. Otherwise each is only flagged.
    pub(super) fn refusals(&mut self, a: &View, defect: Option<Defect>) -> Result<Refusals> {
        let batch = Shape::from_slice(&a.shape()[..a.shape().len() - 2]);
        let matrices: usize = batch.iter().product();
        let Some(defect) = defect else {
            let bad = self.temporary(DType::I64, &[matrices])?;
            return self.zero(&bad).and(Ok(Refusals { bad, are_reported: false }));
        };
        let bad = self.check(move |word| {
            let defect = if word % 2 == 1 { Defect::NotFinite } else { defect };
            if word == 0 { Ok(()) } else { Err(defect.at(matrices - word as usize / 2, &batch)) }
        })?;
        Ok(Refusals { bad, are_reported: true })
    }
}
