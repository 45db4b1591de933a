//! Merges the traces at all probes into one graph.
//!
//! It walks all of them at once, back from their outputs. A node of the result is a node of each trace, so it
//! does not matter that equal values happen to be shared in only some traces.

use std::mem::discriminant;

use luxel_compile::internal::{self as traced, Dataflow, Id, Opcode, ScanGraph, Tables};
use luxel_core::internal::{
    Call, Fourier, Meaning, Primitive, Region, Shape, TensorInternals, Trips, Yield, counted,
};
use luxel_core::{Device, Result, Tensor};
use rustc_hash::FxHashMap;

use super::graph::{Graph, Loop, Node, Op, Span, Steps};
use super::operators::has_operator;
use super::sizes::{Probes, Size};
use crate::function::Traced;

/// Keeps the composites that have an operator up to this opset, and puts their definitions in place of the rest.
pub fn merge(traces: &[Traced], probes: &Probes, max_opset: i64) -> Result<Graph> {
    let tables: Vec<_> = traces.iter().map(|trace| &trace.portable.tables).collect();
    let graphs = traces.iter().map(|trace| &trace.portable.graph).collect();
    Merger { graphs, tables: &tables, probes, max_opset }.run()
}

struct Merger<'a> {
    graphs: Vec<&'a Dataflow>,
    tables: &'a [&'a Tables],
    probes: &'a Probes,
    max_opset: i64,
}

/// A node of each trace.
type Ids = Vec<Id>;

impl Merger<'_> {
    fn run(&self) -> Result<Graph> {
        let count =
            self.common("the number of outputs", |probe| self.graphs[probe].outputs.len())?;
        let output =
            |index| self.source(self.graphs.iter().map(|graph| graph.outputs[index]).collect());
        let outputs: Vec<_> = (0..count).map(output).collect();

        let (mut graph, mut merged) = (Graph::default(), FxHashMap::<Ids, usize>::default());
        // A node waits here, with its arguments, until those are merged.
        let mut pending: Vec<_> = outputs.iter().rev().map(|ids| (ids.clone(), None)).collect();
        while let Some((ids, visited)) = pending.pop() {
            match visited {
                _ if merged.contains_key(&ids) => {}
                None => {
                    let (node, arguments) = self.node(&ids)?;
                    let first =
                        Vec::from_iter(arguments.iter().rev().map(|ids| (ids.clone(), None)));
                    pending.push((ids, Some((node, arguments))));
                    pending.extend(first);
                }
                Some((node, arguments)) => {
                    let arguments = arguments.iter().map(|ids| merged[ids]).collect();
                    merged.insert(ids, graph.nodes.len());
                    graph.nodes.push(Node { arguments, ..node });
                }
            }
        }
        graph.outputs = outputs.iter().map(|ids| merged[ids]).collect();
        Ok(graph)
    }

    /// Skips the nodes that only pass a value on.
    fn source(&self, mut ids: Ids) -> Ids {
        for (probe, id) in ids.iter_mut().enumerate() {
            while let Some(earlier) = self.passed_on(probe, *id) {
                *id = earlier;
            }
        }
        ids
    }

    fn passed_on(&self, probe: usize, id: Id) -> Option<Id> {
        let graph = self.graphs[probe];
        let index = match graph[id].op {
            Opcode::Fence(_) => return Some(graph[id].arguments[0]),
            Opcode::Result(index) => index,
            _ => return None,
        };
        let host = &graph[graph[id].arguments[0]];
        let call = self.call(probe, host)?;
        let Some(composite) = &call.composite else {
            return (call.meaning == Some(Meaning::Identity)).then(|| host.arguments[index]);
        };
        let (inputs, results) = host.arguments.split_at(host.arguments.len() - call.outputs.len());
        let specs: Vec<_> = inputs.iter().map(|&input| &graph[input].spec).collect();
        (!has_operator(composite, &specs, self.max_opset)).then_some(results[index])
    }

    fn call(&self, probe: usize, node: &traced::Node) -> Option<&Call> {
        if let Opcode::Host(index) = node.op {
            Some(&self.tables[probe].hosts[index])
        } else {
            None
        }
    }

    /// The merged node, still without arguments, and the ids of each argument in every trace.
    fn node(&self, ids: &Ids) -> Result<(Node, Vec<Ids>)> {
        let nodes: Vec<_> = self.graphs.iter().zip(ids).map(|(graph, &id)| &graph[id]).collect();
        let form = |probe: usize| {
            let node = nodes[probe];
            let index = if let Opcode::Input(i) | Opcode::Result(i) = node.op { i } else { 0 };
            let primitive = node.primitive().map(without_lengths);
            let call = self.call(probe, node).map(|call| (call.name, &call.composite));
            let value = (node.spec.dtype, node.shape().len(), node.arguments.len());
            (discriminant(&node.op), index, primitive, call, value)
        };
        if let Some(probe) = (1..nodes.len()).find(|&probe| form(probe) != form(0)) {
            let [first, other] = [0, probe].map(|probe| self.describe(probe, nodes[probe]));
            return Err(self.probes.refusal(&format!("the function has {first}, but {other}")));
        }
        let op = self.op(&nodes)?;
        let first = nodes[0];
        let count = match (&op, self.call(0, first)) {
            (Op::Check, _) => 1,
            (Op::Named(_), Some(call)) => first.arguments.len() - call.outputs.len(),
            _ => first.arguments.len(),
        };
        let argument =
            |index| self.source(nodes.iter().map(|node| node.arguments[index]).collect());
        let len = |axis| nodes.iter().map(|node| node.shape()[axis] as i64).collect();
        let shape = (0..first.shape().len()).map(len).collect();
        let node = Node { op, arguments: Vec::new(), dtype: first.spec.dtype, shape };
        Ok((node, (0..count).map(argument).collect()))
    }

    fn describe(&self, probe: usize, node: &traced::Node) -> String {
        let name = match &node.op {
            Opcode::Primitive(primitive) => {
                format!("{} of {}", primitive.label(), counted(node.arguments.len(), "tensor"))
            }
            Opcode::Input(_) => "an input".to_owned(),
            Opcode::Constant(_) | Opcode::Fill(_) => "a constant".to_owned(),
            Opcode::Result(_) => {
                return self.describe(probe, &self.graphs[probe][node.arguments[0]]);
            }
            _ => match self.call(probe, node).and_then(|call| call.composite.as_ref()) {
                Some(composite) => {
                    format!("{composite:?}").chars().take_while(char::is_ascii_alphabetic).collect()
                }
                None => "a loop or a check".to_owned(),
            },
        };
        format!("{name} that gives {} at {}", node.spec.borrowed(), self.probes.describe(probe))
    }

    /// The merged operation. The caller has checked that the nodes differ only in their lengths and numbers.
    fn op(&self, nodes: &[&traced::Node]) -> Result<Op> {
        Ok(match &nodes[0].op {
            Opcode::Input(index) => Op::Input(*index),
            Opcode::Result(index) => Op::Result(*index),
            Opcode::Mask => Op::Mask,
            Opcode::Constant(_) => {
                let constant = |(node, tables): (&&traced::Node, &&Tables)| match node.op {
                    Opcode::Constant(index) => {
                        Some(Tensor::plain(tables.constants[index].clone()).moved(Device::Cpu))
                    }
                    _ => None,
                };
                Op::Constant(
                    nodes.iter().zip(self.tables).filter_map(constant).collect::<Result<_>>()?,
                )
            }
            Opcode::Fill(_) => {
                let number = |node: &&traced::Node| match node.op {
                    Opcode::Fill(bits) => Some(f64::from_bits(bits)),
                    _ => None,
                };
                Op::Fill(nodes.iter().filter_map(number).collect())
            }
            Opcode::Primitive(primitive) => {
                let regions: Vec<_> =
                    nodes.iter().filter_map(|node| node.primitive()).map(regions).collect();
                let region =
                    |index| merged_region(&Vec::from_iter(regions.iter().map(|all| &all[index])));
                Op::Primitive(
                    without_lengths(primitive),
                    (0..regions[0].len()).map(region).collect(),
                )
            }
            Opcode::Host(index) => {
                self.tables[0].hosts[*index].composite.clone().map_or(Op::Check, Op::Named)
            }
            Opcode::Scan(_) => {
                let scans: Vec<_> = nodes.iter().filter_map(|node| Some(&**node.scan()?)).collect();
                Op::Loop(Box::new(self.scan(&scans)?))
            }
            Opcode::Fence(_) => unreachable!("`source` skips fences"),
            Opcode::Biased(_)
            | Opcode::Pack
            | Opcode::Panels
            | Opcode::PanelProduct
            | Opcode::SparseProduct
            | Opcode::Draw(_)
            | Opcode::HalfProduct { .. }
            | Opcode::Term(..)
            | Opcode::ScatterInto { .. }
            | Opcode::Loop(_) => {
                unreachable!("a portable graph has no such node")
            }
        })
    }

    fn scan(&self, scans: &[&ScanGraph]) -> Result<Loop> {
        self.common("the form of a loop", |probe| {
            let scan = scans[probe];
            let feeds = Vec::from_iter(scan.feeds.iter().map(discriminant));
            (discriminant(&scan.trips), scan.runs(true), feeds, &scan.yields)
        })?;
        let count = |scan: &ScanGraph| match scan.trips {
            Trips::Fixed(steps) => steps,
            Trips::While(limits) => limits.steps.saturating_sub(limits.taken),
            Trips::AtMostOnce | Trips::Counted => 0,
        };
        let first = scans[0];
        let steps = match first.trips {
            Trips::Fixed(_) => Steps::Known(scans.iter().map(|scan| count(scan) as i64).collect()),
            Trips::While(_) => {
                Steps::While(self.common("a loop's limit", |probe| count(scans[probe]))?)
            }
            Trips::AtMostOnce => Steps::AtMostOnce,
            Trips::Counted => Steps::Counted,
        };
        let stacks =
            Vec::from_iter((0..first.yields.len()).filter(|&i| first.yields[i] == Yield::Stacked));
        let joined = first.joined_stacks().iter().map(|(joined, _)| stacks[joined.tapes]).collect();
        let body =
            Merger { graphs: scans.iter().map(|scan| &scan.body).collect(), ..*self }.run()?;
        let (feeds, yields) = (first.feeds.clone(), first.yields.clone());
        Ok(Loop { steps, is_reversed: first.runs(true), feeds, yields, joined, body })
    }

    /// Something that must be the same at every probe.
    fn common<T: PartialEq>(&self, what: &str, at: impl Fn(usize) -> T) -> Result<T> {
        let first = at(0);
        let Some(probe) = (1..self.graphs.len()).find(|&probe| at(probe) != first) else {
            return Ok(first);
        };
        let [first, other] = [0, probe].map(|probe| self.probes.describe(probe));
        Err(self.probes.refusal(&format!("{what} at {first} is not that at {other}")))
    }
}

/// A primitive that this does not know keeps its lengths, which then may not vary.
fn without_lengths(primitive: &Primitive) -> Primitive {
    let mut primitive = primitive.clone();
    if let Primitive::Reshape(shape)
    | Primitive::Broadcast(shape)
    | Primitive::Assemble { shape, .. }
    | Primitive::ConvInputGradient { space: shape, .. }
    | Primitive::SumUnpool { space: shape, .. }
    | Primitive::Random { shape, .. } = &mut primitive
    {
        *shape = Shape::new();
    }
    if let Primitive::ScatterAdd { len, .. }
    | Primitive::TopK { count: len, .. }
    | Primitive::Fft(Fourier::RealAdjoint { len }) = &mut primitive
    {
        *len = 0;
    }
    if let Primitive::Slice(region) = &mut primitive {
        *region = Region::default();
    }
    if let Primitive::Assemble { regions, .. } = &mut primitive {
        *regions = Default::default();
    }
    primitive
}

fn regions(primitive: &Primitive) -> &[Region] {
    if let Primitive::Slice(region) = primitive {
        return std::slice::from_ref(region);
    }
    if let Primitive::Assemble { regions, .. } = primitive { regions } else { &[] }
}

fn merged_region(at_probes: &[&Region]) -> Vec<Span> {
    let span = |axis: usize| {
        let spans = || at_probes.iter().map(|region| region[axis]);
        Span {
            start: spans().map(|span| span.start as i64).collect(),
            len: spans().map(|span| span.len as i64).collect(),
            step: Size::from_iter(spans().map(|span| span.step as i64)),
        }
    };
    (0..at_probes[0].len()).map(span).collect()
}
