//! A factor of half precision as the 32-bit words that the `f32` product blocks and packs.

#![allow(unsafe_code)]

use half::bf16;

use super::widened;
use crate::cpu::copy::RowMajor;
use crate::cpu::parallel::for_each_chunk;
use crate::cpu::simd::{Cpu, vectorized};
use crate::cpu::tuning::GRAIN_ELEMENTS;
use crate::error::Result;
use crate::ir::layout::{Layout, Shape};
use crate::memory::buffer::Buffer;
use crate::memory::half::Half;
use crate::memory::storage::{Storage, View};

/// A batch of matrices `[.., lines, words]`, made from `[.., lines, terms]`.
pub struct Words<'a> {
    data: RowMajor<'a, f32>,
    layout: Layout,
}

/// The layout with its last two axes exchanged, if `is_swapped`.
pub fn swapped_if(layout: &Layout, is_swapped: bool) -> Layout {
    let mut axes: Shape = (0..layout.shape.len()).collect();
    if is_swapped {
        axes.swap(layout.shape.len() - 2, layout.shape.len() - 1);
    }
    layout.permuted(&axes)
}

/// Whether neighbours in memory are of different lines. Converting keeps that order.
fn is_transposed(layout: &Layout) -> bool {
    matches!(layout.strides[..], [.., 1, terms] if terms != 1)
}

pub fn widened_buffer<H: Half>(cpu: Cpu, x: View<H>) -> Result<Buffer<f32>> {
    let Storage::F32(buffer) = widened(cpu, x)? else { unreachable!("halves widen to f32") };
    Ok(buffer)
}

impl<'a> Words<'a> {
    pub fn view(&self) -> View<'_, f32> {
        View { data: &self.data, layout: &self.layout }
    }

    /// Each word is one term.
    pub fn widened<H: Half>(cpu: Cpu, x: View<H>) -> Result<Self> {
        let stored = swapped_if(x.layout, is_transposed(x.layout));
        let data = RowMajor::Copied(widened_buffer(cpu, View { layout: &stored, ..x })?);
        let layout = Layout::row_major(stored.shape.clone());
        Ok(Self { data, layout: swapped_if(&layout, is_transposed(x.layout)) })
    }

    /// Each word has the bits of two consecutive terms. An odd last one is paired with zero.
    pub fn paired(cpu: Cpu, x: View<'a, bf16>) -> Result<Self> {
        if let Some(borrowed) = Self::paired_in_place(x) {
            return Ok(borrowed);
        }
        let (rank, is_transposed) = (x.shape().len(), is_transposed(x.layout));
        let stored = swapped_if(x.layout, is_transposed);
        let halves = RowMajor::new(View { layout: &stored, ..x })?;
        let (terms, mut shape) = (x.shape()[rank - 1], stored.shape.clone());
        let words = terms.div_ceil(2);
        shape[rank - 1 - usize::from(is_transposed)] = words;
        let (mut data, width) = (Buffer::new(shape.iter().product())?, shape[rank - 1]);
        for_each_chunk(&mut data, width, GRAIN_ELEMENTS / width, |rows, out| {
            for (row, out) in rows.zip(out.chunks_exact_mut(width)) {
                if is_transposed {
                    let (first, count) = (row % words * 2, (terms - row % words * 2).min(2));
                    let both = &halves[(row / words * terms + first) * width..][..count * width];
                    pair_rows(cpu, both.split_at(width).into(), out);
                } else {
                    pair_neighbours(cpu, &halves[row * terms..][..terms], out);
                }
            }
        });
        let layout = swapped_if(&Layout::row_major(shape), is_transposed);
        Ok(Self { data: RowMajor::Copied(data), layout })
    }

    /// The usual weight, whose rows are already whole words.
    fn paired_in_place(x: View<'a, bf16>) -> Option<Self> {
        let (mut shape, mut strides) = (x.layout.shape.clone(), x.layout.strides.clone());
        let (terms, outer) = (shape.last_mut()?, &mut strides[..x.shape().len() - 1]);
        // SAFETY: any bits are an `f32`.
        let (before, words, _) = unsafe { x.data[x.layout.offset..].align_to::<f32>() };
        let is_whole = before.is_empty()
            && x.layout.strides.last() == Some(&1)
            && terms.is_multiple_of(2)
            && outer.iter().all(|&stride| stride >= 0 && stride % 2 == 0);
        *terms /= 2;
        outer.iter_mut().for_each(|stride| *stride /= 2);
        let data = RowMajor::Borrowed(words);
        is_whole.then(|| Self { data, layout: Layout::new(shape, strides, 0) })
    }
}

#[inline(always)]
fn word(first: bf16, second: bf16) -> f32 {
    f32::from_bits(u32::from(first.to_bits()) | u32::from(second.to_bits()) << 16)
}

/// The second row may be empty.
fn pair_rows(cpu: Cpu, [first, second]: [&[bf16]; 2], out: &mut [f32]) {
    if second.is_empty() {
        return out.iter_mut().zip(first).for_each(|(out, &first)| *out = word(first, bf16::ZERO));
    }
    vectorized!(cpu, |_| {
        for ((out, &first), &second) in out.iter_mut().zip(first).zip(second) {
            *out = word(first, second);
        }
    });
}

fn pair_neighbours(cpu: Cpu, row: &[bf16], out: &mut [f32]) {
    let (pairs, last) = row.as_chunks();
    vectorized!(cpu, |_| {
        for (out, &[first, second]) in out.iter_mut().zip(pairs) {
            *out = word(first, second);
        }
    });
    pair_rows(cpu, [last, &[]], &mut out[pairs.len()..]);
}
