//! The compiler's passes, in their order.

use luxel_core::internal::{Graph, Program, ValueId};
use luxel_core::{Device, Result};

use crate::dataflow::{Dataflow, Tables};
use crate::elements::split_into_elements;
use crate::halves::narrow_products;
use crate::import::import;
use crate::lanes::put_members_in_lanes;
use crate::lower::lower;
use crate::options::CompileOptions;
use crate::panels::pack_reused_weights;
use crate::products::{Place, prepare_all_products};
use crate::repeats::mark_repeats;
use crate::scans::{hoist_invariants, prune, simplify_scans};
use crate::sparse::fuse_sparse_products;
use crate::stack::stack_products;
use crate::tile::{NotTiled, tile};
use crate::unpooling::move_before_unpooling;

/// What the passes share besides the graph.
pub struct Compilation {
    pub tables: Tables,
    pub device: Device,
    pub options: CompileOptions,
    pub not_tiled: Option<NotTiled>,
}

type Pass = fn(Dataflow, &mut Compilation) -> Dataflow;

/// They run after `import`, which builds the graph, and before `lower`, which makes it a program.
const PASSES: [(&str, Pass); 12] = [
    ("elements", |graph, unit| match unit.place() {
        Place::Gpu if unit.options.switches.tiling => {
            split_into_elements(prune(graph), &mut unit.tables)
        }
        _ => graph,
    }),
    ("lanes", |graph, unit| put_members_in_lanes(prune(graph), &mut unit.tables)),
    ("scans", |graph, _| simplify_scans(graph)),
    ("repeats", |graph, unit| mark_repeats(graph, &mut unit.tables)),
    ("sparse", |graph, unit| fuse_sparse_products(graph, unit.place())),
    ("unpooling", |graph, unit| match unit.place() {
        Place::Gpu => graph,
        Place::Cpu | Place::Tile => move_before_unpooling(graph),
    }),
    ("halves", |graph, unit| narrow_products(graph, unit.place())),
    ("tile", tile),
    ("stack", |graph, _| stack_products(&graph)),
    ("products", |graph, unit| prepare_all_products(graph, unit.place(), &[])),
    ("panels", |graph, unit| match unit.place() {
        Place::Gpu | Place::Tile => graph,
        Place::Cpu => pack_reused_weights(graph, &mut unit.tables.loops),
    }),
    ("hoist", |graph, _| hoist_invariants(graph)),
];

impl Compilation {
    pub fn place(&self) -> Place {
        if self.device == Device::Cpu { Place::Cpu } else { Place::Gpu }
    }
}

/// Compiles these outputs of a trace, whose first values are its inputs. `observe` sees the graph
/// after each pass.
pub fn run_passes(
    trace: &Graph,
    inputs: usize,
    outputs: &[ValueId],
    mut options: CompileOptions,
    mut observe: impl FnMut(&str, &Dataflow, &Tables),
) -> Result<(Program, Compilation)> {
    let (mut graph, tables) = import(trace, inputs, outputs, &mut options.switches, None)?;
    observe("import", &graph, &tables);
    let mut unit = Compilation { tables, device: graph.device()?, options, not_tiled: None };
    for (name, pass) in PASSES {
        graph = pass(graph, &mut unit);
        observe(name, &graph, &unit.tables);
    }
    Ok((lower(&graph, &mut unit.tables, unit.device)?, unit))
}
