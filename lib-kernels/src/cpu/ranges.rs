//! Index arithmetic for cutting work into tiles.

use std::ops::Range;

/// Consecutive ranges of `step` indices that cover `range`; the last may be shorter.
#[inline(always)]
pub fn pieces(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let end = range.end;
    range.step_by(step).map(move |start| start..end.min(start + step))
}

/// As few pieces as have at most `most` indices each, of about one length. The range is not empty.
#[inline(always)]
pub fn even_pieces(range: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let step = range.len().div_ceil(range.len().div_ceil(most));
    pieces(range, step)
}

/// The piece with this index among `pieces(0..len, step)`.
pub fn piece(index: usize, len: usize, step: usize) -> Range<usize> {
    index * step..len.min((index + 1) * step)
}

/// The index along each axis of the element with this row-major index.
#[inline(always)]
pub fn unravel<const N: usize>(mut index: usize, shape: [usize; N]) -> [usize; N] {
    let mut indices = [0; N];
    for axis in (0..N).rev() {
        (index, indices[axis]) = (index / shape[axis], index % shape[axis]);
    }
    indices
}
