//! Interleaves a convolution's weight, so that the channels of the result run along the vectors.

use std::ops::Range;

use super::{Conv, Side};
use crate::cpu::interleave::{Offsets, Runs, interleave};
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Real;
use crate::memory::buffer::Buffer;

/// Visits all of one group's weight, as a block of the result's channels, some channels of `from`, and their
/// `[channels, taps, lanes]`. Whole squares are transposed, of which a single filter would not fill one.
pub(super) fn for_each_filter_block<T: Real>(
    conv: &Conv,
    from: Side,
    weight: &[T],
    mut visit: impl FnMut(usize, Range<usize>, &[T]),
) {
    let (cpu, lanes) = (conv.cpu, conv.cpu.vector_len::<T>());
    let (taps, len) = (conv.x.weight_stride, conv.y.weight_stride);
    let in_order = Offsets::from_iter((0..len).map(|index| index * lanes));
    let by_channel =
        Offsets::from_iter((0..taps * lanes).map(|i| (i % lanes * taps + i / lanes) * lanes));
    let [mut rows, mut square] = [len * lanes, taps * lanes * lanes].map(Buffer::scratch);
    for (block, outputs) in pieces(0..conv.y.channels, lanes).enumerate() {
        let runs = Runs::new(weight, outputs.len(), len, |lane| (outputs.start + lane) * len);
        interleave(cpu, &runs, &in_order, &mut rows);
        if from.is_input {
            visit(block, 0..from.channels, &rows);
            continue;
        }
        // The gradient in the input has the weight's second axis along the vectors.
        for (block, inputs) in pieces(0..conv.x.channels, lanes).enumerate() {
            let start = |lane| (inputs.start + lane) * taps * lanes;
            interleave(
                cpu,
                &Runs::new(&rows, inputs.len(), taps * lanes, start),
                &by_channel,
                &mut square,
            );
            visit(block, outputs.clone(), &square[..outputs.len() * taps * lanes]);
        }
    }
}
