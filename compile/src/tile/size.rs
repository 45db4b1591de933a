//! Whether a batch is worth tiling, and in what tiles.
//!
//! The choice decides the order of sums. So it depends on shapes and the kind of processor, and never
//! on the number of threads: one plan must serve a small machine and a large one.

use luxel_core::internal::Processor;
use luxel_core::internal::tuning::MAX_LANES;

use super::cost::CostModel;
use super::follow::Batch;
use super::load::Load;
use super::refusal::NotTiled;
use crate::dataflow::Dataflow;
use crate::products::MAX_PADDING;

/// The machines on which a plan is judged.
const FEW_THREADS: usize = 2;
const SOME_THREADS: usize = 16;
const MANY_THREADS: usize = 64;

/// A plan is scored by its time on few threads, times its time on many to this power. So it gives up
/// 2% on a small machine to be twice as fast on a large one.
const MANY_THREADS_WEIGHT: f64 = 0.03;

/// Tiles are refused if they could be this much slower than whole arrays on `SOME_THREADS`.
const MAX_SLOWDOWN: f64 = 2.0;

const MAX_ROWS: usize = 512;
pub const MAX_CHUNKS: usize = 256;

/// The most that all the chunks' accumulators may take together, even if the last-level cache is larger.
const MAX_ACCUMULATOR_BYTES: usize = 32 << 20;

/// How many of its widest values a feature-major tile must be able to hold in the L2 cache.
const CACHED_VALUES: usize = 10;

#[derive(Clone, Copy, Default)]
pub struct TileSize {
    pub rows: usize,
    /// The runs of tiles that have accumulators of their own, and so can go to different threads.
    pub chunks: usize,
    /// Whether rows run along the vectors, since the layers' widths would leave them partly empty.
    pub is_feature_major: bool,
}

impl TileSize {
    /// The best size, and the time that it saves over whole arrays.
    pub fn choose(graph: &Dataflow, batch: &Batch) -> Result<(Self, f64), NotTiled> {
        let model = CostModel {
            load: Load::of(graph, batch),
            processor: Processor::detect(),
            loops: batch.loops,
            passes: batch.passes,
        };
        let whole = model.whole(FEW_THREADS);
        let slowest = MAX_SLOWDOWN * model.whole(SOME_THREADS);
        let timed =
            || candidates(&model, batch.rows).map(|size| (size, model.tiled(size, FEW_THREADS)));
        let score = |(size, time): (Self, f64)| {
            (size, time, time * model.tiled(size, MANY_THREADS).powf(MANY_THREADS_WEIGHT))
        };
        let scalable = timed().filter(|&(size, _)| model.tiled(size, SOME_THREADS) <= slowest);
        let best = scalable.map(score).min_by(|a, b| a.2.total_cmp(&b.2));
        let fastest = || timed().map(|(_, time)| time).min_by(f64::total_cmp);
        match best {
            Some((size, time, _)) if time < whole => Ok((size, whole - time)),
            _ => Err(NotTiled::Slower {
                rows: batch.rows,
                percent: (best.map(|best| best.1).or_else(fastest))
                    .filter(|&time| time >= whole)
                    .map(|time| (100.0 * time / whole).ceil() as usize),
                bytes: [model.load.weight_bytes as usize, model.load.live_row_bytes as usize],
            }),
        }
    }
}

fn powers_of_two(most: usize) -> impl Iterator<Item = usize> {
    (0..=most.ilog2()).map(|power| 1 << power)
}

/// Tiles of a power of two of rows, and those that cut the batch into a power of two of equal parts.
fn candidates(model: &CostModel, batch: usize) -> impl Iterator<Item = TileSize> {
    let (load, [_, l2, last_level]) = (&model.load, model.processor.caches);
    let suits_lanes = !load.has_convolution
        && !load.has_scan
        && load.padded_multiply_adds > MAX_PADDING * load.multiply_adds
        && (CACHED_VALUES * MAX_LANES) as f64 * load.widest_row_bytes <= l2 as f64;
    let equal_parts = powers_of_two(MAX_CHUNKS).map(move |parts| match batch.div_ceil(parts) {
        rows if suits_lanes && rows > MAX_LANES => rows.next_multiple_of(MAX_LANES),
        rows => rows,
    });
    let lengths = powers_of_two(MAX_ROWS).chain(equal_parts).map(move |rows| rows.min(batch));
    let room = last_level.min(MAX_ACCUMULATOR_BYTES) as f64;
    let most_chunks = ((room / load.sum_bytes.max(1.0)) as usize).clamp(1, MAX_CHUNKS);
    lengths.filter(|&rows| rows <= MAX_ROWS).flat_map(move |rows| {
        powers_of_two(most_chunks).map(move |chunks| TileSize {
            rows,
            chunks: chunks.min(batch.div_ceil(rows)),
            is_feature_major: suits_lanes && rows >= MAX_LANES,
        })
    })
}
