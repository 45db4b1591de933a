//! A result that stays in a program's own memory, so that the next run can change it in place.
//!
//! A graph holds fixed addresses, so it cannot take over a donated buffer. It lends its slot instead.

use std::sync::Arc;

use super::gpu::Gpu;
use super::memory::Buffer;
use super::work::{Data, View};
use crate::error::Result;
use crate::ir::device::Device;
use crate::ir::donation::Donation;
use crate::ir::program::{Program, Source};
use crate::memory::array::{Array, DeviceMemory, Memory};

/// One buffer that is both an input and the slot to which the program would copy it.
pub struct Loan {
    pub donation: Donation,
    buffer: Arc<Buffer>,
}

/// The donations whose slot holds nothing before the copy, and a result at the end.
pub fn lendable(program: &Program, inputs: &[Array]) -> Vec<Donation> {
    let mut donations = program.donations(&Vec::from_iter(inputs.iter().map(|x| x.layout.len())));
    donations.retain(|&Donation { instruction, slot, .. }| {
        program.instructions[..instruction].iter().all(|earlier| !earlier.outputs.contains(&slot))
            && program.outputs.iter().any(|output| output.source == Source::Slot(slot))
    });
    donations
}

impl Loan {
    pub fn new(gpu: &'static Gpu, program: &Program, donation: Donation) -> Result<Self> {
        let (dtype, len) = program.slots[donation.slot];
        Ok(Self { donation, buffer: Arc::new(gpu.allocate(dtype, len)?) })
    }

    pub fn view(&self, shape: &[usize]) -> View {
        View::row_major(&self.buffer, shape)
    }

    /// Whether a row-major input is this buffer.
    pub fn holds(&self, input: &Array) -> bool {
        matches!(View::of(input).start(), Data::Address(start) if start == self.buffer.address())
    }

    /// Whether a run may overwrite the buffer: nothing borrows it, or only the input that is given up.
    pub fn is_returned(&self, inputs: &mut [Array]) -> bool {
        let input = &mut inputs[self.donation.input];
        Arc::strong_count(&self.buffer) == 1 || self.holds(input) && input.is_writable()
    }

    pub fn lend(&self, gpu: &Gpu) -> Memory {
        Memory::Device(DeviceMemory {
            device: Device::Cuda(gpu.ordinal),
            dtype: self.buffer.dtype,
            address: self.buffer.address(),
            _owner: Box::new(self.buffer.clone()),
        })
    }
}
