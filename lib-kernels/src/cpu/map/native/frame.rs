//! A function's arguments, and the loops over rows and columns around its bodies.

use super::Variant;
use super::body::{self, Analysis, Width};
use super::trace::Node;
use super::x86::{Assembler, General, Integer, Jump, Operand};
use crate::cpu::simd::InstructionSet;
use crate::cpu::tuning::CACHE_LINE;
use crate::ir::dtype::FloatType;

/// An input or an output.
#[repr(C)]
pub struct Rows {
    pub start: *const u8,
    pub stride_bytes: usize,
}

impl Rows {
    #[inline(always)]
    pub fn new<T>(start: *const T, stride: usize) -> Self {
        Self { start: start.cast(), stride_bytes: stride.wrapping_mul(size_of::<T>()) }
    }
}

/// Takes the inputs and then the outputs, which it advances; room to spill vectors to; the number
/// of rows and of bytes in one, which are not zero; and a vector whose 32-bit lanes are all ones
/// as far as a row's last, partial vector reaches.
pub type Entry = unsafe extern "C" fn(*mut Rows, *mut u8, usize, usize, *const i32);

// Those arguments, in the System V calling convention.
const OPERANDS: General = General::Rdi;
pub const SPILLS: General = General::Rsi;
const ROWS_LEFT: General = General::Rdx;
const ROW_BYTES: General = General::Rcx;
pub const TAIL_MASK: Operand = Operand::At(General::R8, 0);

/// The bytes of this row that are done.
pub const COLUMN: General = General::R9;
pub const ADDRESS: General = General::Rax;

/// The most instructions in a body of several vectors, which should stay in the processor's cache
/// of decoded ones.
const MAX_UNROLLED: usize = 1000;

/// The most vectors in a body.
const MAX_WIDTH: usize = 4;

/// How many vectors, at the start of the room for spills, add up the doubts.
pub fn doubt_vectors(nodes: &[Node]) -> usize {
    if matches!(nodes.last(), Some(Node::Doubt(_))) { MAX_WIDTH } else { 0 }
}

pub fn start_of(operand: usize) -> Operand {
    Operand::At(OPERANDS, operand * size_of::<Rows>())
}

fn stride_of(operand: usize) -> Operand {
    Operand::At(OPERANDS, operand * size_of::<Rows>() + size_of::<*const u8>())
}

pub struct Assembled {
    /// The constants, and then the instructions.
    pub bytes: Vec<u8>,
    pub entry: usize,
    pub operands: usize,
    pub spill_bytes: usize,
    pub vector_bytes: usize,
    pub doubt_bytes: usize,
}

pub fn assemble(
    nodes: Vec<Node>,
    inputs: usize,
    variant: Variant,
    has_prefetchw: bool,
) -> Assembled {
    let mut assembler = Assembler {
        bytes: Vec::new(),
        is_avx512: variant.instruction_set == InstructionSet::Avx512,
        is_double: match FloatType::expect(variant.dtype) {
            FloatType::BF16 | FloatType::F16 | FloatType::F32 => false,
            FloatType::F64 => true,
        },
    };
    let operands = inputs + nodes.iter().filter(|node| matches!(node, Node::Output(..))).count();
    let graph = analyse(nodes, inputs, variant, &mut assembler.bytes);
    let entry = assembler.bytes.len().next_multiple_of(CACHE_LINE);
    assembler.bytes.resize(entry, 0);
    assembler.enter();
    assembler.set_tail(TAIL_MASK);

    let row = assembler.bytes.len();
    assembler.integer(Integer::Xor, COLUMN, Operand::General(COLUMN));
    let fits = |&vectors: &usize| vectors == 1 || vectors * graph.order.len() <= MAX_UNROLLED;
    let whole =
        [MAX_WIDTH, 2, 1].into_iter().filter(fits).enumerate().map(|(index, vectors)| Width {
            vectors,
            is_partial: false,
            prefetches: variant.is_streamed && index == 0,
            has_prefetchw,
        });
    let widths =
        whole.chain([Width { vectors: 1, is_partial: true, prefetches: false, has_prefetchw }]);
    let spills = widths.map(|width| columns(&mut assembler, &graph, width)).max().unwrap_or(0);

    assembler.decrement(ROWS_LEFT);
    let finished = assembler.jump(Jump::Zero);
    for operand in 0..operands {
        assembler.integer(Integer::Load, ADDRESS, stride_of(operand));
        assembler.integer(Integer::AddTo, ADDRESS, start_of(operand));
    }
    let again = assembler.jump(Jump::Always);
    assembler.aim(again, row);
    assembler.aim(finished, assembler.bytes.len());
    assembler.leave();
    let (vector_bytes, bytes) = (assembler.vector_bytes(), assembler.bytes);
    let [spill_bytes, doubt_bytes] =
        [spills, doubt_vectors(&graph.nodes)].map(|n| n * vector_bytes);
    Assembled { bytes, entry, operands, spill_bytes, vector_bytes, doubt_bytes }
}

/// Also writes the constants to `pool`.
fn analyse(nodes: Vec<Node>, inputs: usize, variant: Variant, pool: &mut Vec<u8>) -> Analysis {
    let mut is_needed: Vec<_> =
        nodes.iter().map(|node| matches!(node, Node::Output(..) | Node::Doubt(_))).collect();
    for (id, node) in nodes.iter().enumerate().rev() {
        if is_needed[id] {
            node.arguments().iter().for_each(|&argument| is_needed[argument] = true);
        }
    }
    let (mut is_uniform, mut positions) = (Vec::<bool>::new(), Vec::new());
    for node in &nodes {
        positions.push(pool.len());
        if let Node::Constant(bits) = node {
            pool.extend(bits.to_le_bytes());
        }
        is_uniform.push(match *node {
            Node::Input(index) => variant.broadcasts.has(index),
            Node::Output(..) | Node::Doubt(_) => false,
            _ => node.arguments().iter().all(|&argument| is_uniform[argument]),
        });
    }
    let order = (0..nodes.len()).filter(|&id| is_needed[id] && !nodes[id].arguments().is_empty());
    Analysis { order: order.collect(), nodes, inputs, is_uniform, positions }
}

/// Repeats a body while the rest of the row is wide enough, and gives the vectors that it spills.
fn columns(assembler: &mut Assembler, graph: &Analysis, width: Width) -> usize {
    let step = width.vectors * assembler.vector_bytes();
    let compare_with_end = |assembler: &mut Assembler| {
        let needed = Operand::At(COLUMN, if width.is_partial { 1 } else { step });
        assembler.integer(Integer::LoadAddress, ADDRESS, needed);
        assembler.integer(Integer::Compare, ADDRESS, Operand::General(ROW_BYTES));
    };
    compare_with_end(assembler);
    let skip = assembler.jump(Jump::Above);
    let spills = body::write(assembler, graph, width);
    assembler.integer(Integer::LoadAddress, COLUMN, Operand::At(COLUMN, step));
    compare_with_end(assembler);
    let again = assembler.jump(Jump::NotAbove);
    assembler.aim(again, skip);
    assembler.aim(skip, assembler.bytes.len());
    spills
}
