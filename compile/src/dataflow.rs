//! The compiler's own graph. Each pass builds a new one, with common subexpression elimination.

use std::ops::Index;
use std::sync::Arc;

use luxel_core::internal::{Array, Binary, Call, Distribution, Layout, Primitive, Shape, Spec};
use luxel_core::{Device, Result, ensure};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::repeats::Repeat;
use crate::scans::ScanRef;
use crate::tile::TiledLoop;

/// A node's position in its graph, which is after its arguments.
pub type Id = usize;

pub type Arguments = SmallVec<[Id; 3]>;

/// What a node computes. The numbers of constants, hosts and loops are indices into [`Tables`].
#[derive(Clone, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Opcode {
    Input(usize),
    Constant(usize),
    /// The bits of an `f64`, at every index.
    Fill(u64),
    /// A comparison of floats gives 0 or 1 in their type, and a selection of floats takes that.
    Primitive(Primitive),
    /// The result of such a comparison, as `bool`.
    Mask,
    /// A product or a convolution, plus a third argument.
    Biased(Primitive),
    /// The same values, row-major, with rows that can be read in whole vectors.
    Pack,
    /// A matrix as `[panels, rows, width]`: each `width` of its columns, the last padded with zeros.
    Panels,
    /// `(a, panels)` or `(a, panels, bias)`: a product with the matrix that has those `Panels`.
    PanelProduct,
    /// The identity. It blocks common subexpression elimination, so a checkpoint is computed again.
    Fence(usize),
    /// In a loop's body, adds a primitive's result to the sum with this number.
    Term(usize, Primitive),
    /// `(x, updates, index)`: `x` plus a `ScatterAdd`.
    ScatterInto {
        axis: usize,
        is_trusted: bool,
    },
    /// `(x, sources, targets, weights)`: a `ScatterAdd` of the scaled rows that a `Gather` would take.
    SparseProduct,
    /// A `MatMul` in `f32` that reads its right factor, or both, in half precision.
    HalfProduct {
        transposed: [bool; 2],
    },
    /// `(key, counter, index)`: the element with that index in a `Random`.
    Draw(Distribution),
    Host(usize),
    /// Over tiles.
    Loop(usize),
    Scan(ScanRef),
    /// One result of a `Host`, a `Loop` or a `Scan`.
    Result(usize),
}

#[derive(Clone, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct Node {
    pub op: Opcode,
    pub arguments: Arguments,
    /// For a node with several results, only the device means anything.
    pub spec: Spec,
    /// Set on each copy of a sum that is computed more than once.
    pub repeat: Option<Repeat>,
}

/// What all the graphs of one function share.
#[derive(Default)]
#[doc(hidden)]
pub struct Tables {
    pub constants: Vec<Array>,
    /// What the function's own constants were made from.
    pub captured: Vec<Array>,
    pub hosts: Vec<Arc<Call>>,
    pub loops: Vec<TiledLoop>,
    pub repeats: usize,
    /// The layout of each repeated sum's operands, by their position and shape.
    pub repeated_layouts: FxHashMap<(Repeat, usize, [Shape; 2]), Layout>,
}

#[derive(Clone, Default)]
#[doc(hidden)]
pub struct Dataflow {
    pub nodes: Vec<Node>,
    pub outputs: Vec<Id>,
    known: FxHashMap<Node, Id>,
}

#[doc(hidden)]
impl Node {
    pub fn shape(&self) -> &[usize] {
        &self.spec.shape
    }

    #[expect(clippy::len_without_is_empty, reason = "a node is no collection")]
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn primitive(&self) -> Option<&Primitive> {
        if let Opcode::Primitive(primitive) = &self.op { Some(primitive) } else { None }
    }

    pub fn scan(&self) -> Option<&ScanRef> {
        if let Opcode::Scan(scan) = &self.op { Some(scan) } else { None }
    }

    /// Whether a formula computes it as fast as an addition.
    pub fn is_cheap(&self) -> bool {
        self.is_pointwise()
            && match self.primitive() {
                Some(Primitive::Unary(op)) => op.cost() == 1,
                Some(Primitive::Binary(op)) => op.cost() == 1,
                _ => true,
            }
    }

    /// Whether it changes its first argument, in place if nothing else reads that later.
    pub fn is_update(&self) -> bool {
        matches!(self.op, Opcode::Primitive(Primitive::Scatter { .. }) | Opcode::ScatterInto { .. })
    }

    pub fn is_addition(&self) -> bool {
        matches!(self.op, Opcode::Primitive(Primitive::Binary(Binary::Add)))
    }

    pub fn is_fill(&self) -> bool {
        matches!(self.op, Opcode::Fill(_))
    }

    pub fn is_broadcast(&self) -> bool {
        matches!(self.op, Opcode::Primitive(Primitive::Broadcast(_)))
    }

    /// Whether a formula computes it.
    pub fn is_pointwise(&self) -> bool {
        use Primitive::{Binary, Compare, Select, Unary};
        self.spec.dtype.is_float()
            && matches!(self.op, Opcode::Primitive(Unary(_) | Binary(_) | Compare(_) | Select))
    }

    /// Whether it gives another's elements, usually without copying them.
    pub fn is_view(&self) -> bool {
        use Primitive::{Broadcast, Permute, Reshape, Slice};
        matches!(
            self.op,
            Opcode::Primitive(Reshape(_) | Broadcast(_) | Permute(_) | Slice(_))
                | Opcode::Fence(_)
                | Opcode::Result(_)
        )
    }
}

impl Index<Id> for Dataflow {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

#[doc(hidden)]
impl Dataflow {
    /// Adds a node as it is, unless there is an equal one.
    pub fn insert(&mut self, node: Node) -> Id {
        *self.known.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.nodes.len() - 1
        })
    }

    pub fn push(&mut self, op: Opcode, arguments: &[Id], spec: Spec) -> Id {
        self.insert(Node { op, arguments: arguments.into(), spec, repeat: None })
    }

    /// The node that `push` would give, if it is there already.
    pub fn find(&self, op: Opcode, arguments: &[Id], spec: Spec) -> Option<Id> {
        self.known.get(&Node { op, arguments: arguments.into(), spec, repeat: None }).copied()
    }

    /// Adds a node of another graph, on these arguments.
    pub fn copy(&mut self, node: &Node, arguments: &[Id]) -> Id {
        let Node { op, spec, repeat, .. } = node;
        let arguments = arguments.into();
        self.insert(Node { op: op.clone(), arguments, spec: spec.clone(), repeat: *repeat })
    }

    /// How often the outputs, and the nodes that they need, read each node. Zero marks dead code.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.nodes.len()];
        self.outputs.iter().for_each(|&id| uses[id] += 1);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            uses[id] += usize::from(matches!(node.op, Opcode::Term(..)));
            if uses[id] > 0 {
                node.arguments.iter().for_each(|&argument| uses[argument] += 1);
            }
        }
        uses
    }

    /// The one device that all the values are on.
    pub fn device(&self) -> Result<Device> {
        let first = self.nodes.first().map(|node| node.spec.device).unwrap_or_default();
        for other in self.with_bodies().flat_map(|graph| &graph.nodes).map(|node| node.spec.device)
        {
            ensure!(
                other == first,
                Device,
                "compile: a function runs on one device, but this uses {first} and {other}; move its tensors before calling it"
            );
        }
        Ok(first)
    }

    /// The node behind any fences. All the checkpoints of a tile then share one weight.
    pub fn unfenced(&self, mut id: Id) -> Id {
        while let Opcode::Fence(_) = self[id].op {
            id = self[id].arguments[0];
        }
        id
    }

    /// The spec of a node, under another shape.
    pub fn spec_with(&self, id: Id, shape: &[usize]) -> Spec {
        Spec { shape: shape.into(), ..self[id].spec }
    }
}
