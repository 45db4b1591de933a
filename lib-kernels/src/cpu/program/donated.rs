//! The buffers that a run takes over from its inputs, in place of copying them.

use std::mem::replace;
use std::sync::Arc;

use super::prepared::{Prepared, Step};
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::program::{Access, Program, Source};
use crate::memory::array::{Array, Memory};
use crate::memory::storage::Storage;

/// For each input, its buffer until the instruction that would copy it.
#[derive(Default)]
pub struct Donated(Vec<Option<Storage>>);

impl Donated {
    /// Takes the buffers that nothing else can see, and leaves empty arrays in their place.
    pub fn new(program: &Program, prepared: &Prepared, inputs: &mut [Array]) -> Result<Self> {
        let lens: Vec<_> = inputs.iter().map(|input| input.layout.len()).collect();
        let mut buffers: Vec<_> = inputs.iter().map(|_| None).collect();
        for donation in program.donations(&lens) {
            let input = &mut inputs[donation.input];
            // A short copy has a prepared form, which does not look here.
            let is_long = matches!(prepared.steps[donation.instruction], Step::Other);
            if is_long && input.layout.offset == 0 && input.is_writable() {
                let memory = replace(input, Array::full(&[0], 0.0, DType::F32)?).memory;
                let Some(Memory::Host(storage)) = Arc::into_inner(memory) else {
                    unreachable!("a writable array on the host owns its buffer")
                };
                buffers[donation.input] = Some(storage);
            }
        }
        Ok(Self(buffers))
    }

    pub fn take(&mut self, access: &Access) -> Option<Storage> {
        let Source::Input(input) = access.source else { return None };
        self.0.get_mut(input)?.take()
    }
}
