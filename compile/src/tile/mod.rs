//! Tiling: whatever keeps the rows of a batch apart runs a few rows at a time, in cache.
//!
//! A guess at the batch axis is followed forwards through the graph, which finds the values that
//! have rows and the sums over them. A cost model picks the guess and the tile size, or neither.
//! Each loop is then built backwards from the results that are needed of it.
//! A scan that keeps the rows apart runs whole inside each tile.
//! A loss that needs a total before it can go on, such as `sqrt(mean(r²))`, gets a second loop.

mod axis;
mod body;
mod copies;
mod cost;
mod demand;
mod follow;
mod gpu;
mod guess;
mod load;
mod refusal;
mod size;
mod steps;

use luxel_core::internal::{Binary, Primitive, Spec};

use crate::dataflow::{Arguments, Dataflow, Id, Opcode, Tables};
use crate::passes::Compilation;
use crate::products::Place;
use body::Body;
use copies::{Sizes, tile_bodies};
use demand::Demands;
use follow::{Batch, Class};
use guess::guesses;
use load::Load;
pub use refusal::NotTiled;
pub use size::{MAX_CHUNKS, TileSize};

/// The most batches in one function, such as a PINN's interior and boundary points.
const MAX_BATCHES: usize = 64;

#[derive(Default)]
pub struct TiledLoop {
    pub rows: usize,
    pub size: TileSize,
    /// For each argument, the axis that holds the rows, unless each tile reads all of it.
    pub row_axes: Vec<Option<usize>>,
    /// The specs of the results: first the sums, then those with a row for each row.
    pub results: Vec<Spec>,
    pub sums: usize,
    /// Whether a GPU gives each tile, of one row, to a thread.
    pub has_thread_for_each_row: bool,
    /// For whole tiles, and then for a shorter last one.
    pub bodies: Vec<Dataflow>,
}

/// Builds a loop for each batch that gains from one, or notes why none does.
pub fn tile(graph: Dataflow, unit: &mut Compilation) -> Dataflow {
    let graph = tile_batches(graph, unit, Scope::Function);
    tile_bodies(graph, unit)
}

#[derive(Clone, Copy)]
enum Scope<'a> {
    Function,
    /// A scan's body, and the sizes that it must share with others.
    Body(&'a Sizes),
}

/// Tiles a graph, but not the bodies in it.
fn tile_batches(mut graph: Dataflow, unit: &mut Compilation, scope: Scope) -> Dataflow {
    for _ in 0..MAX_BATCHES {
        let uses = graph.uses();
        let (batch, size) = match best_tiling(&graph, &uses, unit, scope) {
            // A step's values are in cache already, so only threads can gain from its tiles.
            Ok((_, size)) if matches!(scope, Scope::Body(_)) && size.chunks == 1 => break,
            Ok(best) => best,
            Err(reason) => {
                unit.not_tiled = unit.not_tiled.max(Some(reason));
                break;
            }
        };
        let demands = Demands::new(&graph, &uses, &batch);
        for (id, node) in graph.nodes.iter_mut().enumerate() {
            if node.depends_on_order() && demands.computed(id).count() > 1 {
                node.repeat.get_or_insert_with(|| unit.tables.new_repeat());
            }
        }
        graph = with_loops(&graph, &demands, &batch, size, &mut unit.tables);
    }
    graph
}

/// Among the guesses at a batch, the one whose tiles save the most time.
fn best_tiling(
    graph: &Dataflow,
    uses: &[usize],
    unit: &Compilation,
    scope: Scope,
) -> Result<(Batch, TileSize), NotTiled> {
    if !unit.options.switches.tiling {
        return Err(NotTiled::SwitchedOff);
    }
    let named_axis = unit.options.batch_axis;
    let (mut best, mut reason) = (None::<(Batch, TileSize, f64)>, NotTiled::NoBatch(named_axis));
    for guess in guesses(graph, uses, named_axis)? {
        let tiling = Batch::follow(graph, uses, guess, named_axis.is_some()).and_then(|batch| {
            if is_lone_layer(graph, &batch, &unit.tables) {
                return Err(NotTiled::LoneLayer);
            }
            let (mut size, saving) = match unit.place() {
                Place::Gpu => gpu::choose(graph, uses, &batch),
                Place::Cpu | Place::Tile => TileSize::choose(graph, &batch),
            }?;
            if let Scope::Body(sizes) = scope
                && let Some(&shared) = sizes.get(&batch.rows)
            {
                size = TileSize { chunks: shared.chunks.min(size.chunks), ..shared };
            }
            Ok((batch, size, saving))
        });
        match tiling {
            Ok(new) if best.as_ref().is_none_or(|old| new.2 > old.2) => best = Some(new),
            Ok(_) => {}
            Err(refusal) => reason = reason.max(refusal),
        }
    }
    best.map(|(batch, size, _)| (batch, size)).ok_or(reason)
}

/// Whether the batch passes one layer and then an operator, such as batch normalisation. The cost model
/// would count on a cache that the rows must leave, and each tile would prepare the weight again.
fn is_lone_layer(graph: &Dataflow, batch: &Batch, tables: &Tables) -> bool {
    let has_rows = |&x: &Id| matches!(batch.classes[x], Class::Rows(_));
    let ends_in_operator = graph.nodes.iter().any(|node| {
        matches!(node.op, Opcode::Host(index) if tables.hosts[index].operator.is_some())
            && node.arguments.iter().any(has_rows)
    });
    ends_in_operator && batch.scans.is_empty() && Load::of(graph, batch).layers <= 1
}

fn with_loops(
    old: &Dataflow,
    demands: &Demands,
    batch: &Batch,
    size: TileSize,
    tables: &mut Tables,
) -> Dataflow {
    let (mut graph, mut ids) = (Dataflow::default(), vec![None; old.nodes.len()]);
    for phase in 0..=batch.loops {
        for id in
            (0..old.nodes.len()).filter(|&id| demands.is_whole[id] && batch.ready[id] == phase)
        {
            let (node, built) = (&old[id], |x: &Id| ids[*x].expect("arguments are ready first"));
            let Some(addends) = demands.addends.get(&id) else {
                let arguments = || node.arguments.iter().map(built).collect::<Arguments>();
                ids[id] = ids[id].or_else(|| Some(graph.copy(node, &arguments())));
                continue;
            };
            let addends: Vec<_> =
                addends.iter().map(|x| graph.reshape(built(x), node.shape())).collect();
            let add =
                |a, b| graph.apply(Primitive::Binary(Binary::Add), &[a, b], node.spec.clone());
            ids[id] = ids[id].into_iter().chain(addends).reduce(add);
        }
        if demands
            .loops
            .get(phase)
            .is_some_and(|work| !work.sums.is_empty() || !work.results.is_empty())
        {
            Body::add_loop(old, batch, demands, phase, size, (&mut graph, &mut ids), tables);
        }
    }
    graph.outputs = old.outputs.iter().map(|&id| ids[id].expect("outputs are demanded")).collect();
    graph
}
