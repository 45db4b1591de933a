//! Buffer donation: the copies that a program can skip if it owns its inputs.

use crate::ir::program::{Access, Instruction, Kernel, Program, Source, Write};

/// An instruction that copies a whole input to a slot, and is the only reader of that input.
#[derive(Clone, Copy)]
pub struct Donation {
    pub instruction: usize,
    pub input: usize,
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub slot: usize,
}

impl Program {
    /// The copies at which the slot could take over the input's buffer, for inputs of these lengths.
    pub(crate) fn donations(&self, lens: &[usize]) -> Vec<Donation> {
        let mut readers = vec![0; lens.len()];
        for access in self.instructions.iter().flat_map(|x| &x.inputs).chain(&self.outputs) {
            if let Source::Input(input) = access.source {
                readers[input] += 1;
            }
        }
        let donation =
            |(instruction, Instruction { kernel, inputs, outputs }): (_, &Instruction)| {
                let (
                    Kernel::Copy(to, Write::Replace),
                    &[Access { source: Source::Input(input), ref layout }],
                    &[slot],
                ) = (kernel, &inputs[..], &outputs[..])
                else {
                    return None;
                };
                let whole = Some(0..lens[input]);
                let is_whole = self.slots[slot].1 == lens[input]
                    && layout.contiguous_range() == whole
                    && to.contiguous_range() == whole;
                (is_whole && readers[input] == 1).then_some(Donation { instruction, input, slot })
            };
        self.instructions.iter().enumerate().filter_map(donation).collect()
    }
}
