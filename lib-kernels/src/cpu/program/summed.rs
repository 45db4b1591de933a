//! Finds the results of large formulas that are only summed, as a loss's terms are. The formula then
//! stores the sum of each block in their place, which is the reduction's first level, so no bit changes.

use crate::cpu::map::is_serial;
use crate::ir::ops::Reduction;
use crate::ir::primitive::Primitive;
use crate::ir::program::{Instruction, Kernel, Program, Source};

/// How far after a formula its sum is looked for.
const REACH: usize = 4096;

/// A formula's output, and the instruction that sums it.
#[derive(Clone, Copy)]
pub struct Summed {
    pub output: usize,
    pub sum: usize,
}

/// Finds such an output of this instruction. The program must be a whole function:
/// a loop's body may read a slot in its next step.
pub fn find(program: &Program, formula: usize) -> Option<Summed> {
    let Instruction { kernel: Kernel::Map(code), outputs, .. } = &program.instructions[formula]
    else {
        return None;
    };
    let len = program.slots[outputs[0]].1;
    if is_serial(code.code(), len) {
        return None;
    }
    outputs.iter().enumerate().find_map(|(output, &slot)| {
        let sum = only_reader(program, formula, slot)?;
        sums_all(&program.instructions[sum], len).then_some(Summed { output, sum })
    })
}

/// The one instruction that reads what `writer` puts in a slot.
fn only_reader(program: &Program, writer: usize, slot: usize) -> Option<usize> {
    let mut reader = None;
    for (index, next) in program.instructions.iter().enumerate().skip(writer + 1) {
        if next.inputs.iter().any(|input| input.source == Source::Slot(slot)) {
            reader.replace(index).is_none().then_some(())?;
        }
        if next.outputs.contains(&slot) {
            // Other kernels may keep some of what the slot held.
            let replaces = matches!(next.kernel, Kernel::Map(_) | Kernel::Primitive(..));
            return reader.filter(|_| replaces);
        }
        if index - writer > REACH {
            return None;
        }
    }
    reader.filter(|_| program.outputs.iter().all(|output| output.source != Source::Slot(slot)))
}

fn sums_all(Instruction { kernel, inputs, .. }: &Instruction, len: usize) -> bool {
    let Kernel::Primitive(Primitive::Reduce { op: Reduction::Sum, .. }, spec) = kernel else {
        return false;
    };
    spec.shape.iter().all(|&len| len == 1) && inputs[0].layout.contiguous_range() == Some(0..len)
}
