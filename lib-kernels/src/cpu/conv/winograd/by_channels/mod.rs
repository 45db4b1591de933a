//! Winograd's algorithm with the channels along the vectors.
//!
//! The image is interleaved first, so the transforms need no shuffles and no masks, and a small image
//! fills the vectors as well as a large one. That pays where the transforms are much of the work: for
//! few channels, or short rows.

mod forward;
mod patches;
mod product;
mod weight_gradient;

use patches::Patches;
use product::Blocked;

use super::Winograd;
use crate::cpu::conv::Side;

/// The transformed filters of more channels would leave the L2 cache.
const MAX_CHANNELS: usize = 128;

/// A patch holds whole rows, of at most this many tiles.
const MAX_ROW_TILES: usize = 256;

/// Fewer tiles do not pay for transforming the filters.
const MIN_TILES: usize = 48;

/// The tiles that go through the transforms and the products together.
const CHUNK: usize = 16;

pub(in crate::cpu::conv) struct ByChannels<'a> {
    winograd: Winograd<'a>,
    patches: Patches,
}

impl<'a> ByChannels<'a> {
    /// `None` unless this is the fastest way.
    pub fn new(winograd: Winograd<'a>) -> Option<Self> {
        let Winograd { from, to, lanes, tiles, origin, .. } = winograd;
        let fills = |side: Side| {
            (2..=MAX_CHANNELS).contains(&side.channels)
                && 8 * side.channels >= 5 * side.channels.next_multiple_of(lanes)
        };
        let suits = lanes >= 4
            && winograd.conv.x.weight_stride == 9
            && fills(from)
            && fills(to)
            && from.channels * to.channels >= 100
            && from.plane_len() > 0
            && 3 * to.plane_len() >= 8 * tiles[1] * tiles[2]
            && tiles[2] <= MAX_ROW_TILES
            && tiles.iter().product::<usize>() >= MIN_TILES
            && origin.iter().all(|&origin| (-2..=0).contains(&origin))
            && from.space[2] <= to.space[2] + 2;
        suits.then(|| Self { winograd, patches: Patches::new(&winograd) })
    }

    /// Room for a matrix at each point, with so many rows and a column for each channel.
    fn points(&self, rows: usize, side: Side) -> Blocked {
        Blocked::new(rows, side.channels, self.winograd.lanes)
    }
}
