//! The sums that a loop's steps or tiles add to. Long ones of `f32` move to `f64` now and then.

use crate::cpu::long_sum::Totals;
use crate::cpu::shared::Block;
use crate::error::Result;
use crate::ir::dtype::{DType, FloatType, with_element};
use crate::memory::storage::Slot;

pub struct LongSums<'a> {
    kinds: &'a [(DType, usize)],
    /// With each one's position. It is empty until the first flush.
    totals: Vec<(usize, Totals)>,
}

impl<'a> LongSums<'a> {
    /// Sets the sums to zero, apart from those that their first term will replace.
    pub fn start(
        sums: &mut [Slot],
        kinds: &'a [(DType, usize)],
        is_overwritten: &[bool],
    ) -> Result<Self> {
        for (index, (sum, &(dtype, len))) in sums.iter_mut().zip(kinds).enumerate() {
            if is_overwritten.get(index) != Some(&true) {
                with_element!(dtype, T => sum.resized::<T>(len)?.fill(T::default()));
            }
        }
        Ok(Self { kinds, totals: Vec::new() })
    }

    /// Moves what has been added so far to the totals.
    pub fn flush(&mut self, sums: &mut [Slot]) -> Result<()> {
        if self.totals.is_empty() {
            let is_narrow = |dtype| FloatType::of(dtype).is_some_and(FloatType::needs_wide_sums);
            let kinds = self.kinds.iter().enumerate();
            let narrow = kinds.filter(|&(_, &(dtype, len))| is_narrow(dtype) && len > 0);
            self.totals.extend(narrow.map(|(sum, &(_, len))| (sum, Totals::new([1, len]))));
        }
        for (sum, totals) in &mut self.totals {
            let len = self.kinds[*sum].1;
            let piece = sums[*sum].resized::<f32>(len)?;
            totals.add(&mut Block::new(piece, [1, len], len));
            piece.fill(0.0);
        }
        Ok(())
    }

    /// Leaves the whole totals in the sums.
    pub fn finish(mut self, sums: &mut [Slot]) -> Result<()> {
        if !self.totals.is_empty() {
            self.flush(sums)?;
        }
        for (sum, totals) in self.totals {
            let len = self.kinds[sum].1;
            totals.store(&mut Block::new(sums[sum].resized::<f32>(len)?, [1, len], len));
        }
        Ok(())
    }
}
