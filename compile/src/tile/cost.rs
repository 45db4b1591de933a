//! The cost model: how long a batch takes in tiles, and on whole arrays.
//!
//! Times are in nanoseconds, and only their ratios matter. The constants are a least-squares fit to
//! timings of the benchmark's workloads at 135 sizes, each run whole and in every size of tile, on two
//! cores of a Zen 5. The error of a ratio is about a tenth.

use luxel_core::internal::Processor;
use luxel_core::internal::tuning::MAX_LANES;

use super::load::Load;
use super::size::TileSize;

/// One multiply-add of `f32` with 64-byte vectors: in a tile, and in a blocked kernel, which packs.
const MULTIPLY_ADD: f64 = 0.0098;
const BLOCKED_MULTIPLY_ADD: f64 = 0.0122;

/// How much slower a tile's products are when their weights miss the L2 cache.
const UNCACHED_WEIGHT_SLOWDOWN: f64 = 0.25;

/// Starting a kernel and the formula after it: in a tile, and on whole arrays.
const TILE_KERNEL: f64 = 125.0;
const WHOLE_KERNEL: f64 = 170.0;
const WINDOW_KERNEL: f64 = 7000.0;

const LOOP_START: f64 = 300.0;

/// Sharing out one job among threads, and waiting for them.
const FORK_AND_JOIN: f64 = 6200.0;

/// Writing one byte of a result, applying formulas to it and reading it again.
const RESULT_BYTE: f64 = 0.09;

/// What a byte costs in addition when it misses the L1, the L2 and the last-level cache.
const MISSES: [f64; 3] = [0.026, 0.022, 0.17];

/// A result's byte on whole arrays is often read by another core than wrote it.
const CROSS_CORE_BYTE: f64 = 0.18;

/// Reading a byte of a weight or adding to a byte of a sum: in a tile, in addition when that misses
/// the L2 cache, and on whole arrays.
const REPEATED_BYTE: f64 = 0.0025;
const REPEATED_BYTE_MISS: f64 = 0.0027;
const WHOLE_WEIGHT_BYTE: f64 = 0.007;

/// The least time for such a byte that misses the L2 cache. It is not of the fit, but from wide LSTMs on a Zen 3.
const STREAMED_BYTE: f64 = 0.02;

/// Packing a byte of a weight for the tiles, once in each call.
const PACKED_BYTE: f64 = 0.055;

/// Clearing a byte of a chunk's accumulators, and adding it to the total.
const ACCUMULATOR_BYTE: f64 = 0.11;

/// Threads do not finish together. The last one lags by about this share of a chunk.
const IMBALANCE: f64 = 0.2;

/// The share of a gradient's work that is its forward pass, which each further loop repeats.
const FORWARD_SHARE: f64 = 1.0 / 3.0;

/// A kernel's operands and result, which it needs in the L1 cache together.
const OPERANDS: f64 = 3.0;

pub struct CostModel {
    pub load: Load,
    pub processor: Processor,
    pub loops: usize,
    /// How many of the loops run the network from its start.
    pub passes: usize,
}

impl CostModel {
    /// The share of accesses to a working set of so many bytes that miss a cache.
    fn miss_rate(&self, level: usize, bytes: f64) -> f64 {
        (1.0 - self.processor.caches[level] as f64 / bytes).max(0.0)
    }

    /// How much longer arithmetic takes than with 64-byte vectors.
    fn narrowness(&self) -> f64 {
        64.0 / self.processor.vector_bytes as f64
    }

    /// The time for the whole batch's results, given the working set that meets each cache.
    fn results(&self, working_sets: [f64; 3]) -> f64 {
        let misses = (0..3).map(|level| MISSES[level] * self.miss_rate(level, working_sets[level]));
        self.load.result_bytes * (RESULT_BYTE + misses.sum::<f64>())
    }

    /// The time without tiles. Each kernel uses threads where that pays.
    pub fn whole(&self, threads: usize) -> f64 {
        let load = &self.load;
        let live = load.weight_bytes + load.sum_bytes + load.rows * load.live_row_bytes;
        let multiply_add = BLOCKED_MULTIPLY_ADD * self.narrowness();
        let serial = load.serial_multiply_adds * multiply_add;
        let shareable = load.padded_multiply_adds * multiply_add - serial
            + self.results([OPERANDS * load.rows * load.widest_row_bytes, live, live])
            + load.repeated_bytes * WHOLE_WEIGHT_BYTE
            + load.window_kernels * WINDOW_KERNEL;
        let shared = (shareable + load.result_bytes * CROSS_CORE_BYTE) / threads as f64
            + load.kernels * FORK_AND_JOIN;
        load.kernels * WHOLE_KERNEL + serial + shareable.min(shared)
    }

    /// The time of one tile of so many rows, while `busy` threads each have one.
    fn tile(&self, rows: usize, is_feature_major: bool, busy: usize) -> f64 {
        let load = &self.load;
        let multiply_adds = if is_feature_major {
            load.multiply_adds * rows.next_multiple_of(MAX_LANES) as f64 / rows as f64
        } else {
            load.padded_multiply_adds
        };
        let fixed_bytes = load.weight_bytes + load.sum_bytes;
        let row_bytes = rows as f64 * load.live_row_bytes;
        // Weights and rows compete for the L2 cache, and neither keeps more than half from the other.
        let half_l2 = self.processor.caches[1] as f64 / 2.0;
        let weight_misses = self.miss_rate(1, fixed_bytes + row_bytes.min(half_l2));
        let working_sets = [
            OPERANDS * rows as f64 * load.widest_row_bytes,
            row_bytes + fixed_bytes.min(half_l2),
            (row_bytes + fixed_bytes) * busy as f64,
        ];
        let slowdown = self.narrowness() * (1.0 + UNCACHED_WEIGHT_SLOWDOWN * weight_misses);
        let for_batch = multiply_adds * MULTIPLY_ADD * slowdown + self.results(working_sets);
        let repeated_byte = REPEATED_BYTE
            + REPEATED_BYTE_MISS * weight_misses
            + MISSES[2] * self.miss_rate(2, fixed_bytes);
        let work = load.repeated_bytes * repeated_byte + for_batch * rows as f64 / load.rows;
        // A row or two have too little arithmetic to hide the reading of a weight far larger than the cache.
        let streamed = load.repeated_bytes * self.miss_rate(1, load.weight_bytes / 2.0);
        let one_pass = load.kernels * TILE_KERNEL
            + load.window_kernels * WINDOW_KERNEL
            + work.max(streamed * STREAMED_BYTE * self.narrowness());
        one_pass * (1.0 + FORWARD_SHARE * (self.passes - 1) as f64)
    }

    /// The time in tiles. Each thread takes whole chunks.
    pub fn tiled(&self, size: TileSize, threads: usize) -> f64 {
        let TileSize { rows, chunks, is_feature_major } = size;
        let (load, batch, busy) = (&self.load, self.load.rows as usize, threads.min(chunks));
        let tile = |rows| if rows > 0 { self.tile(rows, is_feature_major, busy) } else { 0.0 };
        let total = (batch / rows) as f64 * tile(rows) + tile(batch % rows);
        let start = self.loops as f64 * LOOP_START + load.weight_bytes * PACKED_BYTE;
        if chunks == 1 {
            return start + total;
        }
        let tiles = batch.div_ceil(rows);
        let busiest_thread = (chunks.div_ceil(threads) as f64 * tiles as f64 / chunks as f64)
            .max(tiles.div_ceil(chunks) as f64);
        start
            + total.min(busiest_thread * tile(rows))
            + IMBALANCE * total / chunks as f64
            + self.loops as f64 * FORK_AND_JOIN
            + chunks as f64 * load.sum_bytes * ACCUMULATOR_BYTE / busy as f64
    }
}
