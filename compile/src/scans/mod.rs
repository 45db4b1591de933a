//! Loops over steps: `scan`, `while_loop` and `cond`, and their derivatives.
//!
//! A gradient arrives as one loop whose carries run in both directions. It is split into passes of one
//! direction, and the forward pass is merged with the loop that computes the value.

mod accumulate;
mod graph;
mod hoist;
mod joined;
mod merge;
mod numbering;
mod prune;
mod split;
mod thin;

pub use graph::{ScanGraph, ScanRef, ScanWriter, map_scans};
pub use hoist::{hoist_invariants, movable};
pub use numbering::{BodyNode, sums_with_copies};
pub use prune::prune;

use crate::dataflow::Dataflow;

/// Leaves each loop with one direction, and with only the work that it must do at each step.
pub fn simplify_scans(graph: Dataflow) -> Dataflow {
    if !graph.has_scans() {
        return graph;
    }
    hoist_invariants(prune(into_passes(prune(graph))))
}

/// Outer loops come first. So an inner loop's gradient stays whole in the outer backward pass, where it
/// runs its forward pass again. That is what makes nested loops checkpoints. A `while_loop` in a scan is the
/// exception.
fn into_passes(graph: Dataflow) -> Dataflow {
    let graph = map_scans(graph, joined::split_inner_loops);
    let graph = merge::merge_scans(map_scans(graph, split::split));
    let graph = map_scans(graph, thin::stack_thin_products);
    in_bodies(prune(graph), &mut |body, _| into_passes(body))
}

/// Applies a pass to the body of each of a graph's own loops.
pub fn in_bodies(
    graph: Dataflow,
    pass: &mut dyn FnMut(Dataflow, &ScanRef) -> Dataflow,
) -> Dataflow {
    map_scans(graph, |outer, scan, arguments| {
        let body = pass(scan.body.clone(), scan);
        let (feeds, yields) = (scan.feeds.clone(), scan.yields.clone());
        outer.scan(ScanGraph { body, feeds, yields, ..**scan }, arguments)
    })
}
