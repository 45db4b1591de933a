//! A function's graph, with numbers that may depend on the dynamic axes.

use luxel_core::internal::{Composite, Feed, Primitive, Yield};
use luxel_core::{DType, Tensor};

use super::sizes::Size;

/// Each node comes after its arguments, and the outputs need all of them.
#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub outputs: Vec<usize>,
}

/// For a node with several results, the type and the shape are the first's.
pub struct Node {
    pub op: Op,
    pub arguments: Vec<usize>,
    pub dtype: DType,
    pub shape: Vec<Size>,
}

pub enum Op {
    Input(usize),
    /// Its value at each probe.
    Constant(Vec<Tensor>),
    /// Its one number at each probe.
    Fill(Vec<f64>),
    /// The lengths within the primitive are left out. The node's shape and these regions give them.
    Primitive(Primitive, Vec<Vec<Span>>),
    /// Floats that are each 0 or 1, as `bool`.
    Mask,
    /// It fails unless all of its argument is true, and gives that.
    Check,
    Named(Composite),
    Loop(Box<Loop>),
    /// One result of a check, a named operator or a loop.
    Result(usize),
}

/// Evenly spaced indices along one axis.
#[derive(Clone)]
pub struct Span {
    pub start: Size,
    pub len: Size,
    pub step: Size,
}

/// The compiler's `ScanGraph`, whose carries all run in one direction.
pub struct Loop {
    pub steps: Steps,
    pub is_reversed: bool,
    pub feeds: Vec<Feed>,
    pub yields: Vec<Yield>,
    /// The positions of the yields that stack an inner loop's tapes, which differ in length.
    pub joined: Vec<usize>,
    pub body: Graph,
}

pub enum Steps {
    Known(Size),
    /// While the first carry holds. More than so many steps are an error.
    While(usize),
    AtMostOnce,
    /// As many as the last argument says.
    Counted,
}

impl Graph {
    /// Its nodes and those of its loops, at any depth.
    pub fn all_nodes(&self) -> Vec<&Node> {
        let mut all = Vec::from_iter(&self.nodes);
        for node in &self.nodes {
            if let Op::Loop(scan) = &node.op {
                all.extend(scan.body.all_nodes());
            }
        }
        all
    }

    /// How often each node is read.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.nodes.len()];
        let arguments = self.nodes.iter().flat_map(|node| &node.arguments);
        arguments.chain(&self.outputs).for_each(|&id| uses[id] += 1);
        uses
    }
}

impl Op {
    /// What errors call it.
    pub fn name(&self) -> String {
        match self {
            Self::Primitive(primitive, _) => primitive.to_string(),
            Self::Constant(_) | Self::Fill(_) => "a constant".to_owned(),
            Self::Loop(_) => "a loop".to_owned(),
            Self::Input(_) | Self::Mask | Self::Check | Self::Named(_) | Self::Result(_) => {
                "an operation".to_owned()
            }
        }
    }
}

impl Span {
    pub fn whole(len: Size) -> Self {
        Self { start: Size::ZERO, len, step: Size::ONE }
    }
}
