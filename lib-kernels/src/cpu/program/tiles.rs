//! Runs a loop over tiles, a chunk of them on each thread.

use std::mem::{swap, take};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;

use super::prepared::Prepared;
use super::totals::LongSums;
use super::{Context, Workspace, run_instructions};
use crate::cpu::lanes::accumulate;
use crate::cpu::long_sum::is_long;
use crate::cpu::parallel::{for_each_chunk, for_each_item};
use crate::cpu::ranges::pieces;
use crate::cpu::scalar::Scalar;
use crate::cpu::simd::{Cpu, vectorized};
use crate::cpu::transfer::transfer;
use crate::cpu::tuning::{BLOCK, GRAIN_ELEMENTS, MAX_LANES, REDUCTION_FAN};
use crate::error::{Error, Result};
use crate::ir::dtype::{DType, with_element};
use crate::ir::program::Write;
use crate::ir::program::{Body, Instruction, Kernel, Loop, Program};
use crate::memory::element::Stored;
use crate::memory::storage::{Slice, SliceMut, Slot};
use crate::sync::lock;

/// The most chunks whose `f32` sums are added in `f32`.
const FEW_CHUNKS: usize = 16;

/// What one loop keeps from run to run.
#[derive(Default)]
pub struct Buffers {
    /// Each chunk's number and sums.
    chunks: Vec<(usize, Vec<Slot>)>,
    /// For whole tiles and for the last one.
    idle: Mutex<Vec<[Workspace; 2]>>,
}

impl Buffers {
    pub fn tile_count(&mut self) -> usize {
        self.idle.get_mut().unwrap_or_else(PoisonError::into_inner).len()
    }

    pub fn bytes(&self) -> usize {
        let tiles: usize = lock(&self.idle).iter().flatten().map(Workspace::bytes).sum();
        tiles + self.chunks.iter().flat_map(|(_, sums)| sums).map(Slot::bytes).sum::<usize>()
    }
}

struct Chunk<'a> {
    rows: Range<usize>,
    sums: &'a mut [Slot],
    /// The chunk's part of each result, and the length of a row.
    results: SmallVec<[(SliceMut<'a>, usize); 2]>,
}

fn rows_of(tiled: &Loop, chunk: usize) -> Range<usize> {
    let tiles = tiled.rows.div_ceil(tiled.tile_rows);
    let boundary = |chunk: usize| tiled.rows.min(chunk * tiles / tiled.chunks * tiled.tile_rows);
    boundary(chunk)..boundary(chunk + 1)
}

pub(super) fn run(
    context: Context,
    outer: &Program,
    Instruction { inputs, outputs, .. }: &Instruction,
    (tiled, bodies): (&Loop, &[Prepared]),
    slots: &mut [Slot],
    Buffers { chunks, idle }: &mut Buffers,
) -> Result<()> {
    let new_sums = || Vec::from_iter((0..tiled.sums).map(|_| Slot::default()));
    chunks.extend((chunks.len()..tiled.chunks).map(|index| (index, new_sums())));
    let (sum_slots, result_slots) = outputs.split_at(tiled.sums);
    let mut results: SmallVec<[_; 2]> =
        result_slots.iter().map(|&slot| take(&mut slots[slot])).collect();
    {
        // For each result in turn, each chunk's part.
        let mut parts = SmallVec::<[_; 4]>::with_capacity(results.len() * tiled.chunks);
        for (result, &slot) in results.iter_mut().zip(result_slots) {
            let (dtype, len) = outer.slots[slot];
            let (mut rest, row_len) = (result.resized_as(dtype, len)?, len / tiled.rows);
            let part = |chunk| (rest.split_off(rows_of(tiled, chunk).len() * row_len), row_len);
            parts.extend((0..tiled.chunks).map(part).map(|part| Mutex::new(Some(part))));
        }
        let inputs: SmallVec<[_; 32]> =
            inputs.iter().map(|input| context.read(slots, input).slice).collect();
        let context = Context { inputs: &inputs, is_in_tile: true, ..context };
        // Only the first chunk's error is reported, and an endless loop must not be run for every tile.
        let first_failure = Mutex::new(None::<(usize, Error)>);
        let is_after_failure =
            |index: usize| lock(&first_failure).as_ref().is_some_and(|(first, _)| *first < index);
        for_each_item(chunks, |&mut (index, ref mut sums)| {
            if is_after_failure(index) {
                return;
            }
            let results =
                parts.iter().skip(index).step_by(tiled.chunks).filter_map(|part| lock(part).take());
            let mut chunk = Chunk { rows: rows_of(tiled, index), sums, results: results.collect() };
            let mut workspaces = lock(idle).pop().unwrap_or_default();
            let outcome = chunk.run(context, tiled, bodies, &mut workspaces);
            lock(idle).push(workspaces);
            if let Err(error) = outcome {
                let mut failure = lock(&first_failure);
                *failure =
                    failure.take().filter(|(first, _)| *first < index).or(Some((index, error)));
            }
        });
        lock(&first_failure).take().map_or(Ok(()), |(_, error)| Err(error))?;
    }
    result_slots.iter().zip(results).for_each(|(&slot, result)| slots[slot] = result);

    let ((_, first), rest) = chunks.split_first_mut().expect("a loop has a chunk");
    for (sum, &slot) in sum_slots.iter().enumerate() {
        let (dtype, len) = outer.slots[slot];
        with_element!(dtype, T => {
            let others = rest.iter().map(|(_, other)| T::recover(other[sum].slice()).expect("the sums have one type"));
            for_each_chunk(first[sum].resized::<T>(len)?, 1, GRAIN_ELEMENTS / tiled.chunks, |range, total| {
                add_chunks(context.cpu, total, others.clone().map(|other| &other[range.clone()]));
            });
        });
        swap(&mut first[sum], &mut slots[slot]);
    }
    Ok(())
}

/// Adds the other chunks' sums to the first one's, in order.
fn add_chunks<'a, T: Scalar>(
    cpu: Cpu,
    total: &mut [T],
    others: impl ExactSizeIterator<Item = &'a [T]> + Clone,
) {
    if !is_long(T::DTYPE, others.len(), FEW_CHUNKS) {
        return others.for_each(|other| accumulate(cpu, total, other));
    }
    for block in pieces(0..total.len(), BLOCK) {
        let mut wide = [0.0; BLOCK];
        vectorized!(cpu, |_| {
            wide.iter_mut().zip(&total[block.clone()]).for_each(|(wide, x)| *wide = x.to_f64());
            for other in others.clone() {
                wide.iter_mut()
                    .zip(&other[block.clone()])
                    .for_each(|(wide, x)| *wide += x.to_f64());
            }
            total[block.clone()]
                .iter_mut()
                .zip(&wide)
                .for_each(|(total, &x)| *total = T::from_f64(x));
        });
    }
}

/// A tile's buffers. With a vector to spare, a product can read a matrix's last row where it lies. That changes
/// the order of its sums, so a buffer gets none if some kernel would later put another in its place.
fn padded_slots(program: &Program, sums: usize) -> Result<Vec<Slot>> {
    let mut is_padded = Vec::from_iter((0..program.slots.len()).map(|slot| slot >= sums));
    for Instruction { kernel, outputs, .. } in &program.instructions {
        if !matches!(
            kernel,
            Kernel::Map(_) | Kernel::Products(_) | Kernel::PanelProduct(_) | Kernel::Copy(..)
        ) {
            outputs.iter().for_each(|&slot| is_padded[slot] = false);
        }
    }
    let new_slot = |(&(dtype, len), is_padded): (&(DType, usize), bool)| {
        let mut slot = Slot::default();
        if is_padded {
            slot.resized_as(dtype, len + MAX_LANES)?;
        }
        Ok(slot)
    };
    program.slots.iter().zip(is_padded).map(new_slot).collect()
}

impl Chunk<'_> {
    fn run(
        &mut self,
        context: Context,
        tiled: &Loop,
        bodies: &[Prepared],
        workspaces: &mut [Workspace; 2],
    ) -> Result<()> {
        let first = &bodies[usize::from(self.rows.len() < tiled.tile_rows)];
        let kinds = &tiled.bodies[0].program.slots[..tiled.sums];
        let mut long_sums = LongSums::start(self.sums, kinds, &first.is_overwritten)?;
        for rows in pieces(self.rows.clone(), REDUCTION_FAN * tiled.tile_rows) {
            if rows.start > self.rows.start {
                long_sums.flush(self.sums)?;
            }
            self.run_tiles(rows, context, tiled, bodies, workspaces)?;
        }
        long_sums.finish(self.sums)
    }

    fn run_tiles(
        &mut self,
        rows: Range<usize>,
        context: Context,
        tiled: &Loop,
        bodies: &[Prepared],
        workspaces: &mut [Workspace; 2],
    ) -> Result<()> {
        for rows in pieces(rows, tiled.tile_rows) {
            let kind = usize::from(rows.len() < tiled.tile_rows);
            let (Body { program, stores }, workspace) =
                (&tiled.bodies[kind], &mut workspaces[kind]);
            let inputs = context.inputs.iter().zip(&tiled.steps);
            let inputs: SmallVec<[Slice; 32]> =
                inputs.map(|(input, step)| input.skip(rows.start * step)).collect();
            let context = Context { inputs: &inputs, ..context };

            if workspace.slots.is_empty() {
                workspace.slots = padded_slots(program, tiled.sums)?;
            }
            workspace.is_first_tile = rows.start == self.rows.start;
            self.sums.swap_with_slice(&mut workspace.slots[..tiled.sums]);
            run_instructions(context, None, program, &bodies[kind], workspace)?;
            self.sums.swap_with_slice(&mut workspace.slots[..tiled.sums]);
            for ((from, to), (rest, row_len)) in
                program.outputs.iter().zip(stores).zip(&mut self.results)
            {
                let out = rest.split_off(rows.len() * *row_len);
                transfer(
                    context.cpu,
                    context.read(&workspace.slots, from),
                    out,
                    to,
                    Write::Replace,
                );
            }
        }
        Ok(())
    }
}
