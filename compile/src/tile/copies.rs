//! Tiles the bodies of scans. Where several hold [copies of a sum](crate::repeats), all get the same tiles
//! or none has any.

use rustc_hash::FxHashMap;

use super::{Scope, TileSize, tile_batches};
use crate::dataflow::{Dataflow, Opcode, Tables};
use crate::passes::Compilation;
use crate::repeats::{Repeat, form};
use crate::scans::in_bodies;

/// A size of tile for each length of batch.
pub type Sizes = FxHashMap<usize, TileSize>;

/// First each body chooses for itself. If the copies then differ, all try the smallest tiles that any chose.
pub fn tile_bodies(graph: Dataflow, unit: &mut Compilation) -> Dataflow {
    let (loops, mut sizes) = (unit.tables.loops.len(), Sizes::default());
    for _ in 0..2 {
        let mut smallest = Sizes::default();
        let tiled = attempt(graph.clone(), unit, Some(&sizes), &mut smallest);
        if smallest.is_empty() || copies_are_alike(&tiled, &unit.tables) {
            return tiled;
        }
        unit.tables.loops.truncate(loops);
        sizes = smallest;
    }
    attempt(graph, unit, None, &mut sizes)
}

/// The bodies that have copies take the `given` sizes, and without those stay whole. Their tiles are noted
/// in `smallest`.
fn attempt(
    graph: Dataflow,
    unit: &mut Compilation,
    given: Option<&Sizes>,
    smallest: &mut Sizes,
) -> Dataflow {
    in_bodies(graph, &mut |body, _| {
        let has_copies = (body.with_bodies().flat_map(|graph| &graph.nodes))
            .any(|node| matches!(node.repeat, Some(Repeat::OfForm(_))));
        let first_loop = unit.tables.loops.len();
        let body = match (has_copies, given) {
            (false, _) => tile_batches(body, unit, Scope::Body(&Sizes::default())),
            (true, Some(sizes)) => tile_batches(body, unit, Scope::Body(sizes)),
            (true, None) => return body,
        };
        for tiled in unit.tables.loops[first_loop..].iter().filter(|_| has_copies) {
            let size = smallest.entry(tiled.rows).or_insert(tiled.size);
            if tiled.size.rows < size.rows {
                *size = tiled.size;
            }
        }
        attempt(body, unit, given, smallest)
    })
}

/// Whether all copies of each sum in a body have one form, in like tiles or in none.
fn copies_are_alike(graph: &Dataflow, tables: &Tables) -> bool {
    let (mut firsts, mut pending) = (FxHashMap::default(), vec![(graph, None)]);
    while let Some((outer, tiles)) = pending.pop() {
        for graph in outer.with_bodies() {
            for (id, node) in graph.nodes.iter().enumerate() {
                if let Opcode::Loop(index) = node.op {
                    let tiled = &tables.loops[index];
                    pending.push((&tiled.bodies[0], Some([tiled.rows, tiled.size.rows])));
                } else if let Some(Repeat::OfForm(number)) = node.repeat {
                    let own = (tiles, form(graph, id));
                    if *firsts.entry(number).or_insert_with(|| own.clone()) != own {
                        return false;
                    }
                }
            }
        }
    }
    true
}
