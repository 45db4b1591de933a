//! Collects the nodes of an ONNX graph, through values that know their types and shapes.
//!
//! Equal nodes are merged as they come, and unused ones are dropped at the end. So an operator may write
//! something that a later one replaces, as a product with a bias does.

mod arithmetic;
mod arrange;
mod control;
mod finish;
mod node;
mod numbers;

use std::cell::{Cell, RefCell};

pub use control::Step;
pub use finish::Written;
use luxel_core::internal::{TensorInternals, ViewId};
use luxel_core::{DType, Tensor};
pub use node::NodeWriter;
use rustc_hash::{FxHashMap, FxHashSet};

use super::sizes::{Probes, Size};
use super::storage::raw_bytes;
use crate::onnx::proto;

/// The first opset with everything that the primitives need.
pub const BASE_OPSET: i64 = 18;

/// Constants of up to so many elements are merged by their values, and larger ones by their memory.
const MAX_SMALL_CONSTANT: usize = 64;

pub struct Writer {
    pub probes: Probes,
    /// The operation being written, for errors.
    pub operation: RefCell<String>,
    /// The variables whose range ends where a stored table does.
    pub tabled: RefCell<Vec<usize>>,
    entries: RefCell<Vec<Entry>>,
    /// The main graph, and then the bodies that are being written.
    scopes: RefCell<Vec<Scope>>,
    names: RefCell<FxHashSet<String>>,
    /// The number in the last name.
    serial: Cell<usize>,
    constants: RefCell<FxHashMap<ConstantKey, usize>>,
}

/// A tensor of the graph.
#[derive(Clone, Copy)]
pub struct Value<'w> {
    pub writer: &'w Writer,
    index: usize,
}

struct Entry {
    name: String,
    dtype: DType,
    shape: Vec<Size>,
    is_sequence: bool,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Input,
    BodyInput,
    Constant(Tensor),
    /// A node's result, with the node's position in the scope at that depth.
    Node {
        depth: usize,
        position: usize,
    },
    /// Something that the file cannot compute, and why. It is an error only if it is used.
    Unknown(String),
}

#[derive(Default)]
struct Scope {
    nodes: Vec<proto::Node>,
    /// Each node's inputs and results.
    values: Vec<[Vec<usize>; 2]>,
    /// Each node's position, by its message without the outputs.
    known: FxHashMap<Vec<u8>, usize>,
}

#[derive(PartialEq, Eq, Hash)]
enum ConstantKey {
    Small(DType, Vec<usize>, Vec<u8>),
    Large(ViewId),
}

impl Writer {
    /// Only inputs and outputs get the `reserved` names.
    pub fn new(probes: &Probes, reserved: impl IntoIterator<Item = String>) -> Self {
        Self {
            probes: probes.clone(),
            operation: RefCell::default(),
            tabled: RefCell::default(),
            entries: RefCell::default(),
            scopes: RefCell::new(vec![Scope::default()]),
            names: RefCell::new(reserved.into_iter().chain([String::new()]).collect()),
            serial: Cell::new(0),
            constants: RefCell::default(),
        }
    }

    pub fn input(&self, name: &str, dtype: DType, shape: Vec<Size>) -> Value<'_> {
        self.add(name.to_owned(), dtype, shape, Source::Input)
    }

    /// A constant that keeps its name, unless an input or an output has that.
    pub fn weight(&self, name: &str, x: &Tensor) -> Value<'_> {
        let is_free = self.names.borrow_mut().insert(name.to_owned());
        self.add_constant(if is_free { name.to_owned() } else { self.fresh_name(name) }, x)
    }

    pub fn constant(&self, x: &Tensor) -> Value<'_> {
        let key = if x.len() <= MAX_SMALL_CONSTANT {
            raw_bytes(x).map(|bytes| ConstantKey::Small(x.dtype(), x.shape().to_vec(), bytes))
        } else {
            x.array().map(|array| ConstantKey::Large(array.view_id()))
        };
        let add = || self.add_constant(self.fresh_name("constant"), x);
        let Ok(key) = key else { return add() };
        self.value(*self.constants.borrow_mut().entry(key).or_insert_with(|| add().index))
    }

    /// Stands for an optional input that is left out.
    pub fn absent(&self) -> Value<'_> {
        self.add(String::new(), DType::Bool, Vec::new(), Source::BodyInput)
    }

    /// Stands for something that depends on the dynamic axes in a way that the file cannot follow.
    pub fn unknown(&self, why: String, dtype: DType, shape: Vec<Size>) -> Value<'_> {
        self.add(self.fresh_name("unknown"), dtype, shape, Source::Unknown(why))
    }

    fn add_constant(&self, name: String, x: &Tensor) -> Value<'_> {
        let shape = x.shape().iter().map(|&len| len.into()).collect();
        self.add(name, x.dtype(), shape, Source::Constant(x.clone()))
    }

    fn add(&self, name: String, dtype: DType, shape: Vec<Size>, source: Source) -> Value<'_> {
        let mut entries = self.entries.borrow_mut();
        entries.push(Entry { name, dtype, shape, is_sequence: false, source });
        self.value(entries.len() - 1)
    }

    fn value(&self, index: usize) -> Value<'_> {
        Value { writer: self, index }
    }

    fn fresh_name(&self, stem: &str) -> String {
        loop {
            self.serial.set(self.serial.get() + 1);
            let name = format!("{stem}_{}", self.serial.get());
            if self.names.borrow_mut().insert(name.clone()) {
                return name;
            }
        }
    }
}

impl<'w> Value<'w> {
    fn read<T>(self, part: impl FnOnce(&Entry) -> T) -> T {
        part(&self.writer.entries.borrow()[self.index])
    }

    fn name(self) -> String {
        self.read(|entry| entry.name.clone())
    }

    pub fn dtype(self) -> DType {
        self.read(|entry| entry.dtype)
    }

    pub fn shape(self) -> Vec<Size> {
        self.read(|entry| entry.shape.clone())
    }

    pub fn rank(self) -> usize {
        self.read(|entry| entry.shape.len())
    }

    pub fn len(self, axis: usize) -> Size {
        self.read(|entry| entry.shape[axis].clone())
    }

    /// Its shape, with another length on one axis.
    pub fn shape_with(self, axis: usize, len: impl Into<Size>) -> Vec<Size> {
        let mut shape = self.shape();
        shape[axis] = len.into();
        shape
    }

    pub fn is_empty(self) -> bool {
        self.read(|entry| entry.shape.contains(&Size::ZERO))
    }

    pub fn as_constant(self) -> Option<Tensor> {
        if let Source::Constant(x) = self.read(|entry| entry.source.clone()) {
            Some(x)
        } else {
            None
        }
    }

    /// Its number, if it is a constant without axes.
    pub fn as_number(self) -> Option<f64> {
        self.as_constant().filter(|x| x.rank() == 0)?.item().ok()
    }

    /// The node that gives it, if that is one of these operators, to be changed and written again.
    pub fn producer(self, operators: &[&str]) -> Option<NodeWriter<'w>> {
        let Source::Node { depth, position } = self.read(|entry| entry.source.clone()) else {
            return None;
        };
        let scopes = self.writer.scopes.borrow();
        let scope = scopes.get(depth)?;
        // Another body may have taken the place of the value's.
        let [inputs, _] =
            scope.values.get(position).filter(|[_, all]| all.contains(&self.index))?;
        let node =
            Some(&scope.nodes[position]).filter(|node| operators.contains(&&node.op_type[..]))?;
        let inputs: Vec<_> = inputs.iter().map(|&index| self.writer.value(index)).collect();
        Some(self.writer.node(&node.op_type, &inputs).attributes(node.attribute.clone()))
    }
}
