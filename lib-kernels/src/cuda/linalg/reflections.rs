//! The QR factorisation of a large matrix, by Householder's reflections in `f64`. A block takes each column.

use super::batches::{kernel_on, part};
use super::refusals::Refusals;
use crate::cuda::kernel::KernelBuilder;
use crate::cuda::work::{View, Work};
use crate::error::Result;

/// One block is faster for a matrix of up to this many rows.
pub const FEW_ROWS: usize = 32;

/// Each column has its reflection's scale, its entry on the diagonal of R, and the exponent that it was scaled by.
const NOTES: usize = 3;

const MAX_THREADS: usize = 1024;
const ROWS_PER_THREAD: usize = 8;

impl Work {
    /// `a` is `[matrices, m, n]`, and `out` gets Q above R.
    pub(super) fn qr_by_columns(
        &mut self,
        a: &View,
        refusals: &Refusals,
        out: &View,
    ) -> Result<()> {
        let shape @ [matrices, m, n] = [0, 1, 2].map(|axis| a.shape()[axis]);
        let [w, vectors] = [self.by_columns(shape)?, self.by_columns(shape)?];
        let notes = self.by_columns([matrices, NOTES, n])?;
        let threads = m.div_ceil(ROWS_PER_THREAD).next_multiple_of(32).min(MAX_THREADS);
        let on_columns = |kernel: KernelBuilder| {
            kernel
                .launch_bounds(MAX_THREADS, 1)
                .include(include_str!("../kernels/across_block.cu"))
                .define("enum { SCALE, DIAGONAL, EXPONENT };")
        };
        let kernel = on_columns(kernel_on("qr_start", &[("a", a), ("w", &w), ("notes", &notes)]));
        self.for_each_job(
            matrices * n,
            threads,
            refusals.give(kernel),
            include_str!("../kernels/qr_start.cu"),
        )?;
        for k in 0..n {
            let [w, v] = [&w, &vectors].map(|x| part(x, k..m, k..n));
            let kernel = kernel_on(
                "reflect",
                &[("w", &w), ("v", &v), ("notes", &part(&notes, 0..NOTES, k..n))],
            );
            self.for_each_job(
                matrices * (n - k),
                threads,
                on_columns(kernel),
                include_str!("../kernels/reflect.cu"),
            )?;
        }
        let [q, r] = [0..m, m..m + n].map(|rows| part(out, rows, 0..n));
        let kernel = kernel_on(
            "qr_end",
            &[("q", &q), ("r", &r), ("w", &w), ("v", &vectors), ("notes", &notes)],
        );
        self.for_each_job(
            matrices * n,
            threads,
            refusals.give(on_columns(kernel)),
            include_str!("../kernels/qr_end.cu"),
        )
    }
}
