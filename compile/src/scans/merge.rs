//! Merges loops that compute the same carries, such as a loop and its derivative's forward pass.
//!
//! Carries with one tag and one first value are assumed equal. Both bodies are then built on them, with
//! common subexpression elimination, and the assumption holds if their next values are the same node.

use luxel_core::internal::{Feed, Trips, Yield};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{ScanGraph, ScanRef, ScanWriter};
use super::split::ancestors;
use crate::dataflow::{Arguments, Dataflow, Id, Opcode};

pub fn merge_scans(mut graph: Dataflow) -> Dataflow {
    // It holds the loops, so that no other can get their addresses.
    let mut refused = FxHashSet::default();
    while let Some((pair, merged)) = find_pair(&graph, &mut refused) {
        graph = with_merged(&graph, pair, merged);
    }
    graph
}

struct Merged {
    scan: ScanGraph,
    arguments: Vec<Id>,
    /// Where each result of the two loops is among its own.
    positions: [Vec<usize>; 2],
}

fn scan_at(graph: &Dataflow, id: Id) -> &ScanRef {
    graph[id].scan().expect("it is a loop")
}

fn find_pair(graph: &Dataflow, refused: &mut FxHashSet<[ScanRef; 2]>) -> Option<([Id; 2], Merged)> {
    if !graph.has_scans() {
        return None;
    }
    let (uses, mut owners) = (graph.uses(), FxHashMap::<(Feed, Id), Vec<Id>>::default());
    for (id, node) in graph.nodes.iter().enumerate().filter(|&(id, _)| uses[id] > 0) {
        let is_mergeable = |scan: &&ScanRef| scan.runs(false) != scan.runs(true);
        let Some(scan) = node.scan().filter(is_mergeable) else { continue };
        // Loops with a condition must share it, and many branches share their other first values.
        let is_key = |&(input, _): &(usize, Id)| input == 0 || !scan.trips.has_condition();
        for (input, _) in scan.carries().filter(is_key) {
            let earlier = owners.entry((scan.feeds[input], node.arguments[input])).or_default();
            for pair in earlier.iter().map(|&other| [other, id]).filter(|[other, _]| *other != id) {
                if refused.insert(pair.map(|id| scan_at(graph, id).clone()))
                    && can_run_together(graph, pair)
                    && let Some(merged) = merge(graph, pair)
                {
                    return Some((pair, merged));
                }
            }
            earlier.push(id);
        }
    }
    None
}

fn can_run_together(graph: &Dataflow, pair @ [first, second]: [Id; 2]) -> bool {
    let [a, b] = pair.map(|id| scan_at(graph, id));
    let [counts, other_counts] =
        pair.map(|id| &graph[id].arguments[scan_at(graph, id).readable_feeds().len()..]);
    // A checkpoint's loop must not move out of it.
    let [fence, other_fence] = pair.map(|id| {
        let fences = graph[id].arguments.iter().filter_map(|&x| {
            if let Opcode::Fence(fence) = graph[x].op { Some(fence) } else { None }
        });
        fences.max()
    });
    (a.trips, counts, fence) == (b.trips, other_counts, other_fence)
        && !ancestors(graph, [second], |id| id <= first).contains(&first)
}

fn merge(graph: &Dataflow, pair: [Id; 2]) -> Option<Merged> {
    let scans = pair.map(|id| scan_at(graph, id));
    // A carry of either loop, as that loop's side and the carry's position, and its class.
    let mut classes = FxHashMap::<(usize, usize), usize>::default();
    let carries =
        || (0..2).flat_map(|side| scans[side].carries().map(move |(input, _)| (side, input)));
    let mut class_count = renumber(
        &mut classes,
        carries().map(|(side, input)| {
            ((side, input), (scans[side].feeds[input], graph[pair[side]].arguments[input]))
        }),
    );
    loop {
        let (mut writer, mut of_class) = (ScanWriter::default(), FxHashMap::default());
        let mut positions = FxHashMap::default();
        for side in 0..2 {
            let feeds = scans[side].readable_feeds().iter().zip(&graph[pair[side]].arguments);
            let input = |(input, (&feed, &x)): (usize, (&Feed, &Id))| {
                let Some(&class) = classes.get(&(side, input)) else {
                    return writer.input(graph, feed, x);
                };
                let carry = *of_class.entry(class).or_insert_with(|| writer.input(graph, feed, x));
                positions.insert((side, input), writer.position(carry));
                carry
            };
            let inputs: Vec<_> = feeds.enumerate().map(input).collect();
            let outputs = writer.body.inline(&scans[side].body, &inputs);
            writer.body.outputs.extend(outputs);
        }
        writer.body = merge_scans(std::mem::take(&mut writer.body));
        let mut first_outputs = std::mem::take(&mut writer.body.outputs);
        let second_outputs = first_outputs.split_off(scans[0].yields.len());
        let outputs = [first_outputs, second_outputs];

        let mut keys = Vec::new();
        for side in 0..2 {
            for (&kind, &next) in scans[side].yields.iter().zip(&outputs[side]) {
                if let Yield::Carry(input) = kind {
                    keys.push(((side, input), (classes[&(side, input)], next)));
                }
            }
        }
        let before = std::mem::replace(&mut class_count, renumber(&mut classes, keys));
        let is_shared = |input: usize| {
            carries().any(|other| other.0 == 1 && classes[&other] == classes[&(0, input)])
        };
        let has_one_count = !scans[0].trips.has_condition() || classes[&(0, 0)] == classes[&(1, 0)];
        // Trying again at each level of nested branches would take exponential time.
        let are_unlike_branches = scans[0].trips == Trips::AtMostOnce && class_count > before;
        if !has_one_count
            || are_unlike_branches
            || !scans[0].carries().any(|(input, _)| is_shared(input))
        {
            return None;
        } else if class_count > before {
            continue;
        }

        let mut results = [0, 1].map(|side| {
            let output = |(&kind, &y): (&Yield, &Id)| match kind {
                Yield::Carry(input) => writer.output(Yield::Carry(positions[&(side, input)]), y),
                Yield::Stacked | Yield::Summed => writer.output(kind, y),
            };
            scans[side].yields.iter().zip(&outputs[side]).map(output).collect::<Vec<_>>()
        });
        let (scan, arguments) =
            writer.build(scans[0].trips, graph[pair[0]].arguments.last().copied());
        results.iter_mut().for_each(|positions| positions.push(scan.yields.len()));
        return Some(Merged { scan, arguments, positions: results });
    }
}

/// Gives items with equal keys one class, and returns the number of classes.
fn renumber<K: Eq + std::hash::Hash>(
    classes: &mut FxHashMap<(usize, usize), usize>,
    keys: impl IntoIterator<Item = ((usize, usize), K)>,
) -> usize {
    let mut numbers = FxHashMap::default();
    for (item, key) in keys {
        let next = numbers.len();
        classes.insert(item, *numbers.entry(key).or_insert(next));
    }
    numbers.len()
}

/// The merged loop takes the first one's place, after all that the second one needs.
fn with_merged(old: &Dataflow, pair @ [first, second]: [Id; 2], merged: Merged) -> Dataflow {
    let (mut graph, uses, mut ids) = (Dataflow::default(), old.uses(), vec![None; old.nodes.len()]);
    let copy = |graph: &mut Dataflow, ids: &mut [Option<Id>], id: Id| {
        if uses[id] > 0 && ids[id].is_none() && !pair.contains(&id) {
            let arguments: Arguments =
                old[id].arguments.iter().map(|&x| ids[x].expect("it is earlier")).collect();
            ids[id] = Some(graph.rebuild(&old[id], &arguments));
        }
    };
    (0..first)
        .chain(ancestors(old, [second], |id| id < first))
        .for_each(|id| copy(&mut graph, &mut ids, id));
    let arguments: Vec<_> =
        merged.arguments.iter().map(|&x| ids[x].expect("it is earlier")).collect();
    let results = graph.scan(merged.scan, &arguments);
    for (id, node) in old.nodes.iter().enumerate().skip(first) {
        match (&node.op, pair.iter().position(|scan| node.arguments.first() == Some(scan))) {
            (&Opcode::Result(index), Some(side)) => {
                ids[id] = Some(results[merged.positions[side][index]])
            }
            _ => copy(&mut graph, &mut ids, id),
        }
    }
    graph.outputs = old.outputs.iter().map(|&id| ids[id].expect("it is live")).collect();
    graph
}
