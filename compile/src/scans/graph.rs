//! A loop in the compiler's graph, and the means to build one.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use luxel_core::DType;
use luxel_core::internal::{Feed, Primitive, Shape, Spec, Trips, Yield};
use rustc_hash::FxHashMap;

use crate::dataflow::{Arguments, Dataflow, Id, Node, Opcode};

/// The body's `Input(i)` is fed by the loop's argument i. A `While` has one more result than yields: its
/// count. Its stacks, and those of a `Counted` loop, are tapes, whose shapes show one step.
#[doc(hidden)]
pub struct ScanGraph {
    pub trips: Trips,
    pub is_over_members: bool,
    pub feeds: Vec<Feed>,
    pub yields: Vec<Yield>,
    pub body: Dataflow,
}

/// Two are equal only if they are the same object.
#[derive(Clone)]
pub struct ScanRef(Arc<ScanGraph>);

impl ScanRef {
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl Deref for ScanRef {
    type Target = ScanGraph;

    fn deref(&self) -> &ScanGraph {
        &self.0
    }
}

impl PartialEq for ScanRef {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl Eq for ScanRef {}

impl Hash for ScanRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.address().hash(state);
    }
}

impl ScanGraph {
    /// Whether it has a carry of this direction.
    pub fn runs(&self, backwards: bool) -> bool {
        self.feeds.iter().any(
            |feed| matches!(*feed, Feed::Carry { is_reversed, .. } if is_reversed == backwards),
        )
    }

    /// The position of each carry among the inputs, and its next value.
    pub fn carries(&self) -> impl Iterator<Item = (usize, Id)> {
        let carry = |(&kind, &next)| {
            if let Yield::Carry(input) = kind { Some((input, next)) } else { None }
        };
        self.yields.iter().zip(&self.body.outputs).filter_map(carry)
    }

    /// Whether each node of the body is the same at every step.
    pub fn invariants(&self) -> Vec<bool> {
        let mut flags = Vec::with_capacity(self.body.nodes.len());
        for node in &self.body.nodes {
            flags.push(match node.op {
                Opcode::Input(index) => self.feeds[index] == Feed::Invariant,
                _ => node.arguments.iter().all(|&x| flags[x]),
            });
        }
        flags
    }

    pub fn result_specs(&self) -> Vec<Spec> {
        let result = |(&kind, &id): (&Yield, &Id)| {
            let mut spec = self.body[id].spec.clone();
            if kind == Yield::Stacked {
                spec.shape.insert(0, if let Trips::Fixed(steps) = self.trips { steps } else { 1 });
            }
            spec
        };
        let mut specs: Vec<_> = self.yields.iter().zip(&self.body.outputs).map(result).collect();
        if matches!(self.trips, Trips::While(_)) {
            specs.push(Spec { shape: Shape::new(), dtype: DType::I64, device: specs[0].device });
        }
        specs
    }
}

impl Dataflow {
    pub fn has_scans(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.op, Opcode::Scan(_)))
    }

    /// This graph and the bodies of its loops, at any depth.
    pub fn with_bodies(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let graph = pending.pop()?;
            pending.extend(graph.nodes.iter().filter_map(|node| Some(&node.scan()?.body)));
            Some(graph)
        })
    }

    /// Adds a loop, and gives its results.
    pub fn scan(&mut self, scan: ScanGraph, arguments: &[Id]) -> Vec<Id> {
        self.shared_scan(&ScanRef(Arc::new(scan)), arguments)
    }

    pub fn shared_scan(&mut self, scan: &ScanRef, arguments: &[Id]) -> Vec<Id> {
        let specs = scan.result_specs();
        let Some(first) = specs.first() else { return Vec::new() };
        let node = self.push(Opcode::Scan(scan.clone()), arguments, first.clone());
        let result = |(index, spec)| self.push(Opcode::Result(index), &[node], spec);
        specs.into_iter().enumerate().map(result).collect()
    }

    /// Like `copy`, in the simplest form that the new arguments allow.
    pub fn rebuild(&mut self, node: &Node, arguments: &[Id]) -> Id {
        match node.primitive() {
            Some(primitive) if node.repeat.is_none() => {
                self.apply(primitive.clone(), arguments, node.spec.clone())
            }
            _ => self.copy(node, arguments),
        }
    }

    /// Adds a body's live nodes on these inputs, and gives its outputs.
    pub fn inline(&mut self, body: &Self, inputs: &[Id]) -> Vec<Id> {
        let (uses, mut ids) = (body.uses(), vec![0; body.nodes.len()]);
        for (id, node) in body.nodes.iter().enumerate().filter(|&(id, _)| uses[id] > 0) {
            ids[id] = match node.op {
                Opcode::Input(index) => inputs[index],
                _ => self
                    .rebuild(node, &node.arguments.iter().map(|&x| ids[x]).collect::<Arguments>()),
            };
        }
        body.outputs.iter().map(|&id| ids[id]).collect()
    }
}

/// Copies a graph. `rewrite` adds something in place of each loop, and gives its results.
pub fn map_scans(
    old: Dataflow,
    mut rewrite: impl FnMut(&mut Dataflow, &ScanRef, &[Id]) -> Vec<Id>,
) -> Dataflow {
    if old.has_scans() { rewritten(&old, &mut rewrite) } else { old }
}

type Rewrite<'a> = &'a mut dyn FnMut(&mut Dataflow, &ScanRef, &[Id]) -> Vec<Id>;

fn rewritten(old: &Dataflow, rewrite: Rewrite) -> Dataflow {
    let (mut graph, uses, mut ids) = (Dataflow::default(), old.uses(), vec![0; old.nodes.len()]);
    let mut results = FxHashMap::<Id, Vec<Id>>::default();
    for (id, node) in old.nodes.iter().enumerate().filter(|&(id, _)| uses[id] > 0) {
        let arguments: Arguments = node.arguments.iter().map(|&x| ids[x]).collect();
        match &node.op {
            Opcode::Scan(scan) => _ = results.insert(id, rewrite(&mut graph, scan, &arguments)),
            &Opcode::Result(index) if results.contains_key(&node.arguments[0]) => {
                ids[id] = results[&node.arguments[0]][index];
            }
            _ => ids[id] = graph.copy(node, &arguments),
        }
    }
    graph.outputs = old.outputs.iter().map(|&id| ids[id]).collect();
    graph
}

/// A loop being built. Its methods take nodes of the graph around it, and give nodes of the body.
#[derive(Default)]
pub struct ScanWriter {
    pub body: Dataflow,
    pub arguments: Vec<Id>,
    feeds: Vec<Feed>,
    yields: Vec<Yield>,
    positions: FxHashMap<(Id, Feed), usize>,
}

impl ScanWriter {
    /// An input of any kind. A carry's position is the number of inputs before the call.
    pub fn input(&mut self, outer: &Dataflow, feed: Feed, x: Id) -> Id {
        let node = &outer[x];
        let mut spec = node.spec.clone();
        if feed == Feed::Stepped {
            spec.shape.remove(0);
        }
        // These move into the body, where formulas and products can absorb them.
        match (feed, &node.op) {
            (Feed::Carry { .. }, _) => self.new_input(feed, x, spec),
            (_, Opcode::Fill(_)) | (Feed::Invariant, Opcode::Constant(_)) => {
                self.body.push(node.op.clone(), &[], spec)
            }
            (_, Opcode::Mask) | (Feed::Invariant, Opcode::Primitive(Primitive::Broadcast(_))) => {
                let source = self.input(outer, feed, node.arguments[0]);
                self.body.push(node.op.clone(), &[source], spec)
            }
            _ => match self.positions.get(&(x, feed)) {
                Some(&position) => self.body.push(Opcode::Input(position), &[], spec),
                None => self.new_input(feed, x, spec),
            },
        }
    }

    fn new_input(&mut self, feed: Feed, x: Id, spec: Spec) -> Id {
        self.positions.insert((x, feed), self.feeds.len());
        self.feeds.push(feed);
        self.arguments.push(x);
        self.body.push(Opcode::Input(self.feeds.len() - 1), &[], spec)
    }

    pub fn inputs(&mut self, outer: &Dataflow, feeds: &[Feed], arguments: &[Id]) -> Vec<Id> {
        feeds.iter().zip(arguments).map(|(&feed, &x)| self.input(outer, feed, x)).collect()
    }

    /// The position of the input that a node of the body is.
    pub fn position(&self, input: Id) -> usize {
        let Opcode::Input(position) = self.body[input].op else { unreachable!("it is an input") };
        position
    }

    /// Gives the result's position. Equal outputs share one.
    pub fn output(&mut self, kind: Yield, y: Id) -> usize {
        let known =
            self.yields.iter().zip(&self.body.outputs).position(|other| other == (&kind, &y));
        known.unwrap_or_else(|| {
            self.yields.push(kind);
            self.body.outputs.push(y);
            self.yields.len() - 1
        })
    }

    /// Like `output`, where `kind` counts another loop's inputs, which are these nodes here.
    pub fn output_as(&mut self, kind: Yield, inputs: &[Id], y: Id) -> usize {
        match kind {
            Yield::Carry(input) => self.output(Yield::Carry(self.position(inputs[input])), y),
            Yield::Stacked | Yield::Summed => self.output(kind, y),
        }
    }

    /// A `Counted` loop needs its `count`.
    pub fn build(self, trips: Trips, count: Option<Id>) -> (ScanGraph, Vec<Id>) {
        let Self { body, mut arguments, mut feeds, yields, .. } = self;
        arguments.extend(count.filter(|_| trips == Trips::Counted));
        feeds.resize(arguments.len(), Feed::Invariant);
        (ScanGraph { trips, is_over_members: false, feeds, yields, body }, arguments)
    }

    /// Adds it to the outer graph with the steps of a loop that has these arguments. Gives the results at
    /// these positions, and then the count if there is one.
    pub fn add_like(
        self,
        outer: &mut Dataflow,
        (old, arguments): (&ScanGraph, &[Id]),
        positions: &[usize],
    ) -> Vec<Id> {
        let (scan, arguments) = self.build(old.trips, arguments.last().copied());
        let yields = scan.yields.len();
        let results =
            outer.scan(ScanGraph { is_over_members: old.is_over_members, ..scan }, &arguments);
        positions
            .iter()
            .map(|&position| results[position])
            .chain(results[yields..].iter().copied())
            .collect()
    }
}

impl ScanGraph {
    /// The feeds of the arguments that the body can read: all but a count.
    pub fn readable_feeds(&self) -> &[Feed] {
        &self.feeds[..self.feeds.len() - usize::from(self.trips == Trips::Counted)]
    }
}
