//! Tile sizes and threading thresholds, in one place so that tests can straddle them.
//!
//! A grain is the least work worth handing to another thread, so a kernel uses threads from two
//! grains up. `cargo bench -p luxel-lib-kernels` measures where that starts to pay.

/// The grain of a pass that does about one operation for each element.
pub const GRAIN_ELEMENTS: usize = 1 << 14;

/// The grain of a matrix product or a convolution, in multiply-adds.
pub const GRAIN_PRODUCTS: usize = 1 << 18;

/// The elements that an elementwise kernel holds in the L1 cache at once, for each value.
pub const BLOCK: usize = 1024;

/// The most elements in any vector.
pub const MAX_LANES: usize = 16;

/// A row of this length is worth a loop of its own, even if it ends within a vector.
pub const LONG_ROW: usize = 256;

/// A last axis shorter than this is too short to loop over for each row.
pub const SHORT_AXIS: usize = 8;

/// The elements that a reduction combines in sequence, before combining the partial results.
pub const REDUCTION_FAN: usize = 32;

/// The rows of the microkernel's register tile.
pub const TILE_ROWS: usize = 6;

/// Up to this many rows, a register tile is four vectors wide on every instruction set. A narrower one
/// would keep too few sums in flight.
pub const LOW_ROWS: usize = 3;

/// The rows of a product that are finished together, while they are in cache.
pub const BAND_ROWS: usize = 8 * TILE_ROWS;

/// The columns of a product's right operand that are packed together.
pub const STRIP_COLUMNS: usize = 64;

/// The most terms of a product that are summed in registers.
pub const STRIP_DEPTH: usize = 512;

/// The least length of a matrix's sides at which products with few rows, or few terms, have kernels of their own.
pub const WIDE_SIDE: usize = 128;

/// The most rows that count as few, if the right operand is column-major.
pub const FEW_ROWS: usize = 64;

/// The most rows at which a product with a large column-major right operand is computed as dot products.
pub const DOT_PRODUCT_ROWS: usize = 12;

/// The most rows that count as few, if the right operand is row-major.
pub const VERY_FEW_ROWS: usize = 32;

/// The most terms that count as few.
pub const SHALLOW_DEPTH: usize = 256;

/// A right operand of this size stays in the L2 cache, where packing all of it costs little.
/// Products of few terms pack no larger one, and products of few rows read only a larger one in place.
pub const MAX_PACKED_BYTES: usize = 512 << 10;

/// Wider panels of a reused weight would be too few for threads to share evenly.
pub const MAX_PANEL_BYTES: usize = 128;

/// The most terms of an `f32` product that are summed before their total moves to `f64`.
pub const LONG_DEPTH: usize = REDUCTION_FAN * STRIP_DEPTH;

/// The same for a dot product, whose terms are spread over the lanes of a few vectors.
pub const LONG_DOT: usize = 8 * STRIP_DEPTH;

/// The same for a small product, which sums all its terms in registers.
pub const LONG_SMALL_DEPTH: usize = 2 * STRIP_DEPTH;

/// From this many updates along its axis, a scatter of `f32` counts those of each target.
pub const LONG_SCATTER: usize = 256;

/// `STRIP_DEPTH` for a small product with a transposed left operand, whose terms each take a cache line.
pub const TRANSPOSED_DEPTH: usize = 128;

/// The length of a copy's rows: a multiple of `MAX_LANES`, and that much more where the rows would
/// otherwise compete for a few of the L1 cache's sets.
pub fn padded_row_len(len: usize, element_bytes: usize) -> usize {
    const CROWDED_BYTES: usize = 512;
    let whole = len.next_multiple_of(MAX_LANES);
    if whole.is_multiple_of(CROWDED_BYTES / element_bytes) { whole + MAX_LANES } else { whole }
}

/// The columns of a product that matrixmultiply is given at once.
pub const LIBRARY_COLUMNS: usize = 1024;

/// From this size, a transposed left operand is copied a band at a time.
pub const MIN_TRANSPOSED_BYTES: usize = 256 << 10;

/// The most columns of the right operand that each such band meets.
pub const TRANSPOSED_COLUMNS: usize = 512;

/// The most columns of a product with one row that are summed together, in the L1 cache.
pub const ONE_ROW_COLUMNS: usize = 2048;

/// A product's rows are cut finer than this only to give each thread some, since each block packs its strip again.
pub const MIN_BLOCK_ROWS: usize = 256;

/// The positions of an image that a convolution computes together.
pub const CONV_POSITIONS: usize = 256;

/// The vectors that an interleaved convolution holds at once, of a band of its input and of its result.
pub const BAND_VECTORS: usize = 4096;

/// With more outputs for each input channel, a depthwise convolution runs as products.
pub const MAX_DEPTHWISE_MULTIPLIER: usize = 16;

/// Batch normalisation loops over each plane of this many elements, and over shorter ones together.
pub const LONG_PLANE: usize = 128;

/// The most partial results that threads compute for one sum of products.
pub const MAX_PARTIAL_SUMS: usize = 16;

/// Fewer partial results are used where together they would exceed this many elements.
pub const MAX_PARTIAL_ELEMENTS: usize = 1 << 20;

/// The most of one operand that can be read again and again from the last-level cache.
pub const MAX_CACHED_BYTES: usize = 4 << 20;

/// The bytes in a line of the caches.
pub const CACHE_LINE: usize = 64;

/// A formula is compiled once interpreting it has taken as long as this many additions, which is
/// about what compiling takes.
pub const HOT_FORMULA_WORK: usize = 1 << 21;

/// What each call of the interpreter counts towards that, besides its elements.
pub const FORMULA_CALL_WORK: usize = 1 << 13;

/// A formula asks for its operands ahead if together they are larger than this, which is about an L2 cache.
pub const STREAMED_BYTES: usize = 1 << 20;

/// How far ahead a formula asks for larger operands.
pub const PREFETCH_BYTES: usize = 2048;

/// A matrix whose lines are this far apart is prefetched by its kernels.
pub const SCATTERED_BYTES: usize = 1536;
