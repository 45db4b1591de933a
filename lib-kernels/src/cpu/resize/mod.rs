//! Linear resizing and its transpose, one axis at a time, on a few planes that stay in cache.
//!
//! Along any axis but the last, an output row is a weighted sum of whole rows. The last axes are permuted
//! within vectors, or else become such axes too, once several rows are interleaved.

mod permuted;
mod weights;

use permuted::Permuted;
use weights::Weights;

use super::copy::RowMajor;
use super::interleave::{Offsets, Runs, deinterleave, interleave};
use super::parallel::for_each_chunk;
use super::scalar::Real;
use super::shared::Block;
use super::simd::Cpu;
use super::tuning::GRAIN_ELEMENTS;
use crate::error::Result;
use crate::ir::operator::Resize;
use crate::memory::buffer::Buffer;
use crate::memory::storage::View;

/// Planes that would leave the L2 cache anyway are shared among threads at each stage.
const MAX_SERIAL_ELEMENTS: usize = 16 * GRAIN_ELEMENTS;

/// Longer rows are not interleaved, since their copy would be large.
const MAX_INTERLEAVED: usize = 1 << 15;

/// One pass over some planes.
enum Stage<T> {
    /// One axis, after which so many elements follow.
    Rows(Weights<T>, usize),
    /// One axis, after which less than a vector follows.
    Permuted(Permuted<T>),
    /// The last axes, on interleaved rows. The offsets are those of a row's vectors.
    Interleaved(Pipeline<T>, Offsets),
}

/// Stages that each map an item to one of another length.
struct Pipeline<T> {
    stages: Vec<Stage<T>>,
    /// An item's length before each stage, and after the last.
    lens: Vec<usize>,
}

impl<T: Real> Pipeline<T> {
    /// Resizes items of shape `[..from, inner]`. The axes from `split` on are interleaved.
    fn new(
        cpu: Cpu,
        resize: &Resize,
        [from, to]: [&[usize]; 2],
        inner: usize,
        split: usize,
    ) -> Self {
        let lanes = cpu.vector_len::<T>();
        let len = |shape: &[usize]| shape.iter().product::<usize>() * inner;
        // The last axes cost the most, so they get the fewest elements.
        let mut order = Vec::from_iter(0..from.len().min(split + 1));
        if len(to) > len(from) {
            order.reverse();
        }
        let (mut shape, mut stages, mut lens) = (from.to_vec(), Vec::new(), vec![len(from)]);
        for axis in order {
            if axis == split {
                let last = [&from[axis..], &to[axis..]];
                let places = (0..len(last[0])).map(|index| index * lanes).collect();
                let pipeline = Self::new(cpu, resize, last, lanes, last[0].len());
                stages.push(Stage::Interleaved(pipeline, places));
                shape[axis..].copy_from_slice(last[1]);
            } else {
                let weights = Weights::new(resize, from[axis], to[axis]);
                let inner = len(&shape[axis + 1..]);
                let permuted =
                    (inner < lanes).then(|| Permuted::new(cpu, &weights, inner)).flatten();
                stages.push(permuted.map_or(Stage::Rows(weights, inner), Stage::Permuted));
                shape[axis] = to[axis];
            }
            lens.push(len(&shape));
        }
        Self { stages, lens }
    }

    fn ends(&self) -> [usize; 2] {
        [self.lens[0], self.lens[self.stages.len()]]
    }

    /// Room for what lies between the stages.
    fn scratch(&self, items: usize) -> Vec<Buffer<T>> {
        self.lens[1..self.stages.len()].iter().map(|len| Buffer::scratch(items * len)).collect()
    }

    /// `grain` is in elements.
    fn run(&self, cpu: Cpu, x: &[T], scratch: &mut [Buffer<T>], out: &mut [T], grain: usize) {
        let (items, mut x) = (x.len() / self.lens[0], x);
        let targets = scratch.iter_mut().map(|buffer| &mut buffer[..]).chain([out]);
        for ((stage, len), out) in self.stages.iter().zip(&self.lens[1..]).zip(targets) {
            stage.run(cpu, x, &mut out[..items * len], grain);
            x = &out[..items * len];
        }
    }
}

impl<T: Real> Stage<T> {
    fn run(&self, cpu: Cpu, x: &[T], out: &mut [T], grain: usize) {
        let (pipeline, places) = match self {
            Self::Rows(weights, inner) if grain == usize::MAX => {
                return weights.apply(cpu, x, *inner, 0, out);
            }
            Self::Rows(weights, inner) => {
                return for_each_chunk(out, *inner, grain / inner, |rows, out| {
                    weights.apply(cpu, x, *inner, rows.start, out);
                });
            }
            Self::Permuted(permuted) => {
                let [from, to] = permuted.period;
                return for_each_chunk(out, to, grain / to, |periods, out| {
                    permuted.apply(cpu, &x[periods.start * from..], out);
                });
            }
            Self::Interleaved(pipeline, places) => (pipeline, places),
        };
        let (lanes, ends) = (cpu.vector_len::<T>(), pipeline.ends());
        let [from, to] = ends.map(|len| len / lanes);
        for_each_chunk(out, ends[1], grain / ends[1], |blocks, out| {
            let ([mut before, mut after], mut between) =
                (ends.map(Buffer::scratch), pipeline.scratch(1));
            for (block, out) in blocks.zip(out.chunks_mut(ends[1])) {
                let rows = out.len() / to;
                let runs = Runs::new(x, rows, from, |lane| (block * lanes + lane) * from);
                interleave(cpu, &runs, places, &mut before);
                pipeline.run(cpu, &before, &mut between, &mut after, usize::MAX);
                deinterleave(cpu, &after, &mut Block::new(out, [rows, to], to));
            }
        });
    }
}

/// Neither `x` nor the result is empty.
pub fn resize<T: Real>(cpu: Cpu, resize: &Resize, x: View<T>) -> Result<Buffer<T>> {
    let (lanes, (front, from), to) = (cpu.vector_len::<T>(), x.shape().split_at(2), &resize.space);
    let count = |shape: &[usize]| shape.iter().product::<usize>();
    let longest = |axis: usize| count(&from[axis..]).max(count(&to[axis..]));
    let split = (0..from.len()).rfind(|&axis| longest(axis) >= lanes).unwrap_or(0);
    let (planes, rows) = (count(front), count(&from[..split]).min(count(&to[..split])));
    let interleaves = 4 * planes * rows >= lanes && longest(split) <= MAX_INTERLEAVED;
    let mut pipeline = Pipeline::new(cpu, resize, [from, to], 1, from.len());
    let is_narrow = |stage: &Stage<T>| matches!(*stage, Stage::Rows(_, inner) if inner < lanes);
    if interleaves && pipeline.stages.iter().any(is_narrow) {
        pipeline = Pipeline::new(cpu, resize, [from, to], 1, split);
    }

    // A unit's rows should fill whole vectors.
    let multiple =
        if rows < 4 * lanes { lanes >> rows.trailing_zeros().min(lanes.ilog2()) } else { 1 };
    let unit = GRAIN_ELEMENTS.div_ceil(longest(0)).next_multiple_of(multiple).min(planes);
    let is_shared = unit * longest(0) > MAX_SERIAL_ELEMENTS;
    let [grain, stage_grain] =
        if is_shared { [usize::MAX, GRAIN_ELEMENTS] } else { [1, usize::MAX] };
    let ([from, to], x) = (pipeline.ends(), RowMajor::new(x)?);
    let mut out = Buffer::new(planes * to)?;
    for_each_chunk(&mut out, unit * to, grain, |units, out| {
        let mut scratch = pipeline.scratch(unit);
        let inputs = x[units.start * unit * from..].chunks(unit * from);
        for (x, out) in inputs.zip(out.chunks_mut(unit * to)) {
            pipeline.run(cpu, x, &mut scratch, out, stage_grain);
        }
    });
    Ok(out)
}
