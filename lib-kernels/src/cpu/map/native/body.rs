//! Writes the instructions for a few vectors of a row, and chooses their registers.
//!
//! The vectors go through each operation side by side, which hides its latency. When registers run
//! out, the value that is needed last gives up its own (Belady's rule).

use smallvec::SmallVec;

use super::frame::{ADDRESS, COLUMN, SPILLS, TAIL_MASK, doubt_vectors, start_of};
use super::trace::{Node, NodeId};
use super::x86::{Arithmetic, Assembler, Integer, Operand, Register};
use crate::cpu::tuning::{CACHE_LINE, PREFETCH_BYTES};

/// What all the bodies of a function share.
pub struct Analysis {
    pub nodes: Vec<Node>,
    pub inputs: usize,
    /// Whether each node is the same all along a row.
    pub is_uniform: Vec<bool>,
    /// The nodes to compute, in order. Inputs and constants are fetched when they are needed.
    pub order: Vec<NodeId>,
    /// Where the code has each constant.
    pub positions: Vec<usize>,
}

/// The part of a row that one pass takes.
#[derive(Clone, Copy)]
pub struct Width {
    pub vectors: usize,
    /// Less than one vector.
    pub is_partial: bool,
    pub prefetches: bool,
    pub has_prefetchw: bool,
}

/// A node, and which of the vectors it is for.
type Value = (NodeId, usize);

#[derive(Clone, Default)]
struct State {
    register: Option<Register>,
    spill: Option<usize>,
    /// When it will be read, the soonest last.
    uses: SmallVec<[usize; 4]>,
}

struct Writer<'a> {
    assembler: &'a mut Assembler,
    graph: &'a Analysis,
    width: Width,
    states: Vec<State>,
    holders: Vec<Option<Value>>,
    spills: usize,
    free_spills: Vec<usize>,
    /// The operand whose row `ADDRESS` points to.
    addressed: Option<usize>,
}

/// Gives the number of vectors that the body spills.
pub fn write(assembler: &mut Assembler, graph: &Analysis, width: Width) -> usize {
    let copies = |id: NodeId| if graph.is_uniform[id] { 1 } else { width.vectors };
    let steps = graph.order.iter().flat_map(|&id| (0..copies(id)).map(move |vector| (id, vector)));
    let steps: Vec<Value> = steps.collect();
    let mut writer = Writer {
        states: vec![State::default(); graph.nodes.len() * width.vectors],
        holders: vec![None; assembler.registers()],
        assembler,
        graph,
        width,
        spills: doubt_vectors(&graph.nodes),
        free_spills: Vec::new(),
        addressed: None,
    };
    for (time, &step) in steps.iter().enumerate().rev() {
        for argument in writer.arguments(step) {
            writer.state(argument).uses.push(time);
        }
    }
    steps.into_iter().for_each(|step| writer.compute(step));
    writer.spills
}

impl Writer<'_> {
    fn state(&mut self, (id, vector): Value) -> &mut State {
        &mut self.states[id * self.width.vectors + vector]
    }

    fn arguments(&self, (id, vector): Value) -> SmallVec<[Value; 4]> {
        let value = |&id: &NodeId| (id, if self.graph.is_uniform[id] { 0 } else { vector });
        self.graph.nodes[id].arguments().iter().map(value).collect()
    }

    fn compute(&mut self, value @ (id, vector): Value) {
        let (arguments, mut from) = (self.arguments(value), [0; 4]);
        // None of these can be evicted by the next, since nothing is needed sooner.
        for (register, &argument) in from.iter_mut().zip(&arguments) {
            *register = self.fetch(argument);
        }
        // The sum needs a register of its own, which must be found while the doubt still holds one.
        let sum = matches!(self.graph.nodes[id], Node::Doubt(_)).then(|| self.vacate());
        let mut vacated = None;
        for &argument in &arguments {
            vacated = self.release(argument).or(vacated);
        }
        let [a, b, c, _] = from;
        if let Node::Output(index, _) = self.graph.nodes[id] {
            let address = self.address(self.graph.inputs + index, vector);
            return self.store(address, a);
        } else if let Some(sum) = sum {
            self.assembler.load(sum, self.spill_address(vector));
            self.assembler.arithmetic(Arithmetic::Add, sum, [sum, a]);
            return self.store(self.spill_address(vector), sum);
        }
        let to = vacated.unwrap_or_else(|| self.vacate());
        match self.graph.nodes[id] {
            Node::Transform(op, _) => self.assembler.transform(op, to, a),
            Node::Arithmetic(op, _) => self.assembler.arithmetic(op, to, [a, b]),
            Node::MulAdd(_) => self.assembler.mul_add(to, [a, b, c]),
            Node::Select(predicate, _) => self.assembler.select(predicate, to, from),
            Node::Input(_) | Node::Constant(_) | Node::Output(..) | Node::Doubt(_) => {
                unreachable!("not computed")
            }
        }
        self.hold(value, to);
    }

    fn store(&mut self, address: Operand, from: Register) {
        match self.width.is_partial {
            true => self.assembler.store_part(address, from, TAIL_MASK),
            false => self.assembler.store(address, from),
        }
    }

    fn hold(&mut self, value: Value, register: Register) {
        self.holders[usize::from(register)] = Some(value);
        self.state(value).register = Some(register);
    }

    fn fetch(&mut self, value @ (id, vector): Value) -> Register {
        if let Some(register) = self.state(value).register {
            return register;
        }
        let to = self.vacate();
        match self.graph.nodes[id] {
            Node::Constant(_) => {
                self.assembler.broadcast(to, Operand::Code(self.graph.positions[id]))
            }
            Node::Input(index) if self.graph.is_uniform[id] => {
                self.point_to(index);
                self.assembler.broadcast(to, Operand::At(ADDRESS, 0));
            }
            Node::Input(index) => {
                let address = self.address(index, vector);
                match self.width.is_partial {
                    true => self.assembler.load_part(to, address, TAIL_MASK),
                    false => self.assembler.load(to, address),
                }
            }
            _ => {
                let spill = self.state(value).spill.expect("it was spilled");
                self.assembler.load(to, self.spill_address(spill));
            }
        }
        self.hold(value, to);
        to
    }

    /// Counts one use of a value, and gives its register if that was the last.
    fn release(&mut self, value: Value) -> Option<Register> {
        let state = self.state(value);
        state.uses.pop();
        if !state.uses.is_empty() {
            return None;
        }
        let (register, spill) = (state.register.take()?, state.spill.take());
        self.free_spills.extend(spill);
        self.holders[usize::from(register)] = None;
        Some(register)
    }

    fn vacate(&mut self) -> Register {
        let next_use = |&register: &usize| match self.holders[register] {
            Some((id, vector)) => {
                self.states[id * self.width.vectors + vector].uses.last().copied()
            }
            None => Some(usize::MAX),
        };
        let register = (0..self.holders.len()).max_by_key(next_use).expect("there are registers");
        if let Some(value) = self.holders[register].take() {
            self.state(value).register = None;
            let is_computed = !self.graph.nodes[value.0].arguments().is_empty();
            if is_computed && self.state(value).spill.is_none() {
                let spill = self.free_spills.pop().unwrap_or(self.spills);
                self.spills = self.spills.max(spill + 1);
                self.state(value).spill = Some(spill);
                self.assembler.store(self.spill_address(spill), register as Register);
            }
        }
        register as Register
    }

    fn spill_address(&self, spill: usize) -> Operand {
        Operand::At(SPILLS, spill * self.assembler.vector_bytes())
    }

    fn point_to(&mut self, operand: usize) {
        if self.addressed.replace(operand) != Some(operand) {
            self.assembler.integer(Integer::Load, ADDRESS, start_of(operand));
        }
    }

    fn address(&mut self, operand: usize, vector: usize) -> Operand {
        self.point_to(operand);
        let offset = vector * self.assembler.vector_bytes();
        if self.width.prefetches && offset.is_multiple_of(CACHE_LINE) {
            let ahead = Operand::Indexed([ADDRESS, COLUMN], offset + PREFETCH_BYTES);
            self.assembler
                .prefetch(ahead, self.width.has_prefetchw && operand >= self.graph.inputs);
        }
        Operand::Indexed([ADDRESS, COLUMN], offset)
    }
}
