//! A few rows times a matrix that a plan has packed ahead, since many such products read it.

use std::cell::Cell;

use super::Batch;
use super::pack::Matrix;
use super::packed::pack_panels;
use super::small::{Term, by_tiles};
use crate::cpu::epilogue::{Channels, Epilogue};
use crate::cpu::parallel::{for_each_range, max_threads};
use crate::cpu::ranges::{even_pieces, piece, pieces};
use crate::cpu::scalar::Real;
use crate::cpu::shared::{Block, Shared};
use crate::cpu::simd::Cpu;
use crate::cpu::tuning::{GRAIN_PRODUCTS, STRIP_COLUMNS, STRIP_DEPTH, TILE_ROWS};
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
    let n = c.len() / m;
    // Threads share the rows too, where there are too few panels to go round.
    let count = n.div_ceil(width);
    let band = m.div_ceil((2 * max_threads()).div_ceil(count)).next_multiple_of(TILE_ROWS);
    // Reading an element takes as long as multiplying it by two rows.
    let (c, grain) = (Shared::new(c), GRAIN_PRODUCTS / (band.min(m).max(2) * width * k));
    for_each_range(m.div_ceil(band) * count, grain, |units| {
        let mut finisher = epilogue.finisher(cpu);
        for index in units.start / count..units.end.div_ceil(count) {
            let (rows, first) = (piece(index, m, band), index * count);
            let start = units.start.saturating_sub(first) * width;
            let len = n.min((units.end - first) * width) - start;
            for strip in back_and_forth(len.div_ceil(STRIP_COLUMNS)) {
                let strip = piece(strip, len, STRIP_COLUMNS);
                let (column, size) = (start + strip.start, [rows.len(), strip.len()]);
                // SAFETY: a unit is one band's rows of one panel, and belongs to one task.
                let mut block = unsafe { c.block(rows.start * n + column, size, n) };
                by_panels(
                    cpu,
                    a.from(rows.start, 0),
                    &panels[column * k..],
                    [k, width],
                    &mut block,
                );
                if let Some(finisher) = &mut finisher {
                    finisher.finish(&mut block, Channels::Columns(column));
                }
            }
        }
    });
    Ok(())
}

/// `0..count`, in the opposite order to this thread's last. A step so begins with the panels that the one
/// before it left in the cache.
fn back_and_forth(count: usize) -> impl Iterator<Item = usize> {
    thread_local! {
        static IS_BACKWARDS: Cell<bool> = const { Cell::new(false) };
    }
    let is_backwards = IS_BACKWARDS.replace(!IS_BACKWARDS.get());
    (0..count).map(move |index| if is_backwards { count - 1 - index } else { index })
}

/// Sets `c` to `a` times the first panels.
fn by_panels<T: Real>(
    cpu: Cpu,
    a: Matrix<T>,
    panels: &[T],
    [depth, width]: [usize; 2],
    c: &mut Block<T>,
) {
    let [rows, columns] = c.size();
    for terms in even_pieces(0..depth, STRIP_DEPTH) {
        let write = if terms.start == 0 { Write::Replace } else { Write::Add };
        for tile in pieces(0..columns, width) {
            let data = &panels[tile.start * depth + terms.start * width..];
            let b = Matrix { data, row_stride: width, column_stride: 1 };
            let term = Term { a: a.from(0, terms.start), b, depth: terms.len() };
            by_tiles(cpu, &[term], None, &mut c.part(0..rows, tile), write);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::layout::Layout;

    /// A plan uses only the best instruction set.
    #[test]
    fn each_instruction_set_multiplies_by_panels_of_each_width() -> Result<()> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        for [m, n, k] in [
            [2, 1, 1],
            [1, 333, 600],
            [3, 200, 70],
            [7, 131, 2 * STRIP_DEPTH + 3],
            [29, 97, 700],
            [50, 17, 900],
        ] {
            let a = Vec::from_iter((0..m * k).map(|i| (i * 7 % 13) as f32 - 6.0));
            let b = Vec::from_iter((0..k * n).map(|i| (i * 5 % 11) as f32 - 5.0));
            let entry = |at| (0..k).map(|term| a[at / n * k + term] * b[term * n + at % n]).sum();
            let expected: Vec<f32> = (0..m * n).map(entry).collect();
            for (cpu, vectors) in Cpu::available().flat_map(|cpu| [(cpu, 1), (cpu, 2), (cpu, 4)]) {
                let width = vectors * cpu.vector_len::<f32>();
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
