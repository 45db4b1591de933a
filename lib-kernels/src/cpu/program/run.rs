//! A copy of one short run of elements, which is what loops do with their carries, sums and tapes.

use super::Context;
use crate::cpu::scalar::Scalar;
use crate::cpu::tuning::BLOCK;
use crate::error::Result;
use crate::ir::dtype::{DType, with_element};
use crate::ir::layout::Layout;
use crate::ir::program::{Access, Source, Write};
use crate::memory::storage::Slot;

#[derive(Clone, Copy)]
pub struct Run {
    source: Source,
    from: usize,
    to: usize,
    len: usize,
    /// Whether it repeats one element.
    is_splat: bool,
    write: Write,
}

impl Run {
    pub fn new(Access { source, layout }: &Access, to: &Layout, write: Write) -> Option<Self> {
        let (len, is_splat) = (to.len(), layout.is_splat());
        let is_run =
            to.contiguous_range().is_some() && (is_splat || layout.contiguous_range().is_some());
        let run =
            Self { source: *source, from: layout.offset, to: to.offset, len, is_splat, write };
        (is_run && (1..=BLOCK).contains(&len)).then_some(run)
    }

    /// Into a buffer that has `len` elements of this type, past `skipped` of them.
    #[inline]
    pub fn write(
        &self,
        context: &Context,
        slots: &[Slot],
        out: &mut Slot,
        (dtype, len): (DType, usize),
        skipped: usize,
    ) -> Result<()> {
        with_element!(dtype, T => {
            self.copy::<T>(context.elements(slots, self.source), &mut out.resized(len)?[skipped..])
        });
        Ok(())
    }

    /// Into a slot that is not its source.
    #[inline]
    pub fn write_slot(
        &self,
        context: &Context,
        slots: &mut [Slot],
        slot: usize,
        (dtype, len): (DType, usize),
    ) -> Result<()> {
        let Source::Slot(source) = self.source else {
            return self.write(context, &[], &mut slots[slot], (dtype, len), 0);
        };
        let [x, out] = slots.get_disjoint_mut([source, slot]).expect("a copy has two slots");
        with_element!(dtype, T => self.copy::<T>(x.elements(), out.resized(len)?));
        Ok(())
    }

    #[inline(always)]
    fn copy<T: Scalar>(&self, x: &[T], out: &mut [T]) {
        let (x, out) = (&x[self.from..], &mut out[self.to..][..self.len]);
        match (self.write, self.is_splat) {
            (Write::Replace, true) => out.fill(x[0]),
            (Write::Replace, false) => out.copy_from_slice(&x[..self.len]),
            (Write::Add, true) => out.iter_mut().for_each(|sum| *sum = sum.plus(x[0])),
            (Write::Add, false) => {
                out.iter_mut().zip(x).for_each(|(sum, &x)| *sum = sum.plus(x));
            }
        }
    }
}
