//! Finds the weights whose results Winograd's roundings would spoil.
//!
//! The transforms mix a filter's taps, so each result has the rounding errors of the strongest. They
//! swamp a result at the border that meets only a faint tap, and leak the input that a zero tap hides.

use super::Winograd;
use crate::cpu::scalar::Real;

/// A tap is faint if another is stronger by a factor of the summed channels, or of this if they are
/// fewer. Up to there, the error is within the bound of the direct sum, which grows with its terms.
/// In trained ResNets of 64 channels and more, the taps differ by a factor of 8 at most.
const MIN_FAINTNESS: usize = 10;

impl Winograd<'_> {
    /// Whether some channel of the result has a tap that is faint in all of its filters.
    pub fn has_faint_tap<T: Real>(&self, weight: &[T]) -> bool {
        (0..self.conv.groups * self.to.channels)
            .any(|output| self.is_unbalanced(&weight[self.first_filter(output)..]))
    }

    /// Adds up each tap's magnitudes, and stops as soon as they are balanced, which takes a filter or two.
    fn is_unbalanced<T: Real>(&self, filters: &[T]) -> bool {
        let faintness = self.from.channels.max(MIN_FAINTNESS) as f64;
        let (mut magnitudes, mut strongest) = ([0.0; 9], 0.0_f64);
        for filter in filters.chunks(self.from.weight_stride).take(self.from.channels) {
            for (magnitude, &tap) in magnitudes.iter_mut().zip(self.taps.as_flattened()) {
                *magnitude += filter[tap].to_f64().abs();
                strongest = strongest.max(*magnitude);
            }
            if magnitudes.iter().all(|magnitude| magnitude * faintness > strongest) {
                return false;
            }
        }
        strongest > 0.0
    }
}
