//! Runs a loop's steps one after another.

use std::mem::{swap, take};

use smallvec::SmallVec;

use super::joints::{Joints, counts_in};
use super::prepared::Prepared;
use super::totals::LongSums;
use super::{Context, Workspace, run_instructions};
use crate::backend::Host;
use crate::cpu::parallel::max_threads;
use crate::cpu::scalar::Scalar;
use crate::cpu::simd::{Cpu, vectorized};
use crate::cpu::transfer::transfer;
use crate::cpu::tuning::{MAX_LANES, REDUCTION_FAN};
use crate::error::Result;
use crate::ir::dtype::{DType, with_element};
use crate::ir::program::{Access, Instruction, Iteration, Joined, Program, Write};
use crate::ir::trips::{Trips, admit_joined};
use crate::memory::element::Stored;
use crate::memory::storage::{Slice, Slot};

/// One run of a loop. It holds the instruction's stacks, and its body holds the carries and the sums.
struct Run<'a> {
    iteration: &'a Iteration,
    prepared: &'a Prepared,
    body: &'a mut Workspace,
    stacks: &'a mut [Slot],
}

pub(super) fn run(
    context: Context,
    host: Option<Host>,
    Instruction { inputs, outputs, .. }: &Instruction,
    (iteration, prepared): (&Iteration, &Prepared),
    slots: &mut [Slot],
    body: &mut Workspace,
) -> Result<()> {
    let (shared, rest) = outputs.split_at(iteration.shared_slots());
    let (stack_slots, count_slot) = rest.split_at(iteration.body.stores.len());
    let exchange = |slots: &mut [Slot], body: &mut Workspace| {
        shared.iter().zip(&mut body.slots).for_each(|(&slot, own)| swap(&mut slots[slot], own));
    };
    body.slots.resize_with(iteration.body.program.slots.len(), Slot::default);
    exchange(slots, body);
    let mut stacks: SmallVec<[_; 32]> =
        stack_slots.iter().map(|&slot| take(&mut slots[slot])).collect();
    let outcome = {
        let inputs: SmallVec<[_; 96]> =
            inputs.iter().map(|input| context.slice(slots, input.source)).collect();
        let mut run = Run { iteration, prepared, body, stacks: &mut stacks };
        run.all_steps(Context { inputs: &inputs, ..context }, host)
    };
    exchange(slots, body);
    stack_slots.iter().zip(stacks).for_each(|(&slot, stack)| slots[slot] = stack);
    let count = outcome?;
    if let &[slot] = count_slot {
        slots[slot].resized(1)?[0] = count as i64;
    }
    Ok(())
}

impl Run<'_> {
    fn program(&self) -> &Program {
        &self.iteration.body.program
    }

    /// Gives the number of steps.
    fn all_steps(&mut self, context: Context, host: Option<Host>) -> Result<usize> {
        let Iteration { trips, is_reversed, ref strides, ref next, .. } = *self.iteration;
        let program = &self.iteration.body.program;
        let known_count = match trips {
            Trips::Fixed(count) => Some(count),
            Trips::Counted => {
                context.inputs.last().and_then(|&x| Some(i64::recover(x)?[0] as usize))
            }
            Trips::While(_) | Trips::AtMostOnce => None,
        };
        let mut room = self.reserve(0, known_count.unwrap_or(1))?;
        // Tiles on other threads have tapes too.
        let sharers = if context.is_in_tile { max_threads() } else { 1 };
        if let Some(narrow) = &self.prepared.narrow
            && let Some(done) = narrow.run(
                (context, sharers),
                (self.iteration, known_count),
                self.body,
                self.stacks,
            )?
        {
            return Ok(done);
        }
        let step_bytes = self.iteration.stacked_bytes().saturating_mul(sharers);

        let sums = next.len()..self.iteration.shared_slots();
        let mut long_sums =
            LongSums::start(&mut self.body.slots[sums.clone()], &program.slots[sums.clone()], &[])?;
        let mut inputs = SmallVec::<[Slice; 96]>::from_slice(context.inputs);
        let (mut done, mut joints) = (0, Joints::new(self.iteration, context.inputs));
        while known_count.map_or_else(|| self.goes_on(context.cpu, done), |count| done < count) {
            if let Trips::While(limits) = trips {
                limits.admit(done, step_bytes)?;
                if done == room {
                    room = self.reserve(done, done + 1)?;
                }
            }
            if done > 0 && done.is_multiple_of(REDUCTION_FAN) {
                long_sums.flush(&mut self.body.slots[sums.clone()])?;
            }
            let step = known_count.filter(|_| is_reversed).map_or(done, |count| count - 1 - done);
            for ((input, whole), &stride) in inputs.iter_mut().zip(context.inputs).zip(strides) {
                if stride > 0 {
                    *input = whole.skip(step * stride);
                }
            }
            joints.find_tapes(self.iteration, context.inputs, &mut inputs);
            let context = Context { inputs: &inputs, ..context };
            run_instructions(context, host, program, self.prepared, self.body)?;
            self.store(&context, step)?;
            if !self.iteration.joined_stacks.is_empty() {
                let bytes = self.join(&context, &mut joints)?;
                admit_joined(done, bytes.saturating_mul(sharers), self.iteration.max_joined_bytes)?;
            }
            next.iter().enumerate().for_each(|(carry, &slot)| self.body.slots.swap(carry, slot));
            done += 1;
        }
        long_sums.finish(&mut self.body.slots[sums])?;
        Ok(done)
    }

    fn goes_on(&self, cpu: Cpu, done: usize) -> bool {
        let (dtype, len) = self.program().slots[0];
        let condition = self.body.slots[0].slice();
        (done == 0 || self.iteration.trips != Trips::AtMostOnce)
            && with_element!(dtype, T => any(cpu, &T::recover(condition).expect("it has the slot's type")[..len]))
    }

    /// Makes room for `wanted` steps in each stack, and keeps the first `done`. Gives for how many there is room.
    fn reserve(&mut self, done: usize, wanted: usize) -> Result<usize> {
        let mut stacks = self.stacks.iter_mut().zip(&self.iteration.stacked);
        stacks.try_fold(usize::MAX, |room, (stack, &(dtype, len))| {
            grow(stack, dtype, done * len, wanted.saturating_mul(len))?;
            Ok(room.min(stack.bytes().checked_div(len * dtype.size()).unwrap_or(room)))
        })
    }

    fn store(&mut self, context: &Context, step: usize) -> Result<()> {
        let (Iteration { body, stacked, .. }, slots) = (self.iteration, &self.body.slots);
        let mut joined = self.iteration.joined_stacks.iter().peekable();
        for (index, (stack, &(dtype, len))) in self.stacks.iter_mut().zip(stacked).enumerate() {
            if joined.next_if(|joined| joined.tapes == index).is_some() {
                continue;
            } else if let Some(run) = &self.prepared.stores[index] {
                run.write(context, slots, stack, (dtype, (step + 1) * len), step * len)?;
                continue;
            }
            let (from, mut out) =
                (&body.program.outputs[index], stack.resized_as(dtype, (step + 1) * len)?);
            out.split_off(step * len);
            transfer(
                context.cpu,
                context.read(slots, from),
                out,
                &body.stores[index],
                Write::Replace,
            );
        }
        Ok(())
    }

    /// Appends this step's tapes. Gives the bytes of all so far.
    fn join(&mut self, context: &Context, joints: &mut Joints) -> Result<usize> {
        let (Iteration { body, stacked, joined_stacks, .. }, mut bytes) = (self.iteration, 0);
        let output = |index: usize| {
            let Access { source, layout } = &body.program.outputs[index];
            context.slice(&self.body.slots, *source).skip(layout.offset)
        };
        for (&Joined { tapes, counts }, end) in joined_stacks.iter().zip(&mut joints.written) {
            let ((dtype, len), stack) = (stacked[tapes], &mut self.stacks[tapes]);
            let added = len * counts_in(output(counts))[0] as usize;
            grow(stack, dtype, *end, *end + added)?;
            with_element!(dtype, T => {
                let tape = &T::recover(output(tapes)).expect("it has the stack's type")[..added];
                stack.resized(*end + added)?[*end..].copy_from_slice(tape);
            });
            *end += added;
            bytes += *end * dtype.size();
        }
        Ok(bytes)
    }
}

fn any<T: Scalar>(cpu: Cpu, values: &[T]) -> bool {
    vectorized!(cpu, |_| {
        let mut parts = values.chunks(4 * MAX_LANES);
        parts.any(|part| part.iter().fold(false, |any, &x| any | (x != T::ZERO)))
    })
}

/// A stack that must keep some elements doubles, so that growing takes linear time.
pub(super) fn grow(stack: &mut Slot, dtype: DType, kept: usize, wanted: usize) -> Result<()> {
    if kept == 0 || stack.bytes() >= wanted * dtype.size() {
        return stack.resized_as(dtype, wanted).map(drop);
    }
    with_element!(dtype, T => {
        let mut larger = Slot::default();
        larger.resized::<T>(wanted.max(2 * kept))?[..kept].copy_from_slice(stack.resized(kept)?);
        *stack = larger;
    });
    Ok(())
}
