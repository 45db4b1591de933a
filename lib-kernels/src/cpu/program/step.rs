//! Runs one instruction that has no prepared form.

use std::mem::take;

use smallvec::SmallVec;

use super::{Context, Workspace};
use crate::cpu::copy::RowMajor;
use crate::cpu::epilogue::Epilogue;
use crate::cpu::gemm::panels;
use crate::cpu::index::scatter;
use crate::cpu::map::{Map, is_serial};
use crate::cpu::reduce::{fold, reduce};
use crate::cpu::scalar::Real;
use crate::cpu::sparse::sparse_product;
use crate::cpu::transfer::transfer;
use crate::cpu::tuning::BLOCK;
use crate::error::Result;
use crate::ir::dtype::{with_element, with_float};
use crate::ir::formula::Formula;
use crate::ir::fused::Fused;
use crate::ir::layout::Layout;
use crate::ir::ops::Reduction;
use crate::ir::program::{Instruction, Kernel, Program, Write};
use crate::memory::storage::{Operand, Slot};

pub(super) fn run(
    context: Context,
    program: &Program,
    instruction: &Instruction,
    workspace: &mut Workspace,
) -> Result<()> {
    let Instruction { kernel, inputs, outputs } = instruction;
    let (cpu, slots, (dtype, len)) = (context.cpu, &mut workspace.slots, program.slots[outputs[0]]);
    if let Kernel::Map(formula) = kernel {
        let scratch = workspace.scratch.of(dtype);
        return with_float!(dtype, T => map::<T>(context, formula, instruction, slots, (len, None), scratch));
    }
    if let Kernel::Operator(operator) = kernel {
        outputs.iter().for_each(|&slot| slots[slot].0 = None);
        let operands = Vec::from_iter(inputs.iter().map(|input| context.read(slots, input)));
        let results =
            cpu.run_operator(operator, &operands).map_err(|e| e.during(operator.name()))?;
        outputs.iter().zip(results).for_each(|(&slot, result)| slots[slot].0 = Some(result));
        return Ok(());
    }
    let mut out = take(&mut slots[outputs[0]]);
    let operands =
        || inputs.iter().map(|input| context.read(slots, input)).collect::<SmallVec<[_; 4]>>();
    match kernel {
        &Kernel::Fold(op) => with_float!(dtype, T => {
            let x = context.read(slots, &inputs[0]).typed::<T>();
            let values = x.as_slice().expect("the input is row-major");
            fold(cpu, op, values, [x.shape()[1], x.shape()[2]], out.resized(len)?);
        }),
        Kernel::Copy(to, write) => match workspace.donated.take(&inputs[0]) {
            Some(buffer) => out.0 = Some(buffer),
            None => transfer(
                cpu,
                context.read(slots, &inputs[0]),
                out.resized_as(dtype, len)?,
                to,
                *write,
            ),
        },
        &Kernel::Scatter { axis, write, ref shape, .. } => with_element!(dtype, T => {
            let [updates, index] = [0, 1].map(|input| context.read(slots, &inputs[input]));
            scatter::<T>(updates.typed(), index.typed(), [axis, shape[axis]], write, out.resized(len)?)
                .map_err(|error| error.during(if write == Write::Add { "scatter_add" } else { "update_slice" }))?;
        }),
        Kernel::SparseProduct { .. } => with_float!(dtype, T => {
            let [x, sources, targets, weights] = [0, 1, 2, 3].map(|i| context.read(slots, &inputs[i]));
            let indices = [sources.typed(), targets.typed()];
            sparse_product::<T>(context.cpu, x.typed(), indices, weights.typed(), out.resized(len)?)?;
        }),
        &Kernel::Panels { width } => with_float!(dtype, T => {
            panels::pack::<T>(cpu, context.read(slots, &inputs[0]).typed(), width, out.resized(len)?)?;
        }),
        Kernel::PanelProduct(activation) => with_float!(dtype, T => {
            let operands = operands();
            let bias = operands.get(2).map(|bias| RowMajor::new(bias.typed::<T>())).transpose()?;
            let epilogue = Epilogue::new(bias.as_deref(), activation);
            panels::multiply(cpu, operands[0].typed(), operands[1].typed(), epilogue, out.resized(len)?)?;
        }),
        // These get their buffer from the cache, which is the one that the slot just gave it.
        Kernel::Primitive(primitive, spec) => {
            out.0 = None;
            out.0 = Some(
                cpu.run_primitive(primitive, &operands(), spec).map_err(|e| e.during(primitive))?,
            );
        }
        Kernel::Affine(options, activation, spec) => {
            let fused = Fused::affine(options.as_ref(), activation);
            out.0 = None;
            out.0 = Some(cpu.run_fused(fused, &operands(), spec)?);
        }
        Kernel::Check(_) | Kernel::Draw(_) => unreachable!("only a program for a GPU has these"),
        Kernel::Map(_)
        | Kernel::Products(_)
        | Kernel::Operator(_)
        | Kernel::Loop(_)
        | Kernel::Iterate(_)
        | Kernel::Host(_) => {
            unreachable!("these are run elsewhere")
        }
    }
    slots[outputs[0]] = out;
    Ok(())
}

/// Runs a formula that leaves the sums of its blocks in place of one output.
pub(super) fn map_summing(
    context: Context,
    program: &Program,
    instruction: &Instruction,
    summed: usize,
    Workspace { slots, scratch, .. }: &mut Workspace,
) -> Result<()> {
    let Kernel::Map(formula) = &instruction.kernel else { unreachable!("it is a formula") };
    let (dtype, len) = program.slots[instruction.outputs[0]];
    with_float!(dtype, T => map::<T>(context, formula, instruction, slots, (len, Some(summed)), scratch.of(dtype)))
}

/// Finishes the sum that `map_summing` began.
pub(super) fn sum_of_blocks(
    context: Context,
    program: &Program,
    Instruction { inputs, outputs, .. }: &Instruction,
    Workspace { slots, .. }: &mut Workspace,
) -> Result<()> {
    let layout = Layout::row_major([inputs[0].layout.len().div_ceil(BLOCK)][..].into());
    let blocks = Operand { slice: context.slice(slots, inputs[0].source), layout: &layout };
    let total = with_float!(program.slots[outputs[0]].0, T => {
        reduce::<T>(context.cpu, Reduction::Sum, blocks.typed(), &[0], 1)?.into()
    });
    slots[outputs[0]].0 = Some(total);
    Ok(())
}

fn map<T: Real>(
    context: Context,
    formula: &Formula,
    Instruction { inputs, outputs, .. }: &Instruction,
    slots: &mut [Slot],
    (len, summed): (usize, Option<usize>),
    scratch: &mut Slot,
) -> Result<()> {
    let mut taken: SmallVec<[Slot; 8]> =
        outputs.iter().map(|&slot| take(&mut slots[slot])).collect();
    {
        let (mut results, mut views) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 16]>::new());
        for (index, slot) in taken.iter_mut().enumerate() {
            let len = if summed == Some(index) { len.div_ceil(BLOCK) } else { len };
            results.push(slot.resized::<T>(len)?);
        }
        views.extend(inputs.iter().map(|input| Some(context.read(slots, input).typed())));
        let map = Map::new(context.cpu, formula.code(), &views, len);
        if let Some(summed) = summed {
            map.run_summing(len, &mut results, summed);
        } else if context.is_in_tile || is_serial(formula.code(), len) {
            map.run(0..len, &mut results, scratch.resized(map.scratch_len())?);
        } else {
            map.run_in_parallel(&mut results);
        }
    }
    outputs.iter().zip(taken).for_each(|(&slot, result)| slots[slot] = result);
    Ok(())
}
