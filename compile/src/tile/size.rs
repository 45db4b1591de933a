//! Whether a batch is worth tiling, and in what tiles. It depends on shapes alone.

use luxel_core::internal::tuning::{
    GRAIN_PRODUCTS, MAX_LANES, MAX_PARTIAL_ELEMENTS, MAX_PARTIAL_SUMS,
};

use super::follow::{Batch, Class};
use super::load::Load;
use crate::graph::Graph;

/// Weights beyond this, with their gradients, would push a tile out of the L2 cache.
const MAX_WEIGHT_BYTES: usize = 512 << 10;

/// A row that uses each weight this often can wait for it to come from the last-level cache, and a
/// batch that uses it the square of this pays for the larger partial sums.
const MUCH_REUSE: usize = 32;
const MAX_REUSED_WEIGHT_BYTES: usize = 2 << 20;

/// What a tile's values should fit in: most of an L2 cache.
const TILE_BYTES: usize = 768 << 10;

/// Fewer rows than this use a weight too seldom for each time that they read it.
const MIN_PRODUCT_ROWS: usize = 16;

/// By this size, starting an instruction takes little of its time.
const MAX_ROWS: usize = 128;

/// A small batch is cut into this many tiles if it can be, to occupy as many threads.
const PARALLEL_TILES: usize = 8;

/// Fewer multiply-adds than this take less time than starting a loop.
const MIN_PRODUCTS: usize = 1024;

/// The multiply-adds that take as long as an elementwise operation on one element.
const ELEMENT_COST: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct TileSize {
    pub rows: usize,
    /// Whether rows run along the vectors, since the layers' widths would leave them partly empty.
    pub is_feature_major: bool,
    /// Whether the smallest tile is at most a few times too large for it.
    pub fits_cache: bool,
    /// Whether there is enough work to share between threads.
    is_parallel: bool,
}

impl TileSize {
    /// The size, and the multiply-adds that would run in tiles.
    pub fn choose(graph: &Graph, batch: &Batch) -> Option<(Self, usize)> {
        let load @ Load { products, row_bytes, .. } = Load::of(graph, batch);
        let work = products.saturating_add(load.elements.saturating_mul(ELEMENT_COST));
        let paying_rows = load.least_work.div_ceil((work / batch.rows).max(1));
        let paying_rows = paying_rows.min(batch.rows).next_power_of_two();
        let fits_cache = row_bytes.saturating_mul(paying_rows) <= 4 * TILE_BYTES;
        // Large kernels are already blocked and threaded. Tiles beat them only if they keep the
        // threads as busy, and compute nothing twice.
        if load.least_work > 0 || load.weight_bytes > MAX_WEIGHT_BYTES {
            let is_reused = load.reuse >= MUCH_REUSE
                && load.reuse.saturating_mul(batch.rows) >= MUCH_REUSE * MUCH_REUSE;
            let most = if is_reused { MAX_REUSED_WEIGHT_BYTES } else { MAX_WEIGHT_BYTES };
            if load.weight_bytes > most
                || !fits_cache
                || batch.rows / PARALLEL_TILES < paying_rows
                || batch.loops > 1
            {
                return None;
            }
        }
        let is_feature_major = batch.rows >= MAX_LANES
            && !load.has_convolution
            && products / 3 < load.padded_products / 4
            && 8 * MAX_LANES * load.widest_row_bytes <= TILE_BYTES;
        let is_parallel = work >= 8 * GRAIN_PRODUCTS;
        let least =
            if is_feature_major { MAX_LANES } else { MIN_PRODUCT_ROWS.div_ceil(load.reuse) };
        let mut rows = (TILE_BYTES / row_bytes).min(MAX_ROWS);
        if is_parallel {
            rows = rows.min(batch.rows / PARALLEL_TILES);
        }
        let rows = (1 << rows.max(1).ilog2()).max(least).max(paying_rows).min(batch.rows);
        // Even one tile adds its terms in place.
        let has_sums =
            batch.classes.iter().filter(|class| matches!(class, Class::Summed(_))).count() > 1;
        (rows < batch.rows || has_sums || is_feature_major && products >= MIN_PRODUCTS)
            .then_some((Self { rows, is_feature_major, fits_cache, is_parallel }, products))
    }

    /// How many threads can work at once on a loop whose sums have this many elements.
    pub fn chunks(self, rows: usize, sum_len: usize) -> usize {
        let most = if self.is_parallel {
            // A power of two divides evenly among the usual numbers of cores.
            1 << (MAX_PARTIAL_ELEMENTS / sum_len.max(1))
                .clamp(PARALLEL_TILES, MAX_PARTIAL_SUMS)
                .ilog2()
        } else {
            1
        };
        rows.div_ceil(self.rows).min(most)
    }
}
