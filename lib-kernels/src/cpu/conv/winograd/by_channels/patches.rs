//! The parts of a batch that are interleaved together: a few whole images, or a band of one.

use std::ops::Range;

use super::product::Blocked;
use crate::cpu::conv::winograd::{Winograd, transforms};
use crate::cpu::interleave::{Offsets, Runs, interleave};
use crate::cpu::ranges::{piece, pieces, unravel};
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::vectorized;
use crate::cpu::tuning::MAX_PARTIAL_SUMS;

/// A patch's tiles times its channels on both sides. Its copies then stay in the L2 cache.
const PATCH_SIZE: usize = 1 << 13;

/// The fewest tiles that are worth a patch of their own.
const MIN_TILES: usize = 96;

/// The copies are `[blocks of channels, samples, rows, columns, lanes]`. That of the inputs is padded.
pub struct Patches {
    /// The samples in a patch, and the rows of tiles in each.
    samples: usize,
    rows: usize,
    /// The patches along the batch, and down an image.
    counts: [usize; 2],
    /// The elements in a row of the inputs' copy, in one sample of it, and in one block.
    pitch: usize,
    input_sample: usize,
    pub input_block: usize,
    /// The same for the outputs. Each block ends with a vector for those that lie beyond the image.
    pub output_sample: usize,
    pub output_block: usize,
    /// Where the elements of consecutive rows go in the inputs' copy.
    places: Offsets,
    /// For each tile, where its inputs begin, and where each of its outputs is.
    windows: Vec<usize>,
    pub targets: Vec<[usize; 4]>,
}

pub struct Patch {
    pub samples: Range<usize>,
    first_row: usize,
    /// Its part of each plane of outputs.
    pub outputs: Range<usize>,
    pub tiles: usize,
}

impl Patches {
    pub fn new(winograd: &Winograd) -> Self {
        let &Winograd { from, to, lanes, origin, tiles: [batch, down, across], .. } = winograd;
        let for_threads = (batch * down * across / MAX_PARTIAL_SUMS).max(MIN_TILES);
        let tiles = (PATCH_SIZE / (from.channels + to.channels)).max(MIN_TILES).min(for_threads);
        let rows = down.div_ceil(down.div_ceil(tiles.div_ceil(across)));
        let samples = (tiles / (down * across)).clamp(1, batch);

        let (left, [_, height, width]) = (origin[1].unsigned_abs(), to.space);
        let (pitch, height) =
            ((2 * across + 2).max(left + from.space[2]) * lanes, height.min(2 * rows));
        let (input_sample, output_sample) = ((2 * rows + 2) * pitch, height * width * lanes);
        let row = |y: usize| (left..left + from.space[2]).map(move |x| y * pitch + x * lanes);
        let (mut windows, mut targets) = (Vec::new(), Vec::new());
        for (sample, top) in (0..samples).flat_map(|i| (0..rows).map(move |j| (i, 2 * j))) {
            for left in (0..width).step_by(2) {
                windows.push(sample * input_sample + top * pitch + left * lanes);
                targets.push([[0, 0], [0, 1], [1, 0], [1, 1]].map(|[i, j]| {
                    match top + i < height && left + j < width {
                        true => sample * output_sample + ((top + i) * width + left + j) * lanes,
                        false => samples * output_sample,
                    }
                }));
            }
        }
        Self {
            samples,
            rows,
            counts: [batch.div_ceil(samples), down.div_ceil(rows)],
            pitch,
            input_sample,
            input_block: samples * input_sample,
            output_sample,
            output_block: samples * output_sample + lanes,
            places: (0..2 * rows + 2).flat_map(row).collect(),
            windows,
            targets,
        }
    }

    /// How many each group has.
    pub fn count(&self) -> usize {
        self.counts[0] * self.counts[1]
    }

    pub fn patch(&self, winograd: &Winograd, index: usize) -> Patch {
        let ([batch, down, across], [_, height, width]) = (winograd.tiles, winograd.to.space);
        let [part, band] = unravel(index, self.counts);
        let (samples, rows) = (piece(part, batch, self.samples), piece(band, down, self.rows));
        Patch {
            tiles: samples.len() * rows.len() * across,
            samples,
            first_row: 2 * rows.start,
            outputs: 2 * rows.start * width..height.min(2 * rows.end) * width,
        }
    }

    /// Fills the inputs' copy, apart from the padding beside each row.
    pub fn read<T: Real>(
        &self,
        winograd: &Winograd,
        x: &[T],
        (group, patch): (usize, &Patch),
        copy: &mut [T],
    ) {
        let &Winograd { conv, from, lanes, origin, .. } = winograd;
        let ([_, height, width], top) = (from.space, patch.first_row as isize + origin[0]);
        let within = |row: isize| row.clamp(0, height as isize) as usize;
        let rows = within(top)..within(top + 2 * self.rows as isize + 2);
        let above = top.min(0).unsigned_abs() * self.pitch;
        for (channels, copy) in
            pieces(0..from.channels, lanes).zip(copy.chunks_mut(self.input_block))
        {
            for (sample, copy) in patch.samples.clone().zip(copy.chunks_mut(self.input_sample)) {
                copy[..above].fill(T::ZERO);
                copy[above + rows.len() * self.pitch..].fill(T::ZERO);
                let first = (sample * conv.groups + group) * from.channels + channels.start;
                let start = |lane| (first + lane) * from.plane_len() + rows.start * width;
                let runs = Runs::new(x, channels.len(), rows.len() * width, start);
                interleave(conv.cpu, &runs, &self.places, &mut copy[above..]);
            }
        }
    }

    /// Transforms these tiles of the inputs' copy, into a row for each.
    pub fn transform<T: Real>(
        &self,
        winograd: &Winograd,
        copy: &[T],
        tiles: Range<usize>,
        (out, layout): (&mut [T], Blocked),
    ) {
        vectorized!(winograd.conv.cpu, |simd| {
            for (block, copy) in copy.chunks_exact(self.input_block).enumerate() {
                for (row, &window) in self.windows[tiles.clone()].iter().enumerate() {
                    self.transform_tile(simd, &copy[window..], (out, layout), [block, row]);
                }
            }
        });
    }

    #[inline(always)]
    fn transform_tile<S: Simd, T: Real>(
        &self,
        simd: S,
        window: &[T],
        (out, layout): (&mut [T], Blocked),
        at: [usize; 2],
    ) {
        let lanes = Vector::<S, T>::LEN;
        let mut square = [[Vector::<S, T>::splat(simd, T::ZERO); 4]; 4];
        for (row, vectors) in square.iter_mut().enumerate() {
            let line = &window[row * self.pitch..][..4 * lanes];
            for (column, vector) in vectors.iter_mut().enumerate() {
                *vector = Vector::<S, T>::from_slice(simd, &line[column * lanes..][..lanes]);
            }
        }
        layout.store::<S, T>(transforms::input(square), out, at);
    }
}
