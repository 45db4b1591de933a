//! A program, ready to run on its device.

use super::with_backend;
use crate::backend::{Arguments, Host, Runner};
use crate::cpu::Cpu;
use crate::error::Result;
use crate::ir::device::Device;
use crate::ir::program::{Program, Switches};
use crate::memory::array::Array;

/// A program with its constants and the buffers that its runs have used. Any number of threads may
/// run it at once.
#[doc(hidden)]
pub struct Executable {
    program: Program,
    constants: Vec<Array>,
    runner: Box<dyn Runner>,
}

#[doc(hidden)]
impl Executable {
    /// The constants are row-major and on the device.
    pub fn new(
        program: Program,
        constants: Vec<Array>,
        device: Device,
        switches: Switches,
    ) -> Result<Self> {
        let mut cpu = Cpu::new();
        cpu.switches = switches;
        let runner = with_backend(cpu, device, |backend| Ok(backend.load(&program)))?;
        Ok(Self { program, constants, runner })
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn constants(&self) -> &[Array] {
        &self.constants
    }

    /// Roughly the host memory of the instructions.
    pub fn code_bytes(&self) -> usize {
        self.program.code_bytes() + self.runner.code_bytes()
    }

    /// Runs the program on inputs of the shapes and types that it was made for.
    pub fn run(&self, inputs: &[&Array], host: Host) -> Result<Vec<Array>> {
        if !inputs.iter().all(|input| is_ready(input)) {
            let copies = inputs.iter().map(|input| input.contiguous(Cpu::new()));
            let copies = copies.collect::<Result<Vec<_>>>()?;
            return self.run(&copies.iter().collect::<Vec<_>>(), host);
        }
        self.runner.run(&self.program, Arguments { inputs, constants: &self.constants, host })
    }

    /// Like `run`. Where the program would copy an input that nothing else can see, it takes its buffer.
    pub fn run_owned(&self, mut inputs: Vec<Array>, host: Host) -> Result<Vec<Array>> {
        for input in inputs.iter_mut().filter(|input| !is_ready(input)) {
            *input = input.contiguous(Cpu::new())?;
        }
        self.runner.run_owned(&self.program, inputs, &self.constants, host)
    }
}

/// A GPU fills its copy of a constant input itself.
fn is_ready(input: &Array) -> bool {
    input.is_row_major() || input.is_device_fill()
}
