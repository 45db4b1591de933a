//! Lays an image out so that every tap of a sliding window is a fixed offset.
//!
//! The image is padded, and a strided axis is split into its phases. Outputs are then numbered
//! along the same flat grid, so a run of outputs reads a run of inputs, for each tap. The copy is
//! about as large as the image, where an im2col matrix is that times the kernel's size. The price
//! is a few positions at the end of each row, which are computed and thrown away.

use std::ops::Range;

use crate::cpu::parallel::for_each_chunk;
use crate::cpu::ranges::unravel;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, first_lanes, vectorized};
use crate::cpu::tuning::{GRAIN_ELEMENTS, STRIP_COLUMNS};
use crate::error::Result;
use crate::ir::spec::checked_len;
use crate::ir::window::WindowAxis;
use crate::memory::buffer::Buffer;

/// Along one axis, `out[out_start + i·out_step] = Σ weight[tap] · source[i·step + offset]` for
/// each i below `count`, over the pairs `(tap, offset)`. The source is zero outside its length.
#[derive(Clone)]
pub struct Sweep {
    pub count: usize,
    pub out_start: usize,
    pub out_step: usize,
    pub step: usize,
    pub taps: Vec<(usize, isize)>,
}

impl Sweep {
    pub fn forward(axis: WindowAxis, count: usize) -> Self {
        let taps = (0..axis.kernel).map(|tap| (tap, axis.source(0, tap))).collect();
        Self { count, out_start: 0, out_step: 1, step: axis.stride, taps }
    }

    /// The transpose of `forward`, for the inputs `first`, `first + stride`, .. below `len`. They
    /// all meet the same taps.
    pub fn backward(axis: WindowAxis, first: usize, len: usize) -> Self {
        let stride = axis.stride as isize;
        let distances = (0..axis.kernel).map(|tap| (tap, first as isize - axis.source(0, tap)));
        let taps = distances.filter(|(_, d)| d % stride == 0).map(|(tap, d)| (tap, d / stride));
        let count = (len - first).div_ceil(axis.stride);
        Self { count, out_start: first, out_step: axis.stride, step: 1, taps: taps.collect() }
    }

    /// Whether it only copies the one element of an axis.
    pub fn is_trivial(&self) -> bool {
        self.count == 1 && self.taps == [(0, 0)]
    }

    /// For three neighbouring taps that move by one: the least offset, and the taps by ascending offset.
    pub fn three_neighbours(&self) -> Option<(isize, [usize; 3])> {
        let mut taps: [_; 3] =
            self.taps[..].try_into().ok().filter(|_| self.step == 1 && self.out_step == 1)?;
        taps.sort_by_key(|&(_, offset)| offset);
        (taps[2].1 - taps[0].1 == 2).then(|| (taps[0].1, taps.map(|(tap, _)| tap)))
    }
}

/// One axis of the copy.
struct GridAxis {
    /// The source index at which each phase begins.
    phases: Vec<isize>,
    step: usize,
    len: usize,
    /// For each tap: its index in the kernel, its phase, and its shift within that phase.
    taps: Vec<[usize; 3]>,
}

impl GridAxis {
    fn new(sweep: &Sweep) -> Self {
        let step = sweep.step as isize;
        let mut phases: Vec<isize> = sweep.taps.iter().map(|&(_, offset)| offset).collect();
        phases.sort_by_key(|offset| (offset.rem_euclid(step), *offset));
        phases.dedup_by_key(|offset| offset.rem_euclid(step));
        let locate = |&(tap, offset): &(usize, isize)| {
            let phase =
                phases.partition_point(|start| start.rem_euclid(step) < offset.rem_euclid(step));
            [tap, phase, ((offset - phases[phase]) / step) as usize]
        };
        let taps: Vec<_> = sweep.taps.iter().map(locate).collect();
        let len = sweep.count + taps.iter().map(|[.., shift]| *shift).max().unwrap_or(0);
        Self { phases, step: sweep.step, len, taps }
    }

    /// The fewest zeros at either end of any phase.
    fn least_padding(&self, source_len: usize) -> usize {
        let insides = (0..self.phases.len()).map(|phase| self.inside(phase, source_len).0);
        insides.map(|inside| inside.start.min(self.len - inside.end)).min().unwrap_or(0)
    }

    /// The indices of a phase that lie inside a source of this length, and the source index of
    /// the first.
    fn inside(&self, phase: usize, source_len: usize) -> (Range<usize>, usize) {
        let start = self.phases[phase];
        let reaching =
            |bound: isize| ((bound - start).max(0) as usize).div_ceil(self.step).min(self.len);
        let range = reaching(0)..reaching(source_len as isize);
        (range.clone(), (start + (range.start * self.step) as isize) as usize)
    }
}

/// The layout of a channel's copy: `[phases; 3]`, then `[len; 3]`.
pub struct Grid {
    axes: [GridAxis; 3],
    counts: [usize; 3],
    lens: [usize; 3],
    /// The size of a channel of the source.
    space: [usize; 3],
    /// How far the last row reaches into the next.
    overlap: usize,
    pub channel_len: usize,
    /// For each tap, its row-major index in the kernel and its offset in a channel.
    pub taps: Vec<[usize; 2]>,
}

impl Grid {
    pub fn new(sweeps: &[Sweep; 3], kernel: [usize; 3], space: [usize; 3]) -> Result<Self> {
        let mut axes = sweeps.each_ref().map(GridAxis::new);
        // The padding after a row is also that before the next one.
        let overlap = axes[2].least_padding(space[2]).min(axes[2].len - sweeps[2].count);
        axes[2].len -= overlap;
        let [phases, lens] =
            [axes.each_ref().map(|a| a.phases.len()), axes.each_ref().map(|a| a.len)];
        let channel_len = checked_len([phases, lens].as_flattened())?;
        let tap_counts = axes.each_ref().map(|axis| axis.taps.len());
        let taps = (0..tap_counts.iter().product()).map(|index| {
            let at = unravel(index, tap_counts);
            let field = |field: usize| [0, 1, 2].map(|axis| axes[axis].taps[at[axis]][field]);
            let phase_start = ravel(field(1), phases) * lens.iter().product::<usize>();
            [ravel(field(0), kernel), phase_start + ravel(field(2), lens)]
        });
        let taps = taps.collect();
        Ok(Self {
            axes,
            counts: sweeps.each_ref().map(|sweep| sweep.count),
            lens,
            space,
            overlap,
            channel_len,
            taps,
        })
    }

    /// The position of the output with this row-major index.
    pub fn position(&self, output: usize) -> usize {
        ravel(unravel(output, self.counts), self.lens)
    }

    /// Where each tap of each channel begins, in the order of a filter's elements.
    pub fn tap_starts(&self, channels: usize) -> Vec<usize> {
        let starts = (0..channels).map(|channel| channel * self.channel_len);
        starts.flat_map(|start| self.taps.iter().map(move |[_, tap]| start + tap)).collect()
    }

    /// One past the position of the last output.
    pub fn end(&self) -> usize {
        ravel(self.counts.map(|count| count - 1), self.lens) + 1
    }

    /// The runs of real outputs among some positions: each run's positions, and the index along
    /// each axis of its first output.
    pub fn runs(
        &self,
        positions: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, [usize; 3])> {
        let width = self.lens[2];
        (positions.start / width..positions.end.div_ceil(width)).filter_map(move |row| {
            let run =
                positions.start.max(row * width)..positions.end.min(row * width + self.counts[2]);
            let at = [row / self.lens[1], row % self.lens[1], run.start - row * width];
            (!run.is_empty() && at[1] < self.counts[1]).then_some((run, at))
        })
    }

    /// Copies row-major channels, leaving room to read whole vectors at the end.
    pub fn lay_out<T: Real>(&self, cpu: Cpu, source: &[T], channels: usize) -> Result<Buffer<T>> {
        let len = checked_len(&[channels, self.channel_len])?;
        let mut out = Buffer::new(len + self.overlap + STRIP_COLUMNS)?;
        out[len..].fill(T::ZERO);
        let rows = self.row_copies();
        let (source_len, step) = (self.space.iter().product::<usize>(), self.axes[2].step);
        let is_padded = rows.iter().map(|(run, _)| run.len()).sum::<usize>() < self.channel_len;
        for_each_chunk(
            &mut out[..len],
            self.channel_len,
            GRAIN_ELEMENTS / self.channel_len.max(1),
            |channels, out| {
                vectorized!(cpu, |simd| for (index, channel) in channels.enumerate() {
                    let out = &mut out[index * self.channel_len..];
                    if is_padded {
                        out[..self.channel_len].fill(T::ZERO);
                    }
                    for (run, start) in &rows {
                        copy_every(
                            simd,
                            step,
                            &source[channel * source_len + start..],
                            &mut out[run.start..],
                            run.len(),
                        );
                    }
                });
            },
        );
        Ok(out)
    }

    /// The runs of a channel's copy that are not padding, each with its first source index.
    fn row_copies(&self) -> Vec<(Range<usize>, usize)> {
        let (space, phases) = (self.space, self.axes.each_ref().map(|axis| axis.phases.len()));
        let [plane_step, row_step, step] = self.axes.each_ref().map(|axis| axis.step);
        let mut copies: Vec<(Range<usize>, usize)> = Vec::new();
        for phase in 0..phases.iter().product() {
            let at = unravel(phase, phases);
            let [(planes, first_plane), (rows, first_row), (columns, first_column)] =
                [0, 1, 2].map(|axis| self.axes[axis].inside(at[axis], space[axis]));
            for (i, plane) in planes.enumerate().filter(|_| !columns.is_empty()) {
                for (j, row) in rows.clone().enumerate() {
                    let start =
                        ravel([phase * self.lens[0] + plane, row, columns.start], self.lens);
                    let source = ravel(
                        [first_plane + i * plane_step, first_row + j * row_step, first_column],
                        space,
                    );
                    match copies.last_mut() {
                        Some((run, from))
                            if run.end == start && *from + run.len() * step == source =>
                        {
                            run.end += columns.len();
                        }
                        _ => copies.push((start..start + columns.len(), source)),
                    }
                }
            }
        }
        copies
    }
}

/// The row-major index of an element.
pub fn ravel(at: [usize; 3], shape: [usize; 3]) -> usize {
    (at[0] * shape[1] + at[1]) * shape[2] + at[2]
}

/// Copies `len` elements that lie `step` apart. It may write zeros after them, to fill a vector.
#[inline(always)]
fn copy_every<S: Simd, T: Real>(simd: S, step: usize, source: &[T], out: &mut [T], len: usize) {
    let (lanes, zero) = (Vector::<S, T>::LEN, Vector::<S, T>::splat(simd, T::ZERO));
    let padded = len.next_multiple_of(lanes);
    if step > 2 || source.len() < step * padded || out.len() < padded {
        return out[..len]
            .iter_mut()
            .zip(source.iter().step_by(step))
            .for_each(|(out, &x)| *out = x);
    }
    for start in (0..len).step_by(lanes) {
        let mut values = Vector::<S, T>::from_slice(simd, &source[step * start..][..lanes]);
        if step == 2 {
            (values, _) = values.deinterleave(Vector::<S, T>::from_slice(
                simd,
                &source[2 * start + lanes..][..lanes],
            ));
        }
        first_lanes::<S, T>(simd, len - start)
            .select(values, zero)
            .store_slice(&mut out[start..][..lanes]);
    }
}
