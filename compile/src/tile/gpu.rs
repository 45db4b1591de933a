//! Whether a batch is worth tiling on a GPU, where a block takes each tile through one kernel.
//!
//! Times are in microseconds. They are estimates from an H100's specification. Measured times are two to three times as
//! long, with tiles or without. The room that a tile needs, and the cost of exceeding it, are fitted to timings of PINNs.
//! As on the CPU, the choice decides the order of sums, so it does not depend on the GPU at hand.

use luxel_core::internal::{Primitive, Trips};

use super::demand::Demands;
use super::follow::Batch;
use super::load::{Load, slides_a_window};
use super::refusal::NotTiled;
use super::size::TileSize;
use crate::dataflow::{Dataflow, Node};

const MULTIPROCESSORS: usize = 132;
const SHARED_BYTES: f64 = (220 << 10) as f64;

/// The most that the weights may take of that.
const MAX_WEIGHT_BYTES: f64 = (160 << 10) as f64;

/// A tile also keeps the results of formulas, beside one value for each product.
const LIVE_VALUES: f64 = 1.25;

const MAX_ROWS: usize = 256;

/// Rows are loaded in vectors of this many.
const VECTOR: usize = 4;

const LAUNCH: f64 = 2.0;

/// A product or a reduction in a block, with its share of the formulas and barriers around it: on
/// shared memory, and in addition on global memory.
const STATEMENT: f64 = 0.15;
const GLOBAL_LATENCY: f64 = 0.4;

/// One multiply-add of `f32`, and one byte of global memory: for a block, and for the whole GPU.
const BLOCK_MULTIPLY_ADD: f64 = 1e-5;
const BLOCK_BYTE: f64 = 2e-5;
const GRID_MULTIPLY_ADD: f64 = 4e-8;
const GRID_BYTE: f64 = 4e-7;

/// What a byte of a tile's values costs besides, if none of them fit shared memory. The least used leave it first, so
/// this grows with the square of the share that is outside.
const SPILLED_BYTE: f64 = 1.6e-4;

/// A product's result is written, read by a formula, written again and read.
const PASSES: f64 = 4.0;

/// Whether a generated kernel can hold a node.
fn suits_block(node: &Node) -> bool {
    use Primitive as P;
    if let Some(scan) = node.scan() {
        return matches!(scan.trips, Trips::Fixed(_) | Trips::AtMostOnce)
            && scan.body.nodes.iter().all(suits_block);
    }
    let has_own_kernel = matches!(
        node.primitive(),
        Some(P::Lu { .. } | P::Cholesky { .. } | P::Decompose(_) | P::Solve { .. } | P::Fft(_))
    );
    !(has_own_kernel || slides_a_window(node))
}

/// The time without tiles: in one block if that is faster, and otherwise with a launch for each kernel.
fn whole(load: &Load) -> f64 {
    let bytes = PASSES * load.result_bytes;
    let in_block = load.kernels * (STATEMENT + GLOBAL_LATENCY)
        + load.multiply_adds * BLOCK_MULTIPLY_ADD
        + bytes * BLOCK_BYTE;
    in_block.min(
        2.0 * load.kernels * LAUNCH + load.multiply_adds * GRID_MULTIPLY_ADD + bytes * GRID_BYTE,
    )
}

fn tiled(load: &Load, batch: &Batch, size: TileSize) -> f64 {
    let (share, live) =
        (size.rows as f64 / load.rows, size.rows as f64 * LIVE_VALUES * load.live_row_bytes);
    let room = SHARED_BYTES - load.weight_bytes;
    let outside = (1.0 - room / live).max(0.0);
    let spilled = outside * share * PASSES * load.result_bytes;
    let sums = if live + load.sum_bytes > room { load.sum_bytes } else { 0.0 };
    let tile = load.kernels * (STATEMENT + outside * GLOBAL_LATENCY)
        + share * load.multiply_adds * BLOCK_MULTIPLY_ADD
        + (spilled + sums) * BLOCK_BYTE
        + spilled * outside * SPILLED_BYTE;
    let turns = batch.rows.div_ceil(size.rows).div_ceil(size.chunks) * batch.passes;
    // A shorter last tile doubles the code, which is fetched and compiled.
    let last = if batch.rows.is_multiple_of(size.rows) { 0.0 } else { 0.2 * tile };
    // The loop, the adding of its sums, and the work after it, which no longer shares a launch with that before.
    let start = 3.0 * LAUNCH
        + (load.weight_bytes + load.sum_bytes) * BLOCK_BYTE
        + size.chunks as f64 * load.sum_bytes * GRID_BYTE;
    batch.loops as f64 * start + turns as f64 * tile + last
}

/// The best size, and the time that it saves over whole arrays.
pub fn choose(
    graph: &Dataflow,
    uses: &[usize],
    batch: &Batch,
) -> Result<(TileSize, f64), NotTiled> {
    let (load, demands) = (Load::of(graph, batch), Demands::new(graph, uses, batch));
    let is_in_tile = |id: &usize| {
        demands.computed(*id).next().is_some()
            || demands.loops.iter().any(|x| x.terms.contains_key(id))
    };
    if !(0..graph.nodes.len()).filter(is_in_tile).all(|id| suits_block(&graph[id])) {
        return Err(NotTiled::NeedsOwnKernel);
    } else if load.weight_bytes > MAX_WEIGHT_BYTES {
        return Err(NotTiled::LargeWeights {
            bytes: load.weight_bytes as usize,
            most: MAX_WEIGHT_BYTES as usize,
        });
    }
    let lengths = [1, 2]
        .into_iter()
        .chain((VECTOR..=MAX_ROWS).step_by(VECTOR))
        .filter(|&rows| rows <= batch.rows);
    let size = |rows| TileSize {
        rows,
        chunks: batch.rows.div_ceil(rows).min(MULTIPROCESSORS),
        is_feature_major: false,
    };
    let timed = lengths.map(size).map(|size| (size, tiled(&load, batch, size)));
    let ((size, time), whole) =
        (timed.min_by(|a, b| a.1.total_cmp(&b.1)).expect("a batch has a row"), whole(&load));
    if time < whole {
        return Ok((size, whole - time));
    }
    Err(NotTiled::Slower {
        rows: batch.rows,
        percent: Some((100.0 * time / whole).ceil() as usize),
        bytes: [load.weight_bytes as usize, load.live_row_bytes as usize],
    })
}
