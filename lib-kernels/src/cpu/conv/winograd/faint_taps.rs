//! Finds the weights whose results Winograd's roundings would spoil.
//!
//! The transforms mix a filter's taps, so each result has the rounding errors of the strongest. They
//! swamp a result at the border that meets only a faint tap, and leak the input that a zero tap hides.

use super::Winograd;
use crate::cpu::scalar::Real;

/// A tap is faint if another is so many times stronger. From about 28, the error can exceed the direct
/// sum's bound. In trained ResNets, the taps differ by a factor of 8 at most.
const FAINTNESS: f64 = 12.0;

/// Reading every weight would slow a small batch, so a channel passes if so many of its filters, evenly
/// spaced, have no faint tap.
const SAMPLED_FILTERS: usize = 4;

impl Winograd<'_> {
    /// Whether some channel of the result has a tap that is faint, summed over its filters.
    pub fn has_faint_tap<T: Real>(&self, weight: &[T]) -> bool {
        (0..self.conv.groups * self.to.channels).any(|output| {
            let filters = &weight[self.first_filter(output)..];
            let [weakest, strongest] =
                self.extreme_taps(filters, self.from.channels.div_ceil(SAMPLED_FILTERS));
            weakest * FAINTNESS <= strongest && {
                let [weakest, strongest] = self.extreme_taps(filters, 1);
                weakest * FAINTNESS < strongest
            }
        })
    }

    /// The least and the greatest sum of a tap's magnitudes, over one in so many of a channel's filters.
    fn extreme_taps<T: Real>(&self, filters: &[T], spacing: usize) -> [f64; 2] {
        let mut sums = [0.0; 9];
        for input in (0..self.from.channels).step_by(spacing) {
            let filter = &filters[input * self.from.weight_stride..];
            for (sum, &tap) in sums.iter_mut().zip(self.taps.as_flattened()) {
                *sum += filter[tap].to_f64().abs();
            }
        }
        [sums.into_iter().fold(f64::INFINITY, f64::min), sums.into_iter().fold(0.0, f64::max)]
    }
}
