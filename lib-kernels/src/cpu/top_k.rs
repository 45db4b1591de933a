//! The greatest elements of each line, without sorting the others.

use std::cmp::Ordering;

use super::copy::RowMajor;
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
                out.zip(&best).for_each(|(out, &(_, index))| *out = index as i64);
            }
        }
    });
    Ok(out)
}

/// Greater values come first, and equal ones go by their index.
fn order<T: Scalar>(&(a, i): &(T, usize), &(b, j): &(T, usize)) -> Ordering {
    b.beats(a).cmp(&a.beats(b)).then(i.cmp(&j))
}

/// Leaves the `count` greatest elements in `best`, in order. A later element is a candidate only if it
/// beats the last of those that are known, which soon is rare. Quickselect thins the candidates out.
fn select<T: Scalar>(line: &[T], count: usize, best: &mut Vec<(T, usize)>) {
    let thin_out = |best: &mut Vec<_>| {
        best.select_nth_unstable_by(count - 1, order);
        best.truncate(count);
    };
    best.clear();
    best.extend(line[..count].iter().copied().zip(0..));
    if count <= FEW {
        best.sort_unstable_by(order)
    } else {
        thin_out(best)
    }
    for (values, first) in line[count..].chunks(STRIDE).zip((count..).step_by(STRIDE)) {
        let threshold = best[count - 1].0;
        if !values.iter().fold(false, |any, value| any | value.beats(threshold)) {
            continue;
        }
        let candidates = values.iter().copied().zip(first..);
        if count <= FEW {
            candidates.for_each(|candidate| insert(best, candidate));
        } else {
            best.extend(candidates.filter(|(value, _)| value.beats(threshold)));
            if best.len() > 2 * count {
                thin_out(best);
            }
        }
    }
    if count > FEW {
        thin_out(best);
        best.sort_unstable_by(order);
    }
}

/// Puts a later element among ordered ones, if it beats the last, which then goes.
#[inline(always)]
fn insert<T: Scalar>(best: &mut [(T, usize)], candidate: (T, usize)) {
    let mut place = best.len() - 1;
    if !candidate.0.beats(best[place].0) {
        return;
    }
    while place > 0 && candidate.0.beats(best[place - 1].0) {
        best[place] = best[place - 1];
        place -= 1;
    }
    best[place] = candidate;
}
