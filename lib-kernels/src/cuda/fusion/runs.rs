//! Chooses the instructions that share the next kernel.

use super::cost::{
    MAX_RUN, block_threads, is_elementwise, is_one_kernel, is_small, parallelism, result_len,
};
use super::hazards::{Hazards, Touch};
use super::members::{Mapped, TapedLoop};
use super::places::Scope;
use super::rows::loop_over_rows;
use super::writer::{Team, Writer};
use crate::cuda::checks::Signal;
use crate::cuda::instruction::Frame;
use crate::cuda::map::grid_batch;
use crate::cuda::work::{BLOCK_THREADS, Work};
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::layout::Layout;
use crate::ir::primitive::Primitive;
use crate::ir::program::{Access, Instruction, Kernel, Source};
use crate::ir::trips::Trips;

/// The instructions of a program that have no launch yet.
pub struct Run<'a> {
    pub frame: Frame<'a>,
    pub instructions: &'a [&'a Instruction],
    pub slots: &'a [(DType, usize)],
    /// Whether a slot is read after the last instruction.
    pub is_kept: &'a dyn Fn(usize) -> bool,
}

/// What the host must do after a generated kernel.
pub enum Fused {
    Nothing,
    /// Wait for it, since it may have ended early with an error.
    Wait,
    /// Wait, and run its last instruction, which is a check, if this is raised.
    Check(Signal),
    /// Launch it, since only its run shows how much memory it needs.
    Launch(Box<TapedLoop>),
}

/// Those of an elementwise instruction.
fn touches(instruction: &Instruction, slots: &[(DType, usize)]) -> Vec<Touch<Source>> {
    use Primitive::{Gather, Random};
    let Instruction { kernel, inputs, outputs } = instruction;
    let is_table =
        |index| index == 0 && matches!(kernel, Kernel::Primitive(Gather { .. } | Random { .. }, _));
    let read = |(index, Access { source, layout }): (usize, &Access)| Touch {
        buffer: *source,
        share: (!is_table(index)).then(|| (*source, layout.clone())),
        is_write: false,
    };
    let write = |&slot: &usize| {
        let layout = match kernel {
            Kernel::Copy(to, _) => to.clone(),
            _ => Layout::row_major([slots[slot].1][..].into()),
        };
        Touch {
            buffer: Source::Slot(slot),
            share: Some((Source::Slot(slot), layout)),
            is_write: true,
        }
    };
    inputs.iter().enumerate().map(read).chain(outputs.iter().map(write)).collect()
}

fn is_check(instruction: &Instruction) -> bool {
    matches!(instruction.kernel, Kernel::Check(_))
}

impl Run<'_> {
    /// How many of the first instructions pass a test. A check ends them, since it guards what follows.
    fn leading(&self, mut passes: impl FnMut(usize, &Instruction) -> bool) -> usize {
        let candidates = self.instructions.iter().take(MAX_RUN).enumerate();
        let follows_check = |index: usize| index > 0 && is_check(self.instructions[index - 1]);
        candidates.take_while(|&(index, x)| !follows_check(index) && passes(index, x)).count()
    }

    /// Whether a loop that the host drives may need the count of this one's steps.
    fn gives_count(&self, index: usize) -> bool {
        let Instruction { kernel: Kernel::Iterate(iteration), outputs, .. } =
            self.instructions[index]
        else {
            return false;
        };
        let Some(&count) = outputs.last().filter(|_| matches!(iteration.trips, Trips::While(_)))
        else {
            return false;
        };
        let verdict = |later: &&Instruction| {
            let reads = later.inputs.iter().any(|x| x.slot() == Some(count));
            (reads || later.outputs.contains(&count)).then_some(reads)
        };
        self.instructions[index + 1..]
            .iter()
            .find_map(verdict)
            .unwrap_or_else(|| (self.is_kept)(count))
    }

    /// Adds one kernel for the first instructions, and tells how many it took. It gives `None` if the
    /// first one is to run by itself.
    pub fn fuse(&self, work: &mut Work) -> Result<Option<(usize, Fused)>> {
        let (first, slots) = (self.instructions[0], self.slots);
        if let Kernel::Loop(tiled) = &first.kernel {
            if !is_one_kernel(tiled) {
                return Ok(None);
            } else if !tiled.has_thread_for_each_row {
                return work
                    .tiles(self.frame, first, tiled, "tiles")
                    .map(|()| Some((1, Fused::Nothing)));
            }
            let fused = match work.members(self.frame, first, tiled)? {
                Mapped::Added(false) => Fused::Nothing,
                Mapped::Added(true) => Fused::Wait,
                Mapped::Taped(taped) => Fused::Launch(taped),
            };
            return Ok(Some((1, fused)));
        }
        let in_block = self.leading(|index, x| is_small(x, slots) && !self.gives_count(index));
        let rows = loop_over_rows(self.instructions, slots, self.is_kept)
            .filter(|&(_, count)| count > in_block);
        if let Some((instruction @ Instruction { kernel: Kernel::Loop(tiled), .. }, count)) = &rows
        {
            work.tiles(self.frame, instruction, tiled, "rows")?;
            return Ok(Some((*count, Fused::Nothing)));
        }
        let mut hazards = Hazards::new();
        let in_grid = self.leading(|_, x| {
            let touches = is_elementwise(&x.kernel).then(|| touches(x, slots));
            touches
                .filter(|touches| !hazards.need_barrier(touches))
                .map(|x| hazards.add(x))
                .is_some()
        });
        // A kernel of its own serves all shapes.
        let is_lone = in_grid == 1
            && in_block <= 1
            && !matches!(first.kernel, Kernel::Check(_) | Kernel::Draw(_));
        let count = in_grid.max(in_block);
        if count == 0 || is_lone {
            return Ok(None);
        }
        let run = &self.instructions[..count];
        let (team, blocks, threads) = if in_grid == count {
            let longest = run.iter().map(|x| result_len(x, slots)).max().unwrap_or(0);
            (
                Team::Grid,
                longest.div_ceil(BLOCK_THREADS * grid_batch(longest)).max(1),
                block_threads(longest).min(BLOCK_THREADS),
            )
        } else {
            let threads =
                block_threads(run.iter().map(|x| parallelism(x, slots)).max().unwrap_or(0));
            (Team::Block(threads), 1, threads)
        };
        let mut writer = Writer::new(work, self.frame.constants, team, "instructions");
        let fused = self.write(&mut writer, run)?;
        writer.launch(blocks, threads)?;
        work.end_operation();
        Ok(Some((count, fused)))
    }

    fn write(&self, writer: &mut Writer, run: &[&Instruction]) -> Result<Fused> {
        let mut scope = Scope::Arguments(self.frame);
        for instruction in run {
            if is_check(instruction) {
                let (holds, failed) =
                    (writer.operand(&scope, &instruction.inputs[0]), Signal::default());
                let (word, out) =
                    (writer.work.check(failed.verdict())?, scope.slot(instruction.outputs[0]));
                writer.check(holds.clone(), &word, out.row_major(holds.shape()));
                return Ok(Fused::Check(failed));
            }
            writer.instruction(&mut scope, instruction, self.slots)?;
        }
        Ok(if writer.can_stop { Fused::Wait } else { Fused::Nothing })
    }
}
