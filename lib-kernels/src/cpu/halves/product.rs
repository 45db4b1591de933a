//! Matrix products of half precision, summed in `f32`.

use half::bf16;

use super::words::{Words, swapped_if, widened_buffer};
use super::{combinations, dots, narrowed};
use crate::cpu::copy::RowMajor;
use crate::cpu::epilogue::Epilogue;
use crate::cpu::gemm::{matmul_on, pairs};
use crate::cpu::join::concat;
use crate::cpu::ranges::pieces;
use crate::cpu::simd::Cpu;
use crate::cpu::tuning::{MAX_CACHED_BYTES, STRIP_COLUMNS};
use crate::error::Result;
use crate::ir::layout::{Layout, Shape, Span};
use crate::ir::spec::Spec;
use crate::memory::buffer::Buffer;
use crate::memory::element::Stored;
use crate::memory::half::Half;
use crate::memory::storage::{Storage, View};

/// A right factor is converted in panels of about this many elements, so that no weight is ever
/// held twice.
const PANEL_ELEMENTS: usize = MAX_CACHED_BYTES / size_of::<f32>();

/// The result has the factors' type, or is left in `f32` if `out` says so.
pub fn matmul<H: Half>(
    cpu: Cpu,
    [a, b]: [View<H>; 2],
    transposed: [bool; 2],
    out: &Spec,
) -> Result<Storage> {
    let layouts = [swapped_if(a.layout, transposed[0]), swapped_if(b.layout, !transposed[1])];
    let (a, b) = (View { layout: &layouts[0], ..a }, View { layout: &layouts[1], ..b });
    let sums = product(cpu, a, b, &out.shape)?;
    if !out.dtype.is_half() {
        return Ok(sums.into());
    }
    narrowed::<H>(cpu, View { data: &sums, layout: &Layout::row_major(out.shape.clone()) })
}

/// A few rows of `f32` times a factor of half precision, which a plan would otherwise widen whole.
pub fn mixed_matmul<H: Half>(
    cpu: Cpu,
    a: View<f32>,
    b: View<H>,
    transposed: [bool; 2],
) -> Result<Buffer<f32>> {
    let layouts = [swapped_if(a.layout, transposed[0]), swapped_if(b.layout, !transposed[1])];
    let (a, b) = (View { layout: &layouts[0], ..a }, View { layout: &layouts[1], ..b });
    let (rows, a) = (a.shape()[a.shape().len() - 2], RowMajor::new(a)?);
    match b.layout.strides[..] {
        [.., 1] => dots::multiply(cpu, &a, rows, b),
        [.., 1, _] => combinations::multiply(cpu, &a, rows, b),
        _ => {
            let layout = &Layout::row_major(b.layout.shape.clone());
            dots::multiply(cpu, &a, rows, View { data: &RowMajor::new(b)?, layout })
        }
    }
}

/// Both factors have their terms on the last axis.
fn product<H: Half>(cpu: Cpu, a: View<H>, b: View<H>, shape: &[usize]) -> Result<Buffer<f32>> {
    if a.layout.is_empty() || b.layout.is_empty() {
        return Buffer::zeros(shape.iter().product());
    }
    let last = shape.len() - 1;
    let (rows, columns) = (shape[last - 1], shape[last]);
    if rows <= dots::MAX_ROWS && b.layout.strides[last] == 1 {
        return dots::multiply(cpu, &widened_buffer(cpu, a)?, rows, b);
    } else if columns == 1 && a.layout.strides[last] == 1 {
        return dots::multiply(cpu, &widened_buffer(cpu, b)?, 1, a);
    }

    let pair_kernels = bf16::recover(H::erase_slice(a.data)).and(pairs::kernels(cpu));
    let a = words(cpu, a, pair_kernels.is_some())?;
    let width = (PANEL_ELEMENTS / (b.layout.len() / columns)).max(8 * STRIP_COLUMNS);
    let panel = |columns: std::ops::Range<usize>| {
        let mut region: Vec<_> = b.shape().iter().copied().map(Span::whole).collect();
        region[last - 1] = Span { start: columns.start, len: columns.len(), step: 1 };
        let layout = b.layout.sliced(&region);
        let b = words(cpu, View { layout: &layout, ..b }, pair_kernels.is_some())?;
        let sums = matmul_on(cpu, a.view(), b.view(), [false, true], Epilogue::NONE, pair_kernels)?;
        let shape: Shape = shape[..last].iter().copied().chain([columns.len()]).collect();
        Ok((sums, Layout::row_major(shape)))
    };
    let panels = pieces(0..columns, width.next_multiple_of(STRIP_COLUMNS)).map(panel);
    let mut panels = panels.collect::<Result<Vec<_>>>()?;
    if panels.len() == 1 {
        return Ok(panels.remove(0).0);
    }
    let views: Vec<_> = panels.iter().map(|(data, layout)| View { data, layout }).collect();
    concat(&views, last, shape)
}

fn words<H: Half>(cpu: Cpu, x: View<H>, is_paired: bool) -> Result<Words> {
    match bf16::recover(H::erase_slice(x.data)).filter(|_| is_paired) {
        Some(data) => Words::paired(cpu, View { data, layout: x.layout }),
        None => Words::widened(cpu, x),
    }
}
