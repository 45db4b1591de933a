//! 3×3 convolutions of many channels, with 16 products for each 2×2 tile of outputs instead of 36.
//!
//! Tiles run along the vectors, and go through the three steps a block at a time, in cache. The
//! transforms subtract neighbours, and would turn an infinity into NaN. So a result that is not finite
//! is thrown away, and computed directly.

mod by_channels;
mod faint_taps;
mod filters;
mod forward;
mod tiles;
mod transforms;
mod weight_gradient;

use std::ops::Range;

pub(super) use by_channels::ByChannels;
use tiles::{Points, Run, Squares};
use transforms::POINTS;

use super::grid::Sweep;
use super::{Conv, Side};
use crate::cpu::ranges::{piece, unravel};
use crate::cpu::scalar::Real;
use crate::cpu::simd::vectorized;
use crate::cpu::tuning::STRIP_COLUMNS;

/// What transforming a filter costs, and a run of one channel's tiles, in vector multiply-adds.
const FILTER_COST: f64 = 16.0;
const RUN_COST: f64 = 100.0;

#[derive(Clone, Copy)]
pub(super) struct Winograd<'a> {
    conv: &'a Conv,
    from: Side,
    to: Side,
    /// The row and the column at which the first tile's inputs begin.
    origin: [isize; 2],
    /// The kernel's row-major index of each tap, by ascending offset.
    taps: [[usize; 3]; 3],
    /// The samples, and the rows and columns of tiles in each.
    tiles: [usize; 3],
    lanes: usize,
}

impl<'a> Winograd<'a> {
    /// `None` unless the sweeps are those of a plain 3×3 window.
    pub fn new<T: Real>(
        conv: &'a Conv,
        [from, to]: [Side; 2],
        sweeps: &[Sweep; 3],
    ) -> Option<Self> {
        if !conv.cpu.switches.winograd {
            return None;
        }
        let is_flat = sweeps[0].is_trivial() && from.space[0] == 1 && to.space[0] == 1;
        let (top, rows) = sweeps[1].three_neighbours().filter(|_| is_flat)?;
        let (left, columns) = sweeps[2].three_neighbours()?;
        let taps = rows.map(|row| columns.map(|column| row * conv.axes[2].kernel + column));
        let tiles = [conv.batch, to.space[1].div_ceil(2), to.space[2].div_ceil(2)];
        let lanes = conv.cpu.vector_len::<T>();
        Some(Self { conv, from, to, origin: [top, left], taps, tiles, lanes })
    }

    /// Whether tiles along the vectors are faster than the direct sum.
    pub fn pays(&self) -> bool {
        let Self { conv, from, to, tiles, lanes, .. } = *self;
        let vectors = tiles.iter().product::<usize>().div_ceil(lanes);
        let runs = (tiles[0] * tiles[1] * tiles[2].div_ceil(lanes)) as f64;
        let for_run = RUN_COST / from.channels as f64 + RUN_COST / to.channels as f64;
        let cost = (POINTS * vectors) as f64 + runs * for_run + FILTER_COST;
        cost < (9 * conv.batch * to.plane_len()) as f64 / lanes as f64
    }

    /// Where in the weight an output channel's filters begin. The outputs are counted through all groups.
    fn first_filter(&self, output: usize) -> usize {
        let Self { conv, to, .. } = *self;
        output / to.channels * conv.y.channels * conv.y.weight_stride
            + output % to.channels * to.weight_stride
    }

    /// How many blocks of `STRIP_COLUMNS` tiles each group has.
    fn blocks(&self) -> usize {
        self.tiles.iter().product::<usize>().div_ceil(STRIP_COLUMNS)
    }

    /// A block's tiles, and their number.
    fn runs(&self, group: usize, block: usize) -> (Vec<Run>, usize) {
        let tiles = piece(block, self.tiles.iter().product(), STRIP_COLUMNS);
        let (mut runs, mut column) = (Vec::new(), 0);
        while column < tiles.len() {
            let [sample, y, x] = unravel(tiles.start + column, self.tiles);
            let len = self.lanes.min(self.tiles[2] - x).min(tiles.len() - column);
            runs.push(Run {
                image: sample * self.conv.groups + group,
                at: [2 * y, 2 * x],
                len,
                column,
            });
            column += len;
        }
        (runs, column)
    }

    /// Transforms a block's inputs, into a row for each of these channels.
    #[expect(clippy::redundant_closure, reason = "only a closure can be marked for inlining")]
    fn transform_inputs<T: Real>(
        &self,
        x: &[T],
        runs: &[Run],
        channels: Range<usize>,
        out: &mut Points<T>,
    ) {
        let squares = Squares { values: x, side: self.from, origin: self.origin };
        vectorized!(self.conv.cpu, |simd| squares.read(
            simd,
            runs,
            channels,
            out,
            #[inline(always)]
            |square| transforms::input(square)
        ));
    }
}
