//! The greatest elements of each line, without sorting the others.

use super::copy::RowMajor;
use super::lines::{Ranked, rank, sort};
use super::parallel::for_each_chunk;
use super::scalar::Scalar;
use super::tuning::GRAIN_ELEMENTS;
use crate::error::Result;
use crate::ir::layout::split_at_axis;
use crate::memory::buffer::Buffer;
use crate::memory::cache::try_vec;
use crate::memory::storage::View;

/// The elements that are tested against the threshold together, in a loop that vectorises.
const STRIDE: usize = 16;

/// Up to this many are kept in order as they come.
const FEW: usize = 16;

pub fn top_k<T: Scalar>(x: View<T>, axis: usize, count: usize) -> Result<Buffer<i64>> {
    let [outer, len, inner] = split_at_axis(x.shape(), axis);
    let (x, mut out) = (RowMajor::new(x)?, Buffer::new(outer * count * inner)?);
    let grain = GRAIN_ELEMENTS / ((len + 64 * count) * inner).max(1);
    for_each_chunk(&mut out, count * inner, grain, |slabs, out| {
        let mut copy = Buffer::scratch(if inner > 1 { len } else { 0 });
        let mut best = try_vec(len.min(2 * count + STRIDE)).unwrap_or_else(|e| panic!("{e}"));
        let slabs = x[slabs.start * len * inner..].chunks_exact(len * inner);
        for (slab, out) in slabs.zip(out.chunks_exact_mut(count * inner)) {
            for column in 0..inner {
                copy.iter_mut()
                    .zip(slab[column..].iter().step_by(inner))
                    .for_each(|(a, b)| *a = *b);
                select(if inner > 1 { &copy } else { slab }, count, &mut best);
                let out = out[column..].iter_mut().step_by(inner);
                out.zip(&best).for_each(|(out, &[_, index])| *out = index);
            }
        }
    });
    Ok(out)
}

/// Leaves the `count` greatest elements in `best`, in order. A later element is a candidate only if it
/// beats the last of those that are known, which soon is rare. Quickselect thins the candidates out.
fn select<T: Scalar>(line: &[T], count: usize, best: &mut Vec<Ranked>) {
    let ranked = |(value, index): (&T, usize)| [!value.sort_key(), index as i64];
    best.clear();
    best.extend(line[..count].iter().zip(0..).map(ranked));
    if count <= FEW {
        sort(best)
    } else {
        thin_out(best, count)
    }
    for (values, first) in line[count..].chunks(STRIDE).zip((count..).step_by(STRIDE)) {
        let threshold = line[best[count - 1][1] as usize];
        if !values.iter().fold(false, |any, value| any | value.beats(threshold)) {
            continue;
        }
        let candidates = values.iter().zip(first..).filter(|(value, _)| value.beats(threshold));
        if count <= FEW {
            candidates.for_each(|candidate| insert(best, ranked(candidate)));
        } else {
            best.extend(candidates.map(ranked));
            if best.len() > 2 * count {
                thin_out(best, count);
            }
        }
    }
    if count > FEW {
        thin_out(best, count);
        sort(best);
    }
}

#[inline(never)]
fn thin_out(best: &mut Vec<Ranked>, count: usize) {
    best.select_nth_unstable_by_key(count - 1, rank);
    best.truncate(count);
}

/// Puts a later element among ordered ones, if it comes before the last, which then goes.
#[inline(always)]
fn insert(best: &mut [Ranked], candidate: Ranked) {
    let mut place = best.len() - 1;
    if candidate[0] >= best[place][0] {
        return;
    }
    while place > 0 && candidate[0] < best[place - 1][0] {
        best[place] = best[place - 1];
        place -= 1;
    }
    best[place] = candidate;
}
