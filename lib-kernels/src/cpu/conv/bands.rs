//! Cuts a plane of outputs into bands that stay in cache, and lays out the padded copy of what each reads.
//!
//! A band is one index of the axes before `axis`, some indices of that, and all of the later axes.
//! So it is one run of the plane, and a shorter last band is the beginning of a whole one.

use std::ops::Range;

use crate::cpu::conv::grid::{Sweep, ravel};
use crate::cpu::interleave::{Offsets, Runs, interleave};
use crate::cpu::ranges::{piece, pieces, unravel};
use crate::cpu::scalar::Real;
use crate::cpu::simd::Cpu;
use crate::cpu::tuning::BAND_VECTORS;

/// A band whose fewest rows need more vectors than this is cut along the next axis instead.
const MAX_LEAST_BAND: usize = 4 * BAND_VECTORS;

/// No band has more vectors. Only an enormous dilation or padding would ask for them.
const MAX_BAND: usize = 1 << 17;

/// The outputs that meet the same taps. A strided input gradient has several phases.
pub struct Phase {
    /// Its first output along each axis.
    first: [usize; 3],
    /// Each tap's row-major index in the kernel, and its offset in the copy. Those of a row ascend.
    pub taps: Vec<usize>,
    pub tap_offsets: Offsets,
    /// The taps in each row of the kernel, if they are neighbours, and otherwise 1.
    pub neighbours: usize,
    /// For each output, where its window begins in the copy.
    pub windows: Offsets,
    /// The same for each strip of a row's outputs.
    pub strip_windows: Offsets,
    pub strips: Vec<Strip>,
    /// The vectors from one output's window to the next, and from one output to the next.
    pub steps: [usize; 2],
}

/// The most outputs in a strip. Their windows overlap, so they share what they load.
pub const STRIP: usize = 4;

#[derive(Clone, Copy)]
pub struct Strip {
    /// Its first output's offset among the band's vectors.
    pub target: usize,
    pub len: usize,
}

/// What the sweeps along one axis have in common.
#[derive(Clone, Copy)]
struct Reach {
    /// The least and the greatest offset of a tap.
    least: isize,
    greatest: isize,
    step: usize,
    out_step: usize,
}

impl Reach {
    fn new(sweeps: &[Sweep]) -> Self {
        let offsets = || sweeps.iter().flat_map(|sweep| &sweep.taps).map(|&(_, offset)| offset);
        let [least, greatest] = [offsets().min(), offsets().max()].map(|end| end.unwrap_or(0));
        Self { least, greatest, step: sweeps[0].step, out_step: sweeps[0].out_step }
    }

    /// The length of the source that this many steps read.
    fn extent(self, steps: usize) -> usize {
        (steps - 1).saturating_mul(self.step).saturating_add(self.greatest.abs_diff(self.least) + 1)
    }

    /// Widened to hold a whole axis of the source, which is then copied in one run.
    fn around(self, steps: usize, len: usize) -> Self {
        let end = len.saturating_sub((steps - 1).saturating_mul(self.step)) as isize - 1;
        Self { least: self.least.min(0), greatest: self.greatest.max(end), ..self }
    }
}

pub struct Bands {
    axis: usize,
    reaches: [Reach; 3],
    /// The steps of a sweep in one band, and the size of its copy.
    steps: [usize; 3],
    extents: [usize; 3],
    from: [usize; 3],
    to: [usize; 3],
    /// The outputs in one band, and the bands, along each axis.
    size: [usize; 3],
    counts: [usize; 3],
    lanes: usize,
    /// Where each element of a run of the source goes in the copy.
    places: Offsets,
    phases: Vec<Phase>,
}

impl Bands {
    /// `sweeps` has each axis's phases. Neither plane is empty. A band aims at `aim` vectors.
    /// It is `None` if a band would be too large.
    pub fn new(
        sweeps: &[Vec<Sweep>; 3],
        kernel: [usize; 3],
        [from, to]: [[usize; 3]; 2],
        [lanes, aim]: [usize; 2],
    ) -> Option<Self> {
        let plain = sweeps.each_ref().map(|sweeps| Reach::new(sweeps));
        let all_steps = [0, 1, 2].map(|i| to[i].div_ceil(plain[i].out_step));
        let cut = |axis: usize, count: usize| {
            let along = |i: usize| match i {
                _ if i < axis => (plain[i], 1, 1),
                _ if i == axis => (plain[i], count, to[i].min(count * plain[i].out_step)),
                _ => (plain[i].around(all_steps[i], from[i]), all_steps[i], to[i]),
            };
            let axes = [0, 1, 2].map(along);
            let extents = axes.map(|(reach, steps, _)| reach.extent(steps));
            (axes.map(|axis| axis.0), axes.map(|axis| axis.1), extents, axes.map(|axis| axis.2))
        };
        let vectors = |axis, count| {
            let (_, _, extents, size) = cut(axis, count);
            let len = extents.into_iter().fold(1, usize::saturating_mul);
            len.saturating_add(size.iter().product())
        };
        let axis = (0..2).find(|&i| to[i] > 1 && vectors(i, 1) <= MAX_LEAST_BAND).unwrap_or(2);
        // Neighbouring bands copy their overlap twice, so a large overlap gets large bands.
        let least = vectors(axis, 1);
        let most = aim.max(least.saturating_mul(4)).min(MAX_BAND);
        let growth = (vectors(axis, 2) - least).max(1);
        let count = 1 + most.checked_sub(least)? / growth;
        let count = all_steps[axis].div_ceil(all_steps[axis].div_ceil(count));

        let (reaches, steps, extents, size) = cut(axis, count);
        let (counts, places) = ([0, 1, 2].map(|i| to[i].div_ceil(size[i])), Offsets::from_iter([]));
        let phases = Vec::new();
        let mut bands =
            Self { axis, reaches, steps, extents, from, to, size, counts, lanes, places, phases };
        bands.places = bands.source_places();
        let phase_counts = sweeps.each_ref().map(Vec::len);
        for at in (0..phase_counts.iter().product()).map(|index| unravel(index, phase_counts)) {
            bands.phases.push(bands.phase([0, 1, 2].map(|i| &sweeps[i][at[i]]), kernel));
        }
        Some(bands)
    }

    fn source_places(&self) -> Offsets {
        let ranges = [0, 1, 2].map(|i| match i {
            _ if i < self.axis => (0, 1),
            _ if i == self.axis => (0, self.extents[i].min(self.from[i])),
            _ => (self.reaches[i].least.unsigned_abs(), self.from[i]),
        });
        let [first, counts] = [ranges.map(|range| range.0), ranges.map(|range| range.1)];
        self.grid(first, [1; 3], counts, self.extents).into_iter().collect()
    }

    /// The offsets of evenly spaced vectors in an array of them.
    fn grid(
        &self,
        first: [usize; 3],
        steps: [usize; 3],
        counts: [usize; 3],
        shape: [usize; 3],
    ) -> Vec<usize> {
        let mut offsets = Vec::with_capacity(counts.iter().product());
        for (i, j) in (0..counts[0]).flat_map(|i| (0..counts[1]).map(move |j| (i, j))) {
            let row = ravel([first[0] + i * steps[0], first[1] + j * steps[1], first[2]], shape);
            offsets.extend((0..counts[2]).map(|k| (row + k * steps[2]) * self.lanes));
        }
        offsets
    }

    fn phase(&self, sweeps: [&Sweep; 3], kernel: [usize; 3]) -> Phase {
        let tap_counts = sweeps.map(|sweep| sweep.taps.len());
        let tap = |index: usize| {
            let at = unravel(index, tap_counts);
            let taps = [0, 1, 2].map(|i| sweeps[i].taps[at[i]]);
            let offset = [0, 1, 2].map(|i| taps[i].1.abs_diff(self.reaches[i].least));
            (ravel(taps.map(|tap| tap.0), kernel), ravel(offset, self.extents) * self.lanes)
        };
        let mut taps = Vec::from_iter((0..tap_counts.iter().product()).map(tap));
        taps.sort_by_key(|&(_, offset)| offset);
        let (taps, offsets): (_, Vec<_>) = taps.into_iter().unzip();
        let row = &offsets[..offsets.len().min(tap_counts[2])];
        let are_neighbours = row.windows(2).all(|pair| pair[1] - pair[0] == self.lanes);

        let first = sweeps.map(|sweep| sweep.out_start);
        let counts = [0, 1, 2].map(|i| self.steps[i].min(sweeps[i].count));
        let windows = self.grid([0; 3], sweeps.map(|sweep| sweep.step), counts, self.extents);
        let in_band = [0, 1, 2].map(|i| if i < self.axis { 0 } else { first[i] });
        let targets = self.grid(in_band, sweeps.map(|sweep| sweep.out_step), counts, self.size);
        let strips = || pieces(0..windows.len(), counts[2]).flat_map(|row| pieces(row, STRIP));
        Phase {
            first,
            taps,
            neighbours: if are_neighbours { row.len().max(1) } else { 1 },
            tap_offsets: offsets.iter().copied().collect(),
            strip_windows: strips().map(|strip| windows[strip.start]).collect(),
            strips: strips()
                .map(|strip| Strip { target: targets[strip.start], len: strip.len() })
                .collect(),
            steps: [self.window_step(), sweeps[2].out_step.min(self.size[2])],
            windows: windows.into_iter().collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.counts.iter().product()
    }

    /// The vectors between the windows of a row. A single window has no step, however large the stride.
    fn window_step(&self) -> usize {
        if self.steps[2] > 1 { self.reaches[2].step } else { 0 }
    }

    /// The elements in a band's copy, and in its outputs. A short last strip reads beyond the copy's rows.
    pub fn scratch_lens(&self) -> [usize; 2] {
        let [copy, outputs] = [self.extents, self.size].map(|size| size.iter().product::<usize>());
        [(copy + (STRIP - 1) * self.window_step()) * self.lanes, outputs * self.lanes]
    }

    pub fn band(&self, index: usize) -> Band<'_> {
        let (axis, at) = (self.axis, unravel(index, self.counts));
        let first = [0, 1, 2].map(|i| at[i] * self.size[i]);
        let inner = |shape: [usize; 3]| shape[axis + 1..].iter().product::<usize>();
        let start = ravel(first, self.to);
        let len = piece(at[axis], self.to[axis], self.size[axis]).len() * inner(self.to);
        let is_present = |phase: &&Phase| {
            (0..axis).all(|i| first[i] % self.reaches[i].out_step == phase.first[i])
        };

        // Along each axis: the first index that is not padding in the source and in the copy, and their number.
        let inside = [0, 1, 2].map(|i| {
            let Reach { least, step, out_step, .. } = self.reaches[i];
            let origin = (first[i] / out_step * step) as isize + least;
            let end = (origin + self.extents[i] as isize).min(self.from[i] as isize);
            let len = (end - origin.max(0)).max(0);
            if i > axis { [0, 0, 1] } else { [origin, -origin, len].map(|n| n.max(0) as usize) }
        });
        let counts = [0, 1, 2].map(|i| if i == axis { inside[i][2].min(1) } else { inside[i][2] });
        let run = |index: usize| {
            let at = unravel(index, counts);
            let corner = |field: usize| [0, 1, 2].map(|i| inside[i][field] + at[i]);
            [ravel(corner(0), self.from), ravel(corner(1), self.extents) * self.lanes]
        };
        Band {
            index,
            outputs: start..start + len,
            phases: self.phases.iter().filter(is_present).collect(),
            runs: (0..counts.iter().product()).map(run).collect(),
            run_len: inside[axis][2] * inner(self.from),
            places: &self.places,
        }
    }
}

pub struct Band<'a> {
    pub index: usize,
    /// Its part of a plane.
    pub outputs: Range<usize>,
    pub phases: Vec<&'a Phase>,
    /// Where each run that it reads begins in a plane of the source, and in the copy.
    runs: Vec<[usize; 2]>,
    run_len: usize,
    places: &'a Offsets,
}

impl Band<'_> {
    /// Copies from so many planes, which begin at `start(lane)`. It leaves the padding as it is.
    #[inline]
    pub fn read<T: Real>(
        &self,
        cpu: Cpu,
        source: &[T],
        planes: usize,
        start: impl Fn(usize) -> usize,
        copy: &mut [T],
    ) {
        for &[from, to] in &self.runs {
            let runs = Runs::new(source, planes, self.run_len, |lane| start(lane) + from);
            interleave(cpu, &runs, self.places, &mut copy[to..]);
        }
    }
}
