//! One sweep of a kernel over an image, with either positions or channels along the vectors.

#![allow(unsafe_code)]

use super::grid::{Grid, Sweep, ravel};
use super::{Conv, Side};
use crate::cpu::bounds::strided;
use crate::cpu::epilogue::{Channels, Epilogue};
use crate::cpu::gemm::microkernel::{Factors, Terms, multiply};
use crate::cpu::gemm::pack::packed_width;
use crate::cpu::long_sum::sum_in_pieces;
use crate::cpu::parallel::{for_each_chunk, for_each_range};
use crate::cpu::ranges::{piece, pieces, unravel};
use crate::cpu::scalar::Real;
use crate::cpu::shared::{Block, Shared};
use crate::cpu::simd::vector::*;
use crate::cpu::simd::vectorized;
use crate::cpu::tuning::{
    BAND_ROWS, CONV_POSITIONS, GRAIN_ELEMENTS, GRAIN_PRODUCTS, REDUCTION_FAN, STRIP_COLUMNS,
    STRIP_DEPTH,
};
use crate::error::Result;
use crate::ir::program::Write;
use crate::memory::buffer::Buffer;

/// Moving one element on its own takes about as long as this many vector multiply-adds.
const MOVE_COST: f64 = 5.0;

pub(super) struct Correlation<'a, T> {
    pub conv: &'a Conv,
    pub from: Side,
    pub to: Side,
    pub sweeps: &'a [Sweep; 3],
    pub grid: &'a Grid,
    pub image: &'a [T],
    pub weight: &'a [T],
    pub epilogue: Epilogue<'a, T>,
}

impl<T: Real> Correlation<'_, T> {
    pub fn run(&self, out: &mut [T]) -> Result<()> {
        let lanes = self.conv.cpu.vector_len::<T>();
        let [batch, outputs, channels] =
            [self.conv.batch, self.outputs(), self.to.channels].map(|n| n as f64);
        let by_positions = batch * self.grid.end().div_ceil(lanes) as f64 * channels;
        let moves = channels * (1.0 + batch * outputs / self.depth() as f64);
        let by_channels =
            batch * outputs * self.to.channels.div_ceil(lanes) as f64 + MOVE_COST * moves;
        if by_channels < by_positions {
            return self.along_channels(&Shared::new(out));
        }
        self.along_positions(&Shared::new(out));
        Ok(())
    }

    /// The number of terms in each output.
    fn depth(&self) -> usize {
        self.from.channels * self.grid.taps.len()
    }

    /// The number of outputs in each channel.
    fn outputs(&self) -> usize {
        self.sweeps.iter().map(|sweep| sweep.count).product()
    }

    /// A term's offset in the weight and in the image.
    fn term(&self, index: usize) -> [usize; 2] {
        let taps = &self.grid.taps;
        let (channel, [tap, offset]) = (index / taps.len(), taps[index % taps.len()]);
        [channel * self.from.weight_stride + tap, channel * self.grid.channel_len + offset]
    }

    /// The terms, in parts that are summed in registers.
    fn parts(&self, offsets: impl Fn(usize) -> [usize; 2]) -> Vec<Terms> {
        pieces(0..self.depth(), 2 * STRIP_DEPTH).map(|part| part.map(&offsets).collect()).collect()
    }

    fn sum(
        &self,
        [a, b]: [&[T]; 2],
        parts: &[Terms],
        row: impl Fn(usize) -> usize,
        tile: &mut Block<T>,
    ) {
        if parts.is_empty() {
            (0..tile.size()[0]).for_each(|row| tile.row(row).fill(T::ZERO));
        }
        sum_in_pieces(0..parts.len(), REDUCTION_FAN, tile, |piece, tile| {
            for (index, terms) in parts[piece].iter().enumerate() {
                let write = if index == 0 { Write::Replace } else { Write::Add };
                multiply(self.conv.cpu, Factors { a, b, terms }, &row, tile, write);
            }
        });
    }

    fn group_weight(&self, group: usize) -> &[T] {
        &self.weight[group * self.conv.y.channels * self.conv.y.weight_stride..]
    }

    fn image_start(&self, image: usize) -> usize {
        image * self.from.channels * self.grid.channel_len
    }

    /// Where the output with these indices lies in its channel.
    fn target(&self, at: [usize; 3]) -> usize {
        ravel(
            [0, 1, 2].map(|i| self.sweeps[i].out_start + at[i] * self.sweeps[i].out_step),
            self.to.space,
        )
    }

    /// Needs no packing, and suits all but small images.
    fn along_positions(&self, out: &Shared<T>) {
        let Self { conv: &Conv { cpu, batch, groups, .. }, to, grid, .. } = *self;
        let parts = self.parts(|index| self.term(index));
        let (end, band_rows) = (grid.end(), to.channels.min(BAND_ROWS));
        let counts =
            [batch * groups, end.div_ceil(CONV_POSITIONS), to.channels.div_ceil(BAND_ROWS)];
        let grain = GRAIN_PRODUCTS / (band_rows * end.min(CONV_POSITIONS) * self.depth().max(16));
        for_each_range(counts.iter().product(), grain, |units| {
            let mut values = Buffer::scratch(band_rows * CONV_POSITIONS);
            let (mut finisher, mut runs) = (self.epilogue.finisher(cpu), Vec::new());
            for [image, block, band] in units.map(|unit| unravel(unit, counts)) {
                let (positions, channels) =
                    (piece(block, end, CONV_POSITIONS), piece(band, to.channels, BAND_ROWS));
                let (group, width) = (image % groups, packed_width::<T>(cpu, positions.len()));
                let mut tile = Block::new(&mut values, [channels.len(), width], CONV_POSITIONS);
                for strip in pieces(0..width, STRIP_COLUMNS) {
                    // A sweep that no tap reaches has no image.
                    let start = self.image_start(image) + positions.start + strip.start;
                    let factors =
                        [self.group_weight(group), self.image.get(start..).unwrap_or_default()];
                    let row = |row: usize| (channels.start + row) * to.weight_stride;
                    self.sum(factors, &parts, row, &mut tile.part(0..channels.len(), strip));
                }
                if let Some(finisher) = &mut finisher {
                    finisher
                        .finish(&mut tile, Channels::Rows(group * to.channels + channels.start));
                }

                runs.clear();
                runs.extend(grid.runs(positions.clone()).map(|(run, at)| {
                    (run.start - positions.start..run.end - positions.start, self.target(at))
                }));
                let step = self.sweeps[2].out_step;
                vectorized!(cpu, |simd| for (row, channel) in channels.enumerate() {
                    let (plane, values) =
                        ((image * to.channels + channel) * to.plane_len(), tile.row(row));
                    for (run, start) in &runs {
                        // SAFETY: a run is part of one row of one channel, which only this unit
                        // has. Its gaps belong to other sweeps, which run at other times.
                        unsafe { write_run(simd, out, plane + start, step, &values[run.clone()]) };
                    }
                });
            }
        });
    }

    /// Wastes no lane on the ends of rows, but packs the weight and transposes the result.
    fn along_channels(&self, out: &Shared<T>) -> Result<()> {
        let Self { conv: &Conv { cpu, batch, groups, .. }, to, .. } = *self;
        let (strips, depth, outputs) =
            (to.channels.div_ceil(STRIP_COLUMNS), self.depth(), self.outputs());
        let width = packed_width::<T>(cpu, to.channels.min(STRIP_COLUMNS));
        let packed = self.packed_weight(strips, width)?;
        let parts = self.parts(|index| [self.term(index)[1], index * width]);
        let counts = self.sweeps.each_ref().map(|sweep| sweep.count);
        let places: Vec<_> = (0..outputs)
            .map(|i| [self.grid.position(i), self.target(unravel(i, counts))])
            .collect();

        let counts = [groups, strips, (batch * outputs).div_ceil(BAND_ROWS)];
        for_each_range(
            counts.iter().product(),
            GRAIN_PRODUCTS / (BAND_ROWS * width * depth),
            |units| {
                let (mut values, mut finisher) =
                    (Buffer::scratch(BAND_ROWS * width), self.epilogue.finisher(cpu));
                for [group, strip, band] in units.map(|unit| unravel(unit, counts)) {
                    let (rows, channels) = (
                        piece(band, batch * outputs, BAND_ROWS),
                        piece(strip, to.channels, STRIP_COLUMNS),
                    );
                    let locate = |row: usize| {
                        (
                            (rows.start + row) / outputs * groups + group,
                            places[(rows.start + row) % outputs],
                        )
                    };
                    let source = |row: usize| self.image_start(locate(row).0) + locate(row).1[0];
                    let mut tile = Block::new(&mut values, [rows.len(), channels.len()], width);
                    self.sum(
                        [self.image, &packed[(group * strips + strip) * depth * width..]],
                        &parts,
                        source,
                        &mut tile,
                    );
                    if let Some(finisher) = &mut finisher {
                        finisher.finish(
                            &mut tile,
                            Channels::Columns(group * to.channels + channels.start),
                        );
                    }
                    for row in 0..rows.len() {
                        let (image, [_, target]) = locate(row);
                        for (channel, value) in channels.clone().zip(tile.row(row)) {
                            let index = (image * to.channels + channel) * to.plane_len() + target;
                            // SAFETY: each output belongs to one unit.
                            unsafe { out.slice(index..index + 1)[0] = *value };
                        }
                    }
                }
            },
        );
        Ok(())
    }

    /// `[groups, strips, terms, width]`, with zeros after a strip's last channel.
    fn packed_weight(&self, strips: usize, width: usize) -> Result<Buffer<T>> {
        let offsets: Vec<_> = (0..self.depth()).map(|index| self.term(index)[0]).collect();
        let strip_len = offsets.len() * width;
        let mut packed = Buffer::new(self.conv.groups * strips * strip_len)?;
        for_each_chunk(&mut packed, strip_len, GRAIN_ELEMENTS / 4 / strip_len, |units, packed| {
            packed.fill(T::ZERO);
            for (unit, packed) in units.zip(packed.chunks_exact_mut(strip_len)) {
                let (weight, channels) = (
                    self.group_weight(unit / strips),
                    piece(unit % strips, self.to.channels, STRIP_COLUMNS),
                );
                for (row, offset) in packed.chunks_exact_mut(width).zip(&offsets) {
                    for (out, channel) in row.iter_mut().zip(channels.clone()) {
                        *out = weight[channel * self.to.weight_stride + offset];
                    }
                }
            }
        });
        Ok(packed)
    }
}

/// # Safety
///
/// No other thread may use the elements from the first that is written to the last.
#[inline(always)]
unsafe fn write_run<S: Simd, T: Real>(
    simd: S,
    out: &Shared<T>,
    start: usize,
    step: usize,
    values: &[T],
) {
    // SAFETY: the caller has this range alone.
    let out = unsafe { out.slice(start..strided(values.len() - 1, step, start).saturating_add(1)) };
    let lanes = Vector::<S, T>::LEN;
    match step {
        1 if has_masks::<S>() && values.len() <= 2 * lanes => {
            let middle = lanes.min(values.len());
            Vector::<S, T>::from_prefix(simd, &values[..middle]).store_prefix(&mut out[..middle]);
            Vector::<S, T>::from_prefix(simd, &values[middle..]).store_prefix(&mut out[middle..]);
        }
        1 => out.copy_from_slice(values),
        2 => {
            for (out, values) in out.chunks_mut(lanes).zip(values.chunks(lanes / 2)) {
                Vector::<S, T>::store_to_even(simd, values, out);
            }
        }
        _ => out.iter_mut().step_by(step).zip(values).for_each(|(out, &value)| *out = value),
    }
}
