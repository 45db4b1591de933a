//! Loop-invariant code motion.

use luxel_core::internal::{Feed, Trips};

use super::graph::{ScanGraph, ScanRef, ScanWriter, map_scans};
use super::in_bodies;
use super::split::ancestors;
use crate::dataflow::{Arguments, Dataflow, Id, Opcode};

pub fn hoist_invariants(graph: Dataflow) -> Dataflow {
    map_scans(in_bodies(graph, &mut |body, _| hoist_invariants(body)), hoist)
}

/// Whether each node can be computed before the loop. That may take no step, so it must not fail there.
pub fn movable(scan: &ScanGraph) -> Vec<bool> {
    let mut flags = Vec::with_capacity(scan.body.nodes.len());
    for node in &scan.body.nodes {
        let can_move = match &node.op {
            &Opcode::Input(index) => scan.feeds[index] == Feed::Invariant,
            Opcode::Primitive(primitive) => {
                !primitive.can_fail() || matches!(scan.trips, Trips::Fixed(_))
            }
            Opcode::SparseProduct => matches!(scan.trips, Trips::Fixed(_)),
            Opcode::Constant(_)
            | Opcode::Fill(_)
            | Opcode::Mask
            | Opcode::Pack
            | Opcode::Panels
            | Opcode::Fence(_) => true,
            _ => false,
        };
        flags.push(can_move && node.arguments.iter().all(|&x| flags[x]));
    }
    flags
}

fn hoist(outer: &mut Dataflow, scan: &ScanRef, arguments: &[Id]) -> Vec<Id> {
    let (body, is_movable) = (&scan.body, movable(scan));
    // A view costs nothing, and tells the body's kernels more than an input would.
    let is_moved = |id: Id| is_movable[id] && !body[id].arguments.is_empty() && !body[id].is_view();
    let staying = ancestors(body, body.outputs.iter().copied(), is_moved);
    let moved: Vec<_> = staying.iter().copied().filter(|&id| is_moved(id)).collect();
    if moved.is_empty() || scan.trips == Trips::AtMostOnce {
        return outer.shared_scan(scan, arguments);
    }
    let mut outside = vec![0; body.nodes.len()];
    for id in ancestors(body, moved, |_| false) {
        outside[id] = match body[id].op {
            Opcode::Input(index) => arguments[index],
            _ => outer.copy(
                &body[id],
                &body[id].arguments.iter().map(|&x| outside[x]).collect::<Arguments>(),
            ),
        };
    }

    let (mut writer, mut carries, mut inside) =
        (ScanWriter::default(), vec![0; arguments.len()], vec![0; body.nodes.len()]);
    let is_carry = |input: usize| matches!(scan.feeds[input], Feed::Carry { .. });
    for input in (0..arguments.len()).filter(|&input| is_carry(input)) {
        carries[input] = writer.input(outer, scan.feeds[input], arguments[input]);
    }
    for id in staying {
        inside[id] = match body[id].op {
            _ if is_moved(id) => writer.input(outer, Feed::Invariant, outside[id]),
            Opcode::Input(index) if is_carry(index) => carries[index],
            Opcode::Input(index) => writer.input(outer, scan.feeds[index], arguments[index]),
            _ => writer.body.copy(
                &body[id],
                &body[id].arguments.iter().map(|&x| inside[x]).collect::<Arguments>(),
            ),
        };
    }
    let outputs = scan.yields.iter().zip(&body.outputs);
    let positions: Vec<_> =
        outputs.map(|(&kind, &y)| writer.output_as(kind, &carries, inside[y])).collect();
    writer.add_like(outer, (scan, arguments), &positions)
}
