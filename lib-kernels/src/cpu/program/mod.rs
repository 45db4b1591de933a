//! Runs a [`Program`] on the host.

mod donated;
mod iteration;
mod joints;
mod narrow;
mod prepared;
mod run;
mod step;
mod summed;
mod tiles;
mod totals;

use donated::Donated;
use prepared::{Prepared, Step};
use smallvec::SmallVec;

use super::simd::Cpu;
use crate::backend::{Arguments, Host, Runner};
use crate::error::Result;
use crate::ir::dtype::{DType, FloatType};
use crate::ir::program::{Access, Instruction, Kernel, Program, Source};
use crate::memory::array::{Array, Memory};
use crate::memory::cache::{self, Charge, Kept, Meter, Priority};
use crate::memory::element::Element;
use crate::memory::storage::{Operand, Slice, Slot};

/// What a program keeps from run to run.
pub struct CpuRunner {
    cpu: Cpu,
    prepared: Prepared,
    idle: Kept<Scratch>,
}

/// The buffers of one run, and their charge against the budget.
#[derive(Default)]
struct Scratch {
    workspace: Workspace,
    /// With the number of tiles that it covers, which grows as more threads join in.
    charge: Option<(usize, Charge)>,
}

/// One thread's buffers for one program.
#[derive(Default)]
struct Workspace {
    slots: Vec<Slot>,
    scratch: KernelScratch,
    loops: Vec<tiles::Buffers>,
    /// For the body of each `Iteration`.
    bodies: Vec<Workspace>,
    /// The arena and the tapes, if this is the body of a narrow loop.
    narrow: Vec<Slot>,
    donated: Donated,
    /// Whether this is the first tile of its chunk, whose sums are not all set yet.
    is_first_tile: bool,
}

/// The working memory of kernels, for each float type.
#[derive(Default)]
struct KernelScratch([Slot; 2]);

impl KernelScratch {
    #[inline]
    fn of(&mut self, dtype: DType) -> &mut Slot {
        let [singles, doubles] = &mut self.0;
        match FloatType::expect(dtype) {
            FloatType::BF16 | FloatType::F16 | FloatType::F32 => singles,
            FloatType::F64 => doubles,
        }
    }
}

impl Workspace {
    fn bytes(&self) -> usize {
        let own: usize =
            self.slots.iter().chain(&self.scratch.0).chain(&self.narrow).map(Slot::bytes).sum();
        own + self.loops.iter().map(tiles::Buffers::bytes).sum::<usize>()
            + self.bodies.iter().map(Self::bytes).sum::<usize>()
    }

    fn tile_count(&mut self) -> usize {
        let own: usize = self.loops.iter_mut().map(tiles::Buffers::tile_count).sum();
        own + self.bodies.iter_mut().map(Self::tile_count).sum::<usize>()
    }
}

/// What a program reads, apart from its slots.
#[derive(Clone, Copy)]
struct Context<'a> {
    cpu: Cpu,
    inputs: &'a [Slice<'a>],
    constants: &'a [Array],
    /// True inside a tile, where kernels stay on one thread because the loop uses the others.
    is_in_tile: bool,
}

impl<'a> Context<'a> {
    #[inline(always)]
    fn slice(&self, slots: &'a [Slot], source: Source) -> Slice<'a> {
        match source {
            Source::Input(index) => self.inputs[index],
            Source::Constant(index) => self.constants[index].row_major_slice(),
            Source::Slot(index) => slots[index].slice(),
        }
    }

    #[inline(always)]
    fn elements<T: Element>(&self, slots: &'a [Slot], source: Source) -> &'a [T] {
        match source {
            Source::Slot(index) => slots[index].elements(),
            _ => T::recover(self.slice(slots, source)).expect("an operand has its kernel's type"),
        }
    }

    fn read(&self, slots: &'a [Slot], access: &'a Access) -> Operand<'a> {
        Operand { slice: self.slice(slots, access.source), layout: &access.layout }
    }
}

impl CpuRunner {
    pub fn new(cpu: Cpu, program: &Program) -> Self {
        let idle = Kept::new(Priority::Scratch, Meter::default());
        Self { cpu, prepared: Prepared::of_function(program), idle }
    }

    fn take_scratch(&self) -> Scratch {
        self.idle.take().unwrap_or_else(|| {
            cache::share_scratch();
            Scratch::default()
        })
    }

    fn keep_scratch(&self, mut scratch: Scratch) {
        let tiles = scratch.workspace.tile_count();
        let is_charged = scratch.charge.as_ref().is_some_and(|&(charged, _)| charged == tiles);
        if is_charged && !self.prepared.has_tapes {
            return self.idle.put(scratch);
        }
        scratch.charge = Some((tiles, self.idle.meter().charge(scratch.workspace.bytes())));
        self.idle.put(scratch);
        cache::enforce_budget();
    }

    fn run_main(
        &self,
        main: &Program,
        arguments: Arguments,
        donated: Donated,
    ) -> Result<Vec<Array>> {
        let Arguments { inputs, constants, host } = arguments;
        let slices: SmallVec<[_; 16]> =
            inputs.iter().map(|input| input.row_major_slice()).collect();
        let context = Context { cpu: self.cpu, inputs: &slices, constants, is_in_tile: false };
        let mut scratch = self.take_scratch();
        let workspace = &mut scratch.workspace;
        workspace.slots.resize_with(main.slots.len(), Slot::default);
        workspace.donated = donated;
        run_instructions(context, Some(host), main, &self.prepared, workspace)?;

        let mut take = |slot: usize| workspace.slots[slot].0.take().expect("an output is written");
        let outputs = arguments.arrays(&main.outputs, |slot| Ok(Memory::Host(take(slot))));
        self.keep_scratch(scratch);
        outputs
    }
}

impl Runner for CpuRunner {
    fn run(&self, main: &Program, arguments: Arguments) -> Result<Vec<Array>> {
        self.run_main(main, arguments, Donated::default())
    }

    fn run_owned(
        &self,
        main: &Program,
        mut inputs: Vec<Array>,
        constants: &[Array],
        host: Host,
    ) -> Result<Vec<Array>> {
        let donated = Donated::new(main, &self.prepared, &mut inputs)?;
        let inputs = &Vec::from_iter(&inputs);
        self.run_main(main, Arguments { inputs, constants, host }, donated)
    }

    fn code_bytes(&self) -> usize {
        self.prepared.bytes()
    }
}

/// A tile has no `host`, since it may be on another thread.
#[inline]
fn run_instructions(
    context: Context,
    host: Option<Host>,
    program: &Program,
    prepared: &Prepared,
    workspace: &mut Workspace,
) -> Result<()> {
    for (step, instruction) in prepared.steps.iter().zip(&program.instructions) {
        match (step, &instruction.kernel) {
            (Step::Small(step), _) => prepared.run(step, &context, workspace)?,
            (Step::Run(run), _) => {
                let slot = instruction.outputs[0];
                run.write_slot(&context, &mut workspace.slots, slot, program.slots[slot])?;
            }
            (&Step::SummingMap(output), _) => {
                step::map_summing(context, program, instruction, output, workspace)?
            }
            (Step::SumOfBlocks, _) => {
                step::sum_of_blocks(context, program, instruction, workspace)?
            }
            (Step::Loop(bodies, index), Kernel::Loop(tiled)) => {
                let Workspace { slots, loops, .. } = workspace;
                loops.resize_with(prepared.tile_loops, tiles::Buffers::default);
                tiles::run(
                    context,
                    program,
                    instruction,
                    (tiled, bodies),
                    slots,
                    &mut loops[*index],
                )?;
            }
            (Step::Loop(body, index), Kernel::Iterate(steps)) => {
                let Workspace { slots, bodies, .. } = workspace;
                bodies.resize_with(prepared.iterations, Workspace::default);
                iteration::run(
                    context,
                    host,
                    instruction,
                    (steps, &body[0]),
                    slots,
                    &mut bodies[*index],
                )?;
            }
            (_, &Kernel::Host(function)) => {
                let host = host.expect("no tile calls the host");
                call_host(context, instruction, &mut workspace.slots, |x| host(function, x))?
            }
            _ => step::run(context, program, instruction, workspace)?,
        }
    }
    Ok(())
}

/// The function gets copies, since it may keep what it is given.
fn call_host(
    context: Context,
    Instruction { inputs, outputs, .. }: &Instruction,
    slots: &mut [Slot],
    function: impl FnOnce(Vec<Array>) -> Result<Vec<Array>>,
) -> Result<()> {
    let copy = |access: &Access| {
        let storage = context.cpu.copy(context.read(slots, access))?;
        Ok(Array::row_major(Memory::Host(storage), access.layout.shape.clone()))
    };
    let results = function(inputs.iter().map(copy).collect::<Result<_>>()?)?;
    for (&slot, result) in outputs.iter().zip(results) {
        slots[slot] = Slot(Some(context.cpu.copy(result.operand())?));
    }
    Ok(())
}
