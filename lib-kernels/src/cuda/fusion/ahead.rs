//! Loads the slices that a loop's next step will read while this step runs, so that no step waits for global memory.

use super::places::{Location, Operand, Place};
use super::statement::Statement;
use super::writer::{Team, Use, Writer};
use crate::cuda::kernel::type_name;
use crate::cuda::work::Data;
use crate::ir::program::Iteration;
use crate::ir::trips::Trips;

/// The most bytes that a thread keeps in registers meanwhile.
const MAX_HELD_BYTES: usize = 64;

/// An input whose slices pass through registers to shared memory.
pub struct Ahead {
    pub input: usize,
    whole: Place,
    stride: usize,
    /// Where a step finds its slice.
    pub slice: Operand,
    /// The array in which each thread holds its elements, and their number.
    held: (String, usize),
}

/// The elements of a step's slice, if they start it and leave no gaps.
fn dense_len(Operand { place, layout }: &Operand) -> Option<usize> {
    let is_global = !place.is_shared() && !matches!(place.root, Location::Argument(Data::Value(_)));
    let slice = layout.only_axes(1..layout.shape.len());
    let is_dense = slice.offset == 0
        && slice.strides.iter().all(|&stride| stride >= 0)
        && (1..=slice.len()).contains(&slice.extent());
    (is_global && is_dense).then(|| slice.extent())
}

impl Writer<'_> {
    /// Chooses among a loop's inputs, and leaves so many bytes of shared memory.
    pub fn plan_ahead(
        &mut self,
        inputs: &[Operand],
        iteration: &Iteration,
        kept_free: usize,
    ) -> Vec<Ahead> {
        let (Team::Block(threads), Trips::Fixed(2..)) = (self.team, iteration.trips) else {
            return Vec::new();
        };
        let mut room = MAX_HELD_BYTES;
        let choose = |(input, (x, &stride)): (usize, (&Operand, &usize))| {
            let len = (stride > 0).then(|| dense_len(x))??;
            let left = room.checked_sub(len.div_ceil(threads) * x.dtype().size().max(4))?;
            let slice = self.allocate_shared((x.dtype(), len), kept_free)?.row_major(&[len]);
            room = left;
            let held = (self.name("ahead"), len.div_ceil(threads));
            self.line(format_args!("{} {}[{}];", type_name(x.dtype()), held.0, held.1));
            Some(Ahead { input, whole: x.place.clone(), stride, slice, held })
        };
        inputs.iter().zip(&iteration.strides).enumerate().filter_map(choose).collect()
    }

    /// Starts to load the slices of the step with this index.
    pub fn fetch_ahead(&mut self, all: &[Ahead], step: &str) {
        for ahead @ Ahead { whole, stride, held: (held, _), .. } in all {
            let whole = self.pointer(whole);
            self.line(format_args!(
                "{} {held}[k] = {whole}[({step}) * {stride} + i];",
                ahead.elements()
            ));
        }
    }

    /// Replaces the slices with those that were fetched.
    pub fn deliver_ahead(&mut self, all: &[Ahead]) {
        for ahead @ Ahead { slice, held: (held, _), .. } in all {
            let mut statement = Statement::default();
            self.bind(&mut statement, "out", slice, Use::WriteOwn);
            statement.line(format_args!("{} out[i] = {held}[k];", ahead.elements()));
            self.push(statement);
        }
    }
}

impl Ahead {
    /// The head of a loop in which a thread's `k`th element is `i`, as in any elementwise statement.
    fn elements(&self) -> String {
        format!(
            "#pragma unroll\nfor (int k = 0; k < {}; k++) if (const unsigned i = thread_index() + k * THREADS; i < {})",
            self.held.1,
            self.slice.layout.len()
        )
    }
}
