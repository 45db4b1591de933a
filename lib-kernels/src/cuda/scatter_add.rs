//! Adds updates at indices without atomics, so that each run gives the same bits. The shapes choose
//! among three methods. Each writes all of the result, and takes its sums in `f64`.

use super::index::Indexing;
use super::kernel::KernelBuilder;
use super::strides::{counting, pinned, with_len};
use super::work::{View, Work};
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::layout::{Layout, Shape, split_at_axis};
use crate::ir::program::Write;

/// With lines this short, each element of the result can search its line for its own updates.
const MAX_SEARCHED: usize = 32;

/// So it can in longer lines, if the comparisons in all take less time than another launch.
const MAX_SEARCHED_IF_SMALL: usize = 256;
const MAX_COMPARISONS: usize = 1 << 18;

/// A warp keeps two to this power totals in shared memory.
const TILE_BITS: usize = 10;

/// The warp of each tile reads all of its line's indices, so the tiles must be few.
const MAX_TILES: usize = 64;

/// The longest line that a warp takes, and the longest unless there are `MANY_WARPS`.
const MAX_TILED: usize = 1 << 16;
const MAX_TILED_IF_FEW: usize = 1024;
const MANY_WARPS: usize = 128;

/// Sorted updates are added ahead in groups of two to this power, and those in such groups again.
const FAN_BITS: usize = 6;

impl Work {
    pub fn scatter_add(
        &mut self,
        updates: &View,
        index: &View,
        axis: usize,
        is_trusted: bool,
        out: &View,
    ) -> Result<()> {
        if index.layout.is_empty() {
            return self.zero(out);
        }
        // Every index is then bad, and this reports it.
        if out.layout.is_empty() {
            return self.scatter([updates, index], axis, is_trusted, Write::Add, out);
        }
        let operands = Indexing { x: updates, index, y: out, axis, is_trusted };
        let [outer, len, inner] = split_at_axis(index.shape(), axis);
        let tiles = out.shape()[axis].div_ceil(1 << TILE_BITS);
        let is_small = out.layout.len().saturating_mul(len) <= MAX_COMPARISONS;
        let most_searched = if is_small { MAX_SEARCHED_IF_SMALL } else { MAX_SEARCHED };
        let most_tiled = if outer * tiles < MANY_WARPS { MAX_TILED_IF_FEW } else { MAX_TILED };
        if len <= most_searched {
            self.add_by_search(operands)
        } else if inner == 1 && tiles <= MAX_TILES && len <= most_tiled {
            self.add_in_tiles(operands, outer, tiles)
        } else {
            self.add_sorted_segments(operands, None)
        }
    }

    /// Adds weighted rows of a matrix, with no copy of them. The inputs are as for `Kernel::SparseProduct`.
    pub fn sparse_product(&mut self, inputs: &[View], out: &View) -> Result<()> {
        let (table, shape) = (&inputs[0], [inputs[1].shape()[0], out.shape()[1]]);
        if shape[0] == 0 {
            return self.zero(out);
        }
        let [sources, targets, weights] =
            [1, 2, 3].map(|i| inputs[i].with_layout(inputs[i].layout.broadcast(&shape)));
        let rows = Indexing { x: table, index: &sources, y: out, axis: 0, is_trusted: false };
        let kernel = self.indexing(rows, table.shape()[0])?.named("check_indices");
        self.for_each(shape[0], kernel, "is_valid(index[i * index_step]);\n")?;
        let scatter = Indexing { x: &weights, index: &targets, y: out, axis: 0, is_trusted: false };
        self.add_sorted_segments(scatter, Some(rows))
    }

    fn add_by_search(&mut self, operands: Indexing) -> Result<()> {
        let Indexing { x, index, y, axis, .. } = operands;
        let layouts = [
            ("x_strides", pinned(&x.layout, axis, y.shape())),
            ("index_strides", pinned(&index.layout, axis, y.shape())),
            ("target_strides", counting(y.shape(), axis)),
        ];
        let kernel = self.indexing(operands, y.shape()[axis])?.strided("shape", 3, layouts);
        self.for_each(y.layout.len(), kernel, include_str!("kernels/scatter_search.cu"))
    }

    /// A warp for each tile of each line of the result, as suits max pooling's gradient.
    fn add_in_tiles(&mut self, operands: Indexing, lines: usize, tiles: usize) -> Result<()> {
        let kernel = self
            .indexing_by_line(operands)?
            .define(format_args!("constexpr int TILE_BITS = {TILE_BITS};"))
            .size("tiles", tiles)
            .size("count", lines * tiles);
        self.launch(kernel, include_str!("kernels/scatter_tiles.cu"), [lines * tiles, 1], 32)
    }

    /// Sorts the index, so that each element of the result adds up one segment. A long segment is
    /// mostly whole groups, whose sums are taken first, so a hot index costs no more than others.
    /// With `rows`, each update is multiplied by what that gathers for it.
    fn add_sorted_segments(&mut self, operands: Indexing, rows: Option<Indexing>) -> Result<()> {
        let Indexing { x, index, y, axis, .. } = operands;
        let (len, limit) = (x.shape()[axis], y.shape()[axis]);
        // Where the index is broadcast, as over an embedding's features, its lines are sorted once.
        let distinct = |(other, (len, stride))| if other != axis && stride == 0 { 1 } else { len };
        let distinct: Shape = index.layout.axes().enumerate().map(distinct).collect();
        let lines = Layout::row_major(with_len(&distinct, axis, 1));
        let index = index.with_layout(index.layout.with_shape(distinct));
        let [keys, order] = self.sort_indices(&index, axis)?;

        let bounds = self.temporary(DType::I64, &[lines.len(), limit + 1])?;
        let kernel = KernelBuilder::new().view("keys", &keys).view("y", &bounds).size("len", len);
        let kernel = self.with_index_test(kernel, operands, limit)?;
        self.for_each(bounds.layout.len(), kernel, include_str!("kernels/segment_bounds.cu"))?;

        // Each level has the sums of whole groups of the one below, and they lie end to end.
        let counts = std::iter::successors(Some(len), |&count| {
            (count > 2 << FAN_BITS).then_some(count >> FAN_BITS)
        });
        let counts: Vec<_> = counts.skip(1).collect();
        let wide = if x.dtype.is_float() { DType::F64 } else { x.dtype };
        let sums =
            self.temporary(wide, &with_len(x.shape(), axis, counts.iter().sum::<usize>().max(1)))?;
        let segments = |shape: &[usize]| {
            let layouts = [
                ("x_strides", pinned(&x.layout, axis, shape)),
                ("table_strides", pinned(&rows.unwrap_or(operands).x.layout, axis, shape)),
                ("sums_strides", pinned(&sums.layout, axis, shape)),
                ("line_strides", lines.broadcast(shape)),
                ("item_strides", counting(shape, axis)),
            ];
            let kernel = KernelBuilder::of(x.dtype).named("add_segments");
            let kernel = match rows {
                Some(Indexing { x: table, index: sources, .. }) => kernel
                    .define("#define GATHERS")
                    .view("table", table)
                    .view("sources", sources)
                    .size("table_len", table.shape()[axis])
                    .list("table_steps", [table, sources].map(|view| view.layout.strides[axis])),
                None => kernel,
            };
            kernel
                .define(format_args!("constexpr int FAN_BITS = {FAN_BITS};"))
                .view("x", x)
                .view("order", &order)
                .view("sums", &sums)
                .size("len", len)
                .list("steps", [x, &sums].map(|view| view.layout.strides[axis]))
                .strided("shape", 3, layouts)
        };
        let body = |own| [include_str!("kernels/segments.cu"), own].concat();
        for (below, &count) in counts.iter().enumerate() {
            let shape = with_len(x.shape(), axis, count);
            let kernel = segments(&shape).view("keys", &keys).size("below", below);
            let body = body(include_str!("kernels/segment_groups.cu"));
            self.for_each(shape.iter().product(), kernel, &body)?;
        }
        let kernel = segments(y.shape())
            .view("bounds", &bounds)
            .view("y", y)
            .size("limit", limit)
            .size("top", counts.len());
        self.for_each(y.layout.len(), kernel, &body(include_str!("kernels/segment_sums.cu")))
    }
}
