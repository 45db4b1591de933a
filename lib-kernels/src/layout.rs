//! Where an array's elements lie in its buffer.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

/// The length of each axis, or a list of axes.
pub type Shape = SmallVec<[usize; 4]>;

/// Evenly spaced indices along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct Span {
    pub start: usize,
    pub len: usize,
    pub step: usize,
}

impl Span {
    /// The regions of parts with these lengths that follow each other along an axis.
    pub fn end_to_end(
        shape: &[usize],
        axis: usize,
        lens: impl Iterator<Item = usize>,
    ) -> Vec<Region> {
        let mut region: Region = shape.iter().copied().map(Self::whole).collect();
        region[axis].len = 0;
        let next = |len| {
            region[axis] = Self { start: region[axis].start + region[axis].len, len, step: 1 };
            region.clone()
        };
        lens.map(next).collect()
    }

    pub fn whole(len: usize) -> Self {
        Self { start: 0, len, step: 1 }
    }

    /// Whether every index lies on an axis of that length.
    pub fn fits(self, axis_len: usize) -> bool {
        let Some(steps) = self.len.checked_sub(1) else { return self.start <= axis_len };
        let last = steps.checked_mul(self.step).and_then(|reach| reach.checked_add(self.start));
        self.step > 0 && last.is_some_and(|last| last < axis_len)
    }
}

/// A span for each axis.
pub type Region = Box<[Span]>;

/// Element `[i, j, ..]` lies at `offset + i * strides[0] + j * strides[1] + ..`.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Layout {
    pub shape: Shape,
    pub strides: SmallVec<[isize; 4]>,
    pub offset: usize,
}

impl Layout {
    pub fn row_major(shape: Shape) -> Self {
        let mut strides = smallvec![0; shape.len()];
        let mut stride = 1;
        for (slot, &len) in strides.iter_mut().zip(&shape).rev() {
            *slot = stride;
            stride *= len as isize;
        }
        Self { shape, strides, offset: 0 }
    }

    /// One element, seen at every index.
    pub fn splat(shape: Shape) -> Self {
        Self { strides: smallvec![0; shape.len()], shape, offset: 0 }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The part of the buffer that holds the elements, if they lie there in row-major order.
    pub fn contiguous_range(&self) -> Option<Range<usize>> {
        let (mut count, mut in_order) = (1, true);
        for (len, stride) in self.axes().rev() {
            in_order &= len == 1 || stride == count as isize;
            count *= len;
        }
        if count == 0 { Some(0..0) } else { in_order.then(|| self.offset..self.offset + count) }
    }

    pub fn is_splat(&self) -> bool {
        self.axes().all(|(len, stride)| len == 1 || (stride == 0 && len > 0))
    }

    /// The same elements in the same order, on as few axes as possible and at least one.
    pub fn coalesced(&self) -> Self {
        let mut merged = self.clone();
        Self::coalesce_together(std::slice::from_mut(&mut merged));
        merged
    }

    /// Merges the axes that can be merged in all of these layouts, which have one shape.
    pub fn coalesce_together(layouts: &mut [Self]) {
        let Some(shape) = layouts.first().map(|layout| layout.shape.clone()) else { return };
        let mut count = 0;
        for (axis, &len) in shape.iter().enumerate().filter(|&(_, &len)| len != 1) {
            let continues = |x: &Self| x.strides[count - 1] == x.strides[axis] * len as isize;
            let merges = count > 0 && layouts.iter().all(continues);
            count += usize::from(!merges);
            for x in layouts.iter_mut() {
                x.shape[count - 1] = if merges { x.shape[count - 1] * len } else { len };
                x.strides[count - 1] = x.strides[axis];
            }
        }
        for x in layouts {
            x.shape.truncate(count);
            x.strides.truncate(count);
            if count == 0 {
                (x.shape, x.strides) = (smallvec![1], smallvec![1]);
            }
        }
    }

    /// Where the element with this row-major index lies.
    pub fn position(&self, mut index: usize) -> usize {
        let mut position = self.offset;
        for (len, stride) in self.axes().rev() {
            position = position.wrapping_add_signed((index % len) as isize * stride);
            index /= len;
        }
        position
    }

    /// The same elements under another shape, unless that takes a copy.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        if let Some(range) = self.contiguous_range() {
            return Some(Self { offset: range.start, ..Self::row_major(shape.into()) });
        }
        let source = self.coalesced();
        let mut runs = source.axes().rev();
        let mut result = Self { offset: self.offset, ..Self::splat(shape.into()) };
        let (mut left, mut stride) = (1, 0);
        for (slot, &len) in result.strides.iter_mut().zip(shape).rev().filter(|(_, len)| **len > 1)
        {
            if left == 1 {
                (left, stride) = runs.next()?;
            }
            if left % len != 0 {
                return None;
            }
            *slot = stride;
            left /= len;
            stride *= len as isize;
        }
        Some(result)
    }

    /// NumPy's broadcasting: new axes go in front, and axes of length one stretch.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let mut result = Self { offset: self.offset, ..Self::splat(shape.into()) };
        for (slot, (len, stride)) in result.strides.iter_mut().rev().zip(self.axes().rev()) {
            *slot = if len == 1 { 0 } else { stride };
        }
        result
    }

    pub fn permuted(&self, axes: &[usize]) -> Self {
        Self {
            shape: axes.iter().map(|&axis| self.shape[axis]).collect(),
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        }
    }

    pub fn sliced(&self, region: &[Span]) -> Self {
        let mut result = Self::splat(region.iter().map(|span| span.len).collect());
        if result.is_empty() {
            return result;
        }
        result.offset = self.offset;
        for ((slot, &stride), span) in result.strides.iter_mut().zip(&self.strides).zip(region) {
            result.offset = result.offset.wrapping_add_signed(span.start as isize * stride);
            *slot = if span.len == 1 { stride } else { stride * span.step as isize };
        }
        result
    }

    pub fn flipped(&self, axes: &[usize]) -> Self {
        let mut result = self.clone();
        if !self.is_empty() {
            for &axis in axes {
                let reach = (self.shape[axis] - 1) as isize * self.strides[axis];
                result.offset = result.offset.wrapping_add_signed(reach);
                result.strides[axis] *= -1;
            }
        }
        result
    }

    /// Calls `visit(position, done, count)` for each stretch of the last axis among the elements
    /// with row-major indices `range`, where `done` elements came before the stretch.
    #[inline(always)]
    pub fn for_each_run(&self, range: Range<usize>, mut visit: impl FnMut(usize, usize, usize)) {
        if range.is_empty() {
            return;
        }
        let (&row_len, outer_shape) = self.shape.split_last().expect("at least one axis");
        let outer_strides = &self.strides[..outer_shape.len()];
        let column_stride = self.strides[outer_shape.len()];
        let (mut row, mut column) = (range.start / row_len, range.start % row_len);
        let mut index: Shape = smallvec![0; outer_shape.len()];
        let index = &mut index[..];
        let mut row_start = self.offset as isize;
        for axis in (0..index.len()).rev() {
            (row, index[axis]) = (row / outer_shape[axis], row % outer_shape[axis]);
            row_start += index[axis] as isize * outer_strides[axis];
        }
        let mut done = 0;
        while done < range.len() {
            let count = (row_len - column).min(range.len() - done);
            visit((row_start + column as isize * column_stride) as usize, done, count);
            done += count;
            column = 0;
            for axis in (0..index.len()).rev() {
                index[axis] += 1;
                row_start += outer_strides[axis];
                if index[axis] < outer_shape[axis] {
                    break;
                }
                index[axis] = 0;
                row_start -= outer_shape[axis] as isize * outer_strides[axis];
            }
        }
    }
}

/// The element counts before, along and after an axis.
pub fn split_at_axis(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

/// Whether the regions are the pieces of one axis, and cover everything once.
#[doc(hidden)]
pub fn are_a_partition(regions: &[Region], shape: &[usize]) -> bool {
    (0..shape.len()).any(|axis| {
        let is_slab = |region: &Region| {
            (0..shape.len())
                .all(|other| other == axis || region[other] == Span::whole(shape[other]))
        };
        let mut spans: Vec<_> = regions.iter().map(|region| region[axis]).collect();
        spans.sort_by_key(|span| span.start);
        let end = spans.iter().try_fold(0, |end, span| {
            (span.start == end && span.step == 1).then_some(end + span.len)
        });
        end == Some(shape[axis]) && regions.iter().all(is_slab)
    })
}
