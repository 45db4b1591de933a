//! Evaluates a formula on arrays of any layout, in one pass over memory.

#![allow(unsafe_code)]

mod code;
pub mod machine;
mod native;
mod places;

use std::ops::Range;

pub use code::Code;
use machine::{Machine, scratch_len};
pub use native::{Broadcasts, Function, Rows};
use smallvec::SmallVec;

use super::copy::read;
use super::gemm::pack::Matrix;
use super::parallel::for_each_range;
use super::ranges::pieces;
use super::reduce::fold;
use super::scalar::Real;
use super::shared::Shared;
use super::simd::Cpu;
use super::tuning::{BLOCK, GRAIN_ELEMENTS, LONG_ROW, MAX_LANES, REDUCTION_FAN, STREAMED_BYTES};
use crate::ir::layout::Layout;
use crate::ir::ops::Reduction;
use crate::memory::buffer::Buffer;
use crate::memory::storage::View;

/// Where input i is `None`, it is output i's old contents.
type Inputs<'a, T> = &'a [Option<View<'a, T>>];

/// Whether the machine is fast on rows of this length.
pub fn rows_are_usable(columns: usize) -> bool {
    columns >= LONG_ROW || columns.is_multiple_of(MAX_LANES)
}

/// The least number of elements worth handing to another thread.
fn grain(code: &Code) -> usize {
    // The steps of a formula cost less than passes over memory do.
    (8 * GRAIN_ELEMENTS / (code.cost + 7)).max(BLOCK)
}

pub fn is_serial(code: &Code, len: usize) -> bool {
    len < 2 * grain(code)
}

/// One evaluation. The inputs have one shape, of at least one axis, and should be coalesced
/// together. The outputs are row-major.
pub struct Map<'a, T> {
    cpu: Cpu,
    code: &'a Code,
    inputs: Inputs<'a, T>,
    /// The lengths of the last two axes, or one row of everything if rows are too short to use.
    size: [usize; 2],
    is_by_rows: bool,
    is_streamed: bool,
}

impl<'a, T: Real> Map<'a, T> {
    pub fn new(cpu: Cpu, code: &'a Code, inputs: Inputs<'a, T>, len: usize) -> Self {
        let rows = inputs.iter().flatten().next().and_then(|input| input.shape().last_chunk());
        let rows = rows.filter(|&&[_, columns]| rows_are_usable(columns));
        let is_whole = |input: &&Option<View<T>>| input.is_none_or(|input| input.data.len() >= len);
        let whole_inputs = inputs.iter().filter(is_whole).count();
        Self {
            cpu,
            code,
            inputs,
            size: rows.copied().unwrap_or([1, len]),
            is_by_rows: rows.is_some(),
            is_streamed: len * size_of::<T>() > STREAMED_BYTES / (whole_inputs + 1),
        }
    }

    /// The strides with which the machine can read an input where it lies.
    #[inline]
    fn strides(&self, layout: &Layout) -> Option<[usize; 2]> {
        match layout.strides[..] {
            [step @ (0 | 1)] => Some([0, step as usize]),
            [.., down @ (0..), step @ (0 | 1)] if self.is_by_rows => {
                Some([down as usize, step as usize])
            }
            _ if layout.is_splat() => Some([0, 0]),
            _ => layout.contiguous_range().map(|_| [self.size[1], 1]),
        }
    }

    /// How many inputs are copied, a block at a time, before the machine reads them.
    fn gathered(&self) -> usize {
        self.inputs
            .iter()
            .filter(|input| input.is_none_or(|input| self.strides(input.layout).is_none()))
            .count()
    }

    pub fn scratch_len(&self) -> usize {
        scratch_len(self.code) + self.gathered() * BLOCK
    }

    pub fn run_in_parallel(&self, outputs: &mut [&mut [T]]) {
        let len = outputs[0].len();
        let outputs: SmallVec<[_; 8]> =
            outputs.iter_mut().map(|output| Shared::new(output)).collect();
        for_each_range(len.div_ceil(BLOCK), grain(self.code) / BLOCK, |blocks| {
            let range = blocks.start * BLOCK..len.min(blocks.end * BLOCK);
            // SAFETY: each block belongs to one task.
            let parts = outputs.iter().map(|output| unsafe { output.slice(range.clone()) });
            let mut scratch = Buffer::scratch(self.scratch_len());
            self.run(range.clone(), &mut parts.collect::<SmallVec<[_; 8]>>(), &mut scratch);
        });
    }

    /// Like `run_in_parallel`, but `outputs[summed]` gets only the sum of each block.
    pub fn run_summing(&self, len: usize, outputs: &mut [&mut [T]], summed: usize) {
        const { assert!(BLOCK == REDUCTION_FAN * REDUCTION_FAN, "a block is a reduction's first group") };
        /// The blocks of one call of the machine. Their terms stay in the L1 cache.
        const TOGETHER: usize = 4;
        let outputs: SmallVec<[_; 8]> =
            outputs.iter_mut().map(|output| Shared::new(output)).collect();
        for_each_range(len.div_ceil(BLOCK), grain(self.code) / BLOCK, |blocks| {
            let mut scratch = Buffer::scratch(TOGETHER * BLOCK + self.scratch_len());
            let (terms, scratch) = scratch.split_at_mut(TOGETHER * BLOCK);
            for blocks in pieces(blocks, TOGETHER) {
                let range = blocks.start * BLOCK..len.min(blocks.end * BLOCK);
                let mut parts = SmallVec::<[_; 8]>::new();
                for (index, output) in outputs.iter().enumerate() {
                    let own = if index == summed { &blocks } else { &range };
                    // SAFETY: each block belongs to one task.
                    parts.push(unsafe { output.slice(own.clone()) });
                }
                let sums = std::mem::replace(&mut parts[summed], &mut terms[..range.len()]);
                self.run(range, &mut parts, scratch);
                for (terms, sum) in parts[summed].chunks(BLOCK).zip(sums.chunks_mut(1)) {
                    fold(self.cpu, Reduction::Sum, terms, [terms.len(), 1], sum);
                }
            }
        });
    }

    /// Computes the elements with these row-major indices, which are all that `outputs` hold.
    pub fn run(&self, range: Range<usize>, outputs: &mut [&mut [T]], scratch: &mut [T]) {
        let (scratch, blocks) = scratch.split_at_mut(scratch_len(self.code));
        // A rare path has the interpreter do all the elements of a call again.
        let most = if blocks.is_empty() && !self.code.has_rare_paths { usize::MAX } else { BLOCK };
        let mut start = range.start;
        while start < range.end {
            let size = self.next_rows(start, most.min(range.end - start));
            let part = start - range.start..start - range.start + size[0] * size[1];
            let mut blocks = blocks.chunks_mut(BLOCK);
            let mut inputs = SmallVec::<[_; 16]>::new();
            for (index, input) in self.inputs.iter().enumerate() {
                inputs.push(
                    match input.and_then(|input| Some((input, self.strides(input.layout)?))) {
                        Some((View { data, layout }, [row_stride, column_stride])) => {
                            let first =
                                if start == 0 { layout.offset } else { layout.position(start) };
                            Matrix { data: &data[first..], row_stride, column_stride }
                        }
                        None => {
                            let block = &mut blocks.next().expect("it was counted")[..part.len()];
                            match input {
                                Some(input) => read(input.data, input.layout, start, block),
                                None => block.copy_from_slice(&outputs[index][part.clone()]),
                            }
                            Matrix { data: block, row_stride: size[1], column_stride: 1 }
                        }
                    },
                );
            }
            let mut parts: SmallVec<[_; 8]> =
                outputs.iter_mut().map(|output| &mut output[part.clone()]).collect();
            Machine {
                cpu: self.cpu,
                code: self.code,
                inputs: &inputs,
                outputs: &mut parts,
                scratch,
                size,
                is_streamed: self.is_streamed,
            }
            .run();
            start += part.len();
        }
    }

    /// The size of the whole rows, or the part of one, that begin here and have at most `len`
    /// elements.
    #[inline]
    fn next_rows(&self, start: usize, len: usize) -> [usize; 2] {
        let [rows, columns] = self.size;
        if start == 0 && len >= rows * columns {
            return self.size;
        }
        let (row, column) = (start / columns % rows, start % columns);
        if column > 0 || len < columns {
            [1, len.min(columns - column)]
        } else {
            [(len / columns).min(rows - row), columns]
        }
    }
}

/// Evaluates a formula on whole arrays.
pub fn evaluate<T: Real>(cpu: Cpu, code: &Code, inputs: Inputs<T>, outputs: &mut [&mut [T]]) {
    let mut layouts: SmallVec<[_; 4]> =
        inputs.iter().flatten().map(|input| input.layout.clone()).collect();
    Layout::coalesce_together(&mut layouts);
    let mut layouts = layouts.iter();
    let inputs: SmallVec<[_; 8]> = inputs
        .iter()
        .map(|&input| Some(View { data: input?.data, layout: layouts.next()? }))
        .collect();
    Map::new(cpu, code, &inputs, outputs[0].len()).run_in_parallel(outputs);
}
