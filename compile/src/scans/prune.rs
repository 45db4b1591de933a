//! Dead code elimination through loops. It also makes invariants of carries that never change, and keeps
//! carried masks as floats, so that they stay inside formulas.

use luxel_core::DType;
use luxel_core::internal::{Feed, Trips, Yield};
use rustc_hash::FxHashMap;

use super::graph::{ScanGraph, ScanWriter};
use crate::dataflow::{Arguments, Dataflow, Id, Opcode};

pub fn prune(old: Dataflow) -> Dataflow {
    if !old.has_scans() {
        return old;
    }
    let mut graph = Dataflow::default();
    let outputs = copy_live(&mut graph, &old, None, &vec![true; old.outputs.len()]);
    graph.outputs = outputs.into_iter().flatten().collect();
    graph
}

/// What some outputs of a graph need.
#[derive(Default)]
struct Live {
    nodes: Vec<bool>,
    scans: FxHashMap<Id, LiveScan>,
}

#[derive(Default)]
struct LiveScan {
    inputs: Vec<bool>,
    /// For each yield, and then for the count.
    results: Vec<bool>,
    body: Live,
    /// Whether `body` has all that `results` need. Without it, the time would double with each level of nesting.
    is_complete: bool,
}

impl Live {
    fn new(graph: &Dataflow, outputs: &[bool]) -> Self {
        let mut live = Self::default();
        live.add(graph, outputs);
        live
    }

    fn add(&mut self, graph: &Dataflow, outputs: &[bool]) {
        self.nodes.resize(graph.nodes.len(), false);
        graph.outputs.iter().zip(outputs).for_each(|(&id, &is_live)| self.nodes[id] |= is_live);
        for (id, node) in graph.nodes.iter().enumerate().rev() {
            if !self.nodes[id] {
                continue;
            } else if let (&Opcode::Result(index), Some(scan)) =
                (&node.op, node.arguments.first().and_then(|&x| graph[x].scan()))
            {
                let own = self.scans.entry(node.arguments[0]).or_default();
                own.results.resize(scan.yields.len() + 1, false);
                own.is_complete &= std::mem::replace(&mut own.results[index], true);
            } else if let (Some(scan), Some(own)) = (node.scan(), self.scans.get_mut(&id)) {
                own.complete(scan);
                node.arguments
                    .iter()
                    .zip(&own.inputs)
                    .for_each(|(&x, &is_live)| self.nodes[x] |= is_live);
                continue;
            }
            node.arguments.iter().for_each(|&x| self.nodes[x] = true);
        }
    }
}

impl LiveScan {
    /// Adds the inputs that the results need, and the carries that those are.
    fn complete(&mut self, scan: &ScanGraph) {
        self.inputs.resize(scan.feeds.len(), false);
        if scan.trips.has_condition() {
            self.inputs[0] = true;
        }
        self.inputs[scan.readable_feeds().len()..].fill(true);
        loop {
            for (&kind, result) in scan.yields.iter().zip(&mut self.results) {
                if let Yield::Carry(input) = kind {
                    self.inputs[input] |= *result;
                    self.is_complete &= std::mem::replace(result, self.inputs[input]) == *result;
                }
            }
            if std::mem::replace(&mut self.is_complete, true) {
                return;
            }
            self.body.add(&scan.body, &self.results);
            for (node, &is_live) in scan.body.nodes.iter().zip(&self.body.nodes) {
                if let Opcode::Input(index) = node.op {
                    self.inputs[index] |= is_live;
                }
            }
        }
    }
}

/// Adds what the `wanted` outputs need, and gives those. Without `inputs`, they are copied too.
fn copy_live(
    graph: &mut Dataflow,
    old: &Dataflow,
    inputs: Option<&[Id]>,
    wanted: &[bool],
) -> Vec<Option<Id>> {
    let (live, mut ids) = (Live::new(old, wanted), vec![Id::MAX; old.nodes.len()]);
    let mut results = FxHashMap::<Id, Vec<Option<Id>>>::default();
    for (id, node) in old.nodes.iter().enumerate().filter(|&(id, _)| live.nodes[id]) {
        let arguments: Arguments = node.arguments.iter().map(|&x| ids[x]).collect();
        match (&node.op, inputs) {
            (&Opcode::Input(index), Some(inputs)) => ids[id] = inputs[index],
            (Opcode::Scan(scan), _) => {
                _ = results.insert(id, copy_scan(graph, scan, &arguments, &live.scans[&id]))
            }
            (&Opcode::Result(index), _) if results.contains_key(&node.arguments[0]) => {
                ids[id] = results[&node.arguments[0]][index].expect("it is live");
            }
            _ => ids[id] = graph.rebuild(node, &arguments),
        }
    }
    old.outputs.iter().zip(wanted).map(|(&id, &is_wanted)| is_wanted.then_some(ids[id])).collect()
}

/// The results that need no step: those of no steps, empty ones, and carries that never change.
fn known_results(
    outer: &mut Dataflow,
    scan: &ScanGraph,
    arguments: &[Id],
    live: &LiveScan,
) -> Vec<Option<Id>> {
    let specs = scan.result_specs();
    let known = |(output, (&kind, &next)): (usize, (&Yield, &Id))| {
        let is_trivial = scan.trips == Trips::Fixed(0) || specs[output].shape.contains(&0);
        match kind {
            _ if !live.results[output] => None,
            Yield::Carry(0) if scan.trips.has_condition() => None,
            Yield::Carry(input) => {
                (is_trivial || scan.body[next].op == Opcode::Input(input)).then(|| arguments[input])
            }
            Yield::Stacked | Yield::Summed => {
                is_trivial.then(|| outer.fill(0.0, specs[output].clone()))
            }
        }
    };
    scan.yields.iter().zip(&scan.body.outputs).enumerate().map(known).collect()
}

/// The type of the floats that a mask is made from.
fn mask_dtype(graph: &Dataflow, id: Id) -> Option<DType> {
    (graph[id].op == Opcode::Mask).then(|| graph[graph[id].arguments[0]].spec.dtype)
}

fn copy_scan(
    outer: &mut Dataflow,
    scan: &ScanGraph,
    arguments: &[Id],
    live: &LiveScan,
) -> Vec<Option<Id>> {
    let mut results = known_results(outer, scan, arguments, live);
    let wanted: Vec<_> = results
        .iter()
        .zip(&live.results)
        .map(|(known, &is_live)| is_live && known.is_none())
        .collect();
    if !wanted.contains(&true) {
        return results;
    }
    let (mut feeds, mut float_masks) =
        (scan.readable_feeds().to_vec(), vec![None; scan.feeds.len()]);
    for (output, (&kind, &next)) in scan.yields.iter().zip(&scan.body.outputs).enumerate() {
        match kind {
            Yield::Carry(input) if results[output].is_some() => feeds[input] = Feed::Invariant,
            Yield::Carry(input) if wanted[output] => {
                float_masks[input] =
                    mask_dtype(&scan.body, next).or(mask_dtype(outer, arguments[input]));
            }
            _ => {}
        }
    }

    let mut writer = ScanWriter::default();
    let (mut inputs, mut values) = (vec![Id::MAX; feeds.len()], vec![Id::MAX; feeds.len()]);
    for (i, &feed) in feeds.iter().enumerate().filter(|&(i, _)| live.inputs[i]) {
        let argument = match float_masks[i] {
            Some(dtype) => outer.cast(arguments[i], dtype),
            None if outer[arguments[i]].len() == 0 => {
                outer.fill(0.0, outer[arguments[i]].spec.clone())
            }
            None => arguments[i],
        };
        inputs[i] = writer.input(outer, feed, argument);
        values[i] = if float_masks[i].is_some() { writer.body.mask(inputs[i]) } else { inputs[i] };
    }
    let y = copy_live(&mut writer.body, &scan.body, Some(&values), &wanted);
    let float_mask = |kind| if let Yield::Carry(input) = kind { float_masks[input] } else { None };
    let output = |(&kind, y): (&Yield, Option<Id>)| {
        let y = y.map(|y| float_mask(kind).map_or(y, |dtype| writer.body.cast(y, dtype)));
        y.map(|y| writer.output_as(kind, &inputs, y))
    };
    let positions: Vec<_> = scan.yields.iter().zip(y).filter_map(output).collect();

    let mut new = writer.add_like(outer, (scan, arguments), &positions).into_iter();
    for ((result, &kind), _) in
        results.iter_mut().zip(&scan.yields).zip(&wanted).filter(|(_, is_wanted)| **is_wanted)
    {
        *result = new.next().map(|id| if float_mask(kind).is_some() { outer.mask(id) } else { id });
    }
    results.push(new.next());
    results
}
