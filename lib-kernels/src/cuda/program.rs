//! Runs a [`Program`] as CUDA graphs, in memory of its own.
//!
//! A graph holds fixed addresses. So one kernel copies all the inputs in, the graph runs, and one
//! kernel copies all the results out. A [`Loan`] needs neither copy.

use std::sync::{Arc, Mutex, Weak};

use super::blas::matmul;
use super::gpu::Gpu;
use super::instruction::Frame;
use super::kernel::KernelBuilder;
use super::loan::{Loan, lendable};
use super::stages::{RunState, Stage, StageBuilder};
use super::work::{BLOCK_THREADS, Data, View, Work};
use crate::backend::{Arguments, CudaMatmul, Host, Runner};
use crate::error::Result;
use crate::ir::donation::Donation;
use crate::ir::program::{Access, Program};
use crate::memory::array::Array;
use crate::sync::lock;

/// As many as fit a kernel's arguments.
const COPIES_PER_LAUNCH: usize = 120;

/// The blocks of one copy, each of which loops.
const COPY_BLOCKS: usize = 512;

pub struct CudaRunner {
    gpu: &'static Gpu,
    /// The program's instances that no thread is running.
    idle: Arc<Mutex<Vec<Instance>>>,
}

/// The programs that have run on a GPU, so that it can take back the memory of their instances.
#[derive(Default)]
pub struct Programs(Mutex<Vec<Weak<Mutex<Vec<Instance>>>>>);

struct Instance {
    inputs: Vec<View>,
    slots: Vec<View>,
    stages: Vec<Stage>,
    /// It holds the memory of the inputs and the slots.
    memory: Work,
    loans: Vec<Loan>,
    matmul: CudaMatmul,
}

impl Programs {
    fn add(&self, CudaRunner { idle, .. }: &CudaRunner) {
        let mut programs = lock(&self.0);
        if Arc::weak_count(idle) == 0 {
            programs.retain(|program| program.strong_count() > 0);
            programs.push(Arc::downgrade(idle));
        }
    }

    /// A program that loses its instances builds another when it next runs.
    pub fn drop_idle_instances(&self) {
        lock(&self.0).iter().filter_map(Weak::upgrade).for_each(|idle| lock(&idle).clear());
    }
}

impl CudaRunner {
    pub fn new(gpu: &'static Gpu) -> Self {
        Self { gpu, idle: Arc::default() }
    }

    /// An idle instance that lends results, or one that does not.
    fn take_idle(&self, has_loans: bool) -> Option<Instance> {
        let mut idle = lock(&self.idle);
        let position = idle.iter().rposition(|instance| instance.loans.is_empty() != has_loans)?;
        Some(idle.remove(position)).filter(|instance| instance.matmul == matmul())
    }

    fn run_on(
        &self,
        idle: Option<Instance>,
        program: &Program,
        arguments: Arguments,
        lent: &[Donation],
    ) -> Result<Vec<Array>> {
        let gpu = self.gpu;
        let new =
            || Instance::new(gpu, program, arguments, lent).inspect(|_| gpu.programs.add(self));
        let instance = idle.map_or_else(new, Ok)?;
        let outputs = instance.run(program, arguments);
        lock(&self.idle).push(instance);
        outputs
    }
}

impl Runner for CudaRunner {
    fn run(&self, program: &Program, arguments: Arguments) -> Result<Vec<Array>> {
        self.run_on(self.take_idle(false), program, arguments, &[])
    }

    fn run_owned(
        &self,
        program: &Program,
        mut inputs: Vec<Array>,
        constants: &[Array],
        host: Host,
    ) -> Result<Vec<Array>> {
        let (idle, lent) = match self.take_idle(true) {
            Some(idle) if idle.loans.iter().all(|loan| loan.is_returned(&mut inputs)) => {
                (Some(idle), Vec::new())
            }
            // Its results are still in use, and copying costs less than another graph for each call.
            Some(busy) => {
                lock(&self.idle).push(busy);
                (self.take_idle(false), Vec::new())
            }
            None => {
                let lent = lendable(program, &inputs);
                (if lent.is_empty() { self.take_idle(false) } else { None }, lent)
            }
        };
        let inputs = &Vec::from_iter(&inputs);
        self.run_on(idle, program, Arguments { inputs, constants, host }, &lent)
    }

    fn code_bytes(&self) -> usize {
        0
    }
}

impl Instance {
    fn new(
        gpu: &'static Gpu,
        program: &Program,
        arguments: Arguments,
        lent: &[Donation],
    ) -> Result<Self> {
        let loans = lent.iter().map(|&donation| Loan::new(gpu, program, donation));
        let loans: Vec<_> = loans.collect::<Result<_>>()?;
        let mut memory = Work::new(gpu);
        let mut place = |loan: Option<&Loan>, dtype, shape: &[usize]| match loan {
            Some(loan) => Ok(loan.view(shape)),
            None => memory.hold(dtype, shape),
        };
        let inputs = arguments.inputs.iter().enumerate().map(|(input, x)| {
            place(
                loans.iter().find(|loan| loan.donation.input == input),
                x.spec().dtype,
                x.spec().shape,
            )
        });
        let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
        let slots = program.slots.iter().enumerate().map(|(slot, &(dtype, len))| {
            place(loans.iter().find(|loan| loan.donation.slot == slot), dtype, &[len])
        });
        let slots: Vec<_> = slots.collect::<Result<_>>()?;
        let frame = Frame { inputs: &inputs, constants: arguments.constants, slots: &slots };
        let mut builder = StageBuilder::new(gpu);
        let mut next = 0;
        for skipped in lent.iter().map(|donation| donation.instruction) {
            builder.add_all(frame, &program.instructions[next..skipped])?;
            next = skipped + 1;
        }
        builder.add_all(frame, &program.instructions[next..])?;
        Ok(Self { inputs, slots, stages: builder.finish(), memory, loans, matmul: matmul() })
    }

    fn run(&self, program: &Program, arguments: Arguments) -> Result<Vec<Array>> {
        let (gpu, inputs) = (self.memory.gpu, arguments.inputs);
        let is_in_place = |index: usize| {
            self.loans.iter().any(|loan| loan.donation.input == index && loan.holds(inputs[index]))
        };
        let moved = (0..inputs.len()).filter(|&index| !is_in_place(index));
        copy_now(
            gpu,
            moved.map(|index| (View::of(inputs[index]), self.inputs[index].clone())).collect(),
        )?;
        let (tapes, counts) = Default::default();
        RunState { gpu, host: arguments.host, tapes, counts }.run(&self.stages)?;
        self.arrays(arguments, &program.outputs)
    }

    /// Arrays that no later run will overwrite while they can be seen.
    fn arrays(&self, arguments: Arguments, accesses: &[Access]) -> Result<Vec<Array>> {
        let (gpu, mut copies) = (self.memory.gpu, Vec::new());
        let arrays = arguments.arrays(accesses, |slot| {
            if let Some(loan) = self.loans.iter().find(|loan| loan.donation.slot == slot) {
                return Ok(loan.lend(gpu));
            }
            let slot = &self.slots[slot];
            let buffer = gpu.allocate(slot.dtype, slot.layout.len())?;
            copies.push((slot.clone(), View::row_major(&buffer, slot.shape())));
            Ok(buffer.into())
        })?;
        copy_now(gpu, copies).and(Ok(arrays))
    }
}

fn copy_now(gpu: &'static Gpu, copies: Vec<(View, View)>) -> Result<()> {
    let mut work = Work::new(gpu);
    work.copy_all(copies)?;
    work.finish()
}

impl Work {
    /// Copies row-major views, or fills, to row-major views, many in each launch.
    pub fn copy_all(&mut self, mut copies: Vec<(View, View)>) -> Result<()> {
        copies.retain(|(_, to)| !to.layout.is_empty());
        for copies in copies.chunks(COPIES_PER_LAUNCH) {
            let mut table = [0; 4 * COPIES_PER_LAUNCH];
            for ((from, to), row) in copies.iter().zip(table.as_chunks_mut().0) {
                let [
                    Data::Address(source) | Data::Value(source),
                    Data::Address(target) | Data::Value(target),
                ] = [from.start(), to.start()];
                let kind = 2 * to.dtype.size() + usize::from(matches!(from.data, Data::Value(_)));
                *row = [source, target, to.layout.len() as u64, kind as u64];
            }
            let longest = copies.iter().map(|(_, to)| to.layout.len()).max().unwrap_or(0);
            let blocks = [longest.div_ceil(4 * BLOCK_THREADS).min(COPY_BLOCKS), copies.len()];
            let threads = longest.next_multiple_of(32).min(BLOCK_THREADS);
            self.launch(
                KernelBuilder::new().words("table", &table),
                include_str!("kernels/copy_all.cu"),
                blocks,
                threads,
            )?;
        }
        Ok(())
    }
}
