//! A program's small instructions in a compact form, with their decisions made ahead. In a long
//! program, fetching an instruction would otherwise take longer than running it.

#![allow(unsafe_code)]

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::narrow::Narrow;
use super::run::Run;
use super::summed::{self, Summed};
use super::{Context, Workspace};
use crate::cpu::gemm::pack::Matrix;
use crate::cpu::gemm::small::{self, Term};
use crate::cpu::map::machine::{Machine, scratch_len};
use crate::cpu::map::{Broadcasts, Code, Rows, is_serial, rows_are_usable};
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::error::Result;
use crate::ir::dtype::{DType, with_float};
use crate::ir::program::Write;
use crate::ir::program::{Access, Body, Instruction, Kernel, Program, Source};
use crate::ir::trips::Trips;
use crate::memory::storage::Slot;

/// A formula's machine code takes about a page.
const MACHINE_CODE_BYTES: usize = 4096;

/// A step for each of a program's instructions.
#[derive(Default)]
pub struct Prepared {
    pub steps: Vec<Step>,
    operands: Vec<Operand>,
    outputs: Vec<usize>,
    /// How many different formulas there are.
    formulas: usize,
    pub tile_loops: usize,
    pub iterations: usize,
    /// Whether its buffers can grow from run to run.
    pub has_tapes: bool,
    /// In a tile's body, whether each sum is set by its first term, and so need not start as zeros.
    pub is_overwritten: Vec<bool>,
    /// In a loop's body, the short form of each copy to a stack.
    pub stores: Vec<Option<Run>>,
    /// In a loop's body, the faster form of the whole loop, if it has one.
    pub narrow: Option<Box<Narrow>>,
}

pub enum Step {
    Small(Small),
    Run(Run),
    /// The bodies, and the loop's number among those of its kind.
    Loop(Vec<Prepared>, usize),
    /// A formula, and the index of its output that is [only summed](summed).
    SummingMap(usize),
    SumOfBlocks,
    Other,
}

pub struct Small {
    kernel: SmallKernel,
    dtype: DType,
    /// Planes, rows and columns.
    size: [usize; 3],
    operands: Range<usize>,
    outputs: Range<usize>,
}

enum SmallKernel {
    Map(Arc<Code>, Broadcasts),
    Products { write: Write, overwrites: bool },
}

/// A view of at most three axes.
struct Operand {
    source: Source,
    offset: usize,
    strides: [usize; 3],
    columns: usize,
    /// One past the last element that it reads.
    end: usize,
}

/// Three values, with `fill` in front of fewer.
fn padded(values: impl ExactSizeIterator<Item = usize>, fill: usize) -> [usize; 3] {
    let mut all = [fill; 3];
    all[3 - values.len()..].iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
    all
}

impl Operand {
    fn new(Access { source, layout }: &Access) -> Self {
        let strides = padded(layout.strides.iter().map(|&stride| stride as usize), 0);
        Self {
            source: *source,
            offset: layout.offset,
            strides,
            columns: layout.shape[layout.shape.len() - 1],
            end: layout.shape.iter().zip(&layout.strides).fold(
                layout.offset.saturating_add(1),
                |end, (&len, &stride)| {
                    end.saturating_add(len.saturating_sub(1).saturating_mul(stride as usize))
                },
            ),
        }
    }

    #[inline(always)]
    fn matrix<'a, T: Real>(&self, context: &Context<'a>, slots: &'a [Slot]) -> Matrix<'a, T> {
        let data = context.elements(slots, self.source);
        let [_, row_stride, column_stride] = self.strides;
        Matrix { data: &data[self.offset..], row_stride, column_stride }
    }
}

impl Prepared {
    pub fn of_function(program: &Program) -> Self {
        let mut prepared = Self::new(program, false);
        for formula in 0..prepared.steps.len() {
            if let Some(Summed { output, sum }) = summed::find(program, formula) {
                prepared.steps[formula] = Step::SummingMap(output);
                prepared.steps[sum] = Step::SumOfBlocks;
            }
        }
        prepared
    }

    fn new(program: &Program, is_in_tile: bool) -> Self {
        let (mut prepared, mut codes) = (Self::default(), FxHashMap::default());
        for Instruction { kernel, inputs, outputs } in &program.instructions {
            let (dtype, len) = program.slots[outputs[0]];
            let (kernel, size) = match kernel {
                &Kernel::Products(write) => (
                    SmallKernel::Products { write, overwrites: false },
                    [1, inputs[0].layout.shape[0], inputs[1].layout.shape[1]],
                ),
                Kernel::Map(formula)
                    if is_direct(inputs) && (is_in_tile || is_serial(formula.code(), len)) =>
                {
                    let is_own = |(index, slot): (usize, &usize)| {
                        !outputs[..index].contains(slot)
                            && inputs.iter().all(|x| x.source != Source::Slot(*slot))
                    };
                    assert!(
                        outputs.iter().enumerate().all(is_own),
                        "each output has a buffer of its own"
                    );
                    assert!(inputs.iter().all(|x| x.layout.shape == inputs[0].layout.shape));
                    formula.code().expect_reuse();
                    let code = codes
                        .entry(formula.code())
                        .or_insert_with(|| Arc::new(formula.code().clone()));
                    (
                        SmallKernel::Map(
                            code.clone(),
                            Broadcasts::new(inputs.iter().map(|x| Operand::new(x).strides[2])),
                        ),
                        padded(inputs[0].layout.shape.iter().copied(), 1),
                    )
                }
                Kernel::Copy(to, write) if Run::new(&inputs[0], to, *write).is_some() => {
                    prepared.steps.extend(Run::new(&inputs[0], to, *write).map(Step::Run));
                    continue;
                }
                Kernel::Loop(_) | Kernel::Iterate(_) => {
                    prepared.add_loop(kernel, is_in_tile);
                    continue;
                }
                _ => {
                    prepared.formulas += usize::from(matches!(kernel, Kernel::Map(_)));
                    prepared.steps.push(Step::Other);
                    continue;
                }
            };
            let firsts = [prepared.operands.len(), prepared.outputs.len()];
            prepared.operands.extend(inputs.iter().map(Operand::new));
            prepared.outputs.extend(outputs);
            let (operands, outputs) =
                (firsts[0]..prepared.operands.len(), firsts[1]..prepared.outputs.len());
            prepared.steps.push(Step::Small(Small { kernel, dtype, size, operands, outputs }));
        }
        prepared.formulas += codes.len();
        prepared.steps.shrink_to_fit();
        prepared.operands.shrink_to_fit();
        prepared.outputs.shrink_to_fit();
        prepared
    }

    fn add_loop(&mut self, kernel: &Kernel, is_in_tile: bool) {
        let is_tiled = matches!(kernel, Kernel::Loop(_));
        let prepare = |Body { program, stores }: &Body| {
            let stores = program
                .outputs
                .iter()
                .zip(stores)
                .map(|(from, to)| Run::new(from, to, Write::Replace));
            Self { stores: stores.collect(), ..Self::new(program, is_in_tile || is_tiled) }
        };
        let mut bodies: Vec<_> = kernel.bodies().iter().map(prepare).collect();
        if let Kernel::Loop(tiled) = kernel {
            for (prepared, body) in bodies.iter_mut().zip(&tiled.bodies) {
                prepared.is_overwritten = (0..tiled.sums)
                    .map(|sum| prepared.let_first_term_overwrite(&body.program, sum))
                    .collect();
            }
        }
        if let Kernel::Iterate(iteration) = kernel {
            bodies[0].narrow = Narrow::new(iteration).map(Box::new);
        }
        self.has_tapes |= bodies.iter().any(|body| body.has_tapes)
            || matches!(kernel, Kernel::Iterate(x) if x.trips == Trips::Counted);
        let count = if is_tiled { &mut self.tile_loops } else { &mut self.iterations };
        self.steps.push(Step::Loop(bodies, *count));
        *count += 1;
    }

    /// Lets a sum's first term replace it in a chunk's first tile, if that term is a product of its size.
    fn let_first_term_overwrite(&mut self, body: &Program, sum: usize) -> bool {
        let first = body.instructions.iter().position(|step| step.outputs.contains(&sum));
        match first.map(|first| &mut self.steps[first]) {
            Some(Step::Small(Small {
                kernel: SmallKernel::Products { overwrites, .. },
                size,
                ..
            })) => {
                *overwrites = size[1] * size[2] == body.slots[sum].1;
                *overwrites
            }
            _ => false,
        }
    }

    pub fn bytes(&self) -> usize {
        let bodies = self.steps.iter().flat_map(|step| match step {
            Step::Loop(bodies, _) => &bodies[..],
            _ => &[],
        });
        size_of_val(&self.steps[..])
            + size_of_val(&self.operands[..])
            + size_of_val(&self.outputs[..])
            + self.formulas * MACHINE_CODE_BYTES
            + bodies.map(Self::bytes).sum::<usize>()
    }

    pub(super) fn run(
        &self,
        step: &Small,
        context: &Context,
        Workspace { slots, scratch, is_first_tile, .. }: &mut Workspace,
    ) -> Result<()> {
        let (operands, outputs) =
            (&self.operands[step.operands.clone()], &self.outputs[step.outputs.clone()]);
        let scratch = scratch.of(step.dtype);
        with_float!(step.dtype, T => match step.kernel {
            SmallKernel::Map(ref code, broadcasts) => {
                if run_compiled::<T>(context, (code, broadcasts), step.size, operands, outputs, slots, scratch)? {
                    return Ok(());
                }
                map::<T>(context, code, step.size, operands, outputs, slots, scratch)
            }
            SmallKernel::Products { write, overwrites } => {
                let write = if overwrites && *is_first_tile { Write::Replace } else { write };
                products::<T>(context, write, step.size, operands, outputs[0], slots, scratch)
            }
        })
    }
}

/// Whether the machine can read each input of a formula where it lies.
fn is_direct(inputs: &[Access]) -> bool {
    let has_usable_shape = |shape: &[usize]| {
        matches!(*shape, [_])
            || matches!(*shape, [_, columns] | [_, _, columns] if rows_are_usable(columns))
    };
    inputs.first().is_some_and(|first| has_usable_shape(&first.layout.shape))
        && inputs.iter().all(|input| matches!(input.layout.strides[..], [.., 0 | 1]))
}

/// Hands one plane straight to the formula's machine code, and gives whether that did it. A loop's body may
/// have a hundred short operands, for which the general path would take longer than the arithmetic.
#[inline(always)]
fn run_compiled<T: Real>(
    context: &Context,
    (code, broadcasts): (&Code, Broadcasts),
    [planes, rows, columns]: [usize; 3],
    operands: &[Operand],
    outputs: &[usize],
    slots: &mut [Slot],
    scratch: &mut Slot,
) -> Result<bool> {
    let len = rows * columns;
    let is_plane = planes == 1 && len > 0 && operands.len() == code.inputs;
    let Some(function) =
        is_plane.then(|| code.native::<T>(context.cpu, broadcasts, len, false)).flatten()
    else {
        return Ok(false);
    };
    let mut all = SmallVec::<[Rows; 192]>::new();
    for operand in operands {
        let data = context.elements::<T>(slots, operand.source);
        all.push(Rows::new(data[operand.offset..operand.end].as_ptr(), operand.strides[1]));
    }
    for &slot in outputs {
        all.push(Rows::new(slots[slot].resized::<T>(len)?.as_mut_ptr(), columns));
    }
    // SAFETY: each input has this size and was checked to its end. `Prepared::new` checked that each output
    // has a slot of its own, so resizing one moves no other operand.
    Ok(unsafe {
        function.run_unchecked::<T>(&mut all, [rows, columns], scratch.resized(scratch_len(code))?)
    })
}

fn map<T: Real>(
    context: &Context,
    code: &Code,
    [planes, rows, columns]: [usize; 3],
    operands: &[Operand],
    outputs: &[usize],
    slots: &mut [Slot],
    scratch: &mut Slot,
) -> Result<()> {
    let (scratch, len) = (scratch.resized(scratch_len(code))?, rows * columns);
    let mut taken = SmallVec::<[Slot; 8]>::new();
    outputs.iter().for_each(|&slot| taken.push(take(&mut slots[slot])));
    {
        let (mut inputs, mut results) = (SmallVec::<[_; 16]>::new(), SmallVec::<[_; 8]>::new());
        for operand in operands {
            inputs.push(operand.matrix::<T>(context, slots));
        }
        for slot in &mut taken {
            results.push(slot.resized(planes * len)?);
        }
        for plane in 0..planes {
            if plane > 0 {
                inputs
                    .iter_mut()
                    .zip(operands)
                    .for_each(|(input, operand)| input.data = &input.data[operand.strides[0]..]);
                results.iter_mut().for_each(|result| *result = &mut take(result)[len..]);
            }
            Machine {
                cpu: context.cpu,
                code,
                inputs: &inputs,
                outputs: &mut results,
                scratch,
                size: [rows, columns],
                is_streamed: false,
            }
            .run();
        }
    }
    outputs
        .iter()
        .zip(&mut taken)
        .for_each(|(&slot, result)| std::mem::swap(&mut slots[slot], result));
    Ok(())
}

fn products<T: Real>(
    context: &Context,
    write: Write,
    [_, rows, columns]: [usize; 3],
    operands: &[Operand],
    output: usize,
    slots: &mut [Slot],
    scratch: &mut Slot,
) -> Result<()> {
    let mut out = take(&mut slots[output]);
    {
        let ((pairs, bias), mut terms) = (operands.as_chunks(), SmallVec::<[_; 8]>::new());
        for [a, b] in pairs {
            terms.push(Term {
                a: a.matrix::<T>(context, slots),
                b: b.matrix(context, slots),
                depth: a.columns,
            });
        }
        let bias = bias.first().map(|bias| bias.matrix(context, slots));
        let c = &mut Block::new(out.resized(rows * columns)?, [rows, columns], columns);
        small::multiply(context.cpu, &terms, bias, c, write, scratch)?;
    }
    std::mem::swap(&mut slots[output], &mut out);
    Ok(())
}
