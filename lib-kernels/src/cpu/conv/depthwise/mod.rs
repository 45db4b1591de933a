//! Convolutions in which each group has one input channel, with a plane in each lane.
//!
//! Such a convolution has no sum over channels, so a product's register tile would have one row. The
//! planes of all samples are taken together instead, which fills the vectors for any number of channels.

mod correlation;
mod weight_gradient;

use super::bands::Bands;
use super::grid::Sweep;
use super::{Conv, Side};
use crate::cpu::scalar::Real;
use crate::cpu::tuning::{BAND_VECTORS, MAX_DEPTHWISE_MULTIPLIER, STRIP_DEPTH};

/// The taps are summed in registers, so their number bounds the rounding error.
const MAX_TAPS: usize = 2 * STRIP_DEPTH;

pub(super) struct Depthwise<'a> {
    conv: &'a Conv,
    from: Side,
    to: Side,
    bands: Bands,
    lanes: usize,
}

impl<'a> Depthwise<'a> {
    /// For the convolution and its gradient in the weight, if they are depthwise.
    pub fn forward<T: Real>(conv: &'a Conv) -> Option<Self> {
        Self::new::<T>(conv, [conv.x, conv.y], || conv.forward_phases())
    }

    /// For the gradient in the input.
    pub fn backward<T: Real>(conv: &'a Conv) -> Option<Self> {
        Self::new::<T>(conv, [conv.y, conv.x], || conv.backward_phases())
    }

    fn new<T: Real>(
        conv: &'a Conv,
        [from, to]: [Side; 2],
        sweeps: impl FnOnce() -> [Vec<Sweep>; 3],
    ) -> Option<Self> {
        let most_outputs = if conv.groups > 1 { MAX_DEPTHWISE_MULTIPLIER } else { 1 };
        let suits = conv.x.channels == 1
            && conv.y.channels <= most_outputs
            && conv.x.weight_stride <= MAX_TAPS
            && conv.len(from) > 0
            && conv.len(to) > 0;
        let (kernel, lanes) = (conv.axes.map(|axis| axis.kernel), conv.cpu.vector_len::<T>());
        let bands = Bands::new(
            &suits.then(sweeps)?,
            kernel,
            [from.space, to.space],
            [lanes, BAND_VECTORS],
        )?;
        Some(Self { conv, from, to, bands, lanes })
    }

    /// With fewer planes than this allows, positions fill the vectors better.
    pub fn fills_vectors(&self) -> bool {
        4 * self.planes() > self.lanes
    }

    fn taps(&self) -> usize {
        self.conv.x.weight_stride
    }

    /// The channels of the result, and its planes in all samples.
    fn channels(&self) -> usize {
        self.conv.groups * self.to.channels
    }

    fn planes(&self) -> usize {
        self.conv.batch * self.channels()
    }

    /// Blocks of planes that lie this many apart have the same channel in each lane.
    fn classes(&self) -> usize {
        let (channels, blocks) = (self.channels(), self.planes().div_ceil(self.lanes));
        blocks.min(channels >> channels.trailing_zeros().min(self.lanes.ilog2()))
    }

    /// Where the first plane that a plane of the result reads begins.
    #[inline(always)]
    fn source_start(&self, plane: usize) -> usize {
        let image = if self.to.channels == 1 { plane } else { plane / self.to.channels };
        image * self.from.channels * self.from.plane_len()
    }
}
