//! A few rows times a matrix that a plan has packed ahead, since many such products read it.

use super::Batch;
use super::packed::{Packed, pack_panels};
use crate::cpu::epilogue::{Channels, Epilogue};
use crate::cpu::parallel::{for_each_range, max_threads};
use crate::cpu::ranges::{piece, pieces};
use crate::cpu::scalar::Real;
use crate::cpu::shared::Shared;
use crate::cpu::simd::Cpu;
use crate::cpu::tuning::{GRAIN_PRODUCTS, STRIP_COLUMNS, TILE_ROWS};
use crate::error::Result;
use crate::ir::program::Write;
use crate::memory::storage::View;

/// Sets `out` to the panels of `b`, each of `width` columns.
pub fn pack<T: Real>(cpu: Cpu, b: View<T>, width: usize, out: &mut [T]) -> Result<()> {
    let b = Batch::new(b, false)?;
    pack_panels(cpu, b.matrix(0), b.size, width, out);
    Ok(())
}

/// Sets `c` to `a` times the matrix that has these panels. No sum depends on the number of threads.
pub fn multiply<T: Real>(
    cpu: Cpu,
    a: View<T>,
    panels: View<T>,
    epilogue: Epilogue<T>,
    c: &mut [T],
) -> Result<()> {
    let (a, width) = (Batch::new(a, false)?, panels.shape()[2]);
    let ([m, k], a) = (a.size, a.matrix(0));
    let panels = panels.as_slice().expect("panels are row-major");
    let (b, n) = (Packed::of_panels(cpu, panels, [k, width], a.column_stride), c.len() / m);
    // Threads share the rows too, where there are too few panels to go round.
    let count = n.div_ceil(width);
    let band = m.div_ceil((2 * max_threads()).div_ceil(count)).next_multiple_of(TILE_ROWS);
    let (c, grain) = (Shared::new(c), GRAIN_PRODUCTS / (band * width * k));
    for_each_range(m.div_ceil(band) * count, grain, |units| {
        let mut finisher = epilogue.finisher(cpu);
        for index in units.start / count..units.end.div_ceil(count) {
            let (rows, first) = (piece(index, m, band), index * count);
            let columns =
                units.start.saturating_sub(first) * width..n.min((units.end - first) * width);
            for strip in pieces(columns, STRIP_COLUMNS) {
                // SAFETY: a unit is one band's rows of one panel, and belongs to one task.
                let mut block =
                    unsafe { c.block(rows.start * n + strip.start, [rows.len(), strip.len()], n) };
                b.multiply(a.from(rows.start, 0), strip.start, &mut block, Write::Replace);
                if let Some(finisher) = &mut finisher {
                    finisher.finish(&mut block, Channels::Columns(strip.start));
                }
            }
        }
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::tuning::STRIP_DEPTH;
    use crate::ir::layout::Layout;

    /// A plan uses only the best instruction set, and only one width of panel.
    #[test]
    fn each_instruction_set_multiplies_by_panels_of_each_width() -> Result<()> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        for [m, n, k] in [[2, 1, 1], [7, 131, 2 * STRIP_DEPTH + 3], [29, 97, 700], [50, 17, 900]] {
            let a = Vec::from_iter((0..m * k).map(|i| (i * 7 % 13) as f32 - 6.0));
            let b = Vec::from_iter((0..k * n).map(|i| (i * 5 % 11) as f32 - 5.0));
            let entry = |at| (0..k).map(|term| a[at / n * k + term] * b[term * n + at % n]).sum();
            let expected: Vec<f32> = (0..m * n).map(entry).collect();
            for (cpu, vectors) in Cpu::available().flat_map(|cpu| [(cpu, 1), (cpu, 2), (cpu, 4)]) {
                let width = vectors.min(cpu.max_vectors()) * cpu.vector_len::<f32>();
                let [left, right, packed] = [&[m, k][..], &[k, n], &[n.div_ceil(width), k, width]]
                    .map(|shape| Layout::row_major(shape.into()));
                let (mut panels, mut c) = (vec![f32::NAN; packed.len()], vec![f32::NAN; m * n]);
                pool.install(|| {
                    pack(cpu, View { data: &b, layout: &right }, width, &mut panels)?;
                    let (a, b) =
                        (View { data: &a, layout: &left }, View { data: &panels, layout: &packed });
                    multiply(cpu, a, b, Epilogue::NONE, &mut c)
                })?;
                assert_eq!(
                    c,
                    expected,
                    "{:?}, {m} × {n} × {k}, width {width}",
                    cpu.instruction_set()
                );
            }
        }
        Ok(())
    }
}
