//! A function as exporters take it, with none of the passes that depend on a processor.

use luxel_core::internal::{Graph, Program, Recording, Switches};
use luxel_core::{Result, ensure};

use crate::dataflow::{Dataflow, Node, Tables};
use crate::import::{Decompose, import};
use crate::lower::lower_portably;
use crate::repeats::mark_repeats;
use crate::scans::{ScanGraph, in_bodies, map_scans, prune, simplify_scans};

/// A graph in which each loop runs in one direction. It has no `Biased`, `Pack`, `Panels`, `PanelProduct`,
/// `Term`, `ScatterInto` or `Loop`.
#[doc(hidden)]
pub struct Portable {
    pub graph: Dataflow,
    pub tables: Tables,
}

#[doc(hidden)]
impl Portable {
    pub fn new(recording: &Recording, decompose: Option<Decompose>) -> Result<Self> {
        let (trace, outputs) = Graph::new(recording, false)?;
        let mut switches = Switches::ALL_ON;
        let (graph, tables) =
            import(&trace, recording.inputs().len(), &outputs, &mut switches, decompose)?;
        let graph = prune(graph);
        ensure!(
            !graph.with_bodies().flat_map(|graph| &graph.nodes).any(Node::has_half_precision),
            DType,
            "half precision cannot be exported; convert the model with to_float(DType::F32)"
        );
        Ok(Self { graph: simplify_scans(members_in_turn(graph)), tables })
    }

    /// The program, which may add constants to the tables. It has no `Products`, `Fold` or `Loop`.
    pub fn lower(&mut self) -> Result<Program> {
        let graph = mark_repeats(self.graph.clone(), &mut self.tables);
        lower_portably(&graph, &mut self.tables)
    }
}

/// Makes each scan over the members of a `vmap` an ordinary one.
fn members_in_turn(graph: Dataflow) -> Dataflow {
    map_scans(in_bodies(graph, &mut |body, _| members_in_turn(body)), |outer, scan, arguments| {
        let (feeds, yields, body) = (scan.feeds.clone(), scan.yields.clone(), scan.body.clone());
        let trips = scan.trips;
        outer.scan(ScanGraph { trips, is_over_members: false, feeds, yields, body }, arguments)
    })
}
