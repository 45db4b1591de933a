//! A compiled computation as plain data: instructions on buffers that were assigned ahead.
//!
//! The CPU checks every access, so a wrong program panics there and is never unsound.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::ir::dtype::DType;
use crate::ir::formula::Formula;
use crate::ir::layout::{Layout, Shape};
use crate::ir::operator::Operator;
use crate::ir::ops::Reduction;
use crate::ir::primitive::{ConvOptions, Distribution, Primitive};
use crate::ir::spec::Spec;
use crate::ir::trips::Trips;

/// A copy loops over a last axis this short only if the axis before it is shorter still.
const SHORT_COPY: usize = 8;

/// The optimisations that users can switch off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Switches {
    pub tiling: bool,
    pub winograd: bool,
    pub jit: bool,
}

impl Switches {
    pub const ALL_ON: Self = Self { tiling: true, winograd: true, jit: true };

    /// Those that are on in both.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            tiling: self.tiling && other.tiling,
            winograd: self.winograd && other.winograd,
            jit: self.jit && other.jit,
        }
    }
}

impl Default for Switches {
    fn default() -> Self {
        Self::ALL_ON
    }
}

/// A whole function, or the body of a loop. Every back end runs every program.
#[derive(Clone, Default)]
#[doc(hidden)]
pub struct Program {
    /// The type and length of each buffer.
    pub slots: Vec<(DType, usize)>,
    pub instructions: Vec<Instruction>,
    pub outputs: Vec<Access>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Source {
    Input(usize),
    Constant(usize),
    Slot(usize),
}

/// A view of a buffer, with no negative stride.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Access {
    pub source: Source,
    pub layout: Layout,
}

/// A kernel, what it reads, and the slots that it writes, which it never reads as inputs.
#[derive(Clone)]
#[doc(hidden)]
pub struct Instruction {
    pub kernel: Kernel,
    pub inputs: Vec<Access>,
    pub outputs: Vec<usize>,
}

/// Whether a kernel replaces its output or adds to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Write {
    Replace,
    Add,
}

/// Results are row-major, apart from that of `Copy`.
#[derive(Clone)]
#[doc(hidden)]
pub enum Kernel {
    /// The inputs are coalesced together.
    Map(Formula),
    /// A sum of small matrix products. The inputs are pairs of factors, and then perhaps a bias of
    /// the result's shape.
    Products(Write),
    /// Reduces the middle axis of a short row-major `[outer, len, inner]`.
    Fold(Reduction),
    /// Made by [`Instruction::copy`].
    Copy(Layout, Write),
    /// Any primitive that is not a view, with the kernel that eager code uses.
    Primitive(Primitive, Spec),
    /// `Fused::Dense`, or `Fused::Conv` if there are options.
    Affine(Option<Arc<ConvOptions>>, Formula, Spec),
    /// From `(updates, index)`, changes some elements of its output, which has this shape.
    Scatter {
        axis: usize,
        is_trusted: bool,
        write: Write,
        shape: Shape,
    },
    /// From a matrix `x` and the columns `(sources, targets, weights)`, sums the rows
    /// `weights[e] · x[sources[e]]` into the rows `targets[e]` of a result with this many.
    SparseProduct {
        rows: usize,
    },
    /// Copies each `width` columns of a matrix to a panel of their own, and pads the last with zeros.
    /// Only a program for the CPU has one.
    Panels {
        width: usize,
    },
    /// From a matrix, such panels and perhaps a bias for each column, gives this function of their product.
    PanelProduct(Formula),
    /// Only a program for the CPU has one.
    Operator(Operator),
    Loop(Box<Loop>),
    Iterate(Box<Iteration>),
    /// A function that the program's caller supplies, by its number.
    Host(usize),
    /// Such a function that gives its first input back, unless one of those conditions fails. Only
    /// a program for a GPU has one.
    Check(usize),
    /// From `(key, counter, index)`, the element with that index in a `Primitive::Random`. Only a
    /// program for a GPU has one.
    Draw(Distribution),
}

/// Runs a program on each tile of a batch's rows.
///
/// The body's inputs are the instruction's buffers, advanced to the tile. The instruction's first
/// outputs are sums, which the body adds to in its first slots. The others have a row for each row
/// of the batch, which the body's outputs fill.
#[derive(Clone)]
#[doc(hidden)]
pub struct Loop {
    pub rows: usize,
    pub tile_rows: usize,
    /// Each chunk of tiles has sums of its own, and those are added in order.
    pub chunks: usize,
    /// How far each input advances for a row.
    pub steps: Vec<usize>,
    pub sums: usize,
    /// Whether a GPU gives each tile, of one row, to a thread. Otherwise it gives each chunk to a block.
    pub has_thread_for_each_row: bool,
    /// For whole tiles, and then for a shorter last one.
    pub bodies: Vec<Body>,
}

/// Runs a program once for each step, in order.
///
/// The body's inputs are the instruction's buffers, advanced to the step. The instruction's outputs are:
///
/// 1. the carries, which hold their first values already, and are the body's first slots;
/// 2. the sums, which the body adds to in its next slots;
/// 3. a stack for each of the body's outputs;
/// 4. for a `While`, the number of its steps.
///
/// The stacks of a `While` or a `Counted` loop are tapes: their slots have the length of one step, and grow
/// as needed. Only a `Counted` loop may read them. A forward loop around the one that writes a tape may stack it,
/// which joins the tapes of all its steps. A loop that steps over those gets each tape back.
#[derive(Clone)]
#[doc(hidden)]
pub struct Iteration {
    pub trips: Trips,
    pub is_reversed: bool,
    /// How far each input advances for a step. One that does has the steps on its first axis.
    pub strides: Vec<usize>,
    /// The body's slot with each carry's next value: the carry's own, or one that no carry or sum has.
    pub next: Vec<usize>,
    pub sums: usize,
    /// The type and length of one step in each stack.
    pub stacked: Vec<(DType, usize)>,
    pub joined_stacks: Vec<Joined>,
    pub joined_inputs: Vec<Joined>,
    /// The most that the joined stacks may hold together.
    pub max_joined_bytes: usize,
    pub body: Body,
}

/// The positions of some joined tapes, and of their counts of steps, among a loop's stacks or its inputs.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Joined {
    pub tapes: usize,
    pub counts: usize,
}

impl Iteration {
    /// The number of carries and sums.
    pub fn shared_slots(&self) -> usize {
        self.next.len() + self.sums
    }

    /// What each step adds to the stacks.
    pub fn stacked_bytes(&self) -> usize {
        self.stacked.iter().map(|(dtype, len)| dtype.size() * len).sum()
    }
}

#[derive(Clone)]
#[doc(hidden)]
pub struct Body {
    pub program: Program,
    /// Where each output goes in the tile's rows or the step's slice, arranged with it by [`arrange_copy`].
    pub stores: Vec<Layout>,
}

impl Program {
    /// This program and the bodies of its loops, at any depth.
    pub fn with_bodies(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let program = pending.pop()?;
            let bodies = program.instructions.iter().flat_map(|x| x.kernel.bodies());
            pending.extend(bodies.map(|body| &body.program));
            Some(program)
        })
    }

    pub(crate) fn code_bytes(&self) -> usize {
        let instructions = self.with_bodies().flat_map(|program| &program.instructions);
        instructions.map(Instruction::bytes).sum()
    }
}

impl Access {
    pub fn slot(&self) -> Option<usize> {
        if let Source::Slot(slot) = self.source { Some(slot) } else { None }
    }
}

impl Kernel {
    pub fn bodies(&self) -> &[Body] {
        match self {
            Self::Loop(tiled) => &tiled.bodies,
            Self::Iterate(iteration) => std::slice::from_ref(&iteration.body),
            _ => &[],
        }
    }
}

impl Instruction {
    fn bytes(&self) -> usize {
        let formula = match &self.kernel {
            Kernel::Map(formula)
            | Kernel::Affine(_, formula, _)
            | Kernel::PanelProduct(formula) => formula.bytes(),
            _ => 0,
        };
        size_of::<Self>()
            + self.inputs.capacity() * size_of::<Access>()
            + self.outputs.capacity() * size_of::<usize>()
            + formula
    }

    /// Copies or adds a view to a view of a slot.
    pub fn copy(mut from: Access, slot: usize, to: &Layout, write: Write) -> Self {
        let to = arrange_copy(&mut from.layout, to);
        Self { kernel: Kernel::Copy(to, write), inputs: vec![from], outputs: vec![slot] }
    }
}

/// Reorders and merges the axes of a copy so that its last two are the best to loop over.
#[doc(hidden)]
pub fn arrange_copy(from: &mut Layout, to: &Layout) -> Layout {
    let mut order: Shape = (0..to.shape.len()).collect();
    order.sort_by_key(|&axis| Reverse(to.strides[axis]));
    let mut both = [from.permuted(&order), to.permuted(&order)];
    Layout::coalesce_together(&mut both);
    if let [len] = both[0].shape[..] {
        both = both.map(|layout| layout.broadcast(&[1, len]));
    }
    let last = both[0].shape.len() - 1;
    let mut order: Shape = (0..=last).collect();
    if let Some(along_source) = both[0].strides[..last].iter().position(|&stride| stride == 1) {
        order.swap(along_source, last - 1);
    }
    let [rows, columns] = [last - 1, last].map(|axis| both[0].shape[order[axis]]);
    if columns < rows.min(SHORT_COPY) {
        order.swap(last - 1, last);
    }
    *from = both[0].permuted(&order);
    both[1].permuted(&order)
}
