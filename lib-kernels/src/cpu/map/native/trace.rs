//! A formula as the processor's own operations. The elementary functions are recorded by running
//! their one definition on values that only take notes, so the bits cannot differ.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Neg, Sub};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::x86::{Arithmetic, Predicate, Transform};
use crate::cpu::map::code::{Action, Code};
use crate::cpu::math::{self, Estimate, Math};
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::{Floats, Select};
use crate::ir::ops::{Binary, Comparison, Unary};

/// A node's position, which is after those of its arguments.
pub type NodeId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    Input(usize),
    /// The bits of an element.
    Constant(u64),
    Transform(Transform, NodeId),
    Arithmetic(Arithmetic, [NodeId; 2]),
    MulAdd([NodeId; 3]),
    /// Compares the first two, and gives the third if that holds or else the fourth.
    Select(Predicate, [NodeId; 4]),
    Output(usize, NodeId),
    /// Where this is not zero, an output may be wrong, and the interpreter must run.
    Doubt(NodeId),
}

impl Node {
    pub fn arguments(&self) -> &[NodeId] {
        match self {
            Self::Input(_) | Self::Constant(_) => &[],
            Self::Transform(_, x) | Self::Output(_, x) | Self::Doubt(x) => std::slice::from_ref(x),
            Self::Arithmetic(_, pair) => pair,
            Self::MulAdd(triple) => triple,
            Self::Select(_, all) => all,
        }
    }
}

type Notes = RefCell<IndexSet<Node, FxBuildHasher>>;

/// Gives `None` if the code calls a function that is not made of vector instructions alone.
pub fn trace<T: Real>(code: &Code) -> Option<Vec<Node>> {
    let notes = Notes::default();
    let zero = Value::<T>::new(&notes, Node::Constant(0));
    let inputs = (0..code.inputs).map(|index| zero.note(Node::Input(index)));
    let constants = code.constants.iter().map(|&bits| zero.constant(f64::from_bits(bits)));
    let mut places: Vec<_> = inputs.chain(constants).collect();
    places.resize(code.places, zero);
    let (mut a, mut doubts) = (zero, Vec::new());
    let mut estimated = |Estimate { value, doubt }| {
        doubts.push(doubt);
        value
    };
    for &action in &code.actions {
        a = match action {
            Action::Load(p) => places[p],
            Action::Keep(p) => {
                places[p] = a;
                a
            }
            Action::Output(index) => {
                a.note(Node::Output(index, a.id));
                a
            }
            Action::Add(p) => a + places[p],
            Action::Sub(p) => a - places[p],
            Action::SubFrom(p) => places[p] - a,
            Action::Mul(p) => a * places[p],
            Action::AddProduct(p, q) => a + places[p] * places[q],
            Action::SubProduct(p, q) => a - places[p] * places[q],
            Action::Div(p) => a / places[p],
            Action::Maximum(p) => a.simd_eq(a).select(places[p].simd_lt(a).select(a, places[p]), a),
            Action::Minimum(p) => a.simd_eq(a).select(a.simd_lt(places[p]).select(a, places[p]), a),
            Action::Compare(op, p) => a.compare(op, places[p]).select(a.constant(1.0), zero),
            Action::Select(p, q) => a.is_set().select(places[p], places[q]),
            Action::Neg => -a,
            Action::Abs => a.abs(),
            Action::Square => a * a,
            Action::Sqrt => a.sqrt(),
            Action::Relu => a.simd_le(zero).select(zero, a),
            Action::CallUnary(Unary::Sin) => estimated(math::sin_estimate(a)),
            Action::CallUnary(Unary::Cos) => estimated(math::cos_estimate(a)),
            Action::CallUnary(op) => a.call(op)?,
            Action::CallBinary(Binary::Pow, p) => estimated(math::pow_estimate(a, places[p])),
            Action::CallBinary(..) => return None,
        };
    }
    doubts.into_iter().reduce(Add::add).inspect(|all| _ = all.note(Node::Doubt(all.id)));
    Some(notes.take().into_iter().collect())
}

#[derive(Clone, Copy)]
struct Value<'a, T> {
    notes: &'a Notes,
    id: NodeId,
    element: PhantomData<T>,
}

/// A comparison is made where it is used, so that masks need no registers of their own.
#[derive(Clone, Copy)]
struct Condition(Predicate, [NodeId; 2]);

/// Stands for the instruction set.
struct Tracing;

/// The elementary functions are inlined, and call this hundreds of times.
#[inline(never)]
fn id_of(notes: &Notes, node: Node) -> NodeId {
    notes.borrow_mut().insert_full(node).0
}

impl<'a, T: Real> Value<'a, T> {
    fn new(notes: &'a Notes, node: Node) -> Self {
        Self { notes, id: id_of(notes, node), element: PhantomData }
    }

    fn note(self, node: Node) -> Self {
        Self::new(self.notes, node)
    }

    fn with(self, op: Arithmetic, other: Self) -> Self {
        self.note(Node::Arithmetic(op, [self.id, other.id]))
    }

    fn apply(self, op: Transform) -> Self {
        self.note(Node::Transform(op, self.id))
    }

    fn compare(self, op: Comparison, other: Self) -> Condition {
        let predicate = match op {
            Comparison::Equal => Predicate::Equal,
            Comparison::NotEqual => Predicate::NotEqual,
            Comparison::Less => Predicate::Less,
            Comparison::LessEqual => Predicate::LessEqual,
        };
        Condition(predicate, [self.id, other.id])
    }

    /// Whether a mask, which is held as 0 or 1, holds.
    fn is_set(self) -> Condition {
        let [one, zero] = [self.constant(1.0), self.constant(0.0)];
        let node = self.notes.borrow()[self.id];
        match node {
            Node::Select(predicate, [a, b, rest @ ..]) if rest == [one.id, zero.id] => {
                Condition(predicate, [a, b])
            }
            _ => self.compare(Comparison::NotEqual, zero),
        }
    }

    fn call(self, op: Unary) -> Option<Self> {
        Some(match op {
            Unary::Sign => {
                let [zero, one] = [self.constant(0.0), self.constant(1.0)];
                let otherwise = self.simd_lt(zero).select(self.constant(-1.0), self);
                zero.simd_lt(self).select(one, otherwise)
            }
            Unary::Floor => self.floor(),
            Unary::Ceil => self.ceil(),
            Unary::Round => self.round_ties_even(),
            Unary::RoundToF16 => math::round_to_f16(self),
            Unary::RoundToBf16 => math::round_to_bf16(self),
            Unary::Exp => math::exp(self),
            Unary::Expm1 => math::expm1(self),
            Unary::Log => math::log(self),
            Unary::Log1p => math::log1p(self),
            Unary::Tanh => math::tanh(self),
            Unary::Sigmoid => math::sigmoid(self),
            Unary::Erf => math::erf(self),
            _ => return None,
        })
    }
}

impl<'a, T: Real> Select<Tracing, Value<'a, T>> for Condition {
    fn select(self, if_true: Value<'a, T>, if_false: Value<'a, T>) -> Value<'a, T> {
        let (Self(predicate, [a, b]), choices) = (self, [if_true.id, if_false.id]);
        match predicate {
            Predicate::Less if choices == [a, b] => if_true.with(Arithmetic::IfLess, if_false),
            Predicate::Less if choices == [b, a] => if_true.with(Arithmetic::IfGreater, if_false),
            _ => if_true.note(Node::Select(predicate, [a, b, if_true.id, if_false.id])),
        }
    }
}

macro_rules! operators {
    ($($operator:ident $name:ident),+) => {$(
        impl<T: Real> $operator for Value<'_, T> {
            type Output = Self;

            fn $name(self, other: Self) -> Self {
                self.with(Arithmetic::$operator, other)
            }
        }
    )+};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<T: Real> Neg for Value<'_, T> {
    type Output = Self;

    fn neg(self) -> Self {
        self.bits_xor(self.constant(-0.0))
    }
}

impl<T: Real> Floats<Tracing> for Value<'_, T> {
    type Element = T;
    type Mask = Condition;

    fn filled(self, value: T) -> Self {
        let (double, single) = (value.to_f64(), value.to_f64() as f32);
        let bits = if size_of::<T>() == 4 { single.to_bits().into() } else { double.to_bits() };
        self.note(Node::Constant(bits))
    }

    fn mul_add(self, factor: Self, term: Self) -> Self {
        self.note(Node::MulAdd([self.id, factor.id, term.id]))
    }

    fn sqrt(self) -> Self {
        self.apply(Transform::Sqrt)
    }

    fn floor(self) -> Self {
        self.apply(Transform::Floor)
    }

    fn ceil(self) -> Self {
        self.apply(Transform::Ceil)
    }

    fn round_ties_even(self) -> Self {
        self.apply(Transform::Round)
    }

    fn abs(self) -> Self {
        self.constant(-0.0).with(Arithmetic::Clear, self)
    }

    fn copysign(self, sign: Self) -> Self {
        self.abs().bits_xor(sign.with(Arithmetic::And, self.constant(-0.0)))
    }

    fn simd_eq(self, other: Self) -> Condition {
        self.compare(Comparison::Equal, other)
    }

    fn simd_lt(self, other: Self) -> Condition {
        self.compare(Comparison::Less, other)
    }

    fn simd_le(self, other: Self) -> Condition {
        self.compare(Comparison::LessEqual, other)
    }

    fn bits_add(self, other: Self) -> Self {
        self.with(Arithmetic::AddBits, other)
    }

    fn bits_sub(self, other: Self) -> Self {
        self.with(Arithmetic::SubBits, other)
    }

    fn bits_xor(self, other: Self) -> Self {
        self.with(Arithmetic::Xor, other)
    }

    fn bits_shl(self, places: u32) -> Self {
        self.apply(Transform::ShiftLeft(places as u8))
    }

    fn bits_shr(self, places: u32) -> Self {
        self.apply(Transform::ShiftRight(places as u8))
    }
}
