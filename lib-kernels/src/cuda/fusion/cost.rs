//! Which instructions a generated kernel can hold, and how long one block would take over each.

use crate::backend::CudaMatmul;
use crate::cuda::blas::matmul;
use crate::ir::dtype::DType;
use crate::ir::formula::Formula;
use crate::ir::primitive::Primitive;
use crate::ir::program::{Instruction, Iteration, Kernel, Loop, Program};
use crate::ir::trips::Trips;

/// A cost counts instructions of single threads. One multiprocessor does about this many in the time
/// that another launch would take.
const LAUNCH: usize = 1 << 19;

/// Reading or writing an element.
const ACCESS: usize = 4;

/// Outside a loop, a product's factors are in global memory. On an H100 it then takes about this many times as long,
/// and each element of a factor about this much more.
const UNSTAGED: usize = 4;
const UNSTAGED_LOAD: usize = 64;

pub const DRAW: usize = 150;

/// A step that must wait for the one before it leaves the multiprocessor idle: for an addition, for
/// a load, and for a load of what it has just stored.
const SERIAL_TERM: usize = 512;
const SERIAL_LOAD: usize = 4096;
const SERIAL_UPDATE: usize = 32_768;

/// The most threads in a block. It leaves each 128 registers.
pub const MAX_THREADS: usize = 512;

/// The most instructions in a run, which bounds the time that its kernel takes to compile.
pub const MAX_RUN: usize = 256;

pub const WARP: usize = 32;

/// The elements that an instruction gives in each of its outputs, or for a copy, that it moves.
pub fn result_len(instruction: &Instruction, slots: &[(DType, usize)]) -> usize {
    match instruction.kernel {
        Kernel::Copy(..) | Kernel::Scatter { .. } => instruction.inputs[0].layout.len(),
        _ => instruction.outputs.first().map_or(0, |&slot| slots[slot].1),
    }
}

/// Whether each thread computes its own elements alone, in no particular order.
pub fn is_elementwise(kernel: &Kernel) -> bool {
    use Primitive::{Gather, Random, Reshape};
    match kernel {
        Kernel::Map(_) | Kernel::Copy(..) | Kernel::Draw(_) | Kernel::Check(_) => true,
        Kernel::Primitive(Reshape(_) | Gather { .. } | Random { .. }, _) => true,
        Kernel::Primitive(primitive, _) => primitive.is_elementwise(),
        _ => false,
    }
}

fn is_product(kernel: &Kernel) -> bool {
    matches!(
        kernel,
        Kernel::Products(_) | Kernel::Affine(..) | Kernel::Primitive(Primitive::MatMul { .. }, _)
    )
}

pub fn formula_cost(formula: &Formula) -> usize {
    formula.steps().iter().map(|step| step.cost()).sum()
}

/// `None` for a loop, and for what only a kernel of its own can do.
fn cost(instruction: &Instruction, slots: &[(DType, usize)]) -> Option<usize> {
    use Primitive as P;
    let Instruction { kernel, inputs, outputs } = instruction;
    let len = result_len(instruction, slots);
    let accesses = inputs.iter().filter(|x| !x.layout.is_splat()).count() + outputs.len();
    let each = |work: usize| len.saturating_mul(work + ACCESS * accesses);
    let product = |depth: usize, after: usize| each(depth + after).max(depth * SERIAL_TERM);
    let shape = || &inputs[0].layout.shape;
    let along = |axis: usize, step: usize| {
        (inputs[0].layout.len() + len).saturating_mul(2 * ACCESS).max(shape()[axis] * step)
    };
    Some(match kernel {
        Kernel::Map(formula) => each(formula_cost(formula)),
        Kernel::Copy(..) | Kernel::Check(_) => each(1),
        Kernel::Draw(_) => each(DRAW),
        Kernel::Products(_) => {
            product(inputs.as_chunks::<2>().0.iter().map(|[a, _]| a.layout.shape[1]).sum(), 0)
        }
        Kernel::Affine(None, activation, _) => product(shape()[1], formula_cost(activation)),
        Kernel::Fold(_) => inputs[0].layout.len() * (ACCESS + 2),
        &Kernel::Scatter { axis, .. } => along(axis, SERIAL_UPDATE),
        Kernel::Primitive(primitive, _) => match *primitive {
            P::Unary(_) | P::Binary(_) | P::Compare(_) | P::Select | P::Cast(_) => each(1),
            P::Reshape(_) | P::Gather { .. } => each(1),
            P::Random { .. } => each(DRAW),
            P::Reduce { .. } => inputs[0].layout.len() * (ACCESS + 2),
            P::ArgMax { axis } | P::CumSum { axis } => along(axis, SERIAL_LOAD),
            P::ArgSort { axis, .. } | P::TopK { axis, .. } => {
                inputs[0].layout.len().saturating_mul(2 * ACCESS * shape()[axis])
            }
            P::ScatterAdd { axis, .. } => along(axis, SERIAL_UPDATE),
            P::MatMul { transposed } => {
                product(shape()[shape().len() - 1 - usize::from(transposed[0])], 0)
            }
            _ => return None,
        },
        _ => return None,
    })
}

fn has_tapes(iteration: &Iteration) -> bool {
    match iteration.trips {
        Trips::Counted => true,
        Trips::While(_) => !iteration.stacked.is_empty(),
        Trips::Fixed(_) | Trips::AtMostOnce => {
            !(iteration.joined_stacks.is_empty() && iteration.joined_inputs.is_empty())
        }
    }
}

/// Whether a body's instructions, at any depth, are loops and other work that pass these tests.
fn all_pass(
    program: &Program,
    takes_loop: &impl Fn(&Iteration) -> bool,
    takes_work: &impl Fn(&Kernel, usize) -> bool,
) -> bool {
    program.instructions.iter().all(|instruction| match &instruction.kernel {
        Kernel::Iterate(iteration) => {
            takes_loop(iteration) && all_pass(&iteration.body.program, takes_loop, takes_work)
        }
        // Only the host can give its error.
        Kernel::Check(_) => false,
        kernel => cost(instruction, &program.slots).is_some_and(|cost| takes_work(kernel, cost)),
    })
}

/// Whether one block does an instruction, or each of a loop's, as fast as a launch of its own would.
///
/// It depends on no other instruction. So all copies of a sum get the same kernel, and the same bits.
pub fn is_small(instruction: &Instruction, slots: &[(DType, usize)]) -> bool {
    let takes_loop = |iteration: &Iteration| !has_tapes(iteration);
    let asks_for_cublas = matches!(matmul(), CudaMatmul::Cublas | CudaMatmul::Tf32);
    let takes_work =
        |kernel: &Kernel, cost| cost <= LAUNCH && !(asks_for_cublas && is_product(kernel));
    match &instruction.kernel {
        Kernel::Iterate(iteration) => {
            takes_loop(iteration) && all_pass(&iteration.body.program, &takes_loop, &takes_work)
        }
        kernel if is_product(kernel) => cost(instruction, slots).is_some_and(|cost| {
            let loads: usize = instruction.inputs.iter().map(|x| x.layout.len()).sum();
            takes_work(
                kernel,
                cost.saturating_mul(UNSTAGED).saturating_add(loads.saturating_mul(UNSTAGED_LOAD)),
            )
        }),
        kernel => cost(instruction, slots).is_some_and(|cost| takes_work(kernel, cost)),
    }
}

/// Whether a loop over tiles can be one kernel.
pub fn is_one_kernel(tiled: &Loop) -> bool {
    let takes_loop = |iteration: &Iteration| {
        let can_stop = matches!(iteration.trips, Trips::While(_));
        tiled.has_thread_for_each_row || !(can_stop || has_tapes(iteration))
    };
    let can_add = |&(dtype, _): &(DType, usize)| {
        !tiled.has_thread_for_each_row && matches!(dtype, DType::F32 | DType::F64 | DType::I64)
    };
    tiled.bodies.iter().all(|body| {
        body.program.slots[..tiled.sums].iter().all(can_add)
            && all_pass(&body.program, &takes_loop, &|_, _| true)
    })
}

/// How many threads an instruction could keep busy.
pub fn parallelism(instruction: &Instruction, slots: &[(DType, usize)]) -> usize {
    let len = result_len(instruction, slots);
    match &instruction.kernel {
        Kernel::Iterate(iteration) => body_parallelism(&iteration.body.program),
        kernel if is_product(kernel) => len / 4,
        kernel if is_elementwise(kernel) => len,
        _ => len.max(instruction.inputs[0].layout.len() / 8),
    }
}

pub fn body_parallelism(program: &Program) -> usize {
    program.instructions.iter().map(|x| parallelism(x, &program.slots)).max().unwrap_or(0)
}

/// The size of a block for so much parallel work.
pub fn block_threads(parallelism: usize) -> usize {
    parallelism.clamp(WARP, MAX_THREADS).next_power_of_two()
}
