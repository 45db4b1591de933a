//! Finds where a thread may meet another's element, so that a barrier must come between them.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::ir::layout::Layout;

/// One instruction's use of a buffer.
pub struct Touch<B> {
    pub buffer: B,
    /// Where the layout counts from, and the layout, if the team shares out its elements in row-major order.
    pub share: Option<(B, Layout)>,
    pub is_write: bool,
}

/// The touches since the last barrier.
pub struct Hazards<B>(FxHashMap<B, Vec<Touch<B>>>);

impl<B: Eq> Touch<B> {
    /// Whether no element is with one thread in this and another thread in that.
    fn keeps_clear_of(&self, other: &Self) -> bool {
        let (Some((base, a)), Some((other_base, b))) = (&self.share, &other.share) else {
            return false;
        };
        let [a, b] = [a, b].map(Layout::coalesced);
        let are_same = (&a.shape, &a.strides, a.offset) == (&b.shape, &b.strides, b.offset);
        base == other_base && (are_same || are_apart(&a, &b))
    }
}

/// Whether two layouts lie one after the other, or side by side in each row, as the parts of a concatenation do.
fn are_apart(a: &Layout, b: &Layout) -> bool {
    if a.strides.iter().chain(&b.strides).any(|&stride| stride < 0) {
        return false;
    }
    let are_disjoint = |[a, b]: &[Range<usize>; 2]| a.end <= b.start || b.end <= a.start;
    let period = a.strides[0] as usize;
    let columns = |x: &Layout| {
        let start = x.offset % period;
        start..start + x.only_axes(1..x.shape.len()).extent()
    };
    let are_side_by_side = |columns: [Range<usize>; 2]| {
        are_disjoint(&columns) && columns.iter().all(|x| x.end <= period)
    };
    are_disjoint(&[a, b].map(|x| x.offset..x.offset + x.extent()))
        || period > 0 && b.strides[0] == a.strides[0] && are_side_by_side([a, b].map(columns))
}

impl<B: Clone + Eq + Hash> Hazards<B> {
    pub fn new() -> Self {
        Self(FxHashMap::default())
    }

    pub fn need_barrier(&self, touches: &[Touch<B>]) -> bool {
        touches.iter().any(|new| {
            let mut earlier = self.0.get(&new.buffer).into_iter().flatten();
            earlier.any(|old| (old.is_write || new.is_write) && !old.keeps_clear_of(new))
        })
    }

    pub fn add(&mut self, touches: Vec<Touch<B>>) {
        for touch in touches {
            self.0.entry(touch.buffer.clone()).or_default().push(touch);
        }
    }

    /// Notes a barrier, and tells whether anything came before it.
    pub fn clear(&mut self) -> bool {
        let had_touches = !self.0.is_empty();
        self.0.clear();
        had_touches
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn layouts() -> impl Strategy<Value = Layout> {
        (prop::collection::vec((1..4_usize, -1..7_isize), 1..4), 6..18_usize).prop_map(
            |(axes, offset)| {
                let (shape, strides) = axes.into_iter().unzip();
                Layout::new(shape, strides, offset)
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(20_000))]
        #[test]
        fn layouts_that_are_apart_share_no_element(a in layouts(), b in layouts()) {
            let meet = (0..a.len()).any(|i| (0..b.len()).any(|j| a.position(i) == b.position(j)));
            prop_assert!(!(meet && are_apart(&a, &b)));
        }
    }
}
