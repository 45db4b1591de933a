//! A stable sort. Blocks sort tiles in shared memory, which is all that a short line needs. Longer
//! lines then take a launch for each doubling of the sorted runs.

use super::kernel::KernelBuilder;
use super::strides::{pinned, with_len};
use super::work::{BLOCK_THREADS, View, Work};
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::layout::split_at_axis;

/// The elements that a block sorts, at 12 bytes each.
const TILE: usize = 2048;

/// As many as an H100 runs at once. A merge that is not needed still takes time to start each.
const MERGE_BLOCKS: usize = 1056;

/// What to sort, and how many of each line's first elements are wanted.
#[derive(Clone, Copy)]
pub struct Sort<'a> {
    pub x: &'a View,
    pub axis: usize,
    pub descending: bool,
    pub kept: usize,
    /// A word that an earlier kernel leaves at zero if the result is there already.
    pub is_needed: Option<&'a View>,
}

impl Sort<'_> {
    /// Has a kernel end at once if it is not needed.
    fn guarded(&self, kernel: KernelBuilder) -> KernelBuilder {
        match self.is_needed {
            Some(word) => kernel.view("is_needed", word).define("if (!*is_needed) return;"),
            None => kernel,
        }
    }

    /// Gives a kernel `x`, and the places of its lines.
    fn reader(&self, kernel: KernelBuilder) -> KernelBuilder {
        let Self { x, axis, .. } = *self;
        let starts = pinned(&x.layout, axis, &with_len(x.shape(), axis, 1));
        kernel
            .view("x", x)
            .strided("lines_shape", 2, [("lines_strides", starts)])
            .list("step", [x.layout.strides[axis]])
            .size("len", x.shape()[axis])
    }
}

/// Where one launch leaves its result, as `[outer, len, inner]`.
struct Runs {
    /// Integers that ascend in the wanted order. An ascending `i64` is its own key.
    keys: Option<View>,
    order: View,
    len: usize,
    inner: usize,
}

impl Runs {
    /// Gives a kernel `put(line, at, key, origin)`.
    fn writer(&self, kernel: KernelBuilder) -> KernelBuilder {
        let kernel = match &self.keys {
            Some(keys) => kernel.view("y_keys", keys).define("#define KEEPS_KEYS"),
            None => kernel,
        };
        kernel
            .view("y", &self.order)
            .size("y_len", self.len)
            .size("y_inner", self.inner)
            .define(include_str!("kernels/sort_put.cu"))
    }
}

impl Work {
    /// `out` may be shorter than `x` along the axis.
    pub fn argsort(&mut self, x: &View, axis: usize, descending: bool, out: &View) -> Result<()> {
        let [_, kept, inner] = split_at_axis(out.shape(), axis);
        let result = Runs { keys: None, order: out.clone(), len: kept, inner };
        self.sort_into(Sort { x, axis, descending, kept, is_needed: None }, &result)
    }

    /// The sorted lines of an `i64` index and where each element came from, both `[lines, len]`.
    pub fn sort_indices(&mut self, index: &View, axis: usize) -> Result<[View; 2]> {
        let len = index.shape()[axis];
        let result = self.runs(index.layout.len() / len, len)?;
        let sort = Sort { x: index, axis, descending: false, kept: len, is_needed: None };
        let is_needed = (len > TILE).then(|| self.take_as_sorted(sort, &result)).transpose()?;
        self.sort_into(Sort { is_needed: is_needed.as_ref(), ..sort }, &result)?;
        Ok([result.keys.expect("temporary runs have keys"), result.order])
    }

    /// Writes the result for an index that is in order, as a graph's edges often are. Gives a word that is set if it is not.
    fn take_as_sorted(&mut self, sort: Sort, result: &Runs) -> Result<View> {
        let is_needed = self.temporary(DType::I64, &[1])?;
        self.zero(&is_needed)?;
        let kernel = sort
            .reader(result.writer(KernelBuilder::new().named("take_as_sorted")))
            .view("is_needed", &is_needed);
        self.for_each(sort.x.layout.len(), kernel, include_str!("kernels/take_as_sorted.cu"))?;
        Ok(is_needed)
    }

    fn runs(&mut self, lines: usize, len: usize) -> Result<Runs> {
        let keys = Some(self.temporary(DType::I64, &[lines, len])?);
        Ok(Runs { keys, order: self.temporary(DType::I64, &[lines, len])?, len, inner: 1 })
    }

    fn sort_into(&mut self, sort: Sort, result: &Runs) -> Result<()> {
        let len = sort.x.shape()[sort.axis];
        let lines = sort.x.layout.len() / len;
        let merges = len.div_ceil(TILE).next_power_of_two().ilog2() as usize;
        let spare =
            (0..merges.min(2)).map(|_| self.runs(lines, len)).collect::<Result<Vec<_>>>()?;
        let after = |done: usize| if done == merges { result } else { &spare[done % 2] };
        self.sort_tiles(sort, after(0))?;
        for done in 0..merges {
            let from = after(done);
            let kernel = after(done + 1)
                .writer(sort.guarded(KernelBuilder::new().named("merge")))
                .view("keys", from.keys.as_ref().expect("temporary runs have keys"))
                .view("order", &from.order)
                .size("len", len)
                .size("run", TILE << done)
                .size("kept", sort.kept);
            self.for_each_on(MERGE_BLOCKS, lines * len, kernel, include_str!("kernels/merge.cu"))?;
        }
        Ok(())
    }

    fn sort_tiles(&mut self, sort: Sort, to: &Runs) -> Result<()> {
        let Sort { x, axis, descending, kept, .. } = sort;
        let len = x.shape()[axis];
        let run = len.next_power_of_two().min(TILE);
        let runs = x.layout.len() / len * len.div_ceil(run);
        // A thread takes a pair of elements, and a block as many short lines as keep its threads busy.
        let threads = (runs * run).div_ceil(2).next_power_of_two().clamp(32, BLOCK_THREADS);
        let slots = run.max(2 * threads);
        let kernel = sort
            .reader(to.writer(sort.guarded(KernelBuilder::of(x.dtype).named("sort_tiles"))))
            .define(format_args!("constexpr int TILE = {TILE};"))
            .size("kept", kept)
            .size("runs", runs)
            .size("run_bits", run.ilog2() as usize)
            .size("slots", slots)
            .size("descending", descending.into());
        let blocks = [runs.div_ceil(slots / run), 1];
        self.launch(kernel, include_str!("kernels/bitonic.cu"), blocks, threads)
    }
}
