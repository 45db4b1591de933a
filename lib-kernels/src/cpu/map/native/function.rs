//! Machine code in executable memory, and the checks in front of a call.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{Mmap, MmapMut};
use smallvec::SmallVec;

use super::Variant;
use super::frame::{Assembled, Entry, Rows, assemble};
use super::trace::trace;
use crate::cpu::bounds::{check_end, extent};
use crate::cpu::gemm::pack::Matrix;
use crate::cpu::map::code::Code;
use crate::cpu::map::machine::scratch_len;
use crate::cpu::prefetch::has_prefetchw;
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::tuning::MAX_LANES;

/// Each function is a mapping, of which Linux allows a process about 65,000.
const MAX_FUNCTIONS: usize = 8192;
static FUNCTIONS: AtomicUsize = AtomicUsize::new(0);

/// Longer code is interpreted, and so every offset fits 32 bits.
const MAX_ACTIONS: usize = 1 << 14;

/// A vector from any place in the first half begins with that many lanes of ones.
static TAIL_MASKS: [[i32; MAX_LANES]; 2] = [[-1; MAX_LANES], [0; MAX_LANES]];

pub struct Function {
    /// Never writable and executable at once.
    memory: Mmap,
    entry: usize,
    variant: Variant,
    inputs: usize,
    operands: usize,
    spill_bytes: usize,
    vector_bytes: usize,
    doubt_bytes: usize,
}

impl Function {
    /// Gives `None` for code that must be interpreted, or if the system allows no new code.
    #[cold]
    pub(super) fn new<T: Real>(code: &Code, variant: Variant) -> Option<Self> {
        if code.actions.len() > MAX_ACTIONS || FUNCTIONS.load(Relaxed) >= MAX_FUNCTIONS {
            return None;
        }
        let Assembled { bytes, entry, operands, spill_bytes, vector_bytes, doubt_bytes } =
            assemble(trace::<T>(code)?, code.inputs, variant, has_prefetchw());
        if spill_bytes > scratch_len(code) * size_of::<T>() {
            return None;
        }
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(&bytes);
        let memory = memory.make_exec().ok()?;
        FUNCTIONS.fetch_add(1, Relaxed);
        Some(Self {
            memory,
            entry,
            variant,
            inputs: code.inputs,
            operands,
            spill_bytes,
            vector_bytes,
            doubt_bytes,
        })
    }

    /// The outputs are row-major, and the size is not empty. It gives `false` if some element needs the
    /// rare path of a function, which only the interpreter has.
    #[inline]
    #[must_use]
    pub fn run<T: Real>(
        &self,
        inputs: &[Matrix<T>],
        outputs: &mut [&mut [T]],
        size @ [rows, columns]: [usize; 2],
        scratch: &mut [T],
    ) -> bool {
        let mut operands = SmallVec::<[Rows; 32]>::new();
        for (index, input) in inputs.iter().enumerate() {
            operands.push(self.input(index, input, size));
        }
        for output in outputs {
            operands.push(Rows::new(output[..rows.saturating_mul(columns)].as_mut_ptr(), columns));
        }
        // SAFETY: each operand was checked against the size, and the outputs are borrowed alone.
        unsafe { self.run_unchecked(&mut operands, size, scratch) }
    }

    /// Like `run`, on the inputs and then the outputs.
    ///
    /// # Safety
    ///
    /// As far as the size reaches, the inputs must be readable, and the outputs writable and apart from all others.
    #[inline(always)]
    #[must_use]
    pub unsafe fn run_unchecked<T: Real>(
        &self,
        operands: &mut [Rows],
        size: [usize; 2],
        scratch: &mut [T],
    ) -> bool {
        let doubts = ..self.doubt_bytes / size_of::<T>();
        if self.doubt_bytes > 0 {
            scratch[doubts].fill(T::ZERO);
        }
        // SAFETY: the caller promises it.
        unsafe { self.call(operands, size, scratch) };
        scratch[doubts].iter().fold(true, |is_sure, &doubt| is_sure & (doubt == T::ZERO))
    }

    /// For a formula of one output, which replaces its first input. It must have no rare paths.
    pub fn update<T: Real>(&self, block: &mut Block<T>, others: &[Matrix<T>], scratch: &mut [T]) {
        let (size, (start, stride)) = (block.size(), block.raw_parts());
        let others = (1..).zip(others).map(|(index, input)| self.input(index, input, size));
        let mut operands: SmallVec<[_; 4]> = others.collect();
        operands.insert(0, Rows::new(start, stride));
        // A constant formula reads none of them.
        operands.truncate(self.inputs);
        operands.push(Rows::new(start, stride));
        // SAFETY: the block is held alone, and the others were checked against its size.
        unsafe { self.call(&mut operands, size, scratch) }
    }

    #[inline(always)]
    fn input<T>(&self, index: usize, input: &Matrix<T>, [rows, columns]: [usize; 2]) -> Rows {
        let row_len = if self.variant.broadcasts.has(index) { 1 } else { columns };
        check_end(extent([rows, row_len], input.row_stride), input.data.len());
        Rows::new(input.data.as_ptr(), input.row_stride)
    }

    /// # Safety
    ///
    /// The inputs must be readable, and the outputs writable, as far as the size reaches.
    #[inline(always)]
    unsafe fn call<T: Real>(
        &self,
        operands: &mut [Rows],
        [rows, columns]: [usize; 2],
        scratch: &mut [T],
    ) {
        assert!(T::DTYPE == self.variant.dtype && operands.len() == self.operands);
        assert!(rows > 0 && size_of_val(scratch) >= self.spill_bytes);
        let row_bytes = columns * size_of::<T>();
        let tail_lanes = (row_bytes & (self.vector_bytes - 1)) / size_of::<i32>();
        let mask = TAIL_MASKS.as_flattened()[MAX_LANES - tail_lanes..].as_ptr();
        // SAFETY: `assemble` put a function of this type there, for an instruction set that a `Cpu`
        // vouched for. It touches only the operands, the scratch and the mask.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(self.memory[self.entry..].as_ptr());
            entry(operands.as_mut_ptr(), scratch.as_mut_ptr().cast(), rows, row_bytes, mask);
        }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        FUNCTIONS.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::bounds::assert_out_of_range;
    use crate::cpu::simd::InstructionSet;
    use crate::ir::dtype::DType;
    use crate::ir::formula::Formula;

    /// The checks come before the call, so the processor need not have the instructions.
    #[test]
    #[cfg(target_os = "linux")]
    fn operands_that_reach_past_their_slices_are_refused() {
        let (instruction_set, dtype) = (InstructionSet::Avx2, DType::F32);
        let variant =
            Variant { instruction_set, dtype, broadcasts: Default::default(), is_streamed: false };
        let function = Function::new::<f32>(Formula::new(|x| x.relu()).code(), variant).unwrap();
        for (rows, row_stride) in [(3, isize::MAX as usize), (usize::MAX / 16 + 2, 0)] {
            let inputs = [Matrix { data: &[0.0_f32; 48], row_stride, column_stride: 1 }];
            let (out, scratch) = (&mut [0.0; 48], &mut [0.0; 1024]);
            assert_out_of_range(|| _ = function.run(&inputs, &mut [out], [rows, 16], scratch));
        }
    }
}
